// SPDX-License-Identifier: GPL-2.0

//! What a provider supplies.

use crate::{Device, Receiving, Sending};
use core::any::Any;
use ferrule_kapi::{
    abi::{Gid, QpAttributes, QpType, Qpn},
    net::{Namespace, NetDevice},
};
use kernel::{prelude::*, sync::Arc};

/// A kind of device, for `rdma link add`.
pub trait Provider: Send + Sync + 'static {
    /// Opens the port of a new device on `netdev`, which is in `namespace`.
    fn open(
        &self,
        device: &Arc<Device>,
        netdev: &NetDevice,
        namespace: &Namespace,
    ) -> Result<Arc<dyn Port>>;
}

/// A device's way to other devices. Traffic within a device never reaches it.
///
/// Its methods may sleep.
pub trait Port: Send + Sync {
    /// The longest message that it can carry, in bytes.
    fn max_message(&self) -> u32 {
        crate::engine::MAX_MESSAGE
    }

    /// Makes the transport of a QP that is becoming ready to receive.
    ///
    /// With `None`, the QP only reaches the QPs of its own device.
    fn connect(
        &self,
        qpn: Qpn,
        qp_type: QpType,
        attributes: &QpAttributes,
    ) -> Result<Option<Transport>>;

    /// Starts to receive the datagrams of a multicast group.
    fn join(&self, _group: Gid) -> Result {
        Ok(())
    }

    /// Undoes [`Port::join`].
    fn leave(&self, _group: Gid) {}

    /// Stops for good, and lets go of the netdev, the namespace and the device.
    ///
    /// Transports that remain must send nothing afterwards.
    fn close(&self) {}
}

/// The provider's state for one QP. The core drops each half, in softirq, when its queue stops.
pub struct Transport {
    /// Sends the QP's requests.
    pub requester: KBox<dyn Requester>,
    /// Answers its peer's. A datagram QP has none.
    pub responder: Option<KBox<dyn Responder>>,
}

/// When a transport wants to run next. It also runs whenever its queue has new work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wake {
    /// It has nothing to wait for.
    Never,
    /// At this time on the clock of [`ferrule_kapi::task::now`], or a little before.
    At(u64),
    /// As soon as others have had their turn.
    Soon,
    /// Soon, and on this CPU.
    OnCpu(u32),
}

impl From<Option<u64>> for Wake {
    #[inline]
    fn from(deadline: Option<u64>) -> Self {
        deadline.map_or(Self::Never, Self::At)
    }
}

/// Lets the core give a provider back its own type.
pub trait AsAny: Any {
    /// `self`.
    fn as_any(&mut self) -> &mut dyn Any;
}

impl<T: Any> AsAny for T {
    fn as_any(&mut self) -> &mut dyn Any {
        self
    }
}

/// Carries a send queue's requests. It runs with softirqs off, and must bound its work.
pub trait Requester: AsAny + Send {
    /// The QP has become ready to send for the first time.
    fn start(&mut self, attributes: &QpAttributes);

    /// The QP's time-outs, limits or path may have changed.
    fn configure(&mut self, attributes: &QpAttributes);

    /// Sends what it can.
    fn run(&mut self, queue: &mut Sending<'_>) -> Wake;

    /// Passes `put` the names and values that `rdma resource show -dd` prints.
    fn describe(&self, _put: &mut dyn FnMut(&CStr, u32)) {}
}

/// Answers a connected peer. It runs with softirqs off, and must bound its work.
pub trait Responder: AsAny + Send {
    /// The peer is about to be allowed `reads` outstanding reads and atomics.
    fn make_room(&mut self, _reads: u8) -> Result {
        Ok(())
    }

    /// The QP's time-outs, limits or path may have changed.
    fn configure(&mut self, attributes: &QpAttributes);

    /// Sends the answers that it still owes.
    fn run(&mut self, queue: &mut Receiving<'_>) -> Wake;

    /// Passes `put` the names and values that `rdma resource show -dd` prints.
    fn describe(&self, _put: &mut dyn FnMut(&CStr, u32)) {}
}
