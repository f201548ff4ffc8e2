// SPDX-License-Identifier: GPL-2.0

//! What a device advertises, and the counts that hold it to that.

use ferrule_kapi::ib::raw;
use kernel::{
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc,
    },
};

/// Of PDs, CQs, SRQs, QPs, MRs, windows and address handles, each.
pub(crate) const OBJECTS: u32 = 1 << 20;
pub(crate) const QUEUE_ENTRIES: u32 = 1 << 20;
/// libfabric's rxm asks for up to 2^18, without a look at the limit.
pub(crate) const CQ_ENTRIES: u32 = (1 << 20) - 1;
pub(crate) const SGES: u32 = 32;
pub(crate) const INLINE_BYTES: u32 = 512;
pub(crate) const READS: u8 = 128;
pub(crate) const FAST_PAGES: u32 = 512;
pub(crate) const GROUPS: u32 = 8192;
pub(crate) const GROUP_MEMBERS: usize = 56;
pub(crate) const GIDS: u16 = 1024;

pub(crate) fn describe(device: &mut raw::ib_device_attr) {
    device.vendor_id = 0xff_ffff;
    device.max_mr_size = u64::MAX;
    device.page_size_cap = 0xffff_f000;
    device.device_cap_flags = (raw::IB_DEVICE_BAD_QKEY_CNTR
        | raw::IB_DEVICE_CURR_QP_STATE_MOD
        | raw::IB_DEVICE_PORT_ACTIVE_EVENT
        | raw::IB_DEVICE_SYS_IMAGE_GUID
        | raw::IB_DEVICE_RC_RNR_NAK_GEN
        | raw::IB_DEVICE_SRQ_RESIZE
        | raw::IB_DEVICE_MEM_WINDOW
        | raw::IB_DEVICE_MEM_WINDOW_TYPE_2B
        | raw::IB_DEVICE_MEM_MGT_EXTENSIONS
        | raw::IB_DEVICE_FLUSH_GLOBAL
        | raw::IB_DEVICE_FLUSH_PERSISTENT
        | raw::IB_DEVICE_ATOMIC_WRITE) as u64;
    device.kernel_cap_flags =
        (raw::IBK_ALLOW_USER_UNREG | raw::IBK_SG_GAPS_REG | raw::IBK_ON_DEMAND_PAGING).into();
    let paging = &mut device.odp_caps;
    paging.general_caps = (raw::IB_ODP_SUPPORT | raw::IB_ODP_SUPPORT_IMPLICIT).into();
    let paging = &mut paging.per_transport_caps;
    paging.ud_odp_caps =
        raw::IB_ODP_SUPPORT_SEND | raw::IB_ODP_SUPPORT_RECV | raw::IB_ODP_SUPPORT_SRQ_RECV;
    paging.uc_odp_caps = paging.ud_odp_caps | raw::IB_ODP_SUPPORT_WRITE;
    paging.rc_odp_caps = paging.uc_odp_caps
        | raw::IB_ODP_SUPPORT_READ
        | raw::IB_ODP_SUPPORT_ATOMIC
        | raw::IB_ODP_SUPPORT_FLUSH
        | raw::IB_ODP_SUPPORT_ATOMIC_WRITE;
    device.atomic_cap = raw::IB_ATOMIC_HCA;
    device.max_pd = OBJECTS;
    device.max_cq = OBJECTS;
    device.max_srq = OBJECTS;
    device.max_qp = OBJECTS;
    device.max_mr = OBJECTS;
    device.max_mw = OBJECTS;
    device.max_ah = OBJECTS;
    device.max_qp_wr = QUEUE_ENTRIES;
    device.max_srq_wr = QUEUE_ENTRIES;
    device.max_cqe = CQ_ENTRIES;
    device.max_send_sge = SGES;
    device.max_recv_sge = SGES;
    device.max_sge_rd = SGES;
    device.max_srq_sge = SGES;
    device.max_qp_rd_atom = READS.into();
    device.max_qp_init_rd_atom = READS.into();
    device.max_res_rd_atom = u32::from(READS) * OBJECTS;
    device.max_fast_reg_page_list_len = FAST_PAGES;
    device.max_mcast_grp = GROUPS;
    device.max_mcast_qp_attach = GROUP_MEMBERS as u32;
    device.max_total_mcast_qp_attach = GROUPS * GROUP_MEMBERS as u32;
    device.max_pkeys = 1;
    // About 134 ms, for a responder that has to wait for a CPU.
    device.local_ca_ack_delay = 15;
}

/// Counts the objects of one kind.
pub(crate) struct Quota(Arc<Atomic<u32>>);

/// One object's share of a [`Quota`].
pub(crate) struct Share(Arc<Atomic<u32>>);

impl Quota {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self(Arc::new(Atomic::new(0), GFP_KERNEL)?))
    }

    pub(crate) fn take(&self) -> Result<Share> {
        let before = self.0.fetch_add(1, Relaxed);
        let share = Share(self.0.clone());
        (before < OBJECTS).then_some(share).ok_or(ENOMEM)
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

/// A table with no number left is out of room, not busy.
pub(crate) fn full(error: Error) -> Error {
    if error == EBUSY {
        ENOMEM
    } else {
        error
    }
}
