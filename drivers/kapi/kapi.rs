// SPDX-License-Identifier: GPL-2.0

//! Safe wrappers for the C APIs that Ferrule needs and the `kernel` crate lacks.
//!
//! Every `unsafe` block of the drivers is in this crate. It holds no protocol.

use kernel::prelude::*;

pub mod abi;
pub mod consumer;
pub mod crypto;
pub mod genl;
pub mod ib;
pub mod inet;
pub mod library;
pub mod net;
pub mod notifier;
pub mod shutdown;
pub mod sync;
pub mod task;
pub mod tcp;
pub mod trace;

/// The C declarations, and the shims for those that are inline functions or macros.
#[allow(dead_code, improper_ctypes, non_snake_case, unreachable_pub)]
mod c {
    pub use ferrule_bindings::*;
    include!(concat!(env!("FERRULE_GENERATED"), "/shims_generated.rs"));
}

module! {
    type: Kapi,
    name: "ferrule_kapi",
    description: "Safe Rust wrappers for RDMA and network APIs",
    license: "GPL",
}

struct Kapi {
    _threads: [sync::Installed<task::Threads>; 2],
}

impl kernel::Module for Kapi {
    fn init(_module: &'static ThisModule) -> Result<Self> {
        Ok(Self {
            _threads: task::Threads::install()?,
        })
    }
}
