// SPDX-License-Identifier: GPL-2.0

//! The three steps by which a device goes, and the end of QPs that were left behind.

use super::Device;
use crate::{faults::Fault, qp::Qp};
use ferrule_kapi::{abi::QpType, trace};
use kernel::{
    prelude::*,
    sync::{
        atomic::{Acquire, Release},
        Arc,
    },
};

impl Device {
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
    pub(super) fn remove_without_netdev(&self) {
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
}
