// SPDX-License-Identifier: GPL-2.0

//! Shapes a fuzzer's bytes into packets and requests that are mostly close to valid.
//!
//! Random keys and PSNs would never get past the first check. Once the bytes run out, every
//! value is its simplest one.

use crate::abi::{Key, Opcode, QpAttributes, Qpn, SendFlags, Status, Trailer};
use crate::engine::{Atomic, Flush, Remote};
use crate::model::{
    memory::{Memory, Region},
    train::{self, Train},
    work::Work,
};
use crate::transport::packet::{Body, Header, Position, Range, Syndrome};
use arbitrary::{Arbitrary, Unstructured};

const REGION_BYTES: u32 = 4096;

pub(super) fn memory() -> Memory {
    Memory::random(1, REGION_BYTES as usize, REGION_BYTES as usize)
}

pub(super) struct Input<'a> {
    bytes: Unstructured<'a>,
    pub(super) mtu: u32,
}

impl<'a> Input<'a> {
    pub(super) fn new(bytes: &'a [u8]) -> Self {
        let mut input = Self {
            bytes: Unstructured::new(bytes),
            mtu: 0,
        };
        input.mtu = input.pick(&[256, 256, 512, 1024, 2048, 4096]);
        input
    }

    pub(super) fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    pub(super) fn any<T: Arbitrary<'a> + Default>(&mut self) -> T {
        self.bytes.arbitrary().unwrap_or_default()
    }

    pub(super) fn below(&mut self, end: u32) -> u32 {
        self.bytes.int_in_range(0..=end - 1).unwrap_or(0)
    }

    pub(super) fn one_in(&mut self, count: u32) -> bool {
        self.below(count) == count - 1
    }

    pub(super) fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u32) as usize]
    }

    pub(super) fn attributes(&mut self) -> QpAttributes {
        QpAttributes {
            mtu: self.mtu,
            send_psn: self.any::<u32>() | self.pick(&[0, 0xff_fff0]),
            receive_psn: self.any::<u32>() | self.pick(&[0, 0xff_fff0]),
            timeout: self.any(),
            retry_count: self.below(8) as u8,
            rnr_retry: self.below(8) as u8,
            min_rnr_timer: self.any(),
            max_reads_out: self.pick(&[4, 1, 2, 0, 255]),
            max_reads_in: self.pick(&[4, 1, 2, 0, 255]),
            send_depth: self.pick(&[128, 0, 3, 1 << 20]),
            ..QpAttributes::default()
        }
    }

    pub(super) fn train(&mut self) -> Train {
        Train::with_room(self.pick(&[300, 300, 0, 1, 2, 5]))
    }

    pub(super) fn length(&mut self) -> u32 {
        match self.below(16) {
            0..4 => 8,
            4..10 => self.mtu * self.below(4),
            10..14 => self.below(3 * self.mtu),
            14 => self.any(),
            _ => self.pick(&[REGION_BYTES, REGION_BYTES + 1, 1 << 31, u32::MAX]),
        }
    }

    /// Mostly a place in `usual`.
    pub(super) fn place(&mut self, usual: Region) -> Remote {
        let others = [
            Region::Local,
            Region::Shared,
            Region::ReadOnly,
            Region::Foreign,
        ];
        let region = if self.one_in(16) {
            self.pick(&others)
        } else {
            usual
        };
        let mut place = region.at(8 * self.below(16));
        match self.below(32) {
            28 => place = region.at(self.below(REGION_BYTES + 16)),
            29 => place.address -= u64::from(self.below(256)),
            30 => place.address = self.any(),
            31 => place.key = Key(self.any()),
            _ => {}
        }
        place
    }

    fn range(&mut self) -> Range {
        Range {
            start: self.place(Region::Shared),
            length: self.length(),
        }
    }

    fn position(&mut self) -> Position {
        Position {
            first: !self.one_in(3),
            last: !self.one_in(3),
        }
    }

    /// A request, and the length of data that would suit it.
    pub(super) fn request(&mut self) -> (Body, u32) {
        let position = self.position();
        let trailer = match self.below(4) {
            3 if position.last => Trailer::Immediate(self.any()),
            _ => Trailer::None,
        };
        let range = self.range();
        let length = if position.last {
            range.length.min(self.mtu)
        } else {
            self.mtu
        };
        let flush = Flush {
            placement: 1,
            selectivity: 0,
        };
        match self.below(10) {
            0 | 1 => (Body::Send(position, trailer), length),
            2 | 3 => (Body::Write(position, range, trailer), length),
            4 | 5 => (Body::Read(range), 0),
            6 => (Body::Atomic(range.start, Atomic::FetchAdd(self.any())), 0),
            7 => (Body::AtomicWrite(range), 8),
            8 => (Body::Flush(range, flush), 0),
            _ => (
                Body::Send(Position::ONLY, Trailer::Invalidate(range.start.key)),
                length,
            ),
        }
    }

    /// Any response, and the length of data that might suit it.
    pub(super) fn response(&mut self) -> (Body, u32) {
        let syndrome = match self.below(16) {
            0..4 => {
                return (
                    Body::ReadResponse(self.position(), 0),
                    self.length().min(self.mtu),
                )
            }
            4 => return (Body::AtomicAcknowledge(self.any(), 0), 0),
            5 => return (Body::Congestion, 0),
            6..9 => Syndrome::SequenceError,
            9..11 => Syndrome::NotReady(self.any()),
            11 => Syndrome::Refused(Status::RemoteAccess),
            _ => Syndrome::Ack,
        };
        (Body::Acknowledge(syndrome, 0), 0)
    }

    /// A packet at about `sequence`, now and then with the wrong length or a changed byte.
    pub(super) fn packet(
        &mut self,
        sequence: u32,
        (body, length): (Body, u32),
        unreliable: bool,
    ) -> Vec<u8> {
        let sequence = match self.below(16) {
            12 | 13 => sequence.wrapping_sub(self.below(8)),
            14 => sequence.wrapping_add(self.below(8)),
            15 => self.any(),
            _ => sequence,
        };
        let mut header = Header::new(Qpn::new(2), sequence.into(), body);
        header.ack_request = self.any();
        header.unreliable = unreliable;
        let length = if self.one_in(16) {
            self.below(4200)
        } else {
            length
        };
        let mut packet = train::packet(&header, &vec![self.any(); length as usize]);
        if self.one_in(16) {
            let index = self.below(header.len() as u32);
            packet[index as usize] = self.any();
        }
        packet
    }

    pub(super) fn work(&mut self) -> Work {
        let opcode = match self.below(32) {
            31 => Opcode::Register,
            number => Opcode::from_raw(number).unwrap_or(self.pick(&[
                Opcode::Send,
                Opcode::Write,
                Opcode::Read,
            ])),
        };
        let target = self.place(Region::Shared);
        let mut work = Work::rdma(opcode, target).with_flags(SendFlags(self.below(8)));
        if self.one_in(8) {
            return work.with_inline(&vec![1; self.length().min(600) as usize]);
        }
        for _ in 0..self.pick(&[1, 1, 1, 1, 2, 2, 0, 5]) {
            work = work.with_buffer(self.place(Region::Local), self.length());
        }
        work
    }
}
