// SPDX-License-Identifier: GPL-2.0

//! A table of numbered values, read under RCU.

use crate::c;
use core::{marker::PhantomData, mem::needs_drop, ops::RangeInclusive, ptr::NonNull};
use kernel::{
    alloc::Flags,
    error::to_result,
    prelude::*,
    sync::{rcu, Arc},
    types::Opaque,
};

#[pin_data]
#[repr(C)]
struct Entry<T> {
    #[pin]
    rcu: Opaque<c::callback_head>,
    #[pin]
    value: T,
}

/// A table of numbered values, which readers reach without a lock.
///
/// # Invariants
///
/// Every pointer in `entries` is an `Entry<T>` that a [`Slot`] owns. It is freed no sooner than
/// an RCU grace period after it leaves the table.
#[pin_data(PinnedDrop)]
pub struct Table<T> {
    #[pin]
    entries: Opaque<c::xarray>,
    /// Where the search for a free number starts. The XArray's lock guards it.
    #[pin]
    next: Opaque<u32>,
    _values: PhantomData<T>,
}

// SAFETY: The XArray does its own locking, and values are shared and dropped across threads.
unsafe impl<T: Send + Sync> Send for Table<T> {}
// SAFETY: As for `Send`.
unsafe impl<T: Send + Sync> Sync for Table<T> {}

impl<T> Table<T> {
    /// Creates an empty table.
    pub fn new() -> Result<Arc<Self>> {
        let table = pin_init!(Self {
            // SAFETY: `slot` is valid for writing an XArray.
            entries <- Opaque::ffi_init(|slot| unsafe { c::xa_init_alloc_irq(slot) }),
            next: Opaque::new(0),
            _values: PhantomData,
        });
        Arc::pin_init(table, GFP_KERNEL)
    }

    /// Adds `value` under a free number out of `numbers`, or fails with `EBUSY`.
    ///
    /// Numbers are used in rotation, so that a stale one is unlikely to find a new value.
    pub fn insert(
        self: &Arc<Self>,
        numbers: RangeInclusive<u32>,
        value: impl PinInit<T>,
        flags: Flags,
    ) -> Result<Slot<T>> {
        let entry = pin_init!(Entry { rcu: Opaque::uninit(), value <- value });
        let entry = KBox::pin_init(entry, flags)?;
        let limit = c::xa_limit {
            min: *numbers.start(),
            max: *numbers.end(),
        };
        // A request for one number must not disturb the rotation.
        let mut own_next = 0;
        let next = if limit.min == limit.max {
            &raw mut own_next
        } else {
            self.next.get()
        };
        let gfp = if flags == GFP_ATOMIC {
            kernel::bindings::GFP_ATOMIC
        } else {
            kernel::bindings::GFP_KERNEL
        };
        // SAFETY: The entry is not moved out of its box.
        let entry = KBox::into_raw(unsafe { Pin::into_inner_unchecked(entry) });
        let mut index = 0;
        let entries = self.entries.get();
        // SAFETY: The XArray is initialised, and its lock is held for the call and for `next`.
        let result = unsafe {
            let irq = c::xa_lock_irqsave(entries);
            let result = c::__xa_alloc_cyclic(entries, &mut index, entry.cast(), limit, next, gfp);
            c::xa_unlock_irqrestore(entries, irq);
            result
        };
        if let Err(error) = to_result(result) {
            // SAFETY: `entry` came from `into_raw`, and nobody else has seen it.
            drop(unsafe { KBox::from_raw(entry) });
            return Err(error);
        }
        Ok(Slot {
            table: self.clone(),
            // SAFETY: A box is never null.
            entry: unsafe { NonNull::new_unchecked(entry) },
            index,
            linked: true,
        })
    }

    /// The value with the number `index`.
    #[inline]
    pub fn get<'a>(&'a self, index: u32, _rcu: &'a rcu::Guard) -> Option<&'a T> {
        // SAFETY: The XArray is initialised.
        let entry = unsafe { c::xa_load(self.entries.get(), index as usize) };
        // SAFETY: By the invariant, the entry outlives the caller's RCU section.
        unsafe { entry.cast::<Entry<T>>().as_ref() }.map(|entry| &entry.value)
    }

    /// The first value whose number is `from` or more, and that number.
    pub fn next<'a>(&'a self, from: u32, _rcu: &'a rcu::Guard) -> Option<(u32, &'a T)> {
        /// `XA_PRESENT`, which bindgen cannot evaluate.
        const PRESENT: c::xa_mark_t = 8;
        let mut index = from as usize;
        // SAFETY: The XArray is initialised.
        let entry =
            unsafe { c::xa_find(self.entries.get(), &mut index, u32::MAX as usize, PRESENT) };
        // SAFETY: By the invariant, the entry outlives the caller's RCU section.
        unsafe { entry.cast::<Entry<T>>().as_ref() }.map(|entry| (index as u32, &entry.value))
    }
}

#[pinned_drop]
impl<T> PinnedDrop for Table<T> {
    fn drop(self: Pin<&mut Self>) {
        // SAFETY: The XArray is initialised. It is empty, as every slot holds the table.
        unsafe { c::xa_destroy(self.entries.get()) }
    }
}

/// Keeps a value in a [`Table`].
///
/// Dropping it waits for an RCU grace period if `T` has a destructor. Otherwise it never sleeps.
pub struct Slot<T> {
    table: Arc<Table<T>>,
    entry: NonNull<Entry<T>>,
    index: u32,
    linked: bool,
}

// SAFETY: A slot owns a `T` that other threads share.
unsafe impl<T: Send + Sync> Send for Slot<T> {}
// SAFETY: As for `Send`.
unsafe impl<T: Send + Sync> Sync for Slot<T> {}

impl<T> Slot<T> {
    /// The value's number.
    #[inline]
    pub fn index(&self) -> u32 {
        self.index
    }

    /// The value.
    #[inline]
    pub fn value(&self) -> &T {
        // SAFETY: The slot owns the entry.
        unsafe { &self.entry.as_ref().value }
    }

    /// Hides the value from new readers.
    pub(super) fn unlink(&mut self) {
        if core::mem::take(&mut self.linked) {
            let entries = self.table.entries.get();
            // SAFETY: The XArray is initialised, and its lock is held for the call.
            unsafe {
                let irq = c::xa_lock_irqsave(entries);
                c::__xa_erase(entries, self.index as usize);
                c::xa_unlock_irqrestore(entries, irq);
            }
        }
    }
}

impl<T> Drop for Slot<T> {
    fn drop(&mut self) {
        self.unlink();
        let entry = self.entry.as_ptr();
        if needs_drop::<T>() {
            // SAFETY: The entry is a box that this slot owns, and its readers have left.
            unsafe {
                c::synchronize_rcu_expedited();
                drop(KBox::from_raw(entry));
            }
        } else {
            // SAFETY: The entry came from kmalloc, starts with an RCU head and needs no drop.
            unsafe { c::kfree_rcu(entry.cast(), entry.cast()) }
        }
    }
}
