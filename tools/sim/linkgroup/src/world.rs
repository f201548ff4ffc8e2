// SPDX-License-Identifier: GPL-2.0

//! Two hosts with one group, the links between them, and what can happen to either.

use crate::{
    platform::Payload,
    program::{End, Program},
    protocol::{
        channel::MAX_LINKS,
        frame::{HEAD_LEN, MAX_BODY},
        group::Group,
        handshake::Key,
        link::{self, DEPTH},
        Millis, Role,
    },
    uapi::Cause,
};
use arbitrary::Arbitrary;
use std::{
    cell::{Cell, RefCell},
    collections::VecDeque,
    rc::Rc,
};

pub(crate) const PATIENCE: Millis = 30_000;
pub(crate) const CONNECTIONS: usize = 3;
pub(crate) const KEY: Key = Key([7; 32]);

pub(crate) type Engine = Group<Rc<Lane>, Rc<Program>>;

/// One direction of a link.
#[derive(Default)]
pub(crate) struct Lane {
    pub(crate) frames: RefCell<VecDeque<([u8; HEAD_LEN], Option<Payload>)>>,
    /// Like a QP that retries in vain, it delivers nothing while it is cut.
    pub(crate) cut: Cell<bool>,
    pub(crate) unbounded: Cell<bool>,
    pub(crate) retired: Cell<Option<Cause>>,
}

impl link::Wire for Rc<Lane> {
    fn has_room(&self) -> bool {
        true
    }

    fn send(&mut self, head: &[u8; HEAD_LEN], body: Option<&Payload>) {
        let mut frames = self.frames.borrow_mut();
        frames.push_back((*head, body.cloned()));
        assert!(
            self.unbounded.get() || frames.len() <= DEPTH.into(),
            "a frame would find no receive"
        );
    }

    fn retire(self, cause: Cause) {
        self.retired.set(Some(cause));
    }
}

/// Every index is taken modulo what there is, so that any step is possible.
#[derive(Arbitrary, Clone, Copy, Debug)]
pub(crate) enum Step {
    Offer {
        connection: u8,
    },
    Write {
        side: bool,
        connection: u8,
        len: u16,
        times: u8,
    },
    Read {
        side: bool,
        connection: u8,
        len: u16,
        times: u8,
    },
    Busy {
        side: bool,
        connection: u8,
        busy: bool,
    },
    ShutDown {
        side: bool,
        connection: u8,
    },
    Close {
        side: bool,
        connection: u8,
    },
    DeliverTcp {
        side: bool,
        connection: u8,
    },
    Deliver {
        side: bool,
        link: u8,
        frames: u8,
    },
    /// Delivers on every link until all is quiet.
    Flush,
    /// Only this side is told, and what it had sent may still arrive.
    Fail {
        side: bool,
        link: u8,
    },
    Cut {
        side: bool,
        link: u8,
        cut: bool,
    },
    Drain {
        side: bool,
        link: u8,
        drained: bool,
    },
    AddLink,
    Wait {
        millis: u8,
    },
}

pub(crate) struct Host {
    pub(crate) engine: Engine,
    pub(crate) programs: Vec<Rc<Program>>,
}

pub(crate) struct World {
    pub(crate) now: Millis,
    pub(crate) hosts: [Host; 2],
    /// By link id, the lane on which each side sends.
    pub(crate) links: Vec<[Rc<Lane>; 2]>,
}

impl World {
    /// Both hosts are the client of some connections.
    pub(crate) fn new(links: usize) -> Self {
        let host = |side, role| Host {
            engine: Engine::new(role, KEY, PATIENCE, 0).unwrap(),
            programs: (0..CONNECTIONS as u16)
                .map(|number| Program::new(number, number % 2 == side))
                .collect(),
        };
        let mut world = Self {
            now: 0,
            hosts: [host(0, Role::Dialler), host(1, Role::Listener)],
            links: Vec::new(),
        };
        (0..links).for_each(|_| world.apply(Step::AddLink));
        world
    }

    /// Runs `act` for a program, as a system call would.
    pub(crate) fn call(
        &mut self,
        side: bool,
        connection: u8,
        act: impl FnOnce(&Rc<Program>, &mut Engine, Millis),
    ) {
        let Host { engine, programs } = &mut self.hosts[usize::from(side)];
        act(
            &programs[usize::from(connection) % CONNECTIONS],
            engine,
            self.now,
        );
        engine.transmit(self.now);
    }

    fn transfer(
        &mut self,
        (side, connection): (bool, u8),
        len: u16,
        times: u8,
        act: fn(&Program, &mut Engine, usize, Millis),
    ) {
        let len = 1 + usize::from(len) % MAX_BODY;
        for _ in 0..=times % 24 {
            self.call(side, connection, |program, engine, now| {
                act(program, engine, len, now)
            });
        }
    }

    /// Mostly a recent link, since the old ones are dead.
    fn link_id(&self, link: u8) -> usize {
        self.links.len() - 1 - usize::from(link) % self.links.len().min(4)
    }

    /// Delivers one frame that `side` has sent.
    pub(crate) fn deliver(&mut self, side: bool, id: usize) -> bool {
        let lane = &self.links[id][usize::from(side)];
        let frame = (!lane.cut.get()).then(|| lane.frames.borrow_mut().pop_front());
        let Some((head, body)) = frame.flatten() else {
            return false;
        };
        let Host { engine, programs } = &mut self.hosts[usize::from(!side)];
        engine.handle_frame(id as u32, &head, body, programs, self.now);
        engine.transmit(self.now);
        true
    }

    /// Delivers one frame on each lane. Returns false if there was none.
    pub(crate) fn deliver_round(&mut self) -> bool {
        let lanes = (0..self.links.len()).flat_map(|id| [(false, id), (true, id)]);
        lanes.filter(|(side, id)| self.deliver(*side, *id)).count() > 0
    }

    /// Timers run only when the engine has asked for them.
    pub(crate) fn wait(&mut self, millis: Millis) {
        self.now += millis;
        for Host { engine, .. } in &mut self.hosts {
            if engine
                .deadline()
                .is_some_and(|deadline| self.now >= deadline)
            {
                engine.handle_timeout(self.now);
                engine.transmit(self.now);
                assert!(
                    engine.deadline().is_none_or(|next| next > self.now),
                    "the timer would spin"
                );
            }
        }
    }

    pub(crate) fn apply(&mut self, step: Step) {
        match step {
            Step::Offer { connection } => {
                for side in [false, true] {
                    self.call(side, connection, Program::offer);
                }
            }
            Step::Write {
                side,
                connection,
                len,
                times,
            } => self.transfer((side, connection), len, times, Program::write),
            Step::Read {
                side,
                connection,
                len,
                times,
            } => self.transfer((side, connection), len, times, Program::read),
            Step::Busy {
                side,
                connection,
                busy,
            } => self.call(side, connection, |program, _, _| program.busy.set(busy)),
            Step::ShutDown { side, connection } => {
                self.call(side, connection, |program, engine, now| {
                    program.shut_down(engine, now)
                });
            }
            Step::Close { side, connection } => {
                self.call(side, connection, |program, engine, now| {
                    if !program.closed.get() {
                        program.close(engine, now);
                    }
                });
            }
            Step::DeliverTcp { side, connection } => {
                let peer = self.hosts[usize::from(!side)].programs
                    [usize::from(connection) % CONNECTIONS]
                    .clone();
                self.call(side, connection, |program, _, _| program.receive_tcp(&peer));
            }
            Step::Deliver { side, link, frames } => {
                let id = self.link_id(link);
                (0..=frames % 16).for_each(|_| _ = self.deliver(side, id));
            }
            Step::Flush => while self.deliver_round() {},
            Step::Fail { side, link } => {
                let id = self.link_id(link) as u32;
                self.call(side, 0, |_, engine, now| {
                    engine.remove_link(id, Cause::PortDown, now)
                });
            }
            Step::Cut { side, link, cut } => self.links[self.link_id(link)][usize::from(side)]
                .cut
                .set(cut),
            Step::Drain {
                side,
                link,
                drained,
            } => {
                let id = self.link_id(link) as u32;
                self.call(side, 0, |_, engine, now| {
                    _ = engine.drain_link(id, drained, now)
                });
            }
            Step::AddLink => self.add_link(),
            Step::Wait { millis } => self.wait(millis.into()),
        }
    }

    fn add_link(&mut self) {
        if self
            .hosts
            .iter()
            .all(|host| host.engine.channel().links().count() < MAX_LINKS)
        {
            let (id, lanes) = (self.links.len() as u32, <[Rc<Lane>; 2]>::default());
            for (side, lane) in [false, true].into_iter().zip(lanes.clone()) {
                self.call(side, 0, |_, engine, now| engine.add_link(id, lane, now));
            }
            self.links.push(lanes);
        }
    }

    /// Each program with its peer.
    pub(crate) fn pairs(&self) -> impl Iterator<Item = (&Rc<Program>, &Rc<Program>)> {
        let pairs = self.hosts[0].programs.iter().zip(&self.hosts[1].programs);
        pairs.flat_map(|(a, b)| [(a, b), (b, a)])
    }

    /// Lets every program read what has arrived.
    pub(crate) fn read_everything(&mut self) {
        for (side, connection) in (0..CONNECTIONS as u8).flat_map(|n| [(false, n), (true, n)]) {
            self.apply(Step::DeliverTcp { side, connection });
            self.apply(Step::Read {
                side,
                connection,
                len: u16::MAX,
                times: 23,
            });
        }
    }

    /// With one link that works, lets every program finish, read to the end and close.
    /// Checks that none hangs, and that a clean end comes only after every byte.
    pub(crate) fn conclude(&mut self) {
        let ends = || (0..CONNECTIONS as u8).flat_map(|n| [(false, n), (true, n)]);
        ends().for_each(|(side, connection)| self.apply(Step::ShutDown { side, connection }));
        let (deadline, known_links) = (self.now + 3 * PATIENCE, self.links.len());
        while self
            .pairs()
            .any(|(program, _)| program.end.get().is_none() && !program.closed.get())
        {
            assert!(self.now < deadline, "a program hangs");
            if self.links.len() == known_links {
                self.add_link();
            }
            self.apply(Step::Flush);
            self.read_everything();
            self.wait(50);
        }
        for (reader, writer) in self.pairs() {
            if reader.end.get() == Some(End::Clean) {
                assert_eq!(
                    reader.read.get(),
                    writer.written.get(),
                    "a clean end came early"
                );
            }
        }
        ends().for_each(|(side, connection)| self.apply(Step::Close { side, connection }));
    }
}
