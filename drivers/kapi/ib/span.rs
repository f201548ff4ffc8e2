// SPDX-License-Identifier: GPL-2.0

//! Bounds-checked access to memory that others may be using at the same time.

use super::OnDemandMemory;
use crate::c;
use kernel::{page::PAGE_SIZE, sync::atomic::Atomic};

/// Why an access stopped, perhaps after a part of it was done.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Miss {
    /// A page is being faulted in. Try again later.
    Absent,
    /// A page is not mapped or not writable, or two lengths differ.
    Refused,
}

/// A contiguous piece of a larger range.
#[derive(Clone, Copy, Default)]
pub(super) struct Extent {
    pub(super) address: usize,
    /// The offset in the range of its first byte.
    pub(super) start: usize,
    /// The offset after its last byte.
    pub(super) end: usize,
}

#[derive(Clone, Copy)]
pub(super) enum Pieces<'a> {
    /// An offset is an address.
    Flat,
    /// The addresses of whole pages.
    Pages(&'a [usize]),
    /// In order, with no gaps between their offsets.
    Extents(&'a [Extent]),
    /// An offset is an address in the user's process.
    OnDemand(&'a OnDemandMemory),
}

/// The address of the byte at `offset`, and the number of bytes from there to its extent's end.
#[inline(never)]
fn find(extents: &[Extent], offset: usize) -> (usize, usize) {
    let extent = extents[extents.partition_point(|extent| extent.end <= offset)];
    (
        extent.address.wrapping_add(offset - extent.start),
        extent.end - offset,
    )
}

/// Where a range's bytes lie in a buffer that has gaps between them.
#[derive(Clone, Copy)]
pub struct Stripes {
    /// The place of the first byte.
    pub start: usize,
    /// The bytes from there to the first gap.
    pub first: usize,
    /// The bytes between two gaps.
    pub width: usize,
    /// The length of a gap.
    pub gap: usize,
}

/// A range of bytes, which need not be contiguous.
///
/// No reference to the bytes is ever made, because a user or a device may change them at any time.
///
/// # Invariants
///
/// `pieces` covers the `len` bytes from `offset` on. Those that it finds are valid to read for
/// `'a`, and to write if `writable`.
#[derive(Clone, Copy)]
pub struct Span<'a> {
    pieces: Pieces<'a>,
    offset: usize,
    len: usize,
    writable: bool,
}

impl<'a> From<&'a [u8]> for Span<'a> {
    #[inline]
    fn from(bytes: &'a [u8]) -> Self {
        // SAFETY: The slice is valid to read for `'a`.
        unsafe { Self::flat(bytes.as_ptr() as usize, bytes.len(), false) }
    }
}

impl<'a> Span<'a> {
    /// # Safety
    ///
    /// The arguments must meet the type's invariants.
    #[inline]
    pub(super) unsafe fn new(
        pieces: Pieces<'a>,
        offset: usize,
        len: usize,
        writable: bool,
    ) -> Self {
        Self {
            pieces,
            offset,
            len,
            writable,
        }
    }

    /// # Safety
    ///
    /// The bytes must be valid to read for `'a`, and to write if `writable`.
    #[inline]
    pub(super) unsafe fn flat(address: usize, len: usize, writable: bool) -> Self {
        // SAFETY: The caller vouches for the bytes.
        unsafe { Self::new(Pieces::Flat, address, len, writable) }
    }

    /// The number of bytes.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it has no bytes.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The `len` bytes from `offset` on, if it has them all.
    #[inline(always)]
    pub fn slice(self, offset: usize, len: usize) -> Option<Self> {
        (len <= self.len.checked_sub(offset)?).then(|| Self {
            offset: self.offset.wrapping_add(offset),
            len,
            ..self
        })
    }

    /// Takes up to `len` bytes off the front.
    #[inline(always)]
    pub fn split_off_front(&mut self, len: usize) -> Self {
        let front = Self {
            len: len.min(self.len),
            ..*self
        };
        self.skip(front.len);
        front
    }

    /// The first contiguous run of a span that is not empty.
    #[inline(always)]
    fn first_run(&self, write: bool) -> Result<(*mut u8, usize), Miss> {
        let (address, room) = match self.pieces {
            Pieces::Flat => (self.offset, self.len),
            Pieces::Pages(pages) => {
                let inside = self.offset % PAGE_SIZE;
                (
                    pages[self.offset / PAGE_SIZE].wrapping_add(inside),
                    PAGE_SIZE - inside,
                )
            }
            Pieces::Extents(extents) => find(extents, self.offset),
            Pieces::OnDemand(memory) => (
                memory.find(self.offset, self.len, write)?,
                PAGE_SIZE - self.offset % PAGE_SIZE,
            ),
        };
        Ok((address as *mut u8, room.min(self.len)))
    }

    #[inline(always)]
    fn skip(&mut self, count: usize) {
        self.offset = self.offset.wrapping_add(count);
        self.len = self.len.wrapping_sub(count);
    }

    /// Fills `buffer`, which must be as long as the span.
    #[inline(always)]
    pub fn read(mut self, buffer: &mut [u8]) -> Result<(), Miss> {
        if buffer.len() != self.len {
            return Err(Miss::Refused);
        }
        let mut to = buffer.as_mut_ptr();
        while !self.is_empty() {
            let (from, count) = self.first_run(false)?;
            // SAFETY: The run is readable, and the rest of the exclusive buffer is as long as the
            // rest of the span.
            unsafe { c::memcpy(to.cast(), from.cast(), count) };
            to = to.wrapping_add(count);
            self.skip(count);
        }
        Ok(())
    }

    /// Overwrites the span with `source`, which must be as long.
    #[inline(always)]
    pub fn write(mut self, mut source: Span<'_>) -> Result<(), Miss> {
        if source.len != self.len || (!self.writable && !self.is_empty()) {
            return Err(Miss::Refused);
        }
        while !self.is_empty() {
            let (to, room) = self.first_run(true)?;
            let (from, available) = source.first_run(false)?;
            let count = room.min(available);
            // SAFETY: Both runs have `count` bytes, and the first is writable. Only runs that are
            // apart go to `memcpy`.
            unsafe {
                if (to as usize).abs_diff(from as usize) >= count {
                    c::memcpy(to.cast(), from.cast(), count);
                } else {
                    c::memmove(to.cast(), from.cast(), count);
                }
            }
            self.skip(count);
            source.skip(count);
        }
        Ok(())
    }

    /// Passes `copy` each run's address, its place in a buffer of `size` bytes, and its length.
    #[inline(always)]
    fn for_each_stripe(
        mut self,
        write: bool,
        (size, stripes): (usize, Stripes),
        copy: impl Fn(*mut u8, usize, usize),
    ) -> Result<(), Miss> {
        let (mut place, mut room) = (stripes.start, stripes.first);
        while !self.is_empty() {
            let (address, run) = self.first_run(write)?;
            let count = run.min(room);
            if count == 0 || count > size.saturating_sub(place) {
                return Err(Miss::Refused);
            }
            copy(address, place, count);
            self.skip(count);
            (place, room) = (place.wrapping_add(count), room - count);
            if room == 0 {
                (place, room) = (place.wrapping_add(stripes.gap), stripes.width);
            }
        }
        Ok(())
    }

    /// Copies the span into the `stripes` of `buffer`.
    pub fn read_striped(self, buffer: &mut [u8], stripes: Stripes) -> Result<(), Miss> {
        let to = buffer.as_mut_ptr();
        self.for_each_stripe(false, (buffer.len(), stripes), |from, place, count| {
            // SAFETY: The run is readable, and its place lies in the exclusive buffer.
            unsafe { c::memcpy(to.add(place).cast(), from.cast(), count) };
        })
    }

    /// Overwrites the span with the `stripes` of `buffer`.
    pub fn write_striped(self, buffer: &[u8], stripes: Stripes) -> Result<(), Miss> {
        if !self.writable {
            return Err(Miss::Refused);
        }
        self.for_each_stripe(true, (buffer.len(), stripes), |to, place, count| {
            // SAFETY: The run is writable, and so is apart from the buffer, which nobody may write.
            // Its place lies in that buffer.
            unsafe { c::memcpy(to.cast(), buffer.as_ptr().add(place).cast(), count) };
        })
    }

    #[inline(always)]
    fn for_each_run(mut self, visit: impl Fn(*mut u8, usize)) -> Result<(), Miss> {
        while !self.is_empty() {
            let (start, count) = self.first_run(false)?;
            visit(start, count);
            self.skip(count);
        }
        Ok(())
    }

    /// Finds out whether it can be read, so that a miss in a copy from it is known to be its own.
    #[inline(always)]
    pub fn probe(self) -> Result<Self, Miss> {
        if let Pieces::OnDemand(_) = self.pieces {
            self.for_each_run(|_, _| {})?;
        }
        Ok(self)
    }

    /// If its first page is absent, starts a fault for all of it.
    #[inline(always)]
    pub fn prepare(self, write: bool) -> Result<(), Miss> {
        if let (Pieces::OnDemand(_), false) = (self.pieces, self.is_empty()) {
            self.first_run(write && self.writable)?;
        }
        Ok(())
    }

    /// Writes it back from the CPUs' caches, and waits until persistent memory has it.
    pub fn persist(self) -> Result<(), Miss> {
        // SAFETY: The run is readable.
        self.for_each_run(|start, count| unsafe { c::arch_wb_cache_pmem(start.cast(), count) })?;
        // SAFETY: It is only a barrier.
        unsafe { c::pmem_wmb() };
        Ok(())
    }

    /// The span as an atomic, if it is eight writable bytes that are aligned in memory.
    #[inline]
    pub fn atomic(self) -> Result<&'a Atomic<u64>, Miss> {
        if !self.writable || self.len != 8 {
            return Err(Miss::Refused);
        }
        let (address, count) = self.first_run(true)?;
        let address = address.cast::<u64>();
        if count != 8 || !address.is_aligned() {
            return Err(Miss::Refused);
        }
        // SAFETY: The bytes are aligned and valid for `'a`, and the kernel makes no reference to
        // them but this kind.
        Ok(unsafe { Atomic::from_ptr(address) })
    }
}
