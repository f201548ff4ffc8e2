// SPDX-License-Identifier: GPL-2.0

//! A group in the kernel: the engine under a lock, with its timer.

use crate::{
    connection::{Binding, Connection},
    host::Host,
    link::{Link, Wire},
    netlink,
    platform::{self, Payload, NANOS_PER_MILLI},
    protocol::{
        self,
        channel::MAX_LINKS,
        frame::{Addresses, Tuple},
        handshake::{Identity, Key},
        streams::Directory,
        Millis, Role,
    },
    uapi::{Cause, State},
};
use core::net::IpAddr;
use ferrule_kapi::task::{Context, Task};
use kernel::{
    new_mutex,
    prelude::*,
    sync::{Arc, Mutex},
};

pub(crate) type Engine = protocol::group::Group<Wire, Arc<Connection>>;

struct Inner {
    engine: Engine,
    /// The remote addresses that links have come up on. Unlike the endpoints that the peer names,
    /// these are known to be its own.
    proved: Addresses,
    timer_at: Millis,
    announced: State,
}

#[pin_data]
pub(crate) struct Group {
    /// What users call it.
    pub(crate) serial: u32,
    /// What the peer calls it.
    pub(crate) id: u64,
    pub(crate) role: Role,
    pub(crate) key: Key,
    /// The remote address of the first contact.
    pub(crate) remote: IpAddr,
    host: Arc<Host>,
    #[pin]
    inner: Mutex<Inner>,
    #[pin]
    timer: Task<Self>,
}

pub(crate) fn state_of(engine: &Engine) -> State {
    match engine.ended() {
        Some(_) => State::Down,
        None if engine.is_up() => State::Up,
        None => State::Suspended,
    }
}

impl Group {
    /// Makes the group that `link` founds. It does nothing until it is started.
    pub(crate) fn new(host: &Arc<Host>, link: &Link, key: Key) -> Result<Arc<Self>> {
        let timeout = host.settings.lock().timeout;
        let inner = Inner {
            engine: Engine::new(link.role, key, timeout, platform::now())?,
            proved: Addresses::default(),
            timer_at: Millis::MAX,
            announced: State::Suspended,
        };
        let group = pin_init!(Self {
            serial: link.serial,
            id: link.attempt.hello.group,
            role: link.role,
            key,
            remote: link.remote(),
            host: host.clone(),
            inner <- new_mutex!(inner),
            timer <- Task::new(Context::Thread, Self::expire),
        });
        Arc::pin_init(group, GFP_KERNEL)
    }

    pub(crate) fn start(self: &Arc<Self>) -> Result {
        self.timer.open(self.clone());
        self.host
            .add_group(self.clone())
            .inspect_err(|_| self.timer.close())
    }

    /// Ends it, if it has not ended, and takes it off its host.
    pub(crate) fn stop(&self) {
        self.update(|engine, now| engine.end(Cause::Removed, now));
        self.timer.close();
        self.host.remove_group(self);
    }

    pub(crate) fn read<T>(&self, look: impl FnOnce(&Engine) -> T) -> T {
        look(&self.inner.lock().engine)
    }

    /// Changes the engine, and then does what it asks for.
    pub(crate) fn update<T>(&self, change: impl FnOnce(&mut Engine, Millis) -> T) -> T {
        self.update_inner(|inner, now| change(&mut inner.engine, now))
    }

    fn update_inner<T>(&self, change: impl FnOnce(&mut Inner, Millis) -> T) -> T {
        let mut guard = self.inner.lock();
        let inner = &mut *guard;
        let now = platform::now();
        let outcome = change(inner, now);
        inner.engine.transmit(now);

        // A timer that is early does no harm, so it is never put back.
        if let Some(deadline) = inner.engine.deadline().filter(|at| *at < inner.timer_at) {
            inner.timer_at = deadline;
            self.timer.schedule_at(deadline * NANOS_PER_MILLI);
        }
        let state = state_of(&inner.engine);
        let changed = core::mem::replace(&mut inner.announced, state) != state;
        if changed {
            netlink::announce_group(&self.host, self, &inner.engine);
        }
        if inner.engine.take_news() || changed {
            self.host.keeper.schedule();
        }

        // A post to a software device does all the work of sending, so it comes after the lock.
        let mut unflushed = [const { None }; MAX_LINKS];
        let links = inner.engine.channel().links();
        let mut count = 0;
        for link in links.filter_map(|link| link.wire.take_unflushed()) {
            unflushed[count] = Some(link);
            count += 1;
        }
        drop(guard);
        for link in unflushed[..count].iter().flatten() {
            link.flush();
        }
        outcome
    }

    fn expire(&self) {
        self.update_inner(|inner, now| {
            inner.timer_at = Millis::MAX;
            inner.engine.handle_timeout(now);
        });
    }

    /// Adds a link that has passed the handshake. `first` runs before anything is sent on it.
    pub(crate) fn add_link(&self, link: &Link, wire: Wire, first: impl FnOnce(&mut Wire)) {
        let endpoints = self.host.settings.lock().endpoints;
        self.update_inner(|Inner { engine, proved, .. }, now| {
            // The dialler makes a second link on one path only if it has lost the first.
            let same_path =
                |old: &Link| (old.local(), old.remote()) == (link.local(), link.remote());
            let old = engine
                .channel()
                .links()
                .find(|old| same_path(&old.wire.link));
            if let Some(id) = old.map(|old| old.id) {
                engine.remove_link(id, Cause::ClosedByPeer, now);
            }
            let mut wire = wire;
            first(&mut wire);
            proved.insert(link.remote());
            engine.add_link(link.attempt.hello.link, wire, now);
            engine.advertise(endpoints, now);
        });
    }

    pub(crate) fn remove_link(&self, link: &Link, cause: Cause) {
        let id = link.attempt.hello.link;
        self.update(|engine, now| {
            // A stranger chooses its link's id, and may have chosen a member's.
            let member = engine.channel().link(id);
            if member.is_some_and(|member| member.wire.link.serial == link.serial) {
                engine.remove_link(id, cause, now);
            }
        });
    }

    pub(crate) fn handle_frame(self: &Arc<Self>, link: u32, head: &[u8], body: Option<Payload>) {
        self.update_inner(|Inner { engine, proved, .. }, now| {
            let mut clients = Clients {
                group: self,
                proved,
            };
            engine.handle_frame(link, head, body, &mut clients, now);
        });
    }

    /// Whether it lives, and its peer has proved that it has `address`.
    pub(crate) fn reaches(&self, address: IpAddr) -> bool {
        let inner = self.inner.lock();
        inner.engine.ended().is_none() && inner.proved.contains(address)
    }

    /// The addresses that links may have at the far end.
    pub(crate) fn peer_endpoints(&self) -> Addresses {
        let inner = self.inner.lock();
        inner.engine.peer_endpoints().unwrap_or(inner.proved)
    }
}

/// The connections that this host has made, as one group's peer may claim them.
struct Clients<'a> {
    group: &'a Arc<Group>,
    proved: &'a Addresses,
}

impl Directory<Arc<Connection>> for Clients<'_> {
    fn claim(
        &mut self,
        tuple: &Tuple,
        stream: u64,
        is_genuine: impl Fn(&Identity) -> bool,
    ) -> Option<(Arc<Connection>, Identity, bool)> {
        if !self.proved.contains(tuple.server.ip()) {
            return None;
        }
        let mut candidates = self.group.host.connections_from_port(tuple.client.port());
        candidates.find_map(|connection| {
            let identity = connection.identity_as_client(tuple).filter(&is_genuine)?;
            let group = self.group.clone();
            let finished = connection.bind(Binding { group, stream })?;
            Some((connection, identity, finished))
        })
    }
}
