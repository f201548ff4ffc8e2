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

    /// The place in the buffer of the data's byte `offset`, and the bytes left in its packet.
    #[inline(always)]
    pub fn locate(self, offset: usize) -> (usize, usize) {
        let width = self.width as usize;
        let (row, column) = (offset / width, offset % width);
        (self.start + row * self.stride + column, width - column)
    }
}
