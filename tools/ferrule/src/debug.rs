// SPDX-License-Identifier: GPL-2.0

//! The subcommands that look into the verbs core, and break it on purpose.

mod inject;
mod status;
#[path = "../../../drivers/core/uapi.rs"]
mod uapi;
mod why;

pub use inject::Inject;
pub use why::Why;

use crate::netlink::Socket;

fn open() -> anyhow::Result<Socket> {
    let missing = "ferrule_core is not loaded, so there is no Ferrule device";
    Socket::open(uapi::FAMILY_NAME, uapi::FAMILY_VERSION, missing)
}
