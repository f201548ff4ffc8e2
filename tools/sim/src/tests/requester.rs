// SPDX-License-Identifier: GPL-2.0

//! The requesters, against answers that our own responder would not give.

use crate::abi::{DatagramOperands, Opcode, QpAttributes, QpType, Qpn, SendFlags, Status};
use crate::engine::{rnr_delay, Counter, Remote, SMALL_REQUEST};
use crate::model::{
    memory::{Memory, Region},
    qp::{limits, Qp, LOCAL_AH, REMOTE_AH},
    requester::{ready_requester, Requester},
    train::Train,
    work::Work,
};
use crate::transport::{
    packet::{Body, Header, Position, Syndrome},
    UnreliableRequester,
};
use zerocopy::transmute;

const MTU: u32 = 256;
const TIMEOUT: u64 = 4096 << 14;

fn qp(qp_type: QpType) -> Qp {
    Qp::new(Memory::random(1, 1 << 17, 0), limits(qp_type, false))
}

fn work(opcode: Opcode, packets: u32) -> Work {
    Work::rdma(opcode, Region::Shared.at(0)).with_buffer(Region::Local.at(0), packets * MTU)
}

struct Rig {
    requester: Requester,
    qp: Qp,
    now: u64,
    deadline: Option<u64>,
}

impl Rig {
    fn new(requests: &[(Opcode, u32)]) -> Self {
        let attributes = QpAttributes {
            send_depth: 128,
            mtu: MTU,
            timeout: 14,
            retry_count: 2,
            rnr_retry: 2,
            max_reads_out: 2,
            ..QpAttributes::default()
        };
        let mut qp = qp(QpType::Rc);
        qp.sends.extend(
            requests
                .iter()
                .map(|&(opcode, packets)| work(opcode, packets)),
        );
        Self {
            requester: ready_requester(&attributes),
            qp,
            now: 0,
            deadline: None,
        }
    }

    fn poll_with_room(&mut self, room: usize) -> Train {
        let mut train = Train::with_room(room);
        self.deadline = self.requester.poll(self.now, &mut self.qp, &mut train);
        train
    }

    /// The PSNs that it sends.
    fn poll(&mut self) -> Vec<u32> {
        let train = self.poll_with_room(usize::MAX);
        train.headers().map(|header| header.psn.get()).collect()
    }

    fn wait(&mut self) -> Vec<u32> {
        self.now = self.deadline.expect("a deadline");
        self.poll()
    }

    fn take(&mut self, psn: u64, body: Body, length: u32) -> Vec<u32> {
        let header = Header::new(Qpn::new(2), psn, body);
        self.requester
            .handle(self.now, &header, &vec![7; length as usize], &mut self.qp);
        self.poll()
    }

    fn answer(&mut self, psn: u64, syndrome: Syndrome) -> Vec<u32> {
        self.take(psn, Body::Acknowledge(syndrome, 0), 0)
    }

    fn respond(&mut self, psn: u64, length: u32) -> Vec<u32> {
        let middle = Position {
            first: false,
            last: false,
        };
        self.take(psn, Body::ReadResponse(middle, 0), length)
    }
}

/// The PSNs that ask for an acknowledgement, when the wire has `room` for that many packets.
fn askers(posts: impl IntoIterator<Item = Work>, room: usize) -> Vec<u32> {
    let mut rig = Rig::new(&[]);
    rig.qp.sends.extend(posts);
    let train = rig.poll_with_room(room);
    let asking = train.headers().filter(|header| header.ack_request);
    asking.map(|header| header.psn.get()).collect()
}

#[test]
fn only_the_last_message_and_a_signalled_one_before_a_long_one_ask_for_an_ack() {
    let quiet = || work(Opcode::Send, 1);
    let signalled = || quiet().with_flags(SendFlags::SIGNALED);
    let long = || work(Opcode::Send, SMALL_REQUEST / MTU + 1);
    assert_eq!(askers([quiet(), signalled(), quiet()], 10), [2]);
    assert_eq!(askers([quiet(), long()], 10), [9]);
    assert_eq!(askers([signalled(), long()], 10), [0]);
}

#[test]
fn a_message_is_asked_for_when_the_next_does_not_go_whole() {
    let quiet = || work(Opcode::Send, 1);
    let bad = Work::new(Opcode::Send, [0; 4]).with_buffer(Remote::default(), MTU);
    let fenced = Work::new(Opcode::Invalidate, [0; 4]).with_flags(SendFlags::FENCE);
    // Only a repeat is left to ask with, and its answer covers both.
    assert_eq!(askers([quiet(), quiet(), bad], 10), [0]);
    assert_eq!(askers([quiet(), quiet(), fenced], 10), [1]);
    assert_eq!(askers([quiet(), work(Opcode::Send, 9)], 4), [3]);
}

#[test]
fn a_silent_peer_gets_every_retry_and_no_more() {
    let mut rig = Rig::new(&[(Opcode::Send, 1), (Opcode::Send, 1)]);
    rig.poll();
    while rig.deadline.is_some() {
        assert!(rig.wait().iter().all(|&psn| psn == 0));
    }
    assert_eq!(rig.now, 3 * TIMEOUT);
    assert_eq!(
        rig.qp.completions,
        [Err(Status::RetriesExceeded), Err(Status::Flushed)]
    );
}

#[test]
fn an_rnr_nak_is_waited_out_until_its_retries_are_spent() {
    let mut rig = Rig::new(&[(Opcode::Send, 3)]);
    rig.poll();
    for code in [0, 12] {
        assert_eq!(rig.answer(0, Syndrome::NotReady(code)), []);
        assert_eq!(rig.deadline, Some(rig.now + rnr_delay(code)));
        assert_eq!(rig.wait(), [0]);
    }
    rig.answer(0, Syndrome::NotReady(1));
    assert_eq!(rig.qp.completions, [Err(Status::RnrRetriesExceeded)]);
    assert_eq!(rig.deadline, None);
}

#[test]
fn the_sequence_nak_that_rxe_adds_to_an_rnr_nak_is_no_loss() {
    let mut rig = Rig::new(&[(Opcode::Send, 200)]);
    let window = rig.poll().len();
    rig.answer(0, Syndrome::NotReady(12));
    rig.answer(0, Syndrome::SequenceError);
    assert_eq!(rig.wait(), [0]);
    assert!(rig.answer(0, Syndrome::Ack).len() >= window);
    assert_eq!(rig.qp.counter(Counter::Retransmissions), 0);
}

#[test]
fn an_ack_that_overtakes_a_response_brings_the_read_again() {
    let mut rig = Rig::new(&[(Opcode::Read, 1), (Opcode::Write, 1)]);
    rig.poll();
    assert_eq!(rig.answer(1, Syndrome::Ack), [0]);
    assert_eq!(rig.qp.completions, []);
}

#[test]
fn the_ack_for_a_repeat_is_no_sign_of_loss() {
    let mut rig = Rig::new(&[(Opcode::Read, 1), (Opcode::Write, 1)].repeat(2));
    rig.poll();
    assert_eq!(rig.answer(3, Syndrome::Ack), [0]);
    assert_eq!(rig.respond(0, MTU), [1, 2, 3]);
    assert_eq!(rig.answer(3, Syndrome::Ack), []);
    rig.respond(2, MTU);
    rig.answer(3, Syndrome::Ack);
    assert_eq!(rig.qp.completions, [Ok(MTU); 4]);
}

#[test]
fn a_read_resumes_at_its_gap_with_any_response_opcode() {
    let mut rig = Rig::new(&[(Opcode::Read, 4)]);
    rig.poll();
    rig.respond(0, MTU);
    assert_eq!(rig.respond(2, MTU), [1]);
    assert_eq!(rig.respond(3, MTU), []);
    assert_eq!(rig.respond(1, MTU), []);
    assert_eq!(rig.qp.completions, [Ok(4 * MTU)]);
}

#[test]
fn no_more_reads_are_outstanding_than_agreed() {
    let mut rig = Rig::new(&[(Opcode::Read, 1); 4]);
    assert_eq!(rig.poll(), [0, 1]);
    assert_eq!(rig.respond(0, MTU), [2]);
}

#[test]
fn a_response_of_the_wrong_kind_or_length_fails_the_request() {
    for (opcode, length) in [
        (Opcode::Send, MTU),
        (Opcode::FetchAdd, 8),
        (Opcode::Read, MTU - 4),
    ] {
        let mut rig = Rig::new(&[(opcode, 1)]);
        let before = rig.qp.memory.bytes.clone();
        rig.poll();
        rig.respond(0, length);
        assert_eq!(rig.qp.completions, [Err(Status::BadResponse)]);
        assert!(rig.qp.memory.bytes == before);
    }
}

#[test]
fn an_answer_for_a_packet_never_sent_is_ignored() {
    let mut rig = Rig::new(&[(Opcode::Send, 1)]);
    rig.poll();
    rig.answer(1, Syndrome::Ack);
    rig.answer(0xff_ffff, Syndrome::Refused(Status::RemoteAccess));
    assert_eq!(rig.qp.completions, []);
}

#[test]
fn a_request_that_is_rewritten_in_flight_fails_when_it_is_read_again() {
    let mut rig = Rig::new(&[(Opcode::Send, 1), (Opcode::Send, 2)]);
    rig.poll();
    rig.qp.sends[1] = work(Opcode::Send, 3);
    assert_eq!(rig.answer(0, Syndrome::SequenceError), [0]);
    rig.answer(0, Syndrome::Ack);
    assert_eq!(rig.qp.completions, [Ok(MTU), Err(Status::LocalOperation)]);
}

#[test]
fn a_resend_waits_for_a_queue_that_is_out_of_budget() {
    let mut rig = Rig::new(&[(Opcode::Send, 1); 2]);
    rig.poll();
    rig.qp.budget = 0;
    assert_eq!(rig.answer(0, Syndrome::SequenceError), []);
    rig.qp.budget = 1;
    assert_eq!(rig.poll(), [0]);
}

#[test]
fn a_repair_goes_on_from_wherever_the_peer_is() {
    for (acknowledged, rest) in [(1, vec![2, 3, 4]), (3, vec![4]), (4, vec![])] {
        let mut rig = Rig::new(&[(Opcode::Write, 5)]);
        rig.poll();
        assert_eq!(rig.answer(1, Syndrome::SequenceError), [1]);
        assert_eq!(rig.answer(acknowledged, Syndrome::Ack), rest);
    }
}

#[test]
fn a_window_that_shrinks_still_holds_a_request_for_an_ack() {
    for room in 0..=128 {
        let mut rig = Rig::new(&[(Opcode::Write, 400)]);
        let before = rig.poll_with_room(room);
        rig.requester.congested();
        let after = rig.poll_with_room(usize::MAX);
        assert!(before
            .headers()
            .chain(after.headers())
            .any(|header| header.ack_request));
    }
}

#[test]
fn silence_shrinks_the_window_unless_the_peer_was_only_slow() {
    for (answers, keeps_its_size) in [(1, false), (2, true)] {
        let mut rig = Rig::new(&[(Opcode::Write, 400)]);
        let window = rig.poll().len();
        assert_eq!(rig.wait(), [0]);
        let sent = (0..answers).map(|_| rig.answer(window as u64 - 1, Syndrome::Ack).len());
        assert_eq!(sent.sum::<usize>() >= window, keeps_its_size);
    }
}

#[test]
fn an_idle_requester_leaves_the_form_of_the_train_alone() {
    let mut rig = Rig::new(&[(Opcode::Send, 1)]);
    rig.poll();
    rig.now = rig.deadline.unwrap();
    assert!(rig.poll_with_room(1).plain);
    rig.answer(0, Syndrome::Ack);
    assert!(!rig.poll_with_room(1).plain);
}

#[test]
fn a_datagram_goes_where_its_handle_says_or_fails() {
    let cases = [
        (REMOTE_AH, false, Ok(MTU), 1, 0),
        (LOCAL_AH, true, Ok(MTU), 0, 1),
        (REMOTE_AH, true, Err(Status::General), 0, 0),
        (99, false, Err(Status::LocalOperation), 0, 0),
    ];
    for (ah, unplugged, completion, packets, local_deliveries) in cases {
        let mut qp = qp(QpType::Ud);
        let operands = DatagramOperands {
            ah,
            qpn: 9,
            qkey: 5,
            ..Default::default()
        };
        qp.post(
            Work::new(Opcode::Send, transmute!(operands)).with_buffer(Region::Local.at(0), MTU),
        );
        let mut train = Train::with_room(1);
        train.unplugged = unplugged;
        UnreliableRequester::new(Qpn::GSI, &QpAttributes::default()).poll(&mut qp, &mut train);
        assert_eq!(qp.completions, [completion]);
        assert_eq!(
            (train.packets.len(), qp.local_deliveries),
            (packets, local_deliveries)
        );
        for header in train.headers() {
            assert_eq!(header.destination, Qpn::new(9));
            assert!(matches!(
                header.body,
                Body::Datagram {
                    qkey: 5,
                    source: Qpn::GSI,
                    ..
                }
            ));
        }
    }
}

#[test]
fn a_bad_unreliable_request_fails_behind_the_good_ones() {
    let mut wrong_key = work(Opcode::Write, 2);
    wrong_key.sges[0].lkey ^= 1;
    for (bad, status) in [
        (wrong_key, Status::LocalProtection),
        (work(Opcode::Read, 1), Status::LocalOperation),
    ] {
        let mut qp = qp(QpType::Uc);
        qp.sends
            .extend([work(Opcode::Send, 2), bad, work(Opcode::Send, 1)]);
        let mut train = Train::with_room(9);
        UnreliableRequester::new(Qpn::new(2), &QpAttributes::default()).poll(&mut qp, &mut train);
        assert_eq!(
            qp.completions,
            [Ok(2 * MTU), Err(status), Err(Status::Flushed)]
        );
        assert_eq!(train.packets.len(), 2);
    }
}
