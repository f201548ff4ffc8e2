// SPDX-License-Identifier: GPL-2.0

use super::input::{memory, Input};
use crate::abi::QpType;
use crate::model::{
    memory::{Memory, Region},
    qp::{limits, Qp},
};
use crate::transport::{
    packet::{Body, Header, Syndrome},
    Resource, Responder, UnreliableResponder,
};

/// Gives the RC and UC responders any packets. They change no memory that the peer may not write,
/// and their answers do not depend on any that it may not read.
pub fn responder(bytes: &[u8]) {
    let first = memory();
    let mut second = first.clone();
    second.bytes.iter_mut().for_each(|byte| *byte = !*byte);
    for region in [Region::Shared, Region::ReadOnly] {
        second.bytes[first.span(region)].copy_from_slice(&first.bytes[first.span(region)]);
    }
    assert!(
        answers(bytes, &first) == answers(bytes, &second),
        "an answer holds a secret"
    );
}

fn answers(bytes: &[u8], initial: &Memory) -> Vec<Vec<u8>> {
    let mut input = Input::new(bytes);
    let mut answers = Vec::new();
    while !input.is_empty() {
        let reliable = !input.one_in(4);
        let qp_type = if reliable { QpType::Rc } else { QpType::Uc };
        let mut qp = Qp::new(initial.clone(), limits(qp_type, false));
        if reliable {
            reliable_connection(&mut input, &mut qp, &mut answers);
        } else {
            unreliable_connection(&mut input, &mut qp);
        }
        assert!(qp.memory.is_same_outside(initial, Region::Shared));
    }
    answers
}

fn reliable_connection(input: &mut Input<'_>, qp: &mut Qp, answers: &mut Vec<Vec<u8>>) {
    let attributes = input.attributes();
    let resources = vec![Resource::default(); attributes.max_reads_in.into()];
    let mut responder = Responder::new(&attributes, resources);
    let mut psn = attributes.receive_psn;
    let mut history: Vec<Vec<u8>> = Vec::new();
    let mut now = 0;
    while !(input.is_empty() || qp.failed && input.one_in(2)) {
        let was_stopped = qp.failed;
        let mut train = input.train();
        for _ in 0..input.pick(&[1, 1, 2, 6]) {
            match input.below(32) {
                16..24 => qp.receives.push_back(input.length()),
                24..28 => responder.congested(now),
                31 if input.one_in(4) => qp.memory.revoke(Region::Shared),
                _ => {}
            }
            let packet = if !history.is_empty() && input.one_in(4) {
                history[input.below(history.len() as u32) as usize].clone()
            } else {
                let request = input.request();
                let packet = input.packet(psn, request, false);
                psn = psn.wrapping_add(match request.0 {
                    Body::Read(range) => range.length.div_ceil(input.mtu).max(1),
                    _ => 1,
                });
                packet
            };
            if let Some((header, data)) = Header::parse(&packet) {
                responder.handle(&header, data, qp, &mut train);
            }
            history.push(packet);
        }
        responder.poll(qp, &mut train);
        now += 20_000;
        assert!(
            !was_stopped || train.packets.is_empty(),
            "an answer after a stop"
        );
        assert!(qp.refusals.len() <= 1);
        for header in train.headers() {
            assert!(header.body.is_response());
            if matches!(header.body, Body::Acknowledge(nak, _) if nak != Syndrome::Ack) {
                psn = header.psn.get();
            }
        }
        answers.append(&mut train.packets);
    }
}

fn unreliable_connection(input: &mut Input<'_>, qp: &mut Qp) {
    let attributes = input.attributes();
    let mut responder = UnreliableResponder::new(&attributes);
    for index in 0..input.below(32) {
        if input.any() {
            qp.receives.push_back(input.length());
        }
        let request = input.request();
        let packet = input.packet(attributes.receive_psn.wrapping_add(index), request, true);
        if let Some((header, data)) = Header::parse(&packet) {
            responder.handle(&header, data, qp);
        }
    }
}
