// SPDX-License-Identifier: GPL-2.0

//! Turns steps into work requests, and works out what they do when run one after the other.

use super::{qpn, Fault, Scenario, Step, Verb};
use crate::abi::{
    BindOperands, DatagramOperands, FlushOperands, Key, Opcode, RegisterOperands, SendFlags,
    Status, Trailer,
};
use crate::engine::{Arrival, Atomic, Refusal, Remote};
use crate::model::{
    memory::{Memory, Region},
    qp::{Effect, INLINE_BYTES, REMOTE_AH},
    work::Work,
};
use std::{collections::VecDeque, ops::Range};
use zerocopy::transmute;

/// What one request should come to.
pub(crate) struct Expectation {
    pub(crate) completion: Result<u32, Status>,
    /// Its buffer in the poster's memory.
    pub(crate) buffer: Range<usize>,
    /// What it acts on in the peer's memory.
    pub(crate) target: Range<usize>,
    /// Its part of [`Script::effects`].
    pub(crate) effects: Range<usize>,
}

/// One host's requests.
#[derive(Default)]
pub(crate) struct Script {
    pub(super) sends: VecDeque<(u64, Work)>,
    /// The receives that the peer posts for them.
    pub(super) receives: VecDeque<(u64, u32)>,
    pub(crate) requests: Vec<Expectation>,
    pub(crate) effects: Vec<Effect>,
    pub(crate) local_operations: usize,
    pub(crate) refusal: Option<Refusal>,
}

struct Writer<'a> {
    scenario: &'a Scenario,
    side: usize,
    own: &'a mut Memory,
    peer: &'a mut Memory,
    script: Script,
    now: u64,
    /// How much of the local region has been handed out.
    used: u32,
    /// What the READs since the last fence cover.
    unfenced_reads: Vec<Range<u32>>,
    failed: bool,
}

impl Script {
    /// The script for `side`. It leaves `memories` as they should be at the end.
    pub(super) fn write(scenario: &Scenario, side: usize, memories: &mut [Memory; 2]) -> Self {
        let [first, second] = memories;
        let (own, peer) = if side == 0 {
            (first, second)
        } else {
            (second, first)
        };
        let mut writer = Writer {
            scenario,
            side,
            own,
            peer,
            script: Self::default(),
            now: 0,
            used: 0,
            unfenced_reads: Vec::new(),
            failed: false,
        };
        scenario.steps[side]
            .iter()
            .for_each(|step| writer.add(step));
        writer.script
    }
}

fn part(memory: &Memory, region: Region, offset: u32, length: u32) -> Range<usize> {
    let start = memory.span(region).start + offset as usize;
    start..start + length as usize
}

impl Writer<'_> {
    fn add(&mut self, step: &Step) {
        self.now += step.pause;
        let length = step.bytes();
        let buffer = part(self.own, Region::Local, self.used, length);
        let target = part(self.peer, Region::Shared, step.start(), length);
        let mut local = Region::Local.at(self.used);
        self.used += length;
        if step.verb == Verb::LeasedWrite {
            local.key = Key::new(0x100 + self.script.requests.len() as u32, 1);
            self.add_local(self.lease(local, length));
        }

        let word = self.peer.bytes[target.clone()].first_chunk().copied();
        let original = u64::from_ne_bytes(word.unwrap_or_default());
        // It differs from step to step, and half of the comparisons succeed.
        let operand = original ^ (self.script.requests.len() as u64 % 2);
        let work = self.work(step, operand);
        let work = self.attach_data(work, step, local, &buffer);
        let work = work.with_flags(self.flags(step));
        self.script.sends.push_back((self.now, work));
        if step.verb.is_send() || step.verb == Verb::WriteWithImmediate {
            let room = length - u32::from(step.fault == Some(Fault::ShortReceive));
            self.script
                .receives
                .push_back((self.now + step.receive_delay, room));
        }

        let first_effect = self.script.effects.len();
        let completion = match step.fault.map(Fault::outcome) {
            _ if self.failed => Err(Status::Flushed),
            Some((status, refusal)) => {
                self.failed = true;
                self.script.refusal = refusal;
                Err(status)
            }
            None => {
                self.apply(step, buffer.clone(), target.clone(), original, operand);
                Ok(length)
            }
        };
        self.script.requests.push(Expectation {
            completion,
            buffer,
            target,
            effects: first_effect..self.script.effects.len(),
        });

        if step.verb == Verb::LeasedWrite {
            let invalidate = Work::new(Opcode::Invalidate, [0; 4]).with_extra(local.key.0);
            self.add_local(invalidate.with_flags(SendFlags::FENCE));
        }
    }

    fn add_local(&mut self, work: Work) {
        self.script.sends.push_back((self.now, work));
        self.script.local_operations += usize::from(!self.failed);
        let effects = self.script.effects.len();
        self.script.requests.push(Expectation {
            completion: if self.failed {
                Err(Status::Flushed)
            } else {
                Ok(0)
            },
            buffer: 0..0,
            target: 0..0,
            effects: effects..effects,
        });
    }

    fn lease(&self, start: Remote, length: u32) -> Work {
        let (address, length, new_key) = (start.address, length.into(), start.key.0);
        if self.scenario.kernel {
            let operands = RegisterOperands {
                address,
                length,
                region: new_key,
                new_key,
                ..Default::default()
            };
            return Work::new(Opcode::Register, transmute!(operands));
        }
        let operands = BindOperands {
            address,
            length,
            window: new_key,
            new_key,
            ..Default::default()
        };
        Work::new(Opcode::Bind, transmute!(operands))
    }

    /// Adds a fence where the result would be undefined without one: a READ may be carried out
    /// again after later requests, and those may run before a READ finds its buffer to be bad.
    fn flags(&mut self, step: &Step) -> SendFlags {
        let overlaps = |read: &Range<u32>| read.start < step.end() && step.start() < read.end;
        let changes = step.verb.is_write() || step.verb.is_atomic();
        let fence =
            step.fence || self.failed || (changes && self.unfenced_reads.iter().any(overlaps));
        let mut flags = SendFlags::SIGNALED;
        if fence {
            self.unfenced_reads.clear();
            flags = flags | SendFlags::FENCE;
        }
        if step.verb == Verb::Read {
            self.unfenced_reads.push(step.start()..step.end());
        }
        if step.solicited {
            flags = flags | SendFlags::SOLICITED;
        }
        flags
    }

    fn target(&self, step: &Step) -> Remote {
        let mut target = Region::Shared.at(step.start());
        let size = self.peer.span(Region::Shared).len() as u32;
        let excess = if step.verb.is_atomic() { 8 } else { 1 };
        match step.fault {
            Some(Fault::WrongKey) => target.key.0 ^= 1,
            Some(Fault::PastTheEnd) => target = Region::Shared.at(size - step.bytes() + excess),
            Some(Fault::BeforeTheStart) => target.address -= u64::from(step.start() + excess),
            Some(Fault::ReadOnly) => target = Region::ReadOnly.at(0),
            Some(Fault::OtherDomain) => target = Region::Foreign.at(0),
            Some(Fault::Misaligned) => target.address += 4,
            _ => {}
        }
        target
    }

    /// The immediate data or the key that goes with the request being written.
    fn extra(&self) -> u32 {
        0x0102_0300 + self.script.requests.len() as u32
    }

    fn work(&self, step: &Step, operand: u64) -> Work {
        let target = self.target(step);
        let send = |opcode| {
            let operands = DatagramOperands {
                qpn: qpn(1 - self.side).get(),
                ah: REMOTE_AH,
                ..Default::default()
            };
            Work::new(opcode, transmute!(operands))
        };
        let mut work = match step.verb {
            Verb::Send => send(Opcode::Send),
            Verb::SendWithImmediate => send(Opcode::SendWithImmediate),
            Verb::SendWithInvalidate => send(Opcode::SendWithInvalidate),
            Verb::Write | Verb::LeasedWrite => Work::rdma(Opcode::Write, target),
            Verb::WriteWithImmediate => Work::rdma(Opcode::WriteWithImmediate, target),
            Verb::Read => Work::rdma(Opcode::Read, target),
            Verb::AtomicWrite => Work::rdma(Opcode::AtomicWrite, target),
            Verb::CompareSwap => Work::atomic(Opcode::CompareSwap, target, operand, !operand),
            Verb::FetchAdd => Work::atomic(Opcode::FetchAdd, target, operand, 0),
            Verb::Flush => {
                let operands = FlushOperands {
                    address: target.address,
                    rkey: target.key.0,
                    placement: 1,
                    ..Default::default()
                };
                Work::new(Opcode::Flush, transmute!(operands))
            }
        };
        if step.fault == Some(Fault::UnknownOpcode) {
            work.wqe.head.opcode = 99;
        }
        work.with_extra(self.extra())
    }

    fn attach_data(
        &self,
        mut work: Work,
        step: &Step,
        mut local: Remote,
        buffer: &Range<usize>,
    ) -> Work {
        let length = step.bytes();
        let sends_data = step.verb.is_send() || step.verb.is_write();
        if step.verb == Verb::Flush {
            work.wqe.length = length;
            return work;
        } else if step.fault == Some(Fault::WrongLocalKey) {
            local.key.0 ^= 0x80;
        } else if step.inline && sends_data && length <= INLINE_BYTES {
            return work.with_inline(&self.own.bytes[buffer.clone()]);
        }
        let split = length / 3;
        work.with_buffer(local, split)
            .with_buffer(local.advance(split), length - split)
    }

    fn apply(
        &mut self,
        step: &Step,
        buffer: Range<usize>,
        target: Range<usize>,
        original: u64,
        operand: u64,
    ) {
        let extra = self.extra();
        let (buffer, target) = (&mut self.own.bytes[buffer], &mut self.peer.bytes[target]);
        let address = Region::Shared.at(step.start()).address;
        let effects = &mut self.script.effects;
        let arrival = Arrival {
            length: step.bytes(),
            trailer: match step.verb {
                Verb::Send => Trailer::None,
                Verb::SendWithInvalidate => Trailer::Invalidate(Key(extra)),
                _ => Trailer::Immediate(extra.to_ne_bytes()),
            },
            solicited: step.solicited,
            written: step.verb.is_write(),
        };
        match step.verb {
            Verb::Send | Verb::SendWithImmediate | Verb::SendWithInvalidate => {
                effects.push(Effect::Received(arrival, crc32fast::hash(buffer)));
            }
            Verb::Write | Verb::LeasedWrite | Verb::WriteWithImmediate => {
                target.copy_from_slice(buffer);
                effects.push(Effect::Wrote(address + buffer.len() as u64));
                if step.verb == Verb::WriteWithImmediate {
                    effects.push(Effect::Received(arrival, crc32fast::hash(&[])));
                }
            }
            Verb::Read => buffer.copy_from_slice(target),
            Verb::CompareSwap => {
                let (compare, swap) = (operand, !operand);
                buffer.copy_from_slice(target);
                if compare == original {
                    target.copy_from_slice(&swap.to_ne_bytes());
                }
                effects.push(Effect::Atomic(
                    address,
                    Atomic::CompareSwap { compare, swap },
                ));
            }
            Verb::FetchAdd => {
                buffer.copy_from_slice(target);
                target.copy_from_slice(&original.wrapping_add(operand).to_ne_bytes());
                effects.push(Effect::Atomic(address, Atomic::FetchAdd(operand)));
            }
            Verb::AtomicWrite => {
                target.copy_from_slice(buffer);
                effects.push(Effect::AtomicWrite(address));
            }
            Verb::Flush => effects.push(Effect::Flushed(address, step.bytes())),
        }
    }
}
