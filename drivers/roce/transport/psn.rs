// SPDX-License-Identifier: GPL-2.0

//! Packet sequence numbers.
//!
//! The engines count packets in a `u64` that never wraps, called a sequence. Only the wire has
//! the 24-bit form.

const SPACE: u64 = 1 << 24;

/// The low 24 bits of a sequence.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Psn(u32);

impl Psn {
    #[inline]
    pub(crate) const fn of(sequence: u64) -> Self {
        Self((sequence % SPACE) as u32)
    }

    #[inline]
    pub(crate) const fn get(self) -> u32 {
        self.0
    }

    /// The sequence to start from. It leaves room for [`Psn::near`] to look back.
    pub(crate) fn first_sequence(psn: u32) -> u64 {
        SPACE + u64::from(psn) % SPACE
    }

    /// The sequence with this PSN that is closest to `sequence`.
    #[inline]
    pub(crate) fn near(self, sequence: u64) -> u64 {
        let ahead = u64::from(self.0).wrapping_sub(sequence) % SPACE;
        if ahead < SPACE / 2 {
            sequence + ahead
        } else {
            (sequence + ahead).saturating_sub(SPACE)
        }
    }
}
