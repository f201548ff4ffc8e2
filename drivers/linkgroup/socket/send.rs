// SPDX-License-Identifier: GPL-2.0

//! `sendmsg`: TCP until this end may switch, and then the stream.

use crate::{
    connection::{Binding, Connection, View},
    platform::Payload,
    protocol::{
        frame::MAX_BODY,
        stream::{Outgoing, WriteError},
    },
};
use ferrule_kapi::{
    consumer::{Buffer, Pool, WhenIdle},
    tcp::{Flags, Outbound, Readiness, Socket},
};
use kernel::{alloc::flags::GFP_KERNEL_ACCOUNT, prelude::*, sync::Arc};

/// How many frames of one write share a doorbell.
const BATCH: usize = 8;

impl Connection {
    pub(super) fn send_message(
        self: &Arc<Self>,
        socket: &Socket,
        message: &mut Outbound<'_>,
    ) -> Result<usize> {
        let flags = message.flags();
        if self.is_plain() {
            let sent = socket.send(message, Flags::NONE);
            if flags.has(Flags::FASTOPEN) && !self.sock.is_closed() {
                self.track(true);
            }
            return sent.inspect(|len| self.count(|traffic| traffic.tcp_sent += *len as u64));
        }

        let mut timeout = socket.send_timeout(flags);
        let is_ready = || {
            self.readiness(socket.readiness(), 1)
                .has(Readiness::WRITABLE | Readiness::HANGUP)
        };
        let mut len = 0;
        let outcome = loop {
            let step = match self.send_step(socket, message) {
                Ok(more) => {
                    len += more;
                    Ok(())
                }
                // A connection that `TCP_FASTOPEN_CONNECT` put off starts with the first write.
                Err(error @ (EAGAIN | EINPROGRESS)) => socket
                    .wait(&mut timeout, is_ready)
                    .map_err(|stop| if stop == EAGAIN { error } else { stop }),
                Err(error) => Err(error),
            };
            if step.is_err() || message.remaining() == 0 {
                break step;
            }
        };
        match self.conclude(len, outcome) {
            Err(EPIPE) => Err(socket.broken_pipe(flags)),
            other => other,
        }
    }

    /// Switches if it may. The writer's lock must be held, so that TCP takes no byte meanwhile.
    fn switch(&self) -> Option<(Binding, View)> {
        let binding = self.binding()?;
        let mut view = binding.view()?;
        if view.outgoing == Outgoing::MaySwitch {
            let sequence = self.sock.sequences().written;
            binding
                .group
                .update(|engine, now| engine.switch(binding.stream, sequence, now));
            view = binding.view()?;
        }
        Some((binding, view))
    }

    /// Sends what there is room for. Returns `EAGAIN` instead of waiting, and raises no signal.
    fn send_step(self: &Arc<Self>, socket: &Socket, message: &mut Outbound<'_>) -> Result<usize> {
        let _writer = self.writer.lock();
        match self.switch() {
            Some((binding, view)) if view.reset || view.outgoing == Outgoing::Switched => {
                if !view.reset && self.has_lost_tcp(&view) {
                    binding.reset();
                }
                self.send_to_stream(&binding, message)
            }
            _ => {
                let len = socket.send(message, Flags::DONTWAIT | Flags::NOSIGNAL)?;
                self.count(|traffic| traffic.tcp_sent += len as u64);
                // The engine could not switch while this write was under way.
                self.switch();
                Ok(len)
            }
        }
    }

    fn send_to_stream(
        self: &Arc<Self>,
        binding: &Binding,
        message: &mut Outbound<'_>,
    ) -> Result<usize> {
        let Binding { group, stream } = binding;
        let flags = message.flags();
        if flags.has(Flags::OOB) || (flags.has(Flags::ZEROCOPY) && self.sock.wants_zerocopy()) {
            return Err(EOPNOTSUPP);
        }
        let to_errno = |error| match error {
            WriteError::Full => EAGAIN,
            WriteError::NoMemory => ENOMEM,
            WriteError::Broken if binding.view().is_some_and(|view| !view.reset) => EPIPE,
            WriteError::Broken => self.sock.take_error().err().unwrap_or(EPIPE),
        };
        let room = group.read(|engine| engine.stream(*stream).map(|stream| stream.check_room()));
        let room = room.unwrap_or(Err(WriteError::Broken)).map_err(to_errno)?;
        let offered = message.remaining();
        if offered == 0 {
            return Ok(0);
        }

        let mut frames = [const { None }; BATCH];
        frames[0] = Some(self.take_frame(message)?);
        // After a failure here, the next step meets it again with its first frame.
        for frame in frames.iter_mut().take(room).skip(1) {
            if message.remaining() > 0 {
                *frame = self.take_frame(message).ok();
            }
            if frame.is_none() {
                break;
            }
        }
        let mut len = 0;
        let outcome = group.update(|engine, now| {
            for bytes in frames.iter_mut().map_while(Option::take) {
                let more = bytes.len();
                engine.write(*stream, bytes, now)?;
                len += more;
            }
            Ok(())
        });
        self.count(|traffic| traffic.rdma_sent += len as u64);
        message.rewind_to(offered - len);
        match outcome {
            Err(error) if len == 0 => Err(to_errno(error)),
            _ => Ok(len),
        }
    }

    fn take_frame(&self, message: &mut Outbound<'_>) -> Result<Payload> {
        if message.remaining() <= MAX_BODY / 2 {
            let mut bytes = KVec::new();
            message.take(MAX_BODY, &mut bytes)?;
            return Ok(Payload::new(Buffer::from(bytes))?);
        }
        if self.pool.as_ref().is_none() {
            self.pool
                .populate(Pool::new(WhenIdle::Free, GFP_KERNEL_ACCOUNT)?);
        }
        let mut buffer = self.pool.as_ref().ok_or(ENOMEM)?.lend();
        buffer.bytes.reserve(MAX_BODY, GFP_KERNEL_ACCOUNT)?;
        message.take(MAX_BODY, &mut buffer.bytes)?;
        Ok(Payload::new(buffer)?)
    }
}
