// SPDX-License-Identifier: GPL-2.0

//! Listening for connection requests.

use super::id::{private_data, CmId, Context, DeviceName, Event, Observer};
use crate::{
    c,
    inet::{Net, RawAddress},
};
use core::{
    net::{IpAddr, SocketAddr},
    ptr::NonNull,
};
use kernel::{
    error::to_result,
    new_mutex,
    prelude::*,
    sync::{Arc, Mutex},
};

const BACKLOG: usize = 16;
/// `IB_CM_REJ_CONSUMER_DEFINED`.
const REJECTED_BY_CONSUMER: u8 = 28;

/// A connection request. Its peer has proved nothing yet, not even its address.
pub struct Request<'a> {
    /// The address that was dialled.
    pub local: IpAddr,
    /// The address that the peer claims.
    pub remote: IpAddr,
    /// Its private data, perhaps padded.
    pub data: &'a [u8],
}

/// Decides which requests a [`Listener`] keeps.
pub trait Gatekeeper: Observer {
    /// The observer of an admitted request.
    type Admitted: Observer;

    /// Returns the new id's observer, or the private data of a rejection.
    fn admit(self: &Arc<Self>, request: &Request<'_>) -> Result<Arc<Self::Admitted>, [u8; 8]>;
}

#[pin_data]
struct Door<T: Gatekeeper> {
    gatekeeper: Arc<T>,
    #[pin]
    admitted: Mutex<KVec<CmId<T::Admitted>>>,
}

impl<T: Gatekeeper> Observer for Door<T> {
    fn event(self: &Arc<Self>, event: Event<'_>) {
        self.gatekeeper.event(event);
    }
}

impl<T: Gatekeeper> Door<T> {
    /// # Safety
    ///
    /// rdma_cm must be the caller, for an id whose context is a live `Context<Self>`.
    unsafe extern "C" fn cm_event(id: *mut c::rdma_cm_id, event: *mut c::rdma_cm_event) -> c_int {
        // SAFETY: The event is valid. A request's id starts with its listener's context, and the
        // listener's destruction waits for this call. Any other event is for the listener itself.
        unsafe {
            if (*event).event != c::RDMA_CM_EVENT_CONNECT_REQUEST {
                return Context::<Self>::cm_event(id, event);
            }
            let door = &(*(*id).context.cast::<Context<Self>>()).observer;
            // After an error, rdma_cm destroys the new id.
            door.request(id, &*event)
                .map_or_else(Error::to_errno, |()| 0)
        }
    }

    /// # Safety
    ///
    /// The caller must be the handler of the request `event` for `id`, and must return zero if
    /// and only if this succeeds.
    unsafe fn request(&self, id: *mut c::rdma_cm_id, event: &c::rdma_cm_event) -> Result {
        // SAFETY: The id is live, and its zeroed address storage is larger than a `RawAddress`.
        let request = unsafe {
            let addresses = &raw const (*id).route.addr;
            let ip =
                |storage: *const c::__kernel_sockaddr_storage| (*storage.cast::<RawAddress>()).ip();
            Request {
                local: ip(&raw const (*addresses).src_addr).ok_or(EAFNOSUPPORT)?,
                remote: ip(&raw const (*addresses).dst_addr).ok_or(EAFNOSUPPORT)?,
                data: private_data(event),
            }
        };
        let observer = self.gatekeeper.admit(&request).map_err(|data| {
            let (start, len) = (data.as_ptr().cast(), data.len() as u8);
            // SAFETY: The id is live, and the data is valid for reading.
            unsafe { c::rdma_reject(id, start, len, REJECTED_BY_CONSUMER) };
            ECONNREFUSED
        })?;
        let (id, context) = (NonNull::new(id).ok_or(EINVAL)?, Context::new(observer)?);

        // The listener's handler lock keeps other requests from taking the room.
        if self.admitted.lock().len() == BACKLOG {
            return Err(EBUSY);
        }
        // SAFETY: This is the request's handler, and nothing fails from here on.
        let id = unsafe { CmId::adopt(id, context) };
        let pushed = self.admitted.lock().push_within_capacity(id);
        core::mem::forget(pushed);
        self.gatekeeper.event(Event::Requested);
        Ok(())
    }
}

/// Listens on one address, and so on one device.
pub struct Listener<T: Gatekeeper>(CmId<Door<T>>);

impl<T: Gatekeeper> Listener<T> {
    /// Starts to listen. It fails as [`CmId::resolve`] does.
    pub fn new(net: &Net, address: SocketAddr, gatekeeper: Arc<T>) -> Result<Self> {
        let admitted = KVec::with_capacity(BACKLOG, GFP_KERNEL)?;
        let door = pin_init!(Door {
            gatekeeper,
            admitted <- new_mutex!(admitted),
        });
        let door = Arc::pin_init(door, GFP_KERNEL)?;
        // SAFETY: The handler expects this context, and fails only for the ids of requests.
        let id = unsafe { CmId::bind(net, address, Door::<T>::cm_event, door) }?;
        // SAFETY: The id is live and bound.
        to_result(unsafe { c::rdma_listen(id.as_ptr(), BACKLOG as c_int) })?;
        Ok(Self(id))
    }

    /// The id of an admitted request, for [`super::Connection::accept`]. Dropping it rejects.
    pub fn take_request(&self) -> Option<CmId<T::Admitted>> {
        self.0.observer().admitted.lock().remove(0).ok()
    }

    /// Fails once the port or the device has gone. The listener must then be dropped.
    pub fn check_port(&self) -> Result {
        self.0.check_port()
    }

    /// The name of its device.
    pub fn device_name(&self) -> DeviceName {
        self.0.device_name()
    }
}
