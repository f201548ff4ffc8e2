// SPDX-License-Identifier: GPL-2.0

//! The one thread of a host that makes and destroys links.
//!
//! It alone owns their ids and QPs, so each is torn down once, and never from its own callback. It
//! takes no lock that a program can hold for long, so removing a device waits for no program.

use crate::{
    group::Group,
    host::Host,
    link::Link,
    paths::Path,
    platform::{self, NANOS_PER_MILLI},
    protocol::{
        channel::MAX_LINKS,
        handshake::{Attempt, Hello, PORT},
        Millis, Role,
    },
    uapi::Cause,
};
use core::time::Duration;
use ferrule_kapi::{
    consumer::{CmId, Connection},
    crypto::random_bytes,
    task,
};
use kernel::{
    new_mutex,
    prelude::*,
    sync::{
        atomic::{Acquire, Full, Relaxed},
        Arc, Mutex,
    },
    time::{delay::fsleep, Delta},
};

/// Between rounds, and between rounds while something is missing.
const INTERVAL: Millis = 1000;
const EAGER_INTERVAL: Millis = 100;
const RESOLVE_TIMEOUT: Duration = Duration::from_secs(2);
/// How many strangers' links may wait to prove themselves, and for how long.
const MAX_HALF_JOINED: usize = 16;
const JOIN_TIMEOUT: Millis = 10_000;
/// Lets a `Goodbye` leave before its QP is flushed.
const GOODBYE_GRACE: Delta = Delta::from_millis(50);

enum Stage {
    Address(CmId<Link>),
    Route(CmId<Link>),
    Connected(#[expect(dead_code, reason = "it is kept for its drop")] Connection<Link>),
}

struct Owned {
    link: Arc<Link>,
    /// `None` after a step has failed.
    stage: Option<Stage>,
    join_by: Millis,
}

impl Owned {
    fn advance(&mut self) -> Result {
        self.stage = match self.stage.take() {
            Some(Stage::Address(mut id)) if self.link.has_address.load(Acquire) => {
                id.resolve_route(RESOLVE_TIMEOUT)?;
                Some(Stage::Route(id))
            }
            Some(Stage::Route(id))
                if self.link.role == Role::Listener || self.link.has_route.load(Acquire) =>
            {
                Some(Stage::Connected(self.link.connect(id)?))
            }
            unchanged => unchanged,
        };
        Ok(())
    }

    fn destroy(&mut self) {
        self.link.leave_group();
        self.stage = None;
        // It may have been joining meanwhile. Its callbacks have finished now.
        self.link.leave_group();
    }
}

#[derive(Default)]
struct Links {
    owned: KVec<Owned>,
    swept_at: Millis,
}

#[pin_data]
pub(crate) struct Keeper {
    pub(crate) host: Arc<Host>,
    #[pin]
    links: Mutex<Links>,
}

fn cause_of(error: Error) -> Cause {
    match error {
        ENODEV | EADDRNOTAVAIL => Cause::DeviceRemoved,
        ENETDOWN => Cause::PortDown,
        ENOMEM => Cause::NoMemory,
        _ => Cause::Unreachable,
    }
}

impl Keeper {
    pub(crate) fn start(host: Arc<Host>) -> Result<Arc<Self>> {
        let keeper = pin_init!(Self {
            host,
            links <- new_mutex!(Links::default()),
        });
        let keeper = Arc::pin_init(keeper, GFP_KERNEL)?;
        keeper.host.keeper.open(keeper.clone());
        keeper.host.keeper.schedule();
        Ok(keeper)
    }

    pub(crate) fn stop(&self) {
        self.host.keeper.close();
        self.host.stop_listening();
        self.stop_groups(|_| true);
        for mut owned in self.links.lock().owned.drain_all() {
            owned.link.fail(Cause::Removed);
            owned.destroy();
        }
        // A link may have founded one meanwhile.
        self.stop_groups(|_| true);
    }

    pub(crate) fn run(&self) {
        let links = &mut *self.links.lock();
        self.stop_groups(|group| group.read(|engine| engine.ended().is_some()));
        let all_listening = self.host.listen();
        self.take_requests(links);
        self.tend_links(links);
        let all_linked = self.tend_groups(links);
        self.sweep_connections(links);
        self.found_groups(links);

        let all_joined = links.owned.iter().all(|owned| owned.link.has_joined());
        let is_whole = all_listening && all_linked && all_joined;
        let pause = if is_whole { INTERVAL } else { EAGER_INTERVAL };
        self.host
            .keeper
            .schedule_at(task::now() + pause * NANOS_PER_MILLI);
    }

    fn stop_groups(&self, is_due: impl Fn(&Group) -> bool) {
        let mut any = false;
        for group in self.host.groups().filter(|group| is_due(group)) {
            group.stop();
            self.host
                .paths
                .lock()
                .forget(|path| path.group == Some(group.serial));
            any = true;
        }
        if any {
            fsleep(GOODBYE_GRACE);
        }
    }

    fn take_requests(&self, links: &mut Links) {
        while let Some(id) = self.host.take_request() {
            let is_half_joined =
                |owned: &&Owned| owned.link.role == Role::Listener && !owned.link.has_joined();
            if links.owned.iter().filter(is_half_joined).count() < MAX_HALF_JOINED {
                let owned = Owned {
                    link: id.observer().clone(),
                    stage: Some(Stage::Route(id)),
                    join_by: platform::now() + JOIN_TIMEOUT,
                };
                // Dropping the id rejects the request.
                let _ = links.owned.push(owned, GFP_KERNEL);
            }
        }
    }

    fn tend_links(&self, links: &mut Links) {
        let endpoints = self.host.settings.lock().endpoints;
        links.owned.retain(|owned| {
            let link = owned.link.clone();
            if !endpoints.contains(link.local()) {
                link.fail(Cause::Removed);
            } else if !link.has_joined() && platform::now() >= owned.join_by {
                link.fail(Cause::TimedOut);
            } else if link.ended().is_none() {
                owned
                    .advance()
                    .unwrap_or_else(|error| link.fail(cause_of(error)));
            }
            link.pool.empty();
            let Some(cause) = link.ended() else {
                return true;
            };
            owned.destroy();
            if link.role == Role::Dialler {
                self.note_end(&link, cause);
            }
            false
        });
    }

    fn note_end(&self, link: &Link, cause: Cause) {
        let has_ended = |group: &Arc<Group>| group.read(|engine| engine.ended().is_some());
        let (path, orphaned) = (link.path(), link.group().is_some_and(has_ended));
        let mut paths = self.host.paths.lock();
        if link.has_joined() {
            paths.forget(|old| (old.local, old.remote) == (path.local, path.remote));
        }
        if !orphaned {
            paths.failed(path, cause, platform::now());
        }
    }

    /// Dials every pair of endpoints that lacks a link. Returns false if a group is short of one.
    fn tend_groups(&self, links: &mut Links) -> bool {
        let settings = *self.host.settings.lock();
        let mut is_whole = true;
        for group in self.host.groups() {
            group.update(|engine, now| {
                engine.patience = settings.timeout;
                engine.advertise(settings.endpoints, now);
            });
            if group.role == Role::Listener {
                continue;
            }
            is_whole &= group.read(|engine| engine.is_up());
            for remote in group.peer_endpoints().iter() {
                for local in settings.endpoints.iter() {
                    let path = Path {
                        group: Some(group.serial),
                        local,
                        remote,
                    };
                    let members = links
                        .owned
                        .iter()
                        .filter(|owned| owned.link.path().group == path.group);
                    if members.count() < MAX_LINKS && self.lacks_link(links, path) {
                        is_whole = false;
                        if self.host.paths.lock().is_due(path, platform::now()) {
                            self.dial(links, path, Some(&group));
                        }
                    }
                }
            }
        }
        is_whole
    }

    fn lacks_link(&self, links: &Links, path: Path) -> bool {
        links
            .owned
            .iter()
            .all(|owned| owned.link.role == Role::Listener || owned.link.path() != path)
            && self.host.has_direct_route(path.local, path.remote)
    }

    fn found_groups(&self, links: &mut Links) {
        loop {
            let Some(path) = self.host.paths.lock().take_wanted(platform::now()) else {
                return;
            };
            // A link that is on its way may show that the address belongs to a known peer.
            let is_dialling = |owned: &Owned| {
                owned.link.role == Role::Dialler && owned.link.remote() == path.remote
            };
            if self.host.groups_to(path.remote).next().is_none()
                && !links.owned.iter().any(is_dialling)
                && self.host.has_direct_route(path.local, path.remote)
                && self.host.has_room_for_group(path.remote)
            {
                self.dial(links, path, None);
            }
        }
    }

    fn dial(&self, links: &mut Links, path: Path, group: Option<&Arc<Group>>) {
        let dialled = self.resolve(path, group).and_then(|id| {
            let owned = Owned {
                link: id.observer().clone(),
                stage: Some(Stage::Address(id)),
                join_by: platform::now() + self.host.paths.lock().patience(path),
            };
            Ok(links.owned.push(owned, GFP_KERNEL)?)
        });
        if let Err(error) = dialled {
            self.host
                .paths
                .lock()
                .failed(path, cause_of(error), platform::now());
        }
    }

    fn resolve(&self, path: Path, group: Option<&Arc<Group>>) -> Result<CmId<Link>> {
        let serial = self.host.next_link_serial();
        let hello = Hello {
            founding: group.is_none(),
            group: match group {
                Some(group) => group.id,
                None => u64::from_ne_bytes(random_bytes()?),
            },
            link: serial,
            nonce: random_bytes()?,
        };
        let attempt = Attempt {
            hello,
            dialler: path.local,
            listener: path.remote,
        };
        let link = Link::new(&self.host, serial, Role::Dialler, attempt, group.cloned())?;
        let remote = (path.remote, PORT).into();
        CmId::resolve(&self.host.net, path.local, remote, RESOLVE_TIMEOUT, link)
    }

    /// Looks at the connections that are still on TCP: they may be old enough, or have a group now.
    fn sweep_connections(&self, links: &mut Links) {
        let now = platform::now();
        if !self.host.new_link.xchg(false, Full) && now < links.swept_at + INTERVAL {
            return;
        }
        links.swept_at = now;
        if self.host.unsettled.xchg(false, Full) {
            for (_, connection) in self.host.connections(0) {
                if connection.reconsider(now) {
                    self.host.unsettled.store(true, Relaxed);
                }
            }
        }
    }
}
