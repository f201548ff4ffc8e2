// SPDX-License-Identifier: GPL-2.0

//! Message bodies, and pools that save allocating and zeroing a large one for every message.

use core::mem::take;
use kernel::{
    alloc::Flags,
    new_mutex,
    prelude::*,
    sync::{Arc, Mutex},
};

const MAX_SPARES: usize = 128;

#[derive(Default)]
struct Spares {
    memory: KVec<KVec<u8>>,
    lent: usize,
}

/// What a [`Pool`] does once all its buffers are back.
#[derive(Clone, Copy, PartialEq)]
pub enum WhenIdle {
    /// It keeps their memory until [`Pool::empty`].
    Keep,
    /// It frees it.
    Free,
}

/// Keeps the memory of dropped buffers, so dropping one may sleep.
#[pin_data]
pub struct Pool {
    when_idle: WhenIdle,
    flags: Flags,
    #[pin]
    spares: Mutex<Spares>,
}

impl Pool {
    /// An empty pool, which allocates its own memory with `flags`.
    pub fn new(when_idle: WhenIdle, flags: Flags) -> Result<Arc<Self>> {
        let pool = pin_init!(Self {
            when_idle,
            flags,
            spares <- new_mutex!(Spares::default()),
        });
        Arc::pin_init(pool, flags)
    }

    /// An empty buffer, which may have capacity. Whatever memory it ends with comes back here.
    pub fn lend(self: &Arc<Self>) -> Buffer {
        let mut spares = self.spares.lock();
        spares.lent += 1;
        Buffer {
            bytes: spares.memory.pop().unwrap_or_default(),
            pool: Some(self.clone()),
        }
    }

    /// Frees the memory that it has kept.
    pub fn empty(&self) {
        self.spares.lock().memory = KVec::new();
    }

    fn take_back(&self, mut bytes: KVec<u8>) {
        let mut spares = self.spares.lock();
        spares.lent -= 1;
        if spares.lent == 0 && self.when_idle == WhenIdle::Free {
            spares.memory = KVec::new();
        } else if spares.memory.len() < MAX_SPARES {
            bytes.clear();
            // A failure frees it.
            let _ = spares.memory.push(bytes, self.flags);
        }
    }
}

/// The body of a message.
pub struct Buffer {
    /// Its contents.
    pub bytes: KVec<u8>,
    pool: Option<Arc<Pool>>,
}

impl From<KVec<u8>> for Buffer {
    fn from(bytes: KVec<u8>) -> Self {
        Self { bytes, pool: None }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if let Some(pool) = &self.pool {
            pool.take_back(take(&mut self.bytes));
        }
    }
}
