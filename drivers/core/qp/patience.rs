// SPDX-License-Identifier: GPL-2.0

//! When to look again at a request that waits for a page fault or a long flush.
//!
//! Nothing calls back when a fault ends, so that no teardown ever has to wait for one.

use crate::Wake;
use ferrule_kapi::task::now;

const SHORTEST_PAUSE: u64 = 20_000;
const LONGEST_PAUSE: u64 = 1_000_000;

#[derive(Default)]
pub(super) struct Patience {
    /// Whether a request has had to wait in this run.
    pub(super) waiting: bool,
    /// When the runs that had to wait began, or 0.
    since: u64,
}

impl Patience {
    /// Ends a run, and brings `wake` forward if a request waits.
    #[inline(always)]
    pub(super) fn end_run(&mut self, wake: Wake) -> Wake {
        if self.waiting {
            return self.look_again(wake);
        }
        self.since = 0;
        wake
    }

    #[cold]
    fn look_again(&mut self, wake: Wake) -> Wake {
        let now = now();
        self.waiting = false;
        if self.since == 0 {
            self.since = now;
        }
        let next = now + ((now - self.since) / 8).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        match wake {
            Wake::Never => Wake::At(next),
            Wake::At(time) => Wake::At(time.min(next)),
            sooner => sooner,
        }
    }
}
