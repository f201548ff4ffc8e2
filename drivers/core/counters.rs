// SPDX-License-Identifier: GPL-2.0

//! A port's counters, kept for each CPU.

use crate::engine::{Count, Counter};
use ferrule_kapi::sync::PerCpu;
use kernel::{
    prelude::*,
    sync::atomic::{Atomic, Relaxed},
};

pub(crate) struct Counters(PerCpu<[Atomic<u64>; Counter::NAMES.len()]>);

impl Counters {
    pub(crate) fn new() -> Result<Self> {
        PerCpu::new(|| [const { Atomic::new(0) }; Counter::NAMES.len()]).map(Self)
    }

    pub(crate) fn total(&self, index: usize) -> u64 {
        let values = self.0.iter().filter_map(|counters| counters.get(index));
        values.fold(0, |sum, value| sum.wrapping_add(value.load(Relaxed)))
    }
}

impl Count for Counters {
    #[inline]
    fn add(&self, counter: Counter, amount: u64) {
        if amount != 0 {
            self.0.local()[counter as usize].add(amount, Relaxed);
        }
    }
}
