// SPDX-License-Identifier: GPL-2.0

//! The RoCE port of each network namespace, which all the devices there share.

use crate::{
    receive,
    transport::{envelope::PORT, packet::MAX_PACKET},
};
use ferrule_core::Device;
use ferrule_kapi::{
    net::{Incoming, Namespace, NetDevice, OnUdp, UdpListener},
    new_spinlock_bh,
    sync::{PerCpu, Slot, SpinLockBh, Table},
};
use kernel::{
    prelude::*,
    sync::{aref::ARef, new_mutex, rcu, Arc, Mutex},
};

/// For each CPU, room for a packet that does not arrive in one piece.
type Spares = PerCpu<SpinLockBh<[u8; MAX_PACKET]>>;

struct Attached {
    netdev: ARef<NetDevice>,
    device: Arc<Device>,
}

/// Leads a namespace's packets to its devices.
struct Demultiplexer {
    /// By the index of their netdevs.
    devices: Arc<Table<Attached>>,
    spares: Arc<Spares>,
}

impl Demultiplexer {
    /// The device on `netdev`, or else one on a netdev below it.
    #[inline]
    fn find<'a>(&'a self, netdev: &NetDevice, rcu: &'a rcu::Guard) -> Option<&'a Device> {
        let attached = self.devices.get(netdev.ifindex(), rcu).or_else(|| {
            let next = |(index, _): &(u32, _)| self.devices.next(index + 1, rcu);
            let mut all = core::iter::successors(self.devices.next(0, rcu), next);
            all.find_map(|(_, attached)| attached.netdev.is_below(netdev, rcu).then_some(attached))
        });
        attached.map(|attached| &*attached.device)
    }
}

impl OnUdp for Demultiplexer {
    const PORT: u16 = PORT;

    #[inline]
    fn receive(&self, packets: &Incoming<'_>, rcu: &rcu::Guard) {
        if let Some(device) = self.find(packets.netdev(), rcu) {
            receive::receive(device, packets, &mut *self.spares.local().lock(), rcu);
        }
    }
}

struct Endpoint {
    namespace: Namespace,
    listener: UdpListener<Demultiplexer>,
    devices: usize,
}

#[pin_data]
pub(crate) struct Endpoints {
    spares: Arc<Spares>,
    #[pin]
    open: Mutex<KVec<Endpoint>>,
}

impl Endpoints {
    pub(crate) fn new() -> Result<Arc<Self>> {
        let spares = PerCpu::new(|| new_spinlock_bh!(pin_init::init_zeroed()))?;
        let endpoints = try_pin_init!(Self {
            spares: Arc::new(spares, GFP_KERNEL)?,
            open <- new_mutex!(KVec::new()),
        });
        Arc::pin_init(endpoints, GFP_KERNEL)
    }

    /// Starts to give `device` the packets that arrive on `netdev`.
    pub(crate) fn attach(
        self: &Arc<Self>,
        device: &Arc<Device>,
        netdev: &NetDevice,
        namespace: &Namespace,
    ) -> Result<Attachment> {
        let devices = self.enter(namespace).inspect_err(|error| {
            if *error == EADDRINUSE {
                pr_err!(
                    "another RoCE stack holds UDP port {PORT} in the namespace of {}\n",
                    netdev.name()
                );
            }
        })?;
        let mut attachment = Attachment {
            slot: None,
            endpoints: self.clone(),
            namespace: namespace.clone(),
        };
        let attached = Attached {
            netdev: netdev.into(),
            device: device.clone(),
        };
        attachment.slot =
            Some(devices.insert(netdev.ifindex()..=netdev.ifindex(), attached, GFP_KERNEL)?);
        Ok(attachment)
    }

    /// Counts one more device in `namespace`, and opens the port there for the first.
    fn enter(&self, namespace: &Namespace) -> Result<Arc<Table<Attached>>> {
        let mut open = self.open.lock();
        if let Some(endpoint) = open
            .iter_mut()
            .find(|endpoint| endpoint.namespace == *namespace)
        {
            endpoint.devices += 1;
            return Ok(endpoint.listener.handler().devices.clone());
        }
        let devices = Table::new()?;
        let demultiplexer = Demultiplexer {
            devices: devices.clone(),
            spares: self.spares.clone(),
        };
        let endpoint = Endpoint {
            namespace: namespace.clone(),
            listener: UdpListener::new(namespace, Arc::new(demultiplexer, GFP_KERNEL)?)?,
            devices: 1,
        };
        open.push(endpoint, GFP_KERNEL)?;
        Ok(devices)
    }
}

/// Keeps a device's packets coming. Dropping it waits until the last has been handled.
pub(crate) struct Attachment {
    slot: Option<Slot<Attached>>,
    endpoints: Arc<Endpoints>,
    namespace: Namespace,
}

impl Drop for Attachment {
    fn drop(&mut self) {
        self.slot = None;
        self.endpoints.open.lock().retain(|endpoint| {
            endpoint.devices -= usize::from(endpoint.namespace == self.namespace);
            endpoint.devices != 0
        });
    }
}
