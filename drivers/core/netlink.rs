// SPDX-License-Identifier: GPL-2.0

//! The generic netlink family, as `Documentation/netlink/specs/ferrule-debug.yaml` describes it.

use crate::{
    faults::Fault,
    host::Host,
    log::Record,
    uapi::{self, Attribute, Command, LONGEST_DELAY, TOTAL_LOSS},
};
use core::ops::RangeInclusive;
use ferrule_kapi::{
    abi::{Qpn, Status},
    genl::{Description, Dump, Handler, Message, Policy, Refusal, Request},
    task::now,
};
use kernel::prelude::*;

const NANOSECONDS_IN_MILLISECOND: u64 = 1_000_000;

pub(crate) const DESCRIPTION: Description = Description {
    name: uapi::FAMILY_NAME,
    version: uapi::FAMILY_VERSION as u32,
    group: None,
    attributes: &[
        (Attribute::Device as u16, Policy::Binary(64)),
        (Attribute::Qp as u16, Policy::Uint),
        (Attribute::Status as u16, Policy::Uint),
        (Attribute::Fault as u16, Policy::Uint),
        (Attribute::Amount as u16, Policy::Uint),
        (Attribute::Seed as u16, Policy::Uint),
    ],
    changes: &[Command::Inject as u8],
    dumps: &[Command::RecordGet as u8],
};

impl Handler for Host {
    fn change(&self, request: &Request<'_>) -> Result<(), Refusal> {
        let name = request.bytes(Attribute::Device as u16).unwrap_or_default();
        let device = self
            .find(name.strip_suffix(&[0]).unwrap_or(name))
            .ok_or(Refusal(ENODEV, c"Ferrule has no device of that name"))?;
        let no_such_qp = Refusal(ENOENT, c"the device has no QP of that number");
        let qp = match request.uint(Attribute::Qp as u16) {
            Some(number) if number > Qpn::MULTICAST.get().into() => return Err(no_such_qp),
            number => number.map(|number| Qpn::new(number as u32)),
        };
        device
            .inject(fault_in(request)?, qp)
            .map_err(|error| match error {
                ENOENT => no_such_qp,
                EINVAL => Refusal(error, c"that fault is one of a whole device, not of a QP"),
                EPERM => Refusal(EINVAL, c"ib_core cannot bring QP 1 back from a failure"),
                _ => Refusal(error, c"the device is being removed"),
            })
    }

    fn dump(&self, _request: &Request<'_>, dump: &mut Dump<'_>) -> Result {
        let mut next = dump.position();
        while let Some(record) = self.log.first_from(next) {
            next = record.number + 1;
            let user = record.incident.owner.and_then(|owner| owner.user);
            if dump.may_read(user.map(|user| user.uid)) {
                dump.entry(record.number, |message| put_record(message, &record))?;
            }
        }
        Ok(())
    }
}

fn fault_in(request: &Request<'_>) -> Result<Fault, Refusal> {
    let number = |attribute: Attribute| request.uint(attribute as u16);
    let amount = |range: RangeInclusive<u64>, words| {
        let amount = number(Attribute::Amount).filter(|amount| range.contains(amount));
        amount.ok_or(Refusal(ERANGE, words))
    };
    let count = || amount(1..=u64::MAX, c"the count must be at least 1");
    let time = || {
        let milliseconds = amount(1..=LONGEST_DELAY, c"the time must be from 1 ms to 60 s");
        milliseconds.map(|time| time * NANOSECONDS_IN_MILLISECOND)
    };
    let status = || {
        let status = number(Attribute::Status).and_then(|it| Status::from_raw(it.try_into().ok()?));
        let status = status.filter(|status| *status != Status::Success);
        status.ok_or(Refusal(
            EINVAL,
            c"that is not the status of a failed request",
        ))
    };
    let kind = number(Attribute::Fault).and_then(uapi::Fault::from_number);
    Ok(match kind.ok_or(Refusal(EINVAL, c"unknown fault"))? {
        uapi::Fault::Clear => Fault::Clear,
        uapi::Fault::PortFlap => Fault::PortFlap(time()?),
        uapi::Fault::Fatal => Fault::Fatal,
        uapi::Fault::QpError => Fault::QpError,
        uapi::Fault::Status => Fault::Status(status()?, count()?),
        uapi::Fault::CqOverrun => Fault::CqOverrun,
        uapi::Fault::Rnr => Fault::Rnr(count()?),
        uapi::Fault::Loss => Fault::Loss {
            share: amount(1..=TOTAL_LOSS, c"the loss must be from 0.0001% to 100%")?,
            state: number(Attribute::Seed).unwrap_or_default(),
        },
        uapi::Fault::SlowFlush => Fault::SlowFlush(time()?),
    })
}

fn put_record(message: &mut Message<'_>, record: &Record) -> Result {
    let incident = &record.incident;
    let (owner, peer) = (incident.owner.as_ref(), incident.peer.as_ref());
    let qp_number = |qp: Option<Qpn>| qp.map(|qp| qp.get().into());
    let numbers = [
        (Attribute::Qp, qp_number(incident.qp)),
        (Attribute::AgeNs, Some(now() - record.time)),
        (Attribute::Repeats, Some(record.repeats)),
        (
            Attribute::Pid,
            owner.and_then(|it| Some(it.user?.pid.into())),
        ),
        (Attribute::Status, incident.status.map(|it| it as u64)),
        (Attribute::WrId, incident.request),
        (Attribute::PeerQp, qp_number(peer.and_then(|it| it.qp))),
    ];
    let texts = [
        (Attribute::Device, Some(incident.device.bytes())),
        (Attribute::Owner, owner.map(|it| it.name.bytes())),
        (Attribute::Cause, Some(incident.cause.bytes())),
        (Attribute::Local, peer.map(|it| &it.local.0[..])),
        (Attribute::Remote, peer.map(|it| &it.remote.0[..])),
    ];
    for (attribute, value) in texts {
        value.map_or(Ok(()), |value| message.bytes(attribute as u16, value))?;
    }
    for (attribute, value) in numbers {
        value.map_or(Ok(()), |value| message.uint(attribute as u16, value))?;
    }
    Ok(())
}
