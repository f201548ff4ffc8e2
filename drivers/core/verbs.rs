// SPDX-License-Identifier: GPL-2.0

//! Leads each verb to the object that carries it out.

use crate::{
    counters::CounterSet,
    cq::Cq,
    device::Address,
    engine::{Allowed, Counter, Queue},
    limits::{self, Share},
    qp::QpHandle,
    region::RegionHandle,
    srq::Srq,
    Device,
};
use ferrule_kapi::{
    abi::{Access, Gid, Key, Path, Qpn},
    ib::{
        raw, Arm, Creation, Driver, PageList, Poll, QpChange, QpSetup, QpStatus, SrqAttributes,
        UserMemory,
    },
    net::NetDevice,
    sync::Slot,
};
use kernel::{
    alloc::Flags,
    prelude::*,
    sync::{aref::ARef, atomic::Relaxed, Arc},
};

/// A protection domain.
pub struct Pd {
    /// Never used twice, so an object that outlives its domain matches no other.
    pub(crate) domain: u64,
    _share: Share,
}

/// An address handle.
pub struct Ah(Slot<Address>);

impl Driver for Device {
    type Pd = Pd;
    type Ah = Ah;
    type Cq = Arc<Cq>;
    type Srq = Arc<Srq>;
    type Qp = QpHandle;
    type Region = RegionHandle;
    type CounterSet = Slot<CounterSet>;

    const COUNTERS: &'static [&'static CStr] = Counter::NAMES;
    const GIDS: u16 = limits::GIDS;
    const MAX_PAGES: u32 = limits::FAST_PAGES;

    fn describe(&self, attributes: &mut raw::ib_device_attr) {
        limits::describe(attributes);
    }

    fn describe_port(&self, attributes: &mut raw::ib_port_attr) {
        attributes.max_msg_sz = self.port().map_or(0, |port| port.max_message());
        let violations = self.counter_with_sets(Counter::WrongQkey as usize);
        attributes.qkey_viol_cntr = violations.min(u16::MAX.into()) as u32;
    }

    fn netdev(&self) -> Option<ARef<NetDevice>> {
        self.netdev.lock().clone()
    }

    fn counter(&self, index: usize) -> u64 {
        self.counters.total(index)
    }

    fn counter_with_sets(&self, index: usize) -> u64 {
        self.counter(index)
            .wrapping_add(self.sum_of_sets.get(index))
    }

    fn create_counter_set(&self) -> Result<(Slot<CounterSet>, u32)> {
        let (sets, numbers) = (&self.counter_sets, 1..=limits::OBJECTS);
        let set = sets.insert(numbers, CounterSet::new(), GFP_KERNEL_ACCOUNT)?;
        let number = set.index();
        Ok((set, number))
    }

    fn counter_in_set(set: &Slot<CounterSet>, index: usize) -> u64 {
        set.value().get(index)
    }

    fn bind_counter_set(qp: &QpHandle, set: Option<&Slot<CounterSet>>) {
        qp.counter_set.store(set.map_or(0, Slot::index), Relaxed);
    }

    fn is_active(&self) -> bool {
        self.is_port_active()
    }

    fn prepare_removal(&self) {
        self.fail_user_qps();
    }

    fn release(&self) {
        self.finish_removal();
    }

    fn create_pd(this: &Arc<Self>) -> Result<Pd> {
        Ok(Pd {
            domain: this.next_domain.fetch_add(1, Relaxed),
            _share: this.pds.take()?,
        })
    }

    fn create_ah(&self, pd: &Pd, path: Path, flags: Flags) -> Result<(Ah, u32)> {
        let address = Address {
            domain: pd.domain,
            path,
        };
        let slot = self
            .addresses
            .insert(1..=limits::OBJECTS, address, flags)
            .map_err(limits::full)?;
        let number = slot.index();
        Ok((Ah(slot), number))
    }

    fn query_ah(ah: &Ah) -> Path {
        ah.0.value().path
    }

    fn create_cq(&self, entries: u32, creation: &mut Creation) -> Result<(Arc<Cq>, u32)> {
        Cq::new(entries, creation, self.cqs.take()?)
    }

    fn resize_cq(cq: &Arc<Cq>, entries: u32, creation: &mut Creation) -> Result<u32> {
        cq.resize(entries, creation)
    }

    fn poll_cq(cq: &Arc<Cq>, poll: &mut Poll<'_>) {
        cq.poll(poll);
    }

    fn arm_cq(cq: &Arc<Cq>, arm: Arm) -> bool {
        cq.arm(arm)
    }

    fn create_srq(
        &self,
        pd: &Pd,
        attributes: SrqAttributes,
        creation: &mut Creation,
    ) -> Result<Arc<Srq>> {
        Srq::new(pd.domain, attributes, creation, self.srqs.take()?)
    }

    fn modify_srq(
        srq: &Arc<Srq>,
        resize: Option<(u32, &mut Creation)>,
        limit: Option<u32>,
    ) -> Result {
        srq.modify(resize, limit)
    }

    fn query_srq(srq: &Arc<Srq>) -> SrqAttributes {
        srq.attributes()
    }

    fn create_qp(
        this: &Arc<Self>,
        setup: QpSetup<'_, Self>,
        creation: &mut Creation,
    ) -> Result<(QpHandle, Qpn)> {
        let qp = QpHandle::new(this, setup, creation)?;
        let number = qp.number;
        Ok((qp, number))
    }

    fn modify_qp(qp: &QpHandle, change: &QpChange<'_>) -> Result {
        qp.modify(change)
    }

    fn query_qp(qp: &QpHandle) -> QpStatus {
        qp.status()
    }

    fn describe_qp(qp: &QpHandle, put: &mut dyn FnMut(&CStr, u32)) {
        qp.describe(put);
    }

    fn abandon_qp(qp: &QpHandle) {
        qp.abandon();
    }

    fn may_send(qp: &QpHandle) -> bool {
        Allowed::by(qp.state()).send != Queue::Closed
    }

    fn may_receive(qp: &QpHandle) -> bool {
        Allowed::by(qp.state()).receive != Queue::Closed
    }

    fn sends_posted(qp: &QpHandle) {
        qp.doorbell();
    }

    fn receives_posted(qp: &QpHandle) {
        qp.receives_posted();
    }

    fn attach(qp: &QpHandle, group: Gid) -> Result {
        qp.device
            .groups
            .attach(group, qp.number, &*qp.device.port()?)
    }

    fn detach(qp: &QpHandle, group: Gid) -> Result {
        qp.device
            .groups
            .detach(group, qp.number, qp.device.port().ok().as_deref())
    }

    fn create_dma_region(&self, pd: &Pd, access: Access) -> Result<RegionHandle> {
        self.regions.add_dma(pd.domain, access)
    }

    fn create_user_region(
        &self,
        pd: &Pd,
        access: Access,
        address: u64,
        memory: UserMemory,
    ) -> Result<RegionHandle> {
        self.regions.add_user(pd.domain, access, address, memory)
    }

    fn create_fast_region(&self, pd: &Pd, pages: Arc<PageList>) -> Result<RegionHandle> {
        self.regions.add_fast(pd.domain, pages)
    }

    fn create_window(&self, pd: &Pd, per_qp: bool) -> Result<RegionHandle> {
        self.regions.add_window(pd.domain, per_qp)
    }

    fn key(region: &RegionHandle) -> Key {
        region.key
    }

    fn retire_region(region: &RegionHandle) -> Result {
        region.retire()
    }
}
