// SPDX-License-Identifier: GPL-2.0

//! A user's memory.

use super::{span::Pieces, DeviceRef, OnDemandMemory, Span};
use crate::{abi::Access, c};
use kernel::{error::from_err_ptr, page::PAGE_SIZE, prelude::*};

/// The DMA address and length of each of the first `count` entries of `list`.
///
/// # Safety
///
/// `list` must have that many mapped entries, which outlive the iterator.
pub(super) unsafe fn segments(
    mut list: *mut c::scatterlist,
    count: usize,
) -> impl Iterator<Item = (usize, usize)> {
    // SAFETY: The caller vouches for `count` entries.
    (0..count).map(move |_| unsafe {
        let segment = ((*list).dma_address as usize, c::sg_dma_len(list) as usize);
        list = c::sg_next(list);
        segment
    })
}

/// The memory that a user registers.
pub enum UserMemory {
    /// With its pages fixed from the start.
    Pinned(PinnedMemory),
    /// With its pages faulted in as they are used.
    OnDemand(OnDemandMemory),
}

impl UserMemory {
    pub(super) fn new(device: DeviceRef, start: u64, len: u64, access: Access) -> Result<Self> {
        if access.contains(Access::ON_DEMAND) {
            OnDemandMemory::new(start, len, access).map(Self::OnDemand)
        } else {
            PinnedMemory::new(device, start, len, access).map(Self::Pinned)
        }
    }
}

/// A range of a user's memory, pinned and charged to its memlock limit. Dropping it may sleep.
///
/// # Invariants
///
/// `pages` has the kernel address of every page that `umem` pins, and they hold `len` bytes from
/// `offset` on.
pub struct PinnedMemory {
    umem: *mut c::ib_umem,
    pages: KVVec<usize>,
    offset: usize,
    len: usize,
    writable: bool,
    /// Releasing `umem` reads its device.
    _device: DeviceRef,
}

// SAFETY: Any thread may release a umem.
unsafe impl Send for PinnedMemory {}
// SAFETY: Shared access only makes spans.
unsafe impl Sync for PinnedMemory {}

impl PinnedMemory {
    fn new(device: DeviceRef, start: u64, len: u64, access: Access) -> Result<Self> {
        let len = len as usize;
        // SAFETY: The device is live, and the call checks the range.
        let umem = unsafe { c::ib_umem_get_va(device.as_ptr(), start, len, access.0 as c_int) };
        let mut memory = Self {
            umem: from_err_ptr(umem)?,
            pages: KVVec::new(),
            offset: start as usize % PAGE_SIZE,
            len: 0,
            // SAFETY: The umem is live.
            writable: unsafe { (*umem).writable() } != 0,
            _device: device,
        };
        // SAFETY: The umem is live, and its list is mapped.
        let (count, segments) = unsafe {
            let table = &(*umem).sgt_append.sgt;
            (
                c::ib_umem_num_pages(umem),
                segments(table.sgl, table.nents as usize),
            )
        };
        memory
            .pages
            .reserve(count, GFP_KERNEL_ACCOUNT | __GFP_NOWARN)?;
        let persistent = access.contains(Access::FLUSH_PERSISTENT);
        for (address, length) in segments {
            // SAFETY: It only looks the address up.
            if persistent && !unsafe { c::is_persistent(address as *mut c_void, length) } {
                return Err(EINVAL);
            }
            for page in (address..address + length).step_by(PAGE_SIZE) {
                memory.pages.push_within_capacity(page)?;
            }
        }
        if memory.pages.len() * PAGE_SIZE < memory.offset + len {
            return Err(EFAULT);
        }
        memory.len = len;
        Ok(memory)
    }

    /// All of its bytes.
    #[inline]
    pub fn span(&self) -> Span<'_> {
        // SAFETY: By the invariant the pages cover the range, and stay pinned while borrowed.
        unsafe {
            Span::new(
                Pieces::Pages(&self.pages),
                self.offset,
                self.len,
                self.writable,
            )
        }
    }
}

impl Drop for PinnedMemory {
    fn drop(&mut self) {
        // SAFETY: The umem is ours, and its device is live.
        unsafe { c::ib_umem_release(self.umem) }
    }
}
