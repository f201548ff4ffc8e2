// SPDX-License-Identifier: GPL-2.0

//! The `ferrule` command.

#![forbid(unsafe_code)]

mod linkgroup;

use clap::Parser;
use std::{io, process::ExitCode};

/// Carries TCP programs over groups of RDMA links
#[derive(Parser)]
#[command(version)]
enum Command {
    #[command(flatten)]
    LinkGroup(linkgroup::Command),
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::LinkGroup(command) => command.run(),
    };
    outcome.unwrap_or_else(|error| {
        // The reader has seen enough, as with `ferrule show | head`.
        if error.downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        eprintln!("ferrule: {error:#}");
        ExitCode::FAILURE
    })
}
