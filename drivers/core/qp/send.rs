// SPDX-License-Identifier: GPL-2.0

//! The send half of a QP: when its requester runs, and how it flushes.

use super::{alarm::Alarm, patience::Patience, stop::FLUSH_BUDGET, Qp, Sending};
use crate::{
    engine::{Allowed, Burst, Queue, SMALL_REQUEST},
    Requester, Wake,
};
use ferrule_kapi::{
    abi::{Completion, CompletionKind, Event, QpAttributes, QpState, SendFlags, Status},
    ib::WorkQueue,
    task::{may_run_softirqs, now},
};
use kernel::{
    prelude::*,
    sync::{atomic::Relaxed, rcu},
};

/// What a requester works on.
pub(super) struct Sends {
    pub(super) queue: WorkQueue,
    /// How many of the oldest requests the requester has seen.
    pub(super) started: u32,
    pub(super) max_message: u32,
    pub(super) attributes: QpAttributes,
    pub(super) patience: Patience,
    /// Why a request is to end with this status, if that cannot be worked out afterwards.
    pub(super) cause: Option<(Status, &'static str)>,
}

pub(super) struct SendHalf {
    sends: Sends,
    requester: Option<KBox<dyn Requester>>,
    alarm: Alarm,
    /// Only for a user's QP with a wire.
    burst: Option<Burst>,
    notify_drained: bool,
}

impl SendHalf {
    pub(super) fn new(queue: WorkQueue) -> Self {
        Self {
            sends: Sends {
                queue,
                started: 0,
                max_message: 0,
                attributes: QpAttributes::default(),
                patience: Patience::default(),
                cause: None,
            },
            requester: None,
            alarm: Alarm::default(),
            burst: None,
            notify_drained: false,
        }
    }

    pub(super) fn open(&mut self, requester: KBox<dyn Requester>, wired: bool, max_message: u32) {
        self.requester = Some(requester);
        self.burst = wired.then(Burst::default);
        self.sends.max_message = max_message;
    }

    pub(super) fn configure(&mut self, attributes: &QpAttributes, from: QpState, to: QpState) {
        self.sends.attributes = *attributes;
        self.notify_drained = attributes.notify_drained;
        match (&mut self.requester, from, to) {
            (Some(requester), QpState::ReadyToReceive, QpState::ReadyToSend) => {
                requester.start(attributes)
            }
            (Some(requester), ..) => requester.configure(attributes),
            (None, ..) => {}
        }
    }

    pub(super) fn close(&mut self) -> Option<KBox<dyn Requester>> {
        self.alarm = Alarm::default();
        self.notify_drained = false;
        self.requester.take()
    }

    /// Says whether there was anything to discard.
    pub(super) fn discard(&mut self) -> bool {
        (self.sends.started, self.sends.cause) = (0, None);
        self.sends.queue.discard() != 0
    }

    pub(super) fn describe(&mut self, put: &mut dyn FnMut(&CStr, u32)) {
        put(c"sq_posted", self.sends.queue.refresh());
        put(c"sq_started", self.sends.started);
        if let Some(requester) = &self.requester {
            requester.describe(put);
        }
    }

    pub(super) fn is_draining(&self) -> bool {
        self.sends.started != 0
    }

    pub(super) fn has_work(&mut self) -> bool {
        self.notify_drained || self.sends.queue.has(0)
    }
}

impl Qp {
    /// Sends what has been posted, at once if that pays and the caller's context allows it.
    #[inline]
    pub(crate) fn doorbell(&self) {
        if self
            .handover
            .as_ref()
            .is_some_and(|handover| handover.take())
        {
            return;
        }
        if !may_run_softirqs() {
            return self.send_task.schedule();
        }
        let rcu = rcu::read_lock();
        let mut half = self.send.lock();
        let start = now();
        let unsent = half.sends.queue.refresh() - half.sends.started;
        if let Some(until) = self.hold_back(&mut half, unsent, start, &rcu) {
            return half.alarm.set(&self.send_task, Wake::At(until));
        }
        let timed = unsent == 1 && half.burst.is_some() && self.owner.is_user();
        self.drive(&mut half, start, &rcu, |requester, queue| {
            Some(requester.run(queue))
        });
        // Over a veth, the peer runs as the lock is dropped, and that is part of the trip.
        drop(half);
        if timed {
            self.trip.store(now() - start, Relaxed);
        }
    }

    #[inline]
    fn hold_back(
        &self,
        half: &mut SendHalf,
        unsent: u32,
        now: u64,
        rcu: &rcu::Guard,
    ) -> Option<u64> {
        let burst = half.burst.as_mut().filter(|_| self.owner.is_user())?;
        let newest = (half.sends.started + unsent).checked_sub(1)?;
        let wqe = half.sends.queue.entry(newest, rcu)?.send();
        // A program that waits for a completion or answers a peer wants latency, not rate. One
        // that posts again before it has seen the last completion does not wait for each.
        let answering = self.heard.load(Relaxed) && self.heard.xchg(false, Relaxed);
        let signaled = self.signals(SendFlags(wqe.head.flags));
        let patient = !answering
            && wqe.length <= SMALL_REQUEST
            && self.state() == QpState::ReadyToSend
            && (!signaled || newest != 0 || self.send_cq.has_unread());
        burst.hold(now, self.trip.load(Relaxed), unsent, patient)
    }

    /// The send task.
    pub(super) fn run_send(&self) {
        self.send_due(&mut self.send.lock());
    }

    /// The task of a [`Handover`](super::Handover).
    pub(super) fn run_handed_over(&self) {
        let mut half = self.send.lock();
        self.send_due(&mut half);
        if let Some(handover) = &self.handover {
            handover.caught_up();
        }
    }

    fn send_due(&self, half: &mut SendHalf) {
        half.alarm.check();
        self.drive(half, now(), &rcu::read_lock(), |requester, queue| {
            Some(requester.run(queue))
        });
    }

    #[inline]
    pub(crate) fn with_sending(
        &self,
        rcu: &rcu::Guard,
        work: impl FnOnce(&mut dyn Requester, &mut Sending<'_>) -> Option<Wake>,
    ) -> Option<()> {
        self.drive(&mut self.send.lock(), now(), rcu, work)
    }

    /// Lets `work` run the requester if the gate is open, then does what the state asks for.
    #[inline(always)]
    fn drive(
        &self,
        half: &mut SendHalf,
        now: u64,
        rcu: &rcu::Guard,
        work: impl FnOnce(&mut dyn Requester, &mut Sending<'_>) -> Option<Wake>,
    ) -> Option<()> {
        let allowed = Allowed::by(self.state()).send;
        let wake = half
            .requester
            .as_deref_mut()
            .filter(|_| allowed.is_active())
            .and_then(|requester| {
                let mut queue =
                    Sending::new(self, &mut half.sends, allowed == Queue::Running, now, rcu);
                let wake = work(requester, &mut queue);
                queue.finish(wake)
            });
        if let Some(burst) = half.burst.as_mut().filter(|_| wake.is_some()) {
            burst.released(now, self.trip.load(Relaxed));
        }
        if self.state() != QpState::ReadyToSend && self.settle_sends(half) {
            self.send_task.schedule();
        }
        wake.map(|wake| half.alarm.set(&self.send_task, wake))
    }

    /// Reports a drained queue or flushes a failed one, and says whether there is more to flush.
    pub(super) fn settle_sends(&self, half: &mut SendHalf) -> bool {
        let state = self.state();
        if state == QpState::SendDrain
            && !half.is_draining()
            && core::mem::take(&mut half.notify_drained)
        {
            self.owner.raise(Event::SendDrained);
        }
        if Allowed::by(state).send != Queue::Flushing || self.holds_flush(&self.send_task) {
            return false;
        }
        if state == QpState::Error {
            half.close();
        }
        half.sends.started = 0;
        let flushed = Completion::new(Status::Flushed, CompletionKind::Send);
        (0..FLUSH_BUDGET).all(|_| {
            let work = half.sends.queue.retire(&self.owner);
            work.map(|work| self.publish(&self.send_cq, work, &flushed, false))
                .is_some()
        })
    }
}
