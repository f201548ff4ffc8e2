// SPDX-License-Identifier: GPL-2.0

//! The memory and cryptography that the engine gets on the host. Allocations can be made to fail.

use crate::protocol::NoMemory;
use hmac::{Hmac, Mac};
use std::{cell::Cell, collections::BTreeMap, rc::Rc};

thread_local! {
    /// How many allocations succeed before one fails.
    pub(crate) static FAIL_AFTER: Cell<Option<u32>> = const { Cell::new(None) };
}

fn allocate() -> Result<(), NoMemory> {
    let left = FAIL_AFTER.get();
    FAIL_AFTER.set(left.and_then(|left| left.checked_sub(1)));
    (left != Some(0)).then_some(()).ok_or(NoMemory)
}

pub(crate) type Slots<T> = Vec<Option<T>>;

pub(crate) fn slots<T>(len: usize) -> Result<Slots<T>, NoMemory> {
    allocate().map(|()| (0..len).map(|_| None).collect())
}

pub(crate) type Table<T> = BTreeMap<u64, T>;

pub(crate) fn insert<T>(table: &mut Table<T>, key: u64, value: T) -> Result<(), NoMemory> {
    allocate().map(|()| drop(table.insert(key, value)))
}

pub(crate) fn entry_from<T>(table: &Table<T>, from: u64) -> Option<(u64, &T)> {
    table.range(from..).next().map(|(key, value)| (*key, value))
}

#[derive(Clone)]
pub(crate) struct Payload(pub(crate) Rc<[u8]>);

impl Payload {
    pub(crate) fn copy_of(bytes: &[u8]) -> Result<Self, NoMemory> {
        allocate().map(|()| Self(bytes.into()))
    }
}

impl std::ops::Deref for Payload {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

pub(crate) fn hmac_sha256(key: &[u8], data: &[u8]) -> [u8; 32] {
    let mac = Hmac::<sha2::Sha256>::new_from_slice(key).expect("any length will do");
    mac.chain_update(data).finalize().into_bytes().into()
}

pub(crate) fn equal_in_constant_time<const N: usize>(a: &[u8; N], b: &[u8; N]) -> bool {
    a == b
}
