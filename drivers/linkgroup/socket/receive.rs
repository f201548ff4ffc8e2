// SPDX-License-Identifier: GPL-2.0

//! `recvmsg`: TCP up to the peer's switch, and then the stream.

use super::has_reached_switch;
use crate::{
    connection::{Binding, Connection, View},
    protocol::stream::Incoming,
};
use ferrule_kapi::tcp::{Flags, Inbound, Readiness, Socket};
use kernel::{prelude::*, sync::Arc};

impl Connection {
    pub(super) fn receive_message(
        self: &Arc<Self>,
        socket: &Socket,
        message: &mut Inbound<'_>,
    ) -> Result<usize> {
        let flags = message.flags();
        if flags.has(Flags::ERRQUEUE | Flags::OOB) {
            return socket.receive(message, Flags::NONE);
        } else if self.is_plain() {
            return self.receive_from_tcp(socket, message, Flags::NONE);
        } else if message.room() == 0 {
            return Ok(0);
        }
        let target = match flags.has(Flags::WAITALL) {
            true => message.room(),
            false => message.room().min(self.sock.low_water_mark()),
        };
        let mut timeout = socket.receive_timeout(flags);
        let mut wait_for = |wanted| {
            socket.wait(&mut timeout, || {
                self.readiness(socket.readiness(), wanted)
                    .has(Readiness::READABLE)
            })
        };

        // A peek starts from the same byte every time, so it waits first and then looks once.
        while flags.has(Flags::PEEK) {
            let waited = wait_for(target);
            match self.receive_step(socket, message) {
                Err(EAGAIN) => waited?,
                outcome => return outcome,
            }
        }
        let mut len = 0;
        let outcome = loop {
            let step = match self.receive_step(socket, message) {
                Ok(0) => break Ok(()),
                Ok(more) => {
                    len += more;
                    Ok(())
                }
                Err(EAGAIN) => wait_for(1),
                Err(error) => Err(error),
            };
            if step.is_err() || len >= target {
                break step;
            }
        };
        if len == 0 && outcome == Err(ECONNRESET) {
            // It is being reported, so `SO_ERROR` no longer has it.
            let _ = self.sock.take_error();
        }
        self.conclude(len, outcome)
    }

    fn receive_from_tcp(
        self: &Arc<Self>,
        socket: &Socket,
        message: &mut Inbound<'_>,
        extra: Flags,
    ) -> Result<usize> {
        let len = socket.receive(message, extra)?;
        if !message.flags().has(Flags::PEEK) {
            self.count(|traffic| traffic.tcp_received += len as u64);
        }
        Ok(len)
    }

    /// Takes all that has arrived and fits, since programs take a short read for an empty queue.
    /// Returns zero at the end of the stream, and `EAGAIN` instead of waiting.
    fn receive_step(self: &Arc<Self>, socket: &Socket, message: &mut Inbound<'_>) -> Result<usize> {
        let _reader = self.reader.lock();
        let bound = || {
            self.binding()
                .and_then(|binding| Some((binding.view()?, binding)))
        };
        if let Some((view, binding)) = bound() {
            if has_reached_switch(view.incoming, self.sock.sequences().read) {
                return self.receive_from_stream(&binding, &view, message);
            }
        }

        let from_tcp = self.receive_from_tcp(socket, message, Flags::DONTWAIT);
        // The stream must be looked at after TCP: it may have begun before the FIN that TCP saw.
        let Some((view, binding)) = bound() else {
            return from_tcp;
        };
        let len = from_tcp.unwrap_or(0);
        let peeked = if message.flags().has(Flags::PEEK) {
            len as u32
        } else {
            0
        };
        let switched = has_reached_switch(
            view.incoming,
            self.sock.sequences().read.wrapping_add(peeked),
        );
        match from_tcp {
            Ok(1..) if switched && message.room() > 0 => Ok(len
                + self
                    .receive_from_stream(&binding, &view, message)
                    .unwrap_or(0)),
            Ok(1..) | Err(EFAULT) => from_tcp,
            Ok(0) | Err(EAGAIN) if switched => self.receive_from_stream(&binding, &view, message),
            Ok(0) if view.incoming == Incoming::Tcp => Ok(0),
            Ok(0) | Err(EAGAIN) if view.reset => Err(ECONNRESET),
            Ok(0) | Err(EAGAIN) if self.progress.lock().read_shut => Ok(0),
            Err(EAGAIN) => from_tcp,
            Ok(0) if view.incoming == Incoming::Undecided => Err(EAGAIN),
            // TCP has ended short of the switch.
            Ok(0) | Err(_) => {
                binding.reset();
                from_tcp.and(Err(ECONNRESET))
            }
        }
    }

    /// `view` was taken before the bytes are read, so an end is not seen without them.
    fn receive_from_stream(
        self: &Arc<Self>,
        binding: &Binding,
        view: &View,
        message: &mut Inbound<'_>,
    ) -> Result<usize> {
        let Binding { group, stream } = binding;
        let mut len = 0;
        while message.room() > 0 && len < view.unread {
            let Some((bytes, offset)) = group.read(|engine| engine.stream(*stream)?.peek(len))
            else {
                break;
            };
            match message.put(&bytes[offset..]) {
                Ok(copied) => len += copied,
                Err(error) if len == 0 => return Err(error),
                Err(_) => break,
            }
        }

        if len > 0 {
            if !message.flags().has(Flags::PEEK) {
                group.update(|engine, now| engine.consume(*stream, len, now));
                self.count(|traffic| traffic.rdma_received += len as u64);
            }
            Ok(len)
        } else if view.ended {
            Ok(0)
        } else if self.is_broken(view) {
            binding.reset();
            Err(ECONNRESET)
        } else if self.progress.lock().read_shut {
            Ok(0)
        } else {
            Err(EAGAIN)
        }
    }
}
