// SPDX-License-Identifier: GPL-2.0

//! A call at the end of every network namespace.

use crate::c;
use kernel::{error::to_result, prelude::*, types::Opaque};

/// What to do when namespaces end.
pub trait OnNamespaceExit {
    /// Runs after their netdevs have gone and ib_core has left them, and before the kernel's
    /// built-in parts do. It may sleep. Dropping the hook calls it too.
    fn namespaces_exiting();
}

/// Keeps an [`OnNamespaceExit`] registered.
#[pin_data(PinnedDrop)]
pub struct NamespaceExitHook {
    #[pin]
    operations: Opaque<c::pernet_operations>,
}

// SAFETY: Only the network stack touches `operations`, under its own lock.
unsafe impl Send for NamespaceExitHook {}
// SAFETY: It has no methods.
unsafe impl Sync for NamespaceExitHook {}

impl NamespaceExitHook {
    /// Registers `T`.
    pub fn new<T: OnNamespaceExit>() -> Result<Pin<KBox<Self>>> {
        extern "C" fn exit<T: OnNamespaceExit>(_namespaces: *mut c::list_head) {
            T::namespaces_exiting();
        }
        let hook = try_pin_init!(Self {
            // SAFETY: `slot` is pinned, and zeroes are operations that do nothing.
            operations <- Opaque::try_ffi_init(|slot: *mut c::pernet_operations| unsafe {
                slot.write(core::mem::zeroed());
                (*slot).exit_batch = Some(exit::<T>);
                to_result(c::register_pernet_subsys(slot))
            }),
        });
        KBox::pin_init(hook, GFP_KERNEL)
    }
}

#[pinned_drop]
impl PinnedDrop for NamespaceExitHook {
    fn drop(self: Pin<&mut Self>) {
        // SAFETY: It was registered in `new`. This waits for calls.
        unsafe { c::unregister_pernet_subsys(self.operations.get()) }
    }
}
