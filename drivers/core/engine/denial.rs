// SPDX-License-Identifier: GPL-2.0

//! Why a key does not open the memory that a request names, in words.

use core::fmt;
use ferrule_kapi::abi::{Access, Key};

/// A longer way to a region says more about where the region is than about the mistake.
const NEAR: u64 = 1 << 32;

/// What is wrong with a key, or with the range that comes with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Denial {
    /// No region or window has its index.
    Unknown,
    /// The one with its index has another key.
    Stale,
    /// It has been invalidated, or has yet to be registered or bound.
    Invalid,
    /// It belongs to another protection domain.
    OtherDomain,
    /// It is a window for another QP.
    OtherQp,
    /// It is the key for a kernel consumer's own addresses.
    KernelOnly,
    /// It lacks this right.
    Forbidden(Access),
    /// The range starts this many bytes too soon.
    Before(u64),
    /// The range ends this many bytes too late.
    Past(u64),
    /// The range has a page that cannot be faulted in.
    Unmapped,
}

/// A number of things, such as "1 byte" or "2 bytes".
pub struct Amount(pub u64, pub &'static str, pub &'static str);

impl Amount {
    /// A number of bytes.
    pub fn bytes(count: impl Into<u64>) -> Self {
        Self(count.into(), "byte", "bytes")
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(count, one, many) = *self;
        write!(formatter, "{count} {}", if count == 1 { one } else { many })
    }
}

/// The rest of a sentence about a request: a denial, "lkey" or "rkey", and the key.
pub struct Denied(pub Denial, pub &'static str, pub Key);

impl fmt::Display for Denied {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(denial, role, Key(key)) = *self;
        let trouble = match denial {
            Denial::Unknown => "names no region",
            Denial::Stale => "is out of date: its region has another key",
            Denial::Invalid => "has been invalidated, or is not yet registered or bound",
            Denial::OtherDomain => "belongs to another protection domain",
            Denial::OtherQp => "is a window that another QP has bound",
            Denial::KernelOnly => "only a kernel consumer's own buffers may use",
            Denial::Forbidden(Access::LOCAL_WRITE) => "lacks the right LOCAL_WRITE",
            Denial::Forbidden(Access::REMOTE_WRITE) => "lacks the right REMOTE_WRITE",
            Denial::Forbidden(Access::REMOTE_READ) => "lacks the right REMOTE_READ",
            Denial::Forbidden(Access::REMOTE_ATOMIC) => "lacks the right REMOTE_ATOMIC",
            Denial::Forbidden(_) => "lacks the right to that kind of flush",
            Denial::Unmapped => "has nothing mapped there with the rights needed",
            Denial::Before(distance) | Denial::Past(distance) => {
                match denial {
                    _ if distance >= NEAR => write!(out, "lies far outside"),
                    Denial::Before(_) => write!(out, "starts {} before", Amount::bytes(distance)),
                    _ => write!(out, "ends {} past", Amount::bytes(distance)),
                }?;
                return write!(out, " the region of {role} {key:#x}");
            }
        };
        write!(out, "uses {role} {key:#x}, which {trouble}")
    }
}
