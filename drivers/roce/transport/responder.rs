// SPDX-License-Identifier: GPL-2.0

//! The responder of an RC QP.
//!
//! It carries out each request when it arrives, unless one before it is missing. Responses wait
//! for the wire, and the peer may have only so many of those outstanding.

use super::{
    early::Early,
    inbound::{Inbound, INTERRUPTION, TOO_LONG},
    outbound::Mtu,
    packet::{Body, Header, Middles, Position, Range, Syndrome},
    trains::TrainPolicy,
    Psn, Wire,
};
use core::{ffi::CStr, ops::DerefMut};
use ferrule_core::engine::{
    Counter, ReceiveQueue, Refusal, Remote, Rows, MAX_MESSAGE, NO_RESOURCES,
};
use ferrule_kapi::abi::{Access, QpAttributes, Qpn};

/// The least time between two congestion notices.
const NOTICE_INTERVAL: u64 = 50_000;

#[derive(Clone, Copy, Debug, Default)]
enum Answer {
    /// Memory, read afresh each time that it is sent.
    Read(Range),
    /// What an atomic found. It is kept, since the atomic must not run twice.
    Original(u64),
    #[default]
    Confirmation,
}

/// A request that needs a response of its own, kept in case the peer asks again.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Resource {
    /// The sequence of its first response.
    start: u64,
    packets: u32,
    /// The response that `answer` starts at: later than the first, if the peer has asked again.
    from: u32,
    /// The response after the last that the peer has asked for.
    until: u32,
    /// The response to send next. `until` when none is due.
    next: u32,
    /// Whether the last response has been sent at least once.
    answered: bool,
    answer: Answer,
}

impl Resource {
    #[inline]
    fn is_due(&self) -> bool {
        self.next < self.until
    }
}

/// Carries out the requests that reach an RC QP, each once and in order.
pub(crate) struct Responder<R> {
    peer: Qpn,
    mtu: Mtu,
    min_rnr_timer: u8,
    expected: u64,
    /// The sequence after the newest packet that has been answered.
    answered_end: u64,
    messages: u32,
    inbound: Inbound,
    /// A ring, in the order of the requests.
    resources: R,
    oldest_resource: usize,
    /// How many resources have a response due.
    due: usize,
    ack_due: bool,
    /// An ACK to send for an older packet than the newest.
    early_ack_due: Option<u64>,
    /// A NAK to send for `expected`.
    nak_due: Option<Syndrome>,
    /// The last packet beyond `expected`, while the peer has been told of the gap.
    beyond_gap: Option<u64>,
    early: Early,
    /// The request that ends the connection, once all before it have been answered.
    refused: Option<(u64, Refusal)>,
    stopped: bool,
    notice_due: bool,
    next_notice: u64,
    trains: TrainPolicy,
}

impl<R: DerefMut<Target = [Resource]>> Responder<R> {
    /// `resources` has a default [`Resource`] for each READ or atomic that may be outstanding.
    pub(crate) fn new(attributes: &QpAttributes, resources: R) -> Self {
        let expected = Psn::first_sequence(attributes.receive_psn);
        Self {
            peer: attributes.peer,
            mtu: Mtu::new(attributes.mtu),
            min_rnr_timer: attributes.min_rnr_timer,
            expected,
            answered_end: expected,
            messages: 0,
            inbound: Inbound::Idle,
            resources,
            oldest_resource: 0,
            due: 0,
            ack_due: false,
            early_ack_due: None,
            nak_due: None,
            beyond_gap: None,
            early: Early::new(),
            refused: None,
            stopped: false,
            notice_due: false,
            next_notice: 0,
            trains: TrainPolicy::default(),
        }
    }

    /// Takes the attributes that may change while the QP is connected.
    pub(crate) fn configure(&mut self, attributes: &QpAttributes) {
        self.min_rnr_timer = attributes.min_rnr_timer;
    }

    /// How many READs and atomics it has room for.
    pub(crate) fn room(&self) -> usize {
        self.resources.len()
    }

    /// Moves to `resources`, which are more than it has and all default ones.
    pub(crate) fn grow(&mut self, mut resources: R) {
        self.resources.rotate_left(self.oldest_resource);
        let unused = resources.len() - self.resources.len();
        resources[unused..].copy_from_slice(&self.resources);
        (self.resources, self.oldest_resource) = (resources, 0);
    }

    pub(crate) fn describe(&self, put: &mut dyn FnMut(&CStr, u32)) {
        put(c"expected_psn", Psn::of(self.expected).get());
        put(c"responses_due", self.due as u32);
    }

    /// Tells the peer to slow down, because the network has marked one of its packets.
    pub(crate) fn congested(&mut self, now: u64) {
        if now >= self.next_notice {
            self.notice_due = true;
            self.next_notice = now + NOTICE_INTERVAL;
        }
    }

    /// Takes a packet from the peer's requester. [`Responder::poll`] must follow.
    ///
    /// `false` if the packet has to wait, and then comes again before any other.
    #[inline(always)]
    pub(crate) fn handle(
        &mut self,
        header: &Header,
        data: &[u8],
        queue: &mut impl ReceiveQueue,
        wire: &mut impl Wire,
    ) -> bool {
        if self.stopped {
            queue.count(Counter::QpNotReady);
            return true;
        }
        // The rules let a later request change what a READ returns. Avoid that when we can.
        if self.due > 0 && !matches!(header.body, Body::Read(_)) {
            self.send_responses(queue, wire);
        }
        let sequence = header.psn.near(self.expected);
        if sequence < self.expected {
            queue.count(Counter::DuplicateRequest);
            self.repeat(sequence, &header.body);
        } else if self.refused.is_some() {
            // The connection is over, and only answers that are owed still go out.
            queue.count(Counter::QpNotReady);
        } else if sequence > self.expected {
            queue.count(Counter::OutOfSequenceRequest);
            // One NAK for each run of the peer's packets. A lower PSN shows that it went back.
            if self.beyond_gap.is_none_or(|last| sequence < last) {
                self.nak_due.get_or_insert(Syndrome::SequenceError);
            }
            self.beyond_gap = Some(sequence);
            self.early.keep(self.expected, *header, data);
        } else {
            match self.execute(header, data, queue, wire) {
                Ok(()) => {}
                Err(Refusal::Pending) => return false,
                Err(Refusal::NotReady) => {
                    queue.count(Counter::SentRnr);
                    self.nak_due = Some(Syndrome::NotReady(self.min_rnr_timer));
                    self.beyond_gap = Some(sequence);
                }
                Err(refusal) => self.refused = Some((sequence, refusal)),
            }
        }
        true
    }

    /// Takes a row of middle packets that starts with `first`. `false` if they must come singly.
    pub(crate) fn handle_rows(
        &mut self,
        first: &Header,
        packets: &[u8],
        rows: Rows,
        queue: &mut impl ReceiveQueue,
    ) -> bool {
        let all_well = !self.stopped
            && self.refused.is_none()
            && self.due == 0
            && first.psn == Psn::of(self.expected);
        let taken = all_well
            && self
                .inbound
                .accept_rows(first, packets, rows, self.mtu, queue)
                .is_some();
        if taken {
            self.expected += u64::from(rows.count);
            (self.nak_due, self.beyond_gap) = (None, None);
        }
        taken
    }

    /// Carries out the packets that have waited for a gap to be filled.
    #[inline(never)]
    fn catch_up(&mut self, queue: &mut impl ReceiveQueue, wire: &mut impl Wire) {
        let before = self.expected;
        while let Some((header, data)) = self.early.take(self.expected) {
            // One that would have to wait is as good as lost.
            self.handle(&header, &data, queue, wire);
        }
        if self.expected == before || self.nak_due.is_some() {
            return;
        }
        // An ACK would bring all that follows again. A NAK brings only the next missing packet.
        self.ack_due = self.early.first().is_none() && self.answered_end < self.expected;
        if self.early.first().is_some() {
            self.answered_end = self.expected;
            self.nak_due = Some(Syndrome::SequenceError);
            self.beyond_gap = self.early.first();
        }
    }

    #[inline(always)]
    fn execute(
        &mut self,
        header: &Header,
        data: &[u8],
        queue: &mut impl ReceiveQueue,
        wire: &mut impl Wire,
    ) -> Result<(), Refusal> {
        if let Body::Send(..) | Body::Write(..) = header.body {
            self.inbound.accept(header, data, self.mtu, queue)?;
            self.expected += 1;
            self.ack_due |= header.ack_request;
        } else if !self.execute_with_response(&header.body, data, queue, wire)? {
            return Ok(());
        }
        if self.inbound == Inbound::Idle {
            self.messages = self.messages.wrapping_add(1);
        }
        self.nak_due = None;
        self.beyond_gap = None;
        Ok(())
    }

    /// Carries out a request that needs a resource. `false` if it is dropped for want of one.
    #[inline(never)]
    fn execute_with_response(
        &mut self,
        body: &Body,
        data: &[u8],
        queue: &mut impl ReceiveQueue,
        wire: &mut impl Wire,
    ) -> Result<bool, Refusal> {
        let slot = self.oldest_resource;
        let is_owed = |resource: &Resource| resource.is_due() && !resource.answered;
        if self.inbound != Inbound::Idle {
            return Err(queue.invalid(INTERRUPTION));
        }
        if slot >= self.resources.len() {
            return Err(queue.invalid(NO_RESOURCES));
        }
        if is_owed(&self.resources[slot]) {
            self.send_responses(queue, wire);
            // The peer has more outstanding than it agreed to. It will send this one again.
            if is_owed(&self.resources[slot]) || self.refused.is_some() {
                queue.count(Counter::TooManyReads);
                return Ok(false);
            }
        }
        let (answer, packets) = match (*body, data) {
            (Body::Read(range), []) if range.length > MAX_MESSAGE => {
                return Err(queue.invalid(TOO_LONG))
            }
            (Body::Read(range), []) => {
                queue.check(range.start, range.length, Access::REMOTE_READ)?;
                (Answer::Read(range), self.mtu.packets(range.length))
            }
            (Body::Atomic(target, atomic), []) => {
                (Answer::Original(queue.atomic(target, atomic)?), 1)
            }
            (Body::AtomicWrite(Range { start, length: 8 }), &[a, b, c, d, e, f, g, h]) => {
                queue.atomic_write(start, [a, b, c, d, e, f, g, h])?;
                (Answer::Confirmation, 1)
            }
            (Body::Flush(range, flush), []) => {
                queue.flush(range.start, range.length, flush)?;
                (Answer::Confirmation, 1)
            }
            _ => {
                return Err(queue.invalid("carries data of a length that its opcode does not allow"))
            }
        };
        self.due += usize::from(!self.resources[slot].is_due());
        self.resources[slot] = Resource {
            start: self.expected,
            packets,
            until: packets,
            answer,
            ..Resource::default()
        };
        self.oldest_resource = (slot + 1) % self.resources.len();
        self.expected += u64::from(packets);
        // The response acknowledges everything before it.
        self.answered_end = self.expected;
        self.ack_due = false;
        Ok(true)
    }

    /// Answers a packet that has been carried out before.
    #[inline(never)]
    fn repeat(&mut self, sequence: u64, body: &Body) {
        if let Body::Send(..) | Body::Write(..) = body {
            // The ACK stops short of the next response, which the peer may lack. rxe takes an ACK
            // for the last PSN of a READ or atomic as its success, with no data.
            let starts = self.resources.iter().map(|resource| resource.start);
            match starts.filter(|&start| start > sequence).min() {
                Some(start) => self.early_ack_due = self.early_ack_due.max(Some(start - 1)),
                None => self.ack_due = true,
            }
            self.trains.lost(self.expected);
            return;
        }
        let found = self.resources.iter_mut().find_map(|resource| {
            let index = sequence.checked_sub(resource.start)?;
            (index < resource.packets.into()).then_some((resource, index as u32))
        });
        let Some((resource, index)) = found else {
            return;
        };
        let mut packets = 1;
        match (*body, resource.answer) {
            (Body::Read(range), Answer::Read(_)) => {
                packets = self.mtu.packets(range.length);
                let rest = resource.packets - index;
                if packets > rest {
                    return;
                }
                // A part must not take the place of responses that have yet to go.
                if packets < rest && !resource.answered {
                    resource.next = index.clamp(resource.from, resource.next);
                    return;
                }
                resource.answer = Answer::Read(range);
            }
            (Body::Atomic(..), Answer::Original(_)) => {}
            (Body::AtomicWrite(_) | Body::Flush(..), Answer::Confirmation) => {}
            _ => return,
        }
        self.trains.lost(sequence);
        self.due += usize::from(!resource.is_due());
        resource.from = index;
        resource.until = index + packets;
        resource.next = index;
    }

    /// Sends the responses that are due, oldest first, and says whether they have all gone.
    #[inline(never)]
    fn send_responses(&mut self, queue: &mut impl ReceiveQueue, wire: &mut impl Wire) -> bool {
        // The due ones are mostly the newest, so find the oldest of them by walking back.
        let count = self.resources.len();
        let previous = |slot: usize| slot.checked_sub(1).unwrap_or(count - 1);
        let mut slot = self.oldest_resource;
        let mut found = 0;
        while found < self.due {
            slot = previous(slot);
            found += usize::from(self.resources[slot].is_due());
        }
        while self.due > 0 {
            if self.resources[slot].is_due() {
                match self.send_resource(slot, queue, wire) {
                    Ok(true) => self.due -= 1,
                    Ok(false) | Err(Refusal::Pending) => return false,
                    Err(refusal) => self.abandon_responses(slot, refusal),
                }
            }
            slot = if slot + 1 == count { 0 } else { slot + 1 };
        }
        true
    }

    /// Gives up, because the memory of a READ has gone since it was checked.
    fn abandon_responses(&mut self, slot: usize, refusal: Refusal) {
        let resource = &mut self.resources[slot];
        let sequence = resource.start + u64::from(resource.next);
        if resource.answered {
            // This may be a late repeat of a READ that the peer has finished, so it must not end
            // the connection. A peer that still waits for it runs out of retries.
            resource.next = resource.until;
            self.due -= 1;
            return;
        }
        self.refused = Some((sequence, refusal));
        self.resources.fill(Resource::default());
        self.due = 0;
        self.ack_due = false;
    }

    #[inline]
    fn send_resource(
        &mut self,
        slot: usize,
        queue: &mut impl ReceiveQueue,
        wire: &mut impl Wire,
    ) -> Result<bool, Refusal> {
        let resource = &mut self.resources[slot];
        if self
            .trains
            .is_plain(resource.start + u64::from(resource.next))
        {
            wire.send_plainly();
        }
        while resource.is_due() {
            let index = resource.next - resource.from;
            let position = Position {
                first: index == 0,
                last: resource.next + 1 == resource.until,
            };
            let mut body = Body::ReadResponse(position, self.messages);
            let (mut source, mut length) = (Remote::default(), 0);
            match resource.answer {
                Answer::Read(range) => {
                    let cut = self.mtu.cut(range.length, index, 1);
                    (source, length) = (range.start.advance(cut.0), cut.1);
                }
                Answer::Original(value) => body = Body::AtomicAcknowledge(value, self.messages),
                Answer::Confirmation => {}
            }
            let header = Header::new(self.peer, resource.start + u64::from(resource.next), body);
            let sent = match Middles::starting_with(&header) {
                Some(middles) => {
                    let before_last = resource.until - resource.next - 1;
                    wire.send_middles(middles, (before_last, length), |packets, rows| {
                        queue.read_rows(source, packets, rows)
                    })?
                }
                None => {
                    let fill = |data: &mut [u8]| match data {
                        [] => Ok(()),
                        data => queue.read(source, data),
                    };
                    wire.send_with(&header, length, fill)?.into()
                }
            };
            if sent == 0 {
                return Ok(false);
            }
            resource.next += sent;
        }
        resource.answered = true;
        Ok(true)
    }

    fn acknowledge(&self, sequence: u64, syndrome: Syndrome, wire: &mut impl Wire) -> bool {
        // A NAK is rare, and the peer cannot ask for it again.
        if syndrome != Syndrome::Ack || self.trains.is_plain(self.expected) {
            wire.send_plainly();
        }
        let body = Body::Acknowledge(syndrome, self.messages);
        wire.send(&Header::new(self.peer, sequence, body))
    }

    /// Sends the answers that are due, until the wire is full.
    #[inline]
    pub(crate) fn poll(&mut self, queue: &mut impl ReceiveQueue, wire: &mut impl Wire) {
        if self.early.first().is_some() {
            self.catch_up(queue, wire);
        }
        // An ACK that overtook a response would tell the peer that the response was lost.
        if self.stopped || (self.due > 0 && !self.send_responses(queue, wire)) {
            return;
        }
        if self.notice_due && wire.send(&Header::new(self.peer, 0, Body::Congestion)) {
            queue.count(Counter::SentCongestion);
            self.notice_due = false;
        }
        if let Some((sequence, refusal)) = self.refused {
            if self.acknowledge(sequence, Syndrome::Refused(refusal.status()), wire) {
                self.stopped = true;
                queue.refuse(refusal);
            }
            return;
        }
        if let Some(sequence) = self.early_ack_due {
            if !self.acknowledge(sequence, Syndrome::Ack, wire) {
                return;
            }
            self.early_ack_due = None;
        }
        // rxe ignores a second NAK unless an ACK has shown progress since the first.
        let gap = self.nak_due == Some(Syndrome::SequenceError);
        if self.ack_due || (gap && self.answered_end < self.expected) {
            if !self.acknowledge(self.expected - 1, Syndrome::Ack, wire) {
                return;
            }
            self.ack_due = false;
            self.answered_end = self.expected;
        }
        if self
            .nak_due
            .is_some_and(|nak| self.acknowledge(self.expected, nak, wire))
        {
            self.nak_due = None;
        }
    }
}
