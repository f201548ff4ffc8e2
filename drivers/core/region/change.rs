// SPDX-License-Identifier: GPL-2.0

//! The requests that change a key: fast registration, binding and invalidation.

use super::{Backing, Binding, Regions, REMOTE, WRITING};
use crate::engine::{Grant, Local};
use ferrule_kapi::abi::{Access, Key, Qpn};
use kernel::sync::{atomic::Relaxed, rcu};

/// Why a key could not be changed: the rest of a sentence about the request.
pub(crate) type Objection = &'static str;

const UNKNOWN: Objection = "names a key that no region or window has";
const OTHER_DOMAIN: Objection = "names a key of another protection domain";

fn require(condition: bool, objection: Objection) -> Result<(), Objection> {
    condition.then_some(()).ok_or(objection)
}

impl Regions {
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

    pub(super) fn unbind(&self, binding: Option<Binding>, rcu: &rcu::Guard) {
        if let Some(region) =
            binding.and_then(|binding| self.table.read(binding.region.index(), rcu))
        {
            region.windows.fetch_sub(1, Relaxed);
        }
    }
}
