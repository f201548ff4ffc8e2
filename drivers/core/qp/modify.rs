// SPDX-License-Identifier: GPL-2.0

//! The steps of a QP through its states.

use super::{stop::Fate, Qp};
use crate::{
    limits,
    log::{Gravity, Peer},
    loopback::Loopback,
    Transport,
};
use ferrule_kapi::{
    abi::{QpAttributes, QpState, QpType},
    ib::{QpChange, QpStatus},
};
use kernel::{prelude::*, sync::Arc};

impl Qp {
    pub(crate) fn modify(self: &Arc<Self>, change: &QpChange<'_>) -> Result {
        let mut control = self.control.lock();
        if control.retired {
            return Err(ENODEV);
        }
        let from = self.state();
        let to = change.next_state(from, self.qp_type)?;
        let mut attributes = change.applied_to(&control.attributes)?;
        attributes.send_depth = self.capacity.sends;
        if attributes.max_reads_in.max(attributes.max_reads_out) > limits::READS {
            return Err(EINVAL);
        }
        match (from, to) {
            (_, QpState::Reset) => self.stop(&mut control, Fate::Discard),
            (QpState::Error, QpState::Error) => self.stop(&mut control, Fate::Flush),
            (_, QpState::Error) => {
                let cause = "was moved to ERR by its owner or by rdma_cm, so its requests flush";
                self.record(Gravity::Note, format_args!("{cause}"));
                self.plan_flush();
                self.stop(&mut control, Fate::Flush);
            }
            _ if self.device.faults.is_dead() && self.qp_type != QpType::Gsi => return Err(EIO),
            _ => {
                self.advance(from, to, &control.attributes, &attributes)?;
                control.attributes = attributes;
            }
        }
        Ok(())
    }

    /// Takes a step that leaves the QP working.
    fn advance(
        &self,
        from: QpState,
        to: QpState,
        old: &QpAttributes,
        new: &QpAttributes,
    ) -> Result {
        let mut transport = None;
        match from {
            QpState::Init if to == QpState::ReadyToReceive => transport = Some(self.connect(new)?),
            QpState::SendError => self.flush(),
            QpState::SendDrain if self.send.lock().is_draining() => return Err(EBUSY),
            // The peer's number cannot change, so it is where it was: on this device or on another.
            QpState::SendDrain
                if new.path.local != old.path.local || new.path.destination.is_multicast() =>
            {
                return Err(EINVAL)
            }
            QpState::SendDrain => self.receive.lock().make_room(new.max_reads_in)?,
            _ => {}
        }
        let mut send = self.send.lock();
        let mut receive = self.receive.lock();
        // The QP may have failed by itself since its state was read.
        if !self.step(from, to) {
            return Err(EINVAL);
        }
        if let Some((transport, wired, max_message)) = transport {
            send.open(transport.requester, wired, max_message);
            receive.open(transport.responder, new);
        }
        send.configure(new, from, to);
        receive.configure(new);
        *self.peer.lock() = (to != QpState::Init && !self.qp_type.is_datagram()).then_some(Peer {
            local: new.path.source,
            remote: new.path.destination,
            qp: Some(new.peer),
        });
        if matches!(to, QpState::ReadyToSend | QpState::SendDrain) && send.has_work() {
            self.send_task.schedule();
        }
        Ok(())
    }

    /// Returns the QP's transport, whether that has a wire, and the longest message.
    fn connect(&self, attributes: &QpAttributes) -> Result<(Transport, bool, u32)> {
        let connected = !self.qp_type.is_datagram();
        if connected && attributes.path.destination.is_multicast() {
            return Err(EINVAL);
        }
        let port = self.device.port()?;
        let wire = match connected && attributes.path.local {
            true => None,
            false => port.connect(self.number, self.qp_type, attributes)?,
        };
        let wired = wire.is_some();
        let transport = match wire {
            Some(transport) => transport,
            None => Transport {
                requester: KBox::new(Loopback::default(), GFP_KERNEL_ACCOUNT)?,
                responder: None,
            },
        };
        Ok((transport, wired, port.max_message()))
    }

    pub(crate) fn status(&self) -> QpStatus {
        let control = self.control.lock();
        let state = self.state();
        QpStatus {
            state,
            draining: state == QpState::SendDrain && self.send.lock().is_draining(),
            signal_all: self.signal_all,
            capacity: self.capacity,
            attributes: control.attributes,
        }
    }
}
