// SPDX-License-Identifier: GPL-2.0

//! What the kernel gives an engine, in ordinary memory: regions, queues and a wire.

pub(crate) mod icrc;
pub(crate) mod memory;
pub(crate) mod qp;
pub(crate) mod requester;
pub(crate) mod train;
pub(crate) mod work;
