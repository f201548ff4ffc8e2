// SPDX-License-Identifier: GPL-2.0

//! Gathers a burst of single posts into one train.
//!
//! Sending from each doorbell gives the least latency, but a program that posts in a tight loop
//! then pays for a whole trip through the network stack with every request. The yardstick is the
//! time that one such trip took, so the rule suits fast and slow machines alike.

/// Doorbells in quick succession that make a burst.
const STREAK: u32 = 3;
/// The most requests to hold back.
const MAX_HELD: u32 = 62;
/// How many trips' time the first of them may wait.
const HOLD_TRIPS: u64 = 8;
const MAX_HOLD: u64 = 500_000;
/// The most times that vain holds double the streak that makes a burst.
const MAX_DOUBT: u32 = 12;
/// How many full batches it takes to try for larger ones.
const TRIAL_INTERVAL: u32 = 128;

/// The recent doorbells of one send queue.
#[derive(Clone, Copy, Debug)]
pub struct Burst {
    last_doorbell: u64,
    streak: u32,
    hold_until: Option<u64>,
    /// The requests that are held.
    held: u32,
    /// Those of the last batch, until the next doorbell. Dealing with them takes the program time.
    batch: u32,
    /// The most requests that the program posts before it waits for one.
    depth: u32,
    full_batches: u32,
    doubt: u32,
}

impl Default for Burst {
    fn default() -> Self {
        Self {
            last_doorbell: 0,
            streak: 0,
            hold_until: None,
            held: 0,
            batch: 0,
            depth: MAX_HELD,
            full_batches: 0,
            doubt: 0,
        }
    }
}

impl Burst {
    /// Notes a doorbell, and says until when to hold back the requests that have not started.
    ///
    /// `unsent` is their number, and `trip` is what sending one took. `patient` is false if
    /// someone is likely to wait for the newest.
    #[inline]
    pub fn hold(&mut self, now: u64, trip: u64, unsent: u32, patient: bool) -> Option<u64> {
        // The last doorbell may have made a trip itself.
        let trips = 2 + u64::from(core::mem::take(&mut self.batch));
        let quick = now.saturating_sub(self.last_doorbell) < trip.saturating_mul(trips);
        self.last_doorbell = now;
        let needed = STREAK << self.doubt;
        self.streak = if quick {
            (self.streak + 1).min(needed)
        } else {
            0
        };
        let hold = trip.saturating_mul(HOLD_TRIPS).min(MAX_HOLD);
        let until = self.hold_until.unwrap_or(now.saturating_add(hold));
        if patient && self.streak == needed && unsent < self.depth && now < until {
            (self.hold_until, self.held) = (Some(until), unsent);
        } else if self.hold_until.take().is_some() {
            self.filled(unsent);
        }
        self.hold_until
    }

    /// A doorbell has ended the hold, so the program never waited.
    fn filled(&mut self, requests: u32) {
        (self.batch, self.doubt) = (requests, 0);
        self.full_batches += 1;
        if self.full_batches == TRIAL_INTERVAL {
            (self.depth, self.full_batches) = ((2 * self.depth).min(MAX_HELD), 0);
        }
    }

    /// Notes that the queue has run at `now`, so that nothing is held.
    #[inline]
    pub fn released(&mut self, now: u64, trip: u64) {
        let Some(until) = self.hold_until.take() else {
            return;
        };
        self.batch = self.held;
        if now < until || now.saturating_sub(self.last_doorbell) < trip {
            return;
        }
        // The program has stopped posting, most likely to wait for what we held.
        (self.last_doorbell, self.full_batches) = (now, 0);
        if self.held > 1 {
            self.depth = self.held;
        } else {
            self.doubt = (self.doubt + 2).min(MAX_DOUBT);
        }
    }
}
