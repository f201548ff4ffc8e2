// SPDX-License-Identifier: GPL-2.0

//! The check that stands before every access to registered memory.

use super::Denial;
use ferrule_kapi::abi::{Access, Key};

/// What the holder of a key may do.
#[derive(Clone, Copy, Debug)]
pub struct Grant {
    /// The key.
    pub key: Key,
    /// The protection domain whose QPs may use it.
    pub domain: u64,
    /// What it allows beyond local reads.
    pub access: Access,
    /// The address of the first byte.
    pub address: u64,
    /// The number of bytes.
    pub length: u64,
}

impl Grant {
    /// Whether `key` allows `access` to a QP of `domain`.
    #[inline]
    pub fn allows(&self, key: Key, domain: u64, access: Access) -> bool {
        self.key == key && self.domain == domain && self.access.contains(access)
    }

    /// How far from the first byte `address` is, if `length` bytes from there are all inside.
    #[inline]
    pub fn offset_of(&self, address: u64, length: u64) -> Option<u64> {
        let offset = address.checked_sub(self.address)?;
        (offset.checked_add(length)? <= self.length).then_some(offset)
    }

    /// Why [`Self::allows`] says no.
    pub fn key_denial(&self, key: Key, domain: u64, access: Access) -> Option<Denial> {
        match self.allows(key, domain, access) {
            true => None,
            false if self.domain != domain => Some(Denial::OtherDomain),
            false if self.key != key => Some(Denial::Stale),
            false => Some(Denial::Forbidden(access)),
        }
    }

    /// Why [`Self::offset_of`] says no.
    pub fn range_denial(&self, address: u64, length: u64) -> Option<Denial> {
        match address.checked_sub(self.address) {
            _ if self.offset_of(address, length).is_some() => None,
            None => Some(Denial::Before(self.address - address)),
            Some(offset) => Some(Denial::Past(offset.saturating_add(length) - self.length)),
        }
    }
}
