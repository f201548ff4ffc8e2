// SPDX-License-Identifier: GPL-2.0

//! One reliable, ordered sequence of messages, striped over links that come and go.
//!
//! A send completion shows only that the peer's adapter took a frame, so a message is kept until
//! the peer's engine acknowledges it, and is sent again if its link stalls or dies.

use super::{
    frame::{self, require, Kind, Message},
    link::{Link, Wire},
    queue::Queue,
    Cause, Millis, NoMemory,
};
use crate::platform::{self, Payload, Slots};

pub(crate) const MAX_LINKS: usize = 8;
/// How many messages may be unacknowledged.
pub(crate) const WINDOW: usize = 128;

struct Unacked {
    message: Message,
    /// The link that carried it last.
    carrier: Option<u32>,
}

/// Where new messages come from.
pub(super) trait Source {
    /// It may say no and then have none after all.
    fn is_dry(&self) -> bool;

    fn next_message(&mut self) -> Result<Option<Message>, NoMemory>;
}

pub(crate) struct Channel<W> {
    /// The empty slots come last.
    links: Slots<Link<W>>,
    unacked: Queue<Unacked>,
    /// The sequence number of the first of `unacked`.
    oldest: u32,
    /// How many of `unacked`, from the front, are known to be with a working link.
    placed: usize,
    /// Messages that wait for an earlier one, by sequence number modulo the window.
    arrived: Slots<Message>,
    expected: u32,
}

impl<W: Wire> Channel<W> {
    /// Sequence numbers start just short of wrapping, so that every group exercises that.
    pub(crate) const FIRST_SEQUENCE: u32 = 0xffff_fff0;

    pub(super) fn new() -> Result<Self, NoMemory> {
        Ok(Self {
            links: platform::slots(MAX_LINKS)?,
            unacked: Queue::default(),
            oldest: Self::FIRST_SEQUENCE,
            placed: 0,
            arrived: platform::slots(WINDOW)?,
            expected: Self::FIRST_SEQUENCE,
        })
    }

    pub(crate) fn links(&self) -> impl Iterator<Item = &Link<W>> {
        self.links.iter().map_while(Option::as_ref)
    }

    fn links_mut(links: &mut [Option<Link<W>>]) -> impl Iterator<Item = &mut Link<W>> {
        links.iter_mut().map_while(Option::as_mut)
    }

    pub(crate) fn link(&self, id: u32) -> Option<&Link<W>> {
        self.links().find(|link| link.id == id)
    }

    pub(super) fn link_mut(&mut self, id: u32) -> Option<&mut Link<W>> {
        Self::links_mut(&mut self.links).find(|link| link.id == id)
    }

    pub(super) fn add_link(&mut self, id: u32, wire: W, now: Millis) {
        let is_new = self.link(id).is_none();
        match self.links.iter_mut().find(|slot| slot.is_none()) {
            Some(slot) if is_new => *slot = Some(Link::new(id, wire, now)),
            _ => wire.retire(Cause::Refused),
        }
    }

    /// Returns false if there was no such link.
    pub(super) fn remove_link(&mut self, id: u32, cause: Cause) -> bool {
        let Some(slot) = self.links().position(|link| link.id == id) else {
            return false;
        };
        if let Some(link) = self.links[slot].take() {
            link.wire.retire(cause);
        }
        for slot in slot + 1..MAX_LINKS {
            self.links.swap(slot - 1, slot);
        }
        self.placed = 0;
        true
    }

    /// Tells the peer that the group is over, as far as credits allow, and lets go of everything.
    pub(super) fn close(&mut self, cause: Cause, now: Millis) {
        for mut link in self.links.iter_mut().filter_map(Option::take) {
            if cause != Cause::ClosedByPeer && link.can_ack() {
                link.send(&Message::new(Kind::Goodbye, 0, 0), 0, self.expected, now);
            }
            link.wire.retire(cause);
        }
        self.unacked = Queue::default();
        self.placed = 0;
        self.arrived.fill(None);
    }

    /// Takes in a frame. What it makes deliverable comes from [`Self::next_message`].
    pub(super) fn receive(
        &mut self,
        link: u32,
        head: &[u8],
        body: Option<Payload>,
        now: Millis,
    ) -> Result<(), Cause> {
        let Some(link) = self.link_mut(link) else {
            return Ok(());
        };
        let (message, counters) = frame::decode(head, body)?;
        link.receive(&message, counters.credit, now)?;

        // Links overtake each other, so both numbers may lie in the past.
        if let Some(acked) = distance(self.oldest, counters.ack) {
            require(acked <= self.unacked.len())?;
            for _ in 0..acked {
                self.unacked.pop();
            }
            self.oldest = counters.ack;
            self.placed = self.placed.saturating_sub(acked);
        }
        match message.kind {
            Kind::Ack => {}
            Kind::Goodbye => return Err(Cause::ClosedByPeer),
            Kind::Join => return Err(Cause::ProtocolError),
            _ => {
                if let Some(ahead) = distance(self.expected, counters.sequence) {
                    require(ahead < WINDOW)?;
                    self.arrived[counters.sequence as usize % WINDOW] = Some(message);
                }
            }
        }
        Ok(())
    }

    pub(super) fn next_message(&mut self) -> Option<Message> {
        let message = self.arrived[self.expected as usize % WINDOW].take()?;
        self.expected = self.expected.wrapping_add(1);
        Some(message)
    }

    /// The slot of the least loaded link that can take a frame now.
    fn best_link(&self) -> Option<usize> {
        let only_drained = self.links().all(|link| link.stalled || link.drained);
        self.links()
            .enumerate()
            .filter(|(_, link)| !link.stalled && link.drained == only_drained && link.can_carry())
            .min_by_key(|(_, link)| link.load())
            .map(|(slot, _)| slot)
    }

    /// Gives a link to each message that lacks a working one. Returns false if one must wait.
    fn place(&mut self, now: Millis) -> bool {
        while let Some(entry) = self.unacked.get(self.placed) {
            let carrier = entry.carrier.and_then(|id| self.link(id));
            if carrier.is_none_or(|link| link.stalled) {
                let link = self.best_link().and_then(|slot| self.links[slot].as_mut());
                let (Some(link), Some(entry)) = (link, self.unacked.get_mut(self.placed)) else {
                    return false;
                };
                let sequence = self.oldest.wrapping_add(self.placed as u32);
                link.send(&entry.message, sequence, self.expected, now);
                entry.carrier = Some(link.id);
            }
            self.placed += 1;
        }
        true
    }

    /// Sends what needs sending again, then new messages from `source`, then acknowledgements.
    pub(super) fn transmit(
        &mut self,
        now: Millis,
        source: &mut impl Source,
    ) -> Result<(), NoMemory> {
        while self.place(now)
            && !source.is_dry()
            && self.unacked.len() < WINDOW
            && self.best_link().is_some()
        {
            let Some(message) = source.next_message()? else {
                break;
            };
            self.unacked.push(Unacked {
                message,
                carrier: None,
            })?;
        }
        for link in Self::links_mut(&mut self.links) {
            if link.ack_is_due(now) && link.can_ack() {
                link.send(&Message::new(Kind::Ack, 0, 0), 0, self.expected, now);
            }
        }
        Ok(())
    }

    pub(super) fn mark_stalled_links(&mut self, now: Millis) {
        for link in Self::links_mut(&mut self.links) {
            if link.stalls_at().is_some_and(|at| now >= at) {
                link.stalled = true;
                self.placed = 0;
            }
        }
    }

    pub(super) fn silent_link(&self, now: Millis) -> Option<u32> {
        Some(self.links().find(|link| now >= link.dies_at())?.id)
    }

    pub(super) fn deadline(&self) -> Option<Millis> {
        self.links().map(Link::deadline).min()
    }
}

/// How far `to` lies after `from`, or `None` if it lies before.
pub(crate) fn distance(from: u32, to: u32) -> Option<usize> {
    usize::try_from(to.wrapping_sub(from) as i32).ok()
}
