// SPDX-License-Identifier: GPL-2.0

//! Keeps a sender that gets no acknowledgements from overflowing its own host's queues.

use super::Egress;
use ferrule_kapi::{
    net::{Mark, Spool},
    task::{current_cpu, now},
};

/// The bytes between two marks.
const MARK_INTERVAL: usize = 128 << 10;
/// The longest wait for a queue. A packet for a dead neighbour may be what holds it.
const LONGEST_STALL: u64 = 50_000_000;

#[derive(Default)]
pub(super) struct Pacer {
    /// Two points in what has been sent, the older first, each with its CPU.
    marks: [Option<(u32, Mark)>; 2],
    since_mark: usize,
    stalled_since: Option<u64>,
}

impl Pacer {
    /// Whether packets from before the older mark are still queued. They count as
    /// queued while their spool is in use.
    pub(super) fn must_wait(&mut self, egress: &Egress) -> bool {
        let queued = |(cpu, mark)| {
            egress
                .spools
                .get(cpu)
                .is_some_and(|spool| spool.try_lock().is_none_or(|spool| spool.is_queued(mark)))
        };
        if self.marks[0].is_some_and(queued) {
            let now = now();
            if now - *self.stalled_since.get_or_insert(now) < LONGEST_STALL {
                return true;
            }
        }
        (self.marks[0], self.stalled_since) = (None, None);
        false
    }

    pub(super) fn sent(&mut self, cost: usize, spool: &Spool) {
        self.since_mark += cost;
        if self.since_mark >= MARK_INTERVAL {
            self.marks = [self.marks[1], Some((current_cpu(), spool.mark()))];
            self.since_mark = 0;
        }
    }
}
