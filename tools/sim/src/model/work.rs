// SPDX-License-Identifier: GPL-2.0

//! A send queue entry, as a program would write it.

use crate::abi::{AtomicOperands, Opcode, Operands, RdmaOperands, SendFlags, SendWqe, Sge, Status};
use crate::engine::{Remote, Request, SendLimits};
use zerocopy::transmute;

#[derive(Clone, Debug, Default)]
pub(crate) struct Work {
    pub(crate) wqe: SendWqe,
    pub(crate) sges: Vec<Sge>,
    pub(crate) inline: Vec<u8>,
}

impl Work {
    pub(crate) fn new(opcode: Opcode, operands: Operands) -> Self {
        let mut work = Self::default();
        work.wqe.head.opcode = opcode as u32;
        work.wqe.head.operands = operands;
        work
    }

    pub(crate) fn rdma(opcode: Opcode, target: Remote) -> Self {
        let operands = RdmaOperands {
            address: target.address,
            rkey: target.key.0,
            ..Default::default()
        };
        Self::new(opcode, transmute!(operands))
    }

    pub(crate) fn atomic(opcode: Opcode, target: Remote, compare_or_add: u64, swap: u64) -> Self {
        let operands = AtomicOperands {
            address: target.address,
            compare_or_add,
            swap,
            rkey: target.key.0,
            unused: 0,
        };
        Self::new(opcode, transmute!(operands))
    }

    pub(crate) fn with_buffer(mut self, start: Remote, length: u32) -> Self {
        self.sges.push(Sge {
            address: start.address,
            length,
            lkey: start.key.0,
        });
        self.wqe.num_sge += 1;
        self.wqe.length = self.wqe.length.wrapping_add(length);
        self
    }

    pub(crate) fn with_inline(mut self, data: &[u8]) -> Self {
        self.inline = data.to_vec();
        self.wqe.length = data.len() as u32;
        self.with_flags(SendFlags::INLINE)
    }

    pub(crate) fn with_flags(mut self, flags: SendFlags) -> Self {
        self.wqe.head.flags |= flags.0;
        self
    }

    pub(crate) fn with_extra(mut self, extra: u32) -> Self {
        self.wqe.head.extra = extra;
        self
    }

    pub(crate) fn parse(&self, limits: &SendLimits) -> Result<Request, Status> {
        Request::parse(&self.wqe, limits, |count| {
            assert!(count <= limits.sges, "SGEs beyond the entry were read");
            let sges = self.sges.iter().take(count as usize);
            sges.map(|sge| u64::from(sge.length)).sum()
        })
        .map_err(Status::from)
    }
}
