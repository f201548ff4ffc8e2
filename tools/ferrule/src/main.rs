// SPDX-License-Identifier: GPL-2.0

//! The `ferrule` command.

#![forbid(unsafe_code)]

mod debug;
mod linkgroup;
mod manual;
mod netlink;

use clap::{CommandFactory, Parser};
use std::{io, path::PathBuf, process::ExitCode};

/// Manages Ferrule, the software RDMA stack
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Explain recent error completions and QP failures
    Why(debug::Why),
    /// Make a device or a QP fail as hardware does
    Inject(debug::Inject),
    #[command(flatten)]
    LinkGroup(linkgroup::Command),
    /// Install this command's man pages and shell completions
    Manual {
        /// Where they go, such as /usr/local/share
        folder: PathBuf,
    },
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Why(why) => why.run(&mut io::stdout()).map(|()| ExitCode::SUCCESS),
        Command::Inject(inject) => inject.run().map(|()| ExitCode::SUCCESS),
        Command::LinkGroup(command) => command.run(),
        Command::Manual { folder } => {
            manual::install(Command::command(), &folder).map(|()| ExitCode::SUCCESS)
        }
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
