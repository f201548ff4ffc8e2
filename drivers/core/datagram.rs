// SPDX-License-Identifier: GPL-2.0

//! Hands a datagram to the QPs that it is meant for, from the wire or from this device.

use crate::{
    engine::{Arrival, Count, Counter, ReceiveQueue, Refusal},
    shelf::Parcel,
    Backlog, Device, Receiving, Wake,
};
use ferrule_kapi::{
    abi::{Origin, Path, Qpn, Trailer, IPV4_HEADER},
    ib::Span,
    library::internet_checksum,
};
use kernel::sync::rcu;

/// The room at the start of a datagram's buffer, for its global route header.
const HEADER: u32 = 40;

/// The UDP, base and datagram headers and the ICRC, which an IP length covers beside the data.
const TRANSPORT_BYTES: u32 = 8 + 12 + 8 + 4;

/// A datagram, less its data.
#[derive(Clone, Copy)]
pub struct Received {
    /// The way that it came, as its sender sees it, but with the VLAN that it arrived on.
    pub path: Path,
    /// The QP that sent it.
    pub source: Qpn,
    /// The QP that it is meant for.
    pub destination: Qpn,
    /// The key that it carries.
    pub qkey: u32,
    /// The length of its data.
    pub length: u32,
    /// Its immediate data.
    pub trailer: Trailer,
    /// Whether its sender asks for an event.
    pub solicited: bool,
}

/// Where the data of a datagram goes.
pub(crate) enum Sink<'a, 'q> {
    Receive(&'a mut Receiving<'q>),
    /// A copy, which waits until the receive can take it.
    Copy(&'a mut [u8]),
}

impl Sink<'_, '_> {
    /// Stores `data`, which is `offset` bytes into the datagram.
    #[inline]
    pub(crate) fn put(&mut self, offset: usize, data: Span<'_>) -> Result<(), Refusal> {
        match self {
            Self::Receive(queue) => queue.place_span(HEADER + offset as u32, data),
            Self::Copy(copy) => {
                let room = copy.get_mut(offset..offset + data.len());
                room.and_then(|room| data.read(room).ok())
                    .ok_or(Refusal::Invalid)
            }
        }
    }
}

/// Stores the data of a datagram, and says whether its source had it to give.
pub(crate) trait Source: FnMut(&mut Sink<'_, '_>) -> Result<bool, Refusal> {}

impl<F: FnMut(&mut Sink<'_, '_>) -> Result<bool, Refusal>> Source for F {}

fn source_of(data: &[u8]) -> impl Source + '_ {
    |sink: &mut Sink<'_, '_>| sink.put(0, data.into()).map(|()| true)
}

impl Received {
    /// The IP header that the verbs put in front of the data. IPv4's takes the last 20 bytes.
    fn header(&self) -> [u8; HEADER as usize] {
        let immediate = if self.trailer == Trailer::None { 0 } else { 4 };
        let payload = (TRANSPORT_BYTES + immediate + self.length.next_multiple_of(4)) as u16;
        let mut header = self.path.ip_header(payload);
        if self.path.destination.is_ipv4() {
            let mut ip = [0; IPV4_HEADER];
            ip.swap_with_slice(&mut header[..IPV4_HEADER]);
            let checksum = internet_checksum(&ip);
            ip[10..12].copy_from_slice(&checksum);
            header[HEADER as usize - IPV4_HEADER..].copy_from_slice(&ip);
        }
        header
    }

    /// Fills a receive, or says that the datagram has to wait.
    fn offer(&self, queue: &mut Receiving<'_>, source: &mut impl Source) -> bool {
        match self.fill(queue, source) {
            Ok(()) => {}
            Err(Refusal::Pending) => return false,
            Err(refusal) => queue.refuse(refusal),
        }
        true
    }

    fn fill(&self, queue: &mut Receiving<'_>, source: &mut impl Source) -> Result<(), Refusal> {
        queue.take_receive()?;
        queue.place(0, &self.header())?;
        if !source(&mut Sink::Receive(queue))? {
            return Ok(());
        }
        let arrival = Arrival {
            length: HEADER + self.length,
            trailer: self.trailer,
            solicited: self.solicited,
            written: false,
        };
        let origin = Origin {
            qpn: self.source,
            ipv4: self.path.destination.is_ipv4(),
            vlan: self.path.vlan,
        };
        queue.finish_from(arrival, Some(origin))
    }
}

impl Receiving<'_> {
    /// Goes on with the datagrams that have had to wait.
    #[inline]
    pub(crate) fn replay_datagrams(&mut self) {
        if !self.datagrams().is_empty() {
            let mut backlog: Backlog<Received> = core::mem::take(self.datagrams());
            backlog.replay(|datagram, data| datagram.offer(self, &mut source_of(data)));
            *self.datagrams() = backlog;
        }
    }

    fn accept_datagram(&mut self, datagram: &Received, source: &mut impl Source) {
        self.replay_datagrams();
        let (theirs, ours) = (datagram.qkey, self.attributes().qkey);
        if theirs != ours {
            self.count(Counter::WrongQkey);
            self.note(format_args!(
                "dropped a datagram with Q_Key {theirs:#x}, as its own is {ours:#x}"
            ));
        } else if !self.datagrams().is_empty() || !datagram.offer(self, source) {
            let copy = |room: &mut [u8]| source(&mut Sink::Copy(room)) == Ok(true);
            let (qp, copy) = (self.qp, Parcel::filled(datagram.length as usize, copy));
            self.datagrams().hold_parcel(*datagram, copy, qp);
        }
    }
}

impl Device {
    /// Gives a datagram from the wire to its QP, or to the members of its multicast group.
    pub fn receive_datagram(&self, datagram: &Received, data: &[u8], rcu: &rcu::Guard) {
        self.deliver(datagram, rcu, source_of(data));
    }

    pub(crate) fn deliver(
        &self,
        datagram: &Received,
        rcu: &rcu::Guard,
        mut source: impl FnMut(&mut Sink<'_, '_>) -> Result<bool, Refusal>,
    ) {
        let mut deliver_to = |qpn: Qpn| {
            let qp = self
                .qps
                .read(qpn.get(), rcu)
                .filter(|qp| qp.qp_type.is_datagram());
            let found = qp.and_then(|qp| {
                qp.with_receiving(rcu, |_, queue| {
                    queue.accept_datagram(datagram, &mut source);
                    Some(Wake::Never)
                })
            });
            if found.is_none() {
                self.missed(qpn, &datagram.path, 1, rcu);
            }
        };
        match (
            datagram.path.destination.is_multicast(),
            datagram.destination,
        ) {
            (true, Qpn::MULTICAST) => self
                .groups
                .for_each_member(datagram.path.destination, deliver_to),
            (true, _) => self.count(Counter::Malformed),
            (false, qpn) => deliver_to(qpn),
        }
    }
}
