// SPDX-License-Identifier: GPL-2.0

//! Zeroed memory that a user's cgroup pays for, and that the user may map.
//!
//! vmalloc would do, but after a failure it keeps its pages for a while. The cgroup is then full,
//! and the caller's next page fault calls in the OOM killer.

use crate::c;
use kernel::{bindings as gfp, error::to_result, mm::virt::VmaNew, page::PAGE_SIZE, prelude::*};

/// # Invariants
///
/// It owns a reference to each of `pages`. `address` is null, or where they all lie in a row: by
/// `vmap` if there are several.
pub(super) struct Pages {
    pages: KVVec<*mut c::page>,
    address: *mut u8,
}

// SAFETY: The pages belong to no thread.
unsafe impl Send for Pages {}
// SAFETY: Shared access only hands out raw pointers.
unsafe impl Sync for Pages {}

impl Pages {
    pub(super) fn new(count: usize) -> Result<Self> {
        let flags = gfp::GFP_KERNEL_ACCOUNT
            | gfp::__GFP_ZERO
            | gfp::__GFP_NOWARN
            | 1 << c::___GFP_RETRY_MAYFAIL_BIT;
        let mut this = Self {
            pages: KVVec::with_capacity(count, GFP_KERNEL_ACCOUNT | __GFP_NOWARN)?,
            address: core::ptr::null_mut(),
        };
        for _ in 0..count {
            // SAFETY: It has no requirement beyond a context that may sleep.
            let page = unsafe { c::alloc_pages(flags, 0) };
            if page.is_null() {
                return Err(ENOMEM);
            }
            this.pages.push_within_capacity(page)?;
        }
        // SAFETY: The pages are ours, and are not in high memory.
        this.address = unsafe {
            match *this.pages {
                [only] => c::page_address(only),
                _ => c::vmap_pages(this.pages.as_mut_ptr(), count.try_into()?),
            }
        }
        .cast();
        (!this.address.is_null()).then_some(this).ok_or(ENOMEM)
    }

    #[inline]
    pub(super) fn address(&self) -> *mut u8 {
        self.address
    }

    /// Maps the pages at the start of `vma`, with references of their own.
    pub(super) fn insert_into(&self, vma: &VmaNew) -> Result {
        let addresses = (vma.start()..vma.end()).step_by(PAGE_SIZE);
        addresses.zip(&self.pages).try_for_each(|(address, page)| {
            // SAFETY: The page is ours, and the address is in a VMA that is still being set up.
            to_result(unsafe { c::vm_insert_page(vma.as_ptr().cast(), address, *page) })
        })
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: By the invariant, the mapping and the references are ours.
        unsafe {
            if self.pages.len() > 1 && !self.address.is_null() {
                c::vunmap(self.address.cast());
            }
            self.pages.iter().for_each(|page| c::put_page(*page));
        }
    }
}
