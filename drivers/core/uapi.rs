// SPDX-License-Identifier: GPL-2.0

//! The numbers of `include/uapi/linux/ferrule_debug.h`, for the module and the `ferrule` command.
//! A host test checks that the two files agree.

#![allow(dead_code, reason = "each crate uses a part")]

use core::ffi::CStr;

include!("../numbered.rs");

pub(crate) const FAMILY_NAME: &CStr = c"ferrule-debug";
pub(crate) const FAMILY_VERSION: u8 = 1;
/// The longest port flap or delay of a flush, in milliseconds.
pub(crate) const LONGEST_DELAY: u64 = 60_000;
/// The amount of loss at which no packet arrives.
pub(crate) const TOTAL_LOSS: u64 = 1_000_000;

numbered! {
    Command {
        RecordGet,
        Inject,
    }
}

numbered! {
    Attribute {
        Device,
        Qp,
        AgeNs,
        Repeats,
        Pid,
        Owner,
        Cause,
        Status,
        WrId,
        Local,
        Remote,
        PeerQp,
        Fault,
        Amount,
        Seed,
    }
}

numbered! {
    Fault {
        Clear,
        PortFlap,
        Fatal,
        QpError,
        Status,
        CqOverrun,
        Rnr,
        Loss,
        SlowFlush,
    }
}
