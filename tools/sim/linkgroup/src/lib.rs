// SPDX-License-Identifier: GPL-2.0

//! Runs the link-group engine that ships, between two simulated hosts on a fake clock.

#![forbid(unsafe_code)]
#![allow(
    dead_code,
    reason = "the module uses more of the engine than any one test build"
)]

#[path = "../../../../drivers/core/uapi.rs"]
#[cfg(test)]
mod debug_uapi;
#[path = "../../../../drivers/linkgroup"]
mod shipped {
    pub(crate) mod protocol;
    pub(crate) mod uapi;
}
use shipped::{protocol, uapi};

pub mod fuzz;
mod platform;
mod program;
#[cfg(test)]
mod tests;
mod world;
