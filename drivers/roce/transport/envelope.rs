// SPDX-License-Identifier: GPL-2.0

//! The IP and UDP headers in front of a packet.

use core::net::Ipv4Addr;
use ferrule_kapi::abi::{Gid, Path, IPV4_HEADER, IPV4_WITHOUT_OPTIONS, IPV6_HEADER};

/// The UDP port of RoCEv2.
pub(crate) const PORT: u16 = 4791;

const UDP_HEADER: usize = 8;
const CONGESTION_EXPERIENCED: u8 = 3;

/// An IPv4 header without options or an IPv6 header without extensions, and a UDP header.
#[derive(Clone, Copy, Debug)]
#[repr(C, align(8))]
pub(crate) struct Envelope {
    bytes: [u8; IPV6_HEADER + UDP_HEADER],
    ipv4: bool,
}

impl Envelope {
    /// Headers for `path`, with no lengths, IP ID or checksums yet.
    pub(crate) fn new(path: &Path, source_port: u16) -> Self {
        let mut bytes = [0; IPV6_HEADER + UDP_HEADER];
        bytes[..IPV6_HEADER].copy_from_slice(&path.ip_header(0));
        let ipv4 = path.destination.is_ipv4();
        let mut envelope = Self { bytes, ipv4 };
        let udp = envelope.ip_length();
        envelope.set_u16(udp, source_port);
        envelope.set_u16(udp + 2, PORT);
        envelope
    }

    /// Reads the headers of a UDP packet. RoCEv2 allows nothing between the two.
    #[inline]
    pub(crate) fn parse(headers: &[u8]) -> Option<Self> {
        let mut bytes = [0; IPV6_HEADER + UDP_HEADER];
        let ipv4 = *headers.first()? == IPV4_WITHOUT_OPTIONS;
        if ipv4 {
            let headers: &[u8; IPV4_HEADER + UDP_HEADER] = headers.try_into().ok()?;
            bytes[..headers.len()].copy_from_slice(headers);
        } else {
            bytes = headers.try_into().ok()?;
        }
        (ipv4 || bytes[0] >> 4 == 6).then_some(Self { bytes, ipv4 })
    }

    #[inline]
    pub(crate) fn is_ipv4(&self) -> bool {
        self.ipv4
    }

    #[inline]
    fn ip_length(&self) -> usize {
        if self.ipv4 {
            IPV4_HEADER
        } else {
            IPV6_HEADER
        }
    }

    #[inline]
    pub(crate) fn bytes(&self) -> &[u8] {
        &self.bytes[..self.ip_length() + UDP_HEADER]
    }

    #[inline]
    fn set_u16(&mut self, offset: usize, value: u16) {
        self.bytes[offset..offset + 2].copy_from_slice(&value.to_be_bytes());
    }

    /// The IPv4 ID.
    #[inline]
    pub(crate) fn id(&self) -> u16 {
        u16::from_be_bytes([self.bytes[4], self.bytes[5]])
    }

    /// The same headers, for `payload` bytes after them and with the IPv4 ID `id`.
    #[inline]
    pub(crate) fn sized(mut self, payload: usize, id: u16) -> Self {
        let udp_length = (UDP_HEADER + payload) as u16;
        if self.ipv4 {
            self.set_u16(2, udp_length.wrapping_add(IPV4_HEADER as u16));
            self.set_u16(4, id);
        } else {
            self.set_u16(4, udp_length);
        }
        self.set_u16(self.ip_length() + 4, udp_length);
        self
    }

    /// The same headers as the ICRC sees them: all ones where a router may make a change.
    #[inline]
    pub(crate) fn masked(mut self) -> Self {
        if self.ipv4 {
            self.bytes[1] = 0xff;
            self.bytes[8] = 0xff;
            self.set_u16(10, 0xffff);
        } else {
            self.bytes[..4].copy_from_slice(&[0x6f, 0xff, 0xff, 0xff]);
            self.bytes[7] = 0xff;
        }
        self.set_u16(self.ip_length() + 6, 0xffff);
        self
    }

    #[inline]
    fn gid(&self, ipv4_offset: usize, ipv6_offset: usize) -> Gid {
        let mut gid = [0; 16];
        if self.ipv4 {
            gid = Ipv4Addr::UNSPECIFIED.to_ipv6_mapped().octets();
            gid[12..].copy_from_slice(&self.bytes[ipv4_offset..][..4]);
        } else {
            gid.copy_from_slice(&self.bytes[ipv6_offset..][..16]);
        }
        Gid(gid)
    }

    #[inline]
    pub(crate) fn source(&self) -> Gid {
        self.gid(12, 8)
    }

    #[inline]
    pub(crate) fn destination(&self) -> Gid {
        self.gid(16, 24)
    }

    /// Whether the packet came along `path`, from its far end.
    #[inline]
    pub(crate) fn answers(&self, path: &Path) -> bool {
        // An IPv6 packet can name IPv4-mapped addresses, and slip past an IPv4 firewall.
        let (ours, theirs) = (&path.source.0, &path.destination.0);
        match (self.ipv4, path.source.is_ipv4()) {
            (true, true) => self.bytes[12..16] == theirs[12..] && self.bytes[16..20] == ours[12..],
            (false, false) => self.bytes[8..24] == theirs[..] && self.bytes[24..40] == ours[..],
            _ => false,
        }
    }

    /// Whether a router has marked the packet.
    #[inline]
    pub(crate) fn met_congestion(&self) -> bool {
        let bits = if self.ipv4 {
            self.bytes[1]
        } else {
            self.bytes[1] >> 4
        };
        bits & CONGESTION_EXPERIENCED == CONGESTION_EXPERIENCED
    }

    /// The path that the packet came along, as its sender sees it.
    pub(crate) fn path(&self) -> Path {
        let word = u32::from_be_bytes([self.bytes[0], self.bytes[1], self.bytes[2], self.bytes[3]]);
        let (flow_label, traffic_class, hop_limit) = if self.ipv4 {
            (0, self.bytes[1], self.bytes[8])
        } else {
            (word & 0xf_ffff, (word >> 20) as u8, self.bytes[7])
        };
        Path {
            source: self.source(),
            destination: self.destination(),
            flow_label,
            traffic_class,
            hop_limit,
            ..Path::default()
        }
    }
}
