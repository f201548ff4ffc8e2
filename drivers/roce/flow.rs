// SPDX-License-Identifier: GPL-2.0

//! The way from one half of a QP to the network.

mod pacer;
mod run;

use crate::transport::{envelope::Envelope, icrc::Icrc};
use ferrule_core::Device;
use ferrule_kapi::{
    abi::{Path, QpAttributes, QpType, Qpn},
    net::{Namespace, Route, Spool},
    sync::{PerCpu, SpinLockBh},
};
use kernel::{
    prelude::*,
    revocable::Revocable,
    sync::{rcu, Arc},
};
use pacer::Pacer;
use run::Run;

/// A port's way out.
#[pin_data]
pub(crate) struct Egress {
    /// Only ever try their locks: a run takes regions and queues both before and after its spool.
    spools: Arc<PerCpu<SpinLockBh<Spool>>>,
    #[pin]
    namespace: Revocable<Namespace>,
}

impl Egress {
    pub(crate) fn new(
        namespace: Namespace,
        spools: Arc<PerCpu<SpinLockBh<Spool>>>,
    ) -> Result<Arc<Self>> {
        let egress = try_pin_init!(Self {
            spools,
            namespace <- Revocable::new(namespace),
        });
        Arc::pin_init(egress, GFP_KERNEL)
    }

    /// Waits for every sender, and lets no other through.
    pub(crate) fn close(&self) {
        self.namespace.revoke();
    }
}

/// Where packets go, and what is known of the way there.
struct Course {
    path: Path,
    source_port: u16,
    envelope: Envelope,
    icrc: Icrc,
    /// The route, and whether it passes UDP GSO trains on whole.
    route: Option<(Route, bool)>,
}

impl Course {
    fn new(path: &Path, source_port: u16) -> Self {
        let envelope = Envelope::new(path, source_port);
        Self {
            path: *path,
            source_port,
            envelope,
            icrc: Icrc::new(&envelope),
            route: None,
        }
    }
}

/// The port that lets routers spread flows, and keeps each on one route.
fn source_port(path: &Path, qpn: Qpn, peer: Qpn) -> u16 {
    let label = match path.flow_label {
        0 => (qpn.get() ^ peer.get().rotate_left(7)).wrapping_mul(0x9e37_79b9) >> 12,
        label => label,
    };
    0xc000 | (label ^ label >> 14) as u16
}

/// The sending state of one half of a QP.
pub(crate) struct Flow {
    egress: Arc<Egress>,
    state: FlowState,
}

struct FlowState {
    qpn: Qpn,
    datagrams: bool,
    course: Course,
    next_id: u16,
    /// The CPU that last sent. Its backlog may still hold those packets.
    cpu: Option<u32>,
    pacer: Option<Pacer>,
}

impl Flow {
    pub(crate) fn new(
        egress: Arc<Egress>,
        qpn: Qpn,
        qp_type: QpType,
        attributes: &QpAttributes,
    ) -> Self {
        let state = FlowState {
            qpn,
            datagrams: qp_type.is_datagram(),
            course: Course::new(
                &attributes.path,
                source_port(&attributes.path, qpn, attributes.peer),
            ),
            next_id: 0,
            cpu: None,
            pacer: matches!(qp_type, QpType::Uc | QpType::Ud).then(Pacer::default),
        };
        Self { egress, state }
    }

    #[inline]
    pub(crate) fn path(&self) -> &Path {
        &self.state.course.path
    }

    /// Follows a connected QP's path, which may have changed while it was drained.
    pub(crate) fn configure(&mut self, attributes: &QpAttributes) {
        let (state, path) = (&mut self.state, &attributes.path);
        if !state.datagrams && state.course.path != *path {
            state.course = Course::new(path, source_port(path, state.qpn, attributes.peer));
        }
    }

    /// Keeps the next packets behind those that `cpu` has sent.
    pub(crate) fn follow(&mut self, cpu: u32) {
        self.state.cpu = Some(cpu);
    }

    /// Starts a run. Softirqs must be off.
    #[inline]
    pub(crate) fn open<'a>(&'a mut self, device: &'a Device, rcu: &'a rcu::Guard) -> Run<'a> {
        Run::new(&self.egress, &mut self.state, device, rcu)
    }
}
