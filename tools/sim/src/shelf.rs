// SPDX-License-Identifier: GPL-2.0

//! Stands in for the kernel's memory for copies of packets.

use std::cell::Cell;

thread_local! {
    /// One offer in so many is refused, as when memory is short.
    pub(crate) static REFUSAL_INTERVAL: Cell<Option<u32>> = const { Cell::new(None) };
}

pub(crate) type Parcel = Vec<u8>;

pub(crate) struct Shelf<T> {
    entries: Vec<(T, Parcel)>,
    offers: u32,
}

impl<T> Default for Shelf<T> {
    fn default() -> Self {
        Self {
            entries: Vec::new(),
            offers: 0,
        }
    }
}

impl<T> Shelf<T> {
    pub(crate) fn entries(&self) -> &[(T, Parcel)] {
        &self.entries
    }

    pub(crate) fn offer(&mut self, label: T, bytes: &[u8]) {
        self.offers += 1;
        if REFUSAL_INTERVAL
            .get()
            .is_none_or(|interval| self.offers % interval != 0)
        {
            self.entries.push((label, bytes.to_vec()));
        }
    }

    pub(crate) fn take(&mut self) -> Option<(T, Parcel)> {
        (!self.entries.is_empty()).then(|| self.entries.remove(0))
    }
}
