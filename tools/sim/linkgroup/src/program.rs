// SPDX-License-Identifier: GPL-2.0

//! One end of a TCP connection and the program on it, which checks every byte that it reads.

use crate::{
    platform::Payload,
    protocol::{
        frame::Tuple,
        handshake::Identity,
        stream::{Event, Incoming, Outgoing, Socket, WriteError},
        streams::Directory,
        Millis,
    },
    world::Engine,
};
use std::{cell::Cell, rc::Rc};

/// How a program's reading ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum End {
    Clean,
    Reset,
}

/// Sequence numbers count bytes from zero, and TCP's bytes are implied by their positions.
#[derive(Default)]
pub(crate) struct Program {
    pub(crate) number: u16,
    pub(crate) is_client: bool,
    pub(crate) stream: Cell<Option<u64>>,
    /// Whether a write is under way, so that the engine cannot switch by itself.
    pub(crate) busy: Cell<bool>,
    pub(crate) closed: Cell<bool>,
    pub(crate) written: Cell<usize>,
    pub(crate) finished: Cell<bool>,
    tcp_written: Cell<usize>,
    tcp_fin_sent: Cell<bool>,
    tcp_reset_sent: Cell<bool>,
    pub(crate) read: Cell<usize>,
    pub(crate) read_on_rdma: Cell<usize>,
    pub(crate) end: Cell<Option<End>>,
    /// What the peer's TCP had sent when it last got through: bytes, FIN and reset.
    tcp_arrived: Cell<(usize, bool, bool)>,
    /// Whether the engine has woken a writer since one was last turned away.
    writer_asleep: Cell<bool>,
}

impl Socket for Rc<Program> {
    fn notify(&self, event: Event) {
        match event {
            Event::Released => self.stream.set(None),
            Event::Readable => {}
            Event::Writable | Event::Changed | Event::Reset => self.writer_asleep.set(false),
        }
    }

    fn switch_point(&self) -> Option<u32> {
        (!self.busy.get()).then(|| self.tcp_written.get() as u32)
    }
}

impl Directory<Rc<Program>> for Vec<Rc<Program>> {
    fn claim(
        &mut self,
        tuple: &Tuple,
        stream: u64,
        is_genuine: impl Fn(&Identity) -> bool,
    ) -> Option<(Rc<Program>, Identity, bool)> {
        let program = self
            .iter()
            .find(|program| program.identity().tuple == *tuple)?;
        (program.is_client && program.may_move() && is_genuine(&program.identity())).then(|| {
            program.stream.set(Some(stream));
            (program.clone(), program.identity(), program.finished.get())
        })
    }
}

impl Program {
    pub(crate) fn new(number: u16, is_client: bool) -> Rc<Self> {
        Rc::new(Self {
            number,
            is_client,
            ..Self::default()
        })
    }

    pub(crate) fn identity(&self) -> Identity {
        Identity {
            tuple: Tuple {
                client: ([192, 0, 2, 1], 40000 + self.number).into(),
                server: ([192, 0, 2, 2], 80).into(),
            },
            client_start: 1234,
            server_start: 5678,
        }
    }

    fn may_move(&self) -> bool {
        !self.closed.get() && self.stream.get().is_none()
    }

    /// Differs by position, connection and direction.
    fn bytes(&self, from_client: bool, start: usize, len: usize) -> impl Iterator<Item = u8> {
        let salt = usize::from(self.number) * 2 + usize::from(from_client);
        (start..start + len).map(move |position| (position + position / 251 + salt * 37) as u8)
    }

    pub(crate) fn offer(self: &Rc<Self>, engine: &mut Engine, now: Millis) {
        if !self.is_client && self.may_move() && engine.is_up() {
            let id = engine.next_stream();
            self.stream.set(Some(id));
            engine.offer(self.clone(), &self.identity(), now);
            if self.finished.get() {
                engine.finish(id, now);
            }
        }
    }

    /// The stream, if this end's bytes now belong on it.
    fn switch(&self, engine: &mut Engine, now: Millis) -> Option<u64> {
        let id = self.stream.get()?;
        engine.switch(id, self.tcp_written.get() as u32, now);
        let stream = engine.stream(id)?;
        (stream.outgoing() == Outgoing::Switched || stream.is_reset()).then_some(id)
    }

    pub(crate) fn write(&self, engine: &mut Engine, len: usize, now: Millis) {
        // A sleeping writer tries again only when it is woken, so a lost wake-up shows as a hang.
        if self.finished.get() || self.writer_asleep.get() {
            return;
        }
        if let Some(id) = self.switch(engine, now) {
            let bytes = Payload(
                self.bytes(self.is_client, self.written.get(), len)
                    .collect(),
            );
            if let Err(error) = engine.write(id, bytes, now) {
                return self.writer_asleep.set(error == WriteError::Full);
            }
        } else {
            self.tcp_written.set(self.tcp_written.get() + len);
        }
        self.written.set(self.written.get() + len);
    }

    pub(crate) fn shut_down(&self, engine: &mut Engine, now: Millis) {
        self.finished.set(true);
        let switched = self.stream.get().is_some_and(|id| {
            engine.finish(id, now);
            engine
                .stream(id)
                .is_some_and(|stream| stream.outgoing() == Outgoing::Switched)
        });
        self.tcp_fin_sent.set(self.tcp_fin_sent.get() || !switched);
    }

    pub(crate) fn close(&self, engine: &mut Engine, now: Millis) {
        if let Some(id) = self.stream.take() {
            self.tcp_reset_sent
                .set(engine.stream(id).is_some_and(|stream| stream.is_reset()));
            engine.close(id, now);
        }
        for flag in [&self.closed, &self.finished, &self.tcp_fin_sent] {
            flag.set(true);
        }
    }

    /// TCP delivers all that `peer` has given it, and so may overtake the group.
    pub(crate) fn receive_tcp(&self, peer: &Self) {
        self.tcp_arrived.set((
            peer.tcp_written.get(),
            peer.tcp_fin_sent.get(),
            peer.tcp_reset_sent.get(),
        ));
    }

    /// Reads up to `len` bytes, by the rules of the module's `recvmsg`.
    pub(crate) fn read(&self, engine: &mut Engine, len: usize, now: Millis) {
        if self.closed.get() || self.end.get().is_some() {
            return;
        }
        let (tcp_bytes, tcp_fin, tcp_reset) = self.tcp_arrived.get();
        let position = self.read.get();
        if position < tcp_bytes {
            return self.read.set(tcp_bytes.min(position + len));
        }
        let stream = self
            .stream
            .get()
            .and_then(|id| Some((id, engine.stream(id)?)));
        let incoming = stream.map_or(Incoming::Tcp, |(_, stream)| stream.incoming());
        let reset = stream.is_some_and(|(_, stream)| stream.is_reset());
        let (ended, broken) = match (incoming, stream) {
            (Incoming::SwitchedAt(switch), Some((id, stream))) if position >= switch as usize => {
                if let Some((bytes, offset)) = stream.peek(0) {
                    let bytes = &bytes[offset..bytes.len().min(offset + len)];
                    let expected = self.bytes(!self.is_client, position, bytes.len());
                    assert!(
                        expected.eq(bytes.iter().copied()),
                        "wrong bytes at {position}"
                    );
                    self.read.set(position + bytes.len());
                    self.read_on_rdma.set(self.read_on_rdma.get() + bytes.len());
                    return engine.consume(id, bytes.len(), now);
                }
                (stream.has_ended(), reset)
            }
            (Incoming::Tcp, _) => (tcp_fin && !tcp_reset, reset || tcp_reset),
            _ => (false, reset || tcp_reset),
        };
        self.end
            .set(ended.then_some(End::Clean).or(broken.then_some(End::Reset)));
    }
}
