// SPDX-License-Identifier: GPL-2.0

//! The requests that a reliable requester has started and not yet completed.
//!
//! A user can rewrite the send queue, so the protocol relies on this private record alone.

use core::ops::DerefMut;
use ferrule_core::engine::Operation;
use ferrule_kapi::abi::Status;

const MOST_SLOTS: u32 = 128;

/// How a request travels and is answered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Kind {
    /// It has been carried out here, and only waits for its turn to complete.
    #[default]
    Local,
    /// A SEND or WRITE, which any later answer acknowledges.
    Data,
    Read,
    Atomic,
    /// A flush or an atomic write, which an empty read response answers.
    Confirmed,
    /// It completes with this status when its turn comes, and nothing after it is sent.
    Failed(Status),
}

impl Kind {
    #[inline]
    pub(super) fn of(operation: &Operation) -> Self {
        match operation {
            Operation::Local(_) => Self::Local,
            Operation::Send(_) | Operation::Write(..) => Self::Data,
            Operation::Read(_) => Self::Read,
            Operation::Atomic(..) => Self::Atomic,
            Operation::AtomicWrite(_) | Operation::Flush(..) => Self::Confirmed,
            Operation::Datagram(..) => Self::Failed(Status::LocalOperation),
        }
    }

    /// Whether only its own response can complete it.
    #[inline]
    pub(super) fn needs_response(self) -> bool {
        matches!(self, Self::Read | Self::Atomic | Self::Confirmed)
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Entry {
    /// The sequence after its last packet.
    pub(super) end: u64,
    pub(super) length: u32,
    pub(super) kind: Kind,
}

/// An entry with only the low half of its end, to save memory.
#[derive(Clone, Copy, Default)]
pub(crate) struct Slot {
    end: u32,
    length: u32,
    kind: Kind,
}

impl Slot {
    /// How many a requester needs for a send queue of `depth` requests.
    pub(crate) fn needed_for(depth: u32) -> usize {
        depth.min(MOST_SLOTS).next_power_of_two() as usize
    }
}

/// A queue of entries, oldest first. Its positions are those of the send queue.
pub(super) struct Flight<S> {
    /// A power of two of them.
    entries: S,
    /// The end of the newest entry. Those of 128 messages lie within 2^30 of it.
    end: u64,
    oldest: usize,
    len: u32,
}

impl<S: DerefMut<Target = [Slot]>> Flight<S> {
    pub(super) fn new(entries: S) -> Self {
        Self {
            entries,
            end: 0,
            oldest: 0,
            len: 0,
        }
    }

    #[inline]
    pub(super) fn len(&self) -> u32 {
        self.len
    }

    #[inline]
    pub(super) fn is_full(&self) -> bool {
        self.len as usize == self.entries.len()
    }

    #[inline]
    fn index(&self, position: u32) -> usize {
        self.oldest.wrapping_add(position as usize) & self.entries.len().wrapping_sub(1)
    }

    #[inline]
    pub(super) fn get(&self, position: u32) -> Option<Entry> {
        (position < self.len).then(|| {
            let Slot { end, length, kind } = self.entries[self.index(position)];
            let end = self.end - u64::from((self.end as u32).wrapping_sub(end));
            Entry { end, length, kind }
        })
    }

    /// Adds an entry to a flight that is not full.
    #[inline]
    pub(super) fn push(&mut self, entry: Entry) {
        self.end = entry.end;
        let index = self.index(self.len);
        self.entries[index] = Slot {
            end: entry.end as u32,
            length: entry.length,
            kind: entry.kind,
        };
        self.len += 1;
    }

    /// Removes the oldest entry, which must exist.
    #[inline]
    pub(super) fn pop(&mut self) {
        self.oldest = self.index(1);
        self.len -= 1;
    }

    pub(super) fn fail(&mut self, position: u32, status: Status) {
        let index = self.index(position);
        self.entries[index].kind = Kind::Failed(status);
    }
}
