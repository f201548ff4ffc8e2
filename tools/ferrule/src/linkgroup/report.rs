// SPDX-License-Identifier: GPL-2.0

//! `ferrule show` and `ferrule monitor`.

use super::{
    netlink::Family,
    record::{self, Record},
    uapi::{Command, Status},
};
use anyhow::Result;
use serde_json::{json, Value};
use std::{io::Write, net::SocketAddr};

fn explanation(status: Status) -> &'static str {
    match status {
        Status::Moved => "on RDMA",
        Status::Moving => "moving to RDMA",
        Status::Reset => "reset",
        Status::Young => "on TCP: it is still new, and has carried little",
        Status::NoEndpoint => "on TCP: its local address is not an endpoint",
        Status::NoDevice => "on TCP: its local address has no active RDMA device",
        Status::Dialling => "on TCP: the peer is being dialled",
        Status::PeerUnreachable => "on TCP: no link-group endpoint answers at the peer's address",
        Status::KeyMismatch => "on TCP: the two hosts' pre-shared keys differ",
        Status::NoGroup => "on TCP: the client's address has no working group with this host",
        Status::NotOffered => {
            "on TCP: the server has not offered to move it, and may not have opted in"
        }
        Status::PeerRefused => "on TCP: the peer refused, and may not have opted in",
        Status::Loopback => "on TCP: it does not leave this host",
        Status::Tunnel => "on TCP: its route is a tunnel, or leaves by another interface",
        Status::Ipsec => "on TCP: IPsec protects it",
        Status::Signed => "on TCP: TCP-MD5 or TCP-AO protects it",
        Status::Unsupported => "on TCP: it uses SO_ZEROCOPY, or its socket has been disconnected",
    }
}

/// A field as plain text. Control characters in a device's name cannot reach the terminal.
fn field(record: &Record, name: &str) -> String {
    match &record[name] {
        Value::String(text) => text.escape_debug().to_string(),
        other => other.to_string(),
    }
}

fn socket_address(record: &Record, end: &str) -> Result<SocketAddr> {
    let port = field(record, &format!("{end}-port"));
    Ok(SocketAddr::new(field(record, end).parse()?, port.parse()?))
}

fn state(record: &Record) -> String {
    match record.get("cause") {
        Some(_) => format!("{} ({})", field(record, "state"), field(record, "cause")),
        None => field(record, "state"),
    }
}

fn describe_group(group: &Record) -> String {
    let [number, remote, connections] =
        ["group", "remote", "connections"].map(|name| field(group, name));
    format!(
        "group {number} to {remote}: {}, connections {connections}",
        state(group)
    )
}

fn describe_link(link: &Record) -> String {
    let [number, local, remote, device] =
        ["link", "local", "remote", "device"].map(|name| field(link, name));
    format!(
        "link {number} {local} to {remote} on {device}: {}",
        state(link)
    )
}

fn describe_traffic(record: &Record, carrier: &str) -> String {
    let [sent, received] =
        ["sent", "received"].map(|way| field(record, &format!("{carrier}-{way}")));
    format!(
        "{} sent {sent}, received {received}",
        carrier.to_uppercase()
    )
}

fn write_connection(out: &mut impl Write, connection: &Record) -> Result<()> {
    let (local, remote) = (
        socket_address(connection, "local")?,
        socket_address(connection, "remote")?,
    );
    let known = Status::ALL
        .iter()
        .find(|status| connection["status"] == record::name(status));
    let words = known.map_or(field(connection, "status"), |status| {
        explanation(*status).into()
    });
    let group = connection
        .get("group")
        .map(|group| format!(" in group {group}"));
    writeln!(
        out,
        "connection {local} to {remote}{}: {words}",
        group.unwrap_or_default()
    )?;
    let [rdma, tcp] = ["rdma", "tcp"].map(|carrier| describe_traffic(connection, carrier));
    Ok(writeln!(out, "    {rdma}; {tcp}")?)
}

pub fn show(family: &Family, json: bool, out: &mut impl Write) -> Result<()> {
    let settings = family.dump(Command::SettingsGet)?.pop().unwrap_or_default();
    let endpoints = family.dump(Command::EndpointGet)?;
    let groups = family.dump(Command::GroupGet)?;
    let links = family.dump(Command::LinkGet)?;
    let connections = family.dump(Command::ConnectionGet)?;
    if json {
        let all = json!({
            "settings": settings,
            "endpoints": endpoints,
            "groups": groups,
            "links": links,
            "connections": connections,
        });
        return Ok(writeln!(out, "{all}")?);
    }

    let key = if settings["has-key"] == true {
        "a"
    } else {
        "no"
    };
    let seconds = settings["timeout-ms"].as_f64().unwrap_or_default() / 1000.0;
    let bytes = &settings["move-after"];
    writeln!(
        out,
        "time-out {seconds} s, move after {bytes} bytes, {key} pre-shared key"
    )?;
    for endpoint in &endpoints {
        let device = endpoint.get("device").map(|_| field(endpoint, "device"));
        let device = device.unwrap_or("no active RDMA device".into());
        writeln!(out, "endpoint {} on {device}", field(endpoint, "local"))?;
    }
    for group in &groups {
        writeln!(out, "{}", describe_group(group))?;
        for link in links.iter().filter(|link| link["group"] == group["group"]) {
            writeln!(
                out,
                "    {}; {}",
                describe_link(link),
                describe_traffic(link, "rdma")
            )?;
        }
    }
    connections
        .iter()
        .try_for_each(|connection| write_connection(out, connection))
}

pub fn monitor(family: Family, json: bool, out: &mut impl Write) -> Result<()> {
    family.listen(|command, mut event| {
        let (subject, words) = match command {
            Command::GroupNtf => ("group", describe_group(&event)),
            Command::LinkNtf => (
                "link",
                format!("group {} {}", event["group"], describe_link(&event)),
            ),
            _ => return Ok(()),
        };
        event["event"] = subject.into();
        Ok(writeln!(
            out,
            "{}",
            if json { event.to_string() } else { words }
        )?)
    })
}
