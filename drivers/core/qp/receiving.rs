// SPDX-License-Identifier: GPL-2.0

//! What a peer's requests may do, whether they come from a wire or from this device.

use super::{receive::Receives, Qp};
use crate::{
    engine::{Arrival, Atomic, Count, Counter, Flush, ReceiveQueue, Refusal, Remote, Rows},
    log::Gravity,
    memory::{stripes, Fault, Memory},
    Backlog, Device, Received, Wake,
};
use ferrule_kapi::{
    abi::{
        Access, Completion, CompletionKind, Event, Gid, Origin, QpAttributes, QpState, QpType,
        Status, Trailer,
    },
    ib::{Miss, Span, WorkId},
    task::now,
    trace,
};
use kernel::sync::{
    atomic::{self, Full, Relaxed, Release},
    barrier::{smp_mb, Write},
    rcu,
};

/// Programs poll the last word of a write to learn that all of it is there.
const FLAG_BYTES: usize = 8;
/// The most that one run writes back to persistent memory.
const PERSIST_BUDGET: usize = 4 << 20;
/// A QP that keeps running out of receives says so this seldom.
const STARVATION_INTERVAL: u64 = 100_000_000;

impl From<Fault> for Refusal {
    #[inline]
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Length => Self::TooLong,
            Fault::Protection => Self::BadReceive,
            Fault::Absent => Self::Pending,
        }
    }
}

/// Copies `data` to `span`, the last word last. The kernel's copy may store in any order.
fn write_end_last(span: Span<'_>, data: Span<'_>) -> Result<(), Miss> {
    let body = data.len().saturating_sub(FLAG_BYTES);
    for (offset, length) in [(0, body), (body, FLAG_BYTES)] {
        smp_mb(Write);
        let parts = span.slice(offset, length).zip(data.slice(offset, length));
        let (to, from) = parts.ok_or(Miss::Refused)?;
        to.write(from)?;
    }
    Ok(())
}

/// A QP's receive queue, locked for one run of its responder.
pub struct Receiving<'a> {
    pub(crate) qp: &'a Qp,
    pub(super) rcu: &'a rcu::Guard,
    pub(crate) memory: Memory<'a>,
    pub(super) receives: &'a mut Receives,
    /// The newest completion, and whether it is solicited. It waits for the end of the run, so
    /// that the acknowledgement leaves before any answer from the program can.
    unpublished: Option<(WorkId, Completion, bool)>,
    received: u64,
    /// The QP has failed during this run, so no further request may take effect.
    pub(super) failed: bool,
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
    pub(super) fn end_run(mut self, wake: Option<Wake>) -> Option<Wake> {
        self.memory.release();
        self.publish();
        self.add(Counter::Receives, self.received);
        let patience = &mut self.receives.patience;
        match wake {
            Some(wake) => Some(patience.end_run(wake)),
            // A requester on this device does its own waiting.
            None => {
                patience.waiting = false;
                None
            }
        }
    }

    /// The QP's device.
    #[inline]
    pub fn device(&self) -> &'a Device {
        &self.qp.device
    }

    /// Tells `ferrule why` that packets were dropped. `cause` is a sentence without its subject.
    pub fn note(&self, cause: core::fmt::Arguments<'_>) {
        self.qp.record(Gravity::Note, cause);
    }

    /// Counts and records a packet from `source` that is not of the QP's connection.
    #[cold]
    pub fn wrong_source(&self, source: Gid) {
        let path = &self.attributes().path;
        let (source, ours, theirs) = (source.ip(), path.source.ip(), path.destination.ip());
        self.count(Counter::WrongSource);
        self.note(format_args!(
            "dropped a packet from {source}, as it connects {ours} to {theirs}"
        ));
    }

    pub(crate) fn datagrams(&mut self) -> &mut Backlog<Received> {
        &mut self.receives.datagrams
    }

    #[cold]
    fn set_back(&mut self, refusal: Refusal) -> Refusal {
        self.receives.patience.waiting |= refusal == Refusal::Pending;
        refusal
    }

    /// What becomes of the peer's `access` to `length` bytes at `target`, after `miss`.
    #[cold]
    fn missed(&mut self, miss: Miss, target: Remote, length: u32, access: Access) -> Refusal {
        if miss == Miss::Absent {
            return self.set_back(Refusal::Pending);
        }
        self.explain_access(target, length, access);
        Refusal::Access
    }

    #[cold]
    fn starve(&mut self, cause: &str) -> Refusal {
        let (now, last) = (now(), self.receives.starved_at);
        if last == 0 || now - last >= STARVATION_INTERVAL {
            self.receives.starved_at = now;
            let outcome = match self.qp.qp_type {
                QpType::Rc => "told the peer to wait (RNR)",
                _ => "dropped a message",
            };
            self.note(format_args!("{outcome}, as {cause}"));
        }
        Refusal::NotReady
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

    /// Passes `store` the pieces of a `range` of the held receive.
    #[inline(always)]
    fn walk_receive(
        &mut self,
        range: (u32, usize),
        mut store: impl FnMut(usize, Span<'_>) -> Result<(), Miss>,
    ) -> Result<(), Refusal> {
        let buffers = self.receives.taken.buffers(self.rcu);
        let (buffers, domain) = (
            buffers.ok_or(Refusal::BadReceive)?,
            self.qp.receive_domain(),
        );
        let stored = self
            .memory
            .walk(buffers, domain, Access::LOCAL_WRITE, range, |done, span| {
                store(done, span).map_err(Fault::from)
            });
        stored.map_err(|fault| self.set_back(fault.into()))
    }

    #[inline(always)]
    pub(crate) fn place_span(&mut self, offset: u32, mut data: Span<'_>) -> Result<(), Refusal> {
        self.walk_receive((offset, data.len()), |_, span| {
            span.write(data.split_off_front(span.len()))
        })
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
            let regions = &qp.device.regions;
            if let Err(objection) = regions.invalidate(key, qp.domain, Some(qp.number), self.rcu) {
                self.record_refusal(format_args!(
                    "SEND_WITH_INV of rkey {:#x} {objection}",
                    key.0
                ));
                return Err(Refusal::Access);
            }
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

    /// Lets `visit` have the memory that the peer names. An empty range needs no key.
    #[inline(always)]
    pub(crate) fn reach<T>(
        &mut self,
        target: Remote,
        length: u32,
        access: Access,
        visit: impl FnOnce(Span<'_>) -> Result<T, Miss>,
    ) -> Result<T, Refusal> {
        if self.failed || !self.receives.attributes.access.contains(access) {
            self.explain_access(target, length, access);
            return Err(Refusal::Invalid);
        }
        let span = match length {
            0 => Some(Span::from([].as_slice())),
            _ => self
                .memory
                .remote(target, length, access, self.qp.domain, self.qp.number),
        };
        let result = match span {
            Some(span) => visit(span),
            None => Err(Miss::Refused),
        };
        result.map_err(|miss| self.missed(miss, target, length, access))
    }

    #[inline(always)]
    pub(crate) fn write_span(
        &mut self,
        target: Remote,
        data: Span<'_>,
        last: bool,
    ) -> Result<(), Refusal> {
        self.reach(target, data.len() as u32, Access::REMOTE_WRITE, |span| {
            if last && data.len() > FLAG_BYTES {
                return write_end_last(span, data);
            }
            if last {
                smp_mb(Write);
            }
            span.write(data)
        })
    }

    fn with_word<T>(
        &mut self,
        target: Remote,
        access: Access,
        change: impl FnOnce(&atomic::Atomic<u64>) -> T,
    ) -> Result<T, Refusal> {
        if target.address % 8 != 0 {
            return Err(self.invalid("is an atomic at an address that is not a multiple of 8"));
        }
        self.reach(target, 8, access, |span| span.atomic().map(change))
    }

    /// Writes back the next part of `length` bytes at `target`.
    fn persist(&mut self, target: Remote, length: u64, access: Access) -> Result<(), Refusal> {
        let done = self.receives.persisted.min(length);
        let part = (length - done).min(PERSIST_BUDGET as u64);
        let address = target.address.wrapping_add(done);
        self.reach(Remote { address, ..target }, part as u32, access, |span| {
            span.persist()
        })?;
        self.receives.persisted = done + part;
        if done + part < length {
            return Err(self.set_back(Refusal::Pending));
        }
        self.receives.persisted = 0;
        Ok(())
    }
}

impl Count for Receiving<'_> {
    #[inline]
    fn add(&self, counter: Counter, amount: u64) {
        self.qp.add(counter, amount);
    }
}

impl ReceiveQueue for Receiving<'_> {
    #[inline]
    fn take_receive(&mut self) -> Result<(), Refusal> {
        let (qp, Receives { queue, taken, .. }) = (self.qp, &mut *self.receives);
        let held = match (queue, &qp.srq) {
            _ if self.failed => return Err(Refusal::Invalid),
            _ if taken.is_held() => return Ok(()),
            _ if qp.device.faults.hides_receive(qp.number) => {
                return Err(self.starve("`ferrule inject` hid its receives"))
            }
            (Some(queue), _) => queue.take(&qp.owner, taken, self.rcu),
            (None, srq) => srq
                .as_ref()
                .is_some_and(|srq| srq.take(&qp.owner, taken, self.rcu)),
        };
        if !held {
            return Err(self.starve("no receive was posted"));
        }
        trace::post_receive(&qp.device.ib, qp.number, || {
            let buffers = taken.buffers(self.rcu);
            buffers.map_or(0, |buffers| buffers.total_length() as u32)
        });
        Ok(())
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
        let write = access == Access::REMOTE_WRITE;
        self.reach(target, length, access, |span| span.prepare(write))
    }

    #[inline]
    fn write(&mut self, target: Remote, data: &[u8], last: bool) -> Result<(), Refusal> {
        self.write_span(target, data.into(), last)
    }

    #[inline]
    fn read(&mut self, source: Remote, buffer: &mut [u8]) -> Result<(), Refusal> {
        let length = buffer.len() as u32;
        self.reach(source, length, Access::REMOTE_READ, |span| {
            span.read(buffer)
        })
    }

    fn place_rows(&mut self, offset: u32, packets: &[u8], rows: Rows) -> Result<(), Refusal> {
        self.walk_receive((offset, rows.length() as usize), |done, span| {
            span.write_striped(packets, stripes(rows, done))
        })
    }

    fn write_rows(&mut self, target: Remote, packets: &[u8], rows: Rows) -> Result<(), Refusal> {
        self.reach(target, rows.length(), Access::REMOTE_WRITE, |span| {
            span.write_striped(packets, stripes(rows, 0))
        })
    }

    fn read_rows(&mut self, source: Remote, packets: &mut [u8], rows: Rows) -> Result<(), Refusal> {
        self.reach(source, rows.length(), Access::REMOTE_READ, |span| {
            span.read_striped(packets, stripes(rows, 0))
        })
    }

    fn atomic(&mut self, target: Remote, atomic: Atomic) -> Result<u64, Refusal> {
        self.with_word(target, Access::REMOTE_ATOMIC, |word| match atomic {
            Atomic::CompareSwap { compare, swap } => word
                .cmpxchg(compare, swap, Full)
                .unwrap_or_else(|found| found),
            Atomic::FetchAdd(amount) => word.fetch_add(amount, Full),
        })
    }

    fn atomic_write(&mut self, target: Remote, data: [u8; 8]) -> Result<(), Refusal> {
        let value = u64::from_ne_bytes(data);
        self.with_word(target, Access::REMOTE_WRITE, |word| {
            word.store(value, Release)
        })
    }

    fn flush(&mut self, target: Remote, length: u32, flush: Flush) -> Result<(), Refusal> {
        let access = match flush.placement {
            1 => Access::FLUSH_GLOBAL,
            2 => Access::FLUSH_PERSISTENT,
            3 => Access::FLUSH_GLOBAL | Access::FLUSH_PERSISTENT,
            _ => return Err(self.invalid("is a FLUSH of an unknown kind")),
        };
        let (start, length) = match flush.selectivity {
            0 => {
                self.check(target, length, access)?;
                (target, length.into())
            }
            // To flush a whole region, it is enough to name a byte of it.
            1 => {
                self.check(target, 1, access)?;
                self.memory.whole(target.key).ok_or(Refusal::Access)?
            }
            _ => return Err(self.invalid("is a FLUSH of neither a range nor a region")),
        };
        smp_mb(Full);
        match access.contains(Access::FLUSH_PERSISTENT) {
            true => self.persist(start, length, access),
            false => Ok(()),
        }
    }

    #[cold]
    fn invalid(&self, cause: &str) -> Refusal {
        self.record_refusal(format_args!("a request {cause}"));
        Refusal::Invalid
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
        if let Some(status) = status {
            self.explain_receive(status);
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
