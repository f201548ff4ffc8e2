// SPDX-License-Identifier: GPL-2.0

//! When to dial each pair of addresses again.

use crate::{
    protocol::Millis,
    uapi::{Cause, Status},
};
use core::net::IpAddr;
use kernel::prelude::*;

/// Any user can make the host dial, so only this many strangers are tried or remembered at once.
const MAX_STRANGERS: usize = 64;

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Path {
    /// The serial number of the group that the link is for. Without one, it is to found a group.
    pub(crate) group: Option<u32>,
    pub(crate) local: IpAddr,
    pub(crate) remote: IpAddr,
}

struct Record {
    path: Path,
    /// Whether a connection is waiting for a group on it.
    wanted: bool,
    failures: u32,
    cause: Option<Cause>,
    retry_at: Millis,
}

#[derive(Default)]
pub(crate) struct Paths(KVec<Record>);

impl Paths {
    fn find(&self, path: Path) -> Option<&Record> {
        self.0.iter().find(|record| record.path == path)
    }

    fn find_or_add(&mut self, path: Path) -> Option<&mut Record> {
        if self.find(path).is_none() {
            let record = Record {
                path,
                wanted: false,
                failures: 0,
                cause: None,
                retry_at: 0,
            };
            self.0.push(record, GFP_KERNEL).ok()?;
        }
        self.0.iter_mut().find(|record| record.path == path)
    }

    /// Asks for a group. Returns what stands in the way, and whether to wake the keeper.
    pub(crate) fn want(&mut self, path: Path, now: Millis) -> (Status, bool) {
        let is_stranger = |record: &&Record| record.path.group.is_none();
        if self.find(path).is_none() && self.0.iter().filter(is_stranger).count() >= MAX_STRANGERS {
            let is_spent =
                |record: &Record| is_stranger(&record) && !record.wanted && now >= record.retry_at;
            let spent = self.0.iter().position(is_spent);
            if spent.and_then(|index| self.0.remove(index).ok()).is_none() {
                return (Status::Dialling, false);
            }
        }
        let Some(record) = self.find_or_add(path) else {
            return (Status::Dialling, false);
        };
        let wake = !record.wanted && now >= record.retry_at;
        record.wanted |= wake;
        let status = match record.cause {
            None => Status::Dialling,
            Some(Cause::PortDown | Cause::DeviceRemoved) => Status::NoDevice,
            Some(Cause::KeyMismatch) => Status::KeyMismatch,
            Some(Cause::Refused | Cause::ProtocolError) => Status::PeerRefused,
            Some(_) => Status::PeerUnreachable,
        };
        (status, wake)
    }

    pub(crate) fn take_wanted(&mut self, now: Millis) -> Option<Path> {
        let record = self.0.iter_mut().find(|record| record.wanted)?;
        record.wanted = false;
        record.retry_at = now + 1000;
        Some(record.path)
    }

    pub(crate) fn is_due(&self, path: Path, now: Millis) -> bool {
        self.find(path).is_none_or(|record| now >= record.retry_at)
    }

    /// How long an attempt may take. rdma_cm repeats a lost request only after four seconds, so
    /// a group's first attempts give up sooner than that.
    pub(crate) fn patience(&self, path: Path) -> Millis {
        let failures = self.find(path).map_or(0, |record| record.failures);
        match path.group {
            Some(_) => 1000 << (failures / 2).min(3),
            None => 4000 << failures.min(1),
        }
    }

    /// A group needs its link back, but a stranger may simply not have the module.
    pub(crate) fn failed(&mut self, path: Path, cause: Cause, now: Millis) {
        if let Some(record) = self.find_or_add(path) {
            let is_local = matches!(cause, Cause::PortDown | Cause::DeviceRemoved);
            let pause = match path.group {
                Some(_) => 50 << record.failures.min(4),
                None if is_local => 500,
                None => 500 << record.failures.min(7),
            };
            record.failures = record.failures.saturating_add((!is_local).into());
            record.cause = Some(cause);
            record.retry_at = now + pause;
        }
    }

    pub(crate) fn forget(&mut self, is_stale: impl Fn(&Path) -> bool) {
        self.0.retain(|record| !is_stale(&record.path));
    }
}
