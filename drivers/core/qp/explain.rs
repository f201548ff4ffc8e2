// SPDX-License-Identifier: GPL-2.0

//! Works out, after the fact, why a request has failed. The data path only knows that it has.

use super::{Qp, Receiving, Sending};
use crate::{
    engine::{Amount, Denied, Operation, Payload, Remote, Request},
    log::{Gravity, Incident},
};
use core::fmt::{Arguments, Display, Formatter, Result as Written};
use ferrule_kapi::abi::{Access, Opcode, QpType, Status};

impl Qp {
    pub(crate) fn incident(&self, cause: Arguments<'_>) -> Incident {
        Incident {
            qp: Some(self.number),
            owner: Some(*self.owner.identity()),
            peer: *self.peer.lock(),
            ..Incident::new(self.device.ib.name(), cause)
        }
    }

    /// Tells `ferrule why` of something that has happened to the QP.
    #[cold]
    #[inline(never)]
    pub(crate) fn record(&self, gravity: Gravity, cause: Arguments<'_>) {
        self.device.log.add(gravity, self.incident(cause));
    }

    /// The same for an error completion, of the request with the ID `request`.
    fn record_error(&self, status: Status, request: Option<u64>, cause: Arguments<'_>) {
        let incident = Incident {
            status: Some(status),
            // A kernel consumer's ID is a pointer.
            request: request.filter(|_| self.owner.is_user()),
            ..self.incident(cause)
        };
        self.device.log.add(Gravity::Failure, incident);
    }
}

/// A request by its opcode, and by its length if it has one.
struct Named(Option<Opcode>, Option<u32>);

impl Display for Named {
    fn fmt(&self, out: &mut Formatter<'_>) -> Written {
        use Opcode::*;
        out.write_str(match self.0 {
            None => "a request",
            Some(Send | SendWithImmediate | SendWithInvalidate) => "SEND",
            Some(Write | WriteWithImmediate) => "WRITE",
            Some(Read | ReadWithInvalidate) => "READ",
            Some(CompareSwap) => "CMP_AND_SWP",
            Some(FetchAdd) => "FETCH_AND_ADD",
            Some(AtomicWrite) => "ATOMIC_WRITE",
            Some(Flush) => "FLUSH",
            Some(Invalidate) => return out.write_str("LOCAL_INV"),
            Some(Bind) => return out.write_str("BIND_MW"),
            Some(Register) => return out.write_str("REG_MR"),
        })?;
        let length = self.1.map(Amount::bytes);
        length.map_or(Ok(()), |length| write!(out, " of {length}"))
    }
}

fn tries(retries: u8) -> Amount {
    Amount(u64::from(retries) + 1, "try", "tries")
}

impl Sending<'_> {
    /// Records why the oldest request ends with `status`.
    #[cold]
    #[inline(never)]
    pub(super) fn explain(&mut self, status: Status) {
        let known = self.sends.cause.take().filter(|known| known.0 == status);
        let Some(entry) = self.sends.queue.entry(0, self.rcu) else {
            return;
        };
        let (head, parsed) = (entry.send().head, self.parse(&entry));
        let what = Named(
            Opcode::from_raw(head.opcode),
            parsed.ok().map(|request| request.length),
        );
        let (qp, attributes) = (self.qp, &self.sends.attributes);
        let record = |cause: Arguments<'_>| qp.record_error(status, Some(head.wr_id), cause);
        let request = match (known, parsed) {
            (Some((_, cause)), _) => return record(format_args!("{what} {cause}")),
            (None, Err(flaw)) => return record(format_args!("{what} {flaw}")),
            (None, Ok(request)) => request,
        };
        let cause = match status {
            Status::RnrRetriesExceeded => {
                let tries = tries(attributes.rnr_retry);
                return record(format_args!(
                    "{what}: no receive was posted; RNR retries ran out after {tries}"
                ));
            }
            Status::RetriesExceeded => {
                let (peer, address) = (attributes.peer.get(), attributes.path.destination.ip());
                let tries = tries(attributes.retry_count);
                return record(format_args!(
                    "{what}: QP {peer} at {address} did not answer; retries ran out after {tries}"
                ));
            }
            Status::LocalProtection => {
                let (count, access) = buffers_of(&request);
                let buffers = entry.buffers(count);
                match self.memory.first_denied(buffers, qp.domain, access) {
                    Some((index, denied)) => {
                        return record(format_args!("{what}: SGE {index} {denied}"))
                    }
                    None => "had a key that was not valid when it was used",
                }
            }
            Status::RemoteAccess => "was refused by the peer, for its rkey or its range",
            Status::RemoteInvalidRequest => "was refused by the peer as an invalid request",
            Status::RemoteOperation => "was refused by the peer, whose receive is at fault",
            Status::BadResponse => "got a response of the wrong kind or length",
            Status::General => "could not be sent: the device has lost its netdev",
            _ => "was rewritten in its queue after it had started",
        };
        record(format_args!("{what} {cause}"));
    }
}

/// The number of a request's SGEs, and what it does with them.
fn buffers_of(request: &Request) -> (u32, Access) {
    match (request.payload, request.operation) {
        (Payload::Inline, _) => (0, Access::default()),
        (Payload::Buffers(count), Operation::Read(_) | Operation::Atomic(..)) => {
            (count, Access::LOCAL_WRITE)
        }
        (Payload::Buffers(count), _) => (count, Access::default()),
    }
}

impl Receiving<'_> {
    /// Records why a request of the peer is refused. Only on RC is that the end of the QP.
    #[cold]
    #[inline(never)]
    pub(super) fn record_refusal(&self, cause: Arguments<'_>) {
        match self.qp.qp_type {
            _ if self.failed => {}
            QpType::Rc => self.qp.record(Gravity::Failure, cause),
            _ => self
                .qp
                .record(Gravity::Note, format_args!("{cause}, and was dropped")),
        }
    }

    /// Records why the peer may not have `access` to `length` bytes at `target`.
    #[cold]
    #[inline(never)]
    pub(super) fn explain_access(&mut self, target: Remote, length: u32, access: Access) {
        let (what, right) = match access {
            Access::REMOTE_WRITE => ("WRITE", "REMOTE_WRITE"),
            Access::REMOTE_READ => ("READ", "REMOTE_READ"),
            Access::REMOTE_ATOMIC => ("an atomic", "REMOTE_ATOMIC"),
            _ => ("FLUSH", "that kind of flush"),
        };
        let (qp, bytes) = (self.qp, Amount::bytes(length));
        if !self.attributes().access.contains(access) {
            return self.record_refusal(format_args!(
                "{what} of {bytes} came to a QP whose access flags lack {right}"
            ));
        }
        let peer_of = Some(qp.number);
        let denial = self
            .memory
            .denial(target, length, access, qp.domain, peer_of);
        match denial.map(|denial| Denied(denial, "rkey", target.key)) {
            Some(denied) => self.record_refusal(format_args!("{what} of {bytes} {denied}")),
            None => self.record_refusal(format_args!("{what} of {bytes} used a changing key")),
        }
    }

    /// Records why the held receive ends with `status`.
    #[cold]
    #[inline(never)]
    pub(super) fn explain_receive(&mut self, status: Status) {
        let (qp, taken) = (self.qp, &self.receives.taken);
        let record = |cause: Arguments<'_>| qp.record_error(status, taken.user_id(), cause);
        let Some(buffers) = taken.buffers(self.rcu) else {
            return record(format_args!(
                "a receive has more SGEs than its queue allows"
            ));
        };
        if status == Status::LocalLength {
            let room = Amount::bytes(buffers.total_length());
            let header = match qp.qp_type.is_datagram() {
                true => ", of which 40 are for the GRH",
                false => "",
            };
            return record(format_args!(
                "a message is longer than its receive, which holds {room}{header}"
            ));
        }
        let (domain, access) = (qp.receive_domain(), Access::LOCAL_WRITE);
        match self.memory.first_denied(buffers, domain, access) {
            Some((index, denied)) => record(format_args!("SGE {index} of a receive {denied}")),
            None => record(format_args!("a receive used a changing key")),
        }
    }
}
