// SPDX-License-Identifier: GPL-2.0

//! The kernel memory of a fast-registration region.

use super::{
    span::{Extent, Pieces},
    Span,
};
use crate::c;
use kernel::{
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        new_spinlock_irq, rcu, Arc, SpinLockIrq,
    },
};

/// What a consumer has mapped for the next registration of a region.
///
/// Consumers map the next pages before the request that invalidates the last ones has run, so the
/// pages in use are a separate copy, [`MappedPages`].
#[pin_data]
pub struct PageList {
    #[pin]
    staged: SpinLockIrq<KVec<Extent>>,
    capacity: usize,
    /// Whether the region still exists.
    live: Atomic<bool>,
}

impl PageList {
    pub(super) fn new(capacity: usize) -> Result<Arc<Self>> {
        let staged = KVec::with_capacity(capacity, GFP_KERNEL)?;
        let list = pin_init!(Self {
            staged <- new_spinlock_irq!(staged),
            capacity,
            live: Atomic::new(true),
        });
        Arc::pin_init(list, GFP_KERNEL)
    }

    /// Stages as many of `segments` as fit, and returns their number and their bytes.
    ///
    /// # Safety
    ///
    /// Each must be the address and length of memory that the consumer lends from the request
    /// that registers it until the region is invalidated or destroyed.
    pub(super) unsafe fn stage(
        &self,
        segments: impl Iterator<Item = (usize, usize)>,
    ) -> (usize, usize) {
        let mut staged = self.staged.lock();
        staged.clear();
        let (mut count, mut start) = (0, 0);
        for (address, length) in segments {
            let end = start + length;
            let full = staged.len() == self.capacity;
            match staged.last_mut() {
                Some(last) if last.address + (last.end - last.start) == address => last.end = end,
                _ if full => break,
                _ => drop(staged.push_within_capacity(Extent {
                    address,
                    start,
                    end,
                })),
            }
            (count, start) = (count + 1, end);
        }
        (count, start)
    }

    /// Ends all access to the pages, because the region is about to be freed.
    pub(super) fn retire(this: Arc<Self>) {
        this.live.store(false, Relaxed);
        // With no other reference, nobody can be using the pages.
        if Arc::into_unique_or_drop(this).is_none() {
            // SAFETY: It has no requirement beyond a context that may sleep.
            unsafe { c::synchronize_rcu_expedited() };
        }
    }
}

/// The pages that a fast-registration region is registered with.
pub struct MappedPages {
    list: Arc<PageList>,
    extents: KVec<Extent>,
}

impl MappedPages {
    /// Makes room for all that `list` can hold, and maps nothing yet.
    pub fn new(list: Arc<PageList>) -> Result<Self> {
        let extents = KVec::with_capacity(list.capacity, GFP_KERNEL)?;
        Ok(Self { list, extents })
    }

    /// Takes the pages that the consumer has staged. Call it for its registration request.
    pub fn register(&mut self) {
        self.extents.clear();
        for extent in self.list.staged.lock().iter() {
            // Both have the same capacity.
            let _ = self.extents.push_within_capacity(*extent);
        }
    }

    /// Gives the pages back. Call it before the invalidation completes.
    pub fn invalidate(&mut self) {
        self.extents.clear();
    }

    /// All of their bytes.
    #[inline]
    pub fn span<'a>(&'a self, _rcu: &'a rcu::Guard) -> Span<'a> {
        let last = self.extents.last().filter(|_| self.list.live.load(Relaxed));
        // SAFETY: The extents cover the range. The consumer lends them while they are registered,
        // and destroying the region waits for this RCU section.
        unsafe {
            Span::new(
                Pieces::Extents(&self.extents),
                0,
                last.map_or(0, |last| last.end),
                true,
            )
        }
    }
}
