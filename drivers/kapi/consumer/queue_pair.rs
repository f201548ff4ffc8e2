// SPDX-License-Identifier: GPL-2.0

//! A QP with its CQ and PD, and the one order in which they can end.
//!
//! Each step takes the proof that the step before it returns, and only that step can make one:
//! closing the rings gives [`Closed`], draining gives [`Drained`], and destroying gives
//! [`Destroyed`], without which the rings do not let go of a posted buffer.

use super::{connection::OWNER, rings::Closed};
use crate::c;
use core::{
    mem::{zeroed, ManuallyDrop},
    ptr::null_mut,
};
use kernel::{
    error::{from_err_ptr, to_result},
    prelude::*,
};

struct ProtectionDomain(*mut c::ib_pd);

impl Drop for ProtectionDomain {
    fn drop(&mut self) {
        // SAFETY: The PD is ours, and its QP is gone or was never made.
        unsafe { c::ib_dealloc_pd_user(self.0, null_mut()) };
    }
}

struct CompletionQueue(*mut c::ib_cq);

impl Drop for CompletionQueue {
    fn drop(&mut self) {
        // SAFETY: The CQ is ours, and its QP is gone or was never made.
        unsafe { c::ib_free_cq(self.0) }
    }
}

/// What it takes to post. It is valid until the [`QueuePair`] is drained.
#[derive(Clone, Copy)]
pub(super) struct Target {
    pub(super) device: *mut c::ib_device,
    pub(super) qp: *mut c::ib_qp,
    pub(super) lkey: u32,
}

/// It must end through [`Self::drain`]. Dropping it frees nothing.
#[must_use]
pub(super) struct QueuePair {
    id: *mut c::rdma_cm_id,
    cq: ManuallyDrop<CompletionQueue>,
    pd: ManuallyDrop<ProtectionDomain>,
}

/// A QP in the error state, all of whose work requests have completed.
#[must_use]
pub(super) struct Drained(QueuePair);

/// Proof that neither the device nor a completion handler can touch a buffer again.
pub(super) struct Destroyed(());

impl QueuePair {
    /// Each queue takes `depth` work requests of two pieces.
    ///
    /// # Safety
    ///
    /// `id` must have a device and no QP, and must outlive the result.
    pub(super) unsafe fn new(
        id: *mut c::rdma_cm_id,
        depth: u32,
        context: *mut c_void,
    ) -> Result<Self> {
        // The drain posts one more on each queue.
        let depth = depth + 1;
        let owner = OWNER.as_char_ptr();
        // SAFETY: The id keeps the device, the name is static, and zeros are valid attributes.
        unsafe {
            let device = (*id).device;
            let pd = ProtectionDomain(from_err_ptr(c::__ib_alloc_pd(device, 0, owner))?);
            let entries = 2 * depth as c_int;
            let cq = c::__ib_alloc_cq_any(device, context, entries, c::IB_POLL_WORKQUEUE, owner);
            let cq = CompletionQueue(from_err_ptr(cq)?);
            // ib_core's own queue has a high priority. Its worker would interrupt a program at each
            // message, where this one finds a batch. Nothing can have completed yet.
            (*cq.0).comp_wq = c::system_dfl_wq;

            let mut attributes: c::ib_qp_init_attr = zeroed();
            attributes.qp_type = c::IB_QPT_RC;
            attributes.sq_sig_type = c::IB_SIGNAL_REQ_WR;
            (attributes.send_cq, attributes.recv_cq) = (cq.0, cq.0);
            (attributes.cap.max_send_wr, attributes.cap.max_recv_wr) = (depth, depth);
            (attributes.cap.max_send_sge, attributes.cap.max_recv_sge) = (2, 2);
            to_result(c::rdma_create_qp(id, pd.0, &mut attributes))?;
            let (cq, pd) = (ManuallyDrop::new(cq), ManuallyDrop::new(pd));
            Ok(Self { id, cq, pd })
        }
    }

    pub(super) fn target(&self) -> Target {
        // SAFETY: The id and the PD are live, and these fields are fixed while the QP exists.
        unsafe {
            Target {
                device: (*self.id).device,
                qp: (*self.id).qp,
                lkey: (*self.pd.0).local_dma_lkey,
            }
        }
    }

    /// Moves the QP to the error state, and waits until both queues have flushed.
    pub(super) fn drain(self, _no_more_posts: Closed) -> Drained {
        // SAFETY: The QP is live, nobody posts, and each queue and the CQ have a spare entry.
        unsafe { c::ib_drain_qp(self.target().qp) };
        Drained(self)
    }
}

impl Drained {
    pub(super) fn destroy(self) -> Destroyed {
        let QueuePair { id, cq, pd } = self.0;
        // SAFETY: The id is live and has a QP, which nothing else uses any more.
        unsafe { c::rdma_destroy_qp(id) };
        // Freeing the CQ waits for its handler.
        drop(ManuallyDrop::into_inner(cq));
        drop(ManuallyDrop::into_inner(pd));
        Destroyed(())
    }
}
