// SPDX-License-Identifier: GPL-2.0

//! Memory for copies of packets, which is taken in softirq and may be refused.

use core::ops::Deref;
use kernel::{
    alloc::flags::{GFP_NOWAIT, __GFP_NOWARN},
    prelude::*,
    sync::atomic::{Atomic, Relaxed},
};

/// For all QPs together. No cgroup pays for it, and a peer decides how long it is held.
const BUDGET: usize = 32 << 20;
/// What a copy counts for beside its bytes.
const OVERHEAD: usize = 512;

static SPENT: Atomic<usize> = Atomic::new(0);

/// A copy of some bytes, and their share of the budget.
pub struct Parcel {
    bytes: KVec<u8>,
    cost: usize,
}

impl Parcel {
    /// An empty one with room for `length` bytes.
    fn new(length: usize) -> Option<Self> {
        let cost = length.next_power_of_two() + OVERHEAD;
        let mut parcel = Self {
            bytes: KVec::new(),
            cost,
        };
        let affordable = SPENT.fetch_add(cost, Relaxed) + cost <= BUDGET;
        (affordable
            && parcel
                .bytes
                .reserve(length, GFP_NOWAIT | __GFP_NOWARN)
                .is_ok())
        .then_some(parcel)
    }

    /// A copy of `bytes`, if there is memory for it.
    pub(crate) fn of(bytes: &[u8]) -> Option<Self> {
        let mut parcel = Self::new(bytes.len())?;
        parcel.bytes.extend_from_slice(bytes, GFP_NOWAIT).ok()?;
        Some(parcel)
    }

    /// The `length` bytes that `fill` writes, if there is memory for them and it succeeds.
    pub(crate) fn filled(length: usize, fill: impl FnOnce(&mut [u8]) -> bool) -> Option<Self> {
        let mut parcel = Self::new(length)?;
        parcel.bytes.resize(length, 0, GFP_NOWAIT).ok()?;
        fill(&mut parcel.bytes).then_some(parcel)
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
pub struct Shelf<T>(KVec<(T, Parcel)>);

impl<T> Default for Shelf<T> {
    fn default() -> Self {
        Self(KVec::new())
    }
}

impl<T> Shelf<T> {
    /// The labels and their parcels.
    #[inline]
    pub fn entries(&self) -> &[(T, Parcel)] {
        &self.0
    }

    /// Adds a copy of `bytes`, if there is memory for it.
    pub fn offer(&mut self, label: T, bytes: &[u8]) {
        Parcel::of(bytes).and_then(|parcel| self.put(label, parcel));
    }

    pub(crate) fn put(&mut self, label: T, parcel: Parcel) -> Option<()> {
        self.0.push((label, parcel), GFP_NOWAIT | __GFP_NOWARN).ok()
    }

    /// Takes the oldest.
    pub fn take(&mut self) -> Option<(T, Parcel)> {
        let oldest = self.0.remove(0).ok();
        self.shrink();
        oldest
    }

    /// Drops the oldest for as long as `done` says so.
    pub(crate) fn drop_while(&mut self, mut done: impl FnMut(&T, &[u8]) -> bool) {
        let mut keep = false;
        self.0.retain(|(label, parcel)| {
            keep = keep || !done(label, parcel);
            keep
        });
        self.shrink();
    }

    fn shrink(&mut self) {
        if self.0.is_empty() {
            self.0 = KVec::new();
        }
    }
}
