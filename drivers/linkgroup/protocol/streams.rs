// SPDX-License-Identifier: GPL-2.0

//! A group's streams: how they open and close, and whose turn it is to send.

use super::{
    channel::Source,
    frame::{concat, require, Kind, Message, Reader, Tuple},
    handshake::{Identity, Key, Proof, Purpose},
    queue::Queue,
    stream::{Event, Phase, Socket, Stream, FIRST_WINDOW},
    Cause, Millis, NoMemory, Role,
};
use crate::platform::{self, Table};

/// What a group's windows may grow by, in all.
const WINDOW_BUDGET: usize = 64 << 20;
/// What a group's closed streams may still have to send, in all.
pub(crate) const LEFTOVER_BUDGET: usize = 64 << 20;
/// A peer that provokes this many replies and takes none is not keeping to the protocol.
const MAX_URGENT: usize = 1 << 18;

/// Finds the client's end of a connection that the peer offers to move.
pub(crate) trait Directory<S> {
    /// If there is such a connection, it may move and `is_genuine` holds for it, binds it to
    /// `stream`. Also tells whether it has shut down its sending side.
    fn claim(
        &mut self,
        tuple: &Tuple,
        stream: u64,
        is_genuine: impl Fn(&Identity) -> bool,
    ) -> Option<(S, Identity, bool)>;
}

pub(super) struct Streams<S> {
    key: Key,
    table: Table<Stream<S>>,
    next_id: u64,
    last_peer_id: u64,
    /// Messages that go ahead of every stream's own queue.
    urgent: Queue<Message>,
    /// The streams that can send, in turn.
    turns: Queue<u64>,
    spare_window: usize,
    leftovers: usize,
}

impl<S: Socket> Streams<S> {
    pub(super) fn new(role: Role, key: Key) -> Self {
        Self {
            key,
            table: Table::default(),
            next_id: role.first_stream(),
            last_peer_id: 0,
            urgent: Queue::default(),
            turns: Queue::default(),
            spare_window: WINDOW_BUDGET,
            leftovers: 0,
        }
    }

    pub(super) fn get(&self, id: u64) -> Option<&Stream<S>> {
        self.table.get(&id)
    }

    pub(super) fn count(&self) -> usize {
        self.table.values().count()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.table.is_empty()
    }

    pub(super) fn send_urgent(&mut self, message: Message) -> Result<(), Cause> {
        require(self.urgent.len() < MAX_URGENT)?;
        Ok(self.urgent.push(message)?)
    }

    /// Changes a stream, and gives it a turn if it now has something to send.
    pub(super) fn update<T>(
        &mut self,
        id: u64,
        change: impl FnOnce(&mut Stream<S>) -> T,
    ) -> Result<Option<T>, NoMemory> {
        let Some(stream) = self.table.get_mut(&id) else {
            return Ok(None);
        };
        let outcome = change(stream);
        if stream.socket.is_none() && stream.is_over() {
            self.remove(id);
        } else if !stream.scheduled && stream.can_send() {
            self.turns.push(id)?;
            stream.scheduled = true;
        }
        Ok(Some(outcome))
    }

    fn remove(&mut self, id: u64) -> Option<Stream<S>> {
        let stream = self.table.remove(&id)?;
        self.spare_window += stream.window - FIRST_WINDOW;
        self.leftovers -= stream.leftover.map_or(0, |(_, cost)| cost);
        Some(stream)
    }

    fn release(&mut self, id: u64) {
        if let Some(stream) = self.remove(id) {
            stream.notify(Event::Released);
        }
    }

    pub(super) fn next_id(&self) -> u64 {
        self.next_id
    }

    pub(super) fn offer(&mut self, socket: S, identity: &Identity) -> Result<(), Cause> {
        let id = self.next_id;
        self.next_id += 2;
        let phase = Phase::Offered(identity.prove(&self.key, Purpose::Accept, id));
        let proof = identity.prove(&self.key, Purpose::Offer, id);
        let body: [u8; Tuple::LEN + 32] = concat(&[&identity.tuple.encode(), &proof.0]);
        platform::insert(&mut self.table, id, Stream::new(id, socket, phase))?;
        self.send_urgent(Message::with_body(Kind::Offer, id, &body)?)
    }

    fn answer(&mut self, offer: &Message, directory: &mut impl Directory<S>) -> Result<(), Cause> {
        let id = offer.subject;
        require(id > self.last_peer_id && id % 2 != self.next_id % 2)?;
        self.last_peer_id = id;
        let mut body = Reader(offer.bytes());
        let (tuple, proof) = (body.tuple()?, Proof(body.take()?));
        let is_genuine = |known: &Identity| known.prove(&self.key, Purpose::Offer, id) == proof;
        let Some((socket, identity, finished)) = directory.claim(&tuple, id, is_genuine) else {
            return self.send_urgent(Message::new(Kind::Refuse, id, 0));
        };
        let stream = Stream::new(id, socket, Phase::Accepted);
        platform::insert(&mut self.table, id, stream)?;
        let proof = identity.prove(&self.key, Purpose::Accept, id);
        self.send_urgent(Message::with_body(Kind::Accept, id, &proof.0)?)?;
        if finished {
            self.update(id, Stream::finish)?.transpose()?;
        }
        Ok(())
    }

    pub(super) fn receive(
        &mut self,
        message: Message,
        directory: &mut impl Directory<S>,
    ) -> Result<(), Cause> {
        let id = message.subject;
        if message.kind == Kind::Offer {
            return self.answer(&message, directory);
        }
        // The peer may have sent this before it heard of a close or a reset.
        let Some(stream) = self.get(id).filter(|stream| !stream.is_over()) else {
            return Ok(());
        };
        match (stream.phase, message.kind) {
            (Phase::Offered(_), Kind::Refuse) => self.release(id),
            (Phase::Offered(expected), kind) => {
                let proof = Proof(Reader(message.bytes()).take()?);
                require(kind == Kind::Accept && proof == expected)?;
                self.send_urgent(Message::new(Kind::Confirm, id, 0))?;
                self.update(id, Stream::open)?.transpose()?;
            }
            (_, Kind::Data) if stream.socket.is_none() => self.reset(id)?,
            _ => {
                self.update(id, |stream| stream.receive(message))?
                    .transpose()?;
            }
        }
        Ok(())
    }

    pub(super) fn consume(&mut self, id: u64, bytes: usize) -> Result<(), Cause> {
        let stream = self.table.get_mut(&id);
        let grant = stream.and_then(|stream| stream.consume(bytes, &mut self.spare_window));
        grant.map_or(Ok(()), |grant| self.send_urgent(grant))
    }

    pub(super) fn reset(&mut self, id: u64) -> Result<(), Cause> {
        if self.get(id).is_some_and(|stream| !stream.is_over()) {
            self.update(id, Stream::mark_reset)?;
            self.send_urgent(Message::new(Kind::Reset, id, 0))?;
        }
        Ok(())
    }

    /// What is unsent may stay until `deadline`. As on TCP, leaving bytes unread is a reset.
    pub(super) fn close(&mut self, id: u64, deadline: Millis) -> Result<(), Cause> {
        let Some(stream) = self.table.get_mut(&id) else {
            return Ok(());
        };
        if stream.is_over() {
            self.remove(id);
            return Ok(());
        }
        let cost = stream.close()?;
        stream.leftover = Some((deadline, cost));
        self.leftovers += cost;
        if stream.unread_bytes() > 0 || self.leftovers > LEFTOVER_BUDGET {
            return self.reset(id);
        }
        self.update(id, |_| ())?;
        Ok(())
    }

    /// Calls `visit` for each stream, which it may remove.
    fn for_each(&mut self, mut visit: impl FnMut(&mut Self, u64)) {
        let mut next = Some(0);
        while let Some((id, _)) = next.and_then(|from| platform::entry_from(&self.table, from)) {
            visit(self, id);
            next = id.checked_add(1);
        }
    }

    pub(super) fn expire_leftovers(&mut self, now: Millis) -> Result<(), Cause> {
        let mut outcome = Ok(());
        if self.leftovers > 0 {
            self.for_each(|streams, id| {
                let leftover = streams.get(id).and_then(|stream| stream.leftover);
                if leftover.is_some_and(|(deadline, _)| now >= deadline) {
                    outcome = outcome.and(streams.reset(id));
                }
            });
        }
        outcome
    }

    /// The group is over. A stream that was only offered leaves its connection on TCP.
    pub(super) fn abandon(&mut self) {
        self.urgent = Queue::default();
        self.turns = Queue::default();
        self.for_each(|streams, id| match streams.table.get_mut(&id) {
            Some(stream) if stream.socket.is_some() && !stream.is_offered() => stream.mark_reset(),
            _ => streams.release(id),
        });
    }
}

impl<S: Socket> Source for Streams<S> {
    fn is_dry(&self) -> bool {
        self.urgent.is_empty() && self.turns.is_empty()
    }

    fn next_message(&mut self) -> Result<Option<Message>, NoMemory> {
        if let Some(message) = self.urgent.pop() {
            return Ok(Some(message));
        }
        while let Some(id) = self.turns.pop() {
            let message = self.update(id, |stream| {
                stream.scheduled = false;
                stream.next_message()
            })?;
            if let Some(message) = message.flatten() {
                if message.kind == Kind::Close {
                    self.remove(id);
                }
                return Ok(Some(message));
            }
        }
        Ok(None)
    }
}
