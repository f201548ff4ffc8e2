// SPDX-License-Identifier: GPL-2.0

//! The deadlines of a reliable requester.
//!
//! The QP's time-out is far longer than a round trip. Waiting for it after each lost packet
//! would ruin throughput, so a few round trips of silence bring a probe, which costs no retry.

use core::ffi::CStr;
use ferrule_core::engine::{rnr_delay, Retries};
use ferrule_kapi::abi::QpAttributes;

/// Below this, a probe would mostly find a peer that is only waiting for its CPU.
const MIN_PROBE: u64 = 1_000_000;
/// The same for a peer that has just reported a loss, and so is running.
const MIN_REPAIR_PROBE: u64 = 100_000;
const MAX_PROBE: u64 = 1_000_000_000;
/// A byte's time at 1 Gb/s. A round trip that was timed with a small message says nothing of how
/// long a burst takes to cross, so a probe waits for that too.
const BYTE_TIME: u64 = 8;
/// The most that is sent between two requests for an acknowledgement.
const MAX_BURST: u64 = 128 * 4096;

/// What a deadline that has passed asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Expiry {
    /// Send the oldest packet again.
    Resend,
    /// The retries have run out.
    GiveUp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    /// Nothing is in flight.
    Idle,
    /// An answer is due. The time-out counts from `progress`, and the probe from `heard`.
    Waiting { progress: u64, heard: u64 },
    /// The peer had no receive, and nothing may be sent until then.
    Paused { until: u64 },
}

/// The packet whose answer will give the next round trip.
#[derive(Clone, Copy, Debug)]
struct Timed {
    sequence: u64,
    sent: u64,
    /// Whether the answer may be to an earlier copy.
    doubtful: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Recovery {
    retries: Retries,
    phase: Phase,
    round_trip: u64,
    probe_after: u64,
    timed: Option<Timed>,
}

impl Recovery {
    pub(super) fn new() -> Self {
        Self {
            retries: Retries::default(),
            phase: Phase::Idle,
            round_trip: 0,
            probe_after: 4 * MIN_PROBE,
            timed: None,
        }
    }

    pub(super) fn configure(&mut self, attributes: &QpAttributes) {
        self.retries.configure(attributes);
    }

    pub(super) fn describe(&self, put: &mut dyn FnMut(&CStr, u32)) {
        put(c"rtt_us", (self.round_trip / 1000) as u32);
        self.retries.describe(put);
    }

    #[inline]
    pub(super) fn is_paused(&self) -> bool {
        matches!(self.phase, Phase::Paused { .. })
    }

    /// Notes a packet that the peer must answer. `timed` is its sequence, if it can be timed.
    #[inline]
    pub(super) fn sent(&mut self, now: u64, timed: Option<u64>, repeat: bool) {
        if self.phase == Phase::Idle {
            self.restart(now);
        }
        if self.timed.is_none() {
            self.timed = timed.map(|sequence| Timed {
                sequence,
                sent: now,
                doubtful: repeat,
            });
        }
    }

    #[inline]
    fn restart(&mut self, now: u64) {
        self.phase = Phase::Waiting {
            progress: now,
            heard: now,
        };
    }

    /// Notes that the peer has everything before `unacknowledged`.
    #[inline]
    pub(super) fn progressed(&mut self, now: u64, unacknowledged: u64, in_flight: bool) {
        self.retries.progress();
        if let Some(timed) = self.timed.take_if(|timed| timed.sequence < unacknowledged) {
            let sample = now.saturating_sub(timed.sent).min(MAX_PROBE);
            // An answer to an earlier copy would come too soon. Without the others, a QP with
            // much to repeat would back off until it starved.
            if !timed.doubtful || (1..=2 * sample).contains(&self.round_trip) {
                // Rise at once and fall slowly, since an early probe wastes a window.
                self.round_trip = sample.max((7 * self.round_trip + sample) / 8);
                self.probe_after = (3 * self.round_trip).clamp(MIN_PROBE, MAX_PROBE);
            }
        }
        if in_flight {
            self.restart(now);
        } else {
            self.phase = Phase::Idle;
        }
    }

    /// Notes an answer that brought no progress.
    #[inline]
    pub(super) fn heard(&mut self, now: u64) {
        if let Phase::Waiting { heard, .. } = &mut self.phase {
            *heard = now;
        }
    }

    /// Notes that packets go a second time, so that their answers say nothing of the round trip.
    pub(super) fn rewound(&mut self) {
        self.timed = None;
    }

    /// Times the repeat of a packet that is known to be lost. Under heavy loss no other packet
    /// gives a round trip, and without one the probes would back off as far as the time-out.
    ///
    /// The repeat travels alone, so only a probe can show that it is lost too.
    pub(super) fn repairing(&mut self, now: u64, sequence: u64) {
        self.timed = Some(Timed {
            sequence,
            sent: now,
            doubtful: false,
        });
        if self.round_trip != 0 {
            self.probe_after = (3 * self.round_trip).clamp(MIN_REPAIR_PROBE, MAX_PROBE);
        }
    }

    /// Pauses for the RNR timer `code`. `false` if the RNR retries have run out.
    pub(super) fn pause(&mut self, now: u64, code: u8) -> bool {
        let until = now + rnr_delay(code);
        self.phase = Phase::Paused { until };
        self.retries.retry_rnr()
    }

    /// Acts on a deadline that has passed.
    #[inline]
    pub(super) fn expire(&mut self, now: u64, bytes_in_flight: u64) -> Option<Expiry> {
        if self.deadline(bytes_in_flight)? > now {
            return None;
        }
        let Phase::Waiting { progress, .. } = self.phase else {
            self.restart(now);
            return None;
        };
        self.probe_after = (2 * self.probe_after).min(MAX_PROBE);
        if now < progress + self.retries.timeout()? {
            self.heard(now);
            return Some(Expiry::Resend);
        }
        self.restart(now);
        Some(if self.retries.retry() {
            Expiry::Resend
        } else {
            Expiry::GiveUp
        })
    }

    #[inline]
    pub(super) fn deadline(&self, bytes_in_flight: u64) -> Option<u64> {
        match self.phase {
            Phase::Idle => None,
            Phase::Paused { until } => Some(until),
            Phase::Waiting { progress, heard } => {
                let timeout = progress + self.retries.timeout()?;
                let silence = self.probe_after + bytes_in_flight.min(MAX_BURST) * BYTE_TIME;
                let probe = self.retries.may_resend().then_some(heard + silence);
                Some(probe.map_or(timeout, |probe| probe.min(timeout)))
            }
        }
    }
}
