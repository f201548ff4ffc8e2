// SPDX-License-Identifier: GPL-2.0

//! Where an engine puts its packets.

use super::packet::Header;
use ferrule_kapi::abi::Path;

/// Takes packets, from the transport header to the pad. It adds the checksum itself.
pub(crate) trait Wire {
    /// Room for a packet of `length` bytes. `None` if there is no more for now, in which case
    /// the engine is polled again later.
    fn reserve(&mut self, length: usize) -> Option<&mut [u8]>;

    /// Sends the packet last reserved, every byte of which has been written.
    fn commit(&mut self);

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

    /// Sends a packet with no data. `false` without room.
    fn send(&mut self, header: &Header) -> bool {
        self.send_with(header, 0, |_| Ok::<_, ()>(())) == Ok(true)
    }
}
