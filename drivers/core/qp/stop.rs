// SPDX-License-Identifier: GPL-2.0

//! The one path by which a QP stops, whatever the reason.

use super::{Control, Qp};
use crate::{engine::Allowed, log::Gravity};
use ferrule_kapi::{
    abi::{QpAttributes, QpState},
    task::{now, reschedule, Task},
    trace,
};
use kernel::sync::{
    atomic::{Full, Relaxed},
    Arc,
};

/// The most requests to flush while holding a lock.
pub(super) const FLUSH_BUDGET: u32 = 256;

/// What becomes of the requests that are outstanding.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Fate {
    /// They complete as flushed, and so do later ones.
    Flush,
    /// They vanish, and so do completions that a kernel consumer has not polled.
    Discard,
}

impl Qp {
    fn tasks(&self) -> impl Iterator<Item = &Task<Self>> {
        let thread = self.handover.as_ref().map(|handover| &handover.task);
        [&self.send_task, &self.receive_task]
            .into_iter()
            .chain(thread)
    }

    pub(super) fn open_tasks(self: &Arc<Self>) {
        self.tasks().for_each(|task| task.open(self.clone()));
    }

    pub(super) fn stop(self: &Arc<Self>, control: &mut Control, fate: Fate) {
        // 1. Close the gate. Whoever takes a half's lock after this finds no transport.
        let state = if fate == Fate::Flush {
            QpState::Error
        } else {
            QpState::Reset
        };
        let before = QpState::from_raw(self.state.xchg(state as u32, Full)).unwrap_or(state);
        let step = |step| trace::teardown(&self.device.ib, Some(self.number), step);
        trace::qp_state(&self.device.ib, self.number, before, state);
        let requester = self.send.lock().close();
        let responder = self.receive.lock().close();
        step(c"gate closed");

        // 2 and 3. Cancel the timers and the work, and wait for them.
        self.tasks().for_each(Task::close);
        step(c"timers and work ended");
        // Only a transport sets a timer. The work is still needed to flush later posts.
        if !control.retired {
            self.open_tasks();
        }

        // 4. Settle what is outstanding.
        match fate {
            Fate::Flush => {
                self.flush();
                step(c"flushed");
            }
            Fate::Discard => {
                let unflushed = self.send.lock().discard() | self.receive.lock().discard();
                if self.flush_at.xchg(0, Relaxed) > now() && unflushed {
                    let cause = "was destroyed or reset before its requests had flushed: it was not drained";
                    self.record(Gravity::Failure, format_args!("{cause}"));
                }
                self.send_cq.purge(&self.owner);
                self.receive_cq.purge(&self.owner);
                control.attributes = QpAttributes::default();
                *self.peer.lock() = None;
                step(c"discarded");
            }
        }

        // 5. Let go of the provider's state.
        drop((requester, responder));
    }

    /// Flushes at least all that has been posted, to whichever queues the state says.
    pub(super) fn flush(&self) {
        let most = self.capacity.sends.max(self.capacity.receives);
        // A ring holds up to twice what was asked for, and its user may be refilling it.
        for _ in 0..=2 * most / FLUSH_BUDGET {
            let more = self.settle_sends(&mut self.send.lock());
            if !(self.settle_receives(&mut self.receive.lock()) || more) {
                break;
            }
            reschedule();
        }
        self.watch_for_receives();
    }

    /// Notes that the QP is about to fail, in case its flush is to be slow.
    pub(super) fn plan_flush(&self) {
        if let Some(delay) = self.device.faults.flush_delay(self.number) {
            self.flush_at.store(now() + delay, Relaxed);
        }
    }

    /// Whether it is too soon to flush, in which case `task` runs when it no longer is.
    pub(super) fn holds_flush(&self, task: &Task<Self>) -> bool {
        let time = self.flush_at.load(Relaxed);
        let too_soon = time != 0 && time > now();
        if too_soon {
            task.schedule_at(time);
        }
        too_soon
    }

    fn watch_for_receives(&self) {
        if self.owner.is_user() && self.srq.is_none() && self.state() == QpState::Error {
            self.device.sweep.want();
        }
    }

    /// Closes the gate from the data path, which cannot wait. Each half then settles itself.
    ///
    /// Says whether the QP was working until now.
    pub(super) fn fail(&self) -> bool {
        loop {
            let state = self.state();
            if !Allowed::by(state).receive.is_active() {
                return false;
            }
            self.plan_flush();
            if self.step(state, QpState::Error) {
                self.send_task.schedule();
                self.receive_task.schedule();
                self.watch_for_receives();
                return true;
            }
        }
    }

    /// Moves the QP to the error state, because its device is going.
    pub(crate) fn fail_and_flush(self: &Arc<Self>, cause: &str) {
        if Allowed::by(self.state()).receive.is_active() {
            self.record(Gravity::Failure, format_args!("{cause}"));
        }
        self.abandon();
    }

    /// Moves the QP to the error state, and flushes it at once.
    pub(crate) fn abandon(self: &Arc<Self>) {
        let mut control = self.control.lock();
        if !control.retired {
            self.flush_at.store(0, Relaxed);
            self.stop(&mut control, Fate::Flush);
        }
    }

    /// Resets the QP for good, and says whether that had yet to be done.
    pub(crate) fn retire(self: &Arc<Self>) -> bool {
        let mut control = self.control.lock();
        let first = !core::mem::replace(&mut control.retired, true);
        self.stop(&mut control, Fate::Discard);
        first
    }
}
