// SPDX-License-Identifier: GPL-2.0

//! The packets that arrived beyond a gap.
//!
//! They are handled in order once the gap is filled, as if the network had held them up. The
//! peer then need only repeat what was lost. Dropping one is always safe.

use super::packet::Header;
use ferrule_core::shelf::{Parcel, Shelf};

pub(super) const CAPACITY: usize = 64;
/// Further beyond the gap than any window, a packet is a stray.
const REACH: u64 = 512;

/// Packets in the order of their sequences.
pub(super) struct Early(Shelf<(u64, Header)>);

impl Early {
    pub(super) fn new() -> Self {
        Self(Shelf::default())
    }

    /// The sequence of the first.
    #[inline]
    pub(super) fn first(&self) -> Option<u64> {
        self.0.entries().first().map(|entry| entry.0 .0)
    }

    /// Keeps a packet that lies beyond the missing packet `gap`.
    #[inline(never)]
    pub(super) fn keep(&mut self, gap: u64, header: Header, data: &[u8]) {
        let (entries, sequence) = (self.0.entries(), header.psn.near(gap));
        let follows = entries.last().is_none_or(|last| last.0 .0 < sequence);
        if follows && entries.len() < CAPACITY && sequence < gap + REACH {
            self.0.offer((sequence, header), data);
        }
    }

    /// Takes the packet `sequence` if it is here, and drops those before it.
    pub(super) fn take(&mut self, sequence: u64) -> Option<(Header, Parcel)> {
        while self.first()? < sequence {
            self.0.take();
        }
        if self.first()? > sequence {
            return None;
        }
        self.0.take().map(|((_, header), data)| (header, data))
    }
}
