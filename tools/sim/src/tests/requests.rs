// SPDX-License-Identifier: GPL-2.0

//! [`Request::parse`](crate::engine::Request::parse).

use crate::abi::{Key, Opcode, QpType, SendFlags, Status};
use crate::engine::{Local, Operation, Payload, MAX_MESSAGE};
use crate::model::{
    memory::Region,
    qp::{limits, INLINE_BYTES},
    work::Work,
};

fn work(opcode: Opcode, lengths: &[u32]) -> Work {
    let add = |work: Work, &length| work.with_buffer(Region::Local.at(0), length);
    lengths.iter().fold(Work::new(opcode, [0; 4]), add)
}

fn parse(work: &Work) -> Result<(Payload, u32), Status> {
    let request = work.parse(&limits(QpType::Rc, false))?;
    Ok((request.payload, request.length))
}

#[test]
fn each_qp_type_takes_only_its_own_opcodes() {
    let rows: [(QpType, bool, &[u32]); 6] = [
        (QpType::Ud, false, &[2, 3]),
        (QpType::Gsi, true, &[2, 3]),
        (QpType::Uc, false, &[0, 1, 2, 3, 7, 8]),
        (QpType::Uc, true, &[0, 1, 2, 3, 7, 32]),
        (QpType::Rc, false, &[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 14, 15]),
        (
            QpType::Rc,
            true,
            &[0, 1, 2, 3, 4, 5, 6, 7, 9, 11, 14, 15, 32],
        ),
    ];
    for (qp_type, kernel, allowed) in rows {
        for opcode in 0..300 {
            let mut work = work(Opcode::Send, &[8]);
            work.wqe.head.opcode = opcode;
            let expected = (!allowed.contains(&opcode)).then_some(Status::LocalOperation);
            assert_eq!(
                work.parse(&limits(qp_type, kernel)).err(),
                expected,
                "{qp_type:?} {opcode}"
            );
        }
    }
}

#[test]
fn the_length_is_the_sum_of_the_buffers_and_is_bounded() {
    let mut stale = work(Opcode::Send, &[3, 4]);
    stale.wqe.length = 99;
    assert_eq!(parse(&stale), Ok((Payload::Buffers(2), 7)));
    let send = |lengths| parse(&work(Opcode::Send, lengths));
    assert_eq!(send(&[]), Ok((Payload::Buffers(0), 0)));
    assert_eq!(send(&[MAX_MESSAGE]), Ok((Payload::Buffers(1), MAX_MESSAGE)));
    assert_eq!(send(&[MAX_MESSAGE, 1]), Err(Status::LocalLength));
    assert_eq!(send(&[u32::MAX, 2]), Err(Status::LocalLength));
    assert_eq!(send(&[1; 5]), Err(Status::LocalOperation));
    let datagram = work(Opcode::Send, &[4097]).parse(&limits(QpType::Ud, false));
    assert_eq!(datagram, Err(Status::LocalLength));
}

#[test]
fn inline_data_is_bounded_and_only_for_sending() {
    let inline = |opcode, length| work(opcode, &[]).with_inline(&vec![0; length as usize]);
    assert_eq!(
        parse(&inline(Opcode::Write, INLINE_BYTES)),
        Ok((Payload::Inline, INLINE_BYTES))
    );
    assert_eq!(
        parse(&inline(Opcode::Write, INLINE_BYTES + 1)),
        Err(Status::LocalLength)
    );
    assert_eq!(parse(&inline(Opcode::Read, 8)), Err(Status::LocalOperation));
    assert_eq!(
        parse(&inline(Opcode::FetchAdd, 8)),
        Err(Status::LocalOperation)
    );

    let mut unflagged = inline(Opcode::Send, 5);
    unflagged.wqe.head.flags = SendFlags::SIGNALED.0;
    assert_eq!(parse(&unflagged), Ok((Payload::Inline, 5)));
}

#[test]
fn an_atomic_moves_eight_bytes() {
    for opcode in [Opcode::CompareSwap, Opcode::FetchAdd, Opcode::AtomicWrite] {
        assert_eq!(parse(&work(opcode, &[7])), Err(Status::LocalLength));
        assert_eq!(parse(&work(opcode, &[4, 60])), Ok((Payload::Buffers(2), 8)));
    }
}

#[test]
fn a_new_key_keeps_the_index_of_the_old_one() {
    let keys = |low: u32, high: u32| u64::from(low) | (u64::from(high) << 32);
    let bind = Work::new(Opcode::Bind, [0, 0, keys(1, 0x1234), keys(0x9977, 0)]);
    let register = Work::new(Opcode::Register, [0, 0, keys(0x1234, 0x9977), 0]);
    for (work, kernel) in [(bind, false), (register, true)] {
        assert!(matches!(
            work.parse(&limits(QpType::Rc, kernel)).unwrap().operation,
            Operation::Local(
                Local::Bind {
                    key: Key(0x1277),
                    ..
                } | Local::Register {
                    key: Key(0x1277),
                    ..
                }
            )
        ));
    }
}
