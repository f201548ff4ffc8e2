// SPDX-License-Identifier: GPL-2.0

//! The invariant CRC, in one pass over each packet and none over its IP header.
//!
//! The ICRC is a CRC-32 over eight bytes of ones, the masked IP and UDP headers, and the packet
//! with one byte of its base header masked. Each call of the kernel's routine has a fixed cost
//! that matters for small packets. A CRC is linear, so the state after the headers is worked out
//! once for a flow, and a table corrects it for each field that differs from packet to packet.

use super::envelope::Envelope;
use ferrule_kapi::library::crc32;

/// The length of the ICRC.
pub(crate) const ICRC: usize = 4;

const POLYNOMIAL: u32 = 0xedb8_8320;
/// The byte of the base header that holds the congestion bits.
const MASKED_BYTE: usize = 4;
/// The state after the eight bytes of ones.
const START: u32 = forward(forward(0, 4) ^ !0, 4);

/// The state after `bytes` zero bytes.
const fn forward(mut state: u32, bytes: usize) -> u32 {
    let mut bits = bytes * 8;
    while bits > 0 {
        state = (state >> 1) ^ ((state & 1) * POLYNOMIAL);
        bits -= 1;
    }
    state
}

/// The state that `bytes` zero bytes turn into `state`.
const fn backward(mut state: u32, bytes: usize) -> u32 {
    let mut bits = bytes * 8;
    while bits > 0 {
        let low = state >> 31;
        state = ((state ^ (low * POLYNOMIAL)) << 1) | low;
        bits -= 1;
    }
    state
}

/// For each value of a byte, what it changes in the state at the start of the packet. `offset`
/// is where the byte stands, counted from there.
const fn effect_of_byte(offset: isize) -> [u32; 256] {
    let mut table = [0; 256];
    let mut value = 0;
    while value < table.len() {
        table[value] = if offset < 0 {
            forward(value as u32, offset.unsigned_abs())
        } else {
            backward(value as u32, offset.unsigned_abs())
        };
        value += 1;
    }
    table
}

/// The effect of a 16-bit field of the IP or UDP header.
struct Field([[u32; 256]; 2]);

impl Field {
    const fn at(offset: isize) -> Self {
        Self([effect_of_byte(offset), effect_of_byte(offset + 1)])
    }

    #[inline]
    fn effect(&self, value: u16) -> u32 {
        let [high, low] = value.to_be_bytes();
        self.0[0][usize::from(high)] ^ self.0[1][usize::from(low)]
    }
}

static IPV4_LENGTH: Field = Field::at(-26);
static IPV4_ID: Field = Field::at(-24);
static IPV6_LENGTH: Field = Field::at(-44);
static UDP_LENGTH: Field = Field::at(-4);
static CONGESTION_BITS: [u32; 256] = effect_of_byte(MASKED_BYTE as isize);

/// Works out the ICRCs of packets whose IP and UDP headers differ only in length and ID.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Icrc {
    /// The state after the headers, were those fields zero.
    state: u32,
    ipv4: bool,
}

impl Icrc {
    #[inline]
    pub(crate) fn new(envelope: &Envelope) -> Self {
        let mut icrc = Self {
            state: crc32(START, envelope.sized(0, 0).masked().bytes()),
            ipv4: envelope.is_ipv4(),
        };
        icrc.state = icrc.state_for(0, 0);
        icrc
    }

    #[inline]
    fn state_for(&self, payload: usize, id: u16) -> u32 {
        let udp_length = (payload + 8) as u16;
        let ip = if self.ipv4 {
            IPV4_LENGTH.effect(udp_length.wrapping_add(20)) ^ IPV4_ID.effect(id)
        } else {
            IPV6_LENGTH.effect(udp_length)
        };
        self.state ^ ip ^ UDP_LENGTH.effect(udp_length)
    }

    /// The ICRC to put after `packet`, when it travels alone with the IPv4 ID `id`.
    #[inline(always)]
    pub(crate) fn of(&self, packet: &[u8], id: u16) -> [u8; ICRC] {
        let congestion = packet.get(MASKED_BYTE).copied().unwrap_or_default();
        let mask = CONGESTION_BITS[usize::from(!congestion)];
        (!crc32(self.state_for(packet.len() + ICRC, id) ^ mask, packet)).to_le_bytes()
    }
}
