// SPDX-License-Identifier: GPL-2.0

//! A value that a whole module can find, for as long as the module keeps it.

use crate::c;
use core::marker::PhantomData;
use kernel::{
    prelude::*,
    sync::{
        atomic::{Acquire, Atomic, Full, Release},
        rcu, Arc, ArcBorrow,
    },
};

/// A place for one value in a `static`, which is never dropped itself.
///
/// # Invariants
///
/// `address` is 0, or points to the value of an `Arc` that is held until an RCU grace period after
/// that has changed.
pub struct Global<T> {
    address: Atomic<usize>,
    _value: PhantomData<Arc<T>>,
}

impl<T> Global<T> {
    /// An empty place.
    pub const fn empty() -> Self {
        Self {
            address: Atomic::new(0),
            _value: PhantomData,
        }
    }

    /// Puts `value` in the place, which must be empty, until the result is dropped.
    pub fn install(&'static self, value: Arc<T>) -> Result<Installed<T>> {
        let address = Arc::as_ptr(&value) as usize;
        self.address.cmpxchg(0, address, Full).or(Err(EBUSY))?;
        Ok(Installed {
            place: self,
            _value: value,
        })
    }

    /// The value.
    pub fn get(&self) -> Option<Arc<T>> {
        let _rcu = rcu::read_lock();
        let address = self.address.load(Acquire);
        // SAFETY: By the invariant, the `Arc` outlasts this RCU section.
        (address != 0).then(|| unsafe { ArcBorrow::from_raw(address as *const T) }.into())
    }
}

/// Keeps a value in its [`Global`]. Dropping it may sleep.
pub struct Installed<T: 'static> {
    place: &'static Global<T>,
    _value: Arc<T>,
}

impl<T> Drop for Installed<T> {
    fn drop(&mut self) {
        self.place.address.store(0, Release);
        // SAFETY: It has no requirement beyond a context that may sleep.
        unsafe { c::synchronize_rcu_expedited() };
    }
}
