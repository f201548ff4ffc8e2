// SPDX-License-Identifier: GPL-2.0

//! Makes a device or a QP fail as hardware does.

use crate::{
    faults::Fault,
    log::{Gravity, Incident},
    qp::Qp,
    Device,
};
use ferrule_kapi::{
    abi::{Event, QpType, Qpn},
    task::now,
};
use kernel::{prelude::*, sync::rcu};

impl Device {
    /// Without `qp`, the fault is for the whole device.
    pub(crate) fn inject(&self, fault: Fault, qp: Option<Qpn>) -> Result {
        let _registered = self.ib.hold_registered().ok_or(ENODEV)?;
        match (fault, qp) {
            (Fault::Clear | Fault::PortFlap(_) | Fault::Fatal, Some(_)) => return Err(EINVAL),
            (Fault::QpError | Fault::CqOverrun, Some(Qpn::GSI)) => return Err(EPERM),
            (_, Some(qp)) => drop(self.qps.read(qp.get(), &rcu::read_lock()).ok_or(ENOENT)?),
            (_, None) => {}
        }
        self.faults.arm(fault, qp);
        match fault {
            Fault::PortFlap(time) => {
                self.announce(fmt!("`ferrule inject` took the port down"));
                self.port_return.schedule_at(now() + time);
            }
            Fault::Fatal => {
                self.announce(fmt!("`ferrule inject` made the device fail"));
                self.ib.report(Event::DeviceFatal);
                self.for_each_victim(qp, |qp| qp.crash("its device failed"));
            }
            Fault::QpError => {
                self.for_each_victim(qp, |qp| qp.crash("`ferrule inject` made it fail"))
            }
            Fault::CqOverrun => self.for_each_victim(qp, Qp::overrun_cqs),
            _ => {}
        }
        self.update_port();
        Ok(())
    }

    pub(crate) fn end_flap(&self) {
        self.faults.end_flap();
        self.update_port();
    }

    fn announce(&self, cause: kernel::fmt::Arguments<'_>) {
        let incident = Incident::new(self.ib.name(), cause);
        self.log.add(Gravity::Failure, incident);
    }

    fn for_each_victim(&self, only: Option<Qpn>, strike: impl Fn(&Qp)) {
        self.for_each_qp(|qp| {
            if qp.qp_type != QpType::Gsi && only.is_none_or(|only| only == qp.number) {
                strike(qp);
            }
        });
    }
}
