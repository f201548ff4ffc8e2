// SPDX-License-Identifier: GPL-2.0

//! The generic netlink family, as `Documentation/netlink/specs/ferrule-lg.yaml` describes it.

use crate::{
    connection::Connection,
    group::{state_of, Engine, Group},
    host::{Host, Settings},
    hosts::Hosts,
    link::{Link, Wire},
    protocol::{self, handshake::Key},
    uapi::{self, Attribute, Command, State},
};
use core::net::IpAddr;
use ferrule_kapi::genl::{Description, Dump, Handler, Message, Policy, Refusal, Request};
use kernel::{prelude::*, sync::Arc};

const TIMEOUT_RANGE: core::ops::RangeInclusive<u64> = 1000..=3_600_000;

pub(crate) const DESCRIPTION: Description = Description {
    name: uapi::FAMILY_NAME,
    version: uapi::FAMILY_VERSION as u32,
    group: Some(uapi::MONITOR_GROUP),
    attributes: &[
        (Attribute::Local as u16, Policy::Binary(16)),
        (Attribute::Link as u16, Policy::Uint),
        (Attribute::Drained as u16, Policy::Uint),
        (Attribute::Key as u16, Policy::Binary(uapi::KEY_LEN as u16)),
        (Attribute::TimeoutMs as u16, Policy::Uint),
        (Attribute::MoveAfter as u16, Policy::Uint),
    ],
    changes: &[
        Command::EndpointAdd as u8,
        Command::EndpointDel as u8,
        Command::SettingsSet as u8,
        Command::LinkSet as u8,
    ],
    dumps: &[
        Command::EndpointGet as u8,
        Command::SettingsGet as u8,
        Command::GroupGet as u8,
        Command::LinkGet as u8,
        Command::ConnectionGet as u8,
    ],
};

impl Handler for Hosts {
    fn change(&self, request: &Request<'_>) -> Result<(), Refusal> {
        let host = self.find_or_start(request.net());
        let host = host.map_err(|error| Refusal(error, c"out of memory"))?;
        match Command::from_number(request.command().into()) {
            Some(Command::EndpointAdd) => add_endpoint(&host, address_in(request)?)?,
            Some(Command::EndpointDel) => remove_endpoint(&host, address_in(request)?)?,
            Some(Command::SettingsSet) => change_settings(&host, request)?,
            Some(Command::LinkSet) => drain_link(&host, request)?,
            _ => return Err(Refusal(EOPNOTSUPP, c"unknown command")),
        }
        // What failed before may work now.
        host.paths.lock().forget(|_| true);
        host.keeper.schedule();
        Ok(())
    }

    fn dump(&self, request: &Request<'_>, dump: &mut Dump<'_>) -> Result {
        match (
            Command::from_number(request.command().into()),
            self.find(request.net()),
        ) {
            (Some(Command::SettingsGet), host) => {
                let settings = host.map(|host| *host.settings.lock()).unwrap_or_default();
                dump.entry(0, |message| put_settings(message, &settings))
            }
            (_, None) => Ok(()),
            (Some(Command::EndpointGet), Some(host)) => dump_endpoints(&host, dump),
            (Some(Command::GroupGet), Some(host)) => host.groups().try_for_each(|group| {
                group.read(|engine| {
                    dump.entry(group.serial.into(), |message| {
                        put_group(message, &group, engine)
                    })
                })
            }),
            (Some(Command::LinkGet), Some(host)) => host
                .groups()
                .try_for_each(|group| group.read(|engine| dump_links(&group, engine, dump))),
            (Some(Command::ConnectionGet), Some(host)) => host
                .connections(dump.position())
                .try_for_each(|(key, connection)| dump_connection(key, &connection, dump)),
            _ => Err(EOPNOTSUPP),
        }
    }
}

fn address_in(request: &Request<'_>) -> Result<IpAddr, Refusal> {
    let bytes = request.bytes(Attribute::Local as u16).unwrap_or_default();
    let v4 = <[u8; 4]>::try_from(bytes).map(IpAddr::from);
    let address = v4.or(<[u8; 16]>::try_from(bytes).map(IpAddr::from));
    address
        .map(|address| address.to_canonical())
        .or(Err(Refusal(
            EINVAL,
            c"an address of 4 or 16 bytes is needed",
        )))
}

fn add_endpoint(host: &Arc<Host>, address: IpAddr) -> Result<(), Refusal> {
    let is_link_local = matches!(address, IpAddr::V6(v6) if v6.is_unicast_link_local());
    if address.is_unspecified() || address.is_loopback() || address.is_multicast() || is_link_local
    {
        return Err(Refusal(
            EINVAL,
            c"an endpoint cannot be a wildcard, loopback, multicast or IPv6 link-local address",
        ));
    }
    if host.net.interface_of(address).is_none() {
        return Err(Refusal(
            EADDRNOTAVAIL,
            c"no interface in this network namespace has the address",
        ));
    }
    if !host.settings.lock().endpoints.insert(address) {
        return Err(Refusal(
            ENOSPC,
            c"a network namespace can have only 16 endpoints",
        ));
    }
    // A peer may dial as soon as this returns.
    host.listen();
    Ok(())
}

fn remove_endpoint(host: &Arc<Host>, address: IpAddr) -> Result<(), Refusal> {
    if !host.settings.lock().endpoints.remove(address) {
        return Err(Refusal(ENOENT, c"the address is not an endpoint"));
    }
    host.listen();
    Ok(())
}

fn change_settings(host: &Host, request: &Request<'_>) -> Result<(), Refusal> {
    let mut current = host.settings.lock();
    let uint =
        |attribute: Attribute, otherwise| request.uint(attribute as u16).unwrap_or(otherwise);
    let settings = Settings {
        endpoints: current.endpoints,
        timeout: uint(Attribute::TimeoutMs, current.timeout),
        move_after: uint(Attribute::MoveAfter, current.move_after),
        key: match request.bytes(Attribute::Key as u16) {
            None => current.key,
            Some([]) => None,
            Some(key) => {
                let key = key.try_into().ok().filter(|key| *key != Key::default().0);
                Some(Key(key.ok_or(Refusal(
                    EINVAL,
                    c"a key has 32 bytes, not all zero",
                ))?))
            }
        },
    };
    if !TIMEOUT_RANGE.contains(&settings.timeout) {
        return Err(Refusal(
            ERANGE,
            c"the time-out must be from 1 to 3600 seconds",
        ));
    }
    *current = settings;
    Ok(())
}

fn drain_link(host: &Host, request: &Request<'_>) -> Result<(), Refusal> {
    let serial = request.uint(Attribute::Link as u16);
    let (serial, drained) = serial
        .zip(request.uint(Attribute::Drained as u16))
        .ok_or(Refusal(
            EINVAL,
            c"a link and whether to drain it are needed",
        ))?;
    let drain = |engine: &mut Engine, now| {
        let is_named =
            |link: &&protocol::link::Link<Wire>| u64::from(link.wire.link.serial) == serial;
        let id = engine.channel().links().find(is_named)?.id;
        engine.drain_link(id, drained != 0, now);
        let link = engine.channel().link(id)?;
        announce_link(host, &link.wire.link, state_of_link(link));
        Some(())
    };
    let found = host.groups().find_map(|group| group.update(drain));
    found.ok_or(Refusal(ENOENT, c"there is no such link"))
}

fn put_numbers(message: &mut Message<'_>, numbers: &[(Attribute, u64)]) -> Result {
    let mut numbers = numbers.iter();
    numbers.try_for_each(|(attribute, value)| message.uint(*attribute as u16, *value))
}

fn put_optional(message: &mut Message<'_>, attribute: Attribute, value: Option<u64>) -> Result {
    value.map_or(Ok(()), |value| message.uint(attribute as u16, value))
}

fn put_address(message: &mut Message<'_>, attribute: Attribute, address: IpAddr) -> Result {
    match address {
        IpAddr::V4(v4) => message.bytes(attribute as u16, &v4.octets()),
        IpAddr::V6(v6) => message.bytes(attribute as u16, &v6.octets()),
    }
}

fn put_device(message: &mut Message<'_>, name: Option<&CStr>) -> Result {
    name.map_or(Ok(()), |name| {
        message.bytes(Attribute::Device as u16, name.to_bytes_with_nul())
    })
}

fn put_settings(message: &mut Message<'_>, settings: &Settings) -> Result {
    let numbers = [
        (Attribute::HasKey, settings.key.is_some().into()),
        (Attribute::TimeoutMs, settings.timeout),
        (Attribute::MoveAfter, settings.move_after),
    ];
    put_numbers(message, &numbers)
}

fn dump_endpoints(host: &Host, dump: &mut Dump<'_>) -> Result {
    let endpoints = host.settings.lock().endpoints;
    for (key, address) in (0..).zip(endpoints.iter()) {
        let device = host.device_of(address);
        dump.entry(key, |message| {
            put_address(message, Attribute::Local, address)?;
            put_device(message, device.as_ref().map(|device| device.as_c_str()))
        })?;
    }
    Ok(())
}

fn put_group(message: &mut Message<'_>, group: &Group, engine: &Engine) -> Result {
    let numbers = [
        (Attribute::Group, group.serial.into()),
        (Attribute::State, state_of(engine) as u64),
        (Attribute::Connections, engine.stream_count() as u64),
    ];
    put_numbers(message, &numbers)?;
    put_address(message, Attribute::Remote, group.remote)?;
    put_optional(
        message,
        Attribute::Cause,
        engine.ended().map(|cause| cause as u64),
    )
}

fn state_of_link(link: &protocol::link::Link<Wire>) -> State {
    match (link.stalled, link.drained) {
        (true, _) => State::Stalled,
        (false, true) => State::Drained,
        (false, false) => State::Up,
    }
}

fn put_link(message: &mut Message<'_>, link: &Link, state: State) -> Result {
    let numbers = [
        (Attribute::Link, link.serial.into()),
        (Attribute::State, state as u64),
    ];
    put_numbers(message, &numbers)?;
    put_optional(message, Attribute::Group, link.path().group.map(u64::from))?;
    put_address(message, Attribute::Local, link.local())?;
    put_address(message, Attribute::Remote, link.remote())?;
    put_device(message, link.device())?;
    put_optional(
        message,
        Attribute::Cause,
        link.ended().map(|cause| cause as u64),
    )
}

fn dump_links(group: &Group, engine: &Engine, dump: &mut Dump<'_>) -> Result {
    let key = |link: &protocol::link::Link<Wire>| {
        (u64::from(group.serial) << 32) | u64::from(link.wire.link.serial)
    };
    loop {
        let rest = engine
            .channel()
            .links()
            .filter(|link| key(link) >= dump.position());
        let Some(link) = rest.min_by_key(|link| key(link)) else {
            return Ok(());
        };
        dump.entry(key(link), |message| {
            put_link(message, &link.wire.link, state_of_link(link))?;
            let bytes = [
                (Attribute::RdmaSent, link.bytes_sent),
                (Attribute::RdmaReceived, link.bytes_received),
            ];
            put_numbers(message, &bytes)
        })?;
    }
}

fn dump_connection(key: u64, connection: &Connection, dump: &mut Dump<'_>) -> Result {
    let Some(ends) = connection.ends() else {
        return Ok(());
    };
    let traffic = connection.progress.lock().traffic;
    let numbers = [
        (Attribute::LocalPort, ends.local.port().into()),
        (Attribute::RemotePort, ends.remote.port().into()),
        (Attribute::Status, connection.status() as u64),
        (Attribute::TcpSent, traffic.tcp_sent),
        (Attribute::TcpReceived, traffic.tcp_received),
        (Attribute::RdmaSent, traffic.rdma_sent),
        (Attribute::RdmaReceived, traffic.rdma_received),
    ];
    let group = connection
        .binding()
        .map(|binding| binding.group.serial.into());
    dump.entry(key, |message| {
        put_address(message, Attribute::Local, ends.local.ip())?;
        put_address(message, Attribute::Remote, ends.remote.ip())?;
        put_optional(message, Attribute::Group, group)?;
        put_numbers(message, &numbers)
    })
}

pub(crate) fn announce_group(host: &Host, group: &Group, engine: &Engine) {
    let fill = |message: &mut Message<'_>| put_group(message, group, engine);
    host.family.notify(&host.net, Command::GroupNtf as u8, fill);
}

pub(crate) fn announce_link(host: &Host, link: &Link, state: State) {
    let fill = |message: &mut Message<'_>| put_link(message, link, state);
    host.family.notify(&host.net, Command::LinkNtf as u8, fill);
}
