// SPDX-License-Identifier: GPL-2.0

//! Flushes the receives that users post to failed QPs, for which librxe rings no doorbell.

use crate::Device;
use ferrule_kapi::{
    abi::QpState,
    new_spinlock_bh,
    sync::SpinLockBh,
    task::{now, Context, Task},
};
use kernel::{prelude::*, sync::rcu};

const PERIOD: u64 = 100_000_000;
const QPS_PER_RUN: usize = 256;

#[derive(Default)]
struct Progress {
    /// The QP number to go on from, while a pass is due or under way.
    cursor: Option<u32>,
    /// Whether a failed QP calls for another pass.
    wanted: bool,
}

/// One timer for a whole device, which only runs while it has a user's QP in the error state.
#[pin_data]
pub(crate) struct Sweep {
    #[pin]
    pub(crate) task: Task<Device>,
    #[pin]
    progress: SpinLockBh<Progress>,
}

impl Sweep {
    pub(crate) fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            task <- Task::new(Context::Softirq, Self::run),
            progress <- new_spinlock_bh!(Progress::default()),
        })
    }

    /// Notes that a user's QP is in the error state.
    pub(crate) fn want(&self) {
        let mut progress = self.progress.lock();
        progress.wanted = true;
        self.plan(&mut progress);
    }

    fn plan(&self, progress: &mut Progress) {
        if progress.cursor.is_none() && core::mem::take(&mut progress.wanted) {
            progress.cursor = Some(0);
            self.task.schedule_at(now() + PERIOD);
        }
    }

    fn run(device: &Device) {
        let sweep = &device.sweep;
        let mut cursor = sweep.progress.lock().cursor;
        let mut found = false;
        for _ in 0..QPS_PER_RUN {
            cursor = cursor.and_then(|from| device.qps.next_index(from));
            let Some(index) = cursor else { break };
            if let Some(qp) = device.qps.read(index, &rcu::read_lock()) {
                if qp.owner.is_user() && qp.state() == QpState::Error {
                    qp.run_receive();
                    found = true;
                }
            }
            cursor = Some(index + 1);
        }
        let mut progress = sweep.progress.lock();
        progress.wanted |= found;
        progress.cursor = cursor;
        match cursor {
            Some(_) => sweep.task.schedule(),
            None => sweep.plan(&mut progress),
        }
    }
}
