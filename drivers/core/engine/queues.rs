// SPDX-License-Identifier: GPL-2.0

//! The two halves of a QP, as a transport sees them.
//!
//! The core decides what a request does, and these traits are how a transport asks for it. The
//! transport only decides when.

use super::{Atomic, Counter, Datagram, Flush, Local, Remote, Request, Rows};
use ferrule_kapi::abi::{Access, Path, Qpn, Status, Trailer};

/// Adds to the port's counters.
pub trait Count {
    /// Adds `amount` to `counter`.
    fn add(&self, counter: Counter, amount: u64);

    /// Adds one to `counter`.
    #[inline]
    fn count(&self, counter: Counter) {
        self.add(counter, 1);
    }
}

impl<C: Count> Count for &C {
    #[inline]
    fn add(&self, counter: Counter, amount: u64) {
        C::add(self, counter, amount);
    }
}

/// Where a datagram goes, once its address handle has been looked up.
#[derive(Clone, Copy, Debug)]
pub struct Destination {
    /// The way there.
    pub path: Path,
    /// The receiving QP.
    pub qpn: Qpn,
    /// The Q_Key to send.
    pub qkey: u32,
}

/// Why a request's own buffers could not be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Setback {
    /// A page is being faulted in. The core runs the transport again, to do the same once more.
    Pending,
    /// The request must fail.
    Failed(Status),
}

impl Setback {
    /// Takes a wait as "not done", and leaves only a failure as an error.
    #[inline]
    pub fn or_wait(self) -> Result<bool, Status> {
        match self {
            Self::Pending => Ok(false),
            Self::Failed(status) => Err(status),
        }
    }
}

impl From<Status> for Setback {
    #[inline]
    fn from(status: Status) -> Self {
        Self::Failed(status)
    }
}

/// A send queue. A `position` counts from the oldest request that has not completed.
///
/// A user can rewrite a request at any time, so two calls may disagree about it. After
/// [`fail`](Self::fail) the queue looks empty, and the core flushes it.
pub trait SendQueue: Count {
    /// The request at `position`, or the status that it must fail with. `None` if there is none
    /// to start now; the core runs the transport again when there is.
    fn request(&mut self, position: u32) -> Option<Result<Request, Status>>;

    /// Whether `request`, at `position`, can share an acknowledgement with one posted behind it:
    /// it makes no completion, or that one is small.
    fn is_in_no_hurry(&mut self, _position: u32, _request: &Request) -> bool {
        false
    }

    /// Fills `buffer` with the bytes of `request` from `offset` on.
    fn gather(
        &mut self,
        position: u32,
        request: &Request,
        offset: u32,
        buffer: &mut [u8],
    ) -> Result<(), Setback>;

    /// Stores the result of a read or an atomic, from `offset` on.
    fn scatter(&mut self, position: u32, offset: u32, data: &[u8]) -> Result<(), Setback>;

    /// [`gather`](Self::gather) for the `rows` of `packets`.
    fn gather_rows(
        &mut self,
        position: u32,
        request: &Request,
        offset: u32,
        packets: &mut [u8],
        rows: Rows,
    ) -> Result<(), Setback> {
        rows.each().try_for_each(|(done, row)| {
            self.gather(position, request, offset + done, &mut packets[row])
        })
    }

    /// [`scatter`](Self::scatter) for the `rows` of `packets`.
    fn scatter_rows(
        &mut self,
        position: u32,
        offset: u32,
        packets: &[u8],
        rows: Rows,
    ) -> Result<(), Setback> {
        rows.each()
            .try_for_each(|(done, row)| self.scatter(position, offset + done, &packets[row]))
    }

    /// Carries out an operation that sends nothing. Call it once for each.
    fn execute(&mut self, operation: &Local) -> Result<(), Status>;

    /// Looks up where a datagram goes.
    fn resolve(&mut self, datagram: &Datagram) -> Result<Destination, Status>;

    /// Gives the oldest request, a datagram, to the QPs of this device that it is meant for.
    fn deliver_locally(&mut self, request: &Request, to: &Destination) -> Result<(), Setback>;

    /// Completes the oldest request, which moved `length` bytes.
    fn complete(&mut self, length: u32);

    /// Completes the oldest request with an error, and stops the queue.
    fn fail(&mut self, status: Status);
}

/// The cause, for [`ReceiveQueue::invalid`], when a QP may have no read or atomic outstanding.
pub const NO_RESOURCES: &str = "needs a response of its own, but max_dest_rd_atomic is 0";

/// Why the responder does not carry out a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// No receive is posted. Nothing has changed, and the request may come again.
    NotReady,
    /// It waits for a page fault or a long flush. The core runs the transport again, which must
    /// then offer the same before anything else.
    Pending,
    /// The request makes no sense, or the QP does not allow its kind.
    Invalid,
    /// Its key or range is wrong.
    Access,
    /// The message is longer than the receive.
    TooLong,
    /// The receive names memory that it may not write.
    BadReceive,
}

impl Refusal {
    /// The status of the refused request on a reliable QP, if it is not tried again.
    pub fn status(self) -> Status {
        match self {
            Self::NotReady | Self::Pending => Status::RnrRetriesExceeded,
            Self::Invalid | Self::TooLong => Status::RemoteInvalidRequest,
            Self::Access => Status::RemoteAccess,
            Self::BadReceive => Status::RemoteOperation,
        }
    }
}

/// A whole message that takes a receive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Arrival {
    /// Its length.
    pub length: u32,
    /// What came with it.
    pub trailer: Trailer,
    /// Whether its sender asks for an event.
    pub solicited: bool,
    /// Whether it was a write, whose bytes did not go into the receive.
    pub written: bool,
}

/// A receive queue, and the memory that a peer may reach through its QP.
pub trait ReceiveQueue: Count {
    /// Takes the next receive, unless one is held already.
    fn take_receive(&mut self) -> Result<(), Refusal>;

    /// Stores `data` in the held receive, from `offset` on.
    fn place(&mut self, offset: u32, data: &[u8]) -> Result<(), Refusal>;

    /// Completes the held receive.
    fn finish(&mut self, arrival: Arrival) -> Result<(), Refusal>;

    /// Checks that the peer may have `access` to `length` bytes at `target`, and is about to.
    fn check(&mut self, target: Remote, length: u32, access: Access) -> Result<(), Refusal>;

    /// Writes `data` at `target`. If it is the `last` of its message, its end is stored last.
    fn write(&mut self, target: Remote, data: &[u8], last: bool) -> Result<(), Refusal>;

    /// Fills `buffer` from `source`.
    fn read(&mut self, source: Remote, buffer: &mut [u8]) -> Result<(), Refusal>;

    /// [`place`](Self::place) for the `rows` of `packets`.
    fn place_rows(&mut self, offset: u32, packets: &[u8], rows: Rows) -> Result<(), Refusal> {
        rows.each()
            .try_for_each(|(done, row)| self.place(offset + done, &packets[row]))
    }

    /// [`write`](Self::write) for the `rows` of `packets`, which do not end their message.
    fn write_rows(&mut self, target: Remote, packets: &[u8], rows: Rows) -> Result<(), Refusal> {
        rows.each()
            .try_for_each(|(done, row)| self.write(target.advance(done), &packets[row], false))
    }

    /// [`read`](Self::read) for the `rows` of `packets`.
    fn read_rows(&mut self, source: Remote, packets: &mut [u8], rows: Rows) -> Result<(), Refusal> {
        rows.each()
            .try_for_each(|(done, row)| self.read(source.advance(done), &mut packets[row]))
    }

    /// Applies `atomic` at `target`, and returns what was there.
    fn atomic(&mut self, target: Remote, atomic: Atomic) -> Result<u64, Refusal>;

    /// Stores eight bytes at `target` at once.
    fn atomic_write(&mut self, target: Remote, data: [u8; 8]) -> Result<(), Refusal>;

    /// Makes earlier writes to `length` bytes at `target` visible.
    fn flush(&mut self, target: Remote, length: u32, flush: Flush) -> Result<(), Refusal>;

    /// Says, in words about "a request", why the transport finds it invalid.
    fn invalid(&self, cause: &str) -> Refusal;

    /// Ends a message that was refused for good. That fails a reliable QP. An unreliable one
    /// only fails if its own receive is at fault.
    fn refuse(&mut self, refusal: Refusal);
}
