// SPDX-License-Identifier: GPL-2.0

//! Workqueues of our own, for what the system's cannot do.

use crate::{
    c,
    sync::{Global, Installed},
};
use kernel::{prelude::*, sync::Arc, workqueue::Queue};

/// For page faults, which unloading has to wait for.
pub(crate) static FAULTS: Global<Threads> = Global::empty();
/// For work that storage waits for, so that it cannot itself wait for memory.
pub(super) static RECLAIM: Global<Threads> = Global::empty();

/// An unbound workqueue. Dropping it waits for its work.
pub(crate) struct Threads(pub(super) *mut c::workqueue_struct);

// SAFETY: A workqueue does its own locking, and any thread may destroy it.
unsafe impl Send for Threads {}
// SAFETY: As for `Send`.
unsafe impl Sync for Threads {}

impl Threads {
    pub(crate) fn install() -> Result<[Installed<Self>; 2]> {
        Ok([
            FAULTS.install(Self::new(c"ferrule_fault", 0)?)?,
            RECLAIM.install(Self::new(c"ferrule_send", c::WQ_MEM_RECLAIM)?)?,
        ])
    }

    fn new(name: &CStr, flags: u32) -> Result<Arc<Self>> {
        // SAFETY: The name is a C string.
        let queue = unsafe { c::alloc_workqueue(name.as_char_ptr(), c::WQ_UNBOUND | flags) };
        if queue.is_null() {
            return Err(ENOMEM);
        }
        Ok(Arc::new(Self(queue), GFP_KERNEL)?)
    }

    pub(crate) fn queue(&self) -> &Queue {
        // SAFETY: The queue lives as long as `self`.
        unsafe { Queue::from_raw(self.0.cast()) }
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        // SAFETY: The queue is ours.
        unsafe { c::destroy_workqueue(self.0) }
    }
}
