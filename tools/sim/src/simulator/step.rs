// SPDX-License-Identifier: GPL-2.0

//! What a simulated program asks for.

use crate::abi::Status;
use crate::engine::Refusal;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verb {
    Send,
    SendWithImmediate,
    Write,
    WriteWithImmediate,
    /// Three requests: make a key for the buffer, WRITE with it, and invalidate it behind a fence.
    LeasedWrite,
    SendWithInvalidate,
    Read,
    CompareSwap,
    FetchAdd,
    AtomicWrite,
    Flush,
}

impl Verb {
    pub(crate) const RC: &[Self] = &[
        Self::Send,
        Self::SendWithImmediate,
        Self::Write,
        Self::WriteWithImmediate,
        Self::LeasedWrite,
        Self::SendWithInvalidate,
        Self::Read,
        Self::CompareSwap,
        Self::FetchAdd,
        Self::AtomicWrite,
        Self::Flush,
    ];
    pub(crate) const UC: &[Self] = Self::RC.split_at(5).0;
    pub(crate) const UD: &[Self] = Self::RC.split_at(2).0;

    pub(super) fn is_send(self) -> bool {
        matches!(
            self,
            Self::Send | Self::SendWithImmediate | Self::SendWithInvalidate
        )
    }

    pub(super) fn is_atomic(self) -> bool {
        matches!(self, Self::CompareSwap | Self::FetchAdd | Self::AtomicWrite)
    }

    pub(super) fn is_write(self) -> bool {
        matches!(
            self,
            Self::Write | Self::WriteWithImmediate | Self::LeasedWrite
        )
    }
}

/// A mistake in a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    WrongKey,
    PastTheEnd,
    BeforeTheStart,
    ReadOnly,
    OtherDomain,
    Misaligned,
    ShortReceive,
    WrongLocalKey,
    UnknownOpcode,
}

impl Fault {
    pub(crate) const ALL: &[Self] = &[
        Self::WrongKey,
        Self::PastTheEnd,
        Self::BeforeTheStart,
        Self::ReadOnly,
        Self::OtherDomain,
        Self::Misaligned,
        Self::ShortReceive,
        Self::WrongLocalKey,
        Self::UnknownOpcode,
    ];

    pub(crate) fn suits(self, verb: Verb) -> bool {
        match self {
            Self::ReadOnly => !verb.is_send() && verb != Verb::Read,
            Self::Misaligned => verb.is_atomic(),
            Self::ShortReceive => verb.is_send(),
            // A fetching atomic would run before its buffer is found to be bad.
            Self::WrongLocalKey => verb.is_send() || verb.is_write() || verb == Verb::Read,
            Self::UnknownOpcode => true,
            _ => !verb.is_send(),
        }
    }

    /// The status that the IBA gives the request, and why the responder refuses it if it does.
    pub(super) fn outcome(self) -> (Status, Option<Refusal>) {
        match self {
            Self::Misaligned => (Status::RemoteInvalidRequest, Some(Refusal::Invalid)),
            Self::ShortReceive => (Status::RemoteInvalidRequest, Some(Refusal::TooLong)),
            Self::WrongLocalKey => (Status::LocalProtection, None),
            Self::UnknownOpcode => (Status::LocalOperation, None),
            _ => (Status::RemoteAccess, Some(Refusal::Access)),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Step {
    pub(crate) verb: Verb,
    pub(crate) length: u32,
    /// Where in the peer's shared region it acts.
    pub(crate) offset: u32,
    pub(crate) fence: bool,
    pub(crate) solicited: bool,
    /// Whether its data goes in the entry, if that is possible.
    pub(crate) inline: bool,
    /// How long after the step before it is posted.
    pub(crate) pause: u64,
    /// How long after that the peer posts a receive for it.
    pub(crate) receive_delay: u64,
    pub(crate) fault: Option<Fault>,
}

impl Step {
    pub(crate) fn new(verb: Verb, length: u32) -> Self {
        Self {
            verb,
            length,
            offset: 0,
            fence: false,
            solicited: false,
            inline: false,
            pause: 0,
            receive_delay: 0,
            fault: None,
        }
    }

    pub(crate) fn bytes(&self) -> u32 {
        match self.fault {
            _ if self.verb.is_atomic() => 8,
            // No key is checked for an empty message.
            Some(_) => self.length.max(1),
            None => self.length,
        }
    }

    pub(super) fn start(&self) -> u32 {
        if self.verb.is_atomic() {
            self.offset & !7
        } else {
            self.offset
        }
    }

    pub(super) fn end(&self) -> u32 {
        self.start() + self.bytes()
    }
}
