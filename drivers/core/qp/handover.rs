// SPDX-License-Identifier: GPL-2.0

//! Lets a thread send for a kernel consumer that has more to post.
//!
//! Over a veth, a doorbell that sends by itself also runs the peer, and often the answer too. A
//! deep queue then moves one request at a time, on one CPU. A thread frees the consumer to go on,
//! and finds several requests for each train. One that waits for each request would only pay for
//! the wake-up, so the thread is used while the consumer is seen to post ahead of it.

use super::Qp;
use ferrule_kapi::task::{in_task, Context, Task};
use kernel::{
    prelude::*,
    sync::atomic::{Atomic, Relaxed},
};

/// The doorbells for which a consumer keeps the thread, after it was last ahead of it.
const LEASE: u32 = 64;
/// The doorbells of a trial. Trials come ever more seldom, up to [`LONGEST_PAUSE`] apart.
const TRIAL: u32 = 8;
const LONGEST_PAUSE: u32 = 2048;

/// It has no lock, so that a doorbell never waits for the thread. A race can only cost time.
#[pin_data]
pub(super) struct Handover {
    #[pin]
    pub(super) task: Task<Qp>,
    /// Whether the thread has yet to send what it was last given.
    behind: Atomic<bool>,
    /// The doorbells since one found it so.
    doorbells: Atomic<u32>,
}

impl Handover {
    pub(super) fn new(run: fn(&Qp)) -> Result<Pin<KBox<Self>>> {
        let handover = pin_init!(Self {
            task <- Task::new(Context::Reclaim, run),
            behind: Atomic::new(false),
            doorbells: Atomic::new(0),
        });
        KBox::pin_init(handover, GFP_KERNEL)
    }

    /// Notes a doorbell, and says whether the thread will see to it.
    #[inline]
    pub(super) fn take(&self) -> bool {
        if !in_task() {
            return false;
        }
        let doorbells = match self.doorbells.load(Relaxed) + 1 {
            _ if self.behind.load(Relaxed) => 0,
            doorbells if doorbells == 2 * LONGEST_PAUSE => LONGEST_PAUSE,
            doorbells => doorbells,
        };
        self.doorbells.store(doorbells, Relaxed);
        let taken = doorbells < LEASE || doorbells - (1 << doorbells.ilog2()) < TRIAL;
        if taken {
            self.behind.store(true, Relaxed);
            self.task.schedule();
        }
        taken
    }

    /// The thread calls this before the peer can answer, since an answer brings a doorbell too.
    pub(super) fn caught_up(&self) {
        self.behind.store(false, Relaxed);
    }
}
