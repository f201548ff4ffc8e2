// SPDX-License-Identifier: GPL-2.0

//! `ferrule run`.

use super::{netlink::Family, uapi};
use anyhow::{ensure, Context, Result};
use std::{
    env,
    ffi::OsString,
    io::ErrorKind,
    os::unix::process::CommandExt,
    path::PathBuf,
    process::{Command, ExitCode},
};

const LIBRARY: &str = "libferrule_preload.so";

/// Looks where the library is installed, and then where Cargo leaves it.
fn find_library() -> Result<PathBuf> {
    let program = env::current_exe()?;
    let installed = program.with_file_name("../lib/ferrule").join(LIBRARY);
    let library = installed
        .canonicalize()
        .or(program.with_file_name(LIBRARY).canonicalize());
    let library = library.with_context(|| format!("cannot find {installed:?}"))?;
    let is_split = library.to_string_lossy().contains([' ', ':']);
    ensure!(
        !is_split,
        "LD_PRELOAD cannot name {library:?}, which has a space or a colon"
    );
    Ok(library)
}

/// Returns only if the program cannot be started, with the status that a shell would give.
pub fn exec(words: &[OsString]) -> Result<ExitCode> {
    let (program, arguments) = words.split_first().context("no program was named")?;
    let mut preload = find_library()?.into_os_string();
    if let Some(others) = env::var_os("LD_PRELOAD") {
        preload.push(":");
        preload.push(others);
    }

    // The program works without link groups, so it still runs.
    match Family::open().and_then(|family| family.dump(uapi::Command::EndpointGet)) {
        Ok(endpoints) if !endpoints.is_empty() => {}
        Ok(_) => eprintln!("ferrule: connections stay on TCP until `ferrule endpoint add ADDRESS`"),
        Err(error) => eprintln!("ferrule: connections stay on TCP: {error:#}"),
    }

    let error = Command::new(program)
        .args(arguments)
        .env("LD_PRELOAD", preload)
        .exec();
    eprintln!("ferrule: cannot run {program:?}: {error}");
    Ok(ExitCode::from(if error.kind() == ErrorKind::NotFound {
        127
    } else {
        126
    }))
}
