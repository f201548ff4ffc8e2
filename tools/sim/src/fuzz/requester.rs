// SPDX-License-Identifier: GPL-2.0

use super::input::{memory, Input};
use crate::abi::QpType;
use crate::model::{
    memory::Region,
    qp::{limits, Qp},
    requester::ready_requester,
};
use crate::transport::packet::{Body, Header, Position, Syndrome};
use std::collections::VecDeque;

/// Gives the RC requester any responses, while its program rewrites the send queue. It writes only
/// to local buffers, and has a deadline only while it has a request.
pub fn requester(bytes: &[u8]) {
    let initial = memory();
    let mut input = Input::new(bytes);
    while !input.is_empty() {
        let mut qp = Qp::new(initial.clone(), limits(QpType::Rc, input.any()));
        connection(&mut input, &mut qp);
        assert!(qp.memory.is_same_outside(&initial, Region::Local));
    }
}

/// The answers that a sound responder would give to `request`: a PSN, a body and a length each.
fn proper_answers(request: &Header, mtu: u32) -> impl Iterator<Item = (u32, (Body, u32))> {
    let read = Body::ReadResponse(Position::ONLY, 0);
    let (body, length) = match request.body {
        Body::Read(range) => (read, range.length),
        Body::AtomicWrite(_) | Body::Flush(..) => (read, 0),
        Body::Atomic(..) => (Body::AtomicAcknowledge(7, 0), 0),
        _ => (Body::Acknowledge(Syndrome::Ack, 0), 0),
    };
    let psn = request.psn.get();
    let packets = 0..length.div_ceil(mtu).max(1);
    packets.map(move |index| (psn + index, (body, mtu.min(length - index * mtu))))
}

fn connection(input: &mut Input<'_>, qp: &mut Qp) {
    let attributes = input.attributes();
    let mut requester = ready_requester(&attributes);
    let mut owed = VecDeque::new();
    let (mut now, mut deadline) = (0, None);
    while !(input.is_empty() || qp.failed && input.one_in(2)) {
        let was_stopped = qp.failed;
        for _ in 0..input.pick(&[1, 1, 2, 6]) {
            match input.below(16) {
                0..4 => qp.post(input.work()),
                4 if !qp.sends.is_empty() => {
                    let position = input.below(qp.sends.len() as u32);
                    qp.sends[position as usize] = input.work();
                }
                5 => now = now.max(deadline.unwrap_or(0)),
                6 => now += u64::from(input.any::<u32>()),
                7 => drop(owed.pop_front()),
                choice => {
                    let (psn, mut answer) = owed
                        .pop_front()
                        .unwrap_or_else(|| (attributes.send_psn, input.response()));
                    if choice >= 14 {
                        answer = input.response();
                    }
                    if let Some((header, data)) = Header::parse(&input.packet(psn, answer, false)) {
                        requester.handle(now, &header, data, qp);
                    }
                }
            }
        }
        qp.budget = input.pick(&[u32::MAX, u32::MAX, 0, 1, 2]);
        let mut train = input.train();
        deadline = requester.poll(now, qp, &mut train);
        assert!(
            !was_stopped || train.packets.is_empty(),
            "a packet after a stop"
        );
        if let Some(deadline) = deadline {
            assert!(deadline > now && !qp.failed && !requester.is_idle());
        }
        for header in train.headers() {
            assert!(!header.body.is_response());
            owed.extend(proper_answers(&header, input.mtu));
        }
    }
}
