// SPDX-License-Identifier: GPL-2.0

//! One attempt at a link, as its callbacks see it. The keeper owns its QP.

use crate::{
    group::Group,
    host::Host,
    netlink,
    paths::Path,
    platform::Payload,
    protocol::{
        self,
        frame::{self, Counters, HEAD_LEN, MAX_BODY},
        handshake::{Agreement, Attempt, Key, Rejection},
        link::{Wire as _, DEPTH},
        Role,
    },
    uapi::{Cause, State},
};
use core::{cell::Cell, net::IpAddr};
use ferrule_kapi::{
    consumer::{
        CmId, Connection, DeviceName, Event, Observer, Pool, Receiver, Sender, Shape, WhenIdle,
    },
    crypto::random_bytes,
};
use kernel::{
    prelude::*,
    sync::{
        atomic::{Acquire, Atomic, Relaxed, Release},
        Arc, SetOnce,
    },
};

/// One receive more than the credits, for `Join`.
const SHAPE: Shape = Shape {
    receives: DEPTH + 1,
    head_len: HEAD_LEN as u16,
    max_body: MAX_BODY as u32,
};
/// 268 ms. The engine notices a silent link by itself, so the QP can afford to be patient.
const ACK_TIMEOUT: u8 = 16;

pub(crate) struct Link {
    /// What users call it.
    pub(crate) serial: u32,
    pub(crate) role: Role,
    pub(crate) attempt: Attempt,
    host: Arc<Host>,
    /// The group's key, or the pre-shared one if the link founds the group.
    key: Key,
    group: SetOnce<Arc<Group>>,
    queue: SetOnce<(Sender, DeviceName)>,
    /// Receive buffers that the streams have finished with. The keeper empties it now and then.
    pub(crate) pool: Arc<Pool>,
    /// What the listener expects of the first frame.
    agreement: SetOnce<Agreement>,
    pub(crate) has_address: Atomic<bool>,
    pub(crate) has_route: Atomic<bool>,
    joined: Atomic<bool>,
    ended: SetOnce<Cause>,
}

impl Link {
    pub(crate) fn new(
        host: &Arc<Host>,
        serial: u32,
        role: Role,
        attempt: Attempt,
        group: Option<Arc<Group>>,
    ) -> Result<Arc<Self>> {
        let shared_key = host.settings.lock().key.unwrap_or_default();
        let link = Self {
            serial,
            role,
            attempt,
            host: host.clone(),
            key: group.as_ref().map_or(shared_key, |group| group.key),
            group: SetOnce::new(),
            queue: SetOnce::new(),
            pool: Pool::new(WhenIdle::Keep, GFP_KERNEL)?,
            agreement: SetOnce::new(),
            has_address: Atomic::new(false),
            has_route: Atomic::new(false),
            joined: Atomic::new(false),
            ended: SetOnce::new(),
        };
        if let Some(group) = group {
            link.group.populate(group);
        }
        Ok(Arc::new(link, GFP_KERNEL)?)
    }

    fn addresses(&self) -> (IpAddr, IpAddr) {
        match self.role {
            Role::Dialler => (self.attempt.dialler, self.attempt.listener),
            Role::Listener => (self.attempt.listener, self.attempt.dialler),
        }
    }

    pub(crate) fn local(&self) -> IpAddr {
        self.addresses().0
    }

    pub(crate) fn remote(&self) -> IpAddr {
        self.addresses().1
    }

    pub(crate) fn path(&self) -> Path {
        Path {
            group: self.group().map(|group| group.serial),
            local: self.local(),
            remote: self.remote(),
        }
    }

    pub(crate) fn group(&self) -> Option<&Arc<Group>> {
        self.group.as_ref()
    }

    pub(crate) fn device(&self) -> Option<&CStr> {
        self.queue.as_ref().map(|(_, device)| device.as_c_str())
    }

    pub(crate) fn has_joined(&self) -> bool {
        self.joined.load(Acquire)
    }

    pub(crate) fn ended(&self) -> Option<Cause> {
        self.ended.copy()
    }

    /// Builds the queues, and sends the request or the reply.
    pub(crate) fn connect(&self, mut id: CmId<Self>) -> Result<Connection<Self>> {
        id.set_ack_timeout(ACK_TIMEOUT)?;
        let mut connection = Connection::new(id, SHAPE)?;
        self.queue
            .populate((connection.sender(), connection.id().device_name()));
        match self.role {
            Role::Dialler => connection.connect(&self.attempt.hello.encode())?,
            Role::Listener => {
                let (agreement, reply) = self.attempt.welcome(&self.key, &random_bytes()?);
                self.agreement.populate(agreement);
                connection.accept(&reply)?;
            }
        }
        Ok(connection)
    }

    /// Leaves the link for the keeper to destroy. It takes no lock, so the engine may call it.
    fn condemn(&self, cause: Cause) -> bool {
        let is_first = self.ended.populate(cause);
        self.host.keeper.schedule();
        is_first
    }

    /// Posts the frames that the engine has queued.
    pub(crate) fn flush(&self) {
        let queue = self.queue.as_ref();
        if queue.is_some_and(|(sender, _)| sender.flush().is_err()) {
            self.condemn(Cause::TransportError);
        }
    }

    /// Fails over at once, without waiting for the keeper.
    pub(crate) fn fail(&self, cause: Cause) {
        if self.condemn(cause) {
            self.leave_group();
        }
    }

    pub(crate) fn leave_group(&self) {
        if let (Some(group), Some(cause)) = (self.group(), self.ended()) {
            group.remove_link(self, cause);
        }
    }

    fn join(self: &Arc<Self>, agreement: &Agreement) -> Result<(), Cause> {
        let (sender, _) = self.queue.as_ref().ok_or(Cause::ProtocolError)?;
        let proof = agreement.join()?;
        if self.attempt.hello.founding {
            let group =
                Group::new(&self.host, self, agreement.group_key).or(Err(Cause::NoMemory))?;
            self.group.populate(group.clone());
            group.start().or(Err(Cause::NoMemory))?;
        }
        let wire = Wire {
            link: self.clone(),
            sender: sender.clone(),
            room: Cell::new(0),
            has_queued: Cell::new(false),
        };
        let group = self.group().ok_or(Cause::ProtocolError)?;
        group.add_link(self, wire, |wire| {
            if self.role == Role::Dialler {
                wire.send(
                    &frame::encode(&proof, Counters::default()),
                    proof.body.as_ref(),
                );
            }
            self.joined.store(true, Release);
            netlink::announce_link(&self.host, self, State::Up);
        });
        self.host.new_link.store(true, Relaxed);
        self.host.keeper.schedule();
        Ok(())
    }

    fn rejected(&self, data: &[u8]) -> Cause {
        match (Rejection::decode(data), self.group()) {
            (Some(Rejection::UnknownGroup), Some(group)) => {
                // While another link works, it is only the address that has changed hands.
                group.update(|engine, now| {
                    if !engine.is_up() {
                        engine.end(Cause::PeerRestarted, now);
                    }
                });
                Cause::PeerRestarted
            }
            (Some(_), _) => Cause::Refused,
            (None, _) => Cause::Unreachable,
        }
    }

    fn handle_event(self: &Arc<Self>, event: Event<'_>) -> Result<(), Cause> {
        let reached = |stage: &Atomic<bool>| {
            stage.store(true, Release);
            self.host.keeper.schedule();
            Ok(())
        };
        match event {
            Event::AddressResolved => reached(&self.has_address),
            Event::RouteResolved => reached(&self.has_route),
            Event::Established(reply) if self.role == Role::Dialler && self.ended().is_none() => {
                self.join(&self.attempt.check_welcome(&self.key, reply)?)
            }
            Event::Established(_) | Event::Requested => Ok(()),
            Event::Rejected(data) => Err(self.rejected(data)),
            Event::Unreachable => Err(Cause::Unreachable),
            Event::Disconnected => Err(Cause::ClosedByPeer),
            Event::Failed => Err(Cause::TransportError),
            Event::PortDown => Err(Cause::PortDown),
            Event::DeviceRemoved => Err(Cause::DeviceRemoved),
        }
    }

    fn handle_frame(self: &Arc<Self>, head: &[u8], body: &mut KVec<u8>) -> Result<(), Cause> {
        if self.role == Role::Listener && !self.has_joined() {
            let agreement = self.agreement.as_ref().ok_or(Cause::ProtocolError)?;
            agreement.check_join(head, body)?;
            return self.join(agreement);
        }
        // A well-filled buffer is kept as it is. Keeping a nearly empty one would pin much more
        // memory than the window counts.
        let body = match body.len() {
            0 => None,
            len if len > MAX_BODY / 2 => {
                let mut buffer = self.pool.lend();
                core::mem::swap(&mut buffer.bytes, body);
                Some(Payload::new(buffer)?)
            }
            _ => Some(Payload::copy_of(body)?),
        };
        let group = self.group().ok_or(Cause::ProtocolError)?;
        group.handle_frame(self.attempt.hello.link, head, body);
        Ok(())
    }
}

impl Observer for Link {
    fn event(self: &Arc<Self>, event: Event<'_>) {
        if let Err(cause) = self.handle_event(event) {
            self.fail(cause);
        }
    }
}

impl Receiver for Link {
    fn received(self: &Arc<Self>, head: &[u8], body: &mut KVec<u8>) {
        if self.ended().is_none() {
            if let Err(cause) = self.handle_frame(head, body) {
                self.fail(cause);
            }
        }
    }

    fn sent(&self) {
        if let Some(group) = self.group() {
            group.update(|_, _| ());
        }
    }
}

/// The engine's handle on a link that has joined.
pub(crate) struct Wire {
    pub(crate) link: Arc<Link>,
    sender: Sender,
    /// The send queue has at least this many free entries.
    room: Cell<usize>,
    has_queued: Cell<bool>,
}

impl Wire {
    /// Its link, if frames have been queued since the last call. The caller must flush that.
    pub(crate) fn take_unflushed(&self) -> Option<Arc<Link>> {
        self.has_queued.take().then(|| self.link.clone())
    }
}

impl protocol::link::Wire for Wire {
    fn has_room(&self) -> bool {
        if self.room.get() == 0 {
            self.room.set(self.sender.room());
        }
        self.room.get() > 0
    }

    fn send(&mut self, head: &[u8; HEAD_LEN], body: Option<&Payload>) {
        // Nothing may follow a frame that was not queued, or the credits would be miscounted.
        if self.link.ended().is_some() {
            return;
        }
        self.room.set(self.room.get().saturating_sub(1));
        self.has_queued.set(true);
        if self.sender.queue(head, body.map(|body| &body.0)).is_err() {
            self.link.condemn(Cause::TransportError);
        }
    }

    fn retire(self, cause: Cause) {
        if self.has_queued.get() {
            self.link.flush();
        }
        self.link.condemn(cause);
        netlink::announce_link(&self.link.host, &self.link, State::Down);
    }
}
