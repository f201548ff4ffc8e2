// SPDX-License-Identifier: GPL-2.0

//! A TCP connection that has opted in: whether it may move, and when.
//!
//! Moving costs a few messages, so a connection stays on TCP until it has carried some bytes or
//! lived for a while. Then the client sees to it that there is a group, and the server offers.

use crate::{
    group::Group,
    host::Lease,
    paths::Path,
    platform,
    protocol::{
        frame::Tuple,
        handshake::Identity,
        stream::{self, Event, Incoming, Outgoing},
        Millis,
    },
    uapi::Status,
};
use core::net::SocketAddr;
use ferrule_kapi::{
    consumer::Pool,
    inet::Route,
    tcp::{Inspection, Sock},
};
use kernel::{
    new_mutex,
    prelude::*,
    sync::{aref::ARef, atomic::Relaxed, Arc, Mutex, SetOnce},
};

/// A connection this old moves however little it has carried.
const MATURITY: Millis = 1000;
/// A client may be too busy to answer an offer, so refusals count only after this age.
const REFUSALS_COUNT_AFTER: Millis = 3000;
const MAX_REFUSALS: usize = 3;

#[derive(Clone)]
pub(crate) struct Binding {
    pub(crate) group: Arc<Group>,
    pub(crate) stream: u64,
}

/// The bytes that the program has sent and received each way.
#[derive(Clone, Copy, Default)]
pub(crate) struct Traffic {
    pub(crate) tcp_sent: u64,
    pub(crate) tcp_received: u64,
    pub(crate) rdma_sent: u64,
    pub(crate) rdma_received: u64,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Ends {
    pub(crate) local: SocketAddr,
    pub(crate) remote: SocketAddr,
    is_client: bool,
}

impl Ends {
    fn tuple(&self) -> Tuple {
        let (client, server) = self.order(self.local, self.remote);
        Tuple { client, server }
    }

    /// Turns this end's and the peer's into the client's and the server's.
    fn order<T>(&self, ours: T, theirs: T) -> (T, T) {
        match self.is_client {
            true => (ours, theirs),
            false => (theirs, ours),
        }
    }
}

#[derive(Default)]
pub(crate) struct Progress {
    /// Its key in the host's table, and its addresses. Without them it is plain TCP.
    tracked: Option<(u64, Ends)>,
    pub(crate) binding: Option<Binding>,
    /// What last kept it on TCP.
    obstacle: Option<Status>,
    /// Whether it will stay there for good.
    settled: bool,
    inspection: Option<Inspection>,
    born_at: Millis,
    /// The count of bytes on TCP at which it next tries to move. `None` before the first try.
    next_try: Option<u64>,
    move_after: u64,
    offers: usize,
    refusals: usize,
    pub(crate) traffic: Traffic,
    pub(crate) read_shut: bool,
    pub(crate) write_shut: bool,
}

impl Progress {
    /// Whether TCP can be left to itself, since the connection can never have a stream.
    pub(crate) fn is_plain(&self) -> bool {
        self.settled || self.tracked.is_none()
    }

    fn is_waiting(&self) -> bool {
        !self.is_plain() && self.binding.is_none()
    }
}

/// A copy of what the socket calls need to know about a stream.
#[derive(Clone, Copy)]
pub(crate) struct View {
    pub(crate) incoming: Incoming,
    pub(crate) outgoing: Outgoing,
    pub(crate) reset: bool,
    pub(crate) ended: bool,
    pub(crate) unread: usize,
    pub(crate) crowded: bool,
    pub(crate) writable: bool,
}

impl Binding {
    pub(crate) fn view(&self) -> Option<View> {
        self.group.read(|engine| {
            engine.stream(self.stream).map(|stream| View {
                incoming: stream.incoming(),
                outgoing: stream.outgoing(),
                reset: stream.is_reset(),
                ended: stream.has_ended(),
                unread: stream.unread_bytes(),
                crowded: stream.is_crowded(),
                writable: stream.is_writable(),
            })
        })
    }

    pub(crate) fn reset(&self) {
        self.group
            .update(|engine, now| engine.reset(self.stream, now));
    }
}

#[pin_data]
pub(crate) struct Connection {
    pub(crate) host: Lease,
    pub(crate) sock: ARef<Sock>,
    /// For large writes. It is not shared, so that its memory stays charged to its program.
    pub(crate) pool: SetOnce<Arc<Pool>>,
    /// Each is held for one step that does not wait for the peer.
    #[pin]
    pub(crate) reader: Mutex<()>,
    #[pin]
    pub(crate) writer: Mutex<()>,
    #[pin]
    pub(crate) progress: Mutex<Progress>,
}

impl Connection {
    pub(crate) fn new(host: Lease, sock: &Sock) -> Result<Arc<Self>> {
        let connection = pin_init!(Self {
            host,
            sock: sock.into(),
            pool: SetOnce::new(),
            reader <- new_mutex!(()),
            writer <- new_mutex!(()),
            progress <- new_mutex!(Progress::default()),
        });
        Arc::pin_init(connection, kernel::alloc::flags::GFP_KERNEL_ACCOUNT)
    }

    pub(crate) fn binding(&self) -> Option<Binding> {
        self.progress.lock().binding.clone()
    }

    /// Enters it in the host's table, under the addresses that it has now.
    pub(crate) fn track(self: &Arc<Self>, is_client: bool) {
        let (local, remote) = self.sock.addresses();
        let ends = Ends {
            local,
            remote,
            is_client,
        };
        let mut progress = self.progress.lock();
        let is_known = progress.tracked.is_some_and(|(_, known)| known == ends);
        if is_known || remote.port() == 0 || progress.binding.is_some() {
            return;
        }
        if let Some((key, _)) = progress.tracked {
            self.host.remove_connection(key);
        }
        let key = self
            .host
            .add_connection(self.clone(), ends.tuple().client.port());
        *progress = Progress {
            tracked: key.ok().map(|key| (key, ends)),
            obstacle: progress.obstacle.filter(|_| progress.settled),
            settled: progress.settled,
            born_at: platform::now(),
            move_after: self.host.settings.lock().move_after,
            ..Progress::default()
        };
        drop(progress);
        self.count(|_| ());
    }

    /// Takes it out of the table for good. Returns its stream, which the caller must close.
    pub(crate) fn untrack(&self) -> Option<Binding> {
        let mut progress = self.progress.lock();
        if let Some((key, _)) = progress.tracked.take() {
            self.host.remove_connection(key);
        }
        (progress.obstacle, progress.settled) = (Some(Status::Unsupported), true);
        progress.binding.take()
    }

    /// Counts traffic, and tries to move if that makes it worthwhile.
    pub(crate) fn count(self: &Arc<Self>, add: impl FnOnce(&mut Traffic)) {
        let mut progress = self.progress.lock();
        add(&mut progress.traffic);
        let bytes = progress.traffic.tcp_sent + progress.traffic.tcp_received;
        if progress.is_waiting() && bytes >= progress.next_try.unwrap_or(progress.move_after) {
            progress.next_try = Some(2 * bytes + 1);
            drop(progress);
            self.try_to_move();
        }
    }

    /// Tries to move if it is due. Returns whether it is worth looking at again.
    pub(crate) fn reconsider(self: &Arc<Self>, now: Millis) -> bool {
        let progress = self.progress.lock();
        let is_due = progress.next_try.is_some() || now >= progress.born_at + MATURITY;
        let is_waiting = progress.is_waiting();
        drop(progress);
        if is_waiting && is_due {
            self.try_to_move();
        }
        is_waiting
    }

    /// Returns its identity if it may move, and otherwise notes why not.
    fn examine(&self) -> Option<(Ends, Identity)> {
        let mut progress = self.progress.lock();
        let (_, ends) = progress.tracked.filter(|_| progress.is_waiting())?;
        progress.inspection = self.sock.inspect().or(progress.inspection);
        let inspection = progress.inspection?;
        let lasting = match inspection.route {
            Route::Loopback => Some(Status::Loopback),
            Route::Indirect => Some(Status::Tunnel),
            Route::Ipsec => Some(Status::Ipsec),
            Route::Direct if inspection.signed => Some(Status::Signed),
            Route::Direct => self.sock.wants_zerocopy().then_some(Status::Unsupported),
        };
        let is_endpoint = self
            .host
            .settings
            .lock()
            .endpoints
            .contains(ends.local.ip());
        if let Some(obstacle) = lasting.or((!is_endpoint).then_some(Status::NoEndpoint)) {
            (progress.obstacle, progress.settled) = (Some(obstacle), lasting.is_some());
            return None;
        }
        let first_sent = inspection
            .first_acknowledged
            .wrapping_add(ends.is_client.into());
        let (client_start, server_start) = ends.order(first_sent, inspection.first_received);
        let tuple = ends.tuple();
        Some((
            ends,
            Identity {
                tuple,
                client_start,
                server_start,
            },
        ))
    }

    pub(crate) fn identity_as_client(&self, tuple: &Tuple) -> Option<Identity> {
        let (_, ends) = self.progress.lock().tracked?;
        (ends.is_client && ends.tuple() == *tuple)
            .then(|| self.examine())?
            .map(|(_, identity)| identity)
    }

    /// Gives it a stream, if it still wants one. Returns whether its sending side is shut down.
    pub(crate) fn bind(&self, binding: Binding) -> Option<bool> {
        let mut progress = self.progress.lock();
        progress.is_waiting().then(|| {
            progress.binding = Some(binding);
            progress.write_shut
        })
    }

    fn try_to_move(self: &Arc<Self>) {
        let Some((ends, identity)) = self.examine() else {
            return;
        };
        let (local, remote) = (ends.local.ip(), ends.remote.ip());
        let obstacle = if !ends.is_client {
            self.offer(&identity)
        } else if self.host.groups_to(remote).next().is_some() {
            Status::NotOffered
        } else {
            let path = Path {
                group: None,
                local,
                remote,
            };
            let (obstacle, wake) = self.host.paths.lock().want(path, platform::now());
            if wake {
                self.host.keeper.schedule();
            }
            obstacle
        };
        let mut progress = self.progress.lock();
        if !progress.settled {
            progress.obstacle = Some(obstacle);
        }
    }

    /// Offers it to the newest group that reaches the client, and after a refusal to the next.
    fn offer(self: &Arc<Self>, identity: &Identity) -> Status {
        let groups = || {
            let groups = self.host.groups_to(identity.tuple.client.ip());
            groups.filter(|group| group.read(|engine| engine.is_up()))
        };
        let (count, offers) = (groups().count(), self.progress.lock().offers);
        let turn = offers.checked_rem(count);
        let Some(group) = turn.and_then(|turn| groups().nth(count - 1 - turn)) else {
            return Status::NoGroup;
        };
        group.update(|engine, now| {
            let (group, stream) = (group.clone(), engine.next_stream());
            let finished = engine.is_up().then(|| self.bind(Binding { group, stream }));
            if let Some(finished) = finished.flatten() {
                engine.offer(self.clone(), identity, now);
                if finished {
                    engine.finish(stream, now);
                }
            }
        });
        Status::PeerRefused
    }

    fn release(&self) {
        let mut progress = self.progress.lock();
        progress.binding = None;
        progress.offers += 1;
        if platform::now() >= progress.born_at + REFUSALS_COUNT_AFTER {
            progress.refusals += 1;
            progress.settled |= progress.refusals >= MAX_REFUSALS;
        }
        self.host.unsettled.store(true, Relaxed);
    }

    pub(crate) fn ends(&self) -> Option<Ends> {
        self.progress.lock().tracked.map(|(_, ends)| ends)
    }

    pub(crate) fn status(&self) -> Status {
        let Some(view) = self.binding().and_then(|binding| binding.view()) else {
            return self.progress.lock().obstacle.unwrap_or(Status::Young);
        };
        match (view.incoming, view.outgoing) {
            _ if view.reset => Status::Reset,
            (Incoming::SwitchedAt(_), _) | (_, Outgoing::Switched) => Status::Moved,
            _ => Status::Moving,
        }
    }
}

impl stream::Socket for Arc<Connection> {
    fn notify(&self, event: Event) {
        match event {
            Event::Readable => self.sock.wake_readers(),
            Event::Writable => self.sock.wake_writers(),
            Event::Changed => self.sock.wake_all(),
            Event::Reset => self.sock.report_error(ECONNRESET),
            Event::Released => self.release(),
        }
    }

    fn switch_point(&self) -> Option<u32> {
        let _writer = self.writer.try_lock()?;
        Some(self.sock.sequences().written)
    }
}
