// SPDX-License-Identifier: GPL-2.0

//! The congestion window. A loss wastes all that is in flight, so the window is its price.

const SMALLEST: u32 = 8;
const INITIAL: u32 = 128;
/// A CPU's receive backlog holds 1,000 packets, and rxe queues all that it gets.
const LARGEST: u32 = 256;

/// How many packets may be in flight. It halves at a loss, and grows by one in each round trip.
#[derive(Clone, Copy, Debug)]
pub(super) struct Window {
    packets: u32,
    /// Packets acknowledged since the window last grew.
    credit: u32,
    /// Losses before this sequence belong to a round that has been paid for. 0 before any.
    recovery_end: u64,
}

impl Window {
    pub(super) fn new() -> Self {
        Self {
            packets: INITIAL,
            credit: 0,
            recovery_end: 0,
        }
    }

    #[inline]
    pub(super) fn packets(&self) -> u32 {
        self.packets
    }

    #[inline]
    pub(super) fn acknowledged(&mut self, packets: u64) {
        if self.packets == LARGEST {
            return;
        }
        let packets = packets.min(LARGEST.into()) as u32;
        self.credit += packets;
        if self.recovery_end == 0 {
            self.packets = (self.packets + packets).min(LARGEST);
        } else if self.credit >= self.packets {
            self.credit = 0;
            self.packets += 1;
        }
    }

    /// Notes a sign of congestion while the packets from `oldest` up to `end` are in flight.
    pub(super) fn congested(&mut self, oldest: u64, end: u64) {
        if oldest >= self.recovery_end {
            self.packets = (self.packets / 2).max(SMALLEST);
            self.credit = 0;
            self.recovery_end = end;
        }
    }
}
