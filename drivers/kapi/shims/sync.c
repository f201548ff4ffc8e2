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
