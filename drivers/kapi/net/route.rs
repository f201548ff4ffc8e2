// SPDX-License-Identifier: GPL-2.0

//! Output routes.

use super::{Namespace, NetDevice};
use crate::{abi::Path, c};
use core::{mem::zeroed, net::IpAddr, ptr::NonNull};
use kernel::{error::from_err_ptr, prelude::*, sync::rcu};

const DSCP: u8 = 0xfc;

/// The route of one UDP flow.
///
/// # Invariants
///
/// It owns a reference to `dst`, which belongs to `namespace` and to the family that `ipv4` names.
pub struct Route {
    pub(super) dst: NonNull<c::dst_entry>,
    cookie: u32,
    pub(super) ipv4: bool,
    /// Freeing a route uses its namespace.
    pub(super) namespace: Namespace,
}

// SAFETY: Any thread may use and release a route.
unsafe impl Send for Route {}

impl Route {
    /// Looks up the route for UDP along `path`. It never sleeps.
    pub fn find(namespace: &Namespace, path: &Path, source_port: u16, port: u16) -> Result<Self> {
        // SAFETY: All zeroes are valid in both.
        let (mut common, mut ports): (c::flowi_common, c::flowi_uli) =
            unsafe { (zeroed(), zeroed()) };
        common.flowic_oif = path.ifindex as c_int;
        common.flowic_proto = c::IPPROTO_UDP as u8;
        (ports.ports.sport, ports.ports.dport) = (source_port.to_be(), port.to_be());
        let net = namespace.as_ptr();
        let (dst, cookie) = match (path.source.ip(), path.destination.ip()) {
            (IpAddr::V4(source), IpAddr::V4(destination)) => {
                common.flowic_dscp = path.traffic_class & DSCP;
                let mut flow = c::flowi4 {
                    __fl_common: common,
                    saddr: u32::from_ne_bytes(source.octets()),
                    daddr: u32::from_ne_bytes(destination.octets()),
                    uli: ports,
                };
                // SAFETY: The namespace works, and the flow is valid.
                let route = unsafe { c::ip_route_output_key(net, &mut flow) };
                // A route starts with its dst.
                (from_err_ptr(route)?.cast(), 0)
            }
            // SAFETY: The namespace works, all zeroes are a valid flow, and the dst is live.
            (IpAddr::V6(source), IpAddr::V6(destination)) => unsafe {
                let mut flow: c::flowi6 = zeroed();
                (flow.__fl_common, flow.uli) = (common, ports);
                flow.saddr.in6_u.u6_addr8 = source.octets();
                flow.daddr.in6_u.u6_addr8 = destination.octets();
                flow.flowlabel = (u32::from(path.traffic_class) << 20 | path.flow_label).to_be();
                let dst =
                    c::ip6_dst_lookup_flow(net, core::ptr::null(), &mut flow, core::ptr::null());
                (from_err_ptr(dst)?, c::rt6_get_cookie(dst))
            },
            _ => return Err(EAFNOSUPPORT),
        };
        Ok(Self {
            dst: NonNull::new(dst).ok_or(ENETUNREACH)?,
            cookie,
            ipv4: path.source.is_ipv4(),
            namespace: namespace.clone(),
        })
    }

    /// Whether a new look-up would find the same route.
    #[inline]
    pub fn is_current(&self, _rcu: &rcu::Guard) -> bool {
        // SAFETY: We hold the dst, and the RCU lock.
        !unsafe { c::dst_check(self.dst.as_ptr(), self.cookie) }.is_null()
    }

    /// Whether it leaves by a veth that passes a UDP GSO packet on whole.
    pub fn keeps_trains_whole(&self, _rcu: &rcu::Guard) -> bool {
        // SAFETY: We hold the dst, and RCU keeps its netdev.
        unsafe { NetDevice::from_raw(c::dst_dev_rcu(self.dst.as_ptr())) }.is_veth_with_gso()
    }
}

impl Drop for Route {
    fn drop(&mut self) {
        // SAFETY: We own a reference.
        unsafe { c::dst_release(self.dst.as_ptr()) }
    }
}
