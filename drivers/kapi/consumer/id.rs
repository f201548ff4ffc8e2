// SPDX-License-Identifier: GPL-2.0

//! An rdma_cm id, and its tie to a port.

use crate::{
    c,
    inet::{Net, RawAddress},
};
use core::{net::SocketAddr, ptr::NonNull, time::Duration};
use kernel::{
    container_of,
    error::{from_err_ptr, to_result},
    prelude::*,
    sync::{
        atomic::{Acquire, Atomic, Release},
        Arc,
    },
    types::Opaque,
};

/// What happens to an id or to its connection.
#[derive(Clone, Copy)]
pub enum Event<'a> {
    /// Call [`CmId::resolve_route`] next.
    AddressResolved,
    /// The id is ready for [`super::Connection::new`].
    RouteResolved,
    /// The listener has a request for [`super::Listener::take_request`].
    Requested,
    /// The connection is up. The dialler gets the reply's private data, perhaps padded.
    Established(&'a [u8]),
    /// The peer refused, with this private data.
    Rejected(&'a [u8]),
    /// There is no route, or no answer.
    Unreachable,
    /// The peer ended the connection.
    Disconnected,
    /// A work request failed, and the connection is of no more use.
    Failed,
    /// The port went down, and the id is invalid.
    PortDown,
    /// The device is going, and the id is invalid. Drop it soon.
    DeviceRemoved,
}

/// Is told about an id.
pub trait Observer: Send + Sync + 'static {
    /// Handles an event. Several may be handled at once.
    fn event(self: &Arc<Self>, event: Event<'_>);
}

/// The name of an RDMA device.
#[derive(Clone, Copy)]
pub struct DeviceName([u8; c::IB_DEVICE_NAME_MAX as usize]);

impl DeviceName {
    /// The name as a string.
    pub fn as_c_str(&self) -> &CStr {
        CStr::from_bytes_until_nul(&self.0).unwrap_or_default()
    }
}

/// What an id's `context` points to.
pub(super) struct Context<T> {
    /// The id's entry in its device's list, through which a port that goes reaches all its ids.
    port_watch: Opaque<c::ib_event_handler>,
    port: Atomic<u32>,
    revoked: Atomic<bool>,
    pub(super) observer: Arc<T>,
}

impl<T: Observer> Context<T> {
    pub(super) fn new(observer: Arc<T>) -> Result<Arc<Self>> {
        let context = Self {
            port_watch: Opaque::zeroed(),
            port: Atomic::new(0),
            revoked: Atomic::new(false),
            observer,
        };
        Ok(Arc::new(context, GFP_KERNEL)?)
    }

    fn revoke(&self, event: Event<'_>) {
        self.revoked.store(true, Release);
        self.observer.event(event);
    }

    /// # Safety
    ///
    /// `watch` must be the field of a live `Context<T>`, and `event` must be valid.
    unsafe extern "C" fn port_event(watch: *mut c::ib_event_handler, event: *mut c::ib_event) {
        // SAFETY: The context outlives its registration, whose end waits for this call.
        let context = unsafe { &*container_of!(Opaque::cast_from(watch), Self, port_watch) };
        // SAFETY: The event is valid, and a port event names its port.
        let is_our_port = || unsafe { (*event).element.port_num } == context.port.load(Acquire);
        // SAFETY: The event is valid.
        match unsafe { (*event).event } {
            c::IB_EVENT_PORT_ERR if is_our_port() => context.revoke(Event::PortDown),
            c::IB_EVENT_DEVICE_FATAL => context.revoke(Event::DeviceRemoved),
            _ => {}
        }
    }

    /// Always returns zero, so that only a [`CmId`] destroys an id.
    ///
    /// # Safety
    ///
    /// rdma_cm must be the caller, for an id whose context is a live `Context<T>`.
    pub(super) unsafe extern "C" fn cm_event(
        id: *mut c::rdma_cm_id,
        event: *mut c::rdma_cm_event,
    ) -> c_int {
        // SAFETY: The context outlives the id, whose destruction waits for this call.
        let (context, event) = unsafe { (&*(*id).context.cast::<Self>(), &*event) };
        // SAFETY: The event is rdma_cm's, for a connected port space.
        let data = unsafe { private_data(event) };
        let tell = |event| context.observer.event(event);
        match event.event {
            c::RDMA_CM_EVENT_ADDR_RESOLVED => tell(Event::AddressResolved),
            c::RDMA_CM_EVENT_ROUTE_RESOLVED => tell(Event::RouteResolved),
            c::RDMA_CM_EVENT_ESTABLISHED => tell(Event::Established(data)),
            c::RDMA_CM_EVENT_REJECTED => tell(Event::Rejected(data)),
            c::RDMA_CM_EVENT_DISCONNECTED => tell(Event::Disconnected),
            c::RDMA_CM_EVENT_ADDR_ERROR
            | c::RDMA_CM_EVENT_ROUTE_ERROR
            | c::RDMA_CM_EVENT_CONNECT_ERROR
            | c::RDMA_CM_EVENT_UNREACHABLE => tell(Event::Unreachable),
            // A bond has failed over, so the address is now on another port.
            c::RDMA_CM_EVENT_ADDR_CHANGE => context.revoke(Event::PortDown),
            c::RDMA_CM_EVENT_DEVICE_REMOVAL => context.revoke(Event::DeviceRemoved),
            _ => {}
        }
        0
    }
}

/// # Safety
///
/// `event` must be one that rdma_cm is reporting for an id in `RDMA_PS_TCP`.
pub(super) unsafe fn private_data(event: &c::rdma_cm_event) -> &[u8] {
    // SAFETY: Such an event uses `conn`, which is zeroed unless it has data of the stated length.
    unsafe {
        let conn = &event.param.conn;
        match conn.private_data.is_null() {
            true => &[],
            false => {
                core::slice::from_raw_parts(conn.private_data.cast(), conn.private_data_len.into())
            }
        }
    }
}

pub(super) type Handler = unsafe extern "C" fn(*mut c::rdma_cm_id, *mut c::rdma_cm_event) -> c_int;

/// An rdma_cm id that is bound to a port. It keeps its device and its namespace.
pub struct CmId<T> {
    id: NonNull<c::rdma_cm_id>,
    context: Arc<Context<T>>,
}

// SAFETY: rdma_cm's functions may be called from any thread, and the observer is shared anyway.
unsafe impl<T: Observer> Send for CmId<T> {}

impl<T: Observer> CmId<T> {
    /// Starts to resolve `remote` from the port that has the address `local`.
    ///
    /// It fails with `ENODEV` if no RDMA device has that address, and `ENETDOWN` if its port is
    /// down.
    pub fn resolve(
        net: &Net,
        local: core::net::IpAddr,
        remote: SocketAddr,
        timeout: Duration,
        observer: Arc<T>,
    ) -> Result<Self> {
        // SAFETY: That handler is the one for a `Context<T>`.
        let id = unsafe { Self::bind(net, (local, 0).into(), Context::<T>::cm_event, observer) }?;
        let (mut remote, timeout) = (RawAddress::new(remote), timeout.as_millis() as c_ulong);
        let no_source = core::ptr::null_mut();
        // SAFETY: The id is live and bound, and the address is valid.
        to_result(unsafe {
            c::rdma_resolve_addr(id.as_ptr(), no_source, remote.as_mut_ptr(), timeout)
        })?;
        Ok(id)
    }

    /// # Safety
    ///
    /// `handler` must be fit for an id whose context is a `Context<T>`, and must leave that id's
    /// destruction to the `CmId`.
    pub(super) unsafe fn bind(
        net: &Net,
        local: SocketAddr,
        handler: Handler,
        observer: Arc<T>,
    ) -> Result<Self> {
        let context = Context::new(observer)?;
        // SAFETY: The namespace is live, the name is static, and the context outlives the id.
        let id = from_err_ptr(unsafe {
            c::__rdma_create_kernel_id(
                net.as_ptr(),
                Some(handler),
                Arc::as_ptr(&context).cast_mut().cast(),
                c::RDMA_PS_TCP,
                c::IB_QPT_RC,
                super::connection::OWNER.as_char_ptr(),
            )
        })?;
        let id = NonNull::new(id).ok_or(ENOMEM)?;
        let id = Self { id, context };
        // SAFETY: The id is live, and the address is valid.
        to_result(unsafe { c::rdma_bind_addr(id.as_ptr(), RawAddress::new(local).as_mut_ptr()) })?;
        if id.device().is_null() {
            return Err(ENODEV);
        }
        id.watch_port();

        let mut state = c::IB_PORT_DOWN;
        // SAFETY: The id keeps the device.
        to_result(unsafe { c::ib_get_cached_port_state(id.device(), id.port(), &mut state) })?;
        (state == c::IB_PORT_ACTIVE).then_some(id).ok_or(ENETDOWN)
    }

    /// Takes over the id of a connection request.
    ///
    /// # Safety
    ///
    /// The caller must be that request's handler, and must return zero.
    pub(super) unsafe fn adopt(id: NonNull<c::rdma_cm_id>, context: Arc<Context<T>>) -> Self {
        // SAFETY: rdma_cm reads these fields under the handler lock, which the caller holds.
        unsafe {
            (*id.as_ptr()).context = Arc::as_ptr(&context).cast_mut().cast();
            (*id.as_ptr()).event_handler = Some(Context::<T>::cm_event);
        }
        let id = Self { id, context };
        id.watch_port();
        id
    }

    /// Called once, when the id has its device.
    fn watch_port(&self) {
        let watch = self.context.port_watch.get();
        self.context.port.store(self.port(), Release);
        // SAFETY: Nothing else uses the entry yet. It does not move, and `drop` unregisters it
        // while the id still keeps the device.
        unsafe {
            (*watch).device = self.device();
            (*watch).handler = Some(Context::<T>::port_event);
            c::ib_register_event_handler(watch);
        }
    }

    /// Starts to resolve the route, after [`Event::AddressResolved`].
    pub fn resolve_route(&mut self, timeout: Duration) -> Result {
        self.check_port()?;
        // SAFETY: The id is live and has a device. rdma_cm checks its state.
        to_result(unsafe { c::rdma_resolve_route(self.as_ptr(), timeout.as_millis() as c_ulong) })
    }

    /// Sets the transport's time-out to 4.096 µs times 2 to the power of `exponent`.
    pub fn set_ack_timeout(&mut self, exponent: u8) -> Result {
        // SAFETY: The id is live.
        to_result(unsafe { c::rdma_set_ack_timeout(self.as_ptr(), exponent) })
    }
}

impl<T> CmId<T> {
    pub(super) fn as_ptr(&self) -> *mut c::rdma_cm_id {
        self.id.as_ptr()
    }

    pub(super) fn device(&self) -> *mut c::ib_device {
        // SAFETY: The id is live, and the field does not change once the id is bound.
        unsafe { (*self.as_ptr()).device }
    }

    fn port(&self) -> u32 {
        // SAFETY: As for `device`.
        unsafe { (*self.as_ptr()).port_num }
    }

    /// Fails once the port or the device has gone, even if it has come back since.
    pub fn check_port(&self) -> Result {
        match self.context.revoked.load(Acquire) {
            true => Err(ENETDOWN),
            false => Ok(()),
        }
    }

    /// The observer that the id was made with.
    pub fn observer(&self) -> &Arc<T> {
        &self.context.observer
    }

    /// The name of its device.
    pub fn device_name(&self) -> DeviceName {
        // SAFETY: The id keeps the device. A rename may tear the name, but any bytes will do.
        DeviceName(unsafe { (&raw const (*self.device()).name).read_volatile() })
    }
}

impl<T> Drop for CmId<T> {
    fn drop(&mut self) {
        let watch = self.context.port_watch.get();
        // SAFETY: The entry has a device only if it is registered. The id is ours to destroy, and
        // both calls wait for their handlers, so the context may go afterwards.
        unsafe {
            if !(*watch).device.is_null() {
                c::ib_unregister_event_handler(watch);
            }
            c::rdma_destroy_id(self.as_ptr());
        }
    }
}
