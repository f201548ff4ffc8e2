// SPDX-License-Identifier: GPL-2.0

use crate::model::{icrc::plain_icrc, train};
use crate::transport::{
    envelope::Envelope,
    icrc::{Icrc, ICRC},
    packet::Header,
};

/// Parses an IP packet. Whatever parses can be written again, and has the right ICRC.
pub fn packet(bytes: &[u8]) {
    let ipv4 = bytes.first().is_some_and(|byte| byte >> 4 == 4);
    let (headers, packet) = bytes.split_at(bytes.len().min(if ipv4 { 28 } else { 48 }));
    if let Some((header, data)) = Header::parse(packet) {
        assert!(packet.len() - header.len() - data.len() < 4);
        let written = train::packet(&header, data);
        assert_eq!(Header::parse(&written), Some((header, data)));
    }
    let Some(envelope) = Envelope::parse(headers) else {
        return;
    };
    assert_eq!(envelope.bytes(), headers);
    let mut way_back = envelope.path();
    (way_back.source, way_back.destination) = (envelope.destination(), envelope.source());
    let disguised = !ipv4 && way_back.source.is_ipv4();
    assert_eq!(envelope.answers(&way_back), !disguised);
    assert_eq!(envelope.met_congestion(), way_back.traffic_class & 3 == 3);
    let icrc = Icrc::new(&envelope).of(packet, envelope.id());
    if packet.len() > 4 {
        let sized = envelope.sized(packet.len() + ICRC, envelope.id());
        assert_eq!(icrc, plain_icrc(sized.bytes(), packet));
    }
}
