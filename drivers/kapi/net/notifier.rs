// SPDX-License-Identifier: GPL-2.0

//! News of netdevs, in every namespace.

use super::NetDevice;
use crate::c;
use kernel::{container_of, error::to_result, prelude::*, sync::Arc, types::Opaque};

/// What happened to a netdev.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NetDeviceEvent {
    /// It went up or down, gained or lost its carrier, or has a new MTU.
    LinkChanged,
    /// It is being removed, or is leaving its namespace. References to it must be dropped soon.
    Unregistering,
}

/// Receives [`NetDeviceEvent`]s.
pub trait OnNetDevice: Send + Sync + 'static {
    /// Runs in a context that may sleep, and may run under RTNL.
    fn netdev_event(&self, netdev: &NetDevice, event: NetDeviceEvent);
}

/// Calls an [`OnNetDevice`] until it is dropped.
///
/// Registering and dropping it also report every netdev as changed, and dropping as going.
#[pin_data(PinnedDrop)]
pub struct NetDeviceNotifier<T: OnNetDevice> {
    handler: Arc<T>,
    #[pin]
    block: Opaque<c::notifier_block>,
}

// SAFETY: Only the notifier chain touches `block`, under RTNL.
unsafe impl<T: OnNetDevice> Send for NetDeviceNotifier<T> {}
// SAFETY: It has no methods.
unsafe impl<T: OnNetDevice> Sync for NetDeviceNotifier<T> {}

impl<T: OnNetDevice> NetDeviceNotifier<T> {
    /// Registers `handler`.
    pub fn new(handler: Arc<T>) -> impl PinInit<Self, Error> {
        try_pin_init!(Self {
            handler,
            // SAFETY: `slot` is pinned and outlives the registration, and `handler` is in place.
            block <- Opaque::try_ffi_init(|slot: *mut c::notifier_block| unsafe {
                slot.write(c::notifier_block {
                    notifier_call: Some(Self::notify),
                    next: core::ptr::null_mut(),
                    priority: 0,
                });
                to_result(c::register_netdevice_notifier(slot))
            }),
        })
    }

    /// # Safety
    ///
    /// Only the netdev notifier chain may call this, on the `block` of a `Self`.
    unsafe extern "C" fn notify(
        block: *mut c::notifier_block,
        event: c_ulong,
        info: *mut c_void,
    ) -> c_int {
        let event = match event as c::netdev_cmd {
            c::NETDEV_UP | c::NETDEV_DOWN | c::NETDEV_CHANGE | c::NETDEV_CHANGEMTU => {
                NetDeviceEvent::LinkChanged
            }
            c::NETDEV_UNREGISTER => NetDeviceEvent::Unregistering,
            _ => return c::NOTIFY_DONE as c_int,
        };
        // SAFETY: The block is in a `Self` whose handler is set, and the chain passes a live netdev.
        let (handler, netdev) = unsafe {
            let this = container_of!(Opaque::cast_from(block), Self, block);
            let info = info.cast::<c::netdev_notifier_info>();
            (&(*this).handler, NetDevice::from_raw((*info).dev))
        };
        handler.netdev_event(netdev, event);
        c::NOTIFY_OK as c_int
    }
}

#[pinned_drop]
impl<T: OnNetDevice> PinnedDrop for NetDeviceNotifier<T> {
    fn drop(self: Pin<&mut Self>) {
        // SAFETY: It was registered in `new`.
        unsafe { c::unregister_netdevice_notifier(self.block.get()) };
    }
}
