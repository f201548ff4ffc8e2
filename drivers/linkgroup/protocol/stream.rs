// SPDX-License-Identifier: GPL-2.0

//! The part of one TCP connection that travels on a group.
//!
//! Each direction leaves TCP at a sequence number that its sender declares. A TCP FIN could
//! overtake that declaration, so an end switches only once its peer has promised to wait for it.

use super::{
    frame::{require, Kind, Message, MAX_BODY},
    handshake::Proof,
    queue::Queue,
    Cause, Millis, NoMemory,
};
use crate::platform::Payload;

/// What each `Data` message counts for beyond its bytes, so that tiny ones cannot fill memory.
pub(crate) const OVERHEAD: usize = 128;
pub(crate) const FIRST_WINDOW: usize = 4 * (MAX_BODY + OVERHEAD);
pub(crate) const MAX_WINDOW: usize = 16 * FIRST_WINDOW;
/// How much a stream queues before its writer must wait.
pub(crate) const SEND_LIMIT: usize = 512 * 1024;

/// The TCP socket whose bytes a stream carries.
pub(crate) trait Socket {
    fn notify(&self, event: Event);

    /// The next sequence number that TCP would send, unless a writer is at work just now.
    fn switch_point(&self) -> Option<u32>;
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Event {
    Readable,
    Writable,
    /// A direction has ended or changed its way.
    Changed,
    Reset,
    /// The offer came to nothing. The stream is gone, and TCP is as it was.
    Released,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Phase {
    /// Waiting for an `Accept` with this proof. Until then the peer has no say.
    Offered(Proof),
    /// Waiting for `Confirm`.
    Accepted,
    Open,
}

/// Where the peer's bytes come from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Incoming {
    /// From TCP, to its end.
    Tcp,
    /// From TCP so far, but its FIN means nothing yet.
    Undecided,
    /// From TCP up to this sequence number, and then from the stream.
    SwitchedAt(u32),
}

/// Where this end's bytes go.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Outgoing {
    Tcp,
    /// The next writer should switch.
    MaySwitch,
    Switched,
}

/// Why a stream takes no bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum WriteError {
    Full,
    Broken,
    NoMemory,
}

pub(crate) struct Stream<S> {
    id: u64,
    /// `None` once the program has closed it.
    pub(super) socket: Option<S>,
    pub(super) phase: Phase,
    reset: bool,
    peer_closed: bool,
    /// Whether it is in the group's queue of streams with something to send.
    pub(super) scheduled: bool,
    /// For a closed stream: when it gives up, and how much it had left at the close.
    pub(super) leftover: Option<(Millis, usize)>,

    switched: bool,
    finished: bool,
    unsent: Queue<Message>,
    unsent_cost: usize,
    credit: usize,

    switched_at: Option<u32>,
    ended: bool,
    unread: Queue<Payload>,
    /// How much of the first of `unread` has been read.
    offset: usize,
    unread_bytes: usize,
    pub(super) window: usize,
    /// The credit that the peer holds.
    allowance: usize,
    /// The credit that reading has freed, and the peer has not been given yet.
    freed: usize,
}

fn cost(message: &Message) -> usize {
    message
        .body
        .as_ref()
        .map_or(0, |body| body.len() + OVERHEAD)
}

impl<S: Socket> Stream<S> {
    pub(super) fn new(id: u64, socket: S, phase: Phase) -> Self {
        Self {
            id,
            socket: Some(socket),
            phase,
            reset: false,
            peer_closed: false,
            scheduled: false,
            leftover: None,
            switched: false,
            finished: false,
            unsent: Queue::default(),
            unsent_cost: 0,
            credit: FIRST_WINDOW,
            switched_at: None,
            ended: false,
            unread: Queue::default(),
            offset: 0,
            unread_bytes: 0,
            window: FIRST_WINDOW,
            allowance: FIRST_WINDOW,
            freed: 0,
        }
    }

    pub(crate) fn incoming(&self) -> Incoming {
        match self.switched_at {
            Some(sequence) => Incoming::SwitchedAt(sequence),
            None if self.ended || self.is_offered() => Incoming::Tcp,
            None => Incoming::Undecided,
        }
    }

    pub(crate) fn outgoing(&self) -> Outgoing {
        if self.switched {
            Outgoing::Switched
        } else if self.phase == Phase::Open && !self.finished && !self.is_over() {
            Outgoing::MaySwitch
        } else {
            Outgoing::Tcp
        }
    }

    pub(crate) fn is_offered(&self) -> bool {
        matches!(self.phase, Phase::Offered(_))
    }

    pub(crate) fn is_reset(&self) -> bool {
        self.reset
    }

    /// Whether the peer has sent its last byte.
    pub(crate) fn has_ended(&self) -> bool {
        self.ended
    }

    /// Whether the peer has forgotten the stream, so that there is nothing more to tell it.
    pub(super) fn is_over(&self) -> bool {
        self.reset || self.peer_closed
    }

    pub(crate) fn unread_bytes(&self) -> usize {
        self.unread_bytes
    }

    /// Whether the peer can send no more until some is read.
    pub(crate) fn is_crowded(&self) -> bool {
        self.unread_bytes > 0 && self.allowance < MAX_BODY + OVERHEAD
    }

    pub(crate) fn unsent_bytes(&self) -> usize {
        let messages = (0..self.unsent.len()).filter_map(|index| self.unsent.get(index));
        messages.map(|message| message.bytes().len()).sum()
    }

    pub(crate) fn is_writable(&self) -> bool {
        self.unsent_cost <= SEND_LIMIT / 2
    }

    /// How many whole frames may be written now: at least one.
    pub(crate) fn check_room(&self) -> Result<usize, WriteError> {
        if self.reset || self.finished || !self.switched {
            Err(WriteError::Broken)
        } else if self.unsent_cost >= SEND_LIMIT {
            Err(WriteError::Full)
        } else if self.peer_closed {
            Ok(1)
        } else {
            Ok((SEND_LIMIT - self.unsent_cost).div_ceil(MAX_BODY + OVERHEAD))
        }
    }

    /// The buffer that holds the unread byte at `position`, and that byte's place in it.
    pub(crate) fn peek(&self, position: usize) -> Option<(Payload, usize)> {
        let mut position = position + self.offset;
        for payload in (0..).map_while(|index| self.unread.get(index)) {
            match position.checked_sub(payload.len()) {
                Some(rest) => position = rest,
                None => return Some((payload.clone(), position)),
            }
        }
        None
    }

    pub(super) fn notify(&self, event: Event) {
        if let Some(socket) = &self.socket {
            socket.notify(event);
        }
    }

    fn queue(&mut self, kind: Kind, value: u32) -> Result<(), NoMemory> {
        self.unsent.push(Message::new(kind, self.id, value))
    }

    pub(super) fn switch(&mut self, sequence: u32) -> Result<(), NoMemory> {
        if self.outgoing() == Outgoing::MaySwitch {
            self.queue(Kind::Switch, sequence)?;
            self.switched = true;
        }
        Ok(())
    }

    /// The peer now waits for this end's decision, so it may switch.
    pub(super) fn open(&mut self) -> Result<(), NoMemory> {
        self.phase = Phase::Open;
        if let Some(sequence) = self.socket.as_ref().and_then(Socket::switch_point) {
            self.switch(sequence)?;
        }
        self.notify(Event::Changed);
        Ok(())
    }

    pub(super) fn write(&mut self, payload: Payload) -> Result<(), WriteError> {
        self.check_room()?;
        if self.peer_closed {
            // As on TCP, the first write to a closed peer succeeds and the next one fails.
            self.finished = true;
            return Ok(());
        }
        let message = Message {
            body: Some(payload),
            ..Message::new(Kind::Data, self.id, 0)
        };
        let cost = cost(&message);
        self.unsent.push(message).or(Err(WriteError::NoMemory))?;
        self.unsent_cost += cost;
        Ok(())
    }

    pub(super) fn finish(&mut self) -> Result<(), NoMemory> {
        if !self.finished && !self.is_over() {
            self.queue(Kind::Fin, 0)?;
        }
        self.finished = true;
        Ok(())
    }

    /// Lets go of the socket. Returns the cost of what is left to send.
    pub(super) fn close(&mut self) -> Result<usize, NoMemory> {
        self.socket = None;
        self.queue(Kind::Close, 0)?;
        Ok(self.unsent_cost)
    }

    /// Drops what is unsent. What has arrived can still be read.
    pub(super) fn mark_reset(&mut self) {
        if !self.is_over() {
            self.reset = true;
            self.discard_unsent();
            self.notify(Event::Reset);
        }
    }

    fn discard_unsent(&mut self) {
        self.unsent = Queue::default();
        self.unsent_cost = 0;
    }

    pub(super) fn can_send(&self) -> bool {
        let next = self.unsent.get(0);
        next.is_some_and(|message| cost(message) <= self.credit)
    }

    pub(super) fn next_message(&mut self) -> Option<Message> {
        let message = self.can_send().then(|| self.unsent.pop())??;
        let was_writable = self.is_writable();
        self.credit -= cost(&message);
        self.unsent_cost -= cost(&message);
        if !was_writable && self.is_writable() {
            self.notify(Event::Writable);
        }
        Some(message)
    }

    /// Marks bytes as read. Returns a `Window` message when one is due. The window of a stream
    /// that is being read doubles, as far as `spare` allows.
    pub(super) fn consume(&mut self, bytes: usize, spare: &mut usize) -> Option<Message> {
        let bytes = bytes.min(self.unread_bytes);
        self.unread_bytes -= bytes;
        self.offset += bytes;
        while let Some(len) = self.unread.get(0).map(|payload| payload.len()) {
            let Some(rest) = self.offset.checked_sub(len) else {
                break;
            };
            self.offset = rest;
            self.freed += len + OVERHEAD;
            self.unread.pop();
        }
        if self.freed < self.window / 4 || self.ended || self.reset {
            return None;
        }
        let growth = self.window.min(MAX_WINDOW - self.window).min(*spare);
        *spare -= growth;
        self.window += growth;
        let grant = core::mem::take(&mut self.freed) + growth;
        self.allowance += grant;
        Some(Message::new(Kind::Window, self.id, grant as u32))
    }

    /// Handles a message from a peer that has proved itself.
    pub(super) fn receive(&mut self, message: Message) -> Result<(), Cause> {
        match message.kind {
            Kind::Confirm => {
                require(self.phase == Phase::Accepted)?;
                self.open()?;
            }
            Kind::Switch => {
                require(self.phase == Phase::Open && self.incoming() == Incoming::Undecided)?;
                self.switched_at = Some(message.value);
                self.notify(Event::Changed);
            }
            Kind::Data => {
                let (cost, len) = (cost(&message), message.bytes().len());
                require(self.switched_at.is_some() && !self.ended)?;
                require(len > 0 && cost <= self.allowance)?;
                self.unread
                    .push(message.body.ok_or(Cause::ProtocolError)?)?;
                self.allowance -= cost;
                self.unread_bytes += len;
                self.notify(Event::Readable);
            }
            Kind::Window => {
                require(message.value as usize <= MAX_WINDOW - self.credit)?;
                self.credit += message.value as usize;
            }
            Kind::Fin => {
                self.ended = true;
                self.notify(Event::Changed);
            }
            Kind::Close => {
                // Bytes that now have no reader count as the one write that succeeds.
                self.finished |= self.unsent_cost > 0;
                (self.ended, self.peer_closed) = (true, true);
                self.discard_unsent();
                self.notify(Event::Changed);
            }
            Kind::Reset => self.mark_reset(),
            _ => return Err(Cause::ProtocolError),
        }
        Ok(())
    }
}
