// SPDX-License-Identifier: GPL-2.0

#include <linux/ioport.h>
#include <linux/libnvdimm.h>

unsigned long ferrule_shim_mm_task_size(struct mm_struct *mm)
{
	return mm->task_size;
}

bool ferrule_shim_ib_access_writable(int access)
{
	return ib_access_writable(access);
}

/* Unlike hmm_range_fault(), this refuses pages that the kernel has no mapping of. */
long ferrule_shim_get_remote_pages(struct mm_struct *mm, unsigned long start, unsigned long count,
				   bool write, struct page **pages)
{
	int locked = 1;
	long found;

	mmap_read_lock(mm);
	found = get_user_pages_remote(mm, start, count, write ? FOLL_WRITE : 0, pages, &locked);
	if (locked)
		mmap_read_unlock(mm);
	return found;
}

bool ferrule_shim_mmu_notifier_range_blockable(const struct mmu_notifier_range *range)
{
	return mmu_notifier_range_blockable(range);
}

void ferrule_shim_mmu_interval_set_seq(struct mmu_interval_notifier *notifier, unsigned long seq)
{
	mmu_interval_set_seq(notifier, seq);
}

bool ferrule_shim_mmu_interval_read_retry(struct mmu_interval_notifier *notifier, unsigned long seq)
{
	return mmu_interval_read_retry(notifier, seq);
}

void ferrule_shim_xa_init(struct xarray *xa)
{
	xa_init(xa);
}

void ferrule_shim_xa_store_nowait(struct xarray *xa, unsigned long index, unsigned long entry)
{
	xa_store(xa, index, (void *)entry, GFP_NOWAIT);
}

bool ferrule_shim_xa_erase_range(struct xarray *xa, unsigned long first, unsigned long last)
{
	bool erased = false;
	unsigned long index;
	void *entry;

	xa_for_each_range(xa, index, entry, first, last) {
		erased = xa_erase(xa, index);
		cond_resched();
	}
	return erased;
}

bool ferrule_shim_is_persistent(void *address, size_t size)
{
	return region_intersects(virt_to_phys(address), size, IORESOURCE_MEM,
				 IORES_DESC_PERSISTENT_MEMORY) == REGION_INTERSECTS;
}

void ferrule_shim_arch_wb_cache_pmem(void *address, size_t size)
{
	arch_wb_cache_pmem(address, size);
}

void ferrule_shim_pmem_wmb(void)
{
	pmem_wmb();
}
