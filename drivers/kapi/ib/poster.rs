// SPDX-License-Identifier: GPL-2.0

//! Writes a kernel consumer's work requests into a ring, in the form that a user's would have.

use super::{
    ops::ah_number,
    ring::{Index, Ring},
    work_queue::{Layout, EPOCH},
};
use crate::{
    abi::{
        AtomicOperands, DatagramOperands, Opcode, Operands, RdmaOperands, RegisterOperands,
        SendFlags, SendHead, Sge,
    },
    c,
};
use kernel::{
    prelude::*,
    sync::{new_spinlock_irq, Arc, SpinLockIrq},
};
use zerocopy::transmute;

/// A kernel consumer's end of a work queue.
///
/// # Invariants
///
/// Each slot of `ring` has room for `payload` bytes after the fixed part of its entry.
#[pin_data]
pub(super) struct Poster {
    ring: Arc<Ring>,
    payload: usize,
    #[pin]
    producer: SpinLockIrq<u32>,
}

impl Poster {
    pub(super) fn new(ring: Arc<Ring>, payload: usize) -> impl PinInit<Self> {
        pin_init!(Self {
            ring,
            payload,
            producer <- new_spinlock_irq!(0),
        })
    }

    /// Calls `write` with a free slot for each request from `*list` on, following `next`. After
    /// an error, `*list` is the request that was not posted.
    fn post<W>(
        &self,
        list: &mut *const W,
        epoch: u32,
        write: impl Fn(*const W, *mut u8) -> Result<*const W>,
    ) -> Result {
        let mut producer = self.producer.lock();
        let mut result = Ok(());
        while !list.is_null() && result.is_ok() {
            let used = self
                .ring
                .distance(self.ring.load(Index::Consumer), *producer);
            let slot = self.ring.slot(*producer);
            result = if used == self.ring.capacity() {
                Err(ENOMEM)
            } else {
                write(*list, slot)
            }
            .map(|next| {
                // SAFETY: The slot is free, and both layouts have this field.
                unsafe { slot.add(EPOCH).cast::<u32>().write(epoch) };
                *producer = producer.wrapping_add(1);
                *list = next;
            });
        }
        self.ring.store(Index::Producer, *producer);
        result
    }

    /// # Safety
    ///
    /// `slot` must be a free slot with `layout`, and `sges` must point to `count` SGEs.
    unsafe fn write_sges(
        &self,
        slot: *mut u8,
        layout: Layout,
        sges: *const c::ib_sge,
        count: c_int,
    ) -> Result {
        let count = usize::try_from(count)?;
        if count * size_of::<Sge>() > self.payload {
            return Err(EINVAL);
        }
        // SAFETY: The slot has room for the fields and for that many SGEs.
        unsafe {
            let mut length = 0u32;
            for index in 0..count {
                let sge = sges.add(index).read();
                length = length.saturating_add(sge.length);
                let to = slot.add(layout.payload).cast::<c::ib_sge>();
                to.add(index).write(sge);
            }
            slot.add(layout.length).cast::<u32>().write(length);
            slot.add(layout.num_sge).cast::<u32>().write(count as u32);
        }
        Ok(())
    }

    /// # Safety
    ///
    /// `slot` must be a free send slot, and the SGEs of `wr` must hold readable addresses.
    unsafe fn write_inline(&self, slot: *mut u8, wr: &c::ib_send_wr) -> Result {
        let mut length = 0;
        for index in 0..usize::try_from(wr.num_sge)? {
            // SAFETY: The request has `num_sge` SGEs.
            let sge = unsafe { wr.sg_list.add(index).read() };
            let size = sge.length as usize;
            if length + size > self.payload {
                return Err(EINVAL);
            }
            let to = slot.wrapping_add(Layout::SEND.payload + length);
            // SAFETY: The source is readable, and the slot has room.
            unsafe { c::memcpy(to.cast(), sge.addr as usize as *const c_void, size) };
            length += size;
        }
        // SAFETY: The slot has these fields.
        unsafe {
            slot.add(Layout::SEND.length)
                .cast::<u32>()
                .write(length as u32);
            slot.add(Layout::SEND.num_sge).cast::<u32>().write(0);
        }
        Ok(())
    }

    /// # Safety
    ///
    /// This must be a send queue, and `*list` what `ib_post_send` got for its QP.
    pub(super) unsafe fn post_sends(
        &self,
        list: &mut *const c::ib_send_wr,
        epoch: u32,
        datagram: bool,
    ) -> Result {
        // SAFETY: Each request of the list is valid, and `post` passes a free send slot.
        self.post(list, epoch, |request, slot| unsafe {
            let wr = &*request;
            let opcode = Opcode::from_raw(wr.opcode);
            // Consumers leave the SGE fields of these unset.
            if matches!(opcode, Some(Opcode::Register | Opcode::Invalidate)) {
                self.write_sges(slot, Layout::SEND, wr.sg_list, 0)?;
            } else if SendFlags(wr.send_flags as u32).contains(SendFlags::INLINE) {
                self.write_inline(slot, wr)?;
            } else {
                self.write_sges(slot, Layout::SEND, wr.sg_list, wr.num_sge)?;
            }
            slot.cast::<SendHead>().write(SendHead {
                wr_id: wr.__bindgen_anon_1.wr_id,
                reserved: 0,
                opcode: wr.opcode,
                flags: wr.send_flags as u32,
                extra: wr.ex.invalidate_rkey,
                operands: operands(request, opcode, datagram),
            });
            Ok(wr.next.cast_const())
        })
    }

    /// # Safety
    ///
    /// This must be a receive queue, and `*list` what `ib_post_recv` got for its QP or SRQ.
    pub(super) unsafe fn post_receives(
        &self,
        list: &mut *const c::ib_recv_wr,
        epoch: u32,
    ) -> Result {
        // SAFETY: Each request of the list is valid, and `post` passes a free receive slot.
        self.post(list, epoch, |request, slot| unsafe {
            let wr = &*request;
            self.write_sges(slot, Layout::RECEIVE, wr.sg_list, wr.num_sge)?;
            slot.cast::<u64>().write(wr.__bindgen_anon_1.wr_id);
            Ok(wr.next.cast_const())
        })
    }
}

/// # Safety
///
/// `request` must start the struct that its opcode calls for on its type of QP.
unsafe fn operands(
    request: *const c::ib_send_wr,
    opcode: Option<Opcode>,
    datagram: bool,
) -> Operands {
    use Opcode::*;
    // SAFETY: Each arm reads the struct that goes with its opcodes, whose objects are live.
    unsafe {
        match opcode {
            Some(Send | SendWithImmediate) if datagram => {
                let wr = &*request.cast::<c::ib_ud_wr>();
                transmute!(DatagramOperands {
                    qpn: wr.remote_qpn,
                    qkey: wr.remote_qkey,
                    ah: if wr.ah.is_null() { 0 } else { ah_number(wr.ah) },
                    ..Default::default()
                })
            }
            _ if datagram => Operands::default(),
            Some(Write | WriteWithImmediate | Read | ReadWithInvalidate | AtomicWrite) => {
                let wr = &*request.cast::<c::ib_rdma_wr>();
                transmute!(RdmaOperands {
                    address: wr.remote_addr,
                    rkey: wr.rkey,
                    ..Default::default()
                })
            }
            Some(CompareSwap | FetchAdd) => {
                let wr = &*request.cast::<c::ib_atomic_wr>();
                transmute!(AtomicOperands {
                    address: wr.remote_addr,
                    compare_or_add: wr.compare_add,
                    swap: wr.swap,
                    rkey: wr.rkey,
                    unused: 0,
                })
            }
            Some(Register) => {
                let wr = &*request.cast::<c::ib_reg_wr>();
                // A consumer may change the address after it has mapped the pages.
                transmute!(RegisterOperands {
                    address: (*wr.mr).iova,
                    length: (*wr.mr).length,
                    region: (*wr.mr).lkey,
                    new_key: wr.key,
                    access: wr.access as u32,
                    unused: 0,
                })
            }
            _ => Operands::default(),
        }
    }
}
