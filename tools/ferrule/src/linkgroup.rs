// SPDX-License-Identifier: GPL-2.0

//! The subcommands for link groups.

mod key;
mod launch;
mod netlink;
mod record;
mod report;
#[path = "../../../drivers/linkgroup/uapi.rs"]
mod uapi;

use anyhow::{Context, Result};
use clap::{ArgGroup, Subcommand};
use netlink::Family;
use std::{ffi::OsString, io, net::IpAddr, path::PathBuf, process::ExitCode};
use uapi::Attribute;

#[derive(Subcommand)]
pub enum Command {
    /// Name the local addresses whose RDMA devices may carry links
    #[command(subcommand)]
    Endpoint(Endpoint),
    /// Run a program with its TCP connections on link groups
    Run {
        /// The program and its arguments
        #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
        words: Vec<OsString>,
    },
    /// List endpoints, groups, links and connections
    Show {
        /// Print one JSON object
        #[arg(long)]
        json: bool,
    },
    /// Print each change of a group or a link
    Monitor {
        /// Print one JSON object a line
        #[arg(long)]
        json: bool,
    },
    /// Take a link out of use, or put it back
    #[command(subcommand)]
    Link(Link),
    /// Manage the pre-shared key that authenticates first contact
    #[command(subcommand)]
    Key(Key),
    /// Change this network namespace's settings
    #[command(group(ArgGroup::new("setting").required(true).multiple(true)))]
    Set {
        /// How long connections wait when every link is gone (30 at first)
        #[arg(long, group = "setting", value_name = "SECONDS")]
        timeout: Option<u32>,
        /// How much a young connection carries on TCP before it moves (4096 at first)
        #[arg(long, group = "setting", value_name = "BYTES")]
        move_after: Option<u64>,
    },
}

#[derive(Subcommand)]
pub enum Endpoint {
    /// Add an endpoint, loading the module if need be
    Add { address: IpAddr },
    /// Remove an endpoint, and close its links
    Del { address: IpAddr },
}

#[derive(Subcommand)]
pub enum Link {
    /// Use the link, at both ends, only if no other works
    Drain {
        /// The link's number in `ferrule show`
        link: u64,
    },
    /// Use a drained link again
    Resume {
        /// The link's number in `ferrule show`
        link: u64,
    },
}

#[derive(Subcommand)]
pub enum Key {
    /// Write a new key to a file that only its owner can read
    Generate { file: PathBuf },
    /// Require the key in a file of new groups
    Set { file: PathBuf },
    /// Let new groups form without a key
    Clear,
}

fn uint(attribute: Attribute, value: u64) -> (Attribute, Vec<u8>) {
    (attribute, value.to_ne_bytes().into())
}

fn change_endpoint(command: uapi::Command, address: IpAddr) -> Result<()> {
    let bytes = match address {
        IpAddr::V4(v4) => v4.octets().into(),
        IpAddr::V6(v6) => v6.octets().into(),
    };
    let family = Family::open()?;
    let changed = family.change(command, [(Attribute::Local, bytes)]);
    changed.context(address)?;
    let is_idle = |endpoint: &record::Record| {
        endpoint["local"] == address.to_string() && endpoint.get("device").is_none()
    };
    if family.dump(uapi::Command::EndpointGet)?.iter().any(is_idle) {
        eprintln!("ferrule: {address} has no active RDMA device yet, and is used once it has");
    }
    Ok(())
}

fn drain(link: u64, drained: bool) -> Result<()> {
    let attributes = [
        uint(Attribute::Link, link),
        uint(Attribute::Drained, drained.into()),
    ];
    let changed = Family::open()?.change(uapi::Command::LinkSet, attributes);
    changed.context(format!("link {link}"))
}

fn set(attributes: impl IntoIterator<Item = (Attribute, Vec<u8>)>) -> Result<()> {
    Family::open()?.change(uapi::Command::SettingsSet, attributes)
}

impl Command {
    pub fn run(self) -> Result<ExitCode> {
        match self {
            Self::Run { words } => return launch::exec(&words),
            Self::Endpoint(Endpoint::Add { address }) => {
                change_endpoint(uapi::Command::EndpointAdd, address)
            }
            Self::Endpoint(Endpoint::Del { address }) => {
                change_endpoint(uapi::Command::EndpointDel, address)
            }
            Self::Show { json } => report::show(&Family::open()?, json, &mut io::stdout()),
            Self::Monitor { json } => report::monitor(Family::open()?, json, &mut io::stdout()),
            Self::Link(Link::Drain { link }) => drain(link, true),
            Self::Link(Link::Resume { link }) => drain(link, false),
            Self::Key(Key::Generate { file }) => key::generate(&file),
            Self::Key(Key::Set { file }) => set([(Attribute::Key, key::read(&file)?.into())]),
            Self::Key(Key::Clear) => set([(Attribute::Key, Vec::new())]),
            Self::Set {
                timeout,
                move_after,
            } => {
                let timeout =
                    timeout.map(|seconds| uint(Attribute::TimeoutMs, u64::from(seconds) * 1000));
                let move_after = move_after.map(|bytes| uint(Attribute::MoveAfter, bytes));
                set(timeout.into_iter().chain(move_after))
            }
        }?;
        Ok(ExitCode::SUCCESS)
    }
}
