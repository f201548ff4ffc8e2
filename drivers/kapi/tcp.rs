// SPDX-License-Identifier: GPL-2.0

//! A TCP upper-layer protocol that takes over a socket's operations.
//!
//! The socket stays a TCP socket to the rest of the kernel. Only `socket->ops` changes.

mod message;
mod sock;
mod socket;
mod ulp;

pub use message::{Flags, Inbound, Outbound};
pub use sock::{Inspection, Sequences, Sock};
pub use socket::{Readiness, Socket, Timeout};
pub use ulp::{Direction, Registration, Ulp};
