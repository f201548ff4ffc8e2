// SPDX-License-Identifier: GPL-2.0

//! The data of packets that follow each other in a message and lie side by side in memory.
//!
//! The middle of a long message is moved in these, so that its keys and ranges are checked once
//! for a train and not once for each packet.

use core::ops::Range;

/// Where the data is in a buffer of packets.
#[derive(Clone, Copy, Debug)]
pub struct Rows {
    /// The number of packets.
    pub count: u32,
    /// The bytes of data in each, which are not 0.
    pub width: u32,
    /// Where the first one's data starts.
    pub start: usize,
    /// The distance from one packet to the next.
    pub stride: usize,
}

impl Rows {
    /// The bytes of data in all.
    #[inline(always)]
    pub fn length(self) -> u32 {
        self.count * self.width
    }

    /// Each packet's offset in the data, and its part of the buffer.
    #[inline(always)]
    pub fn each(self) -> impl Iterator<Item = (u32, Range<usize>)> {
        (0..self.count).map(move |row| {
            let start = self.start + row as usize * self.stride;
            (row * self.width, start..start + self.width as usize)
        })
    }

    /// The parts of the buffer that hold `length` bytes of the data from `offset` on.
    #[inline(always)]
    pub fn parts(self, offset: usize, mut length: usize) -> impl Iterator<Item = Range<usize>> {
        let width = self.width as usize;
        let mut row = self.start + offset / width * self.stride;
        let mut column = offset % width;
        // The sums stay inside a buffer that exists.
        core::iter::from_fn(move || {
            let (start, count) = (
                row.wrapping_add(column),
                length.min(width.wrapping_sub(column)),
            );
            (row, column, length) = (row.wrapping_add(self.stride), 0, length - count);
            (count != 0).then_some(start..start.wrapping_add(count))
        })
    }
}
