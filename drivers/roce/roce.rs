// SPDX-License-Identifier: GPL-2.0

//! RDMA over Converged Ethernet, version 2, in software.

#![forbid(unsafe_code)]

use ferrule_core::Registration;
use kernel::prelude::*;

mod connection;
mod endpoint;
mod flow;
mod port;
mod receive;
mod transport;

module! {
    type: Roce,
    name: "ferrule_roce",
    description: "Software RDMA over Ethernet (RoCEv2)",
    license: "GPL",
    alias: ["rdma-link-ferrule"],
    params: {
        replace_rxe: bool {
            default: false,
            description: "Also take the link type \"rxe\". rdma_rxe must not be loaded",
        },
    },
}

struct Roce {
    _registration: Registration,
}

impl kernel::Module for Roce {
    fn init(_module: &'static ThisModule) -> Result<Self> {
        let link_types: &[_] = match module_parameters::replace_rxe.value() {
            true => &[c"ferrule", c"rxe"],
            false => &[c"ferrule"],
        };
        Ok(Self {
            _registration: Registration::new(port::RoceProvider::new()?, link_types)?,
        })
    }
}
