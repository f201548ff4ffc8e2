// SPDX-License-Identifier: GPL-2.0

//! Completions, in the forms that users and the kernel read.

use super::{
    ring::{Index, Offer, Ring},
    Owner, WorkId, PORT,
};
use crate::{
    abi::{Completion, Qpn, Trailer},
    c,
};
use core::mem::MaybeUninit;
use kernel::{prelude::*, sync::Arc};

const SL_OF_IPV6: u8 = 1;
const SL_OF_IPV4: u8 = 2;

/// The flags and the `ex` field that both forms share.
#[inline]
fn flags_and_extra(completion: &Completion) -> (u32, u32) {
    let grh = if completion.origin.is_some() {
        c::IB_WC_GRH
    } else {
        0
    };
    match completion.trailer {
        Trailer::None => (grh, 0),
        Trailer::Immediate(data) => (grh | c::IB_WC_WITH_IMM, u32::from_ne_bytes(data)),
        Trailer::Invalidate(key) => (grh | c::IB_WC_WITH_INVALIDATE, key.0),
    }
}

/// The device's end of a user's CQ.
pub struct CompletionRing {
    ring: Arc<Ring>,
    producer: u32,
    _offer: Offer,
}

impl CompletionRing {
    /// The slots of `ring` must have room for an `ib_uverbs_wc`.
    pub(super) fn new(ring: Arc<Ring>, offer: Offer) -> Self {
        Self {
            ring,
            producer: 0,
            _offer: offer,
        }
    }

    /// The most completions that it holds.
    pub fn capacity(&self) -> u32 {
        self.ring.capacity()
    }

    /// The number of completions that the user claims not to have read.
    #[inline]
    pub fn unread(&self) -> u32 {
        self.ring
            .distance(self.ring.load(Index::Consumer), self.producer)
    }

    #[inline]
    fn write(&mut self, entry: c::ib_uverbs_wc) {
        // SAFETY: The slot is aligned and has room for the entry, which has no padding.
        unsafe {
            self.ring
                .slot(self.producer)
                .cast::<c::ib_uverbs_wc>()
                .write_volatile(entry)
        };
        self.producer = self.producer.wrapping_add(1);
        self.ring.store(Index::Producer, self.producer);
    }

    /// Adds a completion. `false` if the ring is full.
    #[inline]
    pub fn push(&mut self, work: &WorkId, qpn: Qpn, completion: &Completion) -> bool {
        if self.unread() == self.ring.capacity() {
            return false;
        }
        let (wc_flags, invalidate_rkey) = flags_and_extra(completion);
        self.write(c::ib_uverbs_wc {
            // A kernel consumer's ID is a pointer.
            wr_id: if work.lease.is_none() { work.id } else { 0 },
            status: completion.status as u32,
            opcode: completion.kind as u32,
            vendor_err: 0,
            byte_len: completion.length,
            ex: c::ib_uverbs_wc__bindgen_ty_1 { invalidate_rkey },
            qp_num: qpn.get(),
            src_qp: completion.origin.map_or(0, |origin| origin.qpn.get()),
            wc_flags,
            pkey_index: 0,
            slid: 0,
            // Mellanox's RoCE cards give the IP version here, and UCX drops a datagram without it.
            sl: match completion.origin {
                Some(origin) if origin.ipv4 => SL_OF_IPV4,
                Some(_) => SL_OF_IPV6,
                None => 0,
            },
            dlid_path_bits: 0,
            port_num: PORT as u8,
            reserved: 0,
        });
        true
    }

    /// Copies the unread completions of `old` into this new ring, if they fit.
    pub fn take_over(&mut self, old: &Self) -> Result {
        let count = old.unread();
        if count > self.capacity() {
            return Err(EINVAL);
        }
        for age in (1..=count).rev() {
            let slot = old.ring.slot(old.producer.wrapping_sub(age));
            // SAFETY: The slot is aligned and holds an entry, which any bytes are.
            self.write(unsafe { slot.cast::<c::ib_uverbs_wc>().read_volatile() });
        }
        Ok(())
    }
}

/// A completion that waits in a kernel CQ.
pub struct KernelCompletion {
    /// The request.
    pub work: WorkId,
    /// How it ended.
    pub completion: Completion,
}

impl KernelCompletion {
    /// Whether it belongs to the QP that `qp` owns.
    pub fn is_for(&self, qp: &Arc<Owner>) -> bool {
        self.work
            .lease
            .as_ref()
            .is_some_and(|lease| Arc::ptr_eq(&lease.qp, qp))
    }
}

/// The array that a kernel consumer polls into.
pub struct Poll<'a> {
    pub(super) entries: &'a mut [MaybeUninit<c::ib_wc>],
    pub(super) filled: usize,
}

impl Poll<'_> {
    /// Whether the array is full.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.filled == self.entries.len()
    }

    /// Adds a completion, unless its QP has been reset or destroyed since.
    #[inline]
    pub fn push(&mut self, KernelCompletion { work, completion }: KernelCompletion) {
        let lease = work.lease.filter(|lease| lease.is_current());
        let qp = lease.as_ref().and_then(|lease| lease.qp.qp());
        let (Some(qp), Some(entry)) = (qp, self.entries.get_mut(self.filled)) else {
            return;
        };
        // SAFETY: All zeroes are a valid `ib_wc`.
        let wc = entry.write(unsafe { core::mem::zeroed() });
        let (mut flags, extra) = flags_and_extra(&completion);
        if let Some(origin) = completion.origin {
            flags |= c::IB_WC_WITH_NETWORK_HDR_TYPE;
            let network = if origin.ipv4 {
                c::RDMA_NETWORK_IPV4
            } else {
                c::RDMA_NETWORK_IPV6
            };
            wc.network_hdr_type = network as u8;
            wc.src_qp = origin.qpn.get();
            if let Some(vlan) = origin.vlan {
                flags |= c::IB_WC_WITH_VLAN;
                wc.vlan_id = vlan;
            }
        }
        wc.__bindgen_anon_1.wr_id = work.id;
        wc.status = completion.status as u32;
        wc.opcode = completion.kind as u32;
        wc.byte_len = completion.length;
        wc.qp = qp;
        wc.ex.invalidate_rkey = extra;
        wc.wc_flags = flags as c_int;
        wc.port_num = PORT;
        self.filled += 1;
    }
}
