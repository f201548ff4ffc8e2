// SPDX-License-Identifier: GPL-2.0

//! The QPs in each multicast group.

use crate::{limits, Port};
use ferrule_kapi::{
    abi::{Gid, Qpn},
    new_spinlock_bh,
    sync::SpinLockBh,
};
use kernel::{
    prelude::*,
    rbtree::{RBTree, RBTreeNode},
    sync::{new_mutex, Mutex},
};

type Members = [Option<Qpn>; limits::GROUP_MEMBERS];

#[pin_data]
pub(crate) struct Groups {
    /// The number of groups. It is held across each change, which may sleep in the port.
    #[pin]
    count: Mutex<u32>,
    #[pin]
    members: SpinLockBh<RBTree<Gid, Members>>,
}

impl Groups {
    pub(crate) fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            count <- new_mutex!(0),
            members <- new_spinlock_bh!(RBTree::new()),
        })
    }

    pub(crate) fn attach(&self, group: Gid, qpn: Qpn, port: &dyn Port) -> Result {
        let mut count = self.count.lock();
        if let Some(members) = self.members.lock().get_mut(&group) {
            if !members.contains(&Some(qpn)) {
                *members
                    .iter_mut()
                    .find(|place| place.is_none())
                    .ok_or(ENOMEM)? = Some(qpn);
            }
            return Ok(());
        }
        if *count == limits::GROUPS {
            return Err(ENOMEM);
        }
        let members = core::array::from_fn(|place| (place == 0).then_some(qpn));
        let node = RBTreeNode::new(group, members, GFP_KERNEL_ACCOUNT)?;
        port.join(group)?;
        self.members.lock().insert(node);
        *count += 1;
        Ok(())
    }

    pub(crate) fn detach(&self, group: Gid, qpn: Qpn, port: Option<&dyn Port>) -> Result {
        let mut count = self.count.lock();
        let mut groups = self.members.lock();
        let members = groups.get_mut(&group).ok_or(EINVAL)?;
        *members
            .iter_mut()
            .find(|place| **place == Some(qpn))
            .ok_or(EINVAL)? = None;
        if members.iter().all(Option::is_none) {
            groups.remove(&group);
            drop(groups);
            *count -= 1;
            port.inspect(|port| port.leave(group));
        }
        Ok(())
    }

    /// Calls `visit` with no lock held.
    #[inline(never)]
    pub(crate) fn for_each_member(&self, group: Gid, visit: impl FnMut(Qpn)) {
        let members = self.members.lock().get(&group).copied();
        members.iter().flatten().flatten().copied().for_each(visit);
    }
}
