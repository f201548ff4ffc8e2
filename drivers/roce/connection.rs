// SPDX-License-Identifier: GPL-2.0

//! Joins a QP's protocol engines to its flows.

use crate::{
    flow::{Egress, Flow},
    receive::{Arrived, Train},
    transport::{
        self,
        packet::{Body, Header},
        Resource, Slot, UnreliableRequester, UnreliableResponder,
    },
};
use ferrule_core::{
    engine::{Count, Counter},
    Backlog, Receiving, Requester, Responder, Sending, Transport, Wake,
};
use ferrule_kapi::{
    abi::{QpAttributes, QpType, Qpn},
    net::backlog_is_busy,
    task::{current_cpu, now},
};
use kernel::{
    alloc::Flags,
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc,
    },
};

fn resources(reads: u8, flags: Flags) -> Result<KVec<Resource>> {
    Ok(KVec::from_elem(Resource::default(), reads.into(), flags)?)
}

pub(crate) fn connect(
    egress: &Arc<Egress>,
    qpn: Qpn,
    qp_type: QpType,
    attributes: &QpAttributes,
) -> Result<Transport> {
    let answer_cpu = Arc::new(Atomic::new(0), GFP_KERNEL_ACCOUNT)?;
    let flow = || Flow::new(egress.clone(), qpn, qp_type, attributes);
    let sender = match qp_type {
        QpType::Rc => {
            let count = Slot::needed_for(attributes.send_depth);
            let slots = KVec::from_elem(Slot::default(), count, GFP_KERNEL_ACCOUNT)?;
            Sender::Reliable(transport::Requester::new(attributes, slots))
        }
        _ => Sender::Unreliable(UnreliableRequester::new(qpn, attributes)),
    };
    let receiver = match qp_type {
        QpType::Rc => {
            let resources = resources(attributes.max_reads_in, GFP_KERNEL_ACCOUNT)?;
            Some(Receiver::Reliable(transport::Responder::new(
                attributes, resources,
            )))
        }
        QpType::Uc => Some(Receiver::Unreliable(UnreliableResponder::new(attributes))),
        QpType::Ud | QpType::Gsi => None,
    };
    let responder = receiver.map(|receiver| {
        let responder = RoceResponder {
            receiver,
            flow: flow(),
            backlog: Backlog::default(),
            answer_cpu: answer_cpu.clone(),
        };
        KBox::new(responder, GFP_KERNEL_ACCOUNT)
    });
    let responder = responder
        .transpose()?
        .map(|responder| responder as KBox<dyn Responder>);
    let requester = RoceRequester {
        qpn,
        sender,
        flow: flow(),
        backlog: Backlog::default(),
        answer_cpu,
    };
    Ok(Transport {
        requester: KBox::new(requester, GFP_KERNEL_ACCOUNT)?,
        responder,
    })
}

/// Lets `handle` have what has arrived, and keeps a packet that has to wait. A row never does.
#[inline(always)]
fn offer<Q: Count>(
    backlog: &mut Backlog<Header>,
    header: &Header,
    arrived: Arrived<'_>,
    queue: &mut Q,
    handle: impl FnOnce(Arrived<'_>, &mut Q) -> bool,
) -> bool {
    let taken = backlog.is_empty() && handle(arrived, queue);
    if let (false, Arrived::Packet(data)) = (taken, arrived) {
        backlog.hold(*header, data, queue);
    }
    taken
}

/// Drops a packet of another type of QP.
fn refuse(arrived: Arrived<'_>, counters: &impl Count) -> bool {
    if let Arrived::Packet(_) = arrived {
        counters.count(Counter::Malformed);
    }
    false
}

enum Sender {
    Reliable(transport::Requester<KVec<Slot>>),
    Unreliable(UnreliableRequester),
}

pub(crate) struct RoceRequester {
    qpn: Qpn,
    sender: Sender,
    flow: Flow,
    backlog: Backlog<Header>,
    /// One more than the CPU from which the QP's responder last sent, or 0.
    answer_cpu: Arc<Atomic<u32>>,
}

impl RoceRequester {
    #[inline]
    pub(crate) fn receive(&mut self, train: &mut Train<'_>, queue: &mut Sending<'_>) -> Wake {
        match &mut self.sender {
            Sender::Unreliable(_) => queue.add(Counter::Malformed, train.discard()),
            _ if !train.envelope.answers(self.flow.path()) => {
                queue.add(Counter::WrongSource, train.discard())
            }
            Sender::Reliable(engine) => {
                let (now, congested) = (queue.now(), train.envelope.met_congestion());
                train.drain(queue, |header, arrived, queue| {
                    if congested && matches!(header.body, Body::ReadResponse(..)) {
                        engine.congested();
                    }
                    offer(
                        &mut self.backlog,
                        header,
                        arrived,
                        queue,
                        |arrived, queue| match arrived {
                            Arrived::Packet(data) => engine.handle(now, header, data, queue),
                            Arrived::Rows(packets, rows) => {
                                engine.handle_rows(now, header, packets, rows, queue)
                            }
                        },
                    )
                });
            }
        }
        self.send(queue)
    }

    #[inline(never)]
    fn send(&mut self, queue: &mut Sending<'_>) -> Wake {
        if let Sender::Reliable(engine) = &mut self.sender {
            self.backlog
                .replay(|header, data| engine.handle(queue.now(), header, data, queue));
            // The peer has answered, so the wait for a page must not use up retries.
            if !self.backlog.is_empty() {
                return Wake::Never;
            }
        }
        let mut wire = self.flow.open(queue.device(), queue.rcu());
        let deadline = match &mut self.sender {
            Sender::Reliable(engine) => engine.poll(queue.now(), queue, &mut wire),
            Sender::Unreliable(engine) => {
                engine.poll(queue, &mut wire);
                None
            }
        };
        wire.close(deadline, queue)
    }
}

impl Requester for RoceRequester {
    fn start(&mut self, attributes: &QpAttributes) {
        match &mut self.sender {
            Sender::Reliable(engine) => engine.begin(attributes),
            Sender::Unreliable(engine) => *engine = UnreliableRequester::new(self.qpn, attributes),
        }
    }

    fn configure(&mut self, attributes: &QpAttributes) {
        self.flow.configure(attributes);
        if let Sender::Reliable(engine) = &mut self.sender {
            engine.configure(attributes);
        }
    }

    fn describe(&self, put: &mut dyn FnMut(&CStr, u32)) {
        match &self.sender {
            Sender::Reliable(engine) => engine.describe(put),
            Sender::Unreliable(engine) => engine.describe(put),
        }
    }

    fn run(&mut self, queue: &mut Sending<'_>) -> Wake {
        // An answer to a message must not overtake that message's acknowledgement.
        if matches!(&self.sender, Sender::Reliable(engine) if engine.is_idle()) {
            let cpu = self.answer_cpu.load(Relaxed);
            if cpu != 0 && cpu - 1 != current_cpu() && backlog_is_busy(cpu - 1) {
                self.flow.follow(cpu - 1);
            }
        }
        self.send(queue)
    }
}

enum Receiver {
    Reliable(transport::Responder<KVec<Resource>>),
    Unreliable(UnreliableResponder),
}

pub(crate) struct RoceResponder {
    receiver: Receiver,
    flow: Flow,
    backlog: Backlog<Header>,
    answer_cpu: Arc<Atomic<u32>>,
}

impl RoceResponder {
    #[inline]
    pub(crate) fn receive(&mut self, train: &mut Train<'_>, queue: &mut Receiving<'_>) -> Wake {
        if !train.envelope.answers(self.flow.path()) {
            if let packets @ 1.. = train.discard() {
                queue.wrong_source(train.envelope.source());
                queue.add(Counter::WrongSource, packets - 1);
            }
            return self.run(queue);
        }
        let backlog = &mut self.backlog;
        let engine = match &mut self.receiver {
            Receiver::Reliable(engine) => engine,
            Receiver::Unreliable(engine) => {
                train.drain(queue, |header, arrived, queue| {
                    if !header.unreliable {
                        return refuse(arrived, queue);
                    }
                    queue.heard_from_peer();
                    offer(
                        backlog,
                        header,
                        arrived,
                        queue,
                        |arrived, queue| match arrived {
                            Arrived::Packet(data) => engine.handle(header, data, queue),
                            Arrived::Rows(packets, rows) => {
                                engine.handle_rows(header, packets, rows, queue)
                            }
                        },
                    )
                });
                return self.run(queue);
            }
        };
        let mut wire = self.flow.open(queue.device(), queue.rcu());
        backlog.replay(|header, data| engine.handle(header, data, queue, &mut wire));
        let mut heard = false;
        let congested = train.envelope.met_congestion();
        train.drain(
            queue,
            #[inline(always)]
            |header, arrived, queue| {
                if header.unreliable {
                    return refuse(arrived, queue);
                }
                if !core::mem::replace(&mut heard, true) {
                    queue.heard_from_peer();
                }
                offer(
                    backlog,
                    header,
                    arrived,
                    queue,
                    |arrived, queue| match arrived {
                        Arrived::Packet(data) => engine.handle(header, data, queue, &mut wire),
                        Arrived::Rows(packets, rows) => {
                            engine.handle_rows(header, packets, rows, queue)
                        }
                    },
                )
            },
        );
        if congested && heard {
            engine.congested(now());
        }
        engine.poll(queue, &mut wire);
        self.answer_cpu.store(current_cpu() + 1, Relaxed);
        wire.close(None, queue)
    }
}

impl Responder for RoceResponder {
    fn make_room(&mut self, reads: u8) -> Result {
        match &mut self.receiver {
            Receiver::Reliable(engine) if engine.room() < reads.into() => {
                engine.grow(resources(reads, GFP_ATOMIC)?)
            }
            _ => {}
        }
        Ok(())
    }

    fn configure(&mut self, attributes: &QpAttributes) {
        self.flow.configure(attributes);
        if let Receiver::Reliable(engine) = &mut self.receiver {
            engine.configure(attributes);
        }
    }

    #[inline(never)]
    fn run(&mut self, queue: &mut Receiving<'_>) -> Wake {
        let backlog = &mut self.backlog;
        match &mut self.receiver {
            Receiver::Unreliable(engine) => {
                backlog.replay(|header, data| engine.handle(header, data, queue));
                Wake::Never
            }
            Receiver::Reliable(engine) => {
                let mut wire = self.flow.open(queue.device(), queue.rcu());
                backlog.replay(|header, data| engine.handle(header, data, queue, &mut wire));
                engine.poll(queue, &mut wire);
                wire.close(None, queue)
            }
        }
    }

    fn describe(&self, put: &mut dyn FnMut(&CStr, u32)) {
        match &self.receiver {
            Receiver::Reliable(engine) => engine.describe(put),
            Receiver::Unreliable(engine) => engine.describe(put),
        }
    }
}
