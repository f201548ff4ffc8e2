// SPDX-License-Identifier: GPL-2.0

//! Turns keys and addresses into memory that may be copied.

use crate::{
    engine::{Denial, Denied, Remote, Rows},
    region::{Backing, Region, Regions},
};
use ferrule_kapi::{
    abi::{Access, Key, Qpn},
    ib::{Buffer, Buffers, Miss, Span, Stripes},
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
    /// A page is being faulted in.
    Absent,
}

impl From<Miss> for Fault {
    #[inline]
    fn from(miss: Miss) -> Self {
        match miss {
            Miss::Absent => Self::Absent,
            Miss::Refused => Self::Protection,
        }
    }
}

/// Where the data of `rows` lies, from `offset` on.
#[inline]
pub(crate) fn stripes(rows: Rows, offset: usize) -> Stripes {
    let (start, first) = rows.locate(offset);
    let width = rows.width as usize;
    Stripes {
        start,
        first,
        width,
        gap: rows.stride - width,
    }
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
            Backing::OnDemand(memory) => memory.span(rcu),
            Backing::Fast(pages) => pages.span(rcu),
            Backing::Dma | Backing::Window { .. } => return None,
        };
        all.slice(offset as usize, length as usize)
    }

    /// `count` bytes of one SGE's memory, from `skip` on.
    #[inline(always)]
    fn local<'s>(
        &'s mut self,
        buffer: &Buffer<'s>,
        domain: u64,
        access: Access,
        (skip, count): (usize, usize),
    ) -> Option<Span<'s>> {
        let (sge, rcu) = (buffer.sge(), self.rcu);
        let key = Key(sge.lkey);
        let region = self
            .hold(key)
            .filter(|region| region.grant.allows(key, domain, access))?;
        match region.backing {
            Backing::Dma => buffer.direct()?.slice(skip, count),
            // A receive may reach past its region if its message does not, as perftest's do.
            _ if access == Access::LOCAL_WRITE => {
                let address = sge.address.checked_add(skip as u64)?;
                Self::span(region, address, count as u32, rcu)
            }
            _ => Self::span(region, sge.address, sge.length, rcu)?.slice(skip, count),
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
            let span = self.local(&buffer, domain, access, (skip, count));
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

    /// The start and the length of what `key` stands for.
    pub(crate) fn whole(&mut self, key: Key) -> Option<(Remote, u64)> {
        let grant = self.regions.table.read(key.index(), self.rcu)?.grant;
        let address = grant.address;
        Some((Remote { address, key }, grant.length))
    }

    /// Why an access has failed. `peer_of` is the QP whose peer made it.
    pub(crate) fn denial(
        &mut self,
        Remote { address, key }: Remote,
        length: u32,
        access: Access,
        domain: u64,
        peer_of: Option<Qpn>,
    ) -> Option<Denial> {
        self.release();
        let Some(region) = self.regions.table.read(key.index(), self.rcu) else {
            return Some(Denial::Unknown);
        };
        let out_of_range = region.grant.range_denial(address, length.into());
        match (
            region.grant.key_denial(key, domain, access),
            &region.backing,
        ) {
            (Some(Denial::OtherDomain), _) => Some(Denial::OtherDomain),
            _ if !region.valid => Some(Denial::Invalid),
            (Some(denial), _) => Some(denial),
            (None, Backing::Dma) => Some(Denial::KernelOnly),
            (None, Backing::Window { .. }) if peer_of.is_none() => Some(Denial::Unknown),
            (
                None,
                Backing::Window {
                    binding: Some(binding),
                    ..
                },
            ) if binding.qp.is_some() && binding.qp != peer_of => Some(Denial::OtherQp),
            (None, Backing::OnDemand(_)) => out_of_range.or(Some(Denial::Unmapped)),
            (None, _) => out_of_range,
        }
    }

    /// The SGE of `buffers` that an access has failed on, and why.
    pub(crate) fn first_denied(
        &mut self,
        buffers: Buffers<'_>,
        domain: u64,
        access: Access,
    ) -> Option<(usize, Denied)> {
        let denials = buffers.enumerate().filter_map(|(index, buffer)| {
            let sge = buffer.sge();
            let (address, key) = (sge.address, Key(sge.lkey));
            let denial = self.denial(Remote { address, key }, sge.length, access, domain, None)?;
            let harmless =
                sge.length == 0 || (denial == Denial::KernelOnly && buffer.direct().is_some());
            (!harmless).then_some((index, Denied(denial, "lkey", key)))
        });
        // That a page is unmapped is only what is left when nothing else is wrong.
        denials.min_by_key(|(_, denied)| denied.0 == Denial::Unmapped)
    }
}
