// SPDX-License-Identifier: GPL-2.0

//! Checks the packets of a train, and leads them to their QPs.

use crate::{
    connection::{RoceRequester, RoceResponder},
    transport::{
        envelope::Envelope,
        icrc::{Icrc, ICRC},
        packet::{Body, Handler, Header, Middles, BASE_HEADER},
    },
};
use ferrule_core::{
    engine::{Count, Counter, Rows},
    Device, Received,
};
use ferrule_kapi::{
    abi::Path,
    net::{Incoming, Segments},
    trace,
};
use kernel::sync::rcu;

/// The most packets in a train that the network stack makes.
const MAX_TRAIN: u16 = 128;

/// The packets of one train that have yet to be handled.
pub(crate) struct Train<'a> {
    device: &'a Device,
    pub(crate) envelope: Envelope,
    segments: Segments<'a>,
    icrc: Icrc,
    /// The position of the current packet.
    index: u16,
    /// Whether the packets' IPv4 IDs rise by one. Receive offload also merges equal ones.
    ids_rise: bool,
    /// Whether its packets may yet be handled in rows.
    in_rows: bool,
    handler: Handler,
}

/// Intact packets of one QP.
#[derive(Clone, Copy)]
pub(crate) enum Arrived<'a> {
    /// One, and its data.
    Packet(&'a [u8]),
    /// A row of middle ones. If they are not taken, they come again singly.
    Rows(&'a [u8], Rows),
}

impl<'a> Train<'a> {
    #[inline(always)]
    fn advance(&mut self, count: u16) {
        self.segments.advance(count);
        self.index += count;
    }

    #[inline]
    fn is_empty(&self) -> bool {
        self.segments.is_empty() || self.index == MAX_TRAIN
    }

    /// Who handles the next packet. Nothing in it can be trusted yet.
    #[inline]
    fn next_handler(&mut self) -> Option<Handler> {
        while !self.is_empty() {
            if let Some(handler) = Handler::of(self.segments.current()) {
                return Some(handler);
            }
            self.device.count(Counter::Malformed);
            self.advance(1);
        }
        None
    }

    /// The row of intact `middles` that starts with the current packet, which is intact.
    #[inline(never)]
    fn row(&self, middles: Middles, stride: usize) -> (&'a [u8], Rows) {
        let packets = self.segments.contiguous();
        let first_id = self.envelope.id().wrapping_add(self.index);
        let rest = packets
            .chunks_exact(stride)
            .zip(0..MAX_TRAIN - self.index)
            .skip(1);
        let rest = rest.take_while(|(whole, index)| {
            whole
                .split_last_chunk::<ICRC>()
                .is_some_and(|(packet, icrc)| {
                    packet.first_chunk() == Some(&middles.header((*index).into()))
                        && self.icrc.of(packet, first_id.wrapping_add(*index)) == *icrc
                })
        });
        let rows = Rows {
            count: 1 + rest.count() as u32,
            width: (stride - BASE_HEADER - ICRC) as u32,
            start: BASE_HEADER,
            stride,
        };
        (packets, rows)
    }

    /// Passes `handle` the intact packets, as long as they are for the same handler.
    ///
    /// `counters` is what `handle` gets too, and what the packets count in. `handle` says whether
    /// it has taken a row.
    #[inline(always)]
    pub(crate) fn drain<C: Count>(
        &mut self,
        counters: &mut C,
        mut handle: impl FnMut(&Header, Arrived<'_>, &mut C) -> bool,
    ) {
        let (mut packets, mut bytes) = (0, 0);
        while !self.is_empty() {
            let behind = self.segments.contiguous().len();
            let whole = self.segments.current();
            let ours = Handler::of(whole) == Some(self.handler);
            let Some((packet, icrc)) = whole.split_last_chunk::<ICRC>().filter(|_| ours) else {
                break;
            };
            let id = |rise| {
                self.envelope
                    .id()
                    .wrapping_add(if rise { self.index } else { 0 })
            };
            let mut intact = self.icrc.of(packet, id(self.ids_rise)) == *icrc;
            if !intact && self.index == 1 && self.envelope.is_ipv4() {
                intact = self.icrc.of(packet, id(false)) == *icrc;
                self.ids_rise = !intact;
            }
            let (size, mut count) = (whole.len(), 1);
            match Header::parse(packet) {
                None => self.device.count(Header::flaw(packet)),
                Some(_) if !intact => self.device.count(Counter::BadChecksum),
                Some((header, _)) if self.device.loses_packet(header.destination) => {}
                Some((header, data)) => {
                    let unpadded = data.len() + BASE_HEADER + ICRC == size;
                    let worthwhile =
                        self.in_rows && self.ids_rise && unpadded && behind >= 2 * size;
                    if let Some(middles) = worthwhile
                        .then(|| Middles::starting_with(&header))
                        .flatten()
                    {
                        let (row, rows) = self.row(middles, size);
                        self.in_rows = handle(&header, Arrived::Rows(row, rows), counters);
                        if !self.in_rows {
                            continue;
                        }
                        count = rows.count as u16;
                        let sealed = row.chunks_exact(size).take(count.into());
                        trace::packets_received(
                            self.device.ib(),
                            sealed.map(|it| &it[..size - ICRC]),
                        );
                    } else {
                        trace::packets_received(self.device.ib(), [packet]);
                        handle(&header, Arrived::Packet(data), counters);
                    }
                    packets += u64::from(count);
                    bytes += u64::from(count) * size as u64;
                }
            }
            self.advance(count);
        }
        counters.add(Counter::ReceivedPackets, packets);
        counters.add(Counter::ReceivedBytes, bytes);
    }

    /// Drops the packets for the current handler, and returns their number.
    #[inline(never)]
    pub(crate) fn discard(&mut self) -> u64 {
        let mut packets = 0;
        self.in_rows = false;
        self.drain(&mut { self.device }, |_, _, _| {
            packets += 1;
            true
        });
        packets
    }

    #[inline(never)]
    fn deliver_datagrams(&mut self, vlan: Option<u16>, rcu: &rcu::Guard) {
        let device = self.device;
        let path = Path {
            vlan,
            ..self.envelope.path()
        };
        if path.source.is_ipv4() != self.envelope.is_ipv4()
            || path.destination.is_ipv4() != self.envelope.is_ipv4()
        {
            return device.add(Counter::WrongSource, self.discard());
        }
        self.drain(&mut { device }, |header, arrived, _| {
            if let (
                Body::Datagram {
                    qkey,
                    source,
                    trailer,
                },
                Arrived::Packet(data),
            ) = (header.body, arrived)
            {
                let datagram = Received {
                    path,
                    source,
                    destination: header.destination,
                    qkey,
                    length: data.len() as u32,
                    trailer,
                    solicited: header.solicited,
                };
                device.receive_datagram(&datagram, data, rcu);
            }
            true
        });
    }
}

/// Handles a packet or a train, in softirq. It locks each QP once for all its packets in a row.
pub(crate) fn receive(device: &Device, packets: &Incoming<'_>, spare: &mut [u8], rcu: &rcu::Guard) {
    // The core has given the device's own members their copies.
    if packets.is_own_multicast() {
        return;
    }
    let mut segments = packets.segments(spare);
    let Some(envelope) =
        Envelope::parse(packets.headers()).filter(|_| segments.current().len() >= BASE_HEADER)
    else {
        return device.count(Counter::Malformed);
    };
    let mut train = Train {
        device,
        envelope,
        segments,
        icrc: Icrc::new(&envelope),
        index: 0,
        ids_rise: true,
        in_rows: !device.has_faults(),
        handler: Handler::Datagram,
    };
    while let Some(handler) = train.next_handler() {
        train.handler = handler;
        let found = match handler {
            Handler::Requester(qpn) => {
                device.with_requester(qpn, rcu, |requester: &mut RoceRequester, queue| {
                    requester.receive(&mut train, queue)
                })
            }
            Handler::Responder(qpn) => {
                device.with_responder(qpn, rcu, |responder: &mut RoceResponder, queue| {
                    responder.receive(&mut train, queue)
                })
            }
            Handler::Datagram => {
                train.deliver_datagrams(packets.netdev().vlan(), rcu);
                continue;
            }
        };
        if let (None, Handler::Requester(qpn) | Handler::Responder(qpn)) = (found, handler) {
            match train.discard() {
                0 => {}
                packets => device.missed(qpn, &envelope.path(), packets, rcu),
            }
        }
    }
}
