// SPDX-License-Identifier: GPL-2.0

//! The congestion window.

use super::early;

const SMALLEST: u32 = 2;
const INITIAL: u32 = 128;
/// A CPU's receive backlog holds 1,000 packets, and rxe queues all that it gets.
pub(super) const LARGEST: u32 = 256;

/// How many packets may be in flight.
///
/// It loses a quarter at a loss or a mark, and grows by one in each round trip.
#[derive(Clone, Copy, Debug)]
pub(super) struct Window {
    packets: u32,
    /// Below this it doubles in each round trip.
    threshold: u32,
    /// Packets acknowledged since the window last grew.
    credit: u32,
    /// Losses before this sequence belong to a round that has been paid for.
    recovery_end: u64,
    /// What it was before a silence that may turn out to be no loss, or 0.
    before_silence: u32,
}

impl Window {
    pub(super) fn new() -> Self {
        Self {
            packets: INITIAL,
            threshold: LARGEST,
            credit: 0,
            recovery_end: 0,
            before_silence: 0,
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
        if self.packets < self.threshold {
            self.packets = (self.packets + packets).min(self.threshold);
            return;
        }
        self.credit += packets;
        if self.credit >= self.packets {
            self.credit = 0;
            self.packets += 1;
        }
    }

    /// Notes a sign of congestion while the packets from `oldest` up to `end` are in flight.
    pub(super) fn congested(&mut self, oldest: u64, end: u64) {
        self.before_silence = 0;
        if oldest >= self.recovery_end {
            // A loss wastes whatever the peer cannot keep, so a larger window halves.
            let quarters = if self.packets as usize > early::CAPACITY {
                2
            } else {
                3
            };
            self.shrink(self.packets * quarters / 4, end);
        }
    }

    /// Notes that a `burst` of packets before `end` has had no answer. A full queue drops the whole
    /// end of one, and would do so again, so the window opens afresh.
    pub(super) fn silence(&mut self, burst: u64, end: u64) {
        if burst > SMALLEST.into() && self.packets > SMALLEST {
            // On a path that has lost packets, repairs bring second answers too.
            self.before_silence = if self.threshold == LARGEST {
                self.packets
            } else {
                0
            };
            self.shrink(self.packets / 2, end);
            self.packets = SMALLEST;
        }
    }

    /// Notes a second answer for `sequence`. After a silence, it shows that the peer was only slow.
    pub(super) fn answered_again(&mut self, sequence: u64) {
        if self.before_silence != 0 && sequence < self.recovery_end {
            self.packets = self.packets.max(core::mem::take(&mut self.before_silence));
            self.threshold = LARGEST;
        }
    }

    fn shrink(&mut self, packets: u32, end: u64) {
        self.packets = packets.max(SMALLEST);
        self.threshold = self.packets;
        self.credit = 0;
        self.recovery_end = end;
    }
}
