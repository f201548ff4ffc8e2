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

/// The recent doorbells of one send queue.
#[derive(Clone, Copy, Debug, Default)]
pub struct Burst {
    last_doorbell: u64,
    streak: u32,
    hold_until: Option<u64>,
    /// Doorbells since the hold began.
    gathered: u32,
    doubt: u32,
}

impl Burst {
    /// Notes a doorbell, and says until when to hold back the requests that have not started.
    ///
    /// `unsent` is their number, and `trip` is what sending one took. `patient` is false if
    /// someone is likely to wait for the newest.
    pub fn hold(&mut self, now: u64, trip: u64, unsent: u32, patient: bool) -> Option<u64> {
        // The last doorbell may have made a trip itself.
        let quick = now.saturating_sub(self.last_doorbell) < trip.saturating_mul(2);
        self.last_doorbell = now;
        self.gathered = self.gathered.saturating_add(1);
        let needed = STREAK << self.doubt;
        self.streak = if quick {
            (self.streak + 1).min(needed)
        } else {
            0
        };
        if !patient || self.streak < needed || unsent >= MAX_HELD {
            return None;
        }
        let hold = trip.saturating_mul(HOLD_TRIPS).min(MAX_HOLD);
        if self.hold_until.is_none() {
            self.gathered = 0;
        }
        let until = *self.hold_until.get_or_insert(now.saturating_add(hold));
        (now < until).then_some(until)
    }

    /// Notes that the queue has run, so that nothing is held.
    #[inline]
    pub fn released(&mut self) {
        if self.hold_until.take().is_some() {
            // A program that posted nothing more was waiting for the request that we held.
            self.doubt = if self.gathered == 0 {
                (self.doubt + 2).min(MAX_DOUBT)
            } else {
                0
            };
        }
    }
}
