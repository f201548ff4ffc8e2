// SPDX-License-Identifier: GPL-2.0

//! A table whose values can be taken back at once, without an RCU grace period.

use super::{Slot, Table};
use crate::c;
use core::{
    cell::UnsafeCell,
    mem::ManuallyDrop,
    ops::{Deref, DerefMut, RangeInclusive},
};
use kernel::{
    prelude::*,
    sync::{rcu, Arc, LockClassKey},
    types::{NotThreadSafe, Opaque},
};

/// A value behind a reader-writer lock. [`GuardedSlot`] drops it, so this has no destructor.
#[pin_data]
struct Guarded<T> {
    #[pin]
    lock: Opaque<c::rwlock_t>,
    value: UnsafeCell<ManuallyDrop<Option<T>>>,
}

// SAFETY: The lock guards the value.
unsafe impl<T: Send + Sync> Sync for Guarded<T> {}
// SAFETY: The lock belongs to no thread while it is free.
unsafe impl<T: Send> Send for Guarded<T> {}

impl<T> Guarded<T> {
    #[inline]
    fn read(&self) -> Option<ReadGuard<'_, T>> {
        // SAFETY: The lock is initialised.
        unsafe { c::read_lock_bh(self.lock.get()) };
        let lock = ReadLock(&self.lock, NotThreadSafe);
        // SAFETY: The lock is held for as long as the guard has the reference.
        let value = unsafe { &*self.value.get() }.as_ref()?;
        Some(ReadGuard { value, _lock: lock })
    }

    fn lock_for_write(&self) -> WriteLock<'_> {
        // SAFETY: The lock is initialised.
        unsafe { c::write_lock_bh(self.lock.get()) };
        WriteLock(&self.lock, NotThreadSafe)
    }

    fn write(&self) -> Option<WriteGuard<'_, T>> {
        let lock = self.lock_for_write();
        // SAFETY: The lock is held exclusively for as long as the guard has the reference.
        let value = unsafe { &mut *self.value.get() }.as_mut()?;
        Some(WriteGuard { value, _lock: lock })
    }

    fn replace(&self, value: Option<T>) -> Option<T> {
        let _lock = self.lock_for_write();
        // SAFETY: The lock is held exclusively.
        core::mem::replace(unsafe { &mut *self.value.get() }.deref_mut(), value)
    }
}

struct ReadLock<'a>(&'a Opaque<c::rwlock_t>, NotThreadSafe);

impl Drop for ReadLock<'_> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: This thread holds the lock for reading.
        unsafe { c::read_unlock_bh(self.0.get()) }
    }
}

struct WriteLock<'a>(&'a Opaque<c::rwlock_t>, NotThreadSafe);

impl Drop for WriteLock<'_> {
    fn drop(&mut self) {
        // SAFETY: This thread holds the lock for writing.
        unsafe { c::write_unlock_bh(self.0.get()) }
    }
}

/// Shared access to a value of a [`GuardedTable`]. Softirqs are off while it lives.
pub struct ReadGuard<'a, T> {
    value: &'a T,
    _lock: ReadLock<'a>,
}

impl<T> Deref for ReadGuard<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        self.value
    }
}

/// Exclusive access to a value of a [`GuardedTable`]. Softirqs are off while it lives.
pub struct WriteGuard<'a, T> {
    value: &'a mut T,
    _lock: WriteLock<'a>,
}

impl<T> Deref for WriteGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.value
    }
}

impl<T> DerefMut for WriteGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        self.value
    }
}

/// A table of numbered values, each behind its own reader-writer lock.
///
/// Read guards may nest. Hold no other guard of the table when asking for a write guard.
pub struct GuardedTable<T> {
    table: Arc<Table<Guarded<T>>>,
    name: &'static CStr,
    class: Pin<&'static LockClassKey>,
}

impl<T> GuardedTable<T> {
    /// Creates an empty table whose locks have the given lockdep name and class.
    pub fn new(name: &'static CStr, class: Pin<&'static LockClassKey>) -> Result<Self> {
        let table = Table::new()?;
        Ok(Self { table, name, class })
    }

    /// Takes a free number out of `numbers`, with no value yet. The caller's cgroup pays.
    pub fn reserve(&self, numbers: RangeInclusive<u32>) -> Result<GuardedSlot<T>> {
        let empty = pin_init!(Guarded {
            // SAFETY: `slot` is valid for writing a lock, and the name and class are static.
            lock <- Opaque::ffi_init(|slot| unsafe {
                c::rwlock_init(slot, self.name.as_char_ptr(), self.class.as_ptr().cast())
            }),
            value: UnsafeCell::new(ManuallyDrop::new(None)),
        });
        let slot = self.table.insert(numbers, empty, GFP_KERNEL_ACCOUNT)?;
        Ok(GuardedSlot(slot))
    }

    /// Locks the value numbered `index` for reading.
    #[inline]
    pub fn read<'a>(&'a self, index: u32, rcu: &'a rcu::Guard) -> Option<ReadGuard<'a, T>> {
        self.table.get(index, rcu)?.read()
    }

    /// Locks the value numbered `index` for writing.
    pub fn write<'a>(&'a self, index: u32, rcu: &'a rcu::Guard) -> Option<WriteGuard<'a, T>> {
        self.table.get(index, rcu)?.write()
    }

    /// The first number in use that is `from` or more.
    pub fn next_index(&self, from: u32) -> Option<u32> {
        let rcu = rcu::read_lock();
        self.table.next(from, &rcu).map(|(index, _)| index)
    }
}

/// Keeps a value in a [`GuardedTable`]. Dropping it waits for every guard, then drops the value.
pub struct GuardedSlot<T>(Slot<Guarded<T>>);

impl<T> GuardedSlot<T> {
    /// The value's number.
    #[inline]
    pub fn index(&self) -> u32 {
        self.0.index()
    }

    /// Shows `value` to readers.
    pub fn publish(&self, value: T) {
        self.0.value().replace(Some(value));
    }

    /// Locks the value for writing.
    pub fn write(&self) -> Option<WriteGuard<'_, T>> {
        self.0.value().write()
    }
}

impl<T> Drop for GuardedSlot<T> {
    fn drop(&mut self) {
        // Unlink first, so that a stream of new readers cannot keep the writer out.
        self.0.unlink();
        self.0.value().replace(None);
    }
}
