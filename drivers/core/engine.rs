// SPDX-License-Identifier: GPL-2.0

//! The rules of the verbs, and the view of a QP that a protocol engine works on.
//!
//! Nothing here calls the kernel, so host tests compile it too. Times are nanoseconds on a
//! monotonic clock.

mod burst;
mod counter;
mod denial;
mod grant;
mod queues;
mod request;
mod retry;
mod rows;
mod state;

pub use burst::Burst;
pub use counter::Counter;
pub use denial::{Amount, Denial, Denied};
pub use grant::Grant;
pub use queues::{
    Arrival, Count, Destination, ReceiveQueue, Refusal, SendQueue, Setback, NO_RESOURCES,
};
pub use request::{
    Atomic, Datagram, Flaw, Flush, Local, Operation, Payload, Remote, Request, SendLimits,
    MAX_MESSAGE, SMALL_REQUEST,
};
pub use retry::{rnr_delay, Retries};
pub use rows::Rows;
pub use state::{Allowed, Queue};
