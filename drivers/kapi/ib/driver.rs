// SPDX-License-Identifier: GPL-2.0

//! The verbs, as a trait.

use super::{raw, Creation, PageList, Poll, QpChange, QpStatus, UserMemory};
use crate::{
    abi::{Access, Gid, Key, Path, QpCapacity, QpType, Qpn},
    net::NetDevice,
};
use kernel::{
    alloc::Flags,
    prelude::*,
    sync::{aref::ARef, Arc},
};

/// Which completion a CQ's consumer wants to hear of.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Arm {
    /// The next one that is solicited or has failed.
    Solicited,
    /// The next one.
    Any,
}

/// The sizes of a shared receive queue.
#[derive(Clone, Copy)]
pub struct SrqAttributes {
    /// Requests in the queue.
    pub receives: u32,
    /// SGEs in a request.
    pub sges: u32,
    /// An event is raised when fewer requests than this remain.
    pub limit: u32,
}

/// What a new QP is made of.
pub struct QpSetup<'a, D: Driver> {
    /// Its type.
    pub qp_type: QpType,
    /// Its protection domain.
    pub pd: &'a D::Pd,
    /// The CQ of its send queue.
    pub send_cq: &'a D::Cq,
    /// The CQ of its receive queue.
    pub receive_cq: &'a D::Cq,
    /// The queue that it takes receives from, in place of its own.
    pub srq: Option<&'a D::Srq>,
    /// The least that its queues must hold.
    pub capacity: QpCapacity,
    /// Whether every send request completes, signalled or not.
    pub signal_all: bool,
}

/// An RDMA device with one RoCEv2 port, which rdma-core's rxe provider drives.
///
/// An object is destroyed by dropping it. A method may sleep unless it says "any context".
pub trait Driver: Send + Sync + Sized + 'static {
    /// A protection domain.
    type Pd: Send + Sync;
    /// An address handle. It is dropped in any context.
    type Ah: Send + Sync;
    /// A completion queue.
    type Cq: Send + Sync;
    /// A shared receive queue.
    type Srq: Send + Sync;
    /// A queue pair.
    type Qp: Send + Sync;
    /// A memory region or window.
    type Region: Send + Sync;

    /// Counters that QPs are bound to, in place of the port's.
    type CounterSet: Send + Sync;

    /// The names of the port's counters.
    const COUNTERS: &'static [&'static CStr];
    /// The size of the port's GID table.
    const GIDS: u16;

    /// Fills in the device's limits and abilities.
    fn describe(&self, attributes: &mut raw::ib_device_attr);
    /// Fills in what the netdev does not say about the port.
    fn describe_port(&self, attributes: &mut raw::ib_port_attr);
    /// The port's netdev. Any context.
    fn netdev(&self) -> Option<ARef<NetDevice>>;
    /// Reads the counter with this position in [`Self::COUNTERS`].
    fn counter(&self, index: usize) -> u64;
    /// The same, with what QPs have counted in sets. ib_core adds that only to [`Self::counter`].
    fn counter_with_sets(&self, index: usize) -> u64;
    /// Creates a set of counters at 0, and returns it with a number that no other has.
    fn create_counter_set(&self) -> Result<(Self::CounterSet, u32)>;
    /// Reads the counter with this position in [`Self::COUNTERS`].
    fn counter_in_set(set: &Self::CounterSet, index: usize) -> u64;
    /// Makes a QP count in `set`, or again in the port's counters.
    fn bind_counter_set(qp: &Self::Qp, set: Option<&Self::CounterSet>);
    /// Whether the port is up.
    fn is_active(&self) -> bool;
    /// `rdma link del` is about to unregister the device. It can come more than once.
    fn prepare_removal(&self);
    /// The device is unregistered, or failed to register. Objects that remain have leaked.
    fn release(&self);

    /// Creates a protection domain.
    fn create_pd(this: &Arc<Self>) -> Result<Self::Pd>;

    /// Creates an address handle, and returns it with its number, which is not 0. Any context.
    fn create_ah(&self, pd: &Self::Pd, path: Path, flags: Flags) -> Result<(Self::Ah, u32)>;
    /// The path of an address handle. Any context.
    fn query_ah(ah: &Self::Ah) -> Path;

    /// Creates a CQ, and returns it with its capacity.
    fn create_cq(&self, entries: u32, creation: &mut Creation) -> Result<(Self::Cq, u32)>;
    /// Moves a user's CQ to a new ring, and returns its capacity.
    fn resize_cq(cq: &Self::Cq, entries: u32, creation: &mut Creation) -> Result<u32>;
    /// Takes completions from a kernel CQ. Any context.
    fn poll_cq(cq: &Self::Cq, poll: &mut Poll<'_>);
    /// Asks for one notification, and says whether completions are waiting. Any context.
    fn arm_cq(cq: &Self::Cq, arm: Arm) -> bool;

    /// Creates an SRQ.
    fn create_srq(
        &self,
        pd: &Self::Pd,
        attributes: SrqAttributes,
        creation: &mut Creation,
    ) -> Result<Self::Srq>;
    /// Changes the size or the limit of an SRQ, or both.
    fn modify_srq(
        srq: &Self::Srq,
        resize: Option<(u32, &mut Creation)>,
        limit: Option<u32>,
    ) -> Result;
    /// The sizes of an SRQ.
    fn query_srq(srq: &Self::Srq) -> SrqAttributes;

    /// Creates a QP, and returns it with its number.
    fn create_qp(
        this: &Arc<Self>,
        setup: QpSetup<'_, Self>,
        creation: &mut Creation,
    ) -> Result<(Self::Qp, Qpn)>;
    /// Changes a QP's state and attributes.
    fn modify_qp(qp: &Self::Qp, change: &QpChange<'_>) -> Result;
    /// A QP's state and attributes.
    fn query_qp(qp: &Self::Qp) -> QpStatus;
    /// Passes `put` the names and values that `rdma resource show -dd` prints.
    fn describe_qp(qp: &Self::Qp, put: &mut dyn FnMut(&CStr, u32));
    /// A user's QP is about to be destroyed without the user having asked for it.
    fn abandon_qp(qp: &Self::Qp);
    /// Whether a send may be posted now. Any context.
    fn may_send(qp: &Self::Qp) -> bool;
    /// Whether a receive may be posted now. Any context.
    fn may_receive(qp: &Self::Qp) -> bool;
    /// Sends have been posted. Any context.
    fn sends_posted(qp: &Self::Qp);
    /// The kernel has posted receives. Any context.
    fn receives_posted(qp: &Self::Qp);
    /// Makes a QP receive the datagrams of a multicast group.
    fn attach(qp: &Self::Qp, group: Gid) -> Result;
    /// Undoes [`Self::attach`].
    fn detach(qp: &Self::Qp, group: Gid) -> Result;

    /// Creates the region whose key lets kernel QPs use addresses as they are.
    fn create_dma_region(&self, pd: &Self::Pd, access: Access) -> Result<Self::Region>;
    /// Registers a user's memory, whose first byte is to have the address `address`.
    fn create_user_region(
        &self,
        pd: &Self::Pd,
        access: Access,
        address: u64,
        memory: UserMemory,
    ) -> Result<Self::Region>;
    /// The most pieces in a [`PageList`].
    const MAX_PAGES: u32;
    /// Creates a region that a work request points at the pages in `pages`.
    fn create_fast_region(&self, pd: &Self::Pd, pages: Arc<PageList>) -> Result<Self::Region>;
    /// Creates a memory window, of type 2 if `per_qp` and otherwise of type 1.
    fn create_window(&self, pd: &Self::Pd, per_qp: bool) -> Result<Self::Region>;
    /// The first key of a region or window.
    fn key(region: &Self::Region) -> Key;
    /// Prepares to drop a region or window, or says why that cannot be done.
    fn retire_region(region: &Self::Region) -> Result;
}
