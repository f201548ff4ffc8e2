// SPDX-License-Identifier: GPL-2.0

//! One link: its credits, which keep a SEND from ever lacking a receive, and its health.

use super::{
    backlog::Backlog,
    frame::{self, require, Counters, Message, HEAD_LEN, MAX_BODY},
    Cause, Millis,
};
use crate::platform::Payload;

/// How many frames may be on their way over a link in each direction.
pub(crate) const DEPTH: u16 = 32;
/// Credits that only acknowledgements may use.
const RESERVE: u16 = 2;
const ACK_DELAY: Millis = 20;
const HEARTBEAT: Millis = 1000;
/// After this long without credit, other links take over. A false alarm costs only duplicates.
const STALL: Millis = 200;
/// After this long without a frame, the link is dead.
const SILENCE: Millis = 5000;

/// The queue pair under a link.
pub(crate) trait Wire {
    /// Whether the send queue can take a frame.
    fn has_room(&self) -> bool;

    /// Posts a frame. A failure is reported later, like any other of the queue pair.
    fn send(&mut self, head: &[u8; HEAD_LEN], body: Option<&Payload>);

    /// The engine has finished with the link.
    fn retire(self, cause: Cause);
}

pub(crate) struct Link<W> {
    pub(crate) id: u32,
    pub(crate) wire: W,
    /// Used only when no other link works.
    pub(crate) drained: bool,
    /// Overdue with its credits, and not used until they come.
    pub(crate) stalled: bool,
    pub(crate) bytes_sent: u64,
    pub(crate) bytes_received: u64,

    sent: u16,
    credited: u16,
    backlog: Backlog,
    progress_at: Millis,

    received: u16,
    /// What has arrived since this end last returned credit.
    owed_frames: u16,
    owed_bytes: usize,
    ack_at: Millis,
    heard_at: Millis,
}

impl<W: Wire> Link<W> {
    pub(super) fn new(id: u32, wire: W, now: Millis) -> Self {
        Self {
            id,
            wire,
            drained: false,
            stalled: false,
            bytes_sent: 0,
            bytes_received: 0,
            sent: 0,
            credited: 0,
            backlog: Backlog::new(),
            progress_at: now,
            received: 0,
            owed_frames: 0,
            owed_bytes: 0,
            ack_at: now + HEARTBEAT,
            heard_at: now,
        }
    }

    fn credits(&self) -> u16 {
        DEPTH - self.sent.wrapping_sub(self.credited)
    }

    pub(super) fn can_carry(&self) -> bool {
        self.credits() > RESERVE && !self.backlog.is_full() && self.wire.has_room()
    }

    /// The last credit must return one, or both ends could be left with none.
    pub(super) fn can_ack(&self) -> bool {
        self.credits() > u16::from(self.owed_frames == 0) && self.wire.has_room()
    }

    /// In whole frames, so that small messages keep to one link and arrive in order.
    pub(super) fn load(&self) -> usize {
        self.backlog.bytes() / MAX_BODY
    }

    pub(super) fn ack_is_due(&self, now: Millis) -> bool {
        self.owed_frames >= DEPTH / 4 || self.owed_bytes >= 4 * MAX_BODY || now >= self.ack_at
    }

    pub(super) fn send(&mut self, message: &Message, sequence: u32, ack: u32, now: Millis) {
        let counters = Counters {
            credit: self.received,
            sequence,
            ack,
        };
        let head = frame::encode(message, counters);
        self.wire.send(&head, message.body.as_ref());

        let len = message.bytes().len();
        let size = usize::from(message.kind.is_sequenced()) * (HEAD_LEN + len);
        if self.backlog.bytes() == 0 {
            self.progress_at = now;
        }
        self.backlog.add(self.sent, size, now);
        self.sent = self.sent.wrapping_add(1);
        self.bytes_sent += len as u64;
        (self.owed_frames, self.owed_bytes) = (0, 0);
        self.ack_at = now + HEARTBEAT;
    }

    pub(super) fn receive(
        &mut self,
        message: &Message,
        credit: u16,
        now: Millis,
    ) -> Result<(), Cause> {
        let returned = credit.wrapping_sub(self.credited);
        require(returned <= DEPTH - self.credits())?;
        require(self.owed_frames < DEPTH)?;
        if returned > 0 {
            self.backlog.credit(self.credited, returned, now);
            self.credited = credit;
            self.progress_at = now;
            self.stalled = false;
        }

        let len = message.bytes().len();
        self.received = self.received.wrapping_add(1);
        self.bytes_received += len as u64;
        self.owed_frames += 1;
        self.owed_bytes += len;
        self.heard_at = now;
        if message.kind.is_sequenced() {
            self.ack_at = self.ack_at.min(now + ACK_DELAY);
        }
        Ok(())
    }

    pub(super) fn stalls_at(&self) -> Option<Millis> {
        (self.backlog.bytes() > 0 && !self.stalled).then_some(self.progress_at + STALL)
    }

    pub(super) fn dies_at(&self) -> Millis {
        self.heard_at + SILENCE
    }

    pub(super) fn deadline(&self) -> Millis {
        let ack_at = self.can_ack().then_some(self.ack_at);
        let timers = [ack_at, self.stalls_at()].into_iter().flatten();
        timers.fold(self.dies_at(), Millis::min)
    }
}
