// SPDX-License-Identifier: GPL-2.0

//! A last call before the machine reboots or powers off.

use crate::c;
use kernel::{prelude::*, sync::Arc, types::Opaque};

/// Something to do at reboot or power-off.
pub trait OnShutdown: Send + Sync + 'static {
    /// Runs after every device driver has shut down, in a context that may sleep.
    fn shutdown(&self);
}

/// Calls an [`OnShutdown`] at shutdown, unless it is dropped first.
#[pin_data(PinnedDrop)]
pub struct ShutdownHook<T: OnShutdown> {
    handler: Arc<T>,
    #[pin]
    syscore: Opaque<c::syscore>,
}

// SAFETY: Only the syscore list touches `syscore`, under its own lock.
unsafe impl<T: OnShutdown> Send for ShutdownHook<T> {}
// SAFETY: It has no methods.
unsafe impl<T: OnShutdown> Sync for ShutdownHook<T> {}

impl<T: OnShutdown> ShutdownHook<T> {
    const OPS: &'static c::syscore_ops = &c::syscore_ops {
        suspend: None,
        resume: None,
        shutdown: Some(Self::shutdown),
    };

    /// Registers `handler`.
    pub fn new(handler: Arc<T>) -> impl PinInit<Self> {
        let data = Arc::as_ptr(&handler).cast_mut().cast();
        pin_init!(Self {
            handler,
            // SAFETY: `slot` is pinned, and both it and the handler outlive the registration.
            syscore <- Opaque::ffi_init(|slot: *mut c::syscore| unsafe {
                (*slot).ops = Self::OPS;
                (*slot).data = data;
                c::register_syscore(slot);
            }),
        })
    }

    /// # Safety
    ///
    /// `data` must point to a live `T`.
    unsafe extern "C" fn shutdown(data: *mut c_void) {
        // SAFETY: `data` is the handler, which the hook holds while it is registered.
        unsafe { &*data.cast::<T>() }.shutdown();
    }
}

#[pinned_drop]
impl<T: OnShutdown> PinnedDrop for ShutdownHook<T> {
    fn drop(self: Pin<&mut Self>) {
        // SAFETY: It was registered in `new`.
        unsafe { c::unregister_syscore(self.syscore.get()) }
    }
}
