// SPDX-License-Identifier: GPL-2.0

//! The arguments of `sendmsg` and `recvmsg`.

use crate::c;
use kernel::{
    alloc::flags::GFP_KERNEL_ACCOUNT,
    iov::{IovIterDest, IovIterSource},
    prelude::*,
};

/// `MSG_*` flags.
#[derive(Clone, Copy)]
pub struct Flags(pub(super) u32);

#[expect(missing_docs)]
impl Flags {
    pub const NONE: Self = Self(0);
    pub const DONTWAIT: Self = Self(c::MSG_DONTWAIT);
    pub const ERRQUEUE: Self = Self(c::MSG_ERRQUEUE);
    pub const FASTOPEN: Self = Self(c::MSG_FASTOPEN);
    pub const NOSIGNAL: Self = Self(c::MSG_NOSIGNAL);
    pub const OOB: Self = Self(c::MSG_OOB);
    pub const PEEK: Self = Self(c::MSG_PEEK);
    pub const TRUNC: Self = Self(c::MSG_TRUNC);
    pub const WAITALL: Self = Self(c::MSG_WAITALL);
    pub const ZEROCOPY: Self = Self(c::MSG_ZEROCOPY);

    /// Whether any of `flags` is set.
    pub fn has(self, flags: Self) -> bool {
        self.0 & flags.0 != 0
    }
}

impl core::ops::BitOr for Flags {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// The bytes that a program is sending.
pub struct Outbound<'a> {
    pub(super) header: &'a mut c::msghdr,
    /// The length that the call began with.
    len: usize,
}

impl<'a> Outbound<'a> {
    pub(super) fn new(header: &'a mut c::msghdr) -> Self {
        let mut message = Self { header, len: 0 };
        message.len = message.remaining();
        message
    }

    fn source(&mut self) -> &mut IovIterSource<'_> {
        // SAFETY: The iterator of a `sendmsg` is a source, and is ours for the call.
        unsafe { IovIterSource::from_raw((&raw mut self.header.msg_iter).cast()) }
    }

    /// The call's flags.
    pub fn flags(&self) -> Flags {
        Flags(self.header.msg_flags)
    }

    /// How many bytes are left.
    pub fn remaining(&mut self) -> usize {
        self.source().len()
    }

    /// Puts back bytes that were taken and not sent, so that `remaining` are left.
    pub fn rewind_to(&mut self, remaining: usize) {
        let excess = remaining.min(self.len).saturating_sub(self.remaining());
        // SAFETY: That leads no further back than where the call began.
        unsafe { self.source().revert(excess) }
    }

    /// Copies the next bytes, at most `limit`, to the end of `bytes`. Memory that this takes is
    /// charged to the program.
    pub fn take(&mut self, limit: usize, bytes: &mut KVec<u8>) -> Result {
        let len = limit.min(self.remaining());
        bytes.reserve(len, GFP_KERNEL_ACCOUNT)?;
        let room = &mut bytes.spare_capacity_mut()[..len];
        let copied = self.source().copy_from_iter_raw(room).len();
        if copied == 0 {
            return Err(EFAULT);
        }
        // SAFETY: That many bytes of the spare capacity have just been written.
        unsafe { bytes.inc_len(copied) };
        Ok(())
    }
}

/// The room that a program is receiving into.
pub struct Inbound<'a> {
    pub(super) header: &'a mut c::msghdr,
    pub(super) room: usize,
    pub(super) flags: Flags,
}

impl Inbound<'_> {
    /// The call's flags.
    pub fn flags(&self) -> Flags {
        self.flags
    }

    /// How many more bytes fit.
    pub fn room(&self) -> usize {
        self.room
    }

    /// Gives the program as many of `bytes` as fit. With `MSG_TRUNC` they are only counted.
    pub fn put(&mut self, bytes: &[u8]) -> Result<usize> {
        let bytes = &bytes[..bytes.len().min(self.room)];
        let copied = if self.flags.has(Flags::TRUNC) {
            bytes.len()
        } else {
            // SAFETY: The iterator of a `recvmsg` is a destination, and is ours for the call.
            unsafe { IovIterDest::from_raw((&raw mut self.header.msg_iter).cast()) }
                .copy_to_iter(bytes)
        };
        if copied == 0 && !bytes.is_empty() {
            return Err(EFAULT);
        }
        self.room -= copied;
        Ok(copied)
    }
}
