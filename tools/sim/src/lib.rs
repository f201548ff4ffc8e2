// SPDX-License-Identifier: GPL-2.0

//! Host tests of the verbs rules and the RoCE transport, on the files that the modules ship.

// The shipped files name each other by their crates in the kernel.
extern crate self as ferrule_core;
extern crate self as ferrule_kapi;

#[path = "../../../drivers/kapi"]
mod kapi {
    pub mod abi;
}

#[path = "../../../drivers/core"]
mod verbs_core {
    pub mod engine;
}

#[path = "../../../drivers/roce"]
mod roce {
    #[allow(
        dead_code,
        unused_imports,
        reason = "some items serve only the kernel glue"
    )]
    pub(crate) mod transport;
}

pub mod fuzz;
#[cfg_attr(
    not(test),
    allow(dead_code, reason = "the fuzz targets use only a part")
)]
mod model;
mod routing;
mod shelf;
#[cfg(test)]
mod simulator;
#[cfg(test)]
mod tests;

pub use kapi::abi;
use roce::transport;
pub use verbs_core::engine;

/// What the engines use of the kernel's library.
mod library {
    /// The kernel's `crc32_le`, which inverts nothing.
    pub(crate) fn crc32(state: u32, bytes: &[u8]) -> u32 {
        let mut hasher = crc32fast::Hasher::new_with_initial(!state);
        hasher.update(bytes);
        !hasher.finalize()
    }
}
