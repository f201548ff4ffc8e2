// SPDX-License-Identifier: GPL-2.0

//! When to stop trusting the fast form of a train.
//!
//! That form gives each packet a UDP checksum, and lets whoever splits it choose the IP IDs. A
//! veth may lead to hardware that drops such packets, and all that we see of it is loss. So a
//! loss makes the sender use the plain form for a while, and for longer each time that the fast
//! form fails straight away.

const SHORTEST_SPELL: u64 = 256;
const LONGEST_SPELL: u64 = 1 << 32;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct TrainPolicy {
    plain_until: u64,
    spell: u64,
}

impl TrainPolicy {
    /// Notes that the packet `sequence` may have been lost.
    pub(super) fn lost(&mut self, sequence: u64) {
        let Some(survived) = sequence.checked_sub(self.plain_until) else {
            return;
        };
        self.spell = if survived < 2 * SHORTEST_SPELL {
            (self.spell * 4).clamp(SHORTEST_SPELL, LONGEST_SPELL)
        } else {
            SHORTEST_SPELL
        };
        self.plain_until = sequence + self.spell;
    }

    /// Whether the packet `sequence` goes in the plain form.
    #[inline]
    pub(super) fn is_plain(&self, sequence: u64) -> bool {
        sequence < self.plain_until
    }
}
