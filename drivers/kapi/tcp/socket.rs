// SPDX-License-Identifier: GPL-2.0

//! TCP's own operations on a socket, for the length of one system call.

use super::{
    message::{Flags, Inbound, Outbound},
    sock::Sock,
};
use crate::c;
use core::ptr::null_mut;
use kernel::{error::to_result, prelude::*, types::Opaque};

/// `EPOLL*` bits.
#[derive(Clone, Copy, PartialEq)]
pub struct Readiness(pub(super) u32);

#[expect(missing_docs)]
impl Readiness {
    pub const READABLE: Self = Self(c::POLLIN | c::POLLRDNORM);
    pub const WRITABLE: Self = Self(c::POLLOUT | c::POLLWRNORM);
    pub const READ_HANGUP: Self = Self(c::POLLRDHUP);
    pub const HANGUP: Self = Self(c::POLLHUP);
    pub const ERROR: Self = Self(c::POLLERR);

    /// Whether any of `bits` is set.
    pub fn has(self, bits: Self) -> bool {
        self.0 & bits.0 != 0
    }

    /// Sets or clears `bits`.
    pub fn with(self, bits: Self, on: bool) -> Self {
        Self(if on {
            self.0 | bits.0
        } else {
            self.0 & !bits.0
        })
    }
}

impl core::ops::BitOr for Readiness {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// How much longer a call may block.
pub struct Timeout(c_long);

/// A program's TCP socket.
#[repr(transparent)]
pub struct Socket(Opaque<c::socket>);

fn count(status: c_int) -> Result<usize> {
    to_result(status).map(|()| status as usize)
}

impl Socket {
    /// # Safety
    ///
    /// `socket` must be a program's TCP socket that has a sock and is not released during `'a`.
    pub(super) unsafe fn from_raw<'a>(socket: *mut c::socket) -> &'a Self {
        // SAFETY: `Self` is transparent, and the caller vouches for the lifetime.
        unsafe { &*socket.cast() }
    }

    /// Its sock.
    pub fn sock(&self) -> &Sock {
        // SAFETY: The socket holds its sock until it is released.
        unsafe { Sock::from_raw((*self.0.get()).sk) }
    }

    /// The operations that it had before the ULP.
    pub(super) fn tcp(&self) -> &'static c::proto_ops {
        // SAFETY: The sock is live, its family is fixed, and the tables are constant.
        unsafe { tcp_operations((*self.sock().as_ptr()).__sk_common.skc_family.into()) }
    }

    /// Sends on TCP, with `extra` flags.
    pub fn send(&self, message: &mut Outbound<'_>, extra: Flags) -> Result<usize> {
        let (send, flags) = (self.tcp().sendmsg.ok_or(EOPNOTSUPP)?, message.flags());
        let len = message.remaining();
        message.header.msg_flags = (flags | extra).0;
        // SAFETY: These are the arguments of a `sendmsg` on this socket.
        let status = unsafe { send(self.0.get(), message.header, len) };
        message.header.msg_flags = flags.0;
        count(status)
    }

    /// Receives from TCP, with `extra` flags.
    pub fn receive(&self, message: &mut Inbound<'_>, extra: Flags) -> Result<usize> {
        let receive = self.tcp().recvmsg.ok_or(EOPNOTSUPP)?;
        let flags = (message.flags | extra).0 as c_int;
        // SAFETY: These are the arguments of a `recvmsg` on this socket, less what has been used.
        let len = count(unsafe { receive(self.0.get(), message.header, message.room, flags) })?;
        message.room = message.room.saturating_sub(len);
        Ok(len)
    }

    /// Shuts down TCP's sending side, its receiving side or both.
    pub fn shutdown(&self, read: bool, write: bool) -> Result {
        let shutdown = self.tcp().shutdown.ok_or(EOPNOTSUPP)?;
        let how = match (read, write) {
            (false, false) => return Ok(()),
            (true, false) => c::SHUT_RD,
            (false, true) => c::SHUT_WR,
            (true, true) => c::SHUT_RDWR,
        };
        // SAFETY: The socket is live.
        to_result(unsafe { shutdown(self.0.get(), how as c_int) })
    }

    /// Resets the TCP connection.
    pub fn abort(&self) {
        // SAFETY: The sock is live, and this thread does not hold its lock.
        unsafe { c::tcp_abort(self.sock().as_ptr(), -ECONNRESET.to_errno()) };
    }

    /// What TCP is ready for. It also asks TCP for a wake-up when there is room to write.
    pub fn readiness(&self) -> Readiness {
        // SAFETY: The socket is live, and without a poll table no file is needed.
        Readiness(unsafe { c::tcp_poll(null_mut(), self.0.get(), null_mut()) })
    }

    /// `SO_SNDTIMEO`, or no time at all with `MSG_DONTWAIT`.
    pub fn send_timeout(&self, flags: Flags) -> Timeout {
        // SAFETY: The sock is live.
        Timeout(unsafe { c::sock_sndtimeo(self.sock().as_ptr(), flags.has(Flags::DONTWAIT)) })
    }

    /// `SO_RCVTIMEO`, or no time at all with `MSG_DONTWAIT`.
    pub fn receive_timeout(&self, flags: Flags) -> Timeout {
        // SAFETY: The sock is live.
        Timeout(unsafe { c::sock_rcvtimeo(self.sock().as_ptr(), flags.has(Flags::DONTWAIT)) })
    }

    /// Sleeps on the socket until `is_ready` holds, which may itself sleep. It fails as TCP does
    /// when the time runs out or a signal comes.
    pub fn wait(&self, timeout: &mut Timeout, mut is_ready: impl FnMut() -> bool) -> Result {
        if timeout.0 == 0 {
            return Err(EAGAIN);
        }
        let entry = Opaque::<c::wait_queue_entry>::uninit();
        // SAFETY: The socket is live.
        let queue = unsafe { &raw mut (*self.0.get()).wq.wait };
        // SAFETY: The entry does not move, and is taken off the queue below.
        unsafe {
            c::init_woken_wait(entry.get());
            c::add_wait_queue(queue, entry.get());
        }
        let outcome = loop {
            if current!().signal_pending() {
                break Err(if timeout.0 == c_long::MAX {
                    ERESTARTSYS
                } else {
                    EINTR
                });
            } else if is_ready() {
                break Ok(());
            } else if timeout.0 == 0 {
                break Err(EAGAIN);
            }
            // SAFETY: The entry is this thread's, and is on the queue.
            timeout.0 = unsafe { c::wait_woken(entry.get(), c::TASK_INTERRUPTIBLE, timeout.0) };
        };
        // SAFETY: The entry is on the queue.
        unsafe { c::remove_wait_queue(queue, entry.get()) };
        outcome
    }

    /// Returns `EPIPE`, and raises `SIGPIPE` unless `flags` has `MSG_NOSIGNAL`.
    pub fn broken_pipe(&self, flags: Flags) -> Error {
        if !flags.has(Flags::NOSIGNAL) {
            // SAFETY: A `Socket` exists only during a system call.
            unsafe { c::raise_sigpipe() };
        }
        EPIPE
    }
}

pub(super) fn tcp_operations(family: u32) -> &'static c::proto_ops {
    // SAFETY: The tables are constant, and are part of the kernel image.
    unsafe {
        match family {
            c::AF_INET6 => &c::inet6_stream_ops,
            _ => &c::inet_stream_ops,
        }
    }
}
