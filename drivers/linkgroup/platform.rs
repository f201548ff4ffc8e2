// SPDX-License-Identifier: GPL-2.0

//! The memory and cryptography that the protocol engine gets in the kernel.

use crate::protocol::{Millis, NoMemory};
use ferrule_kapi::consumer::Buffer;
use kernel::{prelude::*, rbtree::RBTree, sync::Arc};

pub(crate) use ferrule_kapi::crypto::{equal_in_constant_time, hmac_sha256};

pub(crate) const NANOS_PER_MILLI: u64 = 1_000_000;

pub(crate) fn now() -> Millis {
    ferrule_kapi::task::now() / NANOS_PER_MILLI
}

pub(crate) type Slots<T> = KVVec<Option<T>>;

pub(crate) fn slots<T>(len: usize) -> Result<Slots<T>, NoMemory> {
    let mut slots = Slots::with_capacity(len, GFP_KERNEL).or(Err(NoMemory))?;
    for _ in 0..len {
        slots.push_within_capacity(None).or(Err(NoMemory))?;
    }
    Ok(slots)
}

pub(crate) type Table<T> = RBTree<u64, T>;

pub(crate) fn insert<T>(table: &mut Table<T>, key: u64, value: T) -> Result<(), NoMemory> {
    let inserted = table.try_create_and_insert(key, value, GFP_KERNEL);
    inserted.map(drop).or(Err(NoMemory))
}

/// The entry with the least key that is not below `from`.
pub(crate) fn entry_from<T>(table: &Table<T>, from: u64) -> Option<(u64, &T)> {
    let key = *table.cursor_lower_bound(&from)?.current().0;
    Some((key, table.get(&key)?))
}

/// Bytes that a stream, the channel and any number of posted sends share.
#[derive(Clone)]
pub(crate) struct Payload(pub(crate) Arc<Buffer>);

impl Payload {
    pub(crate) fn new(buffer: Buffer) -> Result<Self, NoMemory> {
        Arc::new(buffer, GFP_KERNEL).map(Self).or(Err(NoMemory))
    }

    pub(crate) fn copy_of(bytes: &[u8]) -> Result<Self, NoMemory> {
        let mut copy = KVec::new();
        copy.extend_from_slice(bytes, GFP_KERNEL)
            .or(Err(NoMemory))?;
        Self::new(copy.into())
    }
}

impl core::ops::Deref for Payload {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0.bytes
    }
}

impl From<NoMemory> for Error {
    fn from(_: NoMemory) -> Self {
        ENOMEM
    }
}
