// SPDX-License-Identifier: GPL-2.0

//! Packets that wait, in order, because the first of them cannot be carried out yet.

use crate::{
    engine::{Count, Counter},
    shelf::{Parcel, Shelf},
};

/// Twice the largest window of our own requester.
const CAPACITY: usize = 512;

/// Copies of packets, each with a header of type `H`.
pub struct Backlog<H>(Shelf<H>);

impl<H> Default for Backlog<H> {
    fn default() -> Self {
        Self(Shelf::default())
    }
}

impl<H> Backlog<H> {
    /// Whether no packet waits, so that a new one may be carried out at once.
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.0.entries().is_empty()
    }

    /// Adds a packet, or drops and counts it if there is no room.
    #[cold]
    pub fn hold(&mut self, header: H, data: &[u8], counters: &impl Count) {
        self.hold_parcel(header, Parcel::of(data), counters);
    }

    pub(crate) fn hold_parcel(&mut self, header: H, data: Option<Parcel>, counters: &impl Count) {
        let data = data.filter(|_| self.0.entries().len() < CAPACITY);
        if data.and_then(|data| self.0.put(header, data)).is_none() {
            counters.count(Counter::BacklogFull);
        }
    }

    /// Offers the packets to `take`, oldest first, until it says that it has not taken one.
    #[inline(always)]
    pub fn replay(&mut self, take: impl FnMut(&H, &[u8]) -> bool) {
        if !self.is_empty() {
            self.replay_some(take);
        }
    }

    #[cold]
    #[inline(never)]
    fn replay_some(&mut self, take: impl FnMut(&H, &[u8]) -> bool) {
        self.0.drop_while(take);
    }
}
