// SPDX-License-Identifier: GPL-2.0

//! How long a reliable QP waits for its peer, and how often.

use core::ffi::CStr;
use ferrule_kapi::abi::QpAttributes;

/// A software peer can be off its CPU for this long without anything being wrong.
const MIN_TIMEOUT: u64 = 8_000_000;
const RETRY_FOR_EVER: u8 = 7;

/// The wait that the five-bit RNR timer `code` stands for.
pub fn rnr_delay(code: u8) -> u64 {
    // In steps of 10 us the codes run 1, 2, 3, 4, 6, 8, 12, 16 and on, and 0 is the longest.
    let steps: u64 = match code & 31 {
        0 => 1 << 16,
        1 => 1,
        even if even % 2 == 0 => 1 << (even / 2),
        odd => 3 << (odd / 2 - 1),
    };
    steps * 10_000
}

/// The retries that the oldest request has used.
#[derive(Clone, Copy, Debug, Default)]
pub struct Retries {
    timeout: u8,
    limit: u8,
    rnr_limit: u8,
    used: u8,
    rnr_used: u8,
}

impl Retries {
    /// Takes the limits from `attributes`.
    pub fn configure(&mut self, attributes: &QpAttributes) {
        self.timeout = attributes.timeout & 31;
        self.limit = attributes.retry_count;
        self.rnr_limit = attributes.rnr_retry;
    }

    /// Passes `put` the retries that have been used, and their limits.
    pub fn describe(&self, put: &mut dyn FnMut(&CStr, u32)) {
        put(c"retries", self.used.into());
        put(c"retry_cnt", self.limit.into());
        put(c"rnr_retries", self.rnr_used.into());
        put(c"rnr_retry", self.rnr_limit.into());
    }

    /// How long to wait for an answer, or `None` for ever.
    #[inline]
    pub fn timeout(&self) -> Option<u64> {
        (self.timeout != 0).then(|| (4096 << self.timeout).max(MIN_TIMEOUT))
    }

    /// Whether anything may be sent a second time for want of an answer.
    #[inline]
    pub fn may_resend(&self) -> bool {
        self.limit != 0
    }

    /// The peer has taken something, so every retry is there to use again.
    #[inline]
    pub fn progress(&mut self) {
        self.used = 0;
        self.rnr_used = 0;
    }

    /// Uses a retry after a time-out. `false` if none is left.
    pub fn retry(&mut self) -> bool {
        self.used = self.used.saturating_add(1);
        self.used <= self.limit
    }

    /// Uses a retry because the peer has no receive. `false` if none is left.
    pub fn retry_rnr(&mut self) -> bool {
        // The peer is alive, however long it takes to post.
        self.used = 0;
        self.rnr_used = self.rnr_used.saturating_add(1);
        self.rnr_limit == RETRY_FOR_EVER || self.rnr_used <= self.rnr_limit
    }
}
