// SPDX-License-Identifier: GPL-2.0

//! Leads a provider's packets to their QPs.

use super::Device;
use crate::{
    engine::{Count, Counter},
    log::{Gravity, Incident, Peer},
    Receiving, Requester, Responder, Sending, Wake,
};
use ferrule_kapi::abi::{Path, Qpn};
use kernel::sync::rcu;

impl Device {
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
