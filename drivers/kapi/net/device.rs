// SPDX-License-Identifier: GPL-2.0

//! Network devices and namespaces.

use crate::{c, library::Name};
use core::ptr::NonNull;
use kernel::{
    prelude::*,
    sync::{
        aref::{ARef, AlwaysRefCounted},
        rcu,
    },
    types::Opaque,
};

/// A `struct net_device`. Its removal waits for every [`ARef`] to it.
#[repr(transparent)]
pub struct NetDevice(Opaque<c::net_device>);

// SAFETY: The methods only read fields that may be read without a lock.
unsafe impl Sync for NetDevice {}
// SAFETY: Any thread may drop a reference.
unsafe impl Send for NetDevice {}

// SAFETY: A netdev is not freed while `dev_hold` references remain.
unsafe impl AlwaysRefCounted for NetDevice {
    #[inline]
    fn inc_ref(&self) {
        // SAFETY: The netdev is live.
        unsafe { c::dev_hold(self.as_ptr()) }
    }

    #[inline]
    unsafe fn dec_ref(device: NonNull<Self>) {
        // SAFETY: The caller owns a reference.
        unsafe { c::dev_put(device.as_ptr().cast()) }
    }
}

impl NetDevice {
    /// # Safety
    ///
    /// `device` must be live for `'a`.
    #[inline]
    pub(crate) unsafe fn from_raw<'a>(device: *const c::net_device) -> &'a Self {
        // SAFETY: `Self` is transparent, and the caller vouches for the lifetime.
        unsafe { &*device.cast() }
    }

    #[inline]
    pub(crate) fn as_ptr(&self) -> *mut c::net_device {
        self.0.get()
    }

    /// Its index in its namespace.
    #[inline]
    pub fn ifindex(&self) -> u32 {
        // SAFETY: The netdev is live, and writers store the field whole.
        unsafe { (&raw const (*self.as_ptr()).ifindex).read_volatile() as u32 }
    }

    /// Its name, as it is now.
    pub fn name(&self) -> Name<{ c::IFNAMSIZ as usize }> {
        // SAFETY: The netdev is live. A rename may tear the copy, which only garbles a message.
        Name(unsafe { (&raw const (*self.as_ptr()).name).read_volatile() })
    }

    /// Its MTU.
    pub fn mtu(&self) -> u32 {
        // SAFETY: The netdev is live, and writers store the field whole.
        unsafe { (&raw const (*self.as_ptr()).mtu).read_volatile() }
    }

    /// The largest RoCE path MTU that fits, as an `enum ib_mtu`, or 0.
    pub(crate) fn roce_mtu_code(&self) -> c::ib_mtu {
        // SAFETY: It only does arithmetic.
        unsafe { c::iboe_get_mtu(self.mtu().min(u16::MAX.into()) as c_int) }
    }

    /// The largest RoCE path MTU that fits, in bytes.
    pub fn roce_mtu(&self) -> Option<u32> {
        Some(self.roce_mtu_code())
            .filter(|code| *code != 0)
            .map(crate::ib::mtu_bytes)
    }

    /// Whether its driver reports a link speed.
    pub(crate) fn has_speed(&self) -> bool {
        // SAFETY: The netdev is live, and so are its operations.
        let ethtool = unsafe { (*self.as_ptr()).ethtool_ops.as_ref() };
        ethtool.is_some_and(|ethtool| ethtool.get_link_ksettings.is_some())
    }

    /// Its VLAN, if it is a VLAN device.
    pub fn vlan(&self) -> Option<u16> {
        // SAFETY: The netdev is live.
        unsafe { c::netdev_vlan_id(self.as_ptr()) }.try_into().ok()
    }

    /// The netdev that carries its tagged frames if it is a VLAN, and otherwise itself.
    pub fn untagged(&self) -> &Self {
        // SAFETY: The netdev is live, and a VLAN holds the netdevs below it until it is freed.
        unsafe {
            let real = c::rdma_vlan_dev_real_dev(self.as_ptr());
            NonNull::new(real).map_or(self, |real| Self::from_raw(real.as_ptr()))
        }
    }

    /// Whether it is up and has a carrier.
    pub fn is_active(&self) -> bool {
        // SAFETY: The netdev is live.
        unsafe { c::ib_get_curr_port_state(self.as_ptr()) == c::IB_PORT_ACTIVE }
    }

    /// Whether its removal has yet to begin.
    pub fn is_registered(&self, _rtnl: &Rtnl) -> bool {
        // SAFETY: The netdev is live.
        unsafe { c::netdev_is_registered(self.as_ptr()) }
    }

    /// Whether `upper` is stacked on it, as a VLAN, bond or bridge is.
    pub fn is_below(&self, upper: &Self, _rcu: &rcu::Guard) -> bool {
        // SAFETY: Both netdevs are live, and the RCU lock is held.
        unsafe { c::netdev_has_upper_dev_all_rcu(self.as_ptr(), upper.as_ptr()) }
    }

    /// Whether `other` is this netdev, or is stacked on it.
    pub fn carries(&self, other: &Self) -> bool {
        self == other || self.is_below(other, &rcu::read_lock())
    }

    /// The EUI-64 form of its hardware address, or zeroes if that is not six bytes long.
    pub fn eui64(&self) -> [u8; 8] {
        let mut eui = [0; 8];
        // SAFETY: The netdev is live. The call reads six bytes of its address and writes eight.
        unsafe {
            if (*self.as_ptr()).addr_len == 6 {
                c::addrconf_addr_eui48(eui.as_mut_ptr(), (*self.as_ptr()).dev_addr);
            }
        }
        eui
    }

    /// Its namespace, unless it is being removed.
    pub fn namespace(&self, rtnl: &Rtnl) -> Option<Namespace> {
        self.is_registered(rtnl).then(|| {
            // SAFETY: A namespace removes its loopback device no sooner than its other devices,
            // and under RTNL.
            let loopback = unsafe { Self::from_raw((*c::dev_net(self.as_ptr())).loopback_dev) };
            Namespace(loopback.into())
        })
    }

    /// Whether it is a veth that passes a UDP GSO packet on whole.
    pub(super) fn is_veth_with_gso(&self) -> bool {
        // SAFETY: The netdev is live, and so are the link operations that it was made by.
        unsafe {
            let link = (*self.as_ptr()).rtnl_link_ops.as_ref();
            link.is_some_and(|link| CStr::from_char_ptr(link.kind) == c"veth")
                && c::netdev_splits_udp(self.as_ptr())
        }
    }
}

impl PartialEq for NetDevice {
    fn eq(&self, other: &Self) -> bool {
        core::ptr::eq(self, other)
    }
}

/// A network namespace whose protocols still work.
///
/// It does not keep the namespace from being deleted, but the deletion waits for it, because it
/// holds the loopback device. Drop it when the namespace's netdevs go.
#[derive(Clone, PartialEq)]
pub struct Namespace(ARef<NetDevice>);

impl Namespace {
    #[inline]
    pub(crate) fn as_ptr(&self) -> *mut c::net {
        // SAFETY: The loopback device is live, and never changes its namespace.
        unsafe { c::dev_net(self.0.as_ptr()) }
    }
}

/// Holds the RTNL lock, under which netdevs neither come, go nor move.
pub struct Rtnl(kernel::types::NotThreadSafe);

impl Rtnl {
    /// Takes the lock.
    pub fn lock() -> Self {
        // SAFETY: It has no requirement beyond a context that may sleep.
        unsafe { c::rtnl_lock() };
        Self(kernel::types::NotThreadSafe)
    }
}

impl Drop for Rtnl {
    fn drop(&mut self) {
        // SAFETY: This thread holds the lock.
        unsafe { c::rtnl_unlock() }
    }
}
