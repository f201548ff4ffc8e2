// SPDX-License-Identifier: GPL-2.0

//! Joins a QP's protocol engines to its flows.

use crate::{
    flow::{Egress, Flow},
    receive::Train,
    transport::{self, packet::Body, Resource, UnreliableRequester, UnreliableResponder},
};
use ferrule_core::{
    engine::{Count, Counter},
    Receiving, Requester, Responder, Sending, Transport, Wake,
};
use ferrule_kapi::{
    abi::{QpAttributes, QpType, Qpn},
    net::backlog_is_busy,
    task::{current_cpu, now},
};
use kernel::{
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc,
    },
};

pub(crate) fn connect(
    egress: &Arc<Egress>,
    qpn: Qpn,
    qp_type: QpType,
    attributes: &QpAttributes,
) -> Result<Transport> {
    let answer_cpu = Arc::new(Atomic::new(0), GFP_KERNEL_ACCOUNT)?;
    let flow = || Flow::new(egress.clone(), qpn, qp_type, attributes);
    let sender = match qp_type {
        QpType::Rc => Sender::Reliable(KBox::new(
            transport::Requester::new(attributes),
            GFP_KERNEL_ACCOUNT,
        )?),
        _ => Sender::Unreliable(UnreliableRequester::new(qpn, attributes)),
    };
    let receiver = match qp_type {
        QpType::Rc => {
            let resources = KVec::from_elem(
                Resource::default(),
                attributes.max_reads_in.into(),
                GFP_KERNEL_ACCOUNT,
            )?;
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
        answer_cpu,
    };
    Ok(Transport {
        requester: KBox::new(requester, GFP_KERNEL_ACCOUNT)?,
        responder,
    })
}

enum Sender {
    Reliable(KBox<transport::Requester>),
    Unreliable(UnreliableRequester),
}

pub(crate) struct RoceRequester {
    qpn: Qpn,
    sender: Sender,
    flow: Flow,
    /// One more than the CPU from which the QP's responder last sent, or 0.
    answer_cpu: Arc<Atomic<u32>>,
}

impl RoceRequester {
    #[inline]
    pub(crate) fn receive(&mut self, train: &mut Train<'_>, queue: &mut Sending<'_>) -> Wake {
        match &mut self.sender {
            Sender::Unreliable(_) => train.discard(Counter::Malformed),
            _ if !train.envelope.answers(self.flow.path()) => train.discard(Counter::WrongSource),
            Sender::Reliable(engine) => {
                let (now, congested) = (queue.now(), train.envelope.met_congestion());
                train.drain(|header, data| {
                    if congested && matches!(header.body, Body::ReadResponse(..)) {
                        engine.congested();
                    }
                    engine.handle(now, header, data, queue);
                });
            }
        }
        self.send(queue)
    }

    #[inline(never)]
    fn send(&mut self, queue: &mut Sending<'_>) -> Wake {
        let mut wire = self.flow.open(queue.rcu());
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
            Sender::Reliable(engine) => **engine = transport::Requester::new(attributes),
            Sender::Unreliable(engine) => *engine = UnreliableRequester::new(self.qpn, attributes),
        }
    }

    fn configure(&mut self, attributes: &QpAttributes) {
        if let Sender::Reliable(engine) = &mut self.sender {
            engine.configure(attributes);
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
    answer_cpu: Arc<Atomic<u32>>,
}

impl RoceResponder {
    #[inline]
    pub(crate) fn receive(&mut self, train: &mut Train<'_>, queue: &mut Receiving<'_>) -> Wake {
        if !train.envelope.answers(self.flow.path()) {
            train.discard(Counter::WrongSource);
            return Wake::Never;
        }
        let engine = match &mut self.receiver {
            Receiver::Reliable(engine) => engine,
            Receiver::Unreliable(engine) => {
                train.drain(|header, data| {
                    if !header.unreliable {
                        return queue.count(Counter::Malformed);
                    }
                    queue.heard_from_peer();
                    engine.handle(header, data, queue);
                });
                return Wake::Never;
            }
        };
        let mut wire = self.flow.open(queue.rcu());
        let mut heard = false;
        let congested = train.envelope.met_congestion();
        train.drain(|header, data| {
            if header.unreliable {
                return queue.count(Counter::Malformed);
            }
            if !core::mem::replace(&mut heard, true) {
                queue.heard_from_peer();
            }
            engine.handle(header, data, queue, &mut wire);
        });
        if congested && heard {
            engine.congested(now());
        }
        engine.poll(queue, &mut wire);
        self.answer_cpu.store(current_cpu() + 1, Relaxed);
        wire.close(None, queue)
    }
}

impl Responder for RoceResponder {
    fn configure(&mut self, attributes: &QpAttributes) {
        if let Receiver::Reliable(engine) = &mut self.receiver {
            engine.configure(attributes);
        }
    }

    fn run(&mut self, queue: &mut Receiving<'_>) -> Wake {
        let Receiver::Reliable(engine) = &mut self.receiver else {
            return Wake::Never;
        };
        let mut wire = self.flow.open(queue.rcu());
        engine.poll(queue, &mut wire);
        wire.close(None, queue)
    }
}
