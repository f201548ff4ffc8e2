// SPDX-License-Identifier: GPL-2.0

//! What all providers' devices share.

use crate::{
    log::Log,
    registry::{visit_unlocked, DeviceList},
    Device,
};
use ferrule_kapi::{net::OnNamespaceExit, sync::Global};
use kernel::{
    prelude::*,
    sync::{new_mutex, Arc, Mutex},
};

pub(crate) static HOST: Global<Host> = Global::empty();

#[pin_data]
pub(crate) struct Host {
    pub(crate) log: Arc<Log>,
    /// Each provider's devices.
    #[pin]
    pub(crate) lists: Mutex<KVec<Arc<DeviceList>>>,
}

impl Host {
    pub(crate) fn new() -> Result<Arc<Self>> {
        let host = try_pin_init!(Self {
            log: Log::new()?,
            lists <- new_mutex!(KVec::new()),
        });
        Arc::pin_init(host, GFP_KERNEL)
    }

    pub(crate) fn find(&self, name: &[u8]) -> Option<Arc<Device>> {
        let is_it = |device: &Device| !device.is_released() && device.ib.name().bytes() == name;
        self.lists.lock().iter().find_map(|list| list.find(is_it))
    }
}

impl OnNamespaceExit for Host {
    /// A device has a sysfs entry in every namespace. ib_core lets a namespace end while an
    /// unregistration is deleting that entry, whose uevent then uses the namespace's freed socket.
    fn namespaces_exiting() {
        if let Some(host) = HOST.get() {
            visit_unlocked(&host.lists, |list| {
                list.for_each(|device| device.ib.wait_for_unregistration())
            });
        }
    }
}
