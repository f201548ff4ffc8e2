// SPDX-License-Identifier: GPL-2.0

//! Headers, ICRCs and PSNs.

use super::strategies::seeded;
use crate::abi::{Gid, Key, Path, Qpn, Status, Trailer};
use crate::engine::{Atomic, Flush, Remote};
use crate::model::{icrc::plain_icrc, train};
use crate::transport::{
    envelope::Envelope,
    icrc::{Icrc, ICRC},
    packet::{Body, Header, Position, Range, Syndrome},
    Psn,
};
use proptest::prelude::*;
use std::net::Ipv6Addr;

const FIRST: Position = Position {
    first: true,
    last: false,
};
const MIDDLE: Position = Position {
    first: false,
    last: false,
};
const LAST: Position = Position {
    first: false,
    last: true,
};

/// The IP packets that scapy has made, by name.
pub(super) fn vectors() -> impl Iterator<Item = (&'static str, Vec<u8>)> {
    include_str!("../../vectors/packets.txt")
        .lines()
        .map(|line| {
            let (name, bytes) = line.split_once(' ').unwrap();
            (name, hex::decode(bytes).unwrap())
        })
}

/// The IP and UDP headers, the transport packet and the ICRC.
fn split(bytes: &[u8]) -> (&[u8], &[u8], &[u8]) {
    let (headers, rest) = bytes.split_at(if bytes[0] >> 4 == 4 { 28 } else { 48 });
    let (packet, icrc) = rest.split_at(rest.len() - ICRC);
    (headers, packet, icrc)
}

fn meaning(name: &str) -> (Header, &'static [u8]) {
    let start = Remote {
        address: 0x1122_3344_5566_7788,
        key: Key(0x99aa_bbcc),
    };
    let range = |length| Range { start, length };
    let immediate = Trailer::Immediate([1, 2, 3, 4]);
    let answer = |syndrome| (Body::Acknowledge(syndrome, 5), "");
    let (body, data) = match name {
        "send_only" => (Body::Send(Position::ONLY, Trailer::None), "hello"),
        "send_last_invalidate" => (Body::Send(LAST, Trailer::Invalidate(start.key)), "hi"),
        "write_first" => (Body::Write(FIRST, range(1000), Trailer::None), "data"),
        "write_only_immediate" => (Body::Write(Position::ONLY, range(3), immediate), "abc"),
        "read" => (Body::Read(range(1000)), ""),
        "response_middle" => (Body::ReadResponse(MIDDLE, 0), "data"),
        "response_last" => (Body::ReadResponse(LAST, 5), "x"),
        "ack" => answer(Syndrome::Ack),
        "rnr_nak" => answer(Syndrome::NotReady(12)),
        "sequence_nak" => answer(Syndrome::SequenceError),
        "invalid_request_nak" => answer(Syndrome::Refused(Status::RemoteInvalidRequest)),
        "access_nak" => answer(Syndrome::Refused(Status::RemoteAccess)),
        "operation_nak" => answer(Syndrome::Refused(Status::RemoteOperation)),
        "atomic_ack" => (Body::AtomicAcknowledge(7, 5), ""),
        "compare_swap" => (
            Body::Atomic(
                start,
                Atomic::CompareSwap {
                    compare: 1,
                    swap: 2,
                },
            ),
            "",
        ),
        "fetch_add" => (Body::Atomic(start, Atomic::FetchAdd(9)), ""),
        "flush" => (
            Body::Flush(
                range(1000),
                Flush {
                    placement: 2,
                    selectivity: 1,
                },
            ),
            "",
        ),
        "atomic_write" => (Body::AtomicWrite(range(8)), "12345678"),
        "uc_write_last" => (Body::Write(LAST, Range::default(), Trailer::None), "data"),
        "datagram_immediate" => {
            let body = Body::Datagram {
                qkey: 0x8001_0000,
                source: Qpn::GSI,
                trailer: immediate,
            };
            (body, "mad")
        }
        "congestion" => (Body::Congestion, ""),
        _ => panic!("no meaning for {name}"),
    };
    let psn = if body == Body::Congestion {
        0
    } else {
        0xab_cdef
    };
    let mut header = Header::new(Qpn::new(0x12_3456), psn, body);
    header.unreliable = name.starts_with("uc_");
    header.ack_request = name == "send_only";
    header.solicited = name == "send_only";
    (header, data.as_bytes())
}

fn path(source: &str, destination: &str) -> Path {
    let gid = |text: &str| Gid(text.parse::<Ipv6Addr>().unwrap().octets());
    Path {
        source: gid(source),
        destination: gid(destination),
        flow_label: 0x5_4321,
        hop_limit: 64,
        traffic_class: 0x6a,
        ..Path::default()
    }
}

#[test]
fn scapys_packets_are_read_and_written_alike() {
    assert!(vectors().count() > 0);
    for (name, bytes) in vectors() {
        let (header, data) = meaning(name);
        let packet = split(&bytes).1;
        assert_eq!(Header::parse(packet), Some((header, data)), "{name}");
        assert_eq!(train::packet(&header, data), packet, "{name}");
    }
}

#[test]
fn scapy_agrees_on_envelopes_and_icrcs() {
    for (name, bytes) in vectors() {
        let (headers, packet, icrc) = split(&bytes);
        let received = Envelope::parse(headers).unwrap();
        let path = match received.is_ipv4() {
            true => path("::ffff:192.0.2.1", "::ffff:192.0.2.2"),
            false => path("2001:db8::1", "2001:db8::2"),
        };
        let made = Envelope::new(&path, 0xc123);
        assert_eq!(plain_icrc(headers, packet), icrc, "{name}");
        assert_eq!(
            Icrc::new(&received).of(packet, received.id()),
            icrc,
            "{name}"
        );
        assert_eq!(Icrc::new(&made).of(packet, 0x1234), icrc, "{name}");

        let mut unsummed = headers.to_vec();
        unsummed[headers.len() - 2..].fill(0);
        if received.is_ipv4() {
            unsummed[10..12].fill(0);
        }
        assert_eq!(
            made.sized(packet.len() + ICRC, 0x1234).bytes(),
            unsummed,
            "{name}"
        );
    }
}

#[test]
fn only_the_peers_address_answers_a_path() {
    let ours = path("::ffff:192.0.2.1", "::ffff:192.0.2.2");
    let from = |source, destination| Envelope::new(&path(source, destination), 1);
    assert!(from("::ffff:192.0.2.2", "::ffff:192.0.2.1").answers(&ours));
    assert!(!from("::ffff:192.0.2.3", "::ffff:192.0.2.1").answers(&ours));
    assert!(!from("::ffff:192.0.2.2", "::ffff:192.0.2.3").answers(&ours));

    let mut ipv6 = from("2001:db8::2", "2001:db8::1").bytes().to_vec();
    ipv6[8..40].copy_from_slice(&[ours.destination.0, ours.source.0].concat());
    assert!(!Envelope::parse(&ipv6).unwrap().answers(&ours));
}

#[test]
fn ip_options_and_extension_headers_are_refused() {
    for (_, bytes) in vectors() {
        let mut longer = [split(&bytes).0, &[0; 20]].concat();
        longer[0] += 5 * u8::from(longer[0] == 0x45);
        assert!(Envelope::parse(&longer).is_none());
    }
}

#[test]
fn malformed_packets_are_refused() {
    for (name, bytes) in vectors() {
        let packet = split(&bytes).1;
        for length in 0..meaning(name).0.len() {
            assert_eq!(
                Header::parse(&packet[..length]),
                None,
                "{name} cut to {length}"
            );
        }
        assert_eq!(
            Header::parse(&[packet, &[0]].concat()),
            None,
            "{name} with no pad"
        );
    }
    let (ack, _) = meaning("ack");
    // A version, a pad with no data, another partition, and a reserved syndrome.
    for (index, byte) in [(1, 0x01), (1, 0x10), (3, 0xfe), (12, 0x40)] {
        let mut packet = train::packet(&ack, &[]);
        packet[index] = byte;
        assert_eq!(Header::parse(&packet), None);
    }
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn every_known_opcode_round_trips(mut packet in prop::collection::vec(any::<u8>(), 48)) {
        packet[1] &= 0xf0;
        packet[2..4].fill(0xff);
        packet[12] &= 0x3f;
        for opcode in 0..=u8::MAX {
            packet[0] = opcode;
            let known = matches!(
                opcode,
                0x00..=0x14 | 0x16 | 0x17 | 0x1c | 0x1d | 0x20..=0x2b | 0x64 | 0x65 | 0x81
            );
            let parsed = Header::parse(&packet);
            prop_assert_eq!(parsed.is_some(), known, "opcode {}", opcode);
            if let Some((header, data)) = parsed {
                let written = train::packet(&header, data);
                prop_assert_eq!((written[0], written.len()), (opcode, packet.len()));
                prop_assert_eq!(Header::parse(&written), parsed);
            }
        }
    }

    #[test]
    fn the_fast_icrc_is_the_plain_one(
        (mut source, mut destination, ipv4) in any::<([u8; 16], [u8; 16], bool)>(),
        (flow_label, hop_limit, traffic_class, port, id) in any::<(u32, u8, u8, u16, u16)>(),
        packet in prop::collection::vec(any::<u8>(), 12..4200),
    ) {
        for address in [&mut source, &mut destination].into_iter().filter(|_| ipv4) {
            address[..12].copy_from_slice(&[0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff]);
        }
        let (source, destination) = (Gid(source), Gid(destination));
        let path = Path { source, destination, flow_label, hop_limit, traffic_class, ..Path::default() };
        let envelope = Envelope::new(&path, port);
        let headers = envelope.sized(packet.len() + ICRC, id);
        prop_assert_eq!(Icrc::new(&envelope).of(&packet, id), plain_icrc(headers.bytes(), &packet));
    }

    #[test]
    fn a_psn_names_the_nearest_sequence(
        psn: u32,
        sent in 0..1_u64 << 40,
        distance in prop_oneof![Just(-1_i64 << 23), Just((1 << 23) - 1), -1_i64 << 23..1 << 23],
    ) {
        let here = Psn::first_sequence(psn) + sent;
        let there = here.checked_add_signed(distance).unwrap();
        prop_assert_eq!(Psn::of(there).near(here), there);
        prop_assert_eq!(Psn::of(here - sent).get(), psn & 0xff_ffff);
    }
}
