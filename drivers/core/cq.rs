// SPDX-License-Identifier: GPL-2.0

//! Completion queues.

use crate::limits::{self, Share};
use ferrule_kapi::{
    abi::{Completion, Event, Qpn, Status},
    ib::{Arm, CompletionRing, Creation, KernelCompletion, Owner, Poll, WorkId},
};
use kernel::{
    prelude::*,
    sync::{new_spinlock_irq, Arc, SpinLockIrq},
};

/// The completions of a kernel CQ, oldest first.
struct Waiting {
    slots: KVVec<Option<KernelCompletion>>,
    oldest: usize,
    len: usize,
}

impl Waiting {
    fn new(entries: u32) -> Result<Self> {
        let mut slots = KVVec::with_capacity(entries as usize, GFP_KERNEL)?;
        for _ in 0..entries {
            slots.push_within_capacity(None)?;
        }
        Ok(Self {
            slots,
            oldest: 0,
            len: 0,
        })
    }

    fn index(&self, position: usize) -> usize {
        let index = self.oldest + position;
        index.checked_sub(self.slots.len()).unwrap_or(index)
    }

    fn push(&mut self, completion: KernelCompletion) -> bool {
        if self.len == self.slots.len() {
            return false;
        }
        let index = self.index(self.len);
        self.slots[index] = Some(completion);
        self.len += 1;
        true
    }

    fn pop(&mut self) -> Option<KernelCompletion> {
        self.len = self.len.checked_sub(1)?;
        let completion = self.slots[self.oldest].take();
        self.oldest = self.index(1);
        completion
    }
}

enum Store {
    User(CompletionRing),
    Kernel(Waiting),
}

impl Store {
    fn has_unread(&self) -> bool {
        match self {
            Self::User(ring) => ring.unread() != 0,
            Self::Kernel(waiting) => waiting.len != 0,
        }
    }
}

struct State {
    store: Store,
    armed: Option<Arm>,
    /// A completion has been lost, so no later one may look as if it came next.
    overrun: bool,
}

/// A completion queue.
#[pin_data]
pub struct Cq {
    pub(crate) owner: Arc<Owner>,
    #[pin]
    state: SpinLockIrq<State>,
    _share: Share,
}

impl Cq {
    /// Returns the CQ and its capacity.
    pub(crate) fn new(
        entries: u32,
        creation: &mut Creation,
        share: Share,
    ) -> Result<(Arc<Self>, u32)> {
        let owner = creation.owner().clone();
        let (capacity, store) = if owner.is_user() {
            let ring = Self::ring(entries, creation)?;
            (ring.capacity(), Store::User(ring))
        } else {
            (
                entries,
                Store::Kernel(Waiting::new(Self::checked(entries)?)?),
            )
        };
        let state = State {
            store,
            armed: None,
            overrun: false,
        };
        let cq = pin_init!(Self {
            owner,
            state <- new_spinlock_irq!(state),
            _share: share,
        });
        Ok((Arc::pin_init(cq, GFP_KERNEL_ACCOUNT)?, capacity))
    }

    fn checked(entries: u32) -> Result<u32> {
        (1..=limits::CQ_ENTRIES)
            .contains(&entries)
            .then_some(entries)
            .ok_or(EINVAL)
    }

    fn ring(entries: u32, creation: &mut Creation) -> Result<CompletionRing> {
        creation.completion_ring(Self::checked(entries)?)
    }

    pub(crate) fn resize(&self, entries: u32, creation: &mut Creation) -> Result<u32> {
        // Declared before the guard, so that the old ring is freed after the lock is dropped.
        let mut ring = Self::ring(entries, creation)?;
        let mut state = self.state.lock();
        let Store::User(current) = &mut state.store else {
            return Err(EOPNOTSUPP);
        };
        if current.unread() > entries {
            return Err(EINVAL);
        }
        ring.take_over(current)?;
        core::mem::swap(current, &mut ring);
        Ok(current.capacity())
    }

    /// Adds a completion. `false` if the CQ has overrun.
    pub(crate) fn push(
        &self,
        work: WorkId,
        qpn: Qpn,
        completion: &Completion,
        solicited: bool,
    ) -> bool {
        let mut state = self.state.lock();
        if state.overrun {
            return false;
        }
        let stored = match &mut state.store {
            Store::User(ring) => ring.push(&work, qpn, completion),
            Store::Kernel(waiting) => waiting.push(KernelCompletion {
                work,
                completion: *completion,
            }),
        };
        state.overrun = !stored;
        let urgent = solicited || completion.status != Status::Success;
        let notify = state
            .armed
            .take_if(|arm| urgent || *arm == Arm::Any)
            .is_some();
        drop(state);
        if !stored {
            self.owner.raise(Event::CqError);
        }
        if notify {
            self.owner.notify();
        }
        stored
    }

    /// Makes it as if a completion had found it full.
    pub(crate) fn overrun(&self) {
        let first = !core::mem::replace(&mut self.state.lock().overrun, true);
        if first {
            self.owner.raise(Event::CqError);
        }
    }

    pub(crate) fn poll(&self, poll: &mut Poll<'_>) {
        if let Store::Kernel(waiting) = &mut self.state.lock().store {
            while !poll.is_full() {
                let Some(completion) = waiting.pop() else {
                    break;
                };
                poll.push(completion);
            }
        }
    }

    /// Asks for a notification, and says whether completions are waiting.
    pub(crate) fn arm(&self, arm: Arm) -> bool {
        let mut state = self.state.lock();
        state.armed = state.armed.max(Some(arm));
        state.store.has_unread()
    }

    pub(crate) fn has_unread(&self) -> bool {
        self.state.lock().store.has_unread()
    }

    /// Removes a kernel QP's completions, which point to the QP and to its consumer's memory.
    pub(crate) fn purge(&self, qp: &Arc<Owner>) {
        if let Store::Kernel(waiting) = &mut self.state.lock().store {
            for _ in 0..waiting.len {
                if let Some(other) = waiting.pop().filter(|completion| !completion.is_for(qp)) {
                    waiting.push(other);
                }
            }
        }
    }
}
