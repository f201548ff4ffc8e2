// SPDX-License-Identifier: GPL-2.0

//! Notice of a reboot or power-off, while devices and the network still work.

use crate::c;
use kernel::{container_of, prelude::*, sync::Arc, types::Opaque};

/// Calls a function of its owner before the machine goes down, in a context that may sleep.
#[pin_data(PinnedDrop)]
pub struct RebootNotifier<T> {
    owner: Arc<T>,
    run: fn(&T),
    #[pin]
    block: Opaque<c::notifier_block>,
}

// SAFETY: Only the notifier chain touches `block`, under its own lock.
unsafe impl<T: Send + Sync> Send for RebootNotifier<T> {}
// SAFETY: It has no methods.
unsafe impl<T: Send + Sync> Sync for RebootNotifier<T> {}

impl<T: Send + Sync + 'static> RebootNotifier<T> {
    /// Registers `run`.
    pub fn new(owner: Arc<T>, run: fn(&T)) -> impl PinInit<Self> {
        pin_init!(Self {
            owner,
            run,
            // SAFETY: `slot` is pinned and comes after the fields that the callback uses. Only a
            // block that is already registered can be refused.
            block <- Opaque::ffi_init(|slot: *mut c::notifier_block| unsafe {
                slot.write(core::mem::zeroed());
                (*slot).notifier_call = Some(Self::notify);
                c::register_reboot_notifier(slot);
            }),
        })
    }

    /// # Safety
    ///
    /// `block` must be the field of a live `RebootNotifier<T>`.
    unsafe extern "C" fn notify(
        block: *mut c::notifier_block,
        _: c_ulong,
        _: *mut c_void,
    ) -> c_int {
        // SAFETY: The block is in a notifier, whose drop waits for this call.
        let notifier = unsafe { &*container_of!(Opaque::cast_from(block), Self, block) };
        (notifier.run)(&notifier.owner);
        c::NOTIFY_DONE as c_int
    }
}

#[pinned_drop]
impl<T> PinnedDrop for RebootNotifier<T> {
    fn drop(self: Pin<&mut Self>) {
        // SAFETY: It was registered in `new`.
        unsafe { c::unregister_reboot_notifier(self.block.get()) };
    }
}
