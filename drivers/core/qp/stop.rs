// SPDX-License-Identifier: GPL-2.0

//! The one path by which a QP stops, whatever the reason.

use super::{Control, Qp};
use crate::engine::Allowed;
use ferrule_kapi::{
    abi::{QpAttributes, QpState},
    task::reschedule,
};
use kernel::sync::{atomic::Full, Arc};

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
    pub(super) fn open_tasks(self: &Arc<Self>) {
        self.send_task.open(self.clone());
        self.receive_task.open(self.clone());
    }

    pub(super) fn stop(self: &Arc<Self>, control: &mut Control, fate: Fate) {
        // 1. Close the gate. Whoever takes a half's lock after this finds no transport.
        let state = if fate == Fate::Flush {
            QpState::Error
        } else {
            QpState::Reset
        };
        self.state.xchg(state as u32, Full);
        let requester = self.send.lock().close();
        let responder = self.receive.lock().close();

        // 2 and 3. Cancel the timers and the work, and wait for them.
        self.send_task.close();
        self.receive_task.close();
        // Only a transport sets a timer. The work is still needed to flush later posts.
        if !control.retired {
            self.open_tasks();
        }

        // 4. Settle what is outstanding.
        match fate {
            Fate::Flush => self.flush(),
            Fate::Discard => {
                self.send.lock().discard();
                self.receive.lock().discard();
                self.send_cq.purge(&self.owner);
                self.receive_cq.purge(&self.owner);
                control.attributes = QpAttributes::default();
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
            if self.step(state, QpState::Error) {
                self.send_task.schedule();
                self.receive_task.schedule();
                self.watch_for_receives();
                return true;
            }
        }
    }

    /// Moves the QP to the error state, because its device is going.
    pub(crate) fn fail_and_flush(self: &Arc<Self>) {
        let mut control = self.control.lock();
        if !control.retired {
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
