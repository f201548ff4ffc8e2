// SPDX-License-Identifier: GPL-2.0

//! Memory regions and windows: how their keys are made, changed and ended.

use crate::{
    engine::{Grant, Local},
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

/// Why a key could not be changed: the rest of a sentence about the request.
pub(crate) type Objection = &'static str;

const UNKNOWN: Objection = "names a key that no region or window has";
const OTHER_DOMAIN: Objection = "names a key of another protection domain";

fn require(condition: bool, objection: Objection) -> Result<(), Objection> {
    condition.then_some(()).ok_or(objection)
}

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

    /// Carries out a local request of the QP `qpn` in `domain`.
    pub(crate) fn execute(
        &self,
        operation: &Local,
        domain: u64,
        qpn: Qpn,
        rcu: &rcu::Guard,
    ) -> Result<(), Objection> {
        match *operation {
            Local::Invalidate(key) => self.invalidate(key, domain, None, rcu),
            Local::Register {
                key,
                access,
                address,
                length,
            } => {
                let grant = Grant {
                    key,
                    domain,
                    access,
                    address,
                    length,
                };
                self.register(grant, rcu)
            }
            Local::Bind {
                window,
                key,
                region,
                access,
                address,
                length,
            } => {
                let start = if access.contains(Access::ZERO_BASED) {
                    0
                } else {
                    address
                };
                let grant = Grant {
                    key,
                    domain,
                    access,
                    address: start,
                    length,
                };
                let binding = Binding {
                    region,
                    address,
                    qp: Some(qpn),
                };
                self.bind(window, grant, binding, rcu)
            }
        }
    }

    /// Ends a fast registration or a window of type 2. `peer_of` is the QP whose peer asks for it.
    pub(crate) fn invalidate(
        &self,
        key: Key,
        domain: u64,
        peer_of: Option<Qpn>,
        rcu: &rcu::Guard,
    ) -> Result<(), Objection> {
        let mut region = self.table.write(key.index(), rcu).ok_or(UNKNOWN)?;
        require(region.grant.domain == domain, OTHER_DOMAIN)?;
        // A consumer may invalidate a free region with the key that it will give it next.
        let named = region.grant.key == key || (peer_of.is_none() && !region.valid);
        require(named, "names a key that is out of date")?;
        match region.backing {
            Backing::Fast(_) => require(
                peer_of.is_none() || !region.valid || region.grant.access.intersects(REMOTE),
                "names a region that has no remote rights",
            ),
            Backing::Window {
                per_qp: true,
                binding,
            } => require(
                peer_of.is_none() || binding.is_some_and(|binding| binding.qp == peer_of),
                "names a window that this QP has not bound",
            ),
            _ => Err("names neither a fast registration nor a window of type 2"),
        }?;
        require(
            region.windows.load(Relaxed) == 0,
            "names a region that has windows bound to it",
        )?;
        let binding = region.end();
        drop(region);
        self.unbind(binding, rcu);
        Ok(())
    }

    fn register(&self, grant: Grant, rcu: &rcu::Guard) -> Result<(), Objection> {
        let mut region = self.table.write(grant.key.index(), rcu).ok_or(UNKNOWN)?;
        require(region.grant.domain == grant.domain, OTHER_DOMAIN)?;
        require(
            !region.valid,
            "names a region that has not been invalidated",
        )?;
        let Backing::Fast(pages) = &mut region.backing else {
            return Err("names a region that is not one for fast registration");
        };
        pages.register();
        (region.grant, region.valid) = (grant, true);
        Ok(())
    }

    fn bind(
        &self,
        window: Key,
        grant: Grant,
        binding: Binding,
        rcu: &rcu::Guard,
    ) -> Result<(), Objection> {
        // An empty range only takes a window of type 1 off its region.
        let binding = Some(binding).filter(|_| grant.length != 0);
        if let Some(binding) = binding {
            let region = self
                .table
                .read(binding.region.index(), rcu)
                .ok_or(UNKNOWN)?;
            let allows = |access| region.grant.allows(binding.region, grant.domain, access);
            let is_users = matches!(region.backing, Backing::User(_) | Backing::OnDemand(_));
            require(
                is_users && region.valid && allows(Access::default()),
                "names no region of this protection domain",
            )?;
            require(
                allows(Access::BIND),
                "names a region without the right MW_BIND",
            )?;
            require(
                allows(Access::LOCAL_WRITE) || !grant.access.intersects(WRITING),
                "would allow writes to a region without the right LOCAL_WRITE",
            )?;
            require(!allows(Access::ZERO_BASED), "names a zero-based region")?;
            let inside = region.grant.offset_of(binding.address, grant.length);
            require(inside.is_some(), "reaches outside its region")?;
            region.windows.add(1, Relaxed);
        }
        let previous = self.point(window, grant, binding, rcu);
        self.unbind(previous.unwrap_or(binding), rcu);
        previous.map(drop)
    }

    /// Gives `window` its new binding, and returns the one before.
    fn point(
        &self,
        window: Key,
        grant: Grant,
        new: Option<Binding>,
        rcu: &rcu::Guard,
    ) -> Result<Option<Binding>, Objection> {
        let mut region = self.table.write(window.index(), rcu).ok_or(UNKNOWN)?;
        require(region.grant.domain == grant.domain, OTHER_DOMAIN)?;
        let Backing::Window { per_qp, binding } = &mut region.backing else {
            return Err("names a key that is not a window's");
        };
        if *per_qp {
            require(
                binding.is_none(),
                "names a window of type 2 that is still bound",
            )?;
            require(new.is_some(), "gives a window of type 2 an empty range")?;
        } else {
            let zero_based = grant.access.contains(Access::ZERO_BASED);
            require(!zero_based, "would make a window of type 1 zero-based")?;
        }
        let qp = new.and_then(|new| new.qp).filter(|_| *per_qp);
        let previous = core::mem::replace(binding, new.map(|new| Binding { qp, ..new }));
        (region.grant, region.valid) = (grant, new.is_some());
        Ok(previous)
    }

    fn unbind(&self, binding: Option<Binding>, rcu: &rcu::Guard) {
        if let Some(region) =
            binding.and_then(|binding| self.table.read(binding.region.index(), rcu))
        {
            region.windows.fetch_sub(1, Relaxed);
        }
    }
}
