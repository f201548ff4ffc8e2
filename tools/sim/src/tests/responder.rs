// SPDX-License-Identifier: GPL-2.0

//! The responders, against requests that our own requester would not send.

use crate::abi::{QpAttributes, QpType, Qpn, Status, Trailer};
use crate::engine::{Atomic, Refusal};
use crate::model::{
    memory::{Memory, Region},
    qp::{limits, Effect, Qp},
    train::Train,
};
use crate::transport::{
    packet::{Body, Header, Position, Range, Syndrome},
    Resource, Responder, UnreliableResponder,
};

const MTU: u32 = 256;
const FIRST: Position = Position {
    first: true,
    last: false,
};
const LAST: Position = Position {
    first: false,
    last: true,
};

/// A PSN, a body and the length of its data.
type Packet = (u64, Body, u32);
/// The PSN of an answer, and its syndrome unless it is a response.
type Answer = (u32, Option<Syndrome>);

const ACK: Option<Syndrome> = Some(Syndrome::Ack);
const GAP: Option<Syndrome> = Some(Syndrome::SequenceError);
const INVALID: Option<Syndrome> = Some(Syndrome::Refused(Status::RemoteInvalidRequest));
const RESPONSE: Option<Syndrome> = None;

fn range(length: u32) -> Range {
    let start = Region::Shared.at(0);
    Range { start, length }
}

fn write(psn: u64) -> Packet {
    (psn, Body::Write(Position::ONLY, range(8), Trailer::None), 8)
}

fn read(psn: u64, packets: u32) -> Packet {
    (psn, Body::Read(range(packets * MTU)), 0)
}

fn atomic(psn: u64) -> Packet {
    (
        psn,
        Body::Atomic(Region::Shared.at(0), Atomic::FetchAdd(1)),
        0,
    )
}

fn qp(qp_type: QpType) -> Qp {
    Qp::new(Memory::random(1, 0, 4096), limits(qp_type, false))
}

fn attributes() -> QpAttributes {
    QpAttributes {
        mtu: MTU,
        min_rnr_timer: 12,
        ..QpAttributes::default()
    }
}

struct Rig {
    responder: Responder<Vec<Resource>>,
    qp: Qp,
    room: usize,
}

impl Rig {
    fn new(max_reads: usize) -> Self {
        Self {
            responder: Responder::new(&attributes(), vec![Resource::default(); max_reads]),
            qp: qp(QpType::Rc),
            room: usize::MAX,
        }
    }

    fn take(&mut self, packets: &[Packet]) -> Vec<Answer> {
        let mut train = Train::with_room(self.room);
        for &(psn, body, length) in packets {
            let mut header = Header::new(Qpn::new(2), psn, body);
            header.ack_request = true;
            self.responder
                .handle(&header, &vec![7; length as usize], &mut self.qp, &mut train);
        }
        self.responder.poll(&mut self.qp, &mut train);
        let answer = |header: Header| match header.body {
            Body::Acknowledge(syndrome, _) => (header.psn.get(), Some(syndrome)),
            _ => (header.psn.get(), RESPONSE),
        };
        train.headers().map(answer).collect()
    }
}

#[test]
fn a_train_gets_one_ack() {
    assert_eq!(
        Rig::new(1).take(&[write(0), write(1), write(2)]),
        [(2, ACK)]
    );
}

#[test]
fn a_gap_gets_one_nak_for_each_run_of_packets() {
    let mut rig = Rig::new(1);
    assert_eq!(rig.take(&[write(0), write(2)]), [(0, ACK), (1, GAP)]);
    assert_eq!(rig.take(&[write(3)]), []);
    assert_eq!(rig.take(&[write(2)]), [(1, GAP)]);
    assert_eq!(rig.qp.effects.len(), 1);
}

#[test]
fn packets_beyond_a_gap_wait_for_it_and_show_the_next_gap() {
    let mut rig = Rig::new(1);
    assert_eq!(rig.take(&[write(1), write(3), write(4)]), [(0, GAP)]);
    assert_eq!(rig.qp.effects, []);
    assert_eq!(rig.take(&[write(0)]), [(2, GAP)]);
    assert_eq!(rig.take(&[write(2)]), [(4, ACK)]);
    assert_eq!(rig.qp.effects.len(), 5);
}

#[test]
fn only_so_many_packets_wait_beyond_a_gap() {
    let mut rig = Rig::new(1);
    rig.take(&(1..200).map(write).collect::<Vec<_>>());
    assert_eq!(rig.take(&[write(0)]), [(64, ACK)]);
}

#[test]
fn a_part_of_a_read_can_be_asked_for_again() {
    let mut rig = Rig::new(1);
    rig.room = 3;
    rig.take(&[read(0, 4)]);
    assert_eq!(
        rig.take(&[read(1, 1)]),
        [1, 2, 3].map(|psn| (psn, RESPONSE))
    );
    assert_eq!(rig.take(&[read(1, 1)]), [(1, RESPONSE)]);
}

#[test]
fn the_ack_for_a_repeat_never_covers_a_response() {
    for request in [read(1, 1), atomic(1)] {
        let mut rig = Rig::new(1);
        assert_eq!(rig.take(&[write(0), request]), [(1, RESPONSE)]);
        assert_eq!(rig.take(&[write(0)]), [(0, ACK)]);
        rig.take(&[write(2), write(3)]);
        assert_eq!(rig.take(&[write(0)]), [(0, ACK)]);
        assert_eq!(rig.take(&[write(2)]), [(3, ACK)]);
    }
}

#[test]
fn an_ack_waits_behind_the_responses() {
    let mut rig = Rig::new(1);
    rig.room = 1;
    assert_eq!(rig.take(&[read(0, 2), write(2)]), [(0, RESPONSE)]);
    assert_eq!(rig.take(&[]), [(1, RESPONSE)]);
    assert_eq!(rig.take(&[]), [(2, ACK)]);
}

#[test]
fn an_atomic_that_is_too_old_to_answer_does_not_run_again() {
    let mut rig = Rig::new(1);
    rig.take(&[atomic(0), atomic(1)]);
    assert_eq!(rig.take(&[atomic(0), atomic(1)]), [(1, RESPONSE)]);
    assert_eq!(rig.qp.effects.len(), 2);
}

#[test]
fn a_repeated_read_is_checked_like_a_new_one() {
    let mut rig = Rig::new(1);
    rig.take(&[read(0, 1)]);
    let start = Region::Foreign.at(0);
    assert_eq!(
        rig.take(&[(0, Body::Read(Range { start, length: 8 }), 0)]),
        []
    );
    assert_eq!(rig.take(&[read(0, 2)]), []);
    assert_eq!(rig.take(&[read(0, 1)]), [(0, RESPONSE)]);
}

#[test]
fn a_read_whose_region_goes_is_refused_where_it_stands() {
    let mut rig = Rig::new(1);
    rig.room = 2;
    rig.take(&[read(0, 4)]);
    rig.qp.memory.revoke(Region::Shared);
    assert_eq!(
        rig.take(&[]),
        [(2, Some(Syndrome::Refused(Status::RemoteAccess)))]
    );
    assert_eq!(rig.qp.refusals, [Refusal::Access]);
}

#[test]
fn a_write_with_immediate_data_resumes_after_an_rnr_nak() {
    let mut rig = Rig::new(1);
    let first = (0, Body::Write(FIRST, range(MTU + 8), Trailer::None), MTU);
    let last = (
        1,
        Body::Write(LAST, range(0), Trailer::Immediate([1; 4])),
        8,
    );
    let answers = rig.take(&[first, last, write(2)]);
    assert_eq!(answers, [(0, ACK), (1, Some(Syndrome::NotReady(12)))]);
    rig.qp.receives.push_back(0);
    assert_eq!(rig.take(&[last]), [(2, ACK)]);
    assert!(
        matches!(rig.qp.effects[..], [_, Effect::Received(arrival, _), _] if arrival.length == MTU + 8)
    );
}

#[test]
fn a_request_that_breaks_the_rules_gets_an_invalid_request_nak() {
    let send = |at| Body::Send(at, Trailer::None);
    let write = |at, length| Body::Write(at, range(length), Trailer::None);
    let cases: &[&[Packet]] = &[
        &[(0, send(LAST), 8)],
        &[(0, send(FIRST), MTU - 4)],
        &[(0, send(Position::ONLY), MTU + 4)],
        &[(0, send(FIRST), MTU), (1, send(FIRST), MTU)],
        &[(0, send(FIRST), MTU), (1, write(LAST, 0), 8)],
        &[(0, send(FIRST), MTU), atomic(1)],
        &[(0, write(Position::ONLY, 8), 12)],
        &[(0, write(Position::ONLY, 12), 8)],
        &[(0, write(FIRST, MTU), MTU)],
        &[(0, Body::Read(range(8)), 8)],
        &[(0, Body::Read(range((1 << 31) + 1)), 0)],
        &[(0, Body::AtomicWrite(range(8)), 4)],
        &[(0, Body::AtomicWrite(range(4)), 8)],
    ];
    for packets in cases {
        let mut rig = Rig::new(1);
        rig.qp.receives.push_back(4096);
        let before = rig.qp.memory.bytes.clone();
        assert_eq!(
            rig.take(packets),
            [(packets.len() as u32 - 1, INVALID)],
            "{packets:?}"
        );
        assert!(rig.qp.memory.bytes == before && rig.qp.effects.is_empty());
    }
    assert_eq!(Rig::new(0).take(&[read(0, 1)]), [(0, INVALID)]);
}

#[test]
fn a_responder_that_has_stopped_answers_nothing() {
    let mut rig = Rig::new(1);
    rig.take(&[atomic(0), (1, Body::Send(LAST, Trailer::None), 8)]);
    assert_eq!(rig.take(&[atomic(0), write(1)]), []);
    assert_eq!(rig.qp.refusals, [Refusal::Invalid]);
}

#[test]
fn an_unreliable_responder_drops_a_bad_message_and_takes_the_next() {
    let mut qp = qp(QpType::Uc);
    let before = qp.memory.bytes.clone();
    let mut responder = UnreliableResponder::new(&attributes());
    let mut take = |qp: &mut Qp, (psn, body, length): Packet| {
        responder.handle(
            &Header::new(Qpn::new(2), psn, body),
            &vec![7; length as usize],
            qp,
        );
    };
    take(
        &mut qp,
        (0, Body::Write(FIRST, range(4097), Trailer::None), MTU),
    );
    take(&mut qp, (1, Body::Write(LAST, range(0), Trailer::None), 8));
    take(&mut qp, (2, Body::Send(Position::ONLY, Trailer::None), 8));
    take(&mut qp, atomic(3));
    assert_eq!(qp.refusals, [Refusal::Access, Refusal::NotReady]);
    assert!(qp.memory.bytes == before);
    take(&mut qp, write(9));
    assert_eq!(qp.effects, [Effect::Wrote(Region::Shared.at(8).address)]);
}
