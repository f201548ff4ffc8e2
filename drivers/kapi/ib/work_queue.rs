// SPDX-License-Identifier: GPL-2.0

//! The device's end of a send or receive queue, and the buffers that its entries name.
//!
//! An SGE that the kernel posts may hold a bare pointer. It can only be followed through a borrow
//! of its entry, and only while the entry's epoch is its owner's. A completion needs the entry's
//! [`WorkId`], which ends that borrow.

use super::{
    ring::{Index, Offer, Ring},
    Owner, Span,
};
use crate::{
    abi::{SendHead, SendWqe, Sge},
    c,
};
use core::{marker::PhantomData, mem::offset_of};
use kernel::{
    prelude::*,
    sync::{rcu, Arc},
};

/// Where a kernel entry keeps its owner's epoch. Both layouts have a reserved field there.
pub(super) const EPOCH: usize = offset_of!(SendHead, reserved);

static_assert!(EPOCH == offset_of!(c::rxe_recv_wqe, reserved));
static_assert!(EPOCH == offset_of!(c::rxe_send_wr, reserved));
static_assert!(offset_of!(SendHead, opcode) == offset_of!(c::rxe_send_wr, opcode));
static_assert!(offset_of!(SendHead, flags) == offset_of!(c::rxe_send_wr, send_flags));
static_assert!(offset_of!(SendHead, extra) == offset_of!(c::rxe_send_wr, ex));
static_assert!(offset_of!(SendHead, operands) == offset_of!(c::rxe_send_wr, wr));
static_assert!(size_of::<Sge>() == size_of::<c::rxe_sge>());
static_assert!(size_of::<Sge>() == size_of::<c::ib_sge>());
static_assert!(offset_of!(c::rxe_send_wqe, dma) == 184 && Layout::SEND.payload == 208);

/// The offsets of an entry's fields. The ID comes first.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub(super) length: usize,
    pub(super) num_sge: usize,
    pub(super) payload: usize,
}

impl Layout {
    pub(super) const SEND: Self = Self::with_dma_at(offset_of!(c::rxe_send_wqe, dma));
    pub(super) const RECEIVE: Self = Self::with_dma_at(offset_of!(c::rxe_recv_wqe, dma));

    const fn with_dma_at(dma: usize) -> Self {
        Self {
            length: dma + offset_of!(c::rxe_dma_info, length),
            num_sge: dma + offset_of!(c::rxe_dma_info, num_sge),
            payload: dma + size_of::<c::rxe_dma_info>(),
        }
    }
}

/// A kernel QP's claim to what it posted in one epoch.
pub(super) struct Lease {
    pub(super) qp: Arc<Owner>,
    epoch: u32,
}

impl Lease {
    #[inline]
    pub(super) fn is_current(&self) -> bool {
        self.epoch == self.qp.epoch()
    }
}

/// The right to complete one request.
pub struct WorkId {
    pub(super) id: u64,
    /// Without it, the ID is a user's number and never reaches a kernel consumer.
    pub(super) lease: Option<Lease>,
}

/// The entries that a consumer has posted, oldest first.
///
/// # Invariants
///
/// Each slot of `ring` is at least `layout.payload` bytes long. If `kernel` is set, only a
/// `Poster` writes the ring, and never to the `available` slots from `consumer` on.
pub struct WorkQueue {
    ring: Arc<Ring>,
    layout: Layout,
    consumer: u32,
    /// Entries seen so far. A user cannot take one back by moving the producer index.
    available: u32,
    kernel: Option<Arc<Owner>>,
    _offer: Option<Offer>,
}

impl WorkQueue {
    pub(super) fn new(
        ring: Arc<Ring>,
        layout: Layout,
        kernel: Option<Arc<Owner>>,
        offer: Option<Offer>,
    ) -> Self {
        Self {
            ring,
            layout,
            consumer: 0,
            available: 0,
            kernel,
            _offer: offer,
        }
    }

    /// The most entries that it holds.
    pub fn capacity(&self) -> u32 {
        self.ring.capacity()
    }

    /// Looks for new entries, and returns the number of all entries.
    #[inline]
    pub fn refresh(&mut self) -> u32 {
        let posted = self
            .ring
            .distance(self.consumer, self.ring.load(Index::Producer));
        self.available = self.available.max(posted);
        self.available
    }

    /// Whether there is an entry at `position`.
    #[inline]
    pub fn has(&mut self, position: u32) -> bool {
        position < self.available || position < self.refresh()
    }

    /// The entry at `position`, if [`WorkQueue::has`] has found it.
    #[inline]
    pub fn entry<'a>(&'a self, position: u32, _rcu: &'a rcu::Guard) -> Option<Entry<'a>> {
        (position < self.available).then(|| Entry {
            queue: self,
            slot: self.ring.slot(self.consumer.wrapping_add(position)),
        })
    }

    /// Removes the oldest entry, on behalf of the QP that `qp` owns.
    #[inline]
    pub fn retire(&mut self, qp: &Arc<Owner>) -> Option<WorkId> {
        if !self.has(0) {
            return None;
        }
        let entry = Entry {
            queue: self,
            slot: self.ring.slot(self.consumer),
        };
        let work = entry.work(qp);
        self.advance(1);
        Some(work)
    }

    /// Removes the oldest entry, which gets no completion.
    #[inline]
    pub fn skip(&mut self) {
        self.advance(self.available.min(1));
    }

    /// Moves the oldest entry, a receive, into `taken`. `false` if there is none.
    #[inline]
    pub fn take(&mut self, qp: &Arc<Owner>, taken: &mut TakenReceive, rcu: &rcu::Guard) -> bool {
        let Some(entry) = self.has(0).then(|| self.entry(0, rcu)).flatten() else {
            return false;
        };
        let count = entry.field(self.layout.num_sge);
        let mut buffers = entry.buffers(count);
        taken.count =
            (buffers.count == count && count as usize <= taken.sges.len()).then_some(count);
        for copy in taken.sges.iter_mut().take(buffers.count as usize) {
            *copy = buffers.next().map(|buffer| buffer.sge).unwrap_or_default();
        }
        taken.id = Some(entry.work(qp));
        self.advance(1);
        true
    }

    /// Removes every entry, with no completion, and returns their number.
    pub fn discard(&mut self) -> u32 {
        let count = self.refresh();
        self.advance(count);
        count
    }

    #[inline]
    fn advance(&mut self, count: u32) {
        self.consumer = self.consumer.wrapping_add(count);
        self.available -= count;
        self.ring.store(Index::Consumer, self.consumer);
    }

    /// Moves the entries of a user's queue into this new one, if they fit.
    pub fn take_over(&mut self, old: &mut Self) -> Result {
        let count = old.refresh();
        let size = self.ring.slot_size();
        let users = self.kernel.is_none() && old.kernel.is_none();
        if !users || count > self.capacity() || size != old.ring.slot_size() {
            return Err(EINVAL);
        }
        for position in 0..count {
            let from = old.ring.slot(old.consumer.wrapping_add(position));
            let to = self.ring.slot(self.consumer.wrapping_add(position));
            // SAFETY: Both are slots of `size` bytes, in different rings.
            unsafe { c::memcpy(to.cast(), from.cast(), size) };
        }
        self.ring
            .store(Index::Producer, self.consumer.wrapping_add(count));
        old.advance(count);
        Ok(())
    }
}

/// One entry of a [`WorkQueue`]. A user may change it between any two reads.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    queue: &'a WorkQueue,
    slot: *mut u8,
}

impl<'a> Entry<'a> {
    /// Reads an aligned field, or zeroes if the slot is too short to have it.
    #[inline(always)]
    fn field<T: FromBytes>(&self, offset: usize) -> T {
        if offset.wrapping_add(size_of::<T>()) > self.queue.layout.payload {
            return T::new_zeroed();
        }
        // SAFETY: The field is inside the slot and aligned, and any bytes are a `T`.
        unsafe { self.slot.add(offset).cast::<T>().read_volatile() }
    }

    #[inline]
    fn is_trusted(&self) -> bool {
        let kernel = self.queue.kernel.as_ref();
        kernel.is_some_and(|owner| owner.epoch() == self.field::<u32>(EPOCH))
    }

    /// The right to complete it. The entry must leave its queue before anyone else gets that.
    #[inline(always)]
    fn work(&self, qp: &Arc<Owner>) -> WorkId {
        let lease = self.is_trusted().then(|| Lease {
            qp: qp.clone(),
            epoch: qp.epoch(),
        });
        WorkId {
            id: self.field(0),
            lease,
        }
    }

    /// A copy of a send entry.
    #[inline(always)]
    pub fn send(&self) -> SendWqe {
        SendWqe {
            head: self.field(0),
            length: self.field(self.queue.layout.length),
            num_sge: self.num_sge(),
        }
    }

    /// The opcode and flags of a send entry.
    #[inline]
    pub fn opcode_and_flags(&self) -> (u32, u32) {
        (
            self.field(offset_of!(SendHead, opcode)),
            self.field(offset_of!(SendHead, flags)),
        )
    }

    /// The number of SGEs that the entry claims to have.
    #[inline]
    pub fn num_sge(&self) -> u32 {
        self.field(self.queue.layout.num_sge)
    }

    #[inline]
    fn payload(&self) -> (*mut u8, usize) {
        let offset = self.queue.layout.payload;
        (
            self.slot.wrapping_add(offset),
            self.queue.ring.slot_size().wrapping_sub(offset),
        )
    }

    /// Its first `count` SGEs, or as many as fit in its slot.
    #[inline(always)]
    pub fn buffers(&self, count: u32) -> Buffers<'a> {
        let (first, room) = self.payload();
        let count = count.min((room / size_of::<Sge>()) as u32);
        Buffers {
            next: first.cast(),
            count,
            // The poster leaves `num_sge` at 0 for inline data, whose bytes are no SGEs.
            trusted: self.is_trusted() && count <= self.num_sge(),
            _entry: PhantomData,
        }
    }

    /// The room for inline data.
    #[inline]
    pub fn inline(&self) -> Span<'a> {
        let (first, room) = self.payload();
        // SAFETY: The bytes are in the ring, which the queue holds for `'a`.
        unsafe { Span::flat(first as usize, room, false) }
    }
}

/// A receive that has left its queue and has yet to complete.
pub struct TakenReceive {
    sges: KVec<Sge>,
    /// `None` if the entry claimed more SGEs than the queue allows.
    count: Option<u32>,
    id: Option<WorkId>,
}

impl TakenReceive {
    /// Makes room for a receive with `sges` SGEs.
    pub fn new(sges: u32) -> Result<Self> {
        Ok(Self {
            sges: KVec::from_elem(Sge::default(), sges as usize, GFP_KERNEL_ACCOUNT)?,
            count: None,
            id: None,
        })
    }

    /// Whether it holds a receive.
    #[inline]
    pub fn is_held(&self) -> bool {
        self.id.is_some()
    }

    /// The buffers of the receive, unless it is malformed.
    #[inline]
    pub fn buffers<'a>(&'a self, _rcu: &'a rcu::Guard) -> Option<Buffers<'a>> {
        Some(Buffers {
            next: self.sges.as_ptr(),
            count: self.count?,
            trusted: self
                .id
                .as_ref()?
                .lease
                .as_ref()
                .is_some_and(Lease::is_current),
            _entry: PhantomData,
        })
    }

    /// The ID that a user gave the receive.
    pub fn user_id(&self) -> Option<u64> {
        let work = self.id.as_ref()?;
        work.lease.is_none().then_some(work.id)
    }

    /// Gives up the receive.
    #[inline]
    pub fn release(&mut self) -> Option<WorkId> {
        self.id.take()
    }
}

/// The SGEs of one request.
///
/// # Invariants
///
/// `next` points to `count` SGEs that are readable for `'a`. If `trusted`, a kernel consumer
/// posted them and lends their memory for `'a`.
#[derive(Clone)]
pub struct Buffers<'a> {
    next: *const Sge,
    count: u32,
    trusted: bool,
    _entry: PhantomData<&'a ()>,
}

impl Buffers<'_> {
    /// The sum of their lengths.
    #[inline(always)]
    pub fn total_length(self) -> u64 {
        // So few lengths of 32 bits each cannot overflow.
        self.fold(0, |sum, buffer| sum.wrapping_add(buffer.sge.length.into()))
    }
}

impl<'a> Iterator for Buffers<'a> {
    type Item = Buffer<'a>;

    #[inline]
    fn next(&mut self) -> Option<Buffer<'a>> {
        self.count = self.count.checked_sub(1)?;
        // SAFETY: By the invariant there is an SGE here, and any bytes are one.
        let sge = unsafe { self.next.read_volatile() };
        self.next = self.next.wrapping_add(1);
        Some(Buffer {
            sge,
            trusted: self.trusted,
            _entry: PhantomData,
        })
    }
}

/// One SGE of a request.
pub struct Buffer<'a> {
    sge: Sge,
    trusted: bool,
    _entry: PhantomData<&'a ()>,
}

impl<'a> Buffer<'a> {
    /// The SGE.
    #[inline]
    pub fn sge(&self) -> Sge {
        self.sge
    }

    /// The memory at the SGE's address, for one whose key is a DMA key. `None` for a user's.
    #[inline]
    pub fn direct(&self) -> Option<Span<'a>> {
        let Sge {
            address, length, ..
        } = self.sge;
        if !self.trusted {
            return None;
        }
        // SAFETY: With virtual DMA, a kernel consumer's DMA address is a pointer, and the consumer
        // lends the memory until the request completes or its epoch ends.
        Some(unsafe { Span::flat(address as usize, length as usize, true) })
    }
}
