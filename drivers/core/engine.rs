// SPDX-License-Identifier: GPL-2.0

//! The rules of the verbs, and the view of a QP that a protocol engine works on.
//!
//! Nothing here calls the kernel, so host tests compile it too. Times are nanoseconds on a
//! monotonic clock.

mod burst;
mod counter;
mod grant;
mod queues;
mod request;
mod retry;
mod state;

pub use burst::Burst;
pub use counter::Counter;
pub use grant::Grant;
pub use queues::{Arrival, Count, Destination, ReceiveQueue, Refusal, SendQueue};
pub use request::{
    Atomic, Datagram, Flush, Local, Operation, Payload, Remote, Request, SendLimits, MAX_MESSAGE,
};
pub use retry::{rnr_delay, Retries};
pub use state::{Allowed, Queue};
