// SPDX-License-Identifier: GPL-2.0

//! The IP header of a RoCEv2 packet, which the wire and a datagram's receiver both get.

use super::Path;

const UDP: u8 = 17;
const DONT_FRAGMENT: u8 = 0x40;

/// The length of an IPv4 header.
pub const IPV4_HEADER: usize = 20;
/// The length of an IPv6 header.
pub const IPV6_HEADER: usize = 40;
/// The first byte of an IPv4 header.
pub const IPV4_WITHOUT_OPTIONS: u8 = 0x45;

impl Path {
    /// The header in front of `payload` bytes of UDP. IPv4's has no ID or checksum, and is followed
    /// by zeroes.
    pub fn ip_header(&self, payload: u16) -> [u8; IPV6_HEADER] {
        let mut bytes = [0; IPV6_HEADER];
        if self.destination.is_ipv4() {
            let length = payload.wrapping_add(IPV4_HEADER as u16);
            bytes[..2].copy_from_slice(&[IPV4_WITHOUT_OPTIONS, self.traffic_class]);
            bytes[2..4].copy_from_slice(&length.to_be_bytes());
            bytes[6..10].copy_from_slice(&[DONT_FRAGMENT, 0, self.hop_limit, UDP]);
            bytes[12..16].copy_from_slice(&self.source.0[12..]);
            bytes[16..20].copy_from_slice(&self.destination.0[12..]);
        } else {
            let word =
                (6 << 28) | (u32::from(self.traffic_class) << 20) | self.flow_label & 0xf_ffff;
            bytes[..4].copy_from_slice(&word.to_be_bytes());
            bytes[4..6].copy_from_slice(&payload.to_be_bytes());
            bytes[6..8].copy_from_slice(&[UDP, self.hop_limit]);
            bytes[8..24].copy_from_slice(&self.source.0);
            bytes[24..].copy_from_slice(&self.destination.0);
        }
        bytes
    }
}
