// SPDX-License-Identifier: GPL-2.0

//! Registering a ULP, and the socket operations that lead to it.
//!
//! A socket's state lives from the `setsockopt` or `accept` to its release. TCP's own ULP hooks
//! can run in a softirq and after that, so they are given nothing to free.

use super::{
    message::{Flags, Inbound, Outbound},
    sock::Sock,
    socket::{tcp_operations, Readiness, Socket},
};
use crate::c;
use core::{
    mem::{zeroed, ManuallyDrop},
    ptr::{null, null_mut},
};
use kernel::{
    error::{from_result, to_result},
    prelude::*,
    sync::{
        atomic::{Acquire, Atomic, Full, Release},
        Arc, ArcBorrow,
    },
    types::Opaque,
    uaccess::{UserPtr, UserSlice},
};

/// `SIOCINQ` and `SIOCOUTQ`, which are the terminal's `FIONREAD` and `TIOCOUTQ`.
const SIOCINQ: u32 = 0x541b;
const SIOCOUTQ: u32 = 0x5411;

/// A socket's receive queue or its send queue.
#[derive(Clone, Copy)]
#[expect(missing_docs)]
pub enum Direction {
    Incoming,
    Outgoing,
}

/// The state of one socket under a ULP. Every method may sleep, and several may run at once.
pub trait Ulp: Send + Sync + Sized + 'static {
    /// What all sockets share.
    type Protocol: Send + Sync;
    /// The name that `TCP_ULP` takes.
    const NAME: &'static CStr;
    /// The level of the ULP's own socket options.
    const OPTION_LEVEL: i32;
    /// The value of such an option.
    type Option: AsRef<[u8]>;

    /// A program asks for the ULP, before it connects or while it listens. The sock is locked.
    fn attach(protocol: &Self::Protocol, sock: &Sock) -> Result<Arc<Self>>;
    /// This listener has accepted `child`. After an error the child is plain TCP.
    fn accepted(&self, child: &Sock) -> Result<Arc<Self>>;
    /// TCP's `connect` has returned, with a connection, an attempt at one or neither.
    fn connected(this: ArcBorrow<'_, Self>, socket: &Socket);
    /// `connect` is about to dissolve the connection.
    fn disconnecting(&self);
    /// `sendmsg`, and so `write` and `sendfile`.
    fn send(
        this: ArcBorrow<'_, Self>,
        socket: &Socket,
        message: &mut Outbound<'_>,
    ) -> Result<usize>;
    /// `recvmsg`, and so `read` and `splice`.
    fn receive(
        this: ArcBorrow<'_, Self>,
        socket: &Socket,
        message: &mut Inbound<'_>,
    ) -> Result<usize>;
    /// Corrects what TCP says that the socket is ready for.
    fn poll(&self, tcp: Readiness) -> Readiness;
    /// `shutdown`.
    fn shutdown(&self, socket: &Socket, read: bool, write: bool) -> Result;
    /// How many bytes are queued, if TCP's answer will not do.
    fn queued(&self, direction: Direction) -> Option<usize>;
    /// `getsockopt` at [`Self::OPTION_LEVEL`].
    fn option(&self, name: i32) -> Result<Self::Option>;
    /// The last descriptor is closed. TCP's close follows.
    fn close(&self, socket: &Socket);
}

/// The `Tables` of the one registered ULP. TCP gives `init` no way to find them.
static REGISTERED: Atomic<*mut c_void> = Atomic::new(null_mut());

struct Tables<T: Ulp> {
    ulp: Opaque<c::tcp_ulp_ops>,
    ipv4: c::proto_ops,
    ipv6: c::proto_ops,
    protocol: Arc<T::Protocol>,
}

/// A registered ULP. There can be one at a time, and its module should drop it on exit.
pub struct Registration<T: Ulp>(ManuallyDrop<Arc<Tables<T>>>);

// SAFETY: The tables do not change, apart from a list entry that TCP locks.
unsafe impl<T: Ulp> Send for Registration<T> {}
// SAFETY: It has no methods.
unsafe impl<T: Ulp> Sync for Registration<T> {}

impl<T: Ulp> Registration<T> {
    /// Registers the ULP. Each of its sockets keeps `module` loaded.
    pub fn new(module: &'static ThisModule, protocol: Arc<T::Protocol>) -> Result<Self> {
        let owner = module.as_ptr().cast();
        let mut ulp = c::tcp_ulp_ops {
            init: Some(Tables::<T>::init),
            clone: Some(clone),
            owner,
            // SAFETY: Zeros are valid for the other fields.
            ..unsafe { zeroed() }
        };
        let name = T::NAME.to_bytes_with_nul();
        ulp.name
            .get_mut(..name.len())
            .ok_or(EINVAL)?
            .copy_from_slice(name);
        let tables = Tables {
            ulp: Opaque::new(ulp),
            ipv4: Tables::<T>::operations(c::AF_INET, owner),
            ipv6: Tables::<T>::operations(c::AF_INET6, owner),
            protocol,
        };
        let tables = Arc::new(tables, GFP_KERNEL)?;
        let raw = Arc::as_ptr(&tables).cast_mut().cast();
        REGISTERED.cmpxchg(null_mut(), raw, Full).or(Err(EBUSY))?;
        // SAFETY: The table does not move, and is unregistered before it is freed.
        to_result(unsafe { c::tcp_register_ulp(tables.ulp.get()) })
            .inspect_err(|_| REGISTERED.store(null_mut(), Release))?;
        Ok(Self(ManuallyDrop::new(tables)))
    }
}

impl<T: Ulp> Drop for Registration<T> {
    fn drop(&mut self) {
        // SAFETY: The ULP is registered. Whatever uses the tables holds the module, so nothing
        // does if that is going. Otherwise they are never freed.
        unsafe {
            c::tcp_unregister_ulp(self.0.ulp.get());
            if c::module_is_going(self.0.ipv4.owner) {
                REGISTERED.store(null_mut(), Release);
                ManuallyDrop::drop(&mut self.0);
            }
        }
    }
}

/// A connection starts as a copy of its listener. It gets a ULP of its own when it is accepted.
///
/// # Safety
///
/// `child` must be a TCP sock that nothing else uses yet.
unsafe extern "C" fn clone(_: *const c::request_sock, child: *mut c::sock, _: c::gfp_t) {
    let child = child.cast::<c::inet_connection_sock>();
    // SAFETY: The caller's promise.
    unsafe { ((*child).icsk_ulp_ops, (*child).icsk_ulp_data) = (null(), null_mut()) };
}

/// # Safety
///
/// `sk` must be a TCP sock that is live for `'a`, and have no other ULP.
unsafe fn state_slot<'a>(sk: *mut c::sock) -> &'a Atomic<*mut c_void> {
    // SAFETY: Only this file touches the field of such a sock once it is in use, and atomically.
    unsafe { Atomic::from_ptr(&raw mut (*sk.cast::<c::inet_connection_sock>()).icsk_ulp_data) }
}

/// The socket layer calls these with valid arguments, for a socket that has the tables'
/// operations and that is not released meanwhile. That is the contract of each.
#[expect(clippy::missing_safety_doc)]
impl<T: Ulp> Tables<T> {
    fn operations(family: u32, owner: *mut c::module) -> c::proto_ops {
        c::proto_ops {
            owner,
            release: Some(Self::release),
            connect: Some(Self::connect),
            accept: Some(Self::accept),
            poll: Some(Self::poll),
            ioctl: Some(Self::ioctl),
            shutdown: Some(Self::shutdown),
            getsockopt: Some(Self::getsockopt),
            sendmsg: Some(Self::sendmsg),
            recvmsg: Some(Self::recvmsg),
            // These would go round the ULP. Without `splice_read`, a splice uses `recvmsg`.
            mmap: Some(c::sock_no_mmap),
            splice_read: None,
            set_peek_off: None,
            peek_len: None,
            read_sock: None,
            read_skb: None,
            sendmsg_locked: None,
            ..*tcp_operations(family)
        }
    }

    unsafe fn registered<'a>() -> &'a Self {
        // SAFETY: The caller holds the module, so the slot still has the tables that led here.
        unsafe { &*REGISTERED.load(Acquire).cast() }
    }

    /// The state is missing only for a call that races with `init`.
    unsafe fn enter<'a>(socket: *mut c::socket) -> (&'a Socket, Result<ArcBorrow<'a, T>>) {
        // SAFETY: The socket is a program's TCP socket, whose slot holds an `Arc<T>` until the
        // release.
        unsafe {
            let state = state_slot((*socket).sk).load(Acquire).cast::<T>();
            let state = (!state.is_null()).then(|| ArcBorrow::from_raw(state));
            (Socket::from_raw(socket), state.ok_or(ENOTCONN))
        }
    }

    /// TCP calls it with the sock locked, and with the module held.
    unsafe extern "C" fn init(sk: *mut c::sock) -> c_int {
        // SAFETY: The lock keeps the sock's socket, state and ULP as they are. The checks leave
        // only a program's TCP socket, whose operations have no owner to put. The socket layer
        // puts the new owner at the release.
        from_result(|| unsafe {
            let (tables, socket) = (Self::registered(), (*sk).sk_socket);
            let family = u32::from((*sk).__sk_common.skc_family);
            let is_plain =
                !socket.is_null() && core::ptr::eq((*socket).ops, tcp_operations(family));
            if !is_plain || !c::sock_holds_net(sk) {
                return Err(EOPNOTSUPP);
            }
            if ![c::TCP_CLOSE, c::TCP_LISTEN].contains(&(*sk).__sk_common.skc_state.into()) {
                return Err(EISCONN);
            }
            let state = T::attach(&tables.protocol, Sock::from_raw(sk))?;
            state_slot(sk).store(Arc::into_raw(state).cast_mut().cast(), Release);
            let operations = if family == c::AF_INET6 {
                &tables.ipv6
            } else {
                &tables.ipv4
            };
            c::__module_get(operations.owner);
            Atomic::<*mut c::proto_ops>::from_ptr((&raw mut (*socket).ops).cast())
                .store(core::ptr::from_ref(operations).cast_mut(), Release);
            Ok(0)
        })
    }

    unsafe extern "C" fn accept(
        listener: *mut c::socket,
        child: *mut c::socket,
        arguments: *mut c::proto_accept_arg,
    ) -> c_int {
        // SAFETY: The child has our operations and a module reference for them, and nobody else
        // can use it yet. It is given either a state and the ULP's own module reference, or TCP's
        // operations. The listener holds the module meanwhile.
        from_result(|| unsafe {
            let (socket, state) = Self::enter(listener);
            to_result(socket.tcp().accept.ok_or(EOPNOTSUPP)?(
                listener, child, arguments,
            ))?;
            let (sk, ulp) = ((*child).sk, Self::registered().ulp.get());
            match state.and_then(|state| state.accepted(Sock::from_raw(sk))) {
                Ok(state) => {
                    state_slot(sk).store(Arc::into_raw(state).cast_mut().cast(), Release);
                    c::__module_get((*ulp).owner);
                    (*sk.cast::<c::inet_connection_sock>()).icsk_ulp_ops = ulp;
                }
                Err(_) => {
                    (*child).ops = socket.tcp();
                    c::module_put((*ulp).owner);
                }
            }
            Ok(0)
        })
    }

    unsafe extern "C" fn release(socket: *mut c::socket) -> c_int {
        // SAFETY: No other operation runs now, so the state can be taken. The ULP is taken off
        // under the lock, so that a connection that lingers does not hold the module. The socket
        // layer holds it until this returns.
        unsafe {
            let sk = (*socket).sk;
            if sk.is_null() {
                return 0;
            }
            let state = state_slot(sk).xchg(null_mut(), Full).cast::<T>();
            let wrapper = Socket::from_raw(socket);
            if !state.is_null() {
                Arc::from_raw(state).close(wrapper);
                c::lock_sock_nested(sk, 0);
                (*sk.cast::<c::inet_connection_sock>()).icsk_ulp_ops = null();
                c::release_sock(sk);
                c::module_put(Self::registered().ipv4.owner);
            }
            wrapper.tcp().release.map_or(0, |release| release(socket))
        }
    }

    unsafe extern "C" fn connect(
        raw: *mut c::socket,
        address: *mut c::sockaddr_unsized,
        len: c_int,
        flags: c_int,
    ) -> c_int {
        // SAFETY: The arguments are passed on as they came, and the address has `len` bytes.
        from_result(|| unsafe {
            let (socket, state) = Self::enter(raw);
            let state = state?;
            if len >= 2 && u32::from((*address).sa_family) == c::AF_UNSPEC {
                state.disconnecting();
            }
            let status = socket.tcp().connect.ok_or(EOPNOTSUPP)?(raw, address, len, flags);
            T::connected(state, socket);
            Ok(status)
        })
    }

    unsafe extern "C" fn sendmsg(raw: *mut c::socket, header: *mut c::msghdr, _: usize) -> c_int {
        // SAFETY: The contract above. The header is this call's alone.
        let ((socket, state), header) = unsafe { (Self::enter(raw), &mut *header) };
        from_result(|| Ok(T::send(state?, socket, &mut Outbound::new(header))?.try_into()?))
    }

    unsafe extern "C" fn recvmsg(
        raw: *mut c::socket,
        header: *mut c::msghdr,
        room: usize,
        flags: c_int,
    ) -> c_int {
        // SAFETY: The contract above. The header is this call's alone.
        let ((socket, state), header) = unsafe { (Self::enter(raw), &mut *header) };
        let flags = Flags(flags as u32);
        let mut message = Inbound {
            header,
            room,
            flags,
        };
        from_result(|| Ok(T::receive(state?, socket, &mut message)?.try_into()?))
    }

    unsafe extern "C" fn poll(
        file: *mut c::file,
        raw: *mut c::socket,
        table: *mut c::poll_table_struct,
    ) -> c::__poll_t {
        // SAFETY: The contract above, and the arguments are passed on as they came.
        let (tcp, (_, state)) = unsafe { (c::tcp_poll(file, raw, table), Self::enter(raw)) };
        state.map_or(tcp, |state| state.poll(Readiness(tcp)).0)
    }

    unsafe extern "C" fn shutdown(raw: *mut c::socket, how: c_int) -> c_int {
        // SAFETY: The contract above.
        let (socket, state) = unsafe { Self::enter(raw) };
        from_result(|| {
            let (read, write) = match how as u32 {
                c::SHUT_RD => (true, false),
                c::SHUT_WR => (false, true),
                c::SHUT_RDWR => (true, true),
                _ => return Err(EINVAL),
            };
            state?.shutdown(socket, read, write).map(|()| 0)
        })
    }

    unsafe extern "C" fn ioctl(raw: *mut c::socket, command: c_uint, argument: c_ulong) -> c_int {
        // SAFETY: The contract above.
        let (socket, state) = unsafe { Self::enter(raw) };
        from_result(|| {
            let queued = match command {
                SIOCINQ => state?.queued(Direction::Incoming),
                SIOCOUTQ | c::SIOCOUTQNSD => state?.queued(Direction::Outgoing),
                _ => None,
            };
            let Some(queued) = queued else {
                // SAFETY: The arguments are passed on as they came.
                return Ok(unsafe { socket.tcp().ioctl.ok_or(ENOTTY)?(raw, command, argument) });
            };
            let target = UserSlice::new(UserPtr::from_addr(argument), size_of::<c_int>());
            target.writer().write(&c_int::try_from(queued)?).map(|()| 0)
        })
    }

    unsafe extern "C" fn getsockopt(
        raw: *mut c::socket,
        level: c_int,
        name: c_int,
        value: *mut c_char,
        len: *mut c_int,
    ) -> c_int {
        // SAFETY: The contract above.
        let (socket, state) = unsafe { Self::enter(raw) };
        from_result(|| {
            if (level as u32, name as u32) == (c::SOL_TCP, c::TCP_ZEROCOPY_RECEIVE) {
                return Err(ENOPROTOOPT);
            } else if level != T::OPTION_LEVEL {
                let get = socket.tcp().getsockopt.ok_or(EOPNOTSUPP)?;
                // SAFETY: The arguments are passed on as they came.
                return Ok(unsafe { get(raw, level, name, value, len) });
            }
            let option = state?.option(name)?;
            let len = UserSlice::new(UserPtr::from_ptr(len.cast()), size_of::<c_int>());
            let (mut room, mut used) = len.reader_writer();
            let len = option.as_ref().len().min(room.read::<c_int>()?.try_into()?);
            let value = UserSlice::new(UserPtr::from_ptr(value.cast()), len);
            value.writer().write_slice(&option.as_ref()[..len])?;
            used.write(&(len as c_int)).map(|()| 0)
        })
    }
}
