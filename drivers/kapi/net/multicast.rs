// SPDX-License-Identifier: GPL-2.0

//! Membership of IP multicast groups.

use super::{NetDevice, Rtnl};
use crate::c;
use core::{mem::zeroed, net::IpAddr};
use kernel::{error::to_result, prelude::*, sync::aref::ARef};

/// Keeps a netdev in a multicast group: its filter, and IGMP or MLD.
///
/// It joins as the netdev and not as a socket, so no socket's limit on groups applies. Creating
/// and dropping it take RTNL.
pub struct Membership {
    netdev: ARef<NetDevice>,
    group: IpAddr,
}

impl Membership {
    /// Joins `group`.
    pub fn new(netdev: ARef<NetDevice>, group: IpAddr) -> Result<Self> {
        Self::change(&netdev, group, true)?;
        Ok(Self { netdev, group })
    }

    fn change(netdev: &NetDevice, group: IpAddr, join: bool) -> Result {
        let rtnl = Rtnl::lock();
        if !netdev.is_registered(&rtnl) {
            return Err(ENODEV);
        }
        // SAFETY: The netdev is registered, RTNL keeps its IP state, and all zeroes are an address.
        unsafe {
            match group {
                IpAddr::V4(group) => {
                    let ip = c::__in_dev_get_rtnl(netdev.as_ptr());
                    let group = u32::from_ne_bytes(group.octets());
                    match join {
                        _ if ip.is_null() => return Err(ENODEV),
                        true => c::ip_mc_inc_group(ip, group),
                        false => c::__ip_mc_dec_group(ip, group, kernel::bindings::GFP_KERNEL),
                    }
                    Ok(())
                }
                IpAddr::V6(group) => {
                    let mut address: c::in6_addr = zeroed();
                    address.in6_u.u6_addr8 = group.octets();
                    let change = if join {
                        c::ipv6_dev_mc_inc
                    } else {
                        c::ipv6_dev_mc_dec
                    };
                    to_result(change(netdev.as_ptr(), &address))
                }
            }
        }
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        // A netdev that has gone has left its groups already.
        let _ = Self::change(&self.netdev, self.group, false);
    }
}
