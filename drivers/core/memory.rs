// SPDX-License-Identifier: GPL-2.0

//! Turns keys and addresses into memory that may be copied.

use crate::{
    engine::Remote,
    region::{Backing, Region, Regions},
};
use ferrule_kapi::{
    abi::{Access, Key, Qpn},
    ib::{Buffer, Buffers, Span},
    sync::ReadGuard,
};
use kernel::sync::rcu;

/// Why a request's own buffers could not be used.
#[derive(Clone, Copy)]
pub(crate) enum Fault {
    /// They end too soon.
    Length,
    /// One has a wrong key or range.
    Protection,
}

/// Reaches registered memory for one run of a queue.
///
/// It keeps the last region locked, since a train seldom leaves it. Whoever changes a region
/// waits for that lock, so [`release`](Self::release) it before doing so, and before taking the
/// lock of another queue.
pub(crate) struct Memory<'a> {
    regions: &'a Regions,
    rcu: &'a rcu::Guard,
    region: Option<ReadGuard<'a, Region>>,
    /// The window through which `region` was reached.
    window: Option<ReadGuard<'a, Region>>,
}

impl<'a> Memory<'a> {
    #[inline]
    pub(crate) fn new(regions: &'a Regions, rcu: &'a rcu::Guard) -> Self {
        Self {
            regions,
            rcu,
            region: None,
            window: None,
        }
    }

    #[inline]
    pub(crate) fn release(&mut self) {
        self.region = None;
        self.window = None;
    }

    /// Locks the region with the index of `key`, and returns it if it is valid.
    #[inline(always)]
    fn hold(&mut self, key: Key) -> Option<&Region> {
        if self
            .region
            .as_ref()
            .is_none_or(|region| region.grant.key != key)
        {
            self.look_up(key);
        }
        self.region.as_deref().filter(|region| region.valid)
    }

    #[inline(never)]
    fn look_up(&mut self, key: Key) {
        self.region = None;
        self.region = self.regions.table.read(key.index(), self.rcu);
    }

    #[inline(always)]
    fn span<'r>(
        region: &'r Region,
        address: u64,
        length: u32,
        rcu: &'r rcu::Guard,
    ) -> Option<Span<'r>> {
        let offset = region.grant.offset_of(address, length.into())?;
        let all = match &region.backing {
            Backing::User(memory) => memory.span(),
            Backing::Fast(pages) => pages.span(rcu),
            Backing::Dma | Backing::Window { .. } => return None,
        };
        all.slice(offset as usize, length as usize)
    }

    /// All of one SGE's memory.
    #[inline(always)]
    fn local<'s>(
        &'s mut self,
        buffer: &Buffer<'s>,
        domain: u64,
        access: Access,
    ) -> Option<Span<'s>> {
        let (sge, rcu) = (buffer.sge(), self.rcu);
        let key = Key(sge.lkey);
        let region = self
            .hold(key)
            .filter(|region| region.grant.allows(key, domain, access))?;
        match region.backing {
            Backing::Dma => buffer.direct(),
            _ => Self::span(region, sge.address, sge.length, rcu),
        }
    }

    /// Passes `visit` the pieces of `length` bytes of `buffers` from `offset` on, each with the
    /// number of bytes before it.
    #[inline(always)]
    pub(crate) fn walk<E: From<Fault>>(
        &mut self,
        mut buffers: Buffers<'_>,
        domain: u64,
        access: Access,
        (offset, length): (u32, usize),
        mut visit: impl FnMut(usize, Span<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let (mut skip, mut done) = (offset as usize, 0);
        while done < length {
            let buffer = buffers.next().ok_or(Fault::Length)?;
            let size = buffer.sge().length as usize;
            if skip >= size {
                skip -= size;
                continue;
            }
            let count = (size - skip).min(length - done);
            let span = self
                .local(&buffer, domain, access)
                .and_then(|all| all.slice(skip, count));
            visit(done, span.ok_or(Fault::Protection)?)?;
            (skip, done) = (0, done + count);
        }
        Ok(())
    }

    /// The memory that the peer of the QP `qpn` names.
    #[inline(always)]
    pub(crate) fn remote(
        &mut self,
        target: Remote,
        length: u32,
        access: Access,
        domain: u64,
        qpn: Qpn,
    ) -> Option<Span<'_>> {
        let (mut key, mut address) = (target.key, target.address);
        let region = self
            .hold(key)
            .filter(|region| region.grant.allows(key, domain, access))?;
        if let Backing::Window { binding, .. } = region.backing {
            let binding = binding.filter(|binding| binding.qp.is_none_or(|only| only == qpn))?;
            let offset = region.grant.offset_of(address, length.into())?;
            (key, address) = (binding.region, binding.address.checked_add(offset)?);
            self.window = self.region.take();
        }
        let rcu = self.rcu;
        Self::span(self.hold(key)?, address, length, rcu)
    }
}
