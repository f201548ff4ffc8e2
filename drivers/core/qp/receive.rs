// SPDX-License-Identifier: GPL-2.0

//! The receive half of a QP: when its responder runs, and how it flushes.

use super::{alarm::Alarm, patience::Patience, stop::FLUSH_BUDGET, Qp, Receiving};
use crate::{
    engine::{Allowed, Queue},
    Backlog, Received, Responder, Wake,
};
use ferrule_kapi::{
    abi::{Completion, CompletionKind, Event, QpAttributes, QpState, Status},
    ib::{TakenReceive, WorkQueue},
};
use kernel::{
    prelude::*,
    sync::{
        barrier::{smp_mb, Full},
        rcu,
    },
};

/// What a responder works on.
pub(super) struct Receives {
    /// `None` with an SRQ.
    pub(super) queue: Option<WorkQueue>,
    pub(super) taken: TakenReceive,
    pub(super) attributes: QpAttributes,
    /// The PSN that a peer on the same device must use next.
    pub(super) local_psn: u32,
    /// Whether the peer has been heard from.
    pub(super) established: bool,
    pub(super) patience: Patience,
    /// Datagrams that wait for a page of the receive that is held.
    pub(super) datagrams: Backlog<Received>,
    /// The bytes that the flush in progress has written back.
    pub(super) persisted: u64,
    /// When it was last recorded that no receive was posted.
    pub(super) starved_at: u64,
}

pub(super) struct ReceiveHalf {
    receives: Receives,
    responder: Option<KBox<dyn Responder>>,
    alarm: Alarm,
    /// Whether the consumer has been told that the QP takes no more from its SRQ.
    left_srq: bool,
}

impl ReceiveHalf {
    pub(super) fn new(queue: Option<WorkQueue>, sges: u32) -> Result<Self> {
        Ok(Self {
            receives: Receives {
                queue,
                taken: TakenReceive::new(sges)?,
                attributes: QpAttributes::default(),
                local_psn: 0,
                established: false,
                patience: Patience::default(),
                datagrams: Backlog::default(),
                persisted: 0,
                starved_at: 0,
            },
            responder: None,
            alarm: Alarm::default(),
            left_srq: false,
        })
    }

    pub(super) fn open(
        &mut self,
        responder: Option<KBox<dyn Responder>>,
        attributes: &QpAttributes,
    ) {
        self.responder = responder;
        self.receives.local_psn = attributes.receive_psn;
        self.receives.established = false;
    }

    pub(super) fn configure(&mut self, attributes: &QpAttributes) {
        self.receives.attributes = *attributes;
        if let Some(responder) = &mut self.responder {
            responder.configure(attributes);
        }
    }

    pub(super) fn close(&mut self) -> Option<KBox<dyn Responder>> {
        self.alarm = Alarm::default();
        (self.receives.datagrams, self.receives.persisted) = (Backlog::default(), 0);
        self.responder.take()
    }

    pub(super) fn make_room(&mut self, reads: u8) -> Result {
        let responder = self.responder.as_mut();
        responder.map_or(Ok(()), |responder| responder.make_room(reads))
    }

    /// Says whether there was anything to discard.
    pub(super) fn discard(&mut self) -> bool {
        self.left_srq = false;
        let Receives { queue, taken, .. } = &mut self.receives;
        taken.release().is_some() | queue.as_mut().is_some_and(|queue| queue.discard() != 0)
    }

    pub(super) fn describe(&mut self, put: &mut dyn FnMut(&CStr, u32)) {
        if let Some(queue) = &mut self.receives.queue {
            put(c"rq_posted", queue.refresh());
        }
        match &self.responder {
            Some(responder) => responder.describe(put),
            None if self.receives.attributes.path.local => {
                put(c"expected_psn", self.receives.local_psn)
            }
            None => {}
        }
    }
}

impl Qp {
    /// A kernel consumer has posted receives.
    #[inline]
    pub(crate) fn receives_posted(&self) {
        // Either this sees the error state, or the flush that follows it sees the receives.
        smp_mb(Full);
        if self.state() == QpState::Error {
            self.receive_task.schedule();
        }
    }

    /// The receive task.
    pub(crate) fn run_receive(&self) {
        let rcu = rcu::read_lock();
        let mut half = self.receive.lock();
        half.alarm.check();
        self.answer(&mut half, &rcu, |responder, queue| {
            queue.replay_datagrams();
            Some(responder.map_or(Wake::Never, |responder| responder.run(queue)))
        });
    }

    #[inline]
    pub(crate) fn with_receiving(
        &self,
        rcu: &rcu::Guard,
        work: impl FnOnce(Option<&mut dyn Responder>, &mut Receiving<'_>) -> Option<Wake>,
    ) -> Option<()> {
        self.answer(&mut self.receive.lock(), rcu, work)
    }

    /// Lets `work` run if the gate is open, then does what the state asks for.
    #[inline(always)]
    fn answer(
        &self,
        half: &mut ReceiveHalf,
        rcu: &rcu::Guard,
        work: impl FnOnce(Option<&mut dyn Responder>, &mut Receiving<'_>) -> Option<Wake>,
    ) -> Option<()> {
        let mut wake = None;
        if Allowed::by(self.state()).receive.is_active() {
            let mut queue = Receiving::new(self, &mut half.receives, rcu);
            wake = work(half.responder.as_deref_mut(), &mut queue);
            wake = queue.end_run(wake);
        }
        if self.state() == QpState::Error {
            if self.settle_receives(half) {
                self.receive_task.schedule();
            }
            return wake.map(drop);
        }
        wake.map(|wake| half.alarm.set(&self.receive_task, wake))
    }

    /// Flushes a failed queue, and says whether there is more to flush.
    pub(super) fn settle_receives(&self, half: &mut ReceiveHalf) -> bool {
        if Allowed::by(self.state()).receive != Queue::Flushing
            || self.holds_flush(&self.receive_task)
        {
            return false;
        }
        half.close();
        let Receives { queue, taken, .. } = &mut half.receives;
        let flushed = Completion::new(Status::Flushed, CompletionKind::Receive);
        let more = (0..FLUSH_BUDGET).all(|_| {
            let work = taken
                .release()
                .or_else(|| queue.as_mut()?.retire(&self.owner));
            work.map(|work| self.publish(&self.receive_cq, work, &flushed, false))
                .is_some()
        });
        if self.srq.is_some() && !core::mem::replace(&mut half.left_srq, true) {
            self.owner.raise(Event::LastReceive);
        }
        more
    }
}
