// SPDX-License-Identifier: GPL-2.0

//! UC and UD, which send each packet once and expect no answer.

use super::{
    inbound::Inbound,
    outbound::{Mtu, Segment},
    packet::{Body, Header},
    Psn, Wire,
};
use core::ffi::CStr;
use ferrule_core::engine::{
    Counter, Operation, ReceiveQueue, Refusal, Request, Rows, SendQueue, Setback,
};
use ferrule_kapi::abi::{QpAttributes, Qpn, SendFlags, Status};

/// Sends the requests of a UC or UD QP.
pub(crate) struct UnreliableRequester {
    qpn: Qpn,
    peer: Qpn,
    mtu: Mtu,
    next: u64,
    /// The oldest request and how many of its packets have gone, if the wire cut it short.
    unfinished: Option<(Request, u32)>,
}

impl UnreliableRequester {
    pub(crate) fn new(qpn: Qpn, attributes: &QpAttributes) -> Self {
        Self {
            qpn,
            peer: attributes.peer,
            mtu: Mtu::new(attributes.mtu),
            next: Psn::first_sequence(attributes.send_psn),
            unfinished: None,
        }
    }

    pub(crate) fn describe(&self, put: &mut dyn FnMut(&CStr, u32)) {
        put(c"next_psn", Psn::of(self.next).get());
    }

    /// Sends until the queue is empty or the wire is full.
    pub(crate) fn poll(&mut self, queue: &mut impl SendQueue, wire: &mut impl Wire) {
        // Nobody would tell us if the peer dropped any other form.
        wire.send_plainly();
        loop {
            let (request, sent) = match self.unfinished.take() {
                Some(unfinished) => unfinished,
                None => match queue.request(0) {
                    Some(Ok(request)) => (request, 0),
                    Some(Err(status)) => return queue.fail(status),
                    None => return,
                },
            };
            match self.send(&request, sent, queue, wire) {
                Ok(true) => queue.complete(request.length),
                Ok(false) => return,
                Err(status) => return queue.fail(status),
            }
        }
    }

    /// Sends `request` from packet `index` on, and says whether all of it has gone.
    fn send(
        &mut self,
        request: &Request,
        mut index: u32,
        queue: &mut impl SendQueue,
        wire: &mut impl Wire,
    ) -> Result<bool, Status> {
        match request.operation {
            Operation::Local(operation) => queue.execute(&operation).map(|()| true),
            Operation::Datagram(datagram, trailer) => {
                let to = queue.resolve(&datagram)?;
                if !to.path.local {
                    // An error ends the connection manager's retries, which would hold up removal.
                    if !wire.aim(&to.path) {
                        return Err(Status::General);
                    }
                    let body = Body::Datagram {
                        qkey: to.qkey,
                        source: self.qpn,
                        trailer,
                    };
                    let mut header = Header::new(to.qpn, self.next, body);
                    header.solicited = request.flags.contains(SendFlags::SOLICITED);
                    let fill = |data: &mut [u8]| queue.gather(0, request, 0, data);
                    if !wire
                        .send_with(&header, request.length, fill)
                        .or_else(Setback::or_wait)?
                    {
                        return Ok(false);
                    }
                    self.next += 1;
                }
                queue
                    .deliver_locally(request, &to)
                    .map_or_else(Setback::or_wait, |()| Ok(true))
            }
            _ => loop {
                let mut segment = Segment::of(request, index, self.mtu, self.peer, self.next)
                    .ok_or(Status::LocalOperation)?;
                segment.header.unreliable = true;
                let sent = segment.send((0, request), u32::MAX, queue, wire)?;
                if sent == 0 {
                    self.unfinished = Some((*request, index));
                    return Ok(false);
                }
                self.next += u64::from(sent);
                index += sent;
                if segment.last {
                    return Ok(true);
                }
            },
        }
    }
}

/// Receives the messages of a UC QP, and drops those with a packet missing.
pub(crate) struct UnreliableResponder {
    mtu: Mtu,
    expected: Psn,
    inbound: Inbound,
}

impl UnreliableResponder {
    pub(crate) fn new(attributes: &QpAttributes) -> Self {
        Self {
            mtu: Mtu::new(attributes.mtu),
            expected: Psn::of(attributes.receive_psn.into()),
            inbound: Inbound::Idle,
        }
    }

    pub(crate) fn describe(&self, put: &mut dyn FnMut(&CStr, u32)) {
        put(c"expected_psn", self.expected.get());
    }

    /// Takes a row of middle packets that starts with `first`. `false` if they must come singly.
    pub(crate) fn handle_rows(
        &mut self,
        first: &Header,
        packets: &[u8],
        rows: Rows,
        queue: &mut impl ReceiveQueue,
    ) -> bool {
        let taken = first.psn == self.expected
            && self
                .inbound
                .accept_rows(first, packets, rows, self.mtu, queue)
                .is_some();
        if taken {
            self.expected = Psn::of(u64::from(first.psn.get() + rows.count));
        }
        taken
    }

    /// `false` if the packet has to wait, and then comes again before any other.
    pub(crate) fn handle(
        &mut self,
        header: &Header,
        data: &[u8],
        queue: &mut impl ReceiveQueue,
    ) -> bool {
        let (Body::Send(position, _) | Body::Write(position, ..)) = header.body else {
            queue.count(Counter::Malformed);
            return true;
        };
        if header.psn != self.expected {
            queue.count(Counter::OutOfSequenceRequest);
        }
        if header.psn != self.expected || position.first {
            self.inbound = Inbound::Idle;
        }
        self.expected = header.psn;
        if self.inbound == Inbound::Idle && !position.first {
            queue.count(Counter::BrokenMessage);
        } else if let Err(refusal) = self.inbound.accept(header, data, self.mtu, queue) {
            if refusal == Refusal::Pending {
                return false;
            }
            self.inbound = Inbound::Idle;
            queue.refuse(refusal);
        }
        self.expected = Psn::of(u64::from(header.psn.get()) + 1);
        true
    }
}
