// SPDX-License-Identifier: GPL-2.0

//! What a peer's requests may do, whether they come from a wire or from this device.

use super::{receive::Receives, Qp};
use crate::{
    engine::{Arrival, Atomic, Count, Counter, Flush, ReceiveQueue, Refusal, Remote},
    memory::{Fault, Memory},
};
use ferrule_kapi::{
    abi::{
        Access, Completion, CompletionKind, Event, Origin, QpAttributes, QpState, QpType, Status,
        Trailer,
    },
    ib::{Span, WorkId},
};
use kernel::sync::{
    atomic::{self, Full, Relaxed, Release},
    barrier::{smp_mb, Write},
    rcu,
};

/// Programs poll the last word of a write to learn that all of it is there.
const FLAG_BYTES: usize = 8;

impl From<Fault> for Refusal {
    #[inline]
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Length => Self::TooLong,
            Fault::Protection => Self::BadReceive,
        }
    }
}

/// Copies `data` to `span`, the last word last. The kernel's copy may store in any order.
fn write_end_last(span: Span<'_>, data: Span<'_>) -> Option<()> {
    let body = data.len().checked_sub(FLAG_BYTES)?;
    for (offset, length) in [(0, body), (body, FLAG_BYTES)] {
        smp_mb(Write);
        span.slice(offset, length)?
            .write(data.slice(offset, length)?)
            .ok()?;
    }
    Some(())
}

/// A QP's receive queue, locked for one run of its responder.
pub struct Receiving<'a> {
    qp: &'a Qp,
    rcu: &'a rcu::Guard,
    pub(crate) memory: Memory<'a>,
    receives: &'a mut Receives,
    /// The newest completion, and whether it is solicited. It waits for the end of the run, so
    /// that the acknowledgement leaves before any answer from the program can.
    unpublished: Option<(WorkId, Completion, bool)>,
    received: u64,
    /// The QP has failed during this run, so no further request may take effect.
    failed: bool,
}

impl<'a> Receiving<'a> {
    #[inline]
    pub(super) fn new(qp: &'a Qp, receives: &'a mut Receives, rcu: &'a rcu::Guard) -> Self {
        Self {
            qp,
            rcu,
            memory: Memory::new(&qp.device.regions, rcu),
            receives,
            unpublished: None,
            received: 0,
            failed: false,
        }
    }

    #[inline]
    pub(super) fn end_run(mut self) {
        self.memory.release();
        self.publish();
        self.add(Counter::Receives, self.received);
    }

    #[inline]
    fn publish(&mut self) {
        if let Some((work, completion, solicited)) = self.unpublished.take() {
            self.failed |= !self
                .qp
                .publish(&self.qp.receive_cq, work, &completion, solicited);
        }
    }

    /// The RCU section that the run is in.
    #[inline]
    pub fn rcu(&self) -> &'a rcu::Guard {
        self.rcu
    }

    /// The QP's attributes.
    #[inline]
    pub fn attributes(&self) -> &QpAttributes {
        &self.receives.attributes
    }

    pub(crate) fn local_psn(&mut self) -> &mut u32 {
        &mut self.receives.local_psn
    }

    /// Notes that a request has come from the connected peer.
    #[inline]
    pub fn heard_from_peer(&mut self) {
        self.qp.heard.store(true, Relaxed);
        if !core::mem::replace(&mut self.receives.established, true)
            && self.qp.state() == QpState::ReadyToReceive
        {
            self.qp.owner.raise(Event::Established);
        }
    }

    #[inline(always)]
    pub(crate) fn place_span(&mut self, offset: u32, data: Span<'_>) -> Result<(), Refusal> {
        let buffers = self
            .receives
            .taken
            .buffers(self.rcu)
            .ok_or(Refusal::BadReceive)?;
        let domain = self
            .qp
            .srq
            .as_ref()
            .map_or(self.qp.domain, |srq| srq.domain);
        self.memory.walk(
            buffers,
            domain,
            Access::LOCAL_WRITE,
            (offset, data.len()),
            |done, span| {
                let source = data.slice(done, span.len());
                source
                    .and_then(|source| span.write(source).ok())
                    .ok_or(Refusal::BadReceive)
            },
        )
    }

    #[inline]
    pub(crate) fn finish_from(
        &mut self,
        arrival: Arrival,
        origin: Option<Origin>,
    ) -> Result<(), Refusal> {
        if let Trailer::Invalidate(key) = arrival.trailer {
            self.memory.release();
            let qp = self.qp;
            qp.device
                .regions
                .invalidate(key, qp.domain, Some(qp.number), self.rcu)
                .ok_or(Refusal::Access)?;
        }
        let completion = Completion {
            status: Status::Success,
            kind: if arrival.written {
                CompletionKind::ReceiveWrite
            } else {
                CompletionKind::Receive
            },
            length: arrival.length,
            trailer: arrival.trailer,
            origin,
        };
        self.publish();
        let work = self.receives.taken.release().ok_or(Refusal::Invalid)?;
        self.unpublished = Some((work, completion, arrival.solicited));
        self.received += 1;
        Ok(())
    }

    /// The memory that the peer names. An empty range needs no key.
    #[inline(always)]
    pub(crate) fn span(
        &mut self,
        target: Remote,
        length: u32,
        access: Access,
    ) -> Result<Span<'_>, Refusal> {
        if self.failed || !self.receives.attributes.access.contains(access) {
            return Err(Refusal::Invalid);
        }
        if length == 0 {
            return Ok(Span::from([].as_slice()));
        }
        self.memory
            .remote(target, length, access, self.qp.domain, self.qp.number)
            .ok_or(Refusal::Access)
    }

    #[inline(always)]
    pub(crate) fn write_span(
        &mut self,
        target: Remote,
        data: Span<'_>,
        last: bool,
    ) -> Result<(), Refusal> {
        let length = data.len();
        let span = self.span(target, length as u32, Access::REMOTE_WRITE)?;
        if last && length > FLAG_BYTES {
            return write_end_last(span, data).ok_or(Refusal::Access);
        }
        if last {
            smp_mb(Write);
        }
        span.write(data).map_err(|_| Refusal::Access)
    }

    fn word(&mut self, target: Remote, access: Access) -> Result<&atomic::Atomic<u64>, Refusal> {
        if target.address % 8 != 0 {
            return Err(Refusal::Invalid);
        }
        self.span(target, 8, access)?
            .atomic()
            .ok_or(Refusal::Invalid)
    }
}

impl Count for Receiving<'_> {
    #[inline]
    fn add(&self, counter: Counter, amount: u64) {
        self.qp.device.add(counter, amount);
    }
}

impl ReceiveQueue for Receiving<'_> {
    #[inline]
    fn take_receive(&mut self) -> Result<(), Refusal> {
        let Receives { queue, taken, .. } = &mut *self.receives;
        let held = match (queue, &self.qp.srq) {
            _ if self.failed => return Err(Refusal::Invalid),
            _ if taken.is_held() => true,
            (Some(queue), _) => queue.take(&self.qp.owner, taken, self.rcu),
            (None, srq) => srq
                .as_ref()
                .is_some_and(|srq| srq.take(&self.qp.owner, taken, self.rcu)),
        };
        held.then_some(()).ok_or(Refusal::NotReady)
    }

    #[inline]
    fn place(&mut self, offset: u32, data: &[u8]) -> Result<(), Refusal> {
        self.place_span(offset, data.into())
    }

    #[inline]
    fn finish(&mut self, arrival: Arrival) -> Result<(), Refusal> {
        self.finish_from(arrival, None)
    }

    #[inline]
    fn check(&mut self, target: Remote, length: u32, access: Access) -> Result<(), Refusal> {
        self.span(target, length, access).map(drop)
    }

    #[inline]
    fn write(&mut self, target: Remote, data: &[u8], last: bool) -> Result<(), Refusal> {
        self.write_span(target, data.into(), last)
    }

    #[inline]
    fn read(&mut self, source: Remote, buffer: &mut [u8]) -> Result<(), Refusal> {
        self.span(source, buffer.len() as u32, Access::REMOTE_READ)?
            .read(buffer)
            .map_err(|_| Refusal::Access)
    }

    fn atomic(&mut self, target: Remote, atomic: Atomic) -> Result<u64, Refusal> {
        let word = self.word(target, Access::REMOTE_ATOMIC)?;
        Ok(match atomic {
            Atomic::CompareSwap { compare, swap } => word
                .cmpxchg(compare, swap, Full)
                .unwrap_or_else(|found| found),
            Atomic::FetchAdd(amount) => word.fetch_add(amount, Full),
        })
    }

    fn atomic_write(&mut self, target: Remote, data: [u8; 8]) -> Result<(), Refusal> {
        self.word(target, Access::REMOTE_WRITE)?
            .store(u64::from_ne_bytes(data), Release);
        Ok(())
    }

    fn flush(&mut self, target: Remote, length: u32, flush: Flush) -> Result<(), Refusal> {
        let access = match flush.placement {
            1 => Access::FLUSH_GLOBAL,
            2 => Access::FLUSH_PERSISTENT,
            3 => Access::FLUSH_GLOBAL | Access::FLUSH_PERSISTENT,
            _ => return Err(Refusal::Invalid),
        };
        // To flush a whole region, it is enough to name a byte of it.
        let length = match flush.selectivity {
            0 => length,
            1 => 1,
            _ => return Err(Refusal::Invalid),
        };
        self.check(target, length, access)?;
        smp_mb(Full);
        Ok(())
    }

    #[cold]
    fn refuse(&mut self, refusal: Refusal) {
        let qp = self.qp;
        let status = match refusal {
            Refusal::TooLong => Some(Status::LocalLength),
            Refusal::BadReceive => Some(Status::LocalProtection),
            _ => None,
        };
        // Anyone may send to the connection manager's QP, and must not be able to stop it.
        if qp.qp_type == QpType::Gsi || (qp.qp_type != QpType::Rc && status.is_none()) {
            let not_ready = refusal == Refusal::NotReady;
            return self.count(if not_ready {
                Counter::NoReceive
            } else {
                Counter::RefusedMessage
            });
        }
        self.publish();
        self.failed = true;
        if !qp.fail() {
            return;
        }
        match status.and_then(|status| Some((self.receives.taken.release()?, status))) {
            Some((work, status)) => {
                self.unpublished = Some((
                    work,
                    Completion::new(status, CompletionKind::Receive),
                    false,
                ));
            }
            None if refusal == Refusal::Access => qp.owner.raise(Event::AccessViolation),
            None => qp.owner.raise(Event::InvalidRequest),
        }
    }
}
