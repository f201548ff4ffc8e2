// SPDX-License-Identifier: GPL-2.0

//! Netdevs, and UDP packets sent and received below the socket layer.

mod device;
mod incoming;
mod multicast;
mod namespace_exit;
mod notifier;
mod outgoing;
mod route;
mod spool;
mod udp;

pub use device::{Namespace, NetDevice, Rtnl};
pub use incoming::{Incoming, Segments};
pub use multicast::Membership;
pub use namespace_exit::{NamespaceExitHook, OnNamespaceExit};
pub use notifier::{NetDeviceEvent, NetDevices};
pub use outgoing::{backlog_is_busy, Outgoing};
pub use route::Route;
pub use spool::{Mark, Payload, Spool};
pub use udp::{OnUdp, UdpListener};
