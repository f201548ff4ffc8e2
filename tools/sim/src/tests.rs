// SPDX-License-Identifier: GPL-2.0

//! The tests. They are inside the crate because the transport is private to its own.

mod fuzz_bodies;
mod packets;
mod requester;
mod requests;
mod responder;
mod rules;
mod schedules;
mod speed;
mod strategies;
