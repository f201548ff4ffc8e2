// SPDX-License-Identifier: GPL-2.0

//! The hosts: one for each network namespace that uses link groups.
//!
//! An rdma_cm id holds its namespace, so a host that waited to be told of the namespace's end
//! would wait for ever. It stops instead when nothing but itself uses the namespace.

use crate::{
    host::{Host, Lease},
    keeper::Keeper,
};
use ferrule_kapi::{
    genl::Family,
    inet::Net,
    task::{self, Context, Task},
};
use kernel::{
    new_mutex,
    prelude::*,
    sync::{Arc, Mutex},
};

const REAP_INTERVAL_NANOS: u64 = 500_000_000;

#[pin_data]
pub(crate) struct Hosts {
    family: Arc<Family>,
    #[pin]
    keepers: Mutex<KVec<Arc<Keeper>>>,
    #[pin]
    reaper: Task<Self>,
}

impl Hosts {
    pub(crate) fn start(family: Arc<Family>) -> Result<Arc<Self>> {
        let hosts = pin_init!(Self {
            family,
            keepers <- new_mutex!(KVec::new()),
            reaper <- Task::new(Context::Thread, Self::reap),
        });
        let hosts = Arc::pin_init(hosts, GFP_KERNEL)?;
        hosts.reaper.open(hosts.clone());
        Ok(hosts)
    }

    pub(crate) fn find(&self, net: &Net) -> Option<Lease> {
        lease(&self.keepers.lock(), net)
    }

    pub(crate) fn find_or_start(&self, net: &Net) -> Result<Lease> {
        let mut keepers = self.keepers.lock();
        if let Some(lease) = lease(&keepers, net) {
            return Ok(lease);
        }
        keepers.reserve(1, GFP_KERNEL)?;
        let host = Host::new(net.into(), self.family.clone())?;
        keepers.push_within_capacity(Keeper::start(host.clone())?)?;
        self.reaper.schedule();
        Ok(Lease::new(host))
    }

    fn stop_where(&self, is_due: impl Fn(&Host) -> bool) {
        loop {
            let mut keepers = self.keepers.lock();
            let due = keepers.iter().position(|keeper| is_due(&keeper.host));
            let Some(keeper) = due.and_then(|index| keepers.remove(index).ok()) else {
                return;
            };
            drop(keepers);
            keeper.stop();
        }
    }

    fn reap(&self) {
        self.stop_where(Host::is_abandoned);
        if !self.keepers.lock().is_empty() {
            self.reaper.schedule_at(task::now() + REAP_INTERVAL_NANOS);
        }
    }

    /// Ends every group and frees every link, whatever programs are doing.
    pub(crate) fn stop(&self) {
        self.reaper.close();
        self.stop_where(|_| true);
    }
}

fn lease(keepers: &[Arc<Keeper>], net: &Net) -> Option<Lease> {
    let keeper = keepers.iter().find(|keeper| *keeper.host.net == *net)?;
    Some(Lease::new(keeper.host.clone()))
}
