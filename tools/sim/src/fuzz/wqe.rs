// SPDX-License-Identifier: GPL-2.0

use super::input::{memory, Input};
use crate::abi::{QpType, Qpn};
use crate::engine::{Local, Operation, Payload, Request, SendLimits};
use crate::model::{
    memory::Region,
    qp::{limits, Qp},
    requester::ready_requester,
    work::Work,
};
use crate::transport::UnreliableRequester;

/// Validates any send queue entry, and starts it. What passes keeps to the QP's limits.
pub fn wqe(bytes: &[u8]) {
    let mut input = Input::new(bytes);
    let qp_type = input.pick(&[QpType::Rc, QpType::Uc, QpType::Ud, QpType::Gsi]);
    let limits = limits(qp_type, input.any());
    let work = scrambled_work(&mut input);
    let parsed = work.parse(&limits);
    if let Ok(request) = &parsed {
        assert_within_limits(request, &work, &limits);
    }

    let initial = memory();
    let mut qp = Qp::new(initial.clone(), limits);
    qp.post(work);
    let (attributes, mut train) = (input.attributes(), input.train());
    if qp_type == QpType::Rc {
        ready_requester(&attributes).poll(0, &mut qp, &mut train);
    } else {
        UnreliableRequester::new(Qpn::new(2), &attributes).poll(&mut qp, &mut train);
    }
    assert!(qp.memory.bytes == initial.bytes);
    assert!(train.headers().all(|header| !header.body.is_response()));
    if let Err(status) = parsed {
        assert_eq!(qp.completions, [Err(status)]);
        assert!(train.packets.is_empty());
    }
}

/// A plausible entry, any field of which may hold anything.
fn scrambled_work(input: &mut Input<'_>) -> Work {
    let mut work = input.work();
    let wqe = &mut work.wqe;
    let head = &mut wqe.head;
    for field in [
        &mut head.opcode,
        &mut head.flags,
        &mut head.extra,
        &mut wqe.length,
        &mut wqe.num_sge,
    ] {
        if input.one_in(6) {
            *field = if input.any() {
                input.any()
            } else {
                input.length()
            };
        }
    }
    for operand in &mut head.operands {
        match input.below(4) {
            1 => *operand = input.any(),
            2 => *operand = input.place(Region::Local).address,
            3 => *operand = u64::from(input.below(3)) << 32,
            _ => {}
        }
    }
    work
}

fn assert_within_limits(request: &Request, work: &Work, limits: &SendLimits) {
    assert!(request.length <= limits.message_bytes);
    let room = match request.payload {
        Payload::Inline => limits.inline_bytes.into(),
        Payload::Buffers(count) => {
            assert!(count <= limits.sges);
            work.sges
                .iter()
                .take(count as usize)
                .map(|sge| u64::from(sge.length))
                .sum()
        }
    };
    assert!(u64::from(request.length) <= room || matches!(request.operation, Operation::Flush(..)));
    let reliable = limits.qp_type == QpType::Rc;
    assert!(match request.operation {
        Operation::Datagram(..) => limits.qp_type.is_datagram(),
        _ if limits.qp_type.is_datagram() => false,
        Operation::Read(_) | Operation::Atomic(..) =>
            reliable && request.payload != Payload::Inline,
        Operation::AtomicWrite(_) | Operation::Flush(..) => reliable,
        Operation::Local(Local::Register { .. }) => limits.kernel,
        Operation::Local(_) | Operation::Send(_) | Operation::Write(..) => true,
    });
}
