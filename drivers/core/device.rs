// SPDX-License-Identifier: GPL-2.0

//! A device: its tables and its port.

mod dispatch;
mod removal;

use crate::{
    counters::{CounterSet, Counters},
    engine::{Count, Counter},
    faults::Faults,
    limits::Quota,
    log::Log,
    multicast::Groups,
    qp::Qp,
    region::Regions,
    registry::DeviceList,
    sweep::Sweep,
    Port,
};
use ferrule_kapi::{
    abi::{Event, Path},
    ib::DeviceRef,
    net::NetDevice,
    new_spinlock_bh,
    sync::{GuardedTable, SpinLockBh, Table},
    task::{reschedule, Context, Task},
};
use kernel::{
    prelude::*,
    static_lock_class,
    sync::{
        aref::ARef,
        atomic::{Atomic, Relaxed},
        new_mutex, new_spinlock_irq, rcu, Arc, Mutex, SpinLockIrq,
    },
};

/// An address handle.
#[derive(Clone, Copy)]
pub(crate) struct Address {
    pub(crate) domain: u64,
    pub(crate) path: Path,
}

/// An RDMA device.
///
/// Every QP holds it, and it holds ib_core's memory for it. So a consumer that leaks a QP and
/// posts to it later gets an error, and not freed memory.
#[pin_data]
pub struct Device {
    pub(crate) ib: DeviceRef,
    pub(crate) qps: GuardedTable<Arc<Qp>>,
    pub(crate) regions: Arc<Regions>,
    pub(crate) addresses: Arc<Table<Address>>,
    pub(crate) counters: Counters,
    pub(crate) counter_sets: Arc<Table<CounterSet>>,
    pub(crate) sum_of_sets: CounterSet,
    pub(crate) log: Arc<Log>,
    pub(crate) pds: Quota,
    pub(crate) cqs: Quota,
    pub(crate) srqs: Quota,
    pub(crate) next_domain: Atomic<u64>,
    /// The largest path MTU that the netdev carries.
    mtu: Atomic<u32>,
    released: Atomic<bool>,
    list: Arc<DeviceList>,
    /// Whether the netdev is up, and whether consumers have been told that the port is.
    #[pin]
    link: SpinLockBh<(bool, bool)>,
    #[pin]
    pub(crate) faults: Faults,
    /// Ends a port flap.
    #[pin]
    pub(crate) port_return: Task<Device>,
    #[pin]
    pub(crate) groups: Groups,
    #[pin]
    pub(crate) sweep: Sweep,
    #[pin]
    pub(crate) netdev: SpinLockIrq<Option<ARef<NetDevice>>>,
    #[pin]
    pub(crate) port: Mutex<Option<Arc<dyn Port>>>,
    /// Held while the device is being set up, so that its removal can wait for that.
    #[pin]
    pub(crate) setup: Mutex<()>,
    /// Removes the device once its netdev has gone, which cannot be done under RTNL.
    #[pin]
    removal: Task<Device>,
}

impl Device {
    pub(crate) fn new(ib: DeviceRef, list: Arc<DeviceList>, log: Arc<Log>) -> Result<Arc<Self>> {
        let device = try_pin_init!(Self {
            ib,
            qps: GuardedTable::new(c"ferrule qp", static_lock_class!())?,
            regions: Regions::new()?,
            addresses: Table::new()?,
            counters: Counters::new()?,
            counter_sets: Table::new()?,
            sum_of_sets: CounterSet::new(),
            log,
            pds: Quota::new()?,
            cqs: Quota::new()?,
            srqs: Quota::new()?,
            next_domain: Atomic::new(0),
            mtu: Atomic::new(0),
            released: Atomic::new(false),
            list,
            link <- new_spinlock_bh!((false, false)),
            faults <- Faults::new(),
            port_return <- Task::new(Context::Softirq, Self::end_flap),
            groups <- Groups::new(),
            sweep <- Sweep::new(),
            netdev <- new_spinlock_irq!(None),
            port <- new_mutex!(None),
            setup <- new_mutex!(()),
            removal <- Task::new(Context::Thread, Self::remove_without_netdev),
        });
        Arc::pin_init(device, GFP_KERNEL)
    }

    /// Puts the device on `netdev`. From here on it must be released, and then reaped.
    pub(crate) fn bind(self: &Arc<Self>, netdev: &NetDevice) {
        *self.netdev.lock() = Some(netdev.into());
        self.sweep.task.open(self.clone());
        self.port_return.open(self.clone());
        self.removal.open(self.clone());
        self.netdev_changed(netdev);
    }

    pub(crate) fn is_on(&self, netdev: &NetDevice) -> bool {
        self.netdev.lock().as_deref() == Some(netdev)
    }

    /// The device's netdev, if a device on `netdev` would have the same GIDs.
    pub(crate) fn clash_with(&self, netdev: &NetDevice) -> Option<ARef<NetDevice>> {
        let serves = |lower: &NetDevice, upper: &NetDevice| {
            lower == upper || (upper.vlan().is_some() && lower.carries(upper))
        };
        let own = self.netdev.lock().clone();
        own.filter(|own| serves(own, netdev) || serves(netdev, own))
    }

    pub(crate) fn port(&self) -> Result<Arc<dyn Port>> {
        self.port.lock().clone().ok_or(ENODEV)
    }

    #[inline]
    pub(crate) fn mtu(&self) -> u32 {
        self.mtu.load(Relaxed)
    }

    pub(crate) fn netdev_changed(&self, netdev: &NetDevice) {
        self.mtu.store(netdev.roce_mtu().unwrap_or(256), Relaxed);
        self.link.lock().0 = netdev.is_active();
        self.update_port();
    }

    pub(crate) fn is_port_active(&self) -> bool {
        self.link.lock().1
    }

    /// Tells consumers if the port has gone up or down.
    pub(crate) fn update_port(&self) {
        // The lock keeps the events in the order of the changes.
        let mut link = self.link.lock();
        let active = link.0 && !self.faults.is_port_down();
        match (core::mem::replace(&mut link.1, active), active) {
            (false, true) => self.ib.report(Event::PortActive),
            (true, false) => {
                self.count(Counter::LinkDowned);
                self.ib.report(Event::PortError);
            }
            _ => {}
        }
    }

    pub(crate) fn netdev_gone(&self) {
        *self.netdev.lock() = None;
        self.link.lock().0 = false;
        self.update_port();
        self.removal.schedule();
    }

    /// Calls `visit` for each QP, in a context that may sleep.
    pub(crate) fn for_each_qp(&self, mut visit: impl FnMut(&Arc<Qp>)) {
        let mut from = 0;
        while let Some(index) = self.qps.next_index(from) {
            let qp = self.qps.read(index, &rcu::read_lock()).map(|qp| qp.clone());
            qp.inspect(&mut visit);
            from = index + 1;
            reschedule();
        }
    }

    /// ib_core's side of the device, as tracepoints name it.
    #[inline]
    pub fn ib(&self) -> &DeviceRef {
        &self.ib
    }
}

impl Count for Device {
    #[inline]
    fn add(&self, counter: Counter, amount: u64) {
        self.counters.add(counter, amount);
    }
}
