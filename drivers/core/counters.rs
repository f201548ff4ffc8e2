// SPDX-License-Identifier: GPL-2.0

//! A port's counters, kept for each CPU, and the sets that QPs can be bound to in their place.

use crate::engine::{Count, Counter};
use ferrule_kapi::sync::PerCpu;
use kernel::{
    prelude::*,
    sync::atomic::{Atomic, Relaxed},
};

/// One of each counter.
pub struct CounterSet([Atomic<u64>; Counter::NAMES.len()]);

impl CounterSet {
    pub(crate) fn new() -> Self {
        Self([const { Atomic::new(0) }; Counter::NAMES.len()])
    }

    pub(crate) fn get(&self, index: usize) -> u64 {
        self.0.get(index).map_or(0, |value| value.load(Relaxed))
    }
}

impl Count for CounterSet {
    #[inline]
    fn add(&self, counter: Counter, amount: u64) {
        self.0[counter as usize].add(amount, Relaxed);
    }
}

pub(crate) struct Counters(PerCpu<CounterSet>);

impl Counters {
    pub(crate) fn new() -> Result<Self> {
        PerCpu::new(CounterSet::new).map(Self)
    }

    pub(crate) fn total(&self, index: usize) -> u64 {
        let sets = self.0.iter();
        sets.fold(0, |sum, set| sum.wrapping_add(set.get(index)))
    }
}

impl Count for Counters {
    #[inline]
    fn add(&self, counter: Counter, amount: u64) {
        if amount != 0 {
            self.0.local().add(counter, amount);
        }
    }
}
