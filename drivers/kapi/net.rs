// SPDX-License-Identifier: GPL-2.0

//! Netdevs, and UDP packets sent and received below the socket layer.

mod device;
mod notifier;

pub use device::{Namespace, NetDevice, Rtnl};
pub use notifier::{NetDeviceEvent, NetDeviceNotifier, OnNetDevice};
