// SPDX-License-Identifier: GPL-2.0

//! The `ferrule` command.

#![forbid(unsafe_code)]

mod linkgroup;
mod manual;

use clap::{CommandFactory, Parser};
use std::{io, path::PathBuf, process::ExitCode};

/// Manages Ferrule, the software RDMA stack
#[derive(Parser)]
#[command(version)]
enum Command {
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
