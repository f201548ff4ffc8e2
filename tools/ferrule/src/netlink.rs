// SPDX-License-Identifier: GPL-2.0

//! Talking to a module's generic netlink family.
//!
//! It uses a plain socket: neli's router drops the words of a refusal, and reads from a second
//! thread, which makes the kernel fail a dump now and then.

use anyhow::{anyhow, Context, Result};
use heck::ToKebabCase;
use neli::{
    consts::{
        genl::{CtrlAttr, CtrlAttrMcastGrp, CtrlCmd},
        nl::{GenlId, NlmF, NlmsgerrAttr},
        socket::NlFamily,
    },
    err::Nlmsgerr,
    genl::{AttrTypeBuilder, Genlmsghdr, GenlmsghdrBuilder, NlattrBuilder},
    nl::{NlPayload, NlmsghdrBuilder},
    socket::synchronous::NlSocketHandle,
    types::GenlBuffer,
    utils::Groups,
};
use std::{ffi::CStr, fmt::Debug, io};

type Message = Genlmsghdr<u8, u16>;

/// A message's attributes, by their numbers.
pub type Attributes = Vec<(u16, Vec<u8>)>;

pub struct Socket {
    handle: NlSocketHandle,
    family: u16,
    version: u8,
    description: Message,
}

/// The name that a family's specification has for an attribute or a value.
pub fn name(variant: impl Debug) -> String {
    format!("{variant:?}").to_kebab_case()
}

pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim_end_matches('\0').into()
}

pub fn uint(bytes: &[u8]) -> Option<u64> {
    let short = bytes
        .try_into()
        .map(|short| u32::from_ne_bytes(short).into());
    short.or(bytes.try_into().map(u64::from_ne_bytes)).ok()
}

/// Prefers the kernel's own words to its error number.
fn check<T>(outcome: &Nlmsgerr<T>) -> Result<()> {
    let mut attributes = outcome.ext_ack().iter();
    let words = attributes.find(|attribute| *attribute.nla_type().nla_type() == NlmsgerrAttr::Msg);
    match (-outcome.error(), words) {
        (0, _) => Ok(()),
        (_, Some(words)) => Err(anyhow!(text(words.nla_payload().as_ref()))),
        (libc::EPERM, None) => Err(anyhow!("this needs CAP_NET_ADMIN: run it as root")),
        (errno, None) => Err(io::Error::from_raw_os_error(errno).into()),
    }
}

/// Sends a request, and collects the replies up to the acknowledgement or the end of the dump.
fn exchange(
    socket: &NlSocketHandle,
    (family, version, command): (u16, u8, u8),
    flags: NlmF,
    attributes: impl IntoIterator<Item = (u16, Vec<u8>)>,
) -> Result<Vec<Message>> {
    let mut buffer = GenlBuffer::new();
    for (number, value) in attributes {
        let number = AttrTypeBuilder::default().nla_type(number).build()?;
        buffer.push(
            NlattrBuilder::default()
                .nla_type(number)
                .nla_payload(value)
                .build()?,
        );
    }
    let message: Message = GenlmsghdrBuilder::default()
        .cmd(command)
        .version(version)
        .attrs(buffer)
        .build()?;
    let request = NlmsghdrBuilder::default()
        .nl_type(family)
        .nl_flags(NlmF::REQUEST | flags)
        .nl_payload(NlPayload::Payload(message));
    socket.send(&request.build()?)?;

    let mut replies = Vec::new();
    loop {
        for reply in socket.recv::<u16, Message>()?.0 {
            match reply?.nl_payload() {
                NlPayload::Payload(message) => replies.push(message.clone()),
                NlPayload::Err(refusal) => return check(refusal).and(Ok(replies)),
                NlPayload::DumpExtAck(end) => return check(end).and(Ok(replies)),
                NlPayload::Ack(_) | NlPayload::Empty => return Ok(replies),
            }
        }
    }
}

fn attributes_of(message: &Message) -> Attributes {
    let attributes = message.attrs().iter();
    attributes
        .map(|it| (*it.nla_type().nla_type(), it.nla_payload().as_ref().into()))
        .collect()
}

impl Socket {
    /// Asking for a family by name makes the kernel load its module, if that has an alias for it.
    /// `missing` is the error for when there is no such family even so.
    pub fn open(family: &CStr, version: u8, missing: &'static str) -> Result<Self> {
        let handle = NlSocketHandle::connect(NlFamily::Generic, None, Groups::empty())?;
        handle.enable_ext_ack(true)?;
        let name = (
            CtrlAttr::FamilyName.into(),
            family.to_bytes_with_nul().into(),
        );
        let get_family = (GenlId::Ctrl.into(), version, CtrlCmd::Getfamily.into());
        let description = exchange(&handle, get_family, NlmF::ACK, [name])
            .ok()
            .and_then(|mut replies| replies.pop())
            .context(missing)?;
        let attributes = description.attrs().get_attr_handle();
        Ok(Self {
            family: attributes.get_attr_payload_as(CtrlAttr::FamilyId.into())?,
            handle,
            version,
            description,
        })
    }

    pub fn change(
        &self,
        command: u8,
        attributes: impl IntoIterator<Item = (u16, Vec<u8>)>,
    ) -> Result<()> {
        let address = (self.family, self.version, command);
        exchange(&self.handle, address, NlmF::ACK, attributes).map(drop)
    }

    pub fn dump(&self, command: u8) -> Result<Vec<Attributes>> {
        let replies = exchange(
            &self.handle,
            (self.family, self.version, command),
            NlmF::DUMP,
            [],
        )?;
        Ok(replies.iter().map(attributes_of).collect())
    }

    /// Calls `handle` for each notification of the family's only group, until one of the two fails.
    pub fn listen(self, mut handle: impl FnMut(u8, Attributes) -> Result<()>) -> Result<()> {
        let attributes = self.description.attrs().get_attr_handle();
        let groups = attributes.get_nested_attributes::<u16>(CtrlAttr::McastGroups.into())?;
        let group = groups.get_nested_attributes::<CtrlAttrMcastGrp>(1)?;
        let group = group.get_attr_payload_as(CtrlAttrMcastGrp::Id)?;
        self.handle
            .add_mcast_membership(Groups::new_groups(&[group]))?;
        loop {
            for notification in self.handle.recv::<u16, Message>()?.0 {
                if let Some(message) = notification?.get_payload() {
                    handle(*message.cmd(), attributes_of(message))?;
                }
            }
        }
    }
}
