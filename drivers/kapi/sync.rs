// SPDX-License-Identifier: GPL-2.0

//! Locks and tables for data that softirqs use.

mod global;
mod guarded;
mod per_cpu;
mod spinlock_bh;
mod table;

pub use global::{Global, Installed};
pub use guarded::{GuardedSlot, GuardedTable, ReadGuard, WriteGuard};
pub use per_cpu::PerCpu;
pub use spinlock_bh::{SpinLockBh, SpinLockBhGuard};
pub use table::{Slot, Table};
