// SPDX-License-Identifier: GPL-2.0

//! Puts a SEND or WRITE together from its packets, for RC and UC alike.

use super::{
    outbound::Mtu,
    packet::{Body, Header, Position, Range},
};
use ferrule_core::engine::{Arrival, ReceiveQueue, Refusal, Rows, MAX_MESSAGE};
use ferrule_kapi::abi::{Access, Trailer};

pub(super) const INTERRUPTION: &str = "comes in the middle of another message";
pub(super) const TOO_LONG: &str = "is longer than 2 GiB";

/// The message that is arriving.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Inbound {
    #[default]
    Idle,
    Send {
        received: u32,
    },
    Write {
        range: Range,
        received: u32,
    },
}

impl Inbound {
    /// Takes a row of middle packets, if all is well with them. [`Inbound::accept`] does the rest.
    pub(super) fn accept_rows(
        &mut self,
        first: &Header,
        packets: &[u8],
        rows: Rows,
        mtu: Mtu,
        queue: &mut impl ReceiveQueue,
    ) -> Option<()> {
        let (received, range) = match (first.body, self) {
            (Body::Send(..), Self::Send { received }) => (received, None),
            (Body::Write(..), Self::Write { range, received }) => (received, Some(*range)),
            _ => return None,
        };
        let end = *received + rows.length();
        if rows.width != mtu.bytes() || end >= range.map_or(MAX_MESSAGE, |range| range.length) {
            return None;
        }
        match range {
            None => queue
                .take_receive()
                .and_then(|()| queue.place_rows(*received, packets, rows)),
            Some(range) => queue.write_rows(range.start.advance(*received), packets, rows),
        }
        .ok()?;
        *received = end;
        Some(())
    }

    /// Takes the next packet. After a refusal the message stands where it stood.
    #[inline(always)]
    pub(super) fn accept(
        &mut self,
        header: &Header,
        data: &[u8],
        mtu: Mtu,
        queue: &mut impl ReceiveQueue,
    ) -> Result<(), Refusal> {
        let (position, trailer, range, offset) = match (header.body, *self) {
            (Body::Send(at, trailer), Self::Idle) if at.first => (at, trailer, None, 0),
            (Body::Send(at, trailer), Self::Send { received }) if !at.first => {
                (at, trailer, None, received)
            }
            (Body::Write(at, range, trailer), Self::Idle) if at.first => {
                (at, trailer, Some(range), 0)
            }
            (Body::Write(at, _, trailer), Self::Write { range, received }) if !at.first => {
                (at, trailer, Some(range), received)
            }
            (Body::Send(..) | Body::Write(..), Self::Idle) => {
                return Err(queue.invalid("continues a message that has not begun"))
            }
            _ => return Err(queue.invalid(INTERRUPTION)),
        };
        let Position { first, last } = position;
        let full = mtu.bytes() as usize;
        if data.len() > full || (!last && data.len() != full) {
            return Err(queue.invalid("has a packet that does not suit the path MTU"));
        }
        let received = offset + data.len() as u32;
        if received > MAX_MESSAGE {
            return Err(queue.invalid(TOO_LONG));
        }
        let takes_receive = range.is_none() || trailer != Trailer::None;
        match range {
            None => {
                queue.take_receive()?;
                queue.place(offset, data)?;
            }
            Some(range) => {
                if received > range.length || last != (received == range.length) {
                    return Err(
                        queue.invalid("is a WRITE whose data is not of the length that it gave")
                    );
                }
                // A write that ends out of bounds must not touch the part that is inside.
                if first && !last {
                    queue.check(range.start, range.length, Access::REMOTE_WRITE)?;
                }
                if takes_receive {
                    queue.take_receive()?;
                }
                queue.write(range.start.advance(offset), data, last)?;
            }
        }
        if last && takes_receive {
            queue.finish(Arrival {
                length: received,
                trailer,
                solicited: header.solicited,
                written: range.is_some(),
            })?;
        }
        *self = match range {
            _ if last => Self::Idle,
            None => Self::Send { received },
            Some(range) => Self::Write { range, received },
        };
        Ok(())
    }
}
