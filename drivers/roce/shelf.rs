// SPDX-License-Identifier: GPL-2.0

//! Memory for copies of packets, which is taken in softirq and may be refused.

use core::ops::Deref;
use kernel::{
    alloc::flags::{GFP_NOWAIT, __GFP_NOWARN},
    prelude::*,
    sync::atomic::{Atomic, Relaxed},
};

/// For all QPs together. No cgroup pays for it, and a peer decides how long it is held.
const BUDGET: usize = 16 << 20;
/// What a copy counts for beside its bytes.
const OVERHEAD: usize = 512;

static SPENT: Atomic<usize> = Atomic::new(0);

/// A copy of some bytes, and their share of the budget.
pub(crate) struct Parcel {
    bytes: KVec<u8>,
    cost: usize,
}

impl Parcel {
    fn new(bytes: &[u8]) -> Option<Self> {
        let cost = bytes.len().next_power_of_two() + OVERHEAD;
        let mut parcel = Self {
            bytes: KVec::new(),
            cost,
        };
        let copied = SPENT.fetch_add(cost, Relaxed) + cost <= BUDGET
            && parcel
                .bytes
                .extend_from_slice(bytes, GFP_NOWAIT | __GFP_NOWARN)
                .is_ok();
        copied.then_some(parcel)
    }
}

impl Deref for Parcel {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for Parcel {
    fn drop(&mut self) {
        SPENT.fetch_sub(self.cost, Relaxed);
    }
}

/// A queue of labelled parcels, oldest first. An empty one holds no memory.
pub(crate) struct Shelf<T>(KVec<(T, Parcel)>);

impl<T> Shelf<T> {
    pub(crate) fn new() -> Self {
        Self(KVec::new())
    }

    #[inline]
    pub(crate) fn entries(&self) -> &[(T, Parcel)] {
        &self.0
    }

    /// Adds a copy of `bytes`, if there is memory for it.
    pub(crate) fn offer(&mut self, label: T, bytes: &[u8]) {
        if let Some(parcel) = Parcel::new(bytes) {
            let _ = self.0.push((label, parcel), GFP_NOWAIT | __GFP_NOWARN);
        }
    }

    pub(crate) fn take(&mut self) -> Option<(T, Parcel)> {
        let oldest = self.0.remove(0).ok();
        if self.0.is_empty() {
            self.0 = KVec::new();
        }
        oldest
    }
}
