// SPDX-License-Identifier: GPL-2.0

//! Received UDP packets, and trains of them.

use super::NetDevice;
use crate::c;
use core::{marker::PhantomData, ptr::NonNull, slice};
use kernel::prelude::*;

const UDP_HEADER: usize = size_of::<c::udphdr>();

/// A UDP packet, or a train of packets that share their IP and UDP headers.
///
/// # Invariants
///
/// It owns `skb`, whose data starts with the UDP header, and whose bytes nobody writes. The RCU
/// lock is held for `'a`.
pub struct Incoming<'a> {
    skb: NonNull<c::sk_buff>,
    _rcu: PhantomData<&'a ()>,
}

impl Incoming<'_> {
    /// # Safety
    ///
    /// `skb` must be what UDP passes to an encapsulation handler, which the result must not outlive.
    #[inline]
    pub(super) unsafe fn new(skb: *mut c::sk_buff) -> Option<Self> {
        let incoming = Self {
            skb: NonNull::new(skb)?,
            _rcu: PhantomData,
        };
        // SAFETY: We own the skb. A sender can still write pages that it has spliced, so copy them.
        let stable = unsafe {
            c::skb_frags_readable(skb)
                && (!c::skb_has_shared_frag(skb) || c::skb_linearize(skb) == 0)
        };
        stable.then_some(incoming)
    }

    /// The netdev that it arrived on.
    #[inline]
    pub fn netdev(&self) -> &NetDevice {
        // SAFETY: RCU keeps the netdev of a packet that is being received.
        unsafe { NetDevice::from_raw(c::skb_dev(self.skb.as_ptr())) }
    }

    /// Whether it is the copy of a multicast packet that this host has sent.
    #[inline]
    pub fn is_own_multicast(&self) -> bool {
        // SAFETY: We own the skb.
        unsafe { c::skb_is_looped_back(self.skb.as_ptr()) }
    }

    /// Everything from the start of the IP header to the end of the UDP header.
    #[inline]
    pub fn headers(&self) -> &[u8] {
        let skb = self.skb.as_ptr();
        // SAFETY: IP and UDP have pulled their headers into the head, one after the other.
        unsafe {
            let before = c::skb_network_offset(skb).unsigned_abs() as usize;
            slice::from_raw_parts(c::skb_network_header(skb), before + UDP_HEADER)
        }
    }

    /// The payload of each packet in turn. One that is not contiguous is copied to `spare`.
    #[inline]
    pub fn segments<'a>(&'a self, spare: &'a mut [u8]) -> Segments<'a> {
        let skb = self.skb.as_ptr();
        // SAFETY: We own the skb, whose head holds at least the UDP header.
        unsafe {
            let end = (*skb).len as usize;
            let size = (*c::skb_shinfo(skb)).gso_size;
            Segments {
                skb,
                offset: UDP_HEADER,
                end,
                size: if size == 0 { end } else { size.into() },
                piece: head(skb),
                piece_offset: 0,
                holder: skb,
                next_fragment: 0,
                spare,
                copied: false,
            }
        }
    }
}

impl Drop for Incoming<'_> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: We own the skb.
        unsafe { c::consume_skb(self.skb.as_ptr()) }
    }
}

/// # Safety
///
/// `skb` must be live and unchanged for `'a`.
#[inline]
unsafe fn head<'a>(skb: *mut c::sk_buff) -> &'a [u8] {
    // SAFETY: The head holds the bytes that are not in fragments.
    unsafe { slice::from_raw_parts((*skb).data, ((*skb).len - (*skb).data_len) as usize) }
}

/// Walks the packets of an [`Incoming`].
///
/// # Invariants
///
/// `piece` is the contiguous part of `skb` that starts at `piece_offset`. It is in `holder`, which
/// is `skb` or on its fragment list, just before fragment number `next_fragment`.
pub struct Segments<'a> {
    skb: *mut c::sk_buff,
    offset: usize,
    end: usize,
    size: usize,
    piece: &'a [u8],
    piece_offset: usize,
    holder: *mut c::sk_buff,
    next_fragment: usize,
    spare: &'a mut [u8],
    /// Whether `spare` holds the current packet.
    copied: bool,
}

impl<'a> Segments<'a> {
    /// Whether it has passed the last packet.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.offset >= self.end
    }

    /// Moves on by `count` packets.
    #[inline]
    pub fn advance(&mut self, count: u16) {
        self.offset += usize::from(count) * self.size;
        self.copied = false;
    }

    /// The current packet's payload. It is empty if it would not fit in the spare room.
    #[inline(always)]
    pub fn current(&mut self) -> &[u8] {
        let length = self.size.min(self.end.saturating_sub(self.offset));
        match self.in_piece(length) {
            Some(packet) => packet,
            None => self.seek(length),
        }
    }

    /// The current packet and those that lie right behind it in memory, once it has been read.
    #[inline]
    pub fn contiguous(&self) -> &'a [u8] {
        let start = self.offset.wrapping_sub(self.piece_offset);
        self.piece.get(start..).unwrap_or_default()
    }

    #[inline(always)]
    fn in_piece(&self, length: usize) -> Option<&'a [u8]> {
        self.piece
            .get(self.offset.wrapping_sub(self.piece_offset)..)?
            .get(..length)
    }

    fn seek(&mut self, length: usize) -> &[u8] {
        while self.offset >= self.piece_offset + self.piece.len() && self.next_piece() {}
        match self.in_piece(length) {
            Some(packet) => packet,
            None => self.copy(self.offset, length),
        }
    }

    fn copy(&mut self, offset: usize, length: usize) -> &[u8] {
        let spare = self.spare.get_mut(..length).unwrap_or_default();
        if !self.copied {
            let (to, length) = (spare.as_mut_ptr().cast(), spare.len() as c_int);
            // SAFETY: The skb is live, the call checks the range, and `spare` has room for it.
            self.copied = unsafe { c::skb_copy_bits(self.skb, offset as c_int, to, length) } == 0;
        }
        if self.copied {
            spare
        } else {
            &[]
        }
    }

    /// Moves on to the next piece. `false` if there is none, or the lists are nested.
    fn next_piece(&mut self) -> bool {
        // SAFETY: The skb and all on its list are live and unchanged, and their fragments are
        // readable. Without high memory, each fragment is contiguous.
        let piece = unsafe {
            let shared = c::skb_shinfo(self.holder);
            if self.next_fragment < (*shared).nr_frags.into() {
                let fragment = (&raw const (*shared).frags)
                    .cast::<c::skb_frag_t>()
                    .add(self.next_fragment);
                self.next_fragment += 1;
                slice::from_raw_parts(
                    c::skb_frag_address(fragment).cast(),
                    (*fragment).len as usize,
                )
            } else {
                let next = match (self.holder == self.skb, (*shared).frag_list) {
                    (true, first) => first,
                    (false, nested) if nested.is_null() => c::skb_next(self.holder),
                    (false, _) => return false,
                };
                if next.is_null() || !c::skb_frags_readable(next) || c::skb_has_shared_frag(next) {
                    return false;
                }
                (self.holder, self.next_fragment) = (next, 0);
                head(next)
            }
        };
        self.piece_offset += self.piece.len();
        self.piece = piece;
        true
    }
}
