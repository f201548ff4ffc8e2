// SPDX-License-Identifier: GPL-2.0

//! A provider's link types, and the devices made of them.
//!
//! All our devices share rxe's driver ID, so ib_core's own ways to find or remove a driver's
//! devices would mix them up with rxe's. This keeps a list of its own.

use crate::{
    host::{Host, HOST},
    log::Log,
    Device, Provider,
};
use ferrule_kapi::{
    ib::{LinkType, OnNewLink, Unregistered},
    library::random_u32,
    net::{Namespace, NetDevice, NetDeviceEvent, NetDevices, Rtnl},
    notifier::{ModuleExit, Notifier},
    shutdown::{OnShutdown, ShutdownHook},
    task::{Context, Task},
};
use kernel::{
    prelude::*,
    sync::{new_mutex, Arc, Mutex},
};

/// Visits the items of `list`, without holding its lock meanwhile.
pub(crate) fn visit_unlocked<T>(list: &Mutex<KVec<Arc<T>>>, visit: impl Fn(&T)) {
    // Backwards, so that an item that leaves the list meanwhile makes us miss no other.
    let count = list.lock().len();
    for index in (0..count).rev() {
        let item = list.lock().get(index).cloned();
        item.inspect(|item| visit(item));
    }
}

/// A provider's devices. One stays listed until nobody is in the code that removes it, so that
/// the provider's module cannot go first.
#[pin_data]
pub(crate) struct DeviceList {
    #[pin]
    devices: Mutex<KVec<Arc<Device>>>,
    #[pin]
    reaper: Task<DeviceList>,
}

impl DeviceList {
    pub(crate) fn find(&self, wanted: impl Fn(&Device) -> bool) -> Option<Arc<Device>> {
        self.devices
            .lock()
            .iter()
            .find(|device| wanted(device))
            .cloned()
    }

    /// The list's lock nests inside RTNL, which a port may take, so `visit` runs without it.
    pub(crate) fn for_each(&self, visit: impl Fn(&Device)) {
        visit_unlocked(&self.devices, visit);
    }

    fn module_exited(&self, module: &CStr) {
        self.for_each(|device| device.reset_qps_of(module));
    }

    fn add(&self, device: &Arc<Device>, netdev: &NetDevice, namespace: &Namespace) -> Result {
        // Under RTNL, the netdev either has gone already or will be reported to a listed device.
        let rtnl = Rtnl::lock();
        if netdev.namespace(&rtnl).as_ref() != Some(namespace) {
            return Err(ENODEV);
        }
        let mut devices = self.devices.lock();
        let clash = |other: &Arc<Device>| Some((other.clash_with(netdev)?, other.ib.name()));
        if let Some((taken, other)) = devices.iter().find_map(clash) {
            pr_err!("{} has the RDMA device {other} already\n", taken.name());
            return Err(EEXIST);
        }
        devices.push(device.clone(), GFP_KERNEL)?;
        device.bind(netdev);
        Ok(())
    }

    pub(crate) fn reap_soon(&self) {
        self.reaper.schedule();
    }

    fn reap(&self) {
        while let Some(device) = self.find(Device::is_released) {
            self.unlist(&device);
        }
    }

    fn unlist(&self, device: &Arc<Device>) {
        device.reap();
        self.devices
            .lock()
            .retain(|other| !Arc::ptr_eq(other, device));
    }

    fn netdev_event(&self, (netdev, event): (&NetDevice, NetDeviceEvent)) {
        if let Some(device) = self.find(|device| device.is_on(netdev)) {
            match event {
                NetDeviceEvent::LinkChanged => device.netdev_changed(netdev),
                NetDeviceEvent::Unregistering => device.netdev_gone(),
            }
        }
    }
}

impl OnShutdown for DeviceList {
    fn shutdown(&self) {
        self.for_each(|device| device.reset_remaining_qps());
    }
}

/// Makes devices. Unlike the list, which a leaked QP can keep, it goes with the provider's module.
struct Factory {
    provider: KBox<dyn Provider>,
    list: Arc<DeviceList>,
    log: Arc<Log>,
}

impl OnNewLink for Factory {
    fn new_link(self: Arc<Self>, name: &CStr, netdev: &NetDevice) -> Result {
        if netdev.roce_mtu().is_none() {
            pr_err!(
                "the MTU of {}, {}, is too small for RDMA\n",
                netdev.name(),
                netdev.mtu()
            );
            return Err(EMSGSIZE);
        }
        let namespace = netdev.namespace(&Rtnl::lock()).ok_or(ENODEV)?;
        let unregistered = Unregistered::new(&namespace)?;
        let device = Device::new(
            unregistered.reference(),
            self.list.clone(),
            self.log.clone(),
        )?;
        let _setup = device.setup.lock();
        self.list.add(&device, netdev, &namespace)?;
        let result = self
            .provider
            .open(&device, netdev, &namespace)
            .and_then(|port| {
                *device.port.lock() = Some(port);
                unregistered.register(
                    name,
                    guid(netdev),
                    device.clone(),
                    kernel::module::this_module::<crate::Core>(),
                )
            });
        if result.is_err() && !device.is_released() {
            device.finish_removal();
        }
        result
    }
}

/// A netdev with no MAC address, such as a TUN device, gets a random GUID.
fn guid(netdev: &NetDevice) -> [u8; 8] {
    match netdev.eui64() {
        [0, 0, 0, 0, 0, 0, 0, 0] => {
            (u64::from(random_u32()) << 32 | u64::from(random_u32())).to_ne_bytes()
        }
        eui => eui,
    }
}

/// A registered provider. Dropping it removes the provider's devices, and waits until none of its
/// code can run.
pub struct Registration {
    links: KVec<LinkType>,
    list: Arc<DeviceList>,
    host: Arc<Host>,
    // Netdevs may go while the devices are being removed, so these outlast `drop`.
    _notifier: Pin<KBox<Notifier<NetDevices, DeviceList>>>,
    _modules: Pin<KBox<Notifier<ModuleExit, DeviceList>>>,
    _shutdown: Pin<KBox<ShutdownHook<DeviceList>>>,
}

impl Registration {
    /// Makes `rdma link add NAME type TYPE netdev IF` use `provider`, for each of `link_types`.
    pub fn new(provider: impl Provider, link_types: &[&'static CStr]) -> Result<Self> {
        let list = pin_init!(DeviceList {
            devices <- new_mutex!(KVec::new()),
            reaper <- Task::new(Context::Thread, DeviceList::reap),
        });
        let list = Arc::pin_init(list, GFP_KERNEL)?;
        let mut registration = Self {
            links: KVec::with_capacity(link_types.len(), GFP_KERNEL)?,
            _notifier: Notifier::<NetDevices, _>::new(list.clone(), DeviceList::netdev_event)?,
            _modules: Notifier::<ModuleExit, _>::new(list.clone(), DeviceList::module_exited)?,
            _shutdown: KBox::pin_init(ShutdownHook::new(list.clone()), GFP_KERNEL)?,
            list: list.clone(),
            host: HOST.get().ok_or(ENODEV)?,
        };
        registration
            .host
            .lists
            .lock()
            .push(list.clone(), GFP_KERNEL)?;
        let log = registration.host.log.clone();
        list.reaper.open(list.clone());
        let provider = KBox::new(provider, GFP_KERNEL)?;
        let factory = Arc::new(
            Factory {
                provider,
                list,
                log,
            },
            GFP_KERNEL,
        )?;
        for name in link_types {
            registration
                .links
                .push_within_capacity(LinkType::new(name, factory.clone())?)?;
        }
        Ok(registration)
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.links.clear();
        self.list.reaper.close();
        while let Some(device) = self.list.find(|_| true) {
            device.remove();
            self.list.unlist(&device);
        }
        let mut lists = self.host.lists.lock();
        lists.retain(|list| !Arc::ptr_eq(list, &self.list));
    }
}
