// SPDX-License-Identifier: GPL-2.0

//! The InfiniBand transport as RoCEv2 uses it: packets, sequence numbers and retries.
//!
//! Nothing here calls the kernel, so host tests compile it too. An engine takes packets and the
//! time, writes its own packets straight into a [`Wire`], and returns its one next deadline.

mod early;
pub(crate) mod envelope;
mod flight;
pub(crate) mod icrc;
mod inbound;
mod outbound;
pub(crate) mod packet;
mod pieces;
mod psn;
mod recovery;
mod requester;
mod responder;
mod trains;
mod unreliable;
mod window;
mod wire;

pub(crate) use flight::Slot;
pub(crate) use psn::Psn;
pub(crate) use requester::Requester;
pub(crate) use responder::{Resource, Responder};
pub(crate) use unreliable::{UnreliableRequester, UnreliableResponder};
pub(crate) use wire::Wire;
