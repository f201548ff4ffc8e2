// SPDX-License-Identifier: GPL-2.0

//! The smallest provider: a device with no wire, whose QPs only reach each other.
//!
//! ```text
//! ip link add dummy0 up type dummy
//! ip address add 192.0.2.1/24 dev dummy0
//! rdma link add loop0 type ferrule_loop netdev dummy0
//! ```

#![forbid(unsafe_code)]

use ferrule_core::{Device, Port, Provider, Registration, Transport};
use ferrule_kapi::{
    abi::{QpAttributes, QpType, Qpn},
    net::{Namespace, NetDevice},
};
use kernel::{prelude::*, sync::Arc};

module! {
    type: Loop,
    name: "ferrule_sample_loop",
    description: "Sample RDMA provider with no wire",
    license: "GPL",
    alias: ["rdma-link-ferrule_loop"],
}

struct Loop {
    _registration: Registration,
}

impl kernel::Module for Loop {
    fn init(_module: &'static ThisModule) -> Result<Self> {
        Ok(Self {
            _registration: Registration::new(NoWire, &[c"ferrule_loop"])?,
        })
    }
}

struct NoWire;

impl Provider for NoWire {
    /// The netdev only lends the device its addresses.
    fn open(
        &self,
        _device: &Arc<Device>,
        _netdev: &NetDevice,
        _namespace: &Namespace,
    ) -> Result<Arc<dyn Port>> {
        Ok(Arc::new(NoWire, GFP_KERNEL)?)
    }
}

impl Port for NoWire {
    /// With no transport, the core copies within the device, and any other peer stays silent.
    fn connect(
        &self,
        _qpn: Qpn,
        _qp_type: QpType,
        _attributes: &QpAttributes,
    ) -> Result<Option<Transport>> {
        Ok(None)
    }
}
