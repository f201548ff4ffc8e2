// SPDX-License-Identifier: GPL-2.0

//! Where an engine puts its packets.

use super::packet::Header;
use super::packet::{Middles, BASE_HEADER};
use ferrule_core::engine::Rows;
use ferrule_kapi::abi::Path;

/// Takes packets, from the transport header to the pad. It adds the checksum itself.
pub(crate) trait Wire {
    /// Room for a packet of `length` bytes. `None` if there is no more for now, in which case
    /// the engine is polled again later.
    fn reserve(&mut self, length: usize) -> Option<&mut [u8]>;

    /// Sends the packet last reserved, every byte of which has been written.
    fn commit(&mut self);

    /// Room for from one to `most` packets of `length` bytes, and the distance between them.
    fn reserve_many(&mut self, length: usize, most: u32) -> Option<(&mut [u8], usize)>;

    /// Sends the `count` packets that [`Wire::reserve_many`] gave room for.
    fn commit_many(&mut self, count: u32);

    /// Makes the last packet of this poll ask for an acknowledgement. `false` if it has left.
    fn ask_for_acknowledgement(&mut self) -> bool;

    /// Sends later packets along `path`. `false` if the port has lost its network for good.
    fn aim(&mut self, path: &Path) -> bool;

    /// Sends the packets of this poll in the form that every peer accepts.
    fn send_plainly(&mut self);

    /// Sends a packet with `length` bytes of data, which `fill` writes. `false` without room.
    #[inline(always)]
    fn send_with<E>(
        &mut self,
        header: &Header,
        length: u32,
        fill: impl FnOnce(&mut [u8]) -> Result<(), E>,
    ) -> Result<bool, E> {
        let length = length as usize;
        let Some(packet) = self.reserve(header.len() + length.next_multiple_of(4)) else {
            return Ok(false);
        };
        fill(header.write(packet, length))?;
        self.commit();
        Ok(true)
    }

    /// Sends up to `most` of `middles`, each with `width` bytes of data, and returns how many.
    ///
    /// `fill` writes the data of that many packets.
    fn send_middles<E>(
        &mut self,
        middles: Middles,
        (most, width): (u32, u32),
        fill: impl FnOnce(&mut [u8], Rows) -> Result<(), E>,
    ) -> Result<u32, E> {
        let Some((packets, stride)) = self.reserve_many(BASE_HEADER + width as usize, most) else {
            return Ok(0);
        };
        let count = packets.len().checked_div(stride).unwrap_or(0) as u32;
        fill(
            packets,
            Rows {
                count,
                width,
                start: BASE_HEADER,
                stride,
            },
        )?;
        for (packet, index) in packets.chunks_exact_mut(stride).zip(0..) {
            packet[..BASE_HEADER].copy_from_slice(&middles.header(index));
        }
        self.commit_many(count);
        Ok(count)
    }

    /// Sends a packet with no data. `false` without room.
    fn send(&mut self, header: &Header) -> bool {
        self.send_with(header, 0, |_| Ok::<_, ()>(())) == Ok(true)
    }
}
