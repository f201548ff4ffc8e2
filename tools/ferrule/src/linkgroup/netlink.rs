// SPDX-License-Identifier: GPL-2.0

//! The link groups' netlink family.

use super::{
    record::{decode, Record},
    uapi::{self, Attribute, Command},
};
use crate::netlink::Socket;
use anyhow::Result;

pub struct Family(Socket);

impl Family {
    /// Loads the module, if need be.
    pub fn open() -> Result<Self> {
        let missing = "ferrule_linkgroup did not load: `modprobe ferrule_linkgroup` says why";
        Socket::open(uapi::FAMILY_NAME, uapi::FAMILY_VERSION, missing).map(Self)
    }

    pub fn change(
        &self,
        command: Command,
        attributes: impl IntoIterator<Item = (Attribute, Vec<u8>)>,
    ) -> Result<()> {
        let attributes = attributes.into_iter();
        self.0.change(
            command as u8,
            attributes.map(|(attribute, value)| (attribute as u16, value)),
        )
    }

    pub fn dump(&self, command: Command) -> Result<Vec<Record>> {
        Ok(self.0.dump(command as u8)?.iter().map(decode).collect())
    }

    /// Calls `handle` for each notification, until one of the two fails.
    pub fn listen(self, mut handle: impl FnMut(Command, Record) -> Result<()>) -> Result<()> {
        self.0.listen(|command, attributes| {
            let command = Command::from_number(command.into());
            command.map_or(Ok(()), |command| handle(command, decode(&attributes)))
        })
    }
}
