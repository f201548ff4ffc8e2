// SPDX-License-Identifier: GPL-2.0

//! A wire that collects the packets of one run of the engines.

use crate::abi::Path;
use crate::transport::{
    icrc::ICRC,
    packet::{Header, MAX_PACKET},
    Wire,
};

/// Shows a byte that an engine leaves unwritten, which in the kernel would leak old memory.
pub(crate) const STALE: u8 = 0xa5;

const MOST_IN_A_ROW: usize = 15;

#[derive(Default)]
pub(crate) struct Train {
    pub(crate) packets: Vec<Vec<u8>>,
    pub(crate) plain: bool,
    /// Whether it has turned a packet away.
    pub(crate) overflowed: bool,
    pub(crate) unplugged: bool,
    room: usize,
    reserved: Option<Vec<u8>>,
}

impl Train {
    pub(crate) fn with_room(room: usize) -> Self {
        Self {
            room,
            ..Self::default()
        }
    }

    pub(crate) fn headers(&self) -> impl Iterator<Item = Header> + '_ {
        self.packets.iter().map(|packet| parse(packet).0)
    }
}

impl Wire for Train {
    fn reserve(&mut self, length: usize) -> Option<&mut [u8]> {
        assert!(length + ICRC <= MAX_PACKET, "a packet of {length} bytes");
        if self.packets.len() >= self.room {
            self.overflowed = true;
            return None;
        }
        Some(self.reserved.insert(vec![STALE; length]))
    }

    fn commit(&mut self) {
        self.packets
            .push(self.reserved.take().expect("a reserved packet"));
    }

    fn reserve_many(&mut self, length: usize, most: u32) -> Option<(&mut [u8], usize)> {
        assert_ne!(most, 0);
        self.reserve(length)?;
        let count = (most as usize)
            .min(self.room - self.packets.len())
            .min(MOST_IN_A_ROW);
        Some((self.reserved.insert(vec![STALE; count * length]), length))
    }

    fn commit_many(&mut self, count: u32) {
        let row = self.reserved.take().expect("reserved packets");
        self.packets
            .extend(row.chunks(row.len() / count as usize).map(Vec::from));
    }

    fn ask_for_acknowledgement(&mut self) -> bool {
        // In the kernel, making room for a packet may send those before it.
        let last = self.packets.last_mut().filter(|_| self.reserved.is_none());
        last.map(|packet| Header::request_ack(packet)).is_some()
    }

    fn aim(&mut self, _: &Path) -> bool {
        !self.unplugged
    }

    fn send_plainly(&mut self) {
        self.plain = true;
    }
}

/// Splits a packet that an engine has made.
pub(crate) fn parse(packet: &[u8]) -> (Header, &[u8]) {
    Header::parse(packet).expect("a well-formed packet")
}

pub(crate) fn packet(header: &Header, data: &[u8]) -> Vec<u8> {
    let mut packet = vec![STALE; header.len() + data.len().next_multiple_of(4)];
    header.write(&mut packet, data.len()).copy_from_slice(data);
    packet
}
