// SPDX-License-Identifier: GPL-2.0

//! A spinlock that keeps softirqs off while it is held.

use crate::c;
use kernel::{
    bindings::{lock_class_key, spinlock_t},
    prelude::*,
    sync::lock::{spinlock::SpinLockBackend, Backend, Guard, Lock},
};

/// Creates a [`SpinLockBh`] initialiser with a lock class of its own.
#[macro_export]
macro_rules! new_spinlock_bh {
    ($inner:expr $(,)?) => {
        $crate::sync::SpinLockBh::new(
            $inner,
            ::kernel::optional_name!(),
            ::kernel::static_lock_class!(),
        )
    };
}

/// A spinlock for data shared with softirqs. Do not take it with interrupts off.
pub type SpinLockBh<T> = Lock<T, BhBackend>;

/// The guard of a [`SpinLockBh`].
pub type SpinLockBhGuard<'a, T> = Guard<'a, T, BhBackend>;

/// The [`Backend`] of a [`SpinLockBh`].
pub struct BhBackend;

// SAFETY: `spinlock_t` gives mutual exclusion, and `relock` is the default, which locks again.
unsafe impl Backend for BhBackend {
    type State = spinlock_t;
    type GuardState = ();

    #[inline]
    unsafe fn init(ptr: *mut spinlock_t, name: *const c_char, key: *mut lock_class_key) {
        // SAFETY: The two backends have the same state and the same contract.
        unsafe { SpinLockBackend::init(ptr, name, key) }
    }

    #[inline]
    unsafe fn lock(ptr: *mut spinlock_t) {
        // SAFETY: The caller has initialised the lock.
        unsafe { c::spin_lock_bh(ptr.cast()) }
    }

    #[inline]
    unsafe fn try_lock(ptr: *mut spinlock_t) -> Option<()> {
        // SAFETY: The caller has initialised the lock.
        unsafe { c::spin_trylock_bh(ptr.cast()) }.then_some(())
    }

    #[inline]
    unsafe fn unlock(ptr: *mut spinlock_t, _state: &()) {
        // SAFETY: The caller holds the lock.
        unsafe { c::spin_unlock_bh(ptr.cast()) }
    }

    #[inline]
    unsafe fn assert_is_held(ptr: *mut spinlock_t) {
        if cfg!(CONFIG_LOCKDEP) {
            // SAFETY: The two backends have the same state and the same contract.
            unsafe { SpinLockBackend::assert_is_held(ptr) }
        }
    }
}
