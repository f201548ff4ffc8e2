// SPDX-License-Identifier: GPL-2.0

//! A reliable connection: one attempt's id, QP, CQ, PD and buffers as one value.

use super::{
    id::{CmId, Event, Observer},
    queue_pair::QueuePair,
    rings::{Gate, Message, Rings, Sender, Shape},
};
use crate::c;
use core::mem::zeroed;
use kernel::{error::to_result, prelude::*, sync::Arc};

/// The owner that `rdma resource show` gives.
pub(super) const OWNER: &CStr = c"ferrule_kapi";
/// The most that the field holds. For "receiver not ready" it means without end.
const RETRIES: u8 = 7;

/// Handles a connection's completions, one at a time and in order.
pub trait Receiver: Observer {
    /// A message has arrived. `body` may be taken, and a new buffer is then posted in its place.
    fn received(self: &Arc<Self>, head: &[u8], body: &mut KVec<u8>);

    /// The send queue has more room.
    fn sent(&self) {}
}

/// What the CQ's context points to.
struct Completions<T> {
    sent: c::ib_cqe,
    received: c::ib_cqe,
    rings: Rings,
    receiver: Arc<T>,
}

impl<T: Receiver> Completions<T> {
    /// Returns the context and the length of a completion that succeeded. After a failure none
    /// does, and the buffers stay in the rings until the QP has gone.
    ///
    /// # Safety
    ///
    /// The caller must be handling `wc` for `cq`, whose context is a `Completions<T>`.
    unsafe fn check<'a>(cq: *mut c::ib_cq, wc: *mut c::ib_wc) -> Option<(&'a Self, usize)> {
        // SAFETY: The context outlives the CQ, whose freeing waits for this handler.
        let (this, wc) = unsafe { (&*(*cq).cq_context.cast::<Self>(), &*wc) };
        if wc.status != c::IB_WC_SUCCESS {
            this.receiver.event(Event::Failed);
            return None;
        }
        Some((this, wc.byte_len as usize))
    }

    /// # Safety
    ///
    /// As for [`Self::check`], and the completion must be a send's.
    unsafe extern "C" fn send_done(cq: *mut c::ib_cq, wc: *mut c::ib_wc) {
        // SAFETY: The caller's promise.
        if let Some((this, _)) = unsafe { Self::check(cq, wc) } {
            // SAFETY: Only signalled sends report success, and they do so in order.
            unsafe { this.rings.complete_sends() };
            this.receiver.sent();
        }
    }

    /// # Safety
    ///
    /// As for [`Self::check`], and the completion must be a receive's.
    unsafe extern "C" fn receive_done(cq: *mut c::ib_cq, wc: *mut c::ib_wc) {
        // SAFETY: The caller's promise.
        let Some((this, len)) = (unsafe { Self::check(cq, wc) }) else {
            return;
        };
        // SAFETY: Receives complete in order.
        if let Some(mut message) = unsafe { this.rings.complete_receive(len) } {
            this.receiver.received(&message.head, &mut message.body);
            if this.rings.post_receive(message).is_err() {
                this.receiver.event(Event::Failed);
            }
        }
    }
}

/// One attempt at a connection. Dropping it disconnects, drains and frees, in that order.
pub struct Connection<T> {
    /// `None` only during the drop.
    queue_pair: Option<QueuePair>,
    completions: Arc<Completions<T>>,
    /// Last, because it is what keeps the device.
    id: CmId<T>,
}

// SAFETY: Verbs objects may be used and destroyed from any thread.
unsafe impl<T: Receiver> Send for Connection<T> {}

impl<T: Receiver> Connection<T> {
    /// Builds the queues on the device of a request, or of an id whose route is resolved, and
    /// posts the receives.
    pub fn new(id: CmId<T>, shape: Shape) -> Result<Self> {
        id.check_port()?;
        if shape.head_len == 0 || shape.max_body == 0 {
            return Err(EINVAL);
        }
        let completions = Completions {
            sent: c::ib_cqe {
                done: Some(Completions::<T>::send_done),
            },
            received: c::ib_cqe {
                done: Some(Completions::<T>::receive_done),
            },
            rings: Rings::new(shape)?,
            receiver: id.observer().clone(),
        };
        let completions = Arc::new(completions, GFP_KERNEL)?;
        let context = Arc::as_ptr(&completions).cast_mut().cast();
        // SAFETY: A `CmId` has a device, gets a QP only here, and is dropped after it.
        let queue_pair = unsafe { QueuePair::new(id.as_ptr(), shape.depth() as u32, context) }?;
        let gate = |done: &c::ib_cqe| Gate {
            target: queue_pair.target(),
            done: core::ptr::from_ref(done).cast_mut(),
        };
        // SAFETY: The connection is made next, and its drop closes and frees the rings.
        unsafe {
            completions
                .rings
                .open(gate(&completions.sent), gate(&completions.received))
        };
        let connection = Self {
            queue_pair: Some(queue_pair),
            completions,
            id,
        };
        for _ in 0..=shape.receives {
            connection
                .completions
                .rings
                .post_receive(Message::default())?;
        }
        Ok(connection)
    }

    fn parameters(&self, data: &[u8]) -> Result<c::rdma_conn_param> {
        self.id.check_port()?;
        Ok(c::rdma_conn_param {
            private_data: data.as_ptr().cast(),
            private_data_len: data.len().try_into()?,
            retry_count: RETRIES,
            rnr_retry_count: RETRIES,
            // SAFETY: Zeros are valid, and allow the peer no RDMA read or atomic.
            ..unsafe { zeroed() }
        })
    }

    /// Sends the connection request, with up to 56 bytes of private data.
    pub fn connect(&mut self, data: &[u8]) -> Result {
        let mut parameters = self.parameters(data)?;
        // SAFETY: The id is live, and rdma_cm checks its state and copies the data.
        to_result(unsafe { c::rdma_connect(self.id.as_ptr(), &mut parameters) })
    }

    /// Accepts the request, with up to 196 bytes of private data.
    pub fn accept(&mut self, data: &[u8]) -> Result {
        let (id, mut parameters) = (self.id.as_ptr(), self.parameters(data)?);
        // SAFETY: The id is live and its handler lock is held. rdma_cm checks its state and
        // copies the data.
        to_result(unsafe {
            c::rdma_lock_handler(id);
            let status = c::rdma_accept(id, &mut parameters);
            c::rdma_unlock_handler(id);
            status
        })
    }

    /// A handle for sending once the connection is established.
    pub fn sender(&self) -> Sender {
        self.completions.rings.sender.clone()
    }

    /// The id that it was built on.
    pub fn id(&self) -> &CmId<T> {
        &self.id
    }
}

impl<T> Drop for Connection<T> {
    fn drop(&mut self) {
        let rings = &self.completions.rings;
        let closed = rings.close();
        if self.id.check_port().is_ok() {
            // SAFETY: The id is live. The call fails harmlessly if it never connected.
            unsafe { c::rdma_disconnect(self.id.as_ptr()) };
        }
        if let Some(queue_pair) = self.queue_pair.take() {
            rings.free(queue_pair.drain(closed).destroy());
        }
    }
}
