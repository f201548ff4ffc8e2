// SPDX-License-Identifier: GPL-2.0

//! The transport headers of a packet, read from bytes and written to them.

mod middles;

pub(crate) use middles::Middles;

use super::Psn;
use ferrule_core::engine::{Atomic, Counter, Flush, Remote};
use ferrule_kapi::abi::{Key, Qpn, Status, Trailer};

/// The length of the base transport header, which every packet starts with.
pub(crate) const BASE_HEADER: usize = 12;
/// The longest packet, from the base header to the checksum.
pub(crate) const MAX_PACKET: usize = BASE_HEADER + 20 + 4096 + 4;

const DEFAULT_PKEY: u16 = 0xffff;
const FULL_MEMBER: u16 = 0x8000;
const BACKWARD_CONGESTION: u8 = 0x40;
const ACK_REQUEST: u8 = 0x80;

mod opcode {
    pub(super) const SEND: u8 = 0x00;
    pub(super) const WRITE: u8 = 0x06;
    pub(super) const READ: u8 = 0x0c;
    pub(super) const RESPONSE_FIRST: u8 = 0x0d;
    pub(super) const RESPONSE_MIDDLE: u8 = 0x0e;
    pub(super) const RESPONSE_LAST: u8 = 0x0f;
    pub(super) const RESPONSE_ONLY: u8 = 0x10;
    pub(super) const ACKNOWLEDGE: u8 = 0x11;
    pub(super) const ATOMIC_ACKNOWLEDGE: u8 = 0x12;
    pub(super) const COMPARE_SWAP: u8 = 0x13;
    pub(super) const FETCH_ADD: u8 = 0x14;
    pub(super) const SEND_LAST_INVALIDATE: u8 = 0x16;
    pub(super) const SEND_ONLY_INVALIDATE: u8 = 0x17;
    pub(super) const FLUSH: u8 = 0x1c;
    pub(super) const ATOMIC_WRITE: u8 = 0x1d;
    /// Added to a SEND or WRITE opcode on a UC QP.
    pub(super) const UNRELIABLE: u8 = 0x20;
    pub(super) const DATAGRAM: u8 = 0x64;
    pub(super) const DATAGRAM_IMMEDIATE: u8 = 0x65;
    pub(super) const CONGESTION: u8 = 0x81;
}

/// Where a packet stands in its message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Position {
    pub(crate) first: bool,
    pub(crate) last: bool,
}

impl Position {
    pub(crate) const ONLY: Self = Self {
        first: true,
        last: true,
    };

    pub(crate) const MIDDLE: Self = Self {
        first: false,
        last: false,
    };

    /// SEND and WRITE each have six opcodes in a row: first, middle, last, last with immediate
    /// data, only, and only with immediate data.
    #[inline]
    fn step(self, trailer: Trailer) -> u8 {
        let immediate = u8::from(trailer != Trailer::None);
        match (self.first, self.last) {
            (true, false) => 0,
            (false, false) => 1,
            (false, true) => 2 + immediate,
            (true, true) => 4 + immediate,
        }
    }

    #[inline]
    fn at_step(step: u8) -> Self {
        Self {
            first: step == 0 || step >= 4,
            last: step >= 2,
        }
    }
}

/// A range of the responder's memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Range {
    pub(crate) start: Remote,
    pub(crate) length: u32,
}

/// What an acknowledgement says about its PSN.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Syndrome {
    /// It and everything before it has been carried out.
    Ack,
    /// It found no receive, and may come again after the wait with this code.
    NotReady(u8),
    /// It is the one that the responder expects, but a later one came.
    SequenceError,
    /// It was refused for good.
    Refused(Status),
}

impl Syndrome {
    fn from_byte(byte: u8) -> Option<Self> {
        Some(match byte {
            0x00..=0x1f => Self::Ack,
            0x20..=0x3f => Self::NotReady(byte & 31),
            0x60 => Self::SequenceError,
            0x61 => Self::Refused(Status::RemoteInvalidRequest),
            0x62 => Self::Refused(Status::RemoteAccess),
            0x63 => Self::Refused(Status::RemoteOperation),
            _ => return None,
        })
    }

    fn to_byte(self) -> u8 {
        match self {
            // This credit count turns end-to-end flow control off.
            Self::Ack => 0x1f,
            Self::NotReady(code) => 0x20 | code & 31,
            Self::SequenceError => 0x60,
            Self::Refused(Status::RemoteInvalidRequest) => 0x61,
            Self::Refused(Status::RemoteAccess) => 0x62,
            Self::Refused(_) => 0x63,
        }
    }
}

/// What a packet does, with the extended headers that say how.
///
/// Only a first WRITE packet has a range, and only a last packet has a trailer. A response
/// carries the number of messages that the responder has carried out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub(crate) enum Body {
    Send(Position, Trailer),
    Write(Position, Range, Trailer),
    Read(Range),
    Atomic(Remote, Atomic),
    AtomicWrite(Range),
    Flush(Range, Flush),
    ReadResponse(Position, u32),
    Acknowledge(Syndrome, u32),
    AtomicAcknowledge(u64, u32),
    Datagram {
        qkey: u32,
        source: Qpn,
        trailer: Trailer,
    },
    Congestion,
}

impl Body {
    #[inline(always)]
    fn opcode(&self) -> u8 {
        match *self {
            Self::Send(Position::ONLY, Trailer::Invalidate(_)) => opcode::SEND_ONLY_INVALIDATE,
            Self::Send(_, Trailer::Invalidate(_)) => opcode::SEND_LAST_INVALIDATE,
            Self::Send(position, trailer) => opcode::SEND + position.step(trailer),
            Self::Write(position, _, trailer) => opcode::WRITE + position.step(trailer),
            Self::Read(_) => opcode::READ,
            Self::Atomic(_, Atomic::CompareSwap { .. }) => opcode::COMPARE_SWAP,
            Self::Atomic(_, Atomic::FetchAdd(_)) => opcode::FETCH_ADD,
            Self::AtomicWrite(_) => opcode::ATOMIC_WRITE,
            Self::Flush(..) => opcode::FLUSH,
            Self::ReadResponse(Position { first, last }, _) => match (first, last) {
                (true, false) => opcode::RESPONSE_FIRST,
                (false, false) => opcode::RESPONSE_MIDDLE,
                (false, true) => opcode::RESPONSE_LAST,
                (true, true) => opcode::RESPONSE_ONLY,
            },
            Self::Acknowledge(..) => opcode::ACKNOWLEDGE,
            Self::AtomicAcknowledge(..) => opcode::ATOMIC_ACKNOWLEDGE,
            Self::Datagram { trailer, .. } => opcode::DATAGRAM + u8::from(trailer != Trailer::None),
            Self::Congestion => opcode::CONGESTION,
        }
    }

    /// Passes the extended headers to `put`, in order.
    #[inline(always)]
    fn write(&self, put: &mut impl FnMut(&[u8])) {
        #[inline(always)]
        fn put_remote(put: &mut impl FnMut(&[u8]), remote: Remote) {
            put(&remote.address.to_be_bytes());
            put(&remote.key.0.to_be_bytes());
        }
        #[inline(always)]
        fn put_range(put: &mut impl FnMut(&[u8]), range: Range) {
            put_remote(put, range.start);
            put(&range.length.to_be_bytes());
        }
        #[inline(always)]
        fn put_trailer(put: &mut impl FnMut(&[u8]), trailer: Trailer) {
            match trailer {
                Trailer::None => {}
                Trailer::Immediate(data) => put(&data),
                Trailer::Invalidate(key) => put(&key.0.to_be_bytes()),
            }
        }
        let aeth = |syndrome: Syndrome, messages| byte_and_u24(syndrome.to_byte(), messages);
        match *self {
            Self::Send(_, trailer) => put_trailer(put, trailer),
            Self::Write(position, range, trailer) => {
                if position.first {
                    put_range(put, range);
                }
                put_trailer(put, trailer);
            }
            Self::Read(range) | Self::AtomicWrite(range) => put_range(put, range),
            Self::Atomic(target, atomic) => {
                let (swap_or_add, compare) = match atomic {
                    Atomic::CompareSwap { compare, swap } => (swap, compare),
                    Atomic::FetchAdd(add) => (add, 0),
                };
                put_remote(put, target);
                put(&swap_or_add.to_be_bytes());
                put(&compare.to_be_bytes());
            }
            Self::Flush(range, flush) => {
                put(&[
                    0,
                    0,
                    0,
                    ((flush.selectivity & 3) << 4) | flush.placement & 15,
                ]);
                put_range(put, range);
            }
            Self::ReadResponse(position, messages) => {
                if position.first || position.last {
                    put(&aeth(Syndrome::Ack, messages));
                }
            }
            Self::Acknowledge(syndrome, messages) => put(&aeth(syndrome, messages)),
            Self::AtomicAcknowledge(original, messages) => {
                put(&aeth(Syndrome::Ack, messages));
                put(&original.to_be_bytes());
            }
            Self::Datagram {
                qkey,
                source,
                trailer,
            } => {
                put(&qkey.to_be_bytes());
                put(&source.get().to_be_bytes());
                put_trailer(put, trailer);
            }
            Self::Congestion => put(&[0; 16]),
        }
    }

    #[inline(always)]
    fn parse(opcode: u8, bytes: &mut Reader<'_>) -> Option<Self> {
        Some(match opcode {
            opcode::SEND..opcode::WRITE => {
                let step = opcode - opcode::SEND;
                Self::Send(
                    Position::at_step(step),
                    bytes.immediate(matches!(step, 3 | 5))?,
                )
            }
            opcode::WRITE..opcode::READ => {
                let step = opcode - opcode::WRITE;
                let position = Position::at_step(step);
                let range = if position.first {
                    bytes.range()?
                } else {
                    Range::default()
                };
                Self::Write(position, range, bytes.immediate(matches!(step, 3 | 5))?)
            }
            opcode::SEND_LAST_INVALIDATE | opcode::SEND_ONLY_INVALIDATE => {
                let first = opcode == opcode::SEND_ONLY_INVALIDATE;
                let trailer = Trailer::Invalidate(Key(bytes.u32()?));
                Self::Send(Position { first, last: true }, trailer)
            }
            opcode::READ => Self::Read(bytes.range()?),
            opcode::COMPARE_SWAP | opcode::FETCH_ADD => {
                let (target, swap, compare) = (bytes.remote()?, bytes.u64()?, bytes.u64()?);
                match opcode {
                    opcode::FETCH_ADD => Self::Atomic(target, Atomic::FetchAdd(swap)),
                    _ => Self::Atomic(target, Atomic::CompareSwap { compare, swap }),
                }
            }
            opcode::ATOMIC_WRITE => Self::AtomicWrite(bytes.range()?),
            opcode::FLUSH => {
                let [_, _, _, bits] = bytes.take()?;
                let flush = Flush {
                    placement: bits & 15,
                    selectivity: (bits >> 4) & 3,
                };
                Self::Flush(bytes.range()?, flush)
            }
            opcode::RESPONSE_FIRST..=opcode::RESPONSE_ONLY => {
                let first = matches!(opcode, opcode::RESPONSE_FIRST | opcode::RESPONSE_ONLY);
                let last = opcode >= opcode::RESPONSE_LAST;
                let messages = if first || last {
                    bytes.byte_and_u24()?.1
                } else {
                    0
                };
                Self::ReadResponse(Position { first, last }, messages)
            }
            opcode::ACKNOWLEDGE => {
                let (syndrome, messages) = bytes.byte_and_u24()?;
                Self::Acknowledge(Syndrome::from_byte(syndrome)?, messages)
            }
            opcode::ATOMIC_ACKNOWLEDGE => {
                let (_, messages) = bytes.byte_and_u24()?;
                Self::AtomicAcknowledge(bytes.u64()?, messages)
            }
            opcode::DATAGRAM | opcode::DATAGRAM_IMMEDIATE => Self::Datagram {
                qkey: bytes.u32()?,
                source: Qpn::new(bytes.u32()?),
                trailer: bytes.immediate(opcode == opcode::DATAGRAM_IMMEDIATE)?,
            },
            opcode::CONGESTION => bytes.take::<16>().map(|_| Self::Congestion)?,
            _ => return None,
        })
    }
}

/// Who handles a packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Handler {
    Requester(Qpn),
    Responder(Qpn),
    Datagram,
}

impl Handler {
    /// Reads no more of `packet` than it needs, and checks nothing.
    #[inline]
    pub(crate) fn of(packet: &[u8]) -> Option<Self> {
        let [opcode, _, _, _, destination @ ..] = *packet.first_chunk::<8>()?;
        let qpn = Qpn::new(u32::from_be_bytes(destination));
        Some(match opcode {
            opcode::RESPONSE_FIRST..=opcode::ATOMIC_ACKNOWLEDGE | opcode::CONGESTION => {
                Self::Requester(qpn)
            }
            opcode::DATAGRAM | opcode::DATAGRAM_IMMEDIATE => Self::Datagram,
            _ => Self::Responder(qpn),
        })
    }
}

/// All the transport headers of a packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Header {
    pub(crate) destination: Qpn,
    pub(crate) psn: Psn,
    /// Whether it is a SEND or WRITE of a UC QP.
    pub(crate) unreliable: bool,
    pub(crate) ack_request: bool,
    pub(crate) solicited: bool,
    pub(crate) body: Body,
}

impl Header {
    /// A header with no flag set.
    #[inline]
    pub(crate) fn new(destination: Qpn, sequence: u64, body: Body) -> Self {
        Self {
            destination,
            psn: Psn::of(sequence),
            unreliable: false,
            ack_request: false,
            solicited: false,
            body,
        }
    }

    /// Splits a packet, less its checksum, into its headers and its data.
    #[inline(always)]
    pub(crate) fn parse(packet: &[u8]) -> Option<(Self, &[u8])> {
        let mut bytes = Reader(packet);
        let [opcode, flags, pkey @ ..] = bytes.take::<4>()?;
        let (_, destination) = bytes.byte_and_u24()?;
        let (ack_request, psn) = bytes.byte_and_u24()?;
        let version = flags & 15;
        if version != 0 || !is_default_pkey(pkey) || packet.len() % 4 != 0 {
            return None;
        }
        let unreliable = (opcode::UNRELIABLE..opcode::UNRELIABLE + opcode::READ).contains(&opcode);
        let opcode = if unreliable {
            opcode - opcode::UNRELIABLE
        } else {
            opcode
        };
        let header = Self {
            destination: Qpn::new(destination),
            psn: Psn::of(psn.into()),
            unreliable,
            ack_request: ack_request & ACK_REQUEST != 0,
            solicited: flags & 0x80 != 0,
            body: Body::parse(opcode, &mut bytes)?,
        };
        let pad = usize::from((flags >> 4) & 3);
        Some((header, bytes.0.get(..bytes.0.len().checked_sub(pad)?)?))
    }

    /// The counter for a packet that [`Header::parse`] refuses.
    pub(crate) fn flaw(packet: &[u8]) -> Counter {
        match *packet {
            [_, _, high, low, ..] if !is_default_pkey([high, low]) => Counter::WrongPkey,
            _ => Counter::Malformed,
        }
    }

    /// Sets `ack_request` in a packet that has been written.
    pub(crate) fn request_ack(packet: &mut [u8]) {
        if let Some([.., flags, _, _, _]) = packet.first_chunk_mut::<BASE_HEADER>() {
            *flags |= ACK_REQUEST;
        }
    }

    /// The length of the headers.
    #[inline(always)]
    pub(crate) fn len(&self) -> usize {
        let mut length = BASE_HEADER;
        self.body.write(&mut |bytes| length += bytes.len());
        length
    }

    /// Writes the headers and the pad, and returns the room for the data between them.
    ///
    /// `packet` must be as long as the headers and `length` bytes of data, padded to four.
    #[inline(always)]
    pub(crate) fn write<'a>(&self, packet: &'a mut [u8], length: usize) -> &'a mut [u8] {
        if let Some(pad) = packet.last_chunk_mut() {
            *pad = [0; 4];
        }
        let mut written = 0;
        let mut put = |bytes: &[u8]| {
            packet[written..][..bytes.len()].copy_from_slice(bytes);
            written += bytes.len();
        };
        let service = if self.unreliable {
            opcode::UNRELIABLE
        } else {
            0
        };
        let pad = length.wrapping_neg() as u8 & 3;
        let congestion = if matches!(self.body, Body::Congestion) {
            BACKWARD_CONGESTION
        } else {
            0
        };
        put(&[
            self.body.opcode() | service,
            (u8::from(self.solicited) << 7) | (pad << 4),
        ]);
        put(&DEFAULT_PKEY.to_be_bytes());
        put(&byte_and_u24(congestion, self.destination.get()));
        put(&byte_and_u24(
            u8::from(self.ack_request) * ACK_REQUEST,
            self.psn.get(),
        ));
        self.body.write(&mut put);
        &mut packet[written..][..length]
    }
}

#[inline]
fn is_default_pkey(pkey: [u8; 2]) -> bool {
    u16::from_be_bytes(pkey) | FULL_MEMBER == DEFAULT_PKEY
}

#[inline]
fn byte_and_u24(byte: u8, number: u32) -> [u8; 4] {
    ((u32::from(byte) << 24) | number & 0xff_ffff).to_be_bytes()
}

/// The bytes of a packet that have not been read yet.
struct Reader<'a>(&'a [u8]);

impl Reader<'_> {
    #[inline]
    fn take<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (bytes, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*bytes)
    }

    #[inline]
    fn u32(&mut self) -> Option<u32> {
        self.take().map(u32::from_be_bytes)
    }

    #[inline]
    fn u64(&mut self) -> Option<u64> {
        self.take().map(u64::from_be_bytes)
    }

    #[inline]
    fn byte_and_u24(&mut self) -> Option<(u8, u32)> {
        self.u32()
            .map(|word| ((word >> 24) as u8, word & 0xff_ffff))
    }

    #[inline]
    fn remote(&mut self) -> Option<Remote> {
        Some(Remote {
            address: self.u64()?,
            key: Key(self.u32()?),
        })
    }

    #[inline]
    fn range(&mut self) -> Option<Range> {
        Some(Range {
            start: self.remote()?,
            length: self.u32()?,
        })
    }

    #[inline]
    fn immediate(&mut self, present: bool) -> Option<Trailer> {
        if present {
            self.take().map(Trailer::Immediate)
        } else {
            Some(Trailer::None)
        }
    }
}
