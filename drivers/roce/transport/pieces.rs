// SPDX-License-Identifier: GPL-2.0

//! A READ is asked for in pieces, so that the congestion window limits it too.
//!
//! A piece that has been asked for never moves, since a responder only answers a repeat that lies
//! within one request. So a new size applies only beyond all that has been sent.

use super::window::LARGEST;

#[derive(Clone, Copy, Debug)]
pub(super) struct Pieces {
    /// The packets in a piece before the sequence `change`, and from there on.
    sizes: [u32; 2],
    change: u64,
}

impl Pieces {
    pub(super) fn new() -> Self {
        Self {
            sizes: [1; 2],
            change: 0,
        }
    }

    /// Fits new pieces to `window`, while the packets from `oldest` up to `end` are in flight.
    #[inline]
    pub(super) fn fit(&mut self, window: u32, oldest: u64, end: u64) {
        // Each piece cuts two trains short, so a path that loses nothing gets long ones.
        let size = match window {
            LARGEST => LARGEST,
            _ => (window / 2).max(1),
        };
        if size != self.sizes[1] && (oldest > self.change || oldest == end) {
            (self.sizes, self.change) = ([self.sizes[1], size], end);
        }
    }

    #[inline]
    fn size_at(&self, sequence: u64) -> u64 {
        self.sizes[usize::from(sequence >= self.change)].into()
    }

    /// The sequence after the piece that holds `sequence`, in an endless READ from `start` on.
    #[inline]
    pub(super) fn end(&self, start: u64, sequence: u64) -> u64 {
        start + (sequence + 1 - start).next_multiple_of(self.size_at(sequence))
    }

    /// Whether a piece of that READ begins with `sequence`.
    #[inline]
    pub(super) fn begins(&self, start: u64, sequence: u64) -> bool {
        sequence == self.change || (sequence - start) % self.size_at(sequence) == 0
    }
}
