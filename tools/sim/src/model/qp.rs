// SPDX-License-Identifier: GPL-2.0

//! The core's side of a QP. It records what an engine does, and panics at a breach of contract.

use super::{memory::Memory, work::Work};
use crate::abi::{Access, Key, Path, QpType, SendFlags, Status};
use crate::engine::{
    Arrival, Atomic, Count, Counter, Datagram, Destination, Flush, Local, Payload, ReceiveQueue,
    Refusal, Remote, Request, SendLimits, SendQueue, Setback, MAX_MESSAGE, SMALL_REQUEST,
};
use std::{cell::Cell, collections::VecDeque};

pub(crate) const INLINE_BYTES: u32 = 512;
/// The address handles that exist: one for a peer across the wire, and one for this device.
pub(crate) const REMOTE_AH: u32 = 1;
pub(crate) const LOCAL_AH: u32 = 2;

/// Something that a peer's request has done here, and that must not happen twice.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Effect {
    /// A receive completed, holding bytes with this CRC.
    Received(Arrival, u32),
    /// A WRITE ended just before this address.
    Wrote(u64),
    Atomic(u64, Atomic),
    AtomicWrite(u64),
    Flushed(u64, u32),
}

pub(crate) struct Qp {
    pub(crate) memory: Memory,
    pub(crate) limits: SendLimits,
    pub(crate) sends: VecDeque<Work>,
    /// The length of each posted receive.
    pub(crate) receives: VecDeque<u32>,
    /// How many more requests the engine may read in this run.
    pub(crate) budget: u32,
    pub(crate) out_of_budget: bool,
    /// How many more accesses to memory find their pages in this run.
    pub(crate) present: u32,
    /// Whether one has not.
    pub(crate) waiting: bool,
    pub(crate) failed: bool,
    pub(crate) completions: Vec<Result<u32, Status>>,
    pub(crate) effects: Vec<Effect>,
    pub(crate) local_operations: Vec<Local>,
    pub(crate) local_deliveries: u32,
    pub(crate) refusals: Vec<Refusal>,
    held: Option<(u32, Vec<u8>)>,
    counters: [Cell<u64>; Counter::NAMES.len()],
}

pub(crate) fn limits(qp_type: QpType, kernel: bool) -> SendLimits {
    SendLimits {
        qp_type,
        kernel,
        sges: 4,
        inline_bytes: INLINE_BYTES,
        message_bytes: if qp_type.is_datagram() {
            4096
        } else {
            MAX_MESSAGE
        },
    }
}

impl Qp {
    pub(crate) fn new(memory: Memory, limits: SendLimits) -> Self {
        Self {
            memory,
            limits,
            sends: VecDeque::new(),
            receives: VecDeque::new(),
            budget: u32::MAX,
            out_of_budget: false,
            present: u32::MAX,
            waiting: false,
            failed: false,
            completions: Vec::new(),
            effects: Vec::new(),
            local_operations: Vec::new(),
            local_deliveries: 0,
            refusals: Vec::new(),
            held: None,
            counters: Default::default(),
        }
    }

    pub(crate) fn counter(&self, counter: Counter) -> u64 {
        self.counters[counter as usize].get()
    }

    pub(crate) fn post(&mut self, work: Work) {
        self.sends.push_back(work);
        if self.failed {
            self.enter_error();
        }
    }

    pub(crate) fn enter_error(&mut self) {
        self.failed = true;
        let flushed = self.sends.drain(..).map(|_| Err(Status::Flushed));
        self.completions.extend(flushed);
    }

    /// Fails with `pending` if the next access is to meet a page fault.
    fn touch<E>(&mut self, pending: E) -> Result<(), E> {
        self.waiting |= self.present == 0;
        self.present = self.present.checked_sub(1).ok_or(pending)?;
        Ok(())
    }

    /// Passes `copy` each piece of `length` bytes from `offset` on in a request's buffers.
    fn walk(
        &mut self,
        position: u32,
        mut offset: u32,
        length: usize,
        access: Access,
        mut copy: impl FnMut(usize, &mut [u8]),
    ) -> Result<(), Setback> {
        self.touch(Setback::Pending)?;
        let mut done = 0;
        for sge in &self.sends[position as usize].sges {
            let skipped = offset.min(sge.length);
            offset -= skipped;
            let part = (length - done).min((sge.length - skipped) as usize);
            let start = Remote {
                address: sge.address,
                key: Key(sge.lkey),
            };
            let bytes = self.memory.reach(start.advance(skipped), part, access);
            copy(done, bytes.ok_or(Status::LocalProtection)?);
            done += part;
        }
        (done == length)
            .then_some(())
            .ok_or(Status::LocalLength.into())
    }

    fn remote(&mut self, at: Remote, length: usize, access: Access) -> Result<&mut [u8], Refusal> {
        assert!(!self.failed, "memory was reached after a stop");
        self.memory.reach(at, length, access).ok_or(Refusal::Access)
    }

    fn word(&mut self, at: Remote, access: Access) -> Result<&mut [u8; 8], Refusal> {
        if at.address % 8 != 0 {
            return Err(Refusal::Invalid);
        }
        self.touch(Refusal::Pending)?;
        Ok(self.remote(at, 8, access)?.try_into().unwrap())
    }
}

impl Count for Qp {
    fn add(&self, counter: Counter, amount: u64) {
        self.counters[counter as usize].set(self.counter(counter) + amount);
    }
}

impl SendQueue for Qp {
    fn request(&mut self, position: u32) -> Option<Result<Request, Status>> {
        let work = self.sends.get(position as usize)?;
        self.out_of_budget = self.budget == 0;
        self.budget = self.budget.checked_sub(1)?;
        Some(work.parse(&self.limits))
    }

    fn is_in_no_hurry(&mut self, position: u32, request: &Request) -> bool {
        self.sends.get(position as usize + 1).is_some_and(|next| {
            !request.flags.contains(SendFlags::SIGNALED) || next.wqe.length <= SMALL_REQUEST
        })
    }

    fn gather(
        &mut self,
        position: u32,
        request: &Request,
        offset: u32,
        buffer: &mut [u8],
    ) -> Result<(), Setback> {
        assert!(offset as usize + buffer.len() <= request.length as usize);
        if request.payload == Payload::Inline {
            let inline = &self.sends[position as usize].inline;
            let bytes = inline.get(offset as usize..offset as usize + buffer.len());
            buffer.copy_from_slice(bytes.ok_or(Status::LocalLength)?);
            return Ok(());
        }
        self.walk(position, offset, buffer.len(), Access(0), |done, bytes| {
            buffer[done..][..bytes.len()].copy_from_slice(bytes);
        })
    }

    fn scatter(&mut self, position: u32, offset: u32, data: &[u8]) -> Result<(), Setback> {
        let copy = |done: usize, bytes: &mut [u8]| {
            bytes.copy_from_slice(&data[done..][..bytes.len()]);
        };
        self.walk(position, offset, data.len(), Access::LOCAL_WRITE, copy)
    }

    fn execute(&mut self, operation: &Local) -> Result<(), Status> {
        self.local_operations.push(*operation);
        match *operation {
            Local::Invalidate(key) => self.memory.end_lease(key),
            Local::Register {
                key,
                address,
                length,
                ..
            }
            | Local::Bind {
                key,
                address,
                length,
                ..
            } => self.memory.lease(key, address, length),
        }
        .ok_or(Status::Bind)
    }

    fn resolve(&mut self, datagram: &Datagram) -> Result<Destination, Status> {
        if !matches!(datagram.ah, REMOTE_AH | LOCAL_AH) {
            return Err(Status::LocalOperation);
        }
        let path = Path {
            local: datagram.ah == LOCAL_AH,
            ..Path::default()
        };
        Ok(Destination {
            path,
            qpn: datagram.qpn,
            qkey: datagram.qkey,
        })
    }

    fn deliver_locally(&mut self, _: &Request, to: &Destination) -> Result<(), Setback> {
        self.local_deliveries += u32::from(to.path.local);
        Ok(())
    }

    fn complete(&mut self, length: u32) {
        self.sends.pop_front().expect("a request to complete");
        self.completions.push(Ok(length));
    }

    fn fail(&mut self, status: Status) {
        self.sends.pop_front().expect("a request to fail");
        self.completions.push(Err(status));
        self.enter_error();
    }
}

impl ReceiveQueue for Qp {
    fn take_receive(&mut self) -> Result<(), Refusal> {
        assert!(!self.failed, "a receive was taken after a stop");
        if self.held.is_none() {
            self.held = Some((
                self.receives.pop_front().ok_or(Refusal::NotReady)?,
                Vec::new(),
            ));
        }
        Ok(())
    }

    fn place(&mut self, offset: u32, data: &[u8]) -> Result<(), Refusal> {
        self.touch(Refusal::Pending)?;
        let (room, bytes) = self.held.as_mut().expect("a held receive");
        // An unreliable message may start again in the receive that a broken one took.
        if offset == 0 {
            bytes.clear();
        }
        assert_eq!(offset as usize, bytes.len(), "a message has a hole");
        if bytes.len() + data.len() > *room as usize {
            return Err(Refusal::TooLong);
        }
        bytes.extend_from_slice(data);
        Ok(())
    }

    fn finish(&mut self, arrival: Arrival) -> Result<(), Refusal> {
        let (_, mut bytes) = self.held.take().expect("a held receive");
        if arrival.written {
            bytes.clear();
        } else {
            assert_eq!(arrival.length as usize, bytes.len());
        }
        self.effects
            .push(Effect::Received(arrival, crc32fast::hash(&bytes)));
        Ok(())
    }

    fn check(&mut self, target: Remote, length: u32, access: Access) -> Result<(), Refusal> {
        self.remote(target, length as usize, access).map(drop)
    }

    fn write(&mut self, target: Remote, data: &[u8], last: bool) -> Result<(), Refusal> {
        self.touch(Refusal::Pending)?;
        self.remote(target, data.len(), Access::REMOTE_WRITE)?
            .copy_from_slice(data);
        if last {
            self.effects
                .push(Effect::Wrote(target.advance(data.len() as u32).address));
        }
        Ok(())
    }

    fn read(&mut self, source: Remote, buffer: &mut [u8]) -> Result<(), Refusal> {
        self.touch(Refusal::Pending)?;
        buffer.copy_from_slice(self.remote(source, buffer.len(), Access::REMOTE_READ)?);
        Ok(())
    }

    fn atomic(&mut self, target: Remote, atomic: Atomic) -> Result<u64, Refusal> {
        let word = self.word(target, Access::REMOTE_ATOMIC)?;
        let original = u64::from_ne_bytes(*word);
        let value = match atomic {
            Atomic::CompareSwap { compare, swap } if compare == original => swap,
            Atomic::CompareSwap { .. } => original,
            Atomic::FetchAdd(add) => original.wrapping_add(add),
        };
        *word = value.to_ne_bytes();
        self.effects.push(Effect::Atomic(target.address, atomic));
        Ok(original)
    }

    fn atomic_write(&mut self, target: Remote, data: [u8; 8]) -> Result<(), Refusal> {
        *self.word(target, Access::REMOTE_WRITE)? = data;
        self.effects.push(Effect::AtomicWrite(target.address));
        Ok(())
    }

    fn flush(&mut self, target: Remote, length: u32, _: Flush) -> Result<(), Refusal> {
        self.check(target, length, Access::FLUSH_GLOBAL)?;
        self.effects.push(Effect::Flushed(target.address, length));
        Ok(())
    }

    fn invalid(&self, _cause: &str) -> Refusal {
        Refusal::Invalid
    }

    fn refuse(&mut self, refusal: Refusal) {
        self.refusals.push(refusal);
        if self.limits.qp_type == QpType::Rc {
            self.enter_error();
        }
    }
}
