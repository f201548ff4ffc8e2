// SPDX-License-Identifier: GPL-2.0

//! How a link joins a group, and how each end shows that a connection is its own.

use super::{
    frame::{self, address_bytes, concat, require, Kind, Message, Reader, Tuple},
    Cause, NoMemory, Role,
};
use crate::platform::{equal_in_constant_time, hmac_sha256};
use core::net::IpAddr;

/// The rdma_cm port. It is below 1024 so that no ordinary user can listen in the module's place.
pub(crate) const PORT: u16 = 791;
const MAGIC: [u8; 4] = *b"FRLG";
const VERSION: u8 = 1;

pub(crate) type Nonce = [u8; 16];

fn preamble(code: u8) -> [u8; 8] {
    concat(&[&MAGIC, &[VERSION, code]])
}

fn read_preamble(data: &mut Reader<'_>) -> Result<u8, Cause> {
    require(data.take()? == MAGIC)?;
    let [version, code, _, _] = data.take()?;
    require(version == VERSION)?;
    Ok(code)
}

/// A pre-shared key or a group's key. Having no pre-shared key is having one of zeros.
#[derive(Clone, Copy, Default)]
pub(crate) struct Key(pub(crate) [u8; 32]);

/// What a MAC is for, so that none can stand in for another.
#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    GroupKey = 1,
    Welcome,
    Join,
    Offer,
    Accept,
}

/// A MAC. Comparing two takes constant time.
#[derive(Clone, Copy)]
pub(crate) struct Proof(pub(crate) [u8; 32]);

impl PartialEq for Proof {
    fn eq(&self, other: &Self) -> bool {
        equal_in_constant_time(&self.0, &other.0)
    }
}

/// The private data of a connection request.
#[derive(Clone, Copy)]
pub(crate) struct Hello {
    /// Whether this link founds the group.
    pub(crate) founding: bool,
    pub(crate) group: u64,
    pub(crate) link: u32,
    pub(crate) nonce: Nonce,
}

impl Hello {
    pub(crate) fn encode(&self) -> [u8; 36] {
        concat(&[
            &preamble(self.founding.into()),
            &self.group.to_be_bytes(),
            &self.link.to_be_bytes(),
            &self.nonce,
        ])
    }

    pub(crate) fn decode(data: &[u8]) -> Result<Self, Cause> {
        let mut data = Reader(data);
        Ok(Self {
            founding: read_preamble(&mut data)? != 0,
            group: u64::from_be_bytes(data.take()?),
            link: u32::from_be_bytes(data.take()?),
            nonce: data.take()?,
        })
    }
}

/// The private data of a rejection.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Rejection {
    Refused = 1,
    UnknownGroup,
}

impl Rejection {
    pub(crate) fn encode(self) -> [u8; 8] {
        preamble(self as u8)
    }

    /// Returns `None` if something other than a link-group listener rejected the request.
    pub(crate) fn decode(data: &[u8]) -> Option<Self> {
        let code = read_preamble(&mut Reader(data)).ok()?;
        Some(match code == Self::UnknownGroup as u8 {
            true => Self::UnknownGroup,
            false => Self::Refused,
        })
    }
}

/// One attempt to make a link, as both ends see it.
#[derive(Clone, Copy)]
pub(crate) struct Attempt {
    pub(crate) hello: Hello,
    pub(crate) dialler: IpAddr,
    pub(crate) listener: IpAddr,
}

/// What a handshake yields.
#[derive(Clone, Copy)]
pub(crate) struct Agreement {
    pub(crate) group_key: Key,
    join: Proof,
}

impl Attempt {
    fn sign(&self, key: &Key, purpose: Purpose, nonce: &Nonce) -> Proof {
        let transcript: [u8; 85] = concat(&[
            &[purpose as u8],
            &self.hello.encode(),
            nonce,
            &address_bytes(self.dialler),
            &address_bytes(self.listener),
        ]);
        Proof(hmac_sha256(&key.0, &transcript))
    }

    /// The listener's step. `key` is the pre-shared key for a founding link, else the group's.
    /// Returns the private data of the reply too.
    pub(crate) fn welcome(&self, key: &Key, nonce: &Nonce) -> (Agreement, [u8; 56]) {
        let group_key = match self.hello.founding {
            true => Key(self.sign(key, Purpose::GroupKey, nonce).0),
            false => *key,
        };
        let join = self.sign(&group_key, Purpose::Join, nonce);
        let welcome = self.sign(&group_key, Purpose::Welcome, nonce);
        let reply = concat(&[&preamble(0), nonce, &welcome.0]);
        (Agreement { group_key, join }, reply)
    }

    /// The dialler's step: checks the listener's reply.
    pub(crate) fn check_welcome(&self, key: &Key, reply: &[u8]) -> Result<Agreement, Cause> {
        let mut reply = Reader(reply);
        read_preamble(&mut reply)?;
        let (nonce, proof) = (reply.take()?, Proof(reply.take()?));
        let (agreement, _) = self.welcome(key, &nonce);
        let genuine = proof == self.sign(&agreement.group_key, Purpose::Welcome, &nonce);
        genuine.then_some(agreement).ok_or(Cause::KeyMismatch)
    }
}

impl Agreement {
    /// The dialler's first frame.
    pub(crate) fn join(&self) -> Result<Message, NoMemory> {
        Message::with_body(Kind::Join, 0, &self.join.0)
    }

    /// The listener's last step: checks the first frame.
    pub(crate) fn check_join(&self, head: &[u8], body: &[u8]) -> Result<(), Cause> {
        require(frame::decode(head, None)?.0.kind == Kind::Join)?;
        let genuine = Proof(Reader(body).take()?) == self.join;
        genuine.then_some(()).ok_or(Cause::KeyMismatch)
    }
}

/// What only the two ends of a TCP connection, and those on its path, know about it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Identity {
    pub(crate) tuple: Tuple,
    /// The sequence number of the client's first byte.
    pub(crate) client_start: u32,
    /// The sequence number of the server's first byte.
    pub(crate) server_start: u32,
}

impl Identity {
    pub(crate) fn prove(&self, key: &Key, purpose: Purpose, stream: u64) -> Proof {
        let transcript: [u8; 17 + Tuple::LEN] = concat(&[
            &[purpose as u8],
            &stream.to_be_bytes(),
            &self.tuple.encode(),
            &self.client_start.to_be_bytes(),
            &self.server_start.to_be_bytes(),
        ]);
        Proof(hmac_sha256(&key.0, &transcript))
    }
}

impl Role {
    /// The dialler offers streams 1, 3, 5 and so on, and the listener the even ones.
    pub(crate) fn first_stream(self) -> u64 {
        match self {
            Self::Dialler => 1,
            Self::Listener => 2,
        }
    }
}
