// SPDX-License-Identifier: GPL-2.0

//! Locks and tables for data that softirqs use.

mod spinlock_bh;

pub use spinlock_bh::{SpinLockBh, SpinLockBhGuard};
