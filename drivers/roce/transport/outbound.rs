// SPDX-License-Identifier: GPL-2.0

//! Cuts a SEND or WRITE into packets, for RC and UC alike.

use super::{
    packet::{Body, Header, Middles, Position, Range},
    Wire,
};
use ferrule_core::engine::{Operation, Request, SendQueue, Setback};
use ferrule_kapi::abi::{Qpn, SendFlags, Status, Trailer};

/// A path MTU.
#[derive(Clone, Copy, Debug)]
pub(super) struct Mtu {
    shift: u32,
}

impl Mtu {
    pub(super) fn new(bytes: u32) -> Self {
        let shift = bytes.clamp(256, 4096).ilog2();
        Self { shift }
    }

    #[inline]
    pub(super) fn bytes(self) -> u32 {
        1 << self.shift
    }

    /// The number of packets in a message of `length` bytes.
    #[inline]
    pub(super) fn packets(self, length: u32) -> u32 {
        (length.saturating_sub(1) >> self.shift) + 1
    }

    /// The offset and length of `count` packets of such a message, from number `index` on.
    #[inline]
    pub(super) fn cut(self, length: u32, index: u32, count: u32) -> (u32, u32) {
        let bytes = |packets: u32| (u64::from(packets) << self.shift).min(length.into()) as u32;
        let offset = bytes(index);
        (offset, bytes(count).min(length - offset))
    }
}

/// One packet of a message.
pub(super) struct Segment {
    pub(super) header: Header,
    pub(super) offset: u32,
    pub(super) length: u32,
    pub(super) last: bool,
}

impl Segment {
    /// Packet number `index` of `request`, if that is a SEND or a WRITE.
    #[inline(always)]
    pub(super) fn of(
        request: &Request,
        index: u32,
        mtu: Mtu,
        peer: Qpn,
        sequence: u64,
    ) -> Option<Self> {
        let (offset, length) = mtu.cut(request.length, index, 1);
        let last = offset + length == request.length;
        let position = Position {
            first: index == 0,
            last,
        };
        let at_end = |trailer| if last { trailer } else { Trailer::None };
        let (body, takes_receive) = match request.operation {
            Operation::Send(trailer) => (Body::Send(position, at_end(trailer)), true),
            Operation::Write(start, trailer) => {
                let length = request.length;
                let body = Body::Write(position, Range { start, length }, at_end(trailer));
                (body, trailer != Trailer::None)
            }
            _ => return None,
        };
        let mut header = Header::new(peer, sequence, body);
        header.solicited = last && takes_receive && request.flags.contains(SendFlags::SOLICITED);
        Some(Self {
            header,
            offset,
            length,
            last,
        })
    }

    /// Sends it, and in the middle of a message those that follow, up to `most` in all.
    ///
    /// Returns how many have gone. `position` is that of `request` in `queue`.
    #[inline(always)]
    pub(super) fn send(
        &self,
        (position, request): (u32, &Request),
        most: u32,
        queue: &mut impl SendQueue,
        wire: &mut impl Wire,
    ) -> Result<u32, Status> {
        let sent = match Middles::starting_with(&self.header) {
            Some(middles) => {
                let before_last = (request.length - self.offset - 1) / self.length;
                wire.send_middles(
                    middles,
                    (most.min(before_last), self.length),
                    |packets, rows| {
                        queue.gather_rows(position, request, self.offset, packets, rows)
                    },
                )
            }
            None => wire
                .send_with(
                    &self.header,
                    self.length,
                    #[inline(always)]
                    |data| queue.gather(position, request, self.offset, data),
                )
                .map(u32::from),
        };
        sent.or_else(|setback| Setback::or_wait(setback).map(u32::from))
    }
}
