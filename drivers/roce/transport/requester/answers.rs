// SPDX-License-Identifier: GPL-2.0

//! What the peer's acknowledgements and responses do to a requester.

use super::Requester;
use crate::transport::{
    flight::{Kind, Slot},
    packet::{Body, Header, Syndrome},
    Psn,
};
use core::ops::DerefMut;
use ferrule_core::engine::{Counter, Rows, SendQueue, Setback};
use ferrule_kapi::abi::Status;

impl<S: DerefMut<Target = [Slot]>> Requester<S> {
    /// Goes back, because an answer has shown that the oldest packet is lost.
    fn repair(&mut self, now: u64, queue: &impl SendQueue) {
        self.congested();
        self.resend(queue);
        self.recovery.repairing(now, self.unacknowledged);
    }

    /// Handles an answer for `sequence` that has overtaken a response.
    fn response_missing(&mut self, now: u64, sequence: u64, queue: &impl SendQueue) {
        // The rest of the old answers show the same gap. Only a new run of them shows a new one.
        let known = self
            .rewound
            .is_some_and(|(at, last)| at == self.unacknowledged && sequence >= last);
        if !known {
            self.repair(now, queue);
        }
        self.rewound = Some((self.unacknowledged, sequence));
    }

    /// Takes everything before `end` as received. `false` if that leaves out a response.
    #[inline]
    fn acknowledge(&mut self, end: u64, queue: &mut impl SendQueue) -> bool {
        while self.unacknowledged < end && !self.stopped {
            match self.flight.get(0) {
                Some(entry) if !entry.kind.needs_response() => {
                    self.unacknowledged = entry.end.min(end);
                }
                _ => return false,
            }
            self.next = self.next.max(self.unacknowledged);
            self.complete_finished(queue);
        }
        !self.stopped
    }

    /// Takes a packet from the peer's responder. [`Requester::poll`] must follow.
    ///
    /// `false` if the packet has to wait. It then comes again before any other, and before a poll.
    #[inline]
    pub(crate) fn handle(
        &mut self,
        now: u64,
        header: &Header,
        data: &[u8],
        queue: &mut impl SendQueue,
    ) -> bool {
        let before = self.unacknowledged;
        let taken = self.take_answer(now, header, data, queue);
        if self.early.first().is_some() && taken && self.unacknowledged > before {
            self.catch_up(now, queue);
        }
        taken
    }

    /// Takes the responses that have waited for a gap to be filled.
    #[inline(never)]
    fn catch_up(&mut self, now: u64, queue: &mut impl SendQueue) {
        let before = self.unacknowledged;
        while let Some((header, data)) = self.early.take(self.next_response()) {
            // One that would have to wait is as good as lost.
            self.take_answer(now, &header, &data, queue);
        }
        match self.early.first() {
            // The rest of the gap has been asked for.
            Some(_) if self.unacknowledged == before && self.next > before => self.cautious = true,
            Some(kept) if !self.stopped => self.response_missing(now, kept, queue),
            _ => {}
        }
    }

    /// The oldest packet that needs a response of its own.
    fn next_response(&self) -> u64 {
        (0..)
            .map_while(|position| self.flight.get(position))
            .find(|entry| entry.kind.needs_response())
            .map_or(self.sent_end, |entry| {
                self.start_of(&entry).max(self.unacknowledged)
            })
    }

    #[inline(always)]
    fn take_answer(
        &mut self,
        now: u64,
        header: &Header,
        data: &[u8],
        queue: &mut impl SendQueue,
    ) -> bool {
        if header.body == Body::Congestion {
            queue.count(Counter::ReceivedCongestion);
            self.congested();
            return true;
        }
        let before = self.unacknowledged;
        let sequence = header.psn.near(before);
        if self.stopped || sequence >= self.sent_end {
            queue.count(Counter::UnexpectedResponse);
            return true;
        }
        self.recovery.heard(now);
        if sequence < before {
            self.window.answered_again(sequence);
            queue.count(Counter::UnexpectedResponse);
            return true;
        }
        let syndrome = match header.body {
            Body::Acknowledge(syndrome, _) => Some(syndrome),
            _ => None,
        };
        let end = sequence + u64::from(syndrome == Some(Syndrome::Ack));
        let in_order = self.acknowledge(end, queue);
        if in_order && syndrome.is_none() {
            match self.take_response(&header.body, data, queue) {
                Ok(()) => {}
                Err(Setback::Pending) => return false,
                Err(Setback::Failed(status)) => self.stop(status, queue),
            }
        } else if syndrome.is_none() {
            self.early.keep(self.unacknowledged, *header, data);
        }
        self.note_progress(now, before);
        let in_oldest = self.flight.get(0).is_some_and(|entry| sequence < entry.end);
        match syndrome {
            _ if self.stopped => {}
            Some(Syndrome::Refused(status)) if in_oldest => self.stop(status, queue),
            // A repeated SEND or WRITE gets an ACK for the newest packet, ahead of the responses
            // to the repeats that follow it.
            Some(Syndrome::Ack) if sequence < self.repeats_end => {}
            _ if !in_order => self.response_missing(now, sequence, queue),
            // rxe follows an RNR NAK with this one, though nothing was lost.
            Some(Syndrome::SequenceError) if !self.recovery.is_paused() => {
                queue.count(Counter::ReceivedSequenceError);
                self.repair(now, queue);
            }
            Some(Syndrome::NotReady(code)) if !self.recovery.is_paused() => {
                queue.count(Counter::ReceivedRnr);
                if !self.recovery.pause(now, code) {
                    self.stop(Status::RnrRetriesExceeded, queue);
                }
                self.rewind();
                self.cautious = true;
            }
            _ => {}
        }
        true
    }

    #[inline(always)]
    fn note_progress(&mut self, now: u64, before: u64) {
        if self.unacknowledged > before {
            let in_flight = self.unacknowledged < self.sent_end;
            self.recovery
                .progressed(now, self.unacknowledged, in_flight);
            self.window.acknowledged(self.unacknowledged - before);
            self.cautious = false;
        }
    }

    /// Takes a row of middle responses that starts with `first`. `false` if they must come singly.
    pub(crate) fn handle_rows(
        &mut self,
        now: u64,
        first: &Header,
        packets: &[u8],
        rows: Rows,
        queue: &mut impl SendQueue,
    ) -> bool {
        let (before, end) = (
            self.unacknowledged,
            self.unacknowledged + u64::from(rows.count),
        );
        let all_well = !self.stopped
            && self.early.first().is_none()
            && first.psn == Psn::of(before)
            && rows.width == self.mtu.bytes();
        let read = self
            .flight
            .get(0)
            .filter(|entry| all_well && entry.kind == Kind::Read);
        let taken = read.is_some_and(|entry| {
            let (offset, _) =
                self.mtu
                    .cut(entry.length, (before - self.start_of(&entry)) as u32, 1);
            end < self.piece_end(&entry, before).min(self.next)
                && queue.scatter_rows(0, offset, packets, rows).is_ok()
        });
        if taken {
            self.unacknowledged = end;
            self.note_progress(now, before);
        }
        taken
    }

    /// Takes the response to the oldest packet.
    #[inline]
    fn take_response(
        &mut self,
        body: &Body,
        data: &[u8],
        queue: &mut impl SendQueue,
    ) -> Result<(), Setback> {
        let entry = self.flight.get(0).ok_or(Status::BadResponse)?;
        let sequence = self.unacknowledged;
        // Responders differ on which opcode a repeated READ starts with, so only lengths count.
        match (entry.kind, body) {
            (Kind::Read, Body::ReadResponse(..)) => {
                let index = (sequence - self.start_of(&entry)) as u32;
                let (offset, length) = self.mtu.cut(entry.length, index, 1);
                if data.len() != length as usize {
                    return Err(Status::BadResponse.into());
                }
                queue.scatter(0, offset, data)?;
            }
            (Kind::Atomic, Body::AtomicAcknowledge(original, _)) => {
                queue.scatter(0, 0, &original.to_ne_bytes())?;
            }
            (Kind::Confirmed, Body::ReadResponse(..)) if data.is_empty() => {}
            _ => return Err(Status::BadResponse.into()),
        }
        let piece_end = self.piece_end(&entry, sequence);
        if self.next <= sequence {
            // We went back too soon: this piece is on its way, and needs no second request.
            self.next = piece_end;
            self.reads = 1;
        }
        self.unacknowledged += 1;
        if self.unacknowledged == piece_end {
            self.reads = self.reads.saturating_sub(1);
            self.complete_finished(queue);
        }
        Ok(())
    }
}
