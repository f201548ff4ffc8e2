// SPDX-License-Identifier: GPL-2.0

//! The verbs, implemented once for any software RDMA provider.
//!
//! The core decides what a request does: it checks keys, takes receives, places data and writes
//! completions. It also owns every timer and work item of a QP, and the one path that stops it. A
//! [`Provider`] only decides how a request travels to another device.

#![forbid(unsafe_code)]

use ferrule_kapi::{genl, net::NamespaceExitHook, sync::Installed};
use host::{Host, HOST};
use kernel::prelude::*;

mod backlog;
mod counters;
mod cq;
mod datagram;
mod device;
pub mod engine;
mod faults;
mod host;
mod inject;
mod limits;
mod log;
mod loopback;
mod memory;
mod multicast;
mod netlink;
mod provider;
mod qp;
mod region;
mod registry;
pub mod shelf;
mod srq;
mod sweep;
mod uapi;
mod verbs;

pub use backlog::Backlog;
pub use datagram::Received;
pub use device::Device;
pub use provider::{AsAny, Port, Provider, Requester, Responder, Transport, Wake};
pub use qp::{Receiving, Sending};
pub use registry::Registration;

module! {
    type: Core,
    name: "ferrule_core",
    description: "Verbs core for software RDMA providers",
    license: "GPL",
}

struct Core {
    _netlink: genl::Registration,
    _namespaces: Pin<KBox<NamespaceExitHook>>,
    _host: Installed<Host>,
}

impl kernel::Module for Core {
    fn init(module: &'static ThisModule) -> Result<Self> {
        let host = Host::new()?;
        let family = genl::Family::new(module, &netlink::DESCRIPTION)?;
        Ok(Self {
            _host: HOST.install(host.clone())?,
            _namespaces: NamespaceExitHook::new::<Host>()?,
            _netlink: genl::Registration::new(family, host)?,
        })
    }
}
