// SPDX-License-Identifier: GPL-2.0

//! A device: its tables, its port, and the three steps by which it goes.

use crate::{
    counters::{CounterSet, Counters},
    engine::{Count, Counter},
    faults::{Fault, Faults},
    limits::Quota,
    log::{Gravity, Incident, Log, Peer},
    multicast::Groups,
    qp::Qp,
    region::Regions,
    registry::DeviceList,
    sweep::Sweep,
    Port, Receiving, Requester, Responder, Sending, Wake,
};
use ferrule_kapi::{
    abi::{Event, Path, QpType, Qpn},
    ib::DeviceRef,
    net::NetDevice,
    new_spinlock_bh,
    sync::{GuardedTable, SpinLockBh, Table},
    task::{reschedule, Context, Task},
    trace,
};
use kernel::{
    prelude::*,
    static_lock_class,
    sync::{
        aref::ARef,
        atomic::{Acquire, Atomic, Relaxed, Release},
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

    /// Step 1 of removal: flush users' QPs, so that a program that only polls finds out.
    pub(crate) fn fail_user_qps(&self) {
        trace::teardown(&self.ib, None, c"flush users' QPs");
        // Kernel consumers are about to need the wire, and prompt flushes.
        self.faults.arm(Fault::Clear, None);
        self.for_each_qp(|qp| {
            if qp.owner.is_user() {
                qp.fail_and_flush("its device is being removed");
            }
        });
        trace::teardown(&self.ib, None, c"unregister");
    }

    /// Steps 1 and 2. Kernel consumers disconnect and drain in step 2, so the port stays open.
    pub(crate) fn remove(&self) {
        self.fail_user_qps();
        self.ib.unregister();
    }

    /// With no netdev, no connection can go on, and its route would hold up the namespace.
    fn remove_without_netdev(&self) {
        drop(self.setup.lock());
        trace::teardown(&self.ib, None, c"flush all QPs");
        self.close_port();
        self.for_each_qp(|qp| {
            if qp.qp_type != QpType::Gsi {
                qp.fail_and_flush("the netdev of its device has gone");
            }
        });
        trace::teardown(&self.ib, None, c"unregister");
        self.ib.unregister();
    }

    fn close_port(&self) {
        // The lock makes a second caller wait until the port has closed.
        let mut port = self.port.lock();
        if let Some(port) = port.take() {
            port.close();
        }
    }

    /// Resets every QP for good. Their owners may be gone, so no handler is called.
    pub(crate) fn reset_remaining_qps(&self) {
        self.for_each_qp(|qp| {
            qp.owners().for_each(|owner| owner.silence());
            self.reset_leaked(qp, qp.owner.identity().name.as_c_str());
        });
    }

    /// Resets the QPs whose completions would lead into `module`, which has exited.
    pub(crate) fn reset_qps_of(&self, module: &CStr) {
        self.for_each_qp(|qp| {
            // A CQ from ib_core's pool serves other modules too.
            let gone = qp.owners().filter(|owner| owner.is_module(module));
            if gone.inspect(|owner| owner.silence()).count() != 0 {
                qp.owner.silence();
                self.reset_leaked(qp, module);
            }
        });
    }

    fn reset_leaked(&self, qp: &Arc<Qp>, owner: &CStr) {
        if qp.retire() && !qp.owner.is_user() && qp.qp_type != QpType::Gsi {
            let (device, number) = (self.ib.name(), qp.number.get());
            pr_warn!("{device}: reset QP {number}, which {owner} left behind\n");
        }
    }

    /// Step 3, once ib_core has finished with the device.
    pub(crate) fn finish_removal(&self) {
        trace::teardown(&self.ib, None, c"reset remaining QPs");
        self.reset_remaining_qps();
        self.sweep.task.close();
        self.port_return.close();
        self.close_port();
        trace::teardown(&self.ib, None, c"port closed");
        *self.netdev.lock() = None;
        self.released.store(true, Release);
        self.list.reap_soon();
    }

    pub(crate) fn is_released(&self) -> bool {
        self.released.load(Acquire)
    }

    /// Waits until nobody is still in the code that removed the device.
    pub(crate) fn reap(&self) {
        self.ib.unregister();
        self.removal.close();
    }

    /// ib_core's side of the device, as tracepoints name it.
    #[inline]
    pub fn ib(&self) -> &DeviceRef {
        &self.ib
    }

    /// Whether `ferrule inject` has armed any fault.
    #[inline]
    pub fn has_faults(&self) -> bool {
        self.faults.any()
    }

    /// Whether `ferrule inject` has cut the port off, so that no packet may leave.
    #[inline]
    pub fn is_cut_off(&self) -> bool {
        self.faults.is_port_down()
    }

    /// Whether `ferrule inject` takes the next packet for the QP `qpn`, which it then counts.
    #[inline(always)]
    pub fn loses_packet(&self, qpn: Qpn) -> bool {
        let lost = self.faults.loses_packet(qpn);
        self.add(Counter::InjectedLoss, lost.into());
        lost
    }

    /// Counts `packets` along `path` that the QP `qpn` has not taken, and records why.
    #[cold]
    pub fn missed(&self, qpn: Qpn, path: &Path, packets: u64, rcu: &rcu::Guard) {
        let from = path.source.ip();
        let mut incident = match self.qps.read(qpn.get(), rcu) {
            Some(qp) => {
                qp.add(Counter::QpNotReady, packets);
                let (kind, state) = (qp.qp_type.c_name("IB_QPT_"), qp.state().c_name("IB_QPS_"));
                qp.incident(format_args!(
                    "dropped a packet from {from} that this {kind} QP cannot take in state {state}"
                ))
            }
            None => {
                self.add(Counter::UnknownQp, packets);
                Incident::new(
                    self.ib.name(),
                    format_args!("does not exist, so a packet from {from} was dropped"),
                )
            }
        };
        incident.qp = Some(qpn);
        incident.peer = Some(Peer {
            local: path.destination,
            remote: path.source,
            qp: None,
        });
        self.log.add(Gravity::Note, incident);
    }

    /// Lets `handle` give packets to the requester of the QP `qpn`, and run it.
    ///
    /// `None` if there is no such QP, if it is not sending, or if its requester is not an `R`.
    #[inline]
    pub fn with_requester<R: Requester>(
        &self,
        qpn: Qpn,
        rcu: &rcu::Guard,
        handle: impl FnOnce(&mut R, &mut Sending<'_>) -> Wake,
    ) -> Option<()> {
        self.qps
            .read(qpn.get(), rcu)?
            .with_sending(rcu, |requester, queue| {
                Some(handle(requester.as_any().downcast_mut()?, queue))
            })
    }

    /// Lets `handle` give packets to the responder of the QP `qpn`, and run it.
    ///
    /// `None` if there is no such QP, if it is not receiving, or if its responder is not an `R`.
    #[inline]
    pub fn with_responder<R: Responder>(
        &self,
        qpn: Qpn,
        rcu: &rcu::Guard,
        handle: impl FnOnce(&mut R, &mut Receiving<'_>) -> Wake,
    ) -> Option<()> {
        self.qps
            .read(qpn.get(), rcu)?
            .with_receiving(rcu, |responder, queue| {
                Some(handle(responder?.as_any().downcast_mut()?, queue))
            })
    }
}

impl Count for Device {
    #[inline]
    fn add(&self, counter: Counter, amount: u64) {
        self.counters.add(counter, amount);
    }
}
