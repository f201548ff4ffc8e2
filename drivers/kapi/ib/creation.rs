// SPDX-License-Identifier: GPL-2.0

//! Makes the queues of an object that is being created or resized.

use super::{
    poster::Poster,
    ring::{Offer, Ring, UserContext},
    work_queue::Layout,
    CompletionRing, Owner, WorkQueue,
};
use crate::{abi::Sge, c};
use kernel::{prelude::*, sync::Arc};

/// The consumer's end of a ring.
#[derive(Default)]
pub(super) enum End {
    #[default]
    None,
    User(c::mminfo),
    Kernel(Pin<KBox<Poster>>),
}

impl End {
    pub(super) fn info(&self) -> c::mminfo {
        match self {
            Self::User(info) => *info,
            _ => c::mminfo {
                offset: 0,
                size: 0,
                pad: 0,
            },
        }
    }

    pub(super) fn poster(&self) -> Option<&Poster> {
        match self {
            Self::Kernel(poster) => Some(poster),
            _ => None,
        }
    }
}

/// Makes an object's queues, and keeps the ends of them that go to its consumer.
pub struct Creation {
    pub(super) owner: Arc<Owner>,
    pub(super) user: Option<Arc<UserContext>>,
    pub(super) send: End,
    /// A receive queue or a completion ring.
    pub(super) receive: End,
}

impl Creation {
    pub(super) fn new(owner: Arc<Owner>, user: Option<Arc<UserContext>>) -> Self {
        Self {
            owner,
            user,
            send: End::None,
            receive: End::None,
        }
    }

    /// The object's consumer.
    pub fn owner(&self) -> &Arc<Owner> {
        &self.owner
    }

    /// Makes a send queue whose entries have room for `payload` bytes of SGEs or inline data.
    pub fn send_queue(&mut self, entries: u32, payload: u32) -> Result<WorkQueue> {
        let queue;
        (queue, self.send) = self.work_queue(Layout::SEND, entries, payload as usize)?;
        Ok(queue)
    }

    /// Makes a receive queue whose entries have room for `sges` SGEs.
    pub fn receive_queue(&mut self, entries: u32, sges: u32) -> Result<WorkQueue> {
        let payload = sges as usize * size_of::<Sge>();
        let queue;
        (queue, self.receive) = self.work_queue(Layout::RECEIVE, entries, payload)?;
        Ok(queue)
    }

    /// Makes the ring of a user's CQ.
    pub fn completion_ring(&mut self, entries: u32) -> Result<CompletionRing> {
        let ring = Ring::new(entries, size_of::<c::ib_uverbs_wc>())?;
        let (offer, info) = self.user.as_ref().ok_or(EINVAL)?.offer(&ring)?;
        self.receive = End::User(info);
        Ok(CompletionRing::new(ring, offer))
    }

    fn work_queue(&self, layout: Layout, entries: u32, payload: usize) -> Result<(WorkQueue, End)> {
        let ring = Ring::new(entries, layout.payload + payload)?;
        let (offer, end): (Option<Offer>, _) = match &self.user {
            Some(user) => {
                let (offer, info) = user.offer(&ring)?;
                (Some(offer), End::User(info))
            }
            None => {
                let poster = Poster::new(ring.clone(), payload);
                (None, End::Kernel(KBox::pin_init(poster, GFP_KERNEL)?))
            }
        };
        let kernel = offer.is_none().then(|| self.owner.clone());
        Ok((WorkQueue::new(ring, layout, kernel, offer), end))
    }
}
