// SPDX-License-Identifier: GPL-2.0

//! The requester of an RC QP: it sends under a congestion window, and repeats what is lost.
//!
//! After a loss it sends the oldest packet alone, and goes on from wherever the answer shows the
//! peer to be. A peer that keeps what arrives beyond a gap thus gets nothing else twice.

mod answers;

use super::{
    early::Early,
    flight::{Entry, Flight, Kind, Slot},
    outbound::{Mtu, Segment},
    packet::{Body, Header, Range},
    pieces::Pieces,
    recovery::{Expiry, Recovery},
    trains::TrainPolicy,
    window::Window,
    Psn, Wire,
};
use core::{ffi::CStr, ops::DerefMut};
use ferrule_core::engine::{Counter, Operation, Request, SendQueue, Setback};
use ferrule_kapi::abi::{QpAttributes, Qpn, SendFlags, Status};

/// Sends the requests of an RC QP until they are acknowledged.
///
/// Its sequences keep the order `unacknowledged <= next <= sent_end <= assigned_end`.
pub(crate) struct Requester<S> {
    peer: Qpn,
    mtu: Mtu,
    flight: Flight<S>,
    /// The oldest packet that the peer has not answered.
    unacknowledged: u64,
    /// The packet to send next.
    next: u64,
    /// The sequence after the newest packet ever sent.
    sent_end: u64,
    /// The sequence after the newest request in the flight.
    assigned_end: u64,
    /// The position of the request that `next` belongs to.
    cursor: u32,
    /// Packets sent since the last that asked for an acknowledgement.
    unasked: u32,
    /// Whether one of those ended a message.
    must_ask: bool,
    /// Packets before `next` that wait for a response of their own.
    reads: u32,
    max_reads: u32,
    /// Whether to send only one packet, until the peer has taken it.
    cautious: bool,
    /// `unacknowledged` when we last went back, and the last response beyond it since.
    rewound: Option<(u64, u64)>,
    /// `sent_end` when we last went back.
    repeats_end: u64,
    early: Early,
    stopped: bool,
    window: Window,
    pieces: Pieces,
    recovery: Recovery,
    trains: TrainPolicy,
}

impl<S: DerefMut<Target = [Slot]>> Requester<S> {
    /// `slots` are as many as [`Slot::needed_for`] says. [`Requester::begin`] must follow.
    pub(crate) fn new(attributes: &QpAttributes, slots: S) -> Self {
        Self {
            peer: attributes.peer,
            mtu: Mtu::new(attributes.mtu),
            flight: Flight::new(slots),
            unacknowledged: 0,
            next: 0,
            sent_end: 0,
            assigned_end: 0,
            cursor: 0,
            unasked: 0,
            must_ask: false,
            reads: 0,
            max_reads: 0,
            cautious: false,
            rewound: None,
            repeats_end: 0,
            early: Early::new(),
            stopped: false,
            window: Window::new(),
            pieces: Pieces::new(),
            recovery: Recovery::new(),
            trains: TrainPolicy::default(),
        }
    }

    /// Takes the attributes of a QP that has become ready to send.
    pub(crate) fn begin(&mut self, attributes: &QpAttributes) {
        let first = Psn::first_sequence(attributes.send_psn);
        (self.unacknowledged, self.next) = (first, first);
        (self.sent_end, self.assigned_end, self.repeats_end) = (first, first, first);
        self.configure(attributes);
    }

    /// Takes the attributes that may change while the QP is connected.
    pub(crate) fn configure(&mut self, attributes: &QpAttributes) {
        self.max_reads = attributes.max_reads_out.max(1).into();
        self.recovery.configure(attributes);
    }

    pub(crate) fn describe(&self, put: &mut dyn FnMut(&CStr, u32)) {
        put(c"next_psn", Psn::of(self.next).get());
        put(c"unacked_psn", Psn::of(self.unacknowledged).get());
        put(c"window", self.window.packets());
        put(c"reads_out", self.reads);
        self.recovery.describe(put);
    }

    /// Whether every request that was started has completed.
    pub(crate) fn is_idle(&self) -> bool {
        self.flight.len() == 0
    }

    /// Slows down, because the network has marked a packet.
    pub(crate) fn congested(&mut self) {
        self.window.congested(self.unacknowledged, self.sent_end);
    }

    /// Acts on a deadline that has passed, sends what it may, and returns the next deadline.
    pub(crate) fn poll(
        &mut self,
        now: u64,
        queue: &mut impl SendQueue,
        wire: &mut impl Wire,
    ) -> Option<u64> {
        match self.recovery.expire(now, self.bytes_in_flight()) {
            None => {}
            Some(Expiry::GiveUp) => self.stop(Status::RetriesExceeded, queue),
            Some(Expiry::Resend) => {
                self.window
                    .silence(self.next - self.unacknowledged, self.sent_end);
                self.resend(queue);
            }
        }
        while !self.stopped {
            while !self.recovery.is_paused() && self.send_next(now, queue, wire).is_some() {}
            let repeats = self.must_ask && self.ask_late(wire);
            // A local request that completes can make room for more.
            if !self.complete_finished(queue) && !repeats {
                break;
            }
        }
        let deadline = self.recovery.deadline(self.bytes_in_flight());
        deadline.filter(|_| !self.stopped)
    }

    /// Asks for the acknowledgement that was left to a request which has had to wait or has failed.
    ///
    /// Says whether it has gone back, since only a repeat is left to ask with.
    fn ask_late(&mut self, wire: &mut impl Wire) -> bool {
        if wire.ask_for_acknowledgement() {
            (self.must_ask, self.unasked) = (false, 0);
            return false;
        }
        let kind = self.flight.get(self.cursor).map(|entry| entry.kind);
        let failed = matches!(kind, Some(Kind::Failed(_)));
        if failed {
            (self.must_ask, self.cautious) = (false, true);
            self.rewind();
        }
        failed
    }

    /// Counts every packet as a full one.
    #[inline]
    fn bytes_in_flight(&self) -> u64 {
        (self.next - self.unacknowledged) * u64::from(self.mtu.bytes())
    }

    /// The first sequence of `entry`, which has at least one packet.
    #[inline]
    fn start_of(&self, entry: &Entry) -> u64 {
        entry.end - u64::from(self.packets(entry.kind, entry.length))
    }

    #[inline]
    fn packets(&self, kind: Kind, length: u32) -> u32 {
        match kind {
            Kind::Data | Kind::Read => self.mtu.packets(length),
            Kind::Atomic | Kind::Confirmed => 1,
            Kind::Local | Kind::Failed(_) => 0,
        }
    }

    /// The sequence after the piece of `entry` that holds `sequence`.
    #[inline]
    fn piece_end(&self, entry: &Entry, sequence: u64) -> u64 {
        self.pieces
            .end(self.start_of(entry), sequence)
            .min(entry.end)
    }

    /// The sequence after the responses to ask for next. `None` if that must wait.
    #[inline]
    fn asking_end(&mut self, entry: &Entry) -> Option<u64> {
        let (oldest, window) = (self.unacknowledged, self.window.packets());
        self.pieces.fit(window, oldest, self.sent_end);
        let mut end = self.piece_end(entry, self.next);
        if self.next == oldest {
            self.reads = 0;
        }
        // Once a response has shown that the peer has a request, a part can be asked for again.
        if !self.pieces.begins(self.start_of(entry), self.next) {
            // One part at a time, since rxe forgets all that lies before the last.
            if self.next != oldest {
                return None;
            }
            end = end.min(oldest + u64::from(window));
        }
        let kept = self.early.first().filter(|&kept| kept > self.next);
        (self.reads < self.max_reads).then_some(kept.map_or(end, |kept| end.min(kept)))
    }

    /// Adds the next request to the flight, if it may start.
    #[inline(always)]
    fn start(
        &mut self,
        request: Result<&Request, &Status>,
        queue: &mut impl SendQueue,
    ) -> Option<Entry> {
        let (kind, length) = match request {
            Err(status) => (Kind::Failed(*status), 0),
            Ok(request) => {
                let fenced = request.flags.contains(SendFlags::FENCE);
                let kind = match &request.operation {
                    Operation::Local(_) if fenced && !self.is_idle() => return None,
                    Operation::Local(operation) => queue
                        .execute(operation)
                        .map_or_else(Kind::Failed, |()| Kind::Local),
                    _ if fenced && self.reads > 0 => return None,
                    operation => Kind::of(operation),
                };
                (kind, request.length)
            }
        };
        self.assigned_end += u64::from(self.packets(kind, length));
        let entry = Entry {
            end: self.assigned_end,
            length,
            kind,
        };
        self.flight.push(entry);
        Some(entry)
    }

    /// The number of packets that may be in flight.
    #[inline(always)]
    fn allowance(&self) -> u32 {
        if self.cautious {
            1
        } else {
            self.window.packets()
        }
    }

    /// Sends what it can of the request at the cursor. `Some` if that was all of it.
    #[inline(always)]
    fn send_next(
        &mut self,
        now: u64,
        queue: &mut impl SendQueue,
        wire: &mut impl Wire,
    ) -> Option<()> {
        let started = self.flight.get(self.cursor);
        match started.map(|entry| entry.kind) {
            None if self.flight.is_full() => return None,
            Some(Kind::Failed(_)) => return None,
            Some(Kind::Local) => return self.advance_cursor(),
            Some(_) if self.next >= self.unacknowledged + u64::from(self.allowance()) => {
                return None
            }
            _ => {}
        }
        let request = queue.request(self.cursor)?;
        let entry = match started {
            Some(entry) => entry,
            None => self.start(request.as_ref(), queue)?,
        };
        let sent = match (entry.kind, &request) {
            (Kind::Failed(_), _) => return None,
            (Kind::Local, _) => Ok(true),
            (_, Err(status)) => Err(*status),
            // A user may have rewritten the request since it started.
            (kind, Ok(request))
                if started.is_some()
                    && (Kind::of(&request.operation), request.length) != (kind, entry.length) =>
            {
                Err(Status::LocalOperation)
            }
            (_, Ok(request)) => self.send_request(now, &entry, request, queue, wire),
        };
        match sent {
            Ok(true) => return self.advance_cursor(),
            Ok(false) => {}
            Err(status) => self.flight.fail(self.cursor, status),
        }
        None
    }

    #[inline(always)]
    fn advance_cursor(&mut self) -> Option<()> {
        self.cursor += 1;
        Some(())
    }

    #[inline(always)]
    fn send_request(
        &mut self,
        now: u64,
        entry: &Entry,
        request: &Request,
        queue: &mut impl SendQueue,
        wire: &mut impl Wire,
    ) -> Result<bool, Status> {
        if self.trains.is_plain(self.next) {
            wire.send_plainly();
        }
        let (start, window) = (self.start_of(entry), self.allowance());
        let limit = self.unacknowledged + u64::from(window);
        while self.next < entry.end {
            if self.next >= limit {
                return Ok(false);
            }
            let index = (self.next - start) as u32;
            let mut answered = true;
            let end = match Segment::of(request, index, self.mtu, self.peer, self.next) {
                Some(mut segment) => {
                    // Twice in a window, so that one that has just shrunk still holds a request.
                    let quiet = (window / 2).saturating_sub(self.unasked + 1);
                    answered =
                        quiet == 0 || (segment.last && !queue.is_in_no_hurry(self.cursor, request));
                    segment.header.ack_request = answered;
                    let most = quiet.min((limit - self.next) as u32);
                    let sent = segment.send((self.cursor, request), most, queue, wire)?;
                    (sent != 0).then_some(self.next + u64::from(sent))
                }
                None => self.ask(entry, request, index, queue, wire)?,
            };
            let Some(end) = end else {
                return Ok(false);
            };
            let repeat = self.next < self.sent_end;
            let timed = answered && !(repeat && self.cautious);
            self.recovery.sent(now, timed.then_some(self.next), repeat);
            self.unasked = if answered {
                0
            } else {
                self.unasked + (end - self.next) as u32
            };
            self.must_ask = !answered && (self.must_ask || end == entry.end);
            self.next = end;
            self.sent_end = self.sent_end.max(end);
        }
        Ok(true)
    }

    /// Sends a packet that needs a response of its own, and returns the sequence after that.
    #[inline(never)]
    fn ask(
        &mut self,
        entry: &Entry,
        request: &Request,
        index: u32,
        queue: &mut impl SendQueue,
        wire: &mut impl Wire,
    ) -> Result<Option<u64>, Status> {
        let Some(end) = self.asking_end(entry) else {
            return Ok(None);
        };
        let length = request.length;
        let (body, data_length) = match request.operation {
            Operation::Read(source) => {
                let (offset, length) = self.mtu.cut(length, index, (end - self.next) as u32);
                let start = source.advance(offset);
                (Body::Read(Range { start, length }), 0)
            }
            Operation::Atomic(target, atomic) => (Body::Atomic(target, atomic), 0),
            Operation::AtomicWrite(start) => (Body::AtomicWrite(Range { start, length }), length),
            Operation::Flush(start, flush) => (Body::Flush(Range { start, length }, flush), 0),
            _ => return Err(Status::LocalOperation),
        };
        let mut header = Header::new(self.peer, self.next, body);
        header.ack_request = true;
        let fill = |data: &mut [u8]| queue.gather(self.cursor, request, 0, data);
        let sent = wire
            .send_with(&header, data_length, fill)
            .or_else(Setback::or_wait)?;
        self.reads += u32::from(sent);
        Ok(sent.then_some(end))
    }

    /// Completes the oldest requests that need nothing more, and says whether there were any.
    #[inline]
    fn complete_finished(&mut self, queue: &mut impl SendQueue) -> bool {
        let before = self.flight.len();
        while let Some(entry) = self.flight.get(0).filter(|_| !self.stopped) {
            if let Kind::Failed(status) = entry.kind {
                self.stop(status, queue);
            } else if entry.end <= self.unacknowledged {
                queue.complete(entry.length);
                self.flight.pop();
                self.cursor = self.cursor.saturating_sub(1);
            } else {
                break;
            }
        }
        self.flight.len() != before
    }

    fn stop(&mut self, status: Status, queue: &mut impl SendQueue) {
        if !core::mem::replace(&mut self.stopped, true) {
            queue.fail(status);
        }
    }

    fn rewind(&mut self) {
        self.next = self.unacknowledged;
        self.cursor = 0;
        self.reads = 0;
        self.repeats_end = self.sent_end;
        self.recovery.rewound();
    }

    /// Goes back to the oldest packet, which seems lost.
    fn resend(&mut self, queue: &impl SendQueue) {
        queue.count(Counter::Retransmissions);
        self.cautious = true;
        self.rewound = Some((self.unacknowledged, 0));
        self.trains.lost(self.unacknowledged);
        self.rewind();
    }
}
