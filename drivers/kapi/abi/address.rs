// SPDX-License-Identifier: GPL-2.0

//! Names for ports, QPs and memory.

use core::net::{IpAddr, Ipv6Addr};

/// The address of a port: an IPv6 address, or an IPv4 one mapped into IPv6.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Gid(pub [u8; 16]);

impl Gid {
    /// The IP address that the GID stands for.
    #[inline]
    pub fn ip(self) -> IpAddr {
        Ipv6Addr::from(self.0).to_canonical()
    }

    /// Whether it stands for an IPv4 address.
    #[inline]
    pub fn is_ipv4(self) -> bool {
        u128::from_be_bytes(self.0) >> 32 == 0xffff
    }

    /// Whether it names a multicast group.
    #[inline]
    pub fn is_multicast(self) -> bool {
        self.ip().is_multicast()
    }
}

/// A 24-bit QP number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Qpn(u32);

impl Qpn {
    /// The QP that carries connection management.
    pub const GSI: Self = Self(1);
    /// The destination of every multicast datagram.
    pub const MULTICAST: Self = Self(0xff_ffff);

    /// Takes the low 24 bits of `number`.
    #[inline]
    pub const fn new(number: u32) -> Self {
        Self(number & 0xff_ffff)
    }

    /// The number.
    #[inline]
    pub const fn get(self) -> u32 {
        self.0
    }
}

/// An lkey or rkey: a 24-bit index, and a tag that changes when the index is used again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Key(pub u32);

impl Key {
    /// Joins an index below 2^24 and a tag.
    #[inline]
    pub const fn new(index: u32, tag: u8) -> Self {
        Self((index << 8) | tag as u32)
    }

    /// The index.
    #[inline]
    pub const fn index(self) -> u32 {
        self.0 >> 8
    }

    /// The same index with the tag of `other`.
    #[inline]
    pub const fn with_tag_of(self, other: Self) -> Self {
        Self::new(self.index(), other.0 as u8)
    }
}

/// The way to a peer, from an address handle or a connected QP.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Path {
    /// Our address.
    pub source: Gid,
    /// The peer's address.
    pub destination: Gid,
    /// The 20-bit flow label.
    pub flow_label: u32,
    /// The netdev that has our address: the device's own, or one stacked on it.
    pub ifindex: u32,
    /// That netdev's VLAN.
    pub vlan: Option<u16>,
    /// The hop limit or TTL.
    pub hop_limit: u8,
    /// The traffic class or TOS.
    pub traffic_class: u8,
    /// The position of `source` in the GID table.
    pub source_index: u8,
    /// The service level, which is only stored.
    pub service_level: u8,
    /// The peer's MAC address, which is only stored.
    pub mac: [u8; 6],
    /// Whether the peer is on the same device.
    pub local: bool,
}
