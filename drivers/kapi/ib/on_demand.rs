// SPDX-License-Identifier: GPL-2.0

//! A user's memory that is not pinned, and a shadow of its page table that a softirq can read.
//!
//! An access that misses starts a page fault in a thread, and tries again later. A fault can wait
//! for a user process, as on FUSE, so nothing else ever waits for one.

use super::{span::Pieces, Miss, Span};
use crate::{
    abi::Access,
    c, new_spinlock_bh,
    sync::SpinLockBh,
    task::{now, reschedule, Threads, FAULTS},
};
use core::ptr::null_mut;
use kernel::{
    container_of,
    error::to_result,
    mm::Mm,
    page::PAGE_SIZE,
    prelude::*,
    sync::{aref::ARef, new_mutex, rcu, Arc, Mutex},
    types::Opaque,
    workqueue::{impl_has_work, new_work, Work, WorkItem},
};

/// Makes an entry a value to the XArray, and not a pointer.
const VALUE: usize = 1;
const WRITABLE: usize = 2;
/// The pages that are brought in at a time, and at most by one fault.
const BATCH: usize = 64;
const LONGEST_FAULT: usize = 512;
/// How long a failed fault waits for its access to come back. The memory may be mapped later.
const FAILURE_LIFE: u64 = 100_000_000;

/// Pages of the user's address space, by their numbers.
#[derive(Clone, Copy)]
struct Fault {
    page: usize,
    count: usize,
    write: bool,
}

#[derive(Default)]
struct Faults {
    running: bool,
    last: Option<Fault>,
    /// The newest that failed, and when.
    failed: [Option<(Fault, u64)>; 8],
}

/// # Invariants
///
/// `notifier` is registered for the pages that `pages` may hold. Each entry is the kernel address
/// of the page that `mm` maps there. It stays so until an RCU grace period after it is erased.
#[pin_data(PinnedDrop)]
struct Shadow {
    mm: ARef<Mm>,
    /// The number of the page after the last.
    end: usize,
    persistent: bool,
    #[pin]
    pages: Opaque<c::xarray>,
    /// Held to change `pages`. Reclaim takes it, so no allocation under it may wait.
    #[pin]
    changing: Mutex<()>,
    #[pin]
    faults: SpinLockBh<Faults>,
    #[pin]
    work: Work<Shadow>,
    #[pin]
    notifier: Opaque<c::mmu_interval_notifier>,
}

// SAFETY: The XArray and the notifier do their own locking, and belong to no thread.
unsafe impl Send for Shadow {}
// SAFETY: As for `Send`.
unsafe impl Sync for Shadow {}

impl_has_work! { impl HasWork<Self> for Shadow { self.work } }

impl WorkItem for Shadow {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        let Some(fault) = this.faults.lock().last else {
            return;
        };
        let end = fault.page + fault.count;
        let mut page = fault.page;
        while let Some(count) = this.bring_in(page, (end - page).min(BATCH), fault.write) {
            page += count;
        }
        let mut faults = this.faults.lock();
        faults.running = false;
        // Later pages were only a guess at what comes next.
        if page == fault.page {
            faults.failed.rotate_right(1);
            faults.failed[0] = Some((fault, now()));
        }
    }
}

impl Shadow {
    const OPS: &'static c::mmu_interval_notifier_ops = &c::mmu_interval_notifier_ops {
        invalidate: Some(Self::invalidate),
        invalidate_start: None,
        invalidate_finish: None,
    };

    /// Faults in up to `count` pages from `first` on, and returns how many, unless that is none.
    fn bring_in(&self, first: usize, count: usize, write: bool) -> Option<usize> {
        let mm = self.mm.mmget_not_zero().filter(|_| count != 0)?;
        let mut pages = [null_mut(); BATCH];
        loop {
            // SAFETY: The notifier is registered, the address space has a user, and `pages` has
            // room. Pages that are asked for writing are marked dirty.
            let (sequence, found) = unsafe {
                let sequence = c::mmu_interval_read_begin(self.notifier.get());
                let (mm, start) = (mm.as_raw().cast(), first * PAGE_SIZE);
                let count = count.min(BATCH);
                let found = c::get_remote_pages(mm, start, count, write, pages.as_mut_ptr());
                (sequence, found)
            };
            let found = pages.get(..usize::try_from(found).ok()?)?;
            let stored = self.store(sequence, first, found, write);
            for page in found {
                // SAFETY: We own a reference. From here on the notifier keeps the page.
                unsafe { c::put_page(*page) };
            }
            match stored {
                Some(count) => return (count != 0).then_some(count),
                None => reschedule(),
            }
        }
    }

    /// Returns how many of `pages` suit the region, or `None` if they must be looked up again.
    fn store(
        &self,
        sequence: c_ulong,
        first: usize,
        pages: &[*mut c::page],
        write: bool,
    ) -> Option<usize> {
        let flags = if write { VALUE | WRITABLE } else { VALUE };
        let _changing = self.changing.lock();
        // SAFETY: The notifier is registered, and the lock is the one that its callback takes.
        if unsafe { c::mmu_interval_read_retry(self.notifier.get(), sequence) } {
            return None;
        }
        let stored = pages.iter().zip(first..).take_while(|(page, index)| {
            // SAFETY: The caller holds the page, and no invalidation has begun since it was mapped
            // at `index`. An entry that there is no memory for is only missed again.
            unsafe {
                let address = c::page_address(**page);
                let suits = !self.persistent || c::is_persistent(address, PAGE_SIZE);
                if suits && (write || c::xa_load(self.pages.get(), *index).is_null()) {
                    c::xa_store_nowait(self.pages.get(), *index, address as usize | flags);
                }
                suits
            }
        });
        Some(stored.count())
    }

    /// # Safety
    ///
    /// Only the MMU notifier may call this, on the `notifier` of a `Shadow`.
    unsafe extern "C" fn invalidate(
        notifier: *mut c::mmu_interval_notifier,
        range: *const c::mmu_notifier_range,
        sequence: c_ulong,
    ) -> bool {
        // SAFETY: The notifier is in a shadow, whose drop waits for this call. The range is valid,
        // and nothing sleeps unless it allows that.
        unsafe {
            if !c::mmu_notifier_range_blockable(range) {
                return false;
            }
            let this = &*container_of!(Opaque::cast_from(notifier), Self, notifier);
            let _changing = this.changing.lock();
            c::mmu_interval_set_seq(notifier, sequence);
            let (first, last) = ((*range).start, (*range).end.saturating_sub(1));
            if c::xa_erase_range(this.pages.get(), first / PAGE_SIZE, last / PAGE_SIZE) {
                c::synchronize_rcu_expedited();
            }
        }
        true
    }
}

#[pinned_drop]
impl PinnedDrop for Shadow {
    fn drop(self: Pin<&mut Self>) {
        // SAFETY: The notifier is registered, and nobody else uses the XArray once it has gone.
        unsafe {
            c::mmu_interval_notifier_remove(self.notifier.get());
            c::xa_destroy(self.pages.get());
        }
    }
}

/// A range of a user's address space, whatever is mapped there from time to time.
///
/// Dropping it may sleep.
pub struct OnDemandMemory {
    shadow: Arc<Shadow>,
    threads: Arc<Threads>,
    start: usize,
    len: usize,
    writable: bool,
}

impl OnDemandMemory {
    /// Follows a range of the calling process. The longest range from 0 is all of it.
    pub(super) fn new(start: u64, len: u64, access: Access) -> Result<Self> {
        let (start, len) = (start as usize, len as usize);
        let end = start.checked_add(len).filter(|_| len != 0).ok_or(EINVAL)?;
        let mm: ARef<Mm> = (&**current!().mm().ok_or(EINVAL)?).into();
        let raw_mm = mm.as_raw().cast();
        // SAFETY: The address space is live.
        let limit = unsafe { c::mm_task_size(raw_mm) };
        let shadow = try_pin_init!(Shadow {
            mm,
            // A higher address may be another with a tag, whose invalidation we would not see.
            end: end.min(limit).div_ceil(PAGE_SIZE),
            persistent: access.contains(Access::FLUSH_PERSISTENT),
            // SAFETY: `slot` is valid for writing an XArray.
            pages <- Opaque::ffi_init(|slot| unsafe { c::xa_init(slot) }),
            changing <- new_mutex!(()),
            faults <- new_spinlock_bh!(Faults::default()),
            work <- new_work!("Shadow::work"),
            // SAFETY: `slot` is pinned and comes after the fields that the callback uses, and the
            // caller is a user of the address space.
            notifier <- Opaque::try_ffi_init(|slot| to_result(unsafe {
                c::mmu_interval_notifier_insert(slot, raw_mm, start, len, Shadow::OPS)
            })),
        });
        Ok(Self {
            shadow: Arc::pin_init(shadow, GFP_KERNEL_ACCOUNT)?,
            threads: FAULTS.get().ok_or(ENODEV)?,
            start,
            len,
            // SAFETY: It only looks at the flags.
            writable: unsafe { c::ib_access_writable(access.0 as c_int) },
        })
    }

    /// All of its bytes, present or not.
    #[inline]
    pub fn span<'a>(&'a self, _rcu: &'a rcu::Guard) -> Span<'a> {
        // SAFETY: The RCU section keeps each page that `find` returns.
        unsafe { Span::new(Pieces::OnDemand(self), self.start, self.len, self.writable) }
    }

    /// The kernel's address for the user's `address`, which is good until the RCU section ends.
    ///
    /// A miss starts a fault for `len` bytes from there on.
    #[inline(never)]
    pub(super) fn find(&self, address: usize, len: usize, write: bool) -> Result<usize, Miss> {
        let (page, inside) = (address / PAGE_SIZE, address % PAGE_SIZE);
        // SAFETY: The XArray is initialised.
        let entry = unsafe { c::xa_load(self.shadow.pages.get(), page) } as usize;
        if entry & if write { WRITABLE } else { VALUE } != 0 {
            return Ok(entry & !(PAGE_SIZE - 1) | inside);
        }
        let count = inside.saturating_add(len).div_ceil(PAGE_SIZE);
        Err(self.miss(Fault { page, count, write }))
    }

    #[cold]
    fn miss(&self, mut fault: Fault) -> Miss {
        let mut faults = self.shadow.faults.lock();
        let is_ours = |(failed, time): &mut (Fault, u64)| {
            (failed.page, failed.write) == (fault.page, fault.write) && now() - *time < FAILURE_LIFE
        };
        let mut failures = faults.failed.iter_mut();
        if fault.page >= self.shadow.end || failures.any(|it| it.take_if(is_ours).is_some()) {
            return Miss::Refused;
        }
        if !core::mem::replace(&mut faults.running, true) {
            // A transfer that has run through one fault's pages is likely to go on.
            if let Some(last) = faults.last.filter(|it| it.page + it.count == fault.page) {
                fault.count = fault.count.max(16 * last.count);
            }
            let room = self.shadow.end - fault.page;
            fault.count = fault.count.min(LONGEST_FAULT).min(room);
            faults.last = Some(fault);
            // It is not queued already, since no fault was running.
            let _ = self.threads.queue().enqueue(self.shadow.clone());
        }
        Miss::Absent
    }
}
