// SPDX-License-Identifier: GPL-2.0

//! Frames: each is one RDMA SEND, with a fixed head and an optional body.

use super::{Cause, NoMemory};
use crate::platform::Payload;
use core::net::{IpAddr, Ipv6Addr, SocketAddr};

pub(crate) const HEAD_LEN: usize = 24;
pub(crate) const MAX_BODY: usize = 32 * 1024;
pub(crate) const MAX_ENDPOINTS: usize = 16;
const ADDRESS_LEN: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    Join = 1,
    Ack,
    Goodbye,
    Endpoints = 16,
    LinkDown,
    LinkDrain,
    Offer = 32,
    Accept,
    Refuse,
    Confirm,
    Switch,
    Data,
    Window,
    Fin,
    Close,
    Reset,
}

impl Kind {
    pub(crate) const ALL: [Self; 16] = [
        Self::Data,
        Self::Ack,
        Self::Window,
        Self::Join,
        Self::Goodbye,
        Self::Endpoints,
        Self::LinkDown,
        Self::LinkDrain,
        Self::Offer,
        Self::Accept,
        Self::Refuse,
        Self::Confirm,
        Self::Switch,
        Self::Fin,
        Self::Close,
        Self::Reset,
    ];

    /// Whether the frame belongs to the channel's sequence, rather than to one link.
    pub(crate) fn is_sequenced(self) -> bool {
        self as u8 >= Self::Endpoints as u8
    }
}

/// What a frame says, apart from the bookkeeping of its link and channel.
#[derive(Clone)]
pub(crate) struct Message {
    pub(crate) kind: Kind,
    /// The stream or link that it is about.
    pub(crate) subject: u64,
    pub(crate) value: u32,
    pub(crate) body: Option<Payload>,
}

impl Message {
    pub(crate) fn new(kind: Kind, subject: u64, value: u32) -> Self {
        Self {
            kind,
            subject,
            value,
            body: None,
        }
    }

    pub(crate) fn with_body(kind: Kind, subject: u64, body: &[u8]) -> Result<Self, NoMemory> {
        Ok(Self {
            body: Some(Payload::copy_of(body)?),
            ..Self::new(kind, subject, 0)
        })
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        self.body.as_deref().unwrap_or_default()
    }
}

/// The bookkeeping in a frame's head. All three counters wrap.
#[derive(Clone, Copy, Default)]
pub(crate) struct Counters {
    /// How many frames the sender has taken from this link.
    pub(crate) credit: u16,
    pub(crate) sequence: u32,
    /// The next sequence number that the sender expects.
    pub(crate) ack: u32,
}

pub(crate) fn encode(message: &Message, counters: Counters) -> [u8; HEAD_LEN] {
    concat(&[
        &[message.kind as u8, 0],
        &counters.credit.to_be_bytes(),
        &counters.sequence.to_be_bytes(),
        &counters.ack.to_be_bytes(),
        &message.value.to_be_bytes(),
        &message.subject.to_be_bytes(),
    ])
}

pub(crate) fn decode(head: &[u8], body: Option<Payload>) -> Result<(Message, Counters), Cause> {
    let mut head = Reader(head);
    let [code, _reserved] = head.take()?;
    let kind = Kind::ALL.into_iter().find(|kind| *kind as u8 == code);
    let counters = Counters {
        credit: u16::from_be_bytes(head.take()?),
        sequence: u32::from_be_bytes(head.take()?),
        ack: u32::from_be_bytes(head.take()?),
    };
    let message = Message {
        kind: kind.ok_or(Cause::ProtocolError)?,
        value: u32::from_be_bytes(head.take()?),
        subject: u64::from_be_bytes(head.take()?),
        body,
    };
    require(message.bytes().len() <= MAX_BODY)?;
    Ok((message, counters))
}

/// Fails unless the peer kept to the protocol.
pub(crate) fn require(condition: bool) -> Result<(), Cause> {
    condition.then_some(()).ok_or(Cause::ProtocolError)
}

/// Lays fields end to end, and pads them with zeros.
pub(crate) fn concat<const N: usize>(fields: &[&[u8]]) -> [u8; N] {
    let mut bytes = [0; N];
    let mut rest = &mut bytes[..];
    for field in fields {
        let (target, after) = rest.split_at_mut(field.len());
        target.copy_from_slice(field);
        rest = after;
    }
    bytes
}

/// Takes fields from the front of the peer's bytes.
pub(crate) struct Reader<'a>(pub(crate) &'a [u8]);

impl Reader<'_> {
    pub(crate) fn take<const N: usize>(&mut self) -> Result<[u8; N], Cause> {
        let (field, rest) = self.0.split_first_chunk().ok_or(Cause::ProtocolError)?;
        self.0 = rest;
        Ok(*field)
    }

    fn address(&mut self) -> Result<IpAddr, Cause> {
        Ok(Ipv6Addr::from(self.take::<ADDRESS_LEN>()?).to_canonical())
    }

    fn socket_address(&mut self) -> Result<SocketAddr, Cause> {
        Ok((self.address()?, u16::from_be_bytes(self.take()?)).into())
    }

    pub(crate) fn tuple(&mut self) -> Result<Tuple, Cause> {
        Ok(Tuple {
            client: self.socket_address()?,
            server: self.socket_address()?,
        })
    }
}

/// An address as it travels: IPv4 is mapped into IPv6.
pub(crate) fn address_bytes(address: IpAddr) -> [u8; ADDRESS_LEN] {
    match address {
        IpAddr::V4(v4) => v4.to_ipv6_mapped().octets(),
        IpAddr::V6(v6) => v6.octets(),
    }
}

/// The two ends of a TCP connection.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Tuple {
    pub(crate) client: SocketAddr,
    pub(crate) server: SocketAddr,
}

impl Tuple {
    pub(crate) const LEN: usize = 2 * (ADDRESS_LEN + 2);

    pub(crate) fn encode(&self) -> [u8; Self::LEN] {
        concat(&[
            &address_bytes(self.client.ip()),
            &self.client.port().to_be_bytes(),
            &address_bytes(self.server.ip()),
            &self.server.port().to_be_bytes(),
        ])
    }
}

/// A small set of addresses, such as a host's endpoints.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Addresses([Option<IpAddr>; MAX_ENDPOINTS]);

impl Addresses {
    pub(crate) fn iter(&self) -> impl Iterator<Item = IpAddr> + '_ {
        self.0.iter().flatten().copied()
    }

    pub(crate) fn contains(&self, address: IpAddr) -> bool {
        self.0.contains(&Some(address))
    }

    /// Returns false if the set is full.
    pub(crate) fn insert(&mut self, address: IpAddr) -> bool {
        if self.contains(address) {
            return true;
        }
        let free = self.0.iter_mut().find(|slot| slot.is_none());
        free.map(|slot| *slot = Some(address)).is_some()
    }

    /// Returns false if the address was not in the set.
    pub(crate) fn remove(&mut self, address: IpAddr) -> bool {
        let slot = self.0.iter_mut().find(|slot| **slot == Some(address));
        slot.and_then(Option::take).is_some()
    }

    pub(crate) fn to_message(self) -> Result<Message, NoMemory> {
        let mut body = [0; MAX_ENDPOINTS * ADDRESS_LEN];
        for (field, address) in body.chunks_exact_mut(ADDRESS_LEN).zip(self.iter()) {
            field.copy_from_slice(&address_bytes(address));
        }
        let len = self.iter().count() * ADDRESS_LEN;
        Message::with_body(Kind::Endpoints, 0, &body[..len])
    }

    pub(crate) fn decode(body: &[u8]) -> Result<Self, Cause> {
        let (mut body, mut addresses) = (Reader(body), Self::default());
        while !body.0.is_empty() {
            require(addresses.insert(body.address()?))?;
        }
        Ok(addresses)
    }
}
