// SPDX-License-Identifier: GPL-2.0

//! One end of a link group: the engine's whole interface.
//!
//! Every method that changes something only notes what there is to send. Call
//! [`Group::transmit`] afterwards, and [`Group::handle_timeout`] at [`Group::deadline`].

use super::{
    channel::Channel,
    frame::{Addresses, Kind, Message},
    handshake::{Identity, Key},
    link::Wire,
    stream::{Socket, Stream, WriteError},
    streams::{Directory, Streams},
    Cause, Millis, NoMemory, Role,
};
use crate::platform::Payload;

/// How long a group lives without a stream.
pub(crate) const IDLE_LIMIT: Millis = 10 * 60 * 1000;

pub(crate) struct Group<W, S> {
    channel: Channel<W>,
    streams: Streams<S>,
    /// How long the group waits without a link. A closed stream has twice that to finish.
    pub(crate) patience: Millis,
    endpoints: Option<Addresses>,
    peer_endpoints: Option<Addresses>,
    peer_has_news: bool,
    suspended_at: Option<Millis>,
    used_at: Millis,
    swept_at: Millis,
    ended: Option<Cause>,
}

impl<W: Wire, S: Socket> Group<W, S> {
    const SWEEP_INTERVAL: Millis = 1000;

    pub(crate) fn new(
        role: Role,
        key: Key,
        patience: Millis,
        now: Millis,
    ) -> Result<Self, NoMemory> {
        Ok(Self {
            channel: Channel::new()?,
            streams: Streams::new(role, key),
            patience,
            endpoints: None,
            peer_endpoints: None,
            peer_has_news: false,
            suspended_at: Some(now),
            used_at: now,
            swept_at: now,
            ended: None,
        })
    }

    pub(crate) fn channel(&self) -> &Channel<W> {
        &self.channel
    }

    pub(crate) fn stream(&self, id: u64) -> Option<&Stream<S>> {
        self.streams.get(id)
    }

    pub(crate) fn stream_count(&self) -> usize {
        self.streams.count()
    }

    /// The addresses that the peer says it has, once it has said so.
    pub(crate) fn peer_endpoints(&self) -> Option<Addresses> {
        self.peer_endpoints
    }

    /// Whether the peer has sent its endpoints since the last call.
    pub(crate) fn take_news(&mut self) -> bool {
        core::mem::take(&mut self.peer_has_news)
    }

    pub(crate) fn is_up(&self) -> bool {
        self.ended.is_none() && self.suspended_at.is_none()
    }

    pub(crate) fn ended(&self) -> Option<Cause> {
        self.ended
    }

    /// Ends the group for good, and resets its streams.
    pub(crate) fn end(&mut self, cause: Cause, now: Millis) {
        self.channel.close(*self.ended.get_or_insert(cause), now);
        self.streams.abandon();
    }

    /// Runs a step whose failure leaves the two ends out of step, and so ends the group.
    fn attempt(&mut self, now: Millis, step: impl FnOnce(&mut Self) -> Result<(), Cause>) {
        if let Err(cause) = step(self) {
            self.end(cause, now);
        }
    }

    fn tell(&mut self, message: Result<Message, NoMemory>, now: Millis) {
        self.attempt(now, |group| group.streams.send_urgent(message?));
    }

    /// Adds a link that has passed the handshake.
    pub(crate) fn add_link(&mut self, id: u32, wire: W, now: Millis) {
        match self.ended {
            Some(cause) => wire.retire(cause),
            None => {
                self.channel.add_link(id, wire, now);
                self.suspended_at = None;
            }
        }
    }

    pub(crate) fn remove_link(&mut self, id: u32, cause: Cause, now: Millis) {
        if !self.channel.remove_link(id, cause) {
            return;
        }
        if self.channel.links().next().is_none() {
            self.suspended_at = Some(now);
        }
        if cause != Cause::ClosedByPeer {
            // The peer's own port may be fine, and it should not have to wait for a stall.
            self.tell(Ok(Message::new(Kind::LinkDown, id.into(), 0)), now);
        }
    }

    /// Takes a link out of use at both ends, or puts it back. Returns false if there is none.
    pub(crate) fn drain_link(&mut self, id: u32, drained: bool, now: Millis) -> bool {
        let Some(link) = self.channel.link_mut(id) else {
            return false;
        };
        link.drained = drained;
        let message = Message::new(Kind::LinkDrain, id.into(), drained.into());
        self.tell(Ok(message), now);
        true
    }

    /// Tells the peer this host's endpoints, if they have changed.
    pub(crate) fn advertise(&mut self, endpoints: Addresses, now: Millis) {
        if self.endpoints.replace(endpoints) != Some(endpoints) {
            self.tell(endpoints.to_message(), now);
        }
    }

    pub(crate) fn handle_frame(
        &mut self,
        link: u32,
        head: &[u8],
        body: Option<Payload>,
        directory: &mut impl Directory<S>,
        now: Millis,
    ) {
        self.attempt(now, |group| {
            group.channel.receive(link, head, body, now)?;
            while let Some(message) = group.channel.next_message() {
                group.deliver(message, directory, now)?;
            }
            Ok(())
        });
    }

    fn deliver(
        &mut self,
        message: Message,
        directory: &mut impl Directory<S>,
        now: Millis,
    ) -> Result<(), Cause> {
        let link = u32::try_from(message.subject).or(Err(Cause::ProtocolError));
        match message.kind {
            Kind::Endpoints => {
                self.peer_endpoints = Some(Addresses::decode(message.bytes())?);
                self.peer_has_news = true;
            }
            Kind::LinkDown => self.remove_link(link?, Cause::ClosedByPeer, now),
            Kind::LinkDrain => {
                if let Some(link) = self.channel.link_mut(link?) {
                    link.drained = message.value != 0;
                }
            }
            _ => self.streams.receive(message, directory)?,
        }
        Ok(())
    }

    pub(crate) fn handle_timeout(&mut self, now: Millis) {
        self.channel.mark_stalled_links(now);
        while let Some(id) = self.channel.silent_link(now) {
            self.remove_link(id, Cause::TimedOut, now);
        }
        if self.gives_up_at().is_some_and(|at| now >= at) {
            self.end(Cause::TimedOut, now);
        }
        if now >= self.swept_at + Self::SWEEP_INTERVAL {
            self.swept_at = now;
            self.attempt(now, |group| group.streams.expire_leftovers(now));
            if !self.streams.is_empty() {
                self.used_at = now;
            } else if now >= self.used_at + IDLE_LIMIT {
                self.end(Cause::Idle, now);
            }
        }
    }

    fn gives_up_at(&self) -> Option<Millis> {
        Some(self.suspended_at? + self.patience)
    }

    pub(crate) fn deadline(&self) -> Option<Millis> {
        let timer = self.channel.deadline().or(self.gives_up_at())?;
        let deadline = timer.min(self.swept_at + Self::SWEEP_INTERVAL);
        self.ended.is_none().then_some(deadline)
    }

    pub(crate) fn transmit(&mut self, now: Millis) {
        self.attempt(now, |group| {
            Ok(group.channel.transmit(now, &mut group.streams)?)
        });
    }

    /// The id of the stream that the next [`Self::offer`] makes.
    pub(crate) fn next_stream(&self) -> u64 {
        self.streams.next_id()
    }

    /// Offers to move a connection that this host accepted. The group must not have ended.
    pub(crate) fn offer(&mut self, socket: S, identity: &Identity, now: Millis) {
        self.used_at = now;
        self.attempt(now, |group| group.streams.offer(socket, identity));
    }

    /// Declares that this end's bytes from TCP's `sequence` on travel on the stream.
    pub(crate) fn switch(&mut self, id: u64, sequence: u32, now: Millis) {
        self.update(id, now, |stream| stream.switch(sequence));
    }

    /// Ends this end's direction, whether it is on TCP or on the stream.
    pub(crate) fn finish(&mut self, id: u64, now: Millis) {
        self.update(id, now, Stream::finish);
    }

    fn update(
        &mut self,
        id: u64,
        now: Millis,
        change: impl FnOnce(&mut Stream<S>) -> Result<(), NoMemory>,
    ) {
        self.attempt(now, |group| {
            Ok(group.streams.update(id, change)?.unwrap_or(Ok(()))?)
        });
    }

    /// Queues between 1 and `MAX_BODY` bytes.
    pub(crate) fn write(&mut self, id: u64, bytes: Payload, now: Millis) -> Result<(), WriteError> {
        let mut outcome = Err(WriteError::Broken);
        self.update(id, now, |stream| {
            outcome = stream.write(bytes);
            Ok(())
        });
        outcome
    }

    /// Marks bytes as read, which lets the peer send more.
    pub(crate) fn consume(&mut self, id: u64, bytes: usize, now: Millis) {
        self.attempt(now, |group| group.streams.consume(id, bytes));
    }

    pub(crate) fn reset(&mut self, id: u64, now: Millis) {
        self.attempt(now, |group| group.streams.reset(id));
    }

    /// The program has closed the socket. What it wrote is still delivered, or the peer is reset.
    pub(crate) fn close(&mut self, id: u64, now: Millis) {
        self.used_at = now;
        let deadline = now + 2 * self.patience;
        self.attempt(now, |group| group.streams.close(id, deadline));
    }
}
