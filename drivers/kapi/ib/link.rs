// SPDX-License-Identifier: GPL-2.0

//! Types for `rdma link add`.

use crate::{c, net::NetDevice};
use core::ptr::null_mut;
use kernel::{
    error::from_result,
    prelude::*,
    sync::{
        atomic::{Acquire, Atomic, Full, Release},
        Arc,
    },
    types::Opaque,
};

/// Creates the device that `rdma link add` asks for.
pub trait OnNewLink: Send + Sync + 'static {
    /// Runs in a context that may sleep, without RTNL.
    fn new_link(self: Arc<Self>, name: &CStr, netdev: &NetDevice) -> Result;
}

type NewLink = unsafe extern "C" fn(*const c_char, *mut c::net_device) -> c_int;

/// ib_core passes no context to `newlink`, so each type takes one of a few fixed callbacks.
const CALLBACKS: [NewLink; 8] = [
    new_link::<0>,
    new_link::<1>,
    new_link::<2>,
    new_link::<3>,
    new_link::<4>,
    new_link::<5>,
    new_link::<6>,
    new_link::<7>,
];

/// For each callback, null or the registration that it serves.
static SERVED: [Atomic<*mut Registration>; CALLBACKS.len()] =
    [const { Atomic::new(null_mut()) }; CALLBACKS.len()];

/// # Safety
///
/// Only ib_core may call this, through the registration in `SERVED[INDEX]`.
unsafe extern "C" fn new_link<const INDEX: usize>(
    name: *const c_char,
    netdev: *mut c::net_device,
) -> c_int {
    // SAFETY: Unregistering waits for this call, and ib_core holds the name and the netdev.
    let (registration, name, netdev) = unsafe {
        (
            &*SERVED[INDEX].load(Acquire),
            CStr::from_char_ptr(name),
            NetDevice::from_raw(netdev),
        )
    };
    from_result(|| {
        registration
            .handler
            .clone()
            .new_link(name, netdev)
            .map(|()| 0)
    })
}

struct Registration {
    ops: Opaque<c::rdma_link_ops>,
    handler: Arc<dyn OnNewLink>,
}

/// A registered link type. Dropping it waits for every `rdma link add` of the type.
pub struct LinkType {
    registration: Pin<KBox<Registration>>,
    index: usize,
}

// SAFETY: Only ib_core touches `ops`, under its own lock.
unsafe impl Send for LinkType {}
// SAFETY: It has no methods.
unsafe impl Sync for LinkType {}

impl LinkType {
    /// Registers the type `name`, or fails with `EEXIST` if another driver has it.
    pub fn new(name: &'static CStr, handler: Arc<dyn OnNewLink>) -> Result<Self> {
        let ops = Opaque::zeroed();
        let registration = KBox::pin(Registration { ops, handler }, GFP_KERNEL)?;
        let address = (&raw const *registration).cast_mut();
        let claim = |served: &Atomic<_>| served.cmpxchg(null_mut(), address, Full).is_ok();
        let index = SERVED.iter().position(claim).ok_or(ENOSPC)?;
        let link = Self {
            registration,
            index,
        };
        let ops = link.registration.ops.get();
        // SAFETY: `ops` is pinned, and `drop` unregisters it. It starts as an empty list, so that
        // unregistering is harmless if ib_core leaves it out.
        let registered = unsafe {
            let list = &raw mut (*ops).list;
            list.write(c::list_head {
                next: list,
                prev: list,
            });
            (*ops).type_ = name.as_char_ptr();
            (*ops).newlink = Some(CALLBACKS[index]);
            c::rdma_link_register(ops);
            (&raw const (*list).next).read_volatile() != list
        };
        registered.then_some(link).ok_or(EEXIST)
    }
}

impl Drop for LinkType {
    fn drop(&mut self) {
        // SAFETY: `ops` is on ib_core's list, or is an empty list itself.
        unsafe { c::rdma_link_unregister(self.registration.ops.get()) };
        SERVED[self.index].store(null_mut(), Release);
    }
}
