// SPDX-License-Identifier: GPL-2.0

void ferrule_shim_spin_lock_bh(spinlock_t *lock)
{
	spin_lock_bh(lock);
}

bool ferrule_shim_spin_trylock_bh(spinlock_t *lock)
{
	return spin_trylock_bh(lock);
}

void ferrule_shim_spin_unlock_bh(spinlock_t *lock)
{
	spin_unlock_bh(lock);
}

void ferrule_shim_rwlock_init(rwlock_t *lock, const char *name, struct lock_class_key *key)
{
	rwlock_init(lock);
	lockdep_set_class_and_name(lock, key, name);
}

void ferrule_shim_read_lock_bh(rwlock_t *lock)
{
	read_lock_bh(lock);
}

void ferrule_shim_read_unlock_bh(rwlock_t *lock)
{
	read_unlock_bh(lock);
}

void ferrule_shim_write_lock_bh(rwlock_t *lock)
{
	write_lock_bh(lock);
}

void ferrule_shim_write_unlock_bh(rwlock_t *lock)
{
	write_unlock_bh(lock);
}

void ferrule_shim_xa_init_alloc_irq(struct xarray *xa)
{
	xa_init_flags(xa, XA_FLAGS_ALLOC | XA_FLAGS_LOCK_IRQ | XA_FLAGS_ACCOUNT);
}

unsigned long ferrule_shim_xa_lock_irqsave(struct xarray *xa)
{
	unsigned long flags;

	xa_lock_irqsave(xa, flags);
	return flags;
}

void ferrule_shim_xa_unlock_irqrestore(struct xarray *xa, unsigned long flags)
{
	xa_unlock_irqrestore(xa, flags);
}

void ferrule_shim_kfree_rcu(struct rcu_head *head, void *object)
{
	kvfree_call_rcu((void *)head, object);
}

void ferrule_shim_INIT_WORK_KEY(struct work_struct *work, work_func_t func, void *key)
{
	__INIT_WORK_KEY(work, func, 0, (struct lock_class_key *)key);
}

struct workqueue_struct *ferrule_shim_alloc_workqueue(const char *name, unsigned int flags)
{
	return alloc_workqueue("%s", flags, 0, name);
}

bool ferrule_shim_in_task(void)
{
	return in_task();
}

bool ferrule_shim_may_run_softirqs(void)
{
	return !irqs_disabled() && !in_hardirq() && !in_nmi();
}

void ferrule_shim_cond_resched(void)
{
	cond_resched();
}

unsigned int ferrule_shim_raw_smp_processor_id(void)
{
	return raw_smp_processor_id();
}

bool ferrule_shim_cpu_is_active(unsigned int cpu)
{
	return cpu < nr_cpu_ids && cpu_active(cpu);
}
