// SPDX-License-Identifier: GPL-2.0

//! The provider, and the port that it gives each device.

use crate::{
    connection,
    endpoint::{Attachment, Endpoints},
    flow::Egress,
};
use ferrule_core::{Device, Port, Provider, Transport};
use ferrule_kapi::{
    abi::{Gid, QpAttributes, QpType, Qpn},
    net::{Membership, Namespace, NetDevice, Spool},
    new_spinlock_bh,
    sync::{PerCpu, SpinLockBh},
};
use kernel::{
    prelude::*,
    rbtree::RBTree,
    sync::{aref::ARef, new_mutex, Arc, Mutex},
};

pub(crate) struct RoceProvider {
    endpoints: Arc<Endpoints>,
    spools: Arc<PerCpu<SpinLockBh<Spool>>>,
}

impl RoceProvider {
    pub(crate) fn new() -> Result<Self> {
        let spools = PerCpu::new(|| new_spinlock_bh!(Spool::default()))?;
        Ok(Self {
            endpoints: Endpoints::new()?,
            spools: Arc::new(spools, GFP_KERNEL)?,
        })
    }
}

impl Provider for RoceProvider {
    fn open(
        &self,
        device: &Arc<Device>,
        netdev: &NetDevice,
        namespace: &Namespace,
    ) -> Result<Arc<dyn Port>> {
        let open = Open {
            _attachment: self.endpoints.attach(device, netdev, namespace)?,
            groups: RBTree::new(),
            netdev: netdev.into(),
        };
        let egress = Egress::new(namespace.clone(), self.spools.clone())?;
        let port = pin_init!(RocePort {
            egress,
            open <- new_mutex!(Some(open)),
        });
        Ok(Arc::pin_init(port, GFP_KERNEL)?)
    }
}

/// What a port holds of the network, and gives back when it closes.
struct Open {
    _attachment: Attachment,
    groups: RBTree<Gid, Membership>,
    netdev: ARef<NetDevice>,
}

#[pin_data]
struct RocePort {
    egress: Arc<Egress>,
    #[pin]
    open: Mutex<Option<Open>>,
}

impl Port for RocePort {
    fn connect(
        &self,
        qpn: Qpn,
        qp_type: QpType,
        attributes: &QpAttributes,
    ) -> Result<Option<Transport>> {
        connection::connect(&self.egress, qpn, qp_type, attributes).map(Some)
    }

    fn join(&self, group: Gid) -> Result {
        let mut open = self.open.lock();
        let open = Option::as_mut(&mut open).ok_or(ENODEV)?;
        let membership = Membership::new(open.netdev.clone(), group.ip())?;
        open.groups
            .try_create_and_insert(group, membership, GFP_KERNEL_ACCOUNT)?;
        Ok(())
    }

    fn leave(&self, group: Gid) {
        if let Some(open) = &mut *self.open.lock() {
            open.groups.remove(&group);
        }
    }

    fn close(&self) {
        self.egress.close();
        *self.open.lock() = None;
    }
}
