// SPDX-License-Identifier: GPL-2.0

//! Shared receive queues.

use crate::limits::{self, Share};
use ferrule_kapi::{
    abi::Event,
    ib::{Creation, Owner, SrqAttributes, TakenReceive, WorkQueue},
    new_spinlock_bh,
    sync::SpinLockBh,
};
use kernel::{
    prelude::*,
    sync::{rcu, Arc},
};

struct State {
    queue: WorkQueue,
    /// 0 once its event has been raised.
    limit: u32,
}

/// A shared receive queue.
#[pin_data]
pub struct Srq {
    pub(crate) owner: Arc<Owner>,
    /// Its buffers are checked against this domain, and not against a QP's.
    pub(crate) domain: u64,
    pub(crate) sges: u32,
    #[pin]
    state: SpinLockBh<State>,
    _share: Share,
}

impl Srq {
    pub(crate) fn new(
        domain: u64,
        attributes: SrqAttributes,
        creation: &mut Creation,
        share: Share,
    ) -> Result<Arc<Self>> {
        let sges = attributes.sges.max(1);
        // A limit is only armed by modifying the SRQ.
        let state = State {
            queue: Self::queue(attributes.receives, sges, creation)?,
            limit: 0,
        };
        let srq = pin_init!(Self {
            owner: creation.owner().clone(),
            domain,
            sges,
            state <- new_spinlock_bh!(state),
            _share: share,
        });
        Arc::pin_init(srq, GFP_KERNEL_ACCOUNT)
    }

    fn queue(receives: u32, sges: u32, creation: &mut Creation) -> Result<WorkQueue> {
        if !(1..=limits::QUEUE_ENTRIES).contains(&receives) || sges > limits::SGES {
            return Err(EINVAL);
        }
        creation.receive_queue(receives, sges)
    }

    pub(crate) fn modify(
        &self,
        resize: Option<(u32, &mut Creation)>,
        limit: Option<u32>,
    ) -> Result {
        let resize = resize.map(|(receives, creation)| Self::queue(receives, self.sges, creation));
        // Declared before the guard, so that the old queue is freed after the lock is dropped.
        let mut other = resize.transpose()?;
        let mut state = self.state.lock();
        let limit = limit.unwrap_or(state.limit);
        if limit > other.as_ref().unwrap_or(&state.queue).capacity() {
            return Err(EINVAL);
        }
        if let Some(queue) = &mut other {
            queue.take_over(&mut state.queue)?;
            core::mem::swap(queue, &mut state.queue);
        }
        state.limit = limit;
        Ok(())
    }

    pub(crate) fn attributes(&self) -> SrqAttributes {
        let state = self.state.lock();
        SrqAttributes {
            receives: state.queue.capacity().min(limits::QUEUE_ENTRIES),
            sges: self.sges,
            limit: state.limit,
        }
    }

    /// Moves the next receive into `taken`, for the QP that `qp` owns. `false` if there is none.
    pub(crate) fn take(&self, qp: &Arc<Owner>, taken: &mut TakenReceive, rcu: &rcu::Guard) -> bool {
        let mut state = self.state.lock();
        if !state.queue.take(qp, taken, rcu) {
            return false;
        }
        if state.limit != 0 && state.queue.refresh() < state.limit {
            state.limit = 0;
            self.owner.raise(Event::SrqLimit);
        }
        true
    }
}
