// SPDX-License-Identifier: GPL-2.0

//! One network namespace: its settings, listeners, groups and connections.

use crate::{
    connection::Connection,
    group::Group,
    keeper::Keeper,
    link::Link,
    paths::Paths,
    platform::{self, Table},
    protocol::{
        frame::Addresses,
        handshake::{Attempt, Hello, Key, Rejection, PORT},
        Millis, Role,
    },
};
use core::net::IpAddr;
use ferrule_kapi::{
    consumer::{CmId, DeviceName, Event, Gatekeeper, Listener, Observer, Request},
    genl::Family,
    inet::{Net, Route},
    task::{Context, Task},
};
use kernel::{
    new_mutex,
    prelude::*,
    sync::{
        aref::ARef,
        atomic::{Atomic, Full, Relaxed},
        Arc, Mutex,
    },
};

const MAX_GROUPS: usize = 256;
const MAX_GROUPS_PER_ADDRESS: usize = 8;
/// A connection's key is its client's port and then a serial number of this many bits.
const SERIAL_BITS: u32 = 47;

#[derive(Clone, Copy)]
pub(crate) struct Settings {
    pub(crate) endpoints: Addresses,
    pub(crate) key: Option<Key>,
    /// How long connections wait with no link.
    pub(crate) timeout: Millis,
    /// How many bytes a connection carries before it is worth moving.
    pub(crate) move_after: u64,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            endpoints: Addresses::default(),
            key: None,
            timeout: 30_000,
            move_after: 4096,
        }
    }
}

impl Settings {
    fn are_default(&self) -> bool {
        let default = Self::default();
        (self.endpoints, self.timeout, self.move_after)
            == (default.endpoints, default.timeout, default.move_after)
            && self.key.is_none()
    }
}

struct Endpoint {
    address: IpAddr,
    interface: Option<u32>,
    listener: Listener<Host>,
}

#[pin_data]
pub(crate) struct Host {
    pub(crate) net: ARef<Net>,
    pub(crate) family: Arc<Family>,
    #[pin]
    pub(crate) settings: Mutex<Settings>,
    #[pin]
    pub(crate) paths: Mutex<Paths>,
    #[pin]
    pub(crate) keeper: Task<Keeper>,
    /// The endpoints that have a working device just now.
    #[pin]
    listening: Mutex<KVec<Endpoint>>,
    #[pin]
    groups: Mutex<Table<Arc<Group>>>,
    #[pin]
    connections: Mutex<Table<Arc<Connection>>>,
    /// Whether a connection may be waiting to move.
    pub(crate) unsettled: Atomic<bool>,
    /// Whether a link has joined since such connections were last looked at.
    pub(crate) new_link: Atomic<bool>,
    link_serial: Atomic<u32>,
    connection_serial: Atomic<u64>,
    leases: Atomic<usize>,
}

/// Keeps a host running, for a socket or a netlink request.
pub(crate) struct Lease(Arc<Host>);

impl Lease {
    pub(crate) fn new(host: Arc<Host>) -> Self {
        host.leases.fetch_add(1, Full);
        Self(host)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.0.leases.fetch_sub(1, Full);
    }
}

impl core::ops::Deref for Lease {
    type Target = Arc<Host>;

    fn deref(&self) -> &Arc<Host> {
        &self.0
    }
}

/// Walks a table from a key on, holding its lock only between entries.
pub(crate) struct Walk<'a, T> {
    table: &'a Mutex<Table<Arc<T>>>,
    from: u64,
}

impl<T> Iterator for Walk<'_, T> {
    type Item = (u64, Arc<T>);

    fn next(&mut self) -> Option<Self::Item> {
        let table = self.table.lock();
        let (key, entry) = platform::entry_from(&table, self.from)?;
        self.from = key + 1;
        Some((key, entry.clone()))
    }
}

impl Host {
    pub(crate) fn new(net: ARef<Net>, family: Arc<Family>) -> Result<Arc<Self>> {
        let host = pin_init!(Self {
            net,
            family,
            settings <- new_mutex!(Settings::default()),
            paths <- new_mutex!(Paths::default()),
            keeper <- Task::new(Context::Thread, Keeper::run),
            listening <- new_mutex!(KVec::new()),
            groups <- new_mutex!(Table::new()),
            connections <- new_mutex!(Table::new()),
            unsettled: Atomic::new(false),
            new_link: Atomic::new(false),
            link_serial: Atomic::new(1),
            connection_serial: Atomic::new(0),
            leases: Atomic::new(0),
        });
        Arc::pin_init(host, GFP_KERNEL)
    }

    pub(crate) fn is_abandoned(&self) -> bool {
        self.leases.load(Relaxed) == 0
            && (!self.net.is_in_use() || self.settings.lock().are_default())
    }

    pub(crate) fn next_link_serial(&self) -> u32 {
        self.link_serial.fetch_add(1, Relaxed)
    }

    /// Whether a link between the two addresses would leave by the local one's own interface.
    pub(crate) fn has_direct_route(&self, local: IpAddr, remote: IpAddr) -> bool {
        self.net.route(local, remote) == Some(Route::Direct)
    }

    /// Listens on each endpoint that has a device. Returns false if one has none.
    pub(crate) fn listen(self: &Arc<Self>) -> bool {
        let mut listening = self.listening.lock();
        let endpoints = self.settings.lock().endpoints;
        listening.retain(|endpoint| {
            endpoints.contains(endpoint.address)
                && endpoint.listener.check_port().is_ok()
                && endpoint.interface == self.net.interface_of(endpoint.address)
        });
        for address in endpoints.iter() {
            if listening.iter().all(|endpoint| endpoint.address != address) {
                let interface = self.net.interface_of(address);
                if let Ok(listener) = Listener::new(&self.net, (address, PORT).into(), self.clone())
                {
                    // After a failure, the next round tries again.
                    let _ = listening.push(
                        Endpoint {
                            address,
                            interface,
                            listener,
                        },
                        GFP_KERNEL,
                    );
                }
            }
        }
        listening.len() == endpoints.iter().count()
    }

    pub(crate) fn stop_listening(&self) {
        self.settings.lock().endpoints = Addresses::default();
        self.listening.lock().clear();
    }

    pub(crate) fn device_of(&self, address: IpAddr) -> Option<DeviceName> {
        let listening = self.listening.lock();
        let endpoint = listening
            .iter()
            .find(|endpoint| endpoint.address == address)?;
        Some(endpoint.listener.device_name())
    }

    pub(crate) fn take_request(&self) -> Option<CmId<Link>> {
        let listening = self.listening.lock();
        listening
            .iter()
            .find_map(|endpoint| endpoint.listener.take_request())
    }

    /// The groups, oldest first.
    pub(crate) fn groups(&self) -> impl Iterator<Item = Arc<Group>> + '_ {
        Walk {
            table: &self.groups,
            from: 0,
        }
        .map(|(_, group)| group)
    }

    pub(crate) fn add_group(&self, group: Arc<Group>) -> Result {
        Ok(platform::insert(
            &mut self.groups.lock(),
            group.serial.into(),
            group,
        )?)
    }

    pub(crate) fn remove_group(&self, group: &Group) {
        let removed = self.groups.lock().remove(&group.serial.into());
        drop(removed);
    }

    /// The groups whose peer has proved that it has `remote`.
    pub(crate) fn groups_to(&self, remote: IpAddr) -> impl Iterator<Item = Arc<Group>> + '_ {
        self.groups().filter(move |group| group.reaches(remote))
    }

    pub(crate) fn has_room_for_group(&self, remote: IpAddr) -> bool {
        self.groups().count() < MAX_GROUPS
            && self.groups_to(remote).count() < MAX_GROUPS_PER_ADDRESS
    }

    /// The connections with their keys, from the key `first` on.
    pub(crate) fn connections(&self, first: u64) -> Walk<'_, Connection> {
        Walk {
            table: &self.connections,
            from: first,
        }
    }

    pub(crate) fn connections_from_port(
        &self,
        port: u16,
    ) -> impl Iterator<Item = Arc<Connection>> + '_ {
        self.connections(u64::from(port) << SERIAL_BITS)
            .take_while(move |(key, _)| key >> SERIAL_BITS == u64::from(port))
            .map(|(_, connection)| connection)
    }

    /// Returns the connection's key.
    pub(crate) fn add_connection(
        &self,
        connection: Arc<Connection>,
        client_port: u16,
    ) -> Result<u64> {
        let serial = self.connection_serial.fetch_add(1, Relaxed) % (1 << SERIAL_BITS);
        let key = (u64::from(client_port) << SERIAL_BITS) | serial;
        platform::insert(&mut self.connections.lock(), key, connection)?;
        self.unsettled.store(true, Relaxed);
        Ok(key)
    }

    pub(crate) fn remove_connection(&self, key: u64) {
        let removed = self.connections.lock().remove(&key);
        drop(removed);
    }

    fn check(self: &Arc<Self>, request: &Request<'_>) -> Result<Arc<Link>, Rejection> {
        let hello = Hello::decode(request.data).or(Err(Rejection::Refused))?;
        let is_named = |group: &Arc<Group>| group.role == Role::Listener && group.id == hello.group;
        let group = self.groups().find(is_named);
        let allowed = match &group {
            None if hello.founding => self.has_room_for_group(request.remote),
            None => return Err(Rejection::UnknownGroup),
            Some(group) => !hello.founding && group.peer_endpoints().contains(request.remote),
        };
        if !allowed || !self.has_direct_route(request.local, request.remote) {
            return Err(Rejection::Refused);
        }
        let attempt = Attempt {
            hello,
            dialler: request.remote,
            listener: request.local,
        };
        Link::new(
            self,
            self.next_link_serial(),
            Role::Listener,
            attempt,
            group,
        )
        .or(Err(Rejection::Refused))
    }
}

impl Observer for Host {
    fn event(self: &Arc<Self>, _: Event<'_>) {
        self.keeper.schedule();
    }
}

impl Gatekeeper for Host {
    type Admitted = Link;

    fn admit(self: &Arc<Self>, request: &Request<'_>) -> Result<Arc<Link>, [u8; 8]> {
        self.check(request).map_err(Rejection::encode)
    }
}
