// SPDX-License-Identifier: GPL-2.0

//! The verbs, implemented once for any software RDMA provider.
//!
//! The core decides what a request does: it checks keys, takes receives, places data and writes
//! completions. It also owns every timer and work item of a QP, and the one path that stops it. A
//! [`Provider`] only decides how a request travels to another device.

#![forbid(unsafe_code)]

use kernel::prelude::*;

mod counters;
mod cq;
mod datagram;
mod device;
pub mod engine;
mod limits;
mod loopback;
mod memory;
mod multicast;
mod provider;
mod qp;
mod region;
mod registry;
mod srq;
mod sweep;
mod verbs;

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

struct Core;

impl kernel::Module for Core {
    fn init(_module: &'static ThisModule) -> Result<Self> {
        Ok(Self)
    }
}
