// SPDX-License-Identifier: GPL-2.0

//! A host's memory: a few regions with unregistered bytes around each, reached through [`Grant`].

use crate::abi::{Access, Key};
use crate::engine::{Grant, Remote};
use std::ops::Range;

const DOMAIN: u64 = 1;
const GUARD: usize = 32;
const SMALL_REGION: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Region {
    /// The buffers of the host's own requests.
    Local,
    /// The peer may do anything here.
    Shared,
    ReadOnly,
    /// It allows everything, but to another protection domain.
    Foreign,
}

impl Region {
    const ALL: [Self; 4] = [Self::Local, Self::Shared, Self::ReadOnly, Self::Foreign];

    pub(crate) fn at(self, offset: u32) -> Remote {
        let number = self as u32 + 1;
        Remote {
            address: (u64::from(number) << 40) + u64::from(offset),
            key: Key::new(number, 0x5a),
        }
    }

    fn grant(self, length: usize) -> Grant {
        let everything = Access::REMOTE_READ
            | Access::REMOTE_WRITE
            | Access::REMOTE_ATOMIC
            | Access::FLUSH_GLOBAL;
        Grant {
            key: self.at(0).key,
            domain: DOMAIN + u64::from(self == Self::Foreign),
            access: match self {
                Self::Local => Access::LOCAL_WRITE,
                Self::Shared | Self::Foreign => everything,
                Self::ReadOnly => Access::REMOTE_READ,
            },
            address: self.at(0).address,
            length: length as u64,
        }
    }
}

#[derive(Clone)]
pub(crate) struct Memory {
    pub(crate) bytes: Vec<u8>,
    /// Each grant, and where in `bytes` it starts. The regions come first.
    grants: Vec<(Grant, usize)>,
}

impl Memory {
    pub(crate) fn random(seed: u64, local: usize, shared: usize) -> Self {
        let mut end = GUARD;
        let mut grants = Vec::new();
        for (region, length) in
            Region::ALL
                .into_iter()
                .zip([local, shared, SMALL_REGION, SMALL_REGION])
        {
            grants.push((region.grant(length), end));
            end += length + GUARD;
        }
        let mut bytes = vec![0; end];
        fastrand::Rng::with_seed(seed).fill(&mut bytes);
        Self { bytes, grants }
    }

    /// Where `region` is in `bytes`, with no check involved.
    pub(crate) fn span(&self, region: Region) -> Range<usize> {
        let (grant, start) = self.grants[region as usize];
        start..start + grant.length as usize
    }

    /// Whether `other` holds the same bytes everywhere but in `region`.
    pub(crate) fn is_same_outside(&self, other: &Self, region: Region) -> bool {
        let Range { start, end } = self.span(region);
        self.bytes[..start] == other.bytes[..start] && self.bytes[end..] == other.bytes[end..]
    }

    /// The `length` bytes at `place`, if its key allows `access` to them.
    pub(crate) fn reach(
        &mut self,
        place: Remote,
        length: usize,
        access: Access,
    ) -> Option<&mut [u8]> {
        if length == 0 {
            return Some(&mut []);
        }
        let mut grants = self.grants.iter();
        let (grant, start) = grants.find(|(grant, _)| grant.allows(place.key, DOMAIN, access))?;
        let offset = grant.offset_of(place.address, length as u64)?;
        Some(&mut self.bytes[start + offset as usize..][..length])
    }

    /// Gives a part of the local region a second key.
    pub(crate) fn lease(&mut self, key: Key, address: u64, length: u64) -> Option<()> {
        let (region, start) = self.grants[Region::Local as usize];
        let offset = region.offset_of(address, length)?;
        let grant = Grant {
            key,
            address,
            length,
            ..region
        };
        self.grants.push((grant, start + offset as usize));
        Some(())
    }

    pub(crate) fn end_lease(&mut self, key: Key) -> Option<()> {
        let leases = &self.grants[Region::ALL.len()..];
        let index = leases.iter().position(|(grant, _)| grant.key == key)?;
        self.grants.remove(Region::ALL.len() + index);
        Some(())
    }

    /// Takes every right away from `region`, as deregistering it does.
    pub(crate) fn revoke(&mut self, region: Region) {
        self.grants[region as usize].0.domain = !DOMAIN;
    }
}
