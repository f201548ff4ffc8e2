// SPDX-License-Identifier: GPL-2.0

//! One value for each CPU.

use crate::task::current_cpu;
use kernel::{cpu::nr_cpu_ids, prelude::*};

#[pin_data]
#[repr(align(64))]
struct CacheLine<T> {
    #[pin]
    value: T,
}

/// One value for each CPU, so that CPUs seldom share a cache line. Any CPU may use any of them.
pub struct PerCpu<T>(Pin<KVBox<[CacheLine<T>]>>);

impl<T> PerCpu<T> {
    /// Builds each value with `init`.
    pub fn new<I: PinInit<T>>(mut init: impl FnMut() -> I) -> Result<Self> {
        let line = |_| {
            let value = init();
            try_pin_init!(CacheLine { value <- value })
        };
        Ok(Self(KVBox::pin_slice(
            line,
            nr_cpu_ids() as usize,
            GFP_KERNEL,
        )?))
    }

    /// The value of the CPU that the caller runs on.
    #[inline]
    pub fn local(&self) -> &T {
        &self.0[current_cpu() as usize].value
    }

    /// The value of `cpu`.
    #[inline]
    pub fn get(&self, cpu: u32) -> Option<&T> {
        self.0.get(cpu as usize).map(|line| &line.value)
    }

    /// Every CPU's value.
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.0.iter().map(|line| &line.value)
    }
}
