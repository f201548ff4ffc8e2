// SPDX-License-Identifier: GPL-2.0

//! The headers of the packets in the middle of a long message.

use super::{byte_and_u24, Body, Header, Position, BASE_HEADER};

/// The headers of a row of packets that neither start nor end their message, and ask for no
/// acknowledgement. They are a base header alone, and differ only in their PSNs.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Middles {
    start: [u8; 8],
    psn: u32,
}

impl Middles {
    /// The row that `first` starts, if it is such a packet.
    #[inline(always)]
    pub(crate) fn starting_with(first: &Header) -> Option<Self> {
        let (Body::Send(Position::MIDDLE, _)
        | Body::Write(Position::MIDDLE, ..)
        | Body::ReadResponse(Position::MIDDLE, _)) = first.body
        else {
            return None;
        };
        (!first.ack_request).then(|| Self::of(*first))?
    }

    #[inline(never)]
    fn of(first: Header) -> Option<Self> {
        let mut bytes = [0; BASE_HEADER];
        (first.len() == BASE_HEADER).then(|| first.write(&mut bytes, 0))?;
        Some(Self {
            start: *bytes.first_chunk()?,
            psn: first.psn.get(),
        })
    }

    /// The header of packet number `index`.
    #[inline(always)]
    pub(crate) fn header(&self, index: u32) -> [u8; BASE_HEADER] {
        let mut header = [0; BASE_HEADER];
        header[..8].copy_from_slice(&self.start);
        header[8..].copy_from_slice(&byte_and_u24(0, self.psn.wrapping_add(index)));
        header
    }
}
