// SPDX-License-Identifier: GPL-2.0

//! The numbers and layouts of the verbs interface.
//!
//! Nothing here calls the kernel, so host tests compile it too. A kernel build checks every
//! number against the C headers.

#[macro_use]
mod macros;
mod address;
mod attributes;
mod ip;
mod verbs;
mod wqe;

pub use address::{Gid, Key, Path, Qpn};
pub use attributes::{QpAttributes, QpCapacity};
pub use ip::{IPV4_HEADER, IPV4_WITHOUT_OPTIONS, IPV6_HEADER};
pub use verbs::{
    Access, Completion, CompletionKind, Event, Opcode, Origin, QpState, QpType, SendFlags, Status,
    Trailer,
};
pub use wqe::{
    AtomicOperands, BindOperands, DatagramOperands, FlushOperands, Operands, RdmaOperands,
    RegisterOperands, SendHead, SendWqe, Sge,
};
