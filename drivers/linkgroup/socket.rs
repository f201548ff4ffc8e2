// SPDX-License-Identifier: GPL-2.0

//! The socket calls of a connection, which must look like TCP's before, during and after a move.
//!
//! Nobody sleeps inside TCP while the connection can still move: TCP is called without blocking,
//! and the wait happens here, on the socket's own queue.

mod receive;
mod send;

use crate::{
    connection::{Connection, Traffic, View},
    host::Lease,
    hosts::Hosts,
    protocol::{
        channel::distance,
        frame::concat,
        stream::{Incoming, Outgoing},
    },
    uapi,
};
use ferrule_kapi::tcp::{Direction, Inbound, Outbound, Readiness, Sock, Socket, Ulp};
use kernel::{
    prelude::*,
    sync::{Arc, ArcBorrow},
};

/// Whether TCP's `sequence` has come as far as the peer's switch to the stream.
fn has_reached_switch(incoming: Incoming, sequence: u32) -> bool {
    matches!(incoming, Incoming::SwitchedAt(switch) if distance(switch, sequence).is_some())
}

impl Connection {
    fn view(&self) -> Option<View> {
        self.binding()?.view()
    }

    fn is_plain(&self) -> bool {
        self.progress.lock().is_plain()
    }

    /// Whether TCP has failed with work left to do. Once it has none, its path may as well be gone.
    fn has_lost_tcp(&self, view: &View) -> bool {
        self.sock.has_error() && {
            let tcp = self.sock.sequences();
            !has_reached_switch(view.incoming, tcp.arrived)
                || view.outgoing != Outgoing::Switched
                || tcp.acknowledged != tcp.written
        }
    }

    fn is_broken(&self, view: &View) -> bool {
        view.reset || self.has_lost_tcp(view)
    }

    /// How many bytes a read would return.
    fn available(&self, view: &View) -> usize {
        let all_arrived = has_reached_switch(view.incoming, self.sock.sequences().arrived);
        self.sock.unread() + if all_arrived { view.unread } else { 0 }
    }

    /// What the socket is ready for. It is readable with `wanted` bytes.
    fn readiness(&self, tcp: Readiness, wanted: usize) -> Readiness {
        let tcp_has_ended = tcp.has(Readiness::READ_HANGUP);
        let tcp_has_data =
            tcp.has(Readiness::READABLE) && !tcp_has_ended && wanted <= self.sock.low_water_mark();
        let Some(view) = self.view() else {
            let is_over = tcp_has_ended || self.sock.is_closed();
            return tcp.with(
                Readiness::READABLE,
                is_over || tcp_has_data || self.sock.unread() >= wanted,
            );
        };
        let (read_shut, write_shut) = {
            let progress = self.progress.lock();
            (progress.read_shut, progress.write_shut)
        };
        let all_arrived = has_reached_switch(view.incoming, self.sock.sequences().arrived);
        let broken = self.is_broken(&view);
        let at_end = broken
            || read_shut
            || match view.incoming {
                Incoming::Tcp => tcp_has_ended,
                Incoming::Undecided => false,
                Incoming::SwitchedAt(_) => all_arrived && view.ended,
            };
        let has_data =
            tcp_has_data || self.available(&view) >= wanted || (all_arrived && view.crowded);
        let has_room = match view.outgoing {
            Outgoing::Tcp => tcp.has(Readiness::WRITABLE),
            Outgoing::MaySwitch | Outgoing::Switched => view.writable || write_shut,
        };
        tcp.with(Readiness::READABLE, at_end || has_data)
            .with(Readiness::READ_HANGUP, at_end)
            .with(Readiness::WRITABLE, broken || has_room)
            .with(Readiness::HANGUP, broken || (at_end && write_shut))
            .with(
                Readiness::ERROR,
                tcp.has(Readiness::ERROR) && (broken || !self.sock.has_error()),
            )
    }

    /// Ends a call that moved `len` bytes. An error behind them is left for the next call.
    fn conclude(&self, len: usize, outcome: Result) -> Result<usize> {
        match outcome {
            Err(error) if len == 0 => return Err(error),
            Err(error @ (ECONNRESET | ECONNABORTED | ETIMEDOUT | EHOSTUNREACH | ENETUNREACH)) => {
                self.sock.report_error(error);
            }
            _ => {}
        }
        Ok(len)
    }

    /// Lets go of the stream. Returns whether the peer must not take this for a clean end.
    fn leave(&self, abort: bool) -> bool {
        let Some(binding) = self.untrack() else {
            return false;
        };
        let is_unclean = |view| self.is_broken(&view) || self.sock.unread() + view.unread > 0;
        let abort = abort || binding.view().is_some_and(is_unclean);
        binding.group.update(|engine, now| {
            if abort {
                engine.reset(binding.stream, now);
            }
            engine.close(binding.stream, now);
        });
        abort
    }
}

impl Ulp for Connection {
    type Protocol = Hosts;
    /// `struct ferrule_lg_info`.
    type Option = [u8; 40];
    const NAME: &'static CStr = uapi::ULP_NAME;
    const OPTION_LEVEL: i32 = uapi::SOL_FERRULE;

    fn attach(hosts: &Hosts, sock: &Sock) -> Result<Arc<Self>> {
        Self::new(hosts.find_or_start(sock.net())?, sock)
    }

    fn accepted(&self, child: &Sock) -> Result<Arc<Self>> {
        let connection = Self::new(Lease::new(self.host.clone()), child)?;
        connection.track(false);
        Ok(connection)
    }

    fn connected(this: ArcBorrow<'_, Self>, socket: &Socket) {
        if !socket.sock().is_closed() {
            Arc::from(this).track(true);
        } else if this.binding().is_some() {
            this.disconnecting();
        }
    }

    fn disconnecting(&self) {
        self.leave(true);
    }

    fn send(
        this: ArcBorrow<'_, Self>,
        socket: &Socket,
        message: &mut Outbound<'_>,
    ) -> Result<usize> {
        Arc::from(this).send_message(socket, message)
    }

    fn receive(
        this: ArcBorrow<'_, Self>,
        socket: &Socket,
        message: &mut Inbound<'_>,
    ) -> Result<usize> {
        Arc::from(this).receive_message(socket, message)
    }

    fn poll(&self, tcp: Readiness) -> Readiness {
        match self.binding() {
            Some(_) => self.readiness(tcp, self.sock.low_water_mark()),
            None => tcp,
        }
    }

    fn shutdown(&self, socket: &Socket, read: bool, write: bool) -> Result {
        let _writer = self.writer.lock();
        let binding = {
            let mut progress = self.progress.lock();
            progress.read_shut |= read;
            progress.write_shut |= write;
            progress.binding.clone()
        };
        let Some(binding) = binding else {
            return socket.shutdown(read, write);
        };
        if write {
            binding
                .group
                .update(|engine, now| engine.finish(binding.stream, now));
        }
        self.sock.wake_all();
        match binding.view() {
            Some(view) if view.reset => Err(ENOTCONN),
            // TCP stays open, and so keeps the addresses from being used again too soon.
            Some(view) if view.outgoing == Outgoing::Switched => Ok(()),
            _ => socket.shutdown(read, write),
        }
    }

    fn queued(&self, direction: Direction) -> Option<usize> {
        let binding = self.binding()?;
        let view = binding.view()?;
        match direction {
            Direction::Incoming => Some(self.available(&view)),
            Direction::Outgoing if view.outgoing != Outgoing::Switched => None,
            Direction::Outgoing => {
                let tcp = self.sock.sequences();
                let unsent = binding
                    .group
                    .read(|engine| Some(engine.stream(binding.stream)?.unsent_bytes()));
                Some(unsent? + distance(tcp.acknowledged, tcp.written)?)
            }
        }
    }

    fn option(&self, name: i32) -> Result<[u8; 40]> {
        if name != uapi::OPTION_INFO {
            return Err(ENOPROTOOPT);
        }
        let Traffic {
            tcp_sent,
            tcp_received,
            rdma_sent,
            rdma_received,
        } = self.progress.lock().traffic;
        let group = self.binding().map_or(0, |binding| binding.group.serial);
        Ok(concat(&[
            &(self.status() as u32).to_ne_bytes(),
            &group.to_ne_bytes(),
            &tcp_sent.to_ne_bytes(),
            &tcp_received.to_ne_bytes(),
            &rdma_sent.to_ne_bytes(),
            &rdma_received.to_ne_bytes(),
        ]))
    }

    fn close(&self, socket: &Socket) {
        if self.leave(self.sock.aborts_on_close()) {
            socket.abort();
        }
    }
}
