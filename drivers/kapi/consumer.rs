// SPDX-License-Identifier: GPL-2.0

//! Verbs and rdma_cm for a kernel consumer that sends messages, on any RDMA device.
//!
//! A [`CmId`] comes from [`CmId::resolve`] or from a [`Listener`]. [`Connection::new`] takes it
//! and builds a PD, a CQ and a QP from the device as it is then. They serve that one attempt.
//!
//! A consumer cannot tear these down in a wrong order, because it cannot name them: the
//! [`Connection`] owns them and every posted buffer, and dropping it drains the QP first. No memory
//! is registered for remote access.
//!
//! Callbacks run in threads and may sleep, but must not drop the id or connection that they are
//! about, since that waits for them. Removing a device waits until its ids have been dropped.

mod buffer;
mod connection;
mod id;
mod listener;
mod queue_pair;
mod rings;
#[cfg(wrong_orders)]
mod wrong_orders;

pub use buffer::{Buffer, Pool, WhenIdle};
pub use connection::{Connection, Receiver};
pub use id::{CmId, DeviceName, Event, Observer};
pub use listener::{Gatekeeper, Listener, Request};
pub use rings::{Sender, Shape};
