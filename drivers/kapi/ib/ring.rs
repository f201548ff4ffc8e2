// SPDX-License-Identifier: GPL-2.0

//! Rings in librxe's format, and their mappings into a user's process.

use super::pages::Pages;
use crate::c;
use core::mem::offset_of;
use kernel::{
    mm::virt::{self, VmaNew},
    page::PAGE_SIZE,
    prelude::*,
    rbtree::{RBTree, RBTreeNode},
    sync::{
        atomic::{Acquire, Atomic, Relaxed, Release},
        new_spinlock, Arc, SpinLock,
    },
};

const SLOTS: usize = size_of::<c::rxe_queue_buf>();

/// One of a ring's two indices.
#[derive(Clone, Copy)]
pub(super) enum Index {
    Producer = offset_of!(c::rxe_queue_buf, producer_index) as isize,
    Consumer = offset_of!(c::rxe_queue_buf, consumer_index) as isize,
}

/// A header and a power of two of slots, of which one stays empty.
///
/// A user may write every byte of a mapped ring at any time. So the geometry is kept here, every
/// index is masked, and no reference to a slot is ever made.
///
/// # Invariants
///
/// `pages` are `size` bytes long, and hold the header and `mask + 1` slots of
/// `1 << shift` bytes.
pub(super) struct Ring {
    pages: Pages,
    size: u32,
    shift: u32,
    mask: u32,
}

impl Ring {
    /// Allocates a ring for at least `entries` entries of `entry_size` bytes.
    pub(super) fn new(entries: u32, entry_size: usize) -> Result<Arc<Self>> {
        let slots = entries
            .checked_add(1)
            .and_then(u32::checked_next_power_of_two);
        let slots = slots.ok_or(EINVAL)?;
        let slot_size = entry_size.checked_next_power_of_two().ok_or(EINVAL)?;
        let size = u32::try_from(slot_size)?.checked_mul(slots).ok_or(EINVAL)? as usize;
        let size = u32::try_from((SLOTS + size).next_multiple_of(PAGE_SIZE))?;
        let ring = Self {
            pages: Pages::new(size as usize / PAGE_SIZE)?,
            size,
            shift: slot_size.ilog2(),
            mask: slots - 1,
        };
        let header = ring.pages.address().cast::<c::rxe_queue_buf>();
        // SAFETY: The area starts with room for the header, and nobody else has it yet.
        unsafe { ((*header).log2_elem_size, (*header).index_mask) = (ring.shift, ring.mask) };
        Ok(Arc::new(ring, GFP_KERNEL_ACCOUNT)?)
    }

    /// The most entries that it holds, which is also the mask for an index.
    #[inline]
    pub(super) fn capacity(&self) -> u32 {
        self.mask
    }

    #[inline]
    pub(super) fn slot_size(&self) -> usize {
        1usize.wrapping_shl(self.shift)
    }

    /// The start of a slot, which is aligned to eight bytes if its size is.
    #[inline]
    pub(super) fn slot(&self, index: u32) -> *mut u8 {
        let offset = ((index & self.mask) as usize).wrapping_shl(self.shift);
        self.pages
            .address()
            .wrapping_add(SLOTS)
            .wrapping_add(offset)
    }

    #[inline]
    fn index(&self, index: Index) -> &Atomic<u32> {
        // SAFETY: The index is an aligned field of the header, and the kernel only uses atomics
        // on it.
        unsafe { Atomic::from_ptr(self.pages.address().add(index as usize).cast()) }
    }

    /// Reads the other side's index.
    #[inline]
    pub(super) fn load(&self, index: Index) -> u32 {
        self.index(index).load(Acquire) & self.mask
    }

    /// Publishes our index. librxe does not mask what it reads.
    #[inline]
    pub(super) fn store(&self, index: Index, value: u32) {
        self.index(index).store(value & self.mask, Release);
    }

    /// The number of entries from `consumer` up to `producer`.
    #[inline]
    pub(super) fn distance(&self, consumer: u32, producer: u32) -> u32 {
        producer.wrapping_sub(consumer) & self.mask
    }

    /// Maps the pages with references of their own, so that the mapping outlives the ring.
    fn map(&self, vma: &VmaNew) -> Result {
        if vma.end() - vma.start() != self.size as usize || vma.flags() & virt::flags::SHARED == 0 {
            return Err(EINVAL);
        }
        vma.set_dontexpand();
        self.pages.insert_into(vma)
    }
}

/// A user's open device, and the rings that it may map.
#[pin_data]
pub(super) struct UserContext {
    /// By their offset in the device file.
    #[pin]
    rings: SpinLock<RBTree<u64, Arc<Ring>>>,
    next_offset: Atomic<u64>,
    /// Whether ib_uverbs has begun to destroy the context's objects by itself.
    pub(super) abandoned: Atomic<bool>,
}

impl UserContext {
    pub(super) fn new() -> Result<Arc<Self>> {
        let context = pin_init!(Self {
            rings <- new_spinlock!(RBTree::new()),
            next_offset: Atomic::new(0),
            abandoned: Atomic::new(false),
        });
        Arc::pin_init(context, GFP_KERNEL_ACCOUNT)
    }

    /// Lets the user map `ring`, at an offset that has not been used before.
    pub(super) fn offer(self: &Arc<Self>, ring: &Arc<Ring>) -> Result<(Offer, c::mminfo)> {
        let offset = self.next_offset.fetch_add(PAGE_SIZE as u64, Relaxed);
        let node = RBTreeNode::new(offset, ring.clone(), GFP_KERNEL_ACCOUNT)?;
        self.rings.lock().insert(node);
        let info = c::mminfo {
            offset,
            size: ring.size,
            pad: 0,
        };
        let context = self.clone();
        Ok((Offer { context, offset }, info))
    }

    /// Maps a ring, which ends its offer.
    pub(super) fn map(&self, offset: u64, vma: &VmaNew) -> Result {
        let ring = self.rings.lock().get(&offset).cloned();
        ring.ok_or(EINVAL)?.map(vma)?;
        self.withdraw(offset);
        Ok(())
    }

    fn withdraw(&self, offset: u64) {
        let node = self.rings.lock().remove_node(&offset);
        drop(node);
    }
}

/// Keeps a ring on offer.
pub(super) struct Offer {
    context: Arc<UserContext>,
    offset: u64,
}

impl Drop for Offer {
    fn drop(&mut self) {
        self.context.withdraw(self.offset);
    }
}
