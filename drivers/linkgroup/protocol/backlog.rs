// SPDX-License-Identifier: GPL-2.0

//! The sequenced frames that are on their way over one link, and how many there may be.
//!
//! What a link has been given cannot be overtaken, so a lost link's messages wait behind it. The
//! limit therefore follows the delay: it covers the path's round trip, and little queue.

use super::{frame::MAX_BODY, link::DEPTH, Millis};

/// Twice what the peer takes before it returns credit.
const LEAST_LIMIT: usize = 8 * MAX_BODY;
const GREATEST_LIMIT: usize = DEPTH as usize * MAX_BODY;
/// How much longer than the quickest a frame may take.
const QUEUEING: Millis = 6;

#[derive(Clone, Copy, Default)]
struct Sent {
    size: usize,
    at: Millis,
    /// Whether the limit was at its least, so that it had as little ahead of it as can be had.
    at_least_limit: bool,
}

pub(super) struct Backlog {
    /// The uncredited frames, by their numbers modulo the depth.
    frames: [Sent; DEPTH as usize],
    bytes: usize,
    limit: usize,
    quickest: Millis,
}

impl Backlog {
    pub(super) fn new() -> Self {
        Self {
            frames: [Sent::default(); DEPTH as usize],
            bytes: 0,
            limit: LEAST_LIMIT,
            quickest: Millis::MAX,
        }
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn is_full(&self) -> bool {
        self.bytes >= self.limit
    }

    pub(super) fn add(&mut self, number: u16, size: usize, now: Millis) {
        self.frames[usize::from(number % DEPTH)] = Sent {
            size,
            at: now,
            at_least_limit: self.limit == LEAST_LIMIT,
        };
        self.bytes += size;
    }

    /// Takes `count` frames off, from the number `first` on.
    pub(super) fn credit(&mut self, first: u16, count: u16, now: Millis) {
        let numbers = (0..count).map(|index| first.wrapping_add(index));
        let frames = numbers.map(|number| self.frames[usize::from(number % DEPTH)]);
        let mut sequenced = frames.filter(|frame| frame.size > 0);
        let size: usize = sequenced.clone().map(|frame| frame.size).sum();
        // The earlier ones have also waited for the peer to gather credit.
        let Some(newest) = sequenced.next_back() else {
            return;
        };
        let delay = now - newest.at;
        self.bytes -= size;
        // With no queue left to shed, a longer delay is the path's own.
        if delay < self.quickest || (newest.at_least_limit && self.limit == LEAST_LIMIT) {
            self.quickest = delay;
        }
        self.limit = match delay - self.quickest <= QUEUEING {
            true => GREATEST_LIMIT.min(self.limit + size / 8),
            false => LEAST_LIMIT.max(self.limit.saturating_sub(size / 8)),
        };
    }
}
