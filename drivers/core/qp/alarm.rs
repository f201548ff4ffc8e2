// SPDX-License-Identifier: GPL-2.0

//! Turns a transport's wish to run again into a timer or work.

use super::Qp;
use crate::Wake;
use ferrule_kapi::task::{now, Task};

/// When a task's timer will fire.
///
/// A busy QP's deadline moves with every packet. So the timer is only ever moved earlier, and
/// one that fires too soon is set again then.
#[derive(Default)]
pub(super) struct Alarm(Option<u64>);

impl Alarm {
    #[inline]
    pub(super) fn set(&mut self, task: &Task<Qp>, wake: Wake) {
        match wake {
            Wake::Never => {}
            Wake::Soon => task.schedule(),
            Wake::OnCpu(cpu) => task.schedule_on(cpu),
            Wake::At(deadline) => {
                if self.0.is_none_or(|set| deadline < set) {
                    self.0 = Some(deadline);
                    task.schedule_at(deadline);
                }
            }
        }
    }

    /// Forgets a timer that has fired. Its task calls this.
    pub(super) fn check(&mut self) {
        self.0.take_if(|set| *set <= now());
    }
}
