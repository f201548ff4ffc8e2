// SPDX-License-Identifier: GPL-2.0

//! What any thread may see of a TCP connection, without waiting for the program that owns it.

use crate::{
    c,
    inet::{from_be32, from_in6_addr, Net, Route},
};
use core::{net::SocketAddr, ptr::NonNull};
use kernel::{prelude::*, sync::aref::AlwaysRefCounted, types::Opaque};

/// Reads a field that TCP changes under a lock that the caller may not hold.
macro_rules! read_once {
    ($field:expr) => {
        (&raw const $field).read_volatile()
    };
}

/// The `struct sock` of a program's TCP socket.
#[repr(transparent)]
pub struct Sock(Opaque<c::tcp_sock>);

// SAFETY: The methods take the socket's spinlock, or do what TCP allows without it.
unsafe impl Sync for Sock {}
// SAFETY: Any thread may drop a reference.
unsafe impl Send for Sock {}

// SAFETY: A sock is not freed while `sock_hold` references remain.
unsafe impl AlwaysRefCounted for Sock {
    fn inc_ref(&self) {
        // SAFETY: The sock is live.
        unsafe { c::sock_hold(self.as_ptr()) }
    }

    unsafe fn dec_ref(sock: NonNull<Self>) {
        // SAFETY: The caller owns a reference.
        unsafe { c::sock_put(sock.as_ptr().cast()) }
    }
}

/// TCP's sequence numbers. Each is current, but they are not read at one instant.
pub struct Sequences {
    /// Of the next byte that the program writes.
    pub written: u32,
    /// Of the first byte that the peer has not acknowledged.
    pub acknowledged: u32,
    /// Of the next byte to arrive.
    pub arrived: u32,
    /// Of the next byte that the program reads.
    pub read: u32,
}

/// Facts about an established connection.
#[derive(Clone, Copy)]
pub struct Inspection {
    /// The first sequence number that TCP counted as acknowledged: the SYN's on the side that
    /// connected, and the first byte's on the side that accepted.
    pub first_acknowledged: u32,
    /// The sequence number of the peer's first byte.
    pub first_received: u32,
    /// How its packets leave.
    pub route: Route,
    /// Whether TCP-MD5 or TCP-AO signs its segments.
    pub signed: bool,
}

impl Sock {
    /// # Safety
    ///
    /// `sk` must be a full TCP sock that a program made, and be live for `'a`.
    pub(super) unsafe fn from_raw<'a>(sk: *mut c::sock) -> &'a Self {
        // SAFETY: A TCP sock is a `tcp_sock`, and `Self` is transparent.
        unsafe { &*sk.cast() }
    }

    pub(super) fn as_ptr(&self) -> *mut c::sock {
        self.0.get().cast()
    }

    fn state(&self) -> u32 {
        // SAFETY: The sock is live.
        unsafe { read_once!((*self.as_ptr()).__sk_common.skc_state) }.into()
    }

    fn flag(&self, flag: c::sock_flags) -> bool {
        // SAFETY: The sock is live.
        unsafe { c::sock_flag(self.as_ptr(), flag) }
    }

    /// Its namespace.
    pub fn net(&self) -> &Net {
        // SAFETY: A program's sock holds a counted reference to its namespace until it is freed.
        unsafe { Net::from_raw(c::sock_net(self.as_ptr())) }
    }

    /// Whether it has neither a connection nor an attempt at one, and is not listening.
    pub fn is_closed(&self) -> bool {
        self.state() == c::TCP_CLOSE
    }

    /// Its local and remote addresses.
    pub fn addresses(&self) -> (SocketAddr, SocketAddr) {
        let sk = self.as_ptr();
        // SAFETY: The sock is live, and is an `inet_sock`.
        unsafe {
            let common = &raw const (*sk).__sk_common;
            let (local, remote) = match u32::from((*common).skc_family) {
                c::AF_INET6 => (
                    from_in6_addr(read_once!((*common).skc_v6_rcv_saddr)),
                    from_in6_addr(read_once!((*common).skc_v6_daddr)),
                ),
                _ => (from_be32(c::inet_saddr(sk)), from_be32(c::inet_daddr(sk))),
            };
            let local_port = u16::from_be(read_once!((*sk.cast::<c::inet_sock>()).inet_sport));
            let remote_port = u16::from_be(c::inet_dport(sk));
            ((local, local_port).into(), (remote, remote_port).into())
        }
    }

    /// Where TCP stands in each direction.
    pub fn sequences(&self) -> Sequences {
        let tcp = self.0.get();
        // SAFETY: The sock is live.
        unsafe {
            Sequences {
                written: read_once!((*tcp).write_seq),
                acknowledged: read_once!((*tcp).snd_una),
                arrived: read_once!((*tcp).rcv_nxt),
                read: read_once!((*tcp).copied_seq),
            }
        }
    }

    /// How many bytes TCP holds for the program.
    pub fn unread(&self) -> usize {
        // SAFETY: The sock is live, and the function only reads its fields.
        unsafe { c::tcp_inq(self.as_ptr()) }.try_into().unwrap_or(0)
    }

    /// `SO_RCVLOWAT`.
    pub fn low_water_mark(&self) -> usize {
        // SAFETY: The sock is live.
        unsafe { read_once!((*self.as_ptr()).sk_rcvlowat) }.max(1) as usize
    }

    /// Whether `SO_LINGER` asks for a reset at the close.
    pub fn aborts_on_close(&self) -> bool {
        // SAFETY: The sock is live.
        self.flag(c::SOCK_LINGER) && unsafe { read_once!((*self.as_ptr()).sk_lingertime) } == 0
    }

    /// Whether `SO_ZEROCOPY` is set.
    pub fn wants_zerocopy(&self) -> bool {
        self.flag(c::SOCK_ZEROCOPY)
    }

    /// Returns `None` unless the connection is established, has a route and is not locked by a
    /// system call, which may be waiting on a page fault for as long as its program likes.
    pub fn inspect(&self) -> Option<Inspection> {
        // SAFETY: The sock is live, and the lock is the one that `bh_lock_sock` takes.
        unsafe {
            let lock = c::sock_spinlock(self.as_ptr());
            c::spin_lock_bh(lock);
            let inspection = self.inspect_locked();
            c::spin_unlock_bh(lock);
            inspection
        }
    }

    /// # Safety
    ///
    /// The caller must hold the sock's spinlock.
    unsafe fn inspect_locked(&self) -> Option<Inspection> {
        let (sk, tcp) = (self.as_ptr(), self.0.get());
        let unconnected = [c::TCP_CLOSE, c::TCP_LISTEN, c::TCP_SYN_SENT];
        // SAFETY: With the spinlock and no owner, the sock is ours as it is a TCP timer's, which
        // also renews the route. The sock keeps that route.
        unsafe {
            if c::sock_owned_by_user_nocheck(sk) || unconnected.contains(&self.state()) {
                return None;
            }
            (*(*tcp).inet_conn.icsk_af_ops).rebuild_header?(sk);
            let dst = NonNull::new(c::__sk_dst_get(sk))?;
            let signatures: &[bool] = &[
                #[cfg(CONFIG_TCP_MD5SIG)]
                !(*tcp).md5sig_info.is_null(),
                #[cfg(CONFIG_TCP_AO)]
                !(*tcp).ao_info.is_null(),
            ];
            Some(Inspection {
                first_acknowledged: (*tcp).snd_una.wrapping_sub((*tcp).bytes_acked as u32),
                first_received: (*tcp).rcv_nxt.wrapping_sub((*tcp).bytes_received as u32),
                route: self.net().classify(dst.as_ptr(), self.addresses().0.ip()),
                signed: signatures.contains(&true),
            })
        }
    }

    /// Whether `SO_ERROR` has something to report.
    pub fn has_error(&self) -> bool {
        // SAFETY: The sock is live.
        unsafe { read_once!((*self.as_ptr()).sk_err) != 0 }
    }

    /// Takes the error that `SO_ERROR` would report.
    pub fn take_error(&self) -> Result {
        // SAFETY: The sock is live, and the function exchanges the field atomically.
        kernel::error::to_result(unsafe { c::sock_error(self.as_ptr()) })
    }

    /// Sets `SO_ERROR`, and wakes everyone.
    pub fn report_error(&self, error: Error) {
        // SAFETY: The sock is live, and the field is read and written without the lock.
        unsafe { (&raw mut (*self.as_ptr()).sk_err).write_volatile(-error.to_errno()) };
        self.wake_all();
    }

    /// Wakes those who wait to read.
    pub fn wake_readers(&self) {
        self.wake(c::POLLIN | c::POLLRDNORM, c::POLL_IN);
    }

    /// Wakes those who wait to write.
    pub fn wake_writers(&self) {
        self.wake(c::POLLOUT | c::POLLWRNORM, c::POLL_OUT);
    }

    /// Wakes everyone who waits on the socket.
    pub fn wake_all(&self) {
        self.wake(0, c::POLL_IN);
    }

    /// It leaves out the sock's callbacks, since whoever replaced one may count on the lock.
    fn wake(&self, events: u32, band: u32) {
        let _rcu = kernel::sync::rcu::read_lock();
        let key = core::ptr::without_provenance_mut(events as usize);
        // SAFETY: The sock is live, and the RCU lock keeps its wait queue, if it still has one.
        unsafe {
            let queue = c::sk_wq_rcu(self.as_ptr());
            if c::skwq_has_sleeper(queue) {
                c::__wake_up(&raw mut (*queue).wait, c::TASK_INTERRUPTIBLE, 0, key);
            }
            c::sock_wake_async(queue, c::SOCK_WAKE_IO as c_int, band as c_int);
        }
    }
}
