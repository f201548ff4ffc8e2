// SPDX-License-Identifier: GPL-2.0

//! Turns a send queue entry, which may hold any bytes, into a request that makes sense.

use core::fmt;
use ferrule_kapi::abi::{
    Access, AtomicOperands, BindOperands, DatagramOperands, FlushOperands, Key, Opcode, QpType,
    Qpn, RdmaOperands, RegisterOperands, SendFlags, SendWqe, Status, Trailer,
};
use zerocopy::transmute;

/// The longest message.
pub const MAX_MESSAGE: u32 = 1 << 31;
/// The longest request that is worth a wait, so as to share a train or an acknowledgement.
pub const SMALL_REQUEST: u32 = 16 << 10;

/// A place in the peer's memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Remote {
    /// The address, as the region's owner counts it.
    pub address: u64,
    /// The key of the region or window.
    pub key: Key,
}

impl Remote {
    /// The place `bytes` further on. A range check catches one that has wrapped.
    #[inline(always)]
    pub fn advance(self, bytes: u32) -> Self {
        Self {
            address: self.address.wrapping_add(bytes.into()),
            ..self
        }
    }
}

/// An operation on eight aligned bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Atomic {
    /// Stores `swap` if the bytes hold `compare`.
    CompareSwap {
        /// The value to look for.
        compare: u64,
        /// The value to store.
        swap: u64,
    },
    /// Adds a value.
    FetchAdd(u64),
}

/// What a flush asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Flush {
    /// Bit 0 for global visibility, bit 1 for persistence.
    pub placement: u8,
    /// 0 for the range, 1 for the whole region.
    pub selectivity: u8,
}

/// Where a datagram goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Datagram {
    /// The number of the address handle.
    pub ah: u32,
    /// The receiving QP.
    pub qpn: Qpn,
    /// Its Q_Key.
    pub qkey: u32,
}

/// An operation that sends nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Local {
    /// Makes a key useless.
    Invalidate(Key),
    /// Gives a fast-registration region its pages and a key.
    Register {
        /// The new key, which also names the region.
        key: Key,
        /// What the key allows.
        access: Access,
        /// The address of the first byte.
        address: u64,
        /// The number of bytes.
        length: u64,
    },
    /// Points a memory window at a part of a region.
    Bind {
        /// The window's present key.
        window: Key,
        /// Its new key.
        key: Key,
        /// The region.
        region: Key,
        /// What the new key allows.
        access: Access,
        /// The address of the first byte in the region.
        address: u64,
        /// The number of bytes.
        length: u64,
    },
}

/// What a request does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u64)]
pub enum Operation {
    /// Fills a receive of the connected peer.
    Send(Trailer),
    /// Writes the peer's memory. Immediate data takes a receive too.
    Write(Remote, Trailer),
    /// Reads the peer's memory.
    Read(Remote),
    /// Changes eight bytes of the peer's memory, and returns what they held.
    Atomic(Remote, Atomic),
    /// Writes eight bytes of the peer's memory at once.
    AtomicWrite(Remote),
    /// Waits for earlier writes to reach the peer's memory.
    Flush(Remote, Flush),
    /// Fills a receive of any datagram QP.
    Datagram(Datagram, Trailer),
    /// Changes a key of this device.
    Local(Local),
}

/// Where a request's bytes are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Payload {
    /// In the entry itself.
    Inline,
    /// In this many buffers, which the entry lists.
    Buffers(u32),
}

/// What a send queue accepts.
#[derive(Clone, Copy, Debug)]
pub struct SendLimits {
    /// The QP's type.
    pub qp_type: QpType,
    /// Whether the kernel posts to it.
    pub kernel: bool,
    /// SGEs in a request.
    pub sges: u32,
    /// Bytes of inline data in a request.
    pub inline_bytes: u32,
    /// Bytes in a message, up to [`MAX_MESSAGE`].
    pub message_bytes: u32,
}

/// A send request that suits its QP. Its keys are checked when they are used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Request {
    /// What it does.
    pub operation: Operation,
    /// How many bytes it covers.
    pub length: u32,
    /// Its flags.
    pub flags: SendFlags,
    /// Where its bytes are.
    pub payload: Payload,
}

/// Why an entry is no request for its QP.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    /// Its opcode is unknown, or is not one for the QP.
    Opcode,
    /// It is a read or an atomic with inline data.
    InlineResult,
    /// It has more inline data than this.
    InlineLength(u32),
    /// It has more SGEs than this.
    Sges(u32),
    /// It is an atomic with a buffer of under eight bytes.
    ShortAtomic,
    /// It is longer than this.
    Length(u32),
}

impl From<Flaw> for Status {
    #[inline]
    fn from(flaw: Flaw) -> Self {
        match flaw {
            Flaw::Opcode | Flaw::InlineResult | Flaw::Sges(_) => Self::LocalOperation,
            Flaw::InlineLength(_) | Flaw::ShortAtomic | Flaw::Length(_) => Self::LocalLength,
        }
    }
}

impl fmt::Display for Flaw {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Opcode => write!(out, "has an opcode that this kind of QP does not take"),
            Self::InlineResult => write!(out, "cannot be inline, since it returns data"),
            Self::InlineLength(most) => write!(out, "is over the QP's {most} inline bytes"),
            Self::Sges(most) => write!(out, "has more SGEs than the QP's max_send_sge, {most}"),
            Self::ShortAtomic => write!(out, "has a buffer of under 8 bytes"),
            Self::Length(most) => write!(out, "is over the {most} bytes that the QP can carry"),
        }
    }
}

impl Request {
    /// Checks `wqe`. `total` adds up the lengths of that many of its SGEs.
    #[inline(always)]
    pub fn parse(
        wqe: &SendWqe,
        limits: &SendLimits,
        total: impl FnOnce(u32) -> u64,
    ) -> Result<Self, Flaw> {
        let operation = Operation::parse(wqe, limits).ok_or(Flaw::Opcode)?;
        let flags = SendFlags(wqe.head.flags);
        // librxe's `wr_set_inline_data` sets a length, but no flag and no SGE.
        let inline = flags.contains(SendFlags::INLINE) || (wqe.num_sge == 0 && wqe.length != 0);
        let (payload, length) = match operation {
            Operation::Local(_) => (Payload::Buffers(0), 0),
            Operation::Flush(..) => (Payload::Buffers(0), wqe.length.into()),
            Operation::Read(_) | Operation::Atomic(..) if inline => return Err(Flaw::InlineResult),
            _ if inline && wqe.length > limits.inline_bytes => {
                return Err(Flaw::InlineLength(limits.inline_bytes))
            }
            _ if inline => (Payload::Inline, wqe.length.into()),
            _ if wqe.num_sge > limits.sges => return Err(Flaw::Sges(limits.sges)),
            // librxe's `wr_set_sge_list` gets the entry's own length wrong.
            _ => (Payload::Buffers(wqe.num_sge), total(wqe.num_sge)),
        };
        let length = match operation {
            Operation::Atomic(..) | Operation::AtomicWrite(_) if length < 8 => {
                return Err(Flaw::ShortAtomic)
            }
            Operation::Atomic(..) | Operation::AtomicWrite(_) => 8,
            _ if length > limits.message_bytes.into() => {
                return Err(Flaw::Length(limits.message_bytes))
            }
            _ => length as u32,
        };
        Ok(Self {
            operation,
            length,
            flags,
            payload,
        })
    }
}

impl Operation {
    #[inline(always)]
    fn parse(wqe: &SendWqe, limits: &SendLimits) -> Option<Self> {
        let opcode = Opcode::from_raw(wqe.head.opcode)?;
        if !limits.allows(opcode) {
            return None;
        }
        let operands = wqe.head.operands;
        let extra = wqe.head.extra;
        let trailer = match opcode {
            Opcode::SendWithImmediate | Opcode::WriteWithImmediate => {
                Trailer::Immediate(extra.to_ne_bytes())
            }
            Opcode::SendWithInvalidate => Trailer::Invalidate(Key(extra)),
            _ => Trailer::None,
        };
        let remote = |address, rkey| Remote {
            address,
            key: Key(rkey),
        };
        let rdma: RdmaOperands = transmute!(operands);
        let target = remote(rdma.address, rdma.rkey);
        let atomic: AtomicOperands = transmute!(operands);
        Some(match opcode {
            Opcode::Send | Opcode::SendWithImmediate if limits.qp_type.is_datagram() => {
                let DatagramOperands { ah, qpn, qkey, .. } = transmute!(operands);
                let qpn = Qpn::new(qpn);
                Self::Datagram(Datagram { ah, qpn, qkey }, trailer)
            }
            Opcode::Send | Opcode::SendWithImmediate | Opcode::SendWithInvalidate => {
                Self::Send(trailer)
            }
            Opcode::Write | Opcode::WriteWithImmediate => Self::Write(target, trailer),
            Opcode::Read | Opcode::ReadWithInvalidate => Self::Read(target),
            Opcode::AtomicWrite => Self::AtomicWrite(target),
            Opcode::CompareSwap => Self::Atomic(
                remote(atomic.address, atomic.rkey),
                Atomic::CompareSwap {
                    compare: atomic.compare_or_add,
                    swap: atomic.swap,
                },
            ),
            Opcode::FetchAdd => Self::Atomic(
                remote(atomic.address, atomic.rkey),
                Atomic::FetchAdd(atomic.compare_or_add),
            ),
            Opcode::Flush => {
                let flush: FlushOperands = transmute!(operands);
                Self::Flush(
                    remote(flush.address, flush.rkey),
                    Flush {
                        placement: flush.placement,
                        selectivity: flush.selectivity,
                    },
                )
            }
            Opcode::Invalidate => Self::Local(Local::Invalidate(Key(extra))),
            Opcode::Register => {
                let register: RegisterOperands = transmute!(operands);
                Self::Local(Local::Register {
                    key: Key(register.region).with_tag_of(Key(register.new_key)),
                    access: Access(register.access),
                    address: register.address,
                    length: register.length,
                })
            }
            Opcode::Bind => {
                let bind: BindOperands = transmute!(operands);
                Self::Local(Local::Bind {
                    window: Key(bind.window),
                    key: Key(bind.window).with_tag_of(Key(bind.new_key)),
                    region: Key(bind.region),
                    access: Access(bind.access),
                    address: bind.address,
                    length: bind.length,
                })
            }
        })
    }
}

impl SendLimits {
    #[inline(always)]
    fn allows(&self, opcode: Opcode) -> bool {
        let connected = !self.qp_type.is_datagram();
        let reliable = self.qp_type == QpType::Rc;
        match opcode {
            Opcode::Send | Opcode::SendWithImmediate => true,
            Opcode::Write | Opcode::WriteWithImmediate | Opcode::Invalidate => connected,
            Opcode::Bind => connected && !self.kernel,
            Opcode::Register => connected && self.kernel,
            Opcode::ReadWithInvalidate => reliable && self.kernel,
            Opcode::SendWithInvalidate
            | Opcode::Read
            | Opcode::CompareSwap
            | Opcode::FetchAdd
            | Opcode::AtomicWrite
            | Opcode::Flush => reliable,
        }
    }
}
