// SPDX-License-Identifier: GPL-2.0

//! The requester of a QP whose peer is on the same device.
//!
//! It copies from region to region once. The peer's [`Receiving`] applies the same rules to it as
//! to a wire, so all that is left here is what a wire's transport would check and wait for.

use crate::{
    engine::{
        rnr_delay, Arrival, Count, Counter, Operation, Payload, ReceiveQueue, Refusal, Request,
        Retries, SendQueue, Setback, NO_RESOURCES,
    },
    memory::Fault,
    qp::Halt,
    Receiving, Requester, Sending, Wake,
};
use ferrule_kapi::{
    abi::{Access, QpAttributes, QpType, SendFlags, Status, Trailer},
    ib::Span,
};
use kernel::prelude::CStr;

/// The most bytes to copy in one run. It is a multiple of every MTU.
const BYTE_BUDGET: u32 = 256 << 10;
/// How long to wait before looking for a silent peer again, at first.
const FIRST_LOOK: u64 = 100_000;
const LONGEST_LOOK: u64 = 100_000_000;
const PSN_MASK: u32 = 0xff_ffff;

/// What came of offering a part of a request to the peer.
enum Outcome {
    /// The peer took this many bytes, and more remain.
    Partial(u32),
    Completed,
    /// The peer has no receive, and asks for the wait with this code.
    NotReady(u8),
    /// One of the two waits for a page fault or a long flush.
    Pending,
    Failed(Status),
    /// A wire would bring no answer: there is no such peer, or it expects someone else.
    Silent,
}

impl From<Setback> for Outcome {
    fn from(setback: Setback) -> Self {
        match setback {
            Setback::Pending => Self::Pending,
            Setback::Failed(status) => Self::Failed(status),
        }
    }
}

#[derive(Default)]
pub(crate) struct Loopback {
    attributes: QpAttributes,
    psn: u32,
    retries: Retries,
    /// The oldest request, and how many of its bytes have been copied.
    unfinished: Option<(Request, u32)>,
    /// What that request has found, if it is an atomic. It must not run twice.
    original: Option<u64>,
    resume_at: Option<u64>,
    /// When the present time-out began, and how long to wait before the next look.
    silence: Option<(u64, u64)>,
}

impl Requester for Loopback {
    fn start(&mut self, attributes: &QpAttributes) {
        self.psn = attributes.send_psn;
        self.configure(attributes);
    }

    fn configure(&mut self, attributes: &QpAttributes) {
        self.attributes = *attributes;
        self.retries.configure(attributes);
    }

    fn describe(&self, put: &mut dyn FnMut(&CStr, u32)) {
        put(c"next_psn", self.psn);
        self.retries.describe(put);
    }

    fn run(&mut self, queue: &mut Sending<'_>) -> Wake {
        if let Some(time) = self.resume_at.take().filter(|time| *time > queue.now()) {
            self.resume_at = Some(time);
            return Wake::At(time);
        }
        let mut copied = 0;
        while copied < BYTE_BUDGET {
            let (request, offset) = match self.unfinished.take() {
                Some(unfinished) => unfinished,
                None => match queue.request(0) {
                    Some(Ok(request)) => (request, 0),
                    Some(Err(status)) => return fail(queue, status),
                    None => return Wake::Never,
                },
            };
            copied += (request.length - offset).min(BYTE_BUDGET);
            let wait = match self.offer(&request, offset, queue) {
                Outcome::Failed(status) => return fail(queue, status),
                Outcome::Pending => {
                    self.unfinished = Some((request, offset));
                    queue.wait();
                    return Wake::Never;
                }
                Outcome::NotReady(code) => self.wait_for_receive(code, queue),
                Outcome::Silent => self.wait_for_peer(queue.now()),
                outcome => {
                    self.retries.progress();
                    self.silence = None;
                    if let Outcome::Partial(length) = outcome {
                        self.unfinished = Some((request, offset + length));
                    }
                    continue;
                }
            };
            return match wait {
                Ok(time) => {
                    self.unfinished = Some((request, offset));
                    self.resume_at = Some(time);
                    Wake::At(time)
                }
                Err(status) => fail(queue, status),
            };
        }
        Wake::Soon
    }
}

fn fail(queue: &mut Sending<'_>, status: Status) -> Wake {
    queue.fail(status);
    Wake::Never
}

fn conclude(request: &Request, result: Result<(), Setback>, queue: &mut Sending<'_>) -> Outcome {
    result.map_or_else(Outcome::from, |()| {
        queue.complete(request.length);
        Outcome::Completed
    })
}

impl Loopback {
    fn wait_for_receive(&mut self, code: u8, queue: &Sending<'_>) -> Result<u64, Status> {
        queue.count(Counter::SentRnr);
        queue.count(Counter::ReceivedRnr);
        self.silence = None;
        let time = queue.now() + rnr_delay(code);
        self.retries
            .retry_rnr()
            .then_some(time)
            .ok_or(Status::RnrRetriesExceeded)
    }

    fn wait_for_peer(&mut self, now: u64) -> Result<u64, Status> {
        let (mut since, look) = self.silence.unwrap_or((now, FIRST_LOOK));
        let timeout = self.retries.timeout().unwrap_or(u64::MAX);
        if now - since >= timeout {
            if !self.retries.retry() {
                return Err(Status::RetriesExceeded);
            }
            since = now;
        }
        self.silence = Some((since, (2 * look).min(LONGEST_LOOK)));
        Ok((now + look).min(since.saturating_add(timeout)))
    }

    /// Carries out `request` from `offset` on, as far as the budget goes.
    fn offer(&mut self, request: &Request, offset: u32, queue: &mut Sending<'_>) -> Outcome {
        match request.operation {
            Operation::Local(operation) => {
                return conclude(
                    request,
                    queue.execute(&operation).map_err(Setback::from),
                    queue,
                )
            }
            Operation::Datagram(datagram, _) => {
                let to = queue.resolve(&datagram).map_err(Setback::from);
                return conclude(
                    request,
                    to.and_then(|to| queue.deliver_locally(request, &to)),
                    queue,
                );
            }
            _ => {}
        }
        // A bad buffer further on must not leave the first ones written at the peer.
        let sends_data = matches!(request.operation, Operation::Send(_) | Operation::Write(..));
        if sends_data && offset == 0 && matches!(request.payload, Payload::Buffers(2..)) {
            if let Err(setback) = queue.check_source(request) {
                return setback.into();
            }
        }
        let (qp, rcu) = (queue.qp, queue.rcu);
        let length = (request.length - offset).min(BYTE_BUDGET);
        let mut outcome = Outcome::Silent;
        queue.memory.release();
        let local = self.attributes.path.local;
        let mut found = false;
        let peer = qp.device.qps.read(self.attributes.peer.get(), rcu);
        if let Some(peer) = peer.filter(|peer| peer.qp_type == qp.qp_type && local) {
            peer.with_receiving(rcu, |_, peer| {
                found = true;
                if self.is_expected_by(peer, offset, queue) {
                    outcome = self.exchange(request, (offset, length), queue, peer);
                }
                None
            });
        }
        if local && !found {
            qp.device
                .missed(self.attributes.peer, &self.attributes.path, 1, rcu);
        }
        if !matches!(outcome, Outcome::Silent | Outcome::NotReady(_)) {
            return outcome;
        }
        // A wire would have read the buffers before it found that out.
        let sent = if sends_data {
            queue.check_source(request)
        } else {
            Ok(())
        };
        if qp.qp_type == QpType::Rc && sent.is_ok() {
            return outcome;
        }
        conclude(request, sent, queue)
    }

    fn is_expected_by(&self, peer: &mut Receiving<'_>, offset: u32, queue: &Sending<'_>) -> bool {
        let (ours, theirs) = (&self.attributes.path, &peer.attributes().path);
        if (theirs.source, theirs.destination) != (ours.destination, ours.source) {
            peer.wrong_source(ours.source);
            return false;
        }
        // A UC responder takes any PSN at the start of a message.
        let in_sequence =
            *peer.local_psn() == self.psn || (queue.qp.qp_type == QpType::Uc && offset == 0);
        if !in_sequence {
            let (ours, theirs) = (self.psn, *peer.local_psn());
            peer.count(Counter::OutOfSequenceRequest);
            peer.note(format_args!(
                "dropped a request with PSN {ours}, as it expects {theirs}"
            ));
        }
        in_sequence
    }

    /// Moves one part of `request`, and settles both ends if it was the last or was refused.
    fn exchange(
        &mut self,
        request: &Request,
        part: (u32, u32),
        queue: &mut Sending<'_>,
        peer: &mut Receiving<'_>,
    ) -> Outcome {
        peer.heard_from_peer();
        let result = self.transfer(request, part, queue, peer);
        queue.memory.release();
        peer.memory.release();
        let (offset, length) = part;
        match result {
            Ok(()) => {
                let packets = match request.operation {
                    Operation::Flush(..) => 1,
                    _ => length.div_ceil(self.attributes.mtu.max(1)).max(1),
                };
                self.psn = (self.psn + packets) & PSN_MASK;
                *peer.local_psn() = self.psn;
                if offset + length < request.length
                    && !matches!(request.operation, Operation::Flush(..))
                {
                    return Outcome::Partial(length);
                }
                // The peer's completion is published after this one, so no answer overtakes it.
                conclude(request, Ok(()), queue)
            }
            Err(Halt::Local(setback)) => setback.into(),
            Err(Halt::Refused(Refusal::Pending)) => Outcome::Pending,
            Err(Halt::Refused(refusal)) if queue.qp.qp_type == QpType::Uc => {
                peer.refuse(refusal);
                Outcome::Silent
            }
            Err(Halt::Refused(Refusal::NotReady)) => {
                Outcome::NotReady(peer.attributes().min_rnr_timer)
            }
            Err(Halt::Refused(refusal)) => {
                peer.refuse(refusal);
                Outcome::Failed(refusal.status())
            }
        }
    }

    fn transfer(
        &mut self,
        request: &Request,
        (offset, length): (u32, u32),
        queue: &mut Sending<'_>,
        peer: &mut Receiving<'_>,
    ) -> Result<(), Halt> {
        let (ours, theirs) = (self.attributes.mtu, peer.attributes().mtu);
        let (moves_data, needs_resource) = match request.operation {
            Operation::Send(_) | Operation::Write(..) => (true, false),
            operation => (matches!(operation, Operation::Read(_)), true),
        };
        if moves_data && ours != theirs && request.length > ours.min(theirs) {
            return Err(peer.invalid("comes from a QP with another path MTU").into());
        }
        if needs_resource && peer.attributes().max_reads_in == 0 {
            return Err(peer.invalid(NO_RESOURCES).into());
        }
        let (payload, range) = (request.payload, (offset, length as usize));
        let last = offset + length == request.length;
        let arrival = |trailer, written| Arrival {
            length: request.length,
            trailer,
            solicited: request.flags.contains(SendFlags::SOLICITED),
            written,
        };
        match request.operation {
            Operation::Send(trailer) => {
                peer.take_receive()?;
                queue.walk(0, payload, Access::default(), range, |done, span| {
                    peer.place_span(offset + done as u32, span.probe().map_err(Fault::from)?)
                        .map_err(Halt::from)
                })?;
                if last {
                    queue.memory.release();
                    peer.finish(arrival(trailer, false))?;
                }
            }
            Operation::Write(target, trailer) => {
                let announced = last && trailer != Trailer::None;
                peer.check(target, request.length, Access::REMOTE_WRITE)?;
                if announced {
                    peer.take_receive()?;
                }
                queue.walk(0, payload, Access::default(), range, |done, span| {
                    let span = span.probe().map_err(Fault::from)?;
                    let end = last && done + span.len() == range.1;
                    peer.write_span(target.advance(offset + done as u32), span, end)
                        .map_err(Halt::from)
                })?;
                if announced {
                    peer.finish(arrival(trailer, true))?;
                }
            }
            Operation::Read(source) => {
                peer.check(source, request.length, Access::REMOTE_READ)?;
                queue.walk(0, payload, Access::LOCAL_WRITE, range, |done, span| {
                    let (part, length) = (source.advance(offset + done as u32), span.len() as u32);
                    let copy = |part: Span<'_>| Ok(span.write(part.probe()?));
                    let copied = peer.reach(part, length, Access::REMOTE_READ, copy)?;
                    copied.map_err(|miss| Halt::from(Fault::from(miss)))
                })?;
            }
            Operation::Atomic(target, atomic) => {
                let original = self
                    .original
                    .map_or_else(|| peer.atomic(target, atomic), Ok)?;
                let stored = queue.scatter(0, 0, &original.to_ne_bytes());
                self.original = (stored == Err(Setback::Pending)).then_some(original);
                stored.map_err(Halt::Local)?;
            }
            Operation::AtomicWrite(target) => {
                let mut data = [0; 8];
                queue
                    .gather(0, request, 0, &mut data)
                    .map_err(Halt::Local)?;
                peer.atomic_write(target, data)?;
            }
            Operation::Flush(target, flush) => peer.flush(target, request.length, flush)?,
            Operation::Datagram(..) | Operation::Local(_) => {
                return Err(Halt::Local(Status::LocalOperation.into()))
            }
        }
        Ok(())
    }
}
