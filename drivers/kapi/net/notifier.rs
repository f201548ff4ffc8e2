// SPDX-License-Identifier: GPL-2.0

//! News of netdevs, in every namespace.

use super::NetDevice;
use crate::{
    c,
    notifier::{Chain, ChainCall},
};
use kernel::prelude::*;

/// What happened to a netdev.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NetDeviceEvent {
    /// It went up or down, gained or lost its carrier, or has a new MTU.
    LinkChanged,
    /// It is being removed, or is leaving its namespace. References to it must be dropped soon.
    Unregistering,
}

/// What happens to netdevs. It may be reported under RTNL.
///
/// Registering and dropping a notifier also report every netdev as changed, and dropping as going.
pub enum NetDevices {}

// SAFETY: They are the pair of the netdev chain, whose calls hold RTNL as the second does.
unsafe impl Chain for NetDevices {
    type Event<'a> = (&'a NetDevice, NetDeviceEvent);
    const REGISTER: ChainCall = c::register_netdevice_notifier;
    const UNREGISTER: ChainCall = c::unregister_netdevice_notifier;

    unsafe fn decode<'a>(action: c_ulong, info: *mut c_void) -> Option<Self::Event<'a>> {
        let event = match action as c::netdev_cmd {
            c::NETDEV_UP | c::NETDEV_DOWN | c::NETDEV_CHANGE | c::NETDEV_CHANGEMTU => {
                NetDeviceEvent::LinkChanged
            }
            c::NETDEV_UNREGISTER => NetDeviceEvent::Unregistering,
            _ => return None,
        };
        // SAFETY: The chain passes a live netdev.
        let netdev = unsafe { NetDevice::from_raw((*info.cast::<c::netdev_notifier_info>()).dev) };
        Some((netdev, event))
    }
}
