// SPDX-License-Identifier: GPL-2.0

//! IP addresses and routes in a network namespace that is kept alive.

use crate::{c, net::NetDevice};
use core::{
    mem::zeroed,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    ptr::{null_mut, NonNull},
};
use kernel::{
    error::from_err_ptr,
    sync::{
        aref::{ARef, AlwaysRefCounted},
        rcu,
    },
    types::Opaque,
};

/// A `struct net`. Unlike [`crate::net::Namespace`], a reference keeps it from being dismantled.
#[repr(transparent)]
pub struct Net(Opaque<c::net>);

// SAFETY: The methods only call functions that do their own locking.
unsafe impl Sync for Net {}
// SAFETY: Any thread may drop a reference.
unsafe impl Send for Net {}

// SAFETY: A namespace lives while `get_net` references remain.
unsafe impl AlwaysRefCounted for Net {
    fn inc_ref(&self) {
        // SAFETY: A `&Net` exists only while someone holds a counted reference.
        unsafe { c::get_net(self.as_ptr()) }
    }

    unsafe fn dec_ref(net: NonNull<Self>) {
        // SAFETY: The caller owns a reference.
        unsafe { c::put_net(net.as_ptr().cast()) }
    }
}

/// How packets from a local address leave the host.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Route {
    /// As they are, through the Ethernet or InfiniBand interface that has the address.
    Direct,
    /// They do not leave it.
    Loopback,
    /// Encapsulated, or through another interface.
    Indirect,
    /// Under an IPsec policy.
    Ipsec,
}

impl Net {
    /// # Safety
    ///
    /// A counted reference to `net` must be held for `'a`.
    pub(crate) unsafe fn from_raw<'a>(net: *mut c::net) -> &'a Self {
        // SAFETY: `Self` is transparent, and the caller vouches for the lifetime.
        unsafe { &*net.cast() }
    }

    /// The namespace of the calling task, unless that is exiting.
    pub fn current() -> Option<ARef<Self>> {
        // SAFETY: Only the task itself changes its namespaces, and it holds them meanwhile.
        unsafe { Some(Self::from_raw(c::current_nsproxy().as_ref()?.net_ns).into()) }
    }

    pub(crate) fn as_ptr(&self) -> *mut c::net {
        self.0.get()
    }

    /// Whether a task, a mount or a namespace descriptor still uses it.
    pub fn is_in_use(&self) -> bool {
        // SAFETY: The namespace is live.
        unsafe { c::net_is_active(self.as_ptr()) }
    }

    fn interface<'a>(&self, address: IpAddr, _rcu: &'a rcu::Guard) -> Option<&'a NetDevice> {
        // SAFETY: The namespace is live, and the RCU lock keeps the netdev that is found.
        unsafe {
            let device = match address {
                IpAddr::V4(v4) => c::__ip_dev_find(self.as_ptr(), be32(v4), false),
                IpAddr::V6(v6) => c::ipv6_dev_find(self.as_ptr(), &in6_addr(v6), null_mut()),
            };
            (!device.is_null()).then(|| NetDevice::from_raw(device))
        }
    }

    /// The index of the interface that has `address`.
    pub fn interface_of(&self, address: IpAddr) -> Option<u32> {
        self.interface(address, &rcu::read_lock())
            .map(NetDevice::ifindex)
    }

    /// # Safety
    ///
    /// `dst` must be live.
    pub(crate) unsafe fn classify(&self, dst: *mut c::dst_entry, local: IpAddr) -> Route {
        let rcu = rcu::read_lock();
        let home = self.interface(local, &rcu).map(NetDevice::as_ptr);
        // SAFETY: `dst` is live, and the RCU lock keeps its netdev.
        unsafe {
            let device = c::dst_dev_rcu(dst);
            match u32::from((*device).type_) {
                _ if c::dst_is_transformed(dst) => Route::Ipsec,
                c::ARPHRD_LOOPBACK => Route::Loopback,
                c::ARPHRD_ETHER | c::ARPHRD_INFINIBAND
                    if home == Some(device) && (*dst).lwtstate.is_null() =>
                {
                    Route::Direct
                }
                _ => Route::Indirect,
            }
        }
    }

    /// Looks up the route from `local` to `remote`.
    pub fn route(&self, local: IpAddr, remote: IpAddr) -> Option<Route> {
        let net = self.as_ptr();
        // SAFETY: Zeros are a valid flow. Each lookup returns a counted route, which starts with
        // its `dst_entry` and is released here.
        unsafe {
            let dst: *mut c::dst_entry = match (local, remote) {
                (IpAddr::V4(local), IpAddr::V4(remote)) => {
                    let mut flow: c::flowi4 = zeroed();
                    (flow.saddr, flow.daddr) = (be32(local), be32(remote));
                    let route = c::ip_route_output_flow(net, &mut flow, null_mut());
                    from_err_ptr(route).ok()?.cast()
                }
                (IpAddr::V6(local), IpAddr::V6(remote)) => {
                    let mut flow: c::flowi6 = zeroed();
                    (flow.saddr, flow.daddr) = (in6_addr(local), in6_addr(remote));
                    c::ip6_route_output_flags(net, null_mut(), &mut flow, 0)
                }
                _ => return None,
            };
            let route = ((*dst).error == 0).then(|| self.classify(dst, local));
            c::dst_release(dst);
            route
        }
    }
}

impl PartialEq for Net {
    fn eq(&self, other: &Self) -> bool {
        core::ptr::eq(self, other)
    }
}

fn be32(address: Ipv4Addr) -> u32 {
    address.to_bits().to_be()
}

fn in6_addr(address: Ipv6Addr) -> c::in6_addr {
    let in6_u = c::in6_addr__bindgen_ty_1 {
        u6_addr8: address.octets(),
    };
    c::in6_addr { in6_u }
}

pub(crate) fn from_be32(address: u32) -> IpAddr {
    Ipv4Addr::from_bits(u32::from_be(address)).into()
}

/// A mapped IPv4 address comes out as IPv4.
pub(crate) fn from_in6_addr(address: c::in6_addr) -> IpAddr {
    // SAFETY: Every member of the union is the same 16 bytes.
    Ipv6Addr::from(unsafe { address.in6_u.u6_addr8 }).to_canonical()
}

/// A `struct sockaddr` of either IP family.
#[repr(C)]
pub(crate) union RawAddress {
    v4: c::sockaddr_in,
    v6: c::sockaddr_in6,
}

impl RawAddress {
    pub(crate) fn new(address: SocketAddr) -> Self {
        // SAFETY: Both members are plain integers.
        let mut raw: Self = unsafe { zeroed() };
        // The family and the port lie at the same place in both.
        raw.v4.sin_port = address.port().to_be();
        match address.ip() {
            IpAddr::V4(v4) => {
                (raw.v4.sin_family, raw.v4.sin_addr.s_addr) = (c::AF_INET as u16, be32(v4))
            }
            IpAddr::V6(v6) => {
                (raw.v6.sin6_family, raw.v6.sin6_addr) = (c::AF_INET6 as u16, in6_addr(v6))
            }
        }
        raw
    }

    pub(crate) fn as_mut_ptr(&mut self) -> *mut c::sockaddr {
        core::ptr::from_mut(self).cast()
    }

    pub(crate) fn ip(&self) -> Option<IpAddr> {
        // SAFETY: Both members are plain integers, and all of the larger one is initialised.
        unsafe {
            match u32::from(self.v4.sin_family) {
                c::AF_INET => Some(from_be32(self.v4.sin_addr.s_addr)),
                c::AF_INET6 => Some(from_in6_addr(self.v6.sin6_addr)),
                _ => None,
            }
        }
    }
}
