// SPDX-License-Identifier: GPL-2.0

//! The man pages and shell completions, made from the same text as `--help`.

use anyhow::{Context, Result};
use clap_complete::Shell;
use std::{fs, path::Path};

/// Writes them where `man` and the shells look, given a folder such as /usr/local/share.
pub fn install(mut command: clap::Command, share: &Path) -> Result<()> {
    let folder = |name| {
        let path = share.join(name);
        fs::create_dir_all(&path).with_context(|| format!("cannot make {path:?}"))?;
        anyhow::Ok(path)
    };
    clap_mangen::generate_to(command.clone(), folder("man/man1")?)?;

    let name = command.get_name().to_owned();
    for (shell, place) in [
        (Shell::Bash, "bash-completion/completions"),
        (Shell::Fish, "fish/vendor_completions.d"),
        (Shell::Zsh, "zsh/vendor-completions"),
    ] {
        clap_complete::generate_to(shell, &mut command, &name, folder(place)?)?;
    }
    Ok(())
}
