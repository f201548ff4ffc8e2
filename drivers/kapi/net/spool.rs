// SPDX-License-Identifier: GPL-2.0

//! Recycled pages that packets are written into and then lent to the network stack.
//!
//! A fresh page may cost a pass of zeroing, which is as much as the copy into it.

use crate::c;
use core::ptr::NonNull;
use kernel::{bindings as gfp, page::PAGE_SIZE, prelude::*};

const BLOCKS: usize = 16;
/// Enough for the longest train.
const BLOCK_SIZE: usize = 64 << 10;
/// Enough for the longest packet, for when memory is fragmented.
const SMALL_BLOCK_SIZE: usize = 8 << 10;

/// # Invariants
///
/// It owns a reference to `page`, whose `size` initialised bytes are at `address`.
struct Block {
    page: NonNull<c::page>,
    address: *mut u8,
    size: usize,
}

impl Block {
    fn new(size: usize) -> Option<Self> {
        let size = size.max(PAGE_SIZE);
        let flags = gfp::GFP_ATOMIC | gfp::__GFP_ZERO | gfp::__GFP_NOWARN | 1 << c::___GFP_COMP_BIT;
        // SAFETY: It can be called in any context with these flags.
        let page = NonNull::new(unsafe { c::alloc_pages(flags, (size / PAGE_SIZE).ilog2()) })?;
        // SAFETY: The page is ours, and is not in high memory.
        let address = unsafe { c::page_address(page.as_ptr()) }.cast();
        Some(Self {
            page,
            address,
            size,
        })
    }

    /// Whether every packet that used it has been freed.
    #[inline]
    fn is_free(&self) -> bool {
        // SAFETY: We hold the page.
        unsafe { c::page_ref_count(self.page.as_ptr()) == 1 }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: We own a reference.
        unsafe { c::put_page(self.page.as_ptr()) }
    }
}

/// A point in what a [`Spool`] has lent out.
#[derive(Clone, Copy)]
pub struct Mark {
    block: usize,
    round: u32,
}

/// Room to write packets in.
///
/// # Invariants
///
/// No packet refers to the current block from `used` on.
pub struct Spool {
    blocks: [Option<Block>; BLOCKS],
    /// How often each block has been started afresh.
    rounds: [u32; BLOCKS],
    current: usize,
    used: usize,
}

// SAFETY: Its pages belong to no thread.
unsafe impl Send for Spool {}

impl Default for Spool {
    fn default() -> Self {
        Self {
            blocks: [const { None }; BLOCKS],
            rounds: [0; BLOCKS],
            current: 0,
            used: 0,
        }
    }
}

impl Spool {
    /// The bytes that have not been lent out. They hold what earlier packets left there.
    #[inline]
    pub fn room(&mut self) -> &mut [u8] {
        match &self.blocks[self.current % BLOCKS] {
            // SAFETY: By the invariants, these bytes are initialised and ours alone.
            Some(block) => unsafe {
                core::slice::from_raw_parts_mut(
                    block.address.add(self.used),
                    block.size.wrapping_sub(self.used),
                )
            },
            None => &mut [],
        }
    }

    fn start(&mut self, index: usize) {
        self.rounds[index] = self.rounds[index].wrapping_add(1);
        (self.current, self.used) = (index, 0);
    }

    /// Makes the room a whole block, if one is free. The first is the likeliest to be in cache.
    pub fn recycle(&mut self) -> bool {
        let free = |block: &Option<Block>| block.as_ref().is_some_and(Block::is_free);
        let found = self.blocks.iter().position(free);
        found.inspect(|index| self.start(*index)).is_some()
    }

    /// Makes the room a whole block, of at least 8 KiB. `false` if there is no memory.
    pub fn renew(&mut self) -> bool {
        if self.recycle() {
            return true;
        }
        let Some(block) = Block::new(BLOCK_SIZE).or_else(|| Block::new(SMALL_BLOCK_SIZE)) else {
            return false;
        };
        let empty = self.blocks.iter().position(Option::is_none);
        let index = empty.unwrap_or((self.current + 1) % BLOCKS);
        self.blocks[index] = Some(block);
        self.start(index);
        true
    }

    /// Lends out the first `length` bytes of the room.
    #[inline]
    pub fn lend(&mut self, length: usize) -> Option<Payload<'_>> {
        let block = self.blocks[self.current % BLOCKS].as_ref()?;
        let offset = self.used;
        self.used = offset
            .checked_add(length)
            .filter(|end| *end <= block.size)?;
        Some(Payload {
            block,
            offset,
            length,
        })
    }

    /// Marks what has been lent out last.
    pub fn mark(&self) -> Mark {
        Mark {
            block: self.current,
            round: self.rounds[self.current],
        }
    }

    /// Whether packets from around `mark` are still queued somewhere.
    pub fn is_queued(&self, mark: Mark) -> bool {
        let block = self.blocks[mark.block].as_ref();
        self.rounds[mark.block] == mark.round && block.is_some_and(|block| !block.is_free())
    }
}

/// Bytes that a [`Spool`] has lent out, and does not write again while a packet holds them.
pub struct Payload<'a> {
    block: &'a Block,
    offset: usize,
    length: usize,
}

impl Payload<'_> {
    /// The number of bytes.
    #[inline]
    pub fn length(&self) -> usize {
        self.length
    }

    /// Takes up to `length` bytes off the front.
    #[inline]
    pub fn split_off_front(&mut self, length: usize) -> Self {
        let length = length.min(self.length);
        let front = Self { length, ..*self };
        self.offset += length;
        self.length -= length;
        front
    }

    /// # Safety
    ///
    /// `skb` must be ours alone, and have no fragments.
    #[inline]
    pub(super) unsafe fn attach(self, skb: *mut c::sk_buff) {
        let page = self.block.page.as_ptr();
        // SAFETY: The bytes are inside the page, and the skb gets a reference of its own.
        unsafe {
            c::get_page(page);
            c::skb_add_rx_frag(
                skb,
                0,
                page,
                self.offset as c_int,
                self.length as c_int,
                self.length as c_uint,
            );
        }
    }
}
