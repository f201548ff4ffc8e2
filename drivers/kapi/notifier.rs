// SPDX-License-Identifier: GPL-2.0

//! News from the kernel's notifier chains.

use crate::c;
use kernel::{container_of, error::to_result, prelude::*, sync::Arc, types::Opaque};

/// Adds a block to a chain, or takes it off.
pub type ChainCall = unsafe extern "C" fn(*mut c::notifier_block) -> c_int;

/// A notifier chain whose calls may sleep.
///
/// # Safety
///
/// `REGISTER` and `UNREGISTER` must be the pair of one chain, and the second must wait for calls.
pub unsafe trait Chain: 'static {
    /// What it reports.
    type Event<'a>;
    #[doc(hidden)]
    const REGISTER: ChainCall;
    #[doc(hidden)]
    const UNREGISTER: ChainCall;

    /// The event, if it is of any interest.
    ///
    /// # Safety
    ///
    /// The arguments must be those of a call by this chain that lasts for `'a`.
    unsafe fn decode<'a>(action: c_ulong, data: *mut c_void) -> Option<Self::Event<'a>>;
}

/// Calls a function of its owner for each event of the chain `C`, until it is dropped.
#[pin_data(PinnedDrop)]
pub struct Notifier<C: Chain, T> {
    owner: Arc<T>,
    run: fn(&T, C::Event<'_>),
    #[pin]
    block: Opaque<c::notifier_block>,
}

// SAFETY: Only the chain touches `block`, under its own lock.
unsafe impl<C: Chain, T: Send + Sync> Send for Notifier<C, T> {}
// SAFETY: It has no methods.
unsafe impl<C: Chain, T: Send + Sync> Sync for Notifier<C, T> {}

impl<C: Chain, T: Send + Sync + 'static> Notifier<C, T> {
    /// Registers `run`.
    pub fn new(owner: Arc<T>, run: fn(&T, C::Event<'_>)) -> Result<Pin<KBox<Self>>> {
        let notifier = try_pin_init!(Self {
            owner,
            run,
            // SAFETY: `slot` is pinned, and comes after the fields that the callback uses.
            block <- Opaque::try_ffi_init(|slot: *mut c::notifier_block| unsafe {
                slot.write(core::mem::zeroed());
                (*slot).notifier_call = Some(Self::notify);
                to_result(C::REGISTER(slot))
            }),
        });
        KBox::pin_init(notifier, GFP_KERNEL)
    }

    /// # Safety
    ///
    /// Only the chain may call this, on the `block` of a `Self`.
    unsafe extern "C" fn notify(
        block: *mut c::notifier_block,
        action: c_ulong,
        data: *mut c_void,
    ) -> c_int {
        // SAFETY: The block is in a notifier, whose drop waits for this call by its chain.
        let (notifier, event) = unsafe {
            (
                &*container_of!(Opaque::cast_from(block), Self, block),
                C::decode(action, data),
            )
        };
        if let Some(event) = event {
            (notifier.run)(&notifier.owner, event);
        }
        c::NOTIFY_DONE as c_int
    }
}

#[pinned_drop]
impl<C: Chain, T> PinnedDrop for Notifier<C, T> {
    fn drop(self: Pin<&mut Self>) {
        // SAFETY: It was registered in `new`.
        unsafe { C::UNREGISTER(self.block.get()) };
    }
}

/// The machine is about to reboot or power off. Devices and the network still work.
pub enum Reboot {}

// SAFETY: They are the pair of a blocking chain.
unsafe impl Chain for Reboot {
    type Event<'a> = ();
    const REGISTER: ChainCall = c::register_reboot_notifier;
    const UNREGISTER: ChainCall = c::unregister_reboot_notifier;

    unsafe fn decode<'a>(_: c_ulong, _: *mut c_void) -> Option<Self::Event<'a>> {
        Some(())
    }
}

/// The module with this name has exited, and its code is about to be freed.
pub enum ModuleExit {}

// SAFETY: They are the pair of a blocking chain.
unsafe impl Chain for ModuleExit {
    type Event<'a> = &'a CStr;
    const REGISTER: ChainCall = c::register_module_notifier;
    const UNREGISTER: ChainCall = c::unregister_module_notifier;

    unsafe fn decode<'a>(action: c_ulong, module: *mut c_void) -> Option<Self::Event<'a>> {
        // SAFETY: The chain passes a module, whose name is a C string.
        (action == c::MODULE_STATE_GOING as c_ulong).then(|| unsafe {
            CStr::from_char_ptr((&raw const (*module.cast::<c::module>()).name).cast())
        })
    }
}
