// SPDX-License-Identifier: GPL-2.0

//! Memory regions and windows: how their keys are made and ended.

mod change;

use crate::{
    engine::Grant,
    limits::{Quota, Share},
};
use ferrule_kapi::{
    abi::{Access, Key, Qpn},
    ib::{MappedPages, OnDemandMemory, PageList, PinnedMemory, UserMemory},
    library::random_u32,
    sync::{GuardedSlot, GuardedTable},
};
use kernel::{
    pr_warn_once,
    prelude::*,
    static_lock_class,
    sync::{
        atomic::{Atomic, Relaxed},
        rcu, Arc,
    },
};

const REMOTE: Access = Access(Access::REMOTE_READ.0 | WRITING.0);
const WRITING: Access = Access(Access::REMOTE_WRITE.0 | Access::REMOTE_ATOMIC.0);

/// Where a bound window points.
#[derive(Clone, Copy)]
pub(crate) struct Binding {
    pub(crate) region: Key,
    /// The address in the region of the window's first byte.
    pub(crate) address: u64,
    /// The only QP that may use a window of type 2.
    pub(crate) qp: Option<Qpn>,
}

#[repr(u8)]
pub(crate) enum Backing {
    /// The address of a kernel QP's SGE is a pointer.
    Dma,
    User(PinnedMemory),
    OnDemand(OnDemandMemory),
    Fast(MappedPages),
    Window {
        per_qp: bool,
        binding: Option<Binding>,
    },
}

/// What a key stands for.
pub(crate) struct Region {
    pub(crate) grant: Grant,
    pub(crate) backing: Backing,
    /// Whether the key may be used now.
    pub(crate) valid: bool,
    /// How many windows are bound to it.
    windows: Atomic<u32>,
}

/// Keeps a region or window. Dropping it waits for every access to its memory to end.
pub struct RegionHandle {
    slot: GuardedSlot<Region>,
    pub(crate) key: Key,
    regions: Arc<Regions>,
    _share: Share,
}

impl RegionHandle {
    /// Ends the key, unless windows still depend on it.
    pub(crate) fn retire(&self) -> Result {
        let mut region = self.slot.write().ok_or(EINVAL)?;
        if region.windows.load(Relaxed) != 0 {
            return Err(EBUSY);
        }
        let binding = region.end();
        drop(region);
        self.regions.unbind(binding, &rcu::read_lock());
        Ok(())
    }
}

impl Region {
    /// Makes the key useless, and returns the binding that it held.
    fn end(&mut self) -> Option<Binding> {
        self.valid = false;
        match &mut self.backing {
            Backing::Window { binding, .. } => return binding.take(),
            Backing::Fast(pages) => pages.invalidate(),
            Backing::Dma | Backing::User(_) | Backing::OnDemand(_) => {}
        }
        None
    }
}

/// A device's regions and windows, by the index of their keys.
///
/// The methods that change one wait for its readers, so their caller must hold none.
pub(crate) struct Regions {
    pub(crate) table: GuardedTable<Region>,
    regions: Quota,
    windows: Quota,
}

impl Regions {
    pub(crate) fn new() -> Result<Arc<Self>> {
        let regions = Self {
            table: GuardedTable::new(c"ferrule region", static_lock_class!())?,
            regions: Quota::new()?,
            windows: Quota::new()?,
        };
        Ok(Arc::new(regions, GFP_KERNEL)?)
    }

    fn add(
        self: &Arc<Self>,
        domain: u64,
        access: Access,
        address: u64,
        backing: Backing,
    ) -> Result<RegionHandle> {
        let (quota, valid, length) = match &backing {
            Backing::Dma => (&self.regions, true, 0),
            Backing::User(memory) => (&self.regions, true, memory.span().len() as u64),
            Backing::OnDemand(memory) => (
                &self.regions,
                true,
                memory.span(&rcu::read_lock()).len() as u64,
            ),
            Backing::Fast(_) => (&self.regions, false, 0),
            Backing::Window { .. } => (&self.windows, false, 0),
        };
        let share = quota.take()?;
        // The quotas leave most of these free, so a key's index seldom comes round again.
        let slot = self.table.reserve(1..=0xff_fffe)?;
        let key = Key::new(slot.index(), random_u32() as u8);
        slot.publish(Region {
            grant: Grant {
                key,
                domain,
                access,
                address,
                length,
            },
            backing,
            valid,
            windows: Atomic::new(0),
        });
        Ok(RegionHandle {
            slot,
            key,
            regions: self.clone(),
            _share: share,
        })
    }

    pub(crate) fn add_dma(self: &Arc<Self>, domain: u64, access: Access) -> Result<RegionHandle> {
        // With virtual DMA, such a key would let a peer read and write any kernel address.
        if access.intersects(REMOTE) {
            pr_warn_once!(
                "a global rkey is not supported: it would open all memory to the network\n"
            );
            return Err(EOPNOTSUPP);
        }
        self.add(domain, access, 0, Backing::Dma)
    }

    pub(crate) fn add_user(
        self: &Arc<Self>,
        domain: u64,
        access: Access,
        address: u64,
        memory: UserMemory,
    ) -> Result<RegionHandle> {
        let backing = match memory {
            UserMemory::Pinned(memory) => Backing::User(memory),
            UserMemory::OnDemand(memory) => Backing::OnDemand(memory),
        };
        let address = if access.contains(Access::ZERO_BASED) {
            0
        } else {
            address
        };
        self.add(domain, access, address, backing)
    }

    pub(crate) fn add_fast(
        self: &Arc<Self>,
        domain: u64,
        pages: Arc<PageList>,
    ) -> Result<RegionHandle> {
        self.add(
            domain,
            Access::default(),
            0,
            Backing::Fast(MappedPages::new(pages)?),
        )
    }

    pub(crate) fn add_window(self: &Arc<Self>, domain: u64, per_qp: bool) -> Result<RegionHandle> {
        self.add(
            domain,
            Access::default(),
            0,
            Backing::Window {
                per_qp,
                binding: None,
            },
        )
    }
}
