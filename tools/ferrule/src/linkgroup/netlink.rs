// SPDX-License-Identifier: GPL-2.0

//! Talking to the module.
//!
//! It uses a plain socket: neli's router drops the words of a refusal, and reads from a second
//! thread, which makes the kernel fail a dump now and then.

use super::{
    record::{self, Record},
    uapi::{self, Attribute, Command},
};
use anyhow::{anyhow, Context, Result};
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
use std::io;

type Message = Genlmsghdr<u8, u16>;

pub struct Family {
    socket: NlSocketHandle,
    id: u16,
    monitor_group: u32,
}

/// Prefers the kernel's own words to its error number.
fn check<T>(outcome: &Nlmsgerr<T>) -> Result<()> {
    let mut attributes = outcome.ext_ack().iter();
    let words = attributes.find(|attribute| *attribute.nla_type().nla_type() == NlmsgerrAttr::Msg);
    match (-outcome.error(), words) {
        (0, _) => Ok(()),
        (_, Some(words)) => Err(anyhow!(record::text(words.nla_payload().as_ref()))),
        (libc::EPERM, None) => Err(anyhow!("this needs CAP_NET_ADMIN: run it as root")),
        (errno, None) => Err(io::Error::from_raw_os_error(errno).into()),
    }
}

/// Sends a request, and collects the replies up to the acknowledgement or the end of the dump.
fn exchange(
    socket: &NlSocketHandle,
    (family, command): (u16, u8),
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
        .version(uapi::FAMILY_VERSION)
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

fn decode(message: &Message) -> Record {
    let attributes = message.attrs().iter();
    record::decode(attributes.map(|attribute| {
        (
            *attribute.nla_type().nla_type(),
            attribute.nla_payload().as_ref(),
        )
    }))
}

impl Family {
    /// Asking for the family by name makes the kernel load the module.
    pub fn open() -> Result<Self> {
        let socket = NlSocketHandle::connect(NlFamily::Generic, None, Groups::empty())?;
        socket.enable_ext_ack(true)?;
        let name = (
            CtrlAttr::FamilyName.into(),
            uapi::FAMILY_NAME.to_bytes_with_nul().into(),
        );
        let get_family = (GenlId::Ctrl.into(), CtrlCmd::Getfamily.into());
        let family = exchange(&socket, get_family, NlmF::ACK, [name])
            .ok()
            .and_then(|mut replies| replies.pop());
        let family = family
            .context("ferrule_linkgroup did not load: `modprobe ferrule_linkgroup` says why")?;

        let attributes = family.attrs().get_attr_handle();
        let groups = attributes.get_nested_attributes::<u16>(CtrlAttr::McastGroups.into())?;
        let only_group = groups.get_nested_attributes::<CtrlAttrMcastGrp>(1)?;
        Ok(Self {
            id: attributes.get_attr_payload_as(CtrlAttr::FamilyId.into())?,
            monitor_group: only_group.get_attr_payload_as(CtrlAttrMcastGrp::Id)?,
            socket,
        })
    }

    pub fn change(
        &self,
        command: Command,
        attributes: impl IntoIterator<Item = (Attribute, Vec<u8>)>,
    ) -> Result<()> {
        let attributes = attributes
            .into_iter()
            .map(|(attribute, value)| (attribute as u16, value));
        exchange(
            &self.socket,
            (self.id, command as u8),
            NlmF::ACK,
            attributes,
        )
        .map(drop)
    }

    pub fn dump(&self, command: Command) -> Result<Vec<Record>> {
        let replies = exchange(&self.socket, (self.id, command as u8), NlmF::DUMP, [])?;
        Ok(replies.iter().map(decode).collect())
    }

    /// Calls `handle` for each notification, until one of the two fails.
    pub fn listen(self, mut handle: impl FnMut(Command, Record) -> Result<()>) -> Result<()> {
        self.socket
            .add_mcast_membership(Groups::new_groups(&[self.monitor_group]))?;
        loop {
            for notification in self.socket.recv::<u16, Message>()?.0 {
                if let Some(message) = notification?.get_payload() {
                    if let Some(command) = Command::from_number((*message.cmd()).into()) {
                        handle(command, decode(message))?;
                    }
                }
            }
        }
    }
}
