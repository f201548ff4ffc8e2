// SPDX-License-Identifier: GPL-2.0

//! The bodies of the fuzz targets. Each takes any bytes, and panics only at a fault.

mod input;
mod packet;
mod requester;
mod responder;
mod wqe;

pub use packet::packet;
pub use requester::requester;
pub use responder::responder;
pub use wqe::wqe;
