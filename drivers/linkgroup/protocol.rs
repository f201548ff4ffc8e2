// SPDX-License-Identifier: GPL-2.0

//! The link-group protocol, as an engine that calls no kernel API.
//!
//! A [`link`] counts credits on one queue pair. The [`channel`] makes one reliable, ordered
//! sequence of messages out of all links, and the [`group`] shares it among [`stream`]s. So only
//! the channel knows about failover.
//!
//! Memory and cryptography come from `crate::platform`, which the module and the simulator each
//! provide. `Documentation/linkgroup-protocol.rst` specifies what is on the wire.

mod backlog;
pub(crate) mod channel;
pub(crate) mod frame;
pub(crate) mod group;
pub(crate) mod handshake;
pub(crate) mod link;
pub(crate) mod queue;
pub(crate) mod stream;
pub(crate) mod streams;

use crate::uapi::Cause;

/// A time on a monotonic clock, or a span of it.
pub(crate) type Millis = u64;

/// An allocation failed.
#[derive(Debug)]
pub(crate) struct NoMemory;

/// Which end of a group this is. Only the dialler makes links.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Role {
    Dialler,
    Listener,
}

impl From<NoMemory> for Cause {
    fn from(_: NoMemory) -> Self {
        Self::NoMemory
    }
}
