// SPDX-License-Identifier: GPL-2.0

//! Key files: 64 hexadecimal digits.
//!
//! Anyone who can dial a host can test guesses at its key at leisure, so a passphrase will not do.

use super::uapi::KEY_LEN;
use anyhow::{Context, Result};
use std::{
    fs::{File, OpenOptions},
    io::{self, Read, Write},
    os::unix::fs::OpenOptionsExt,
    path::Path,
};

/// More than any key file holds. It stops a wrong path such as /dev/zero from being read for ever.
const MAX_FILE_LEN: u64 = 4096;

pub fn generate(path: &Path) -> Result<()> {
    let mut key = [0; KEY_LEN];
    File::open("/dev/urandom")?.read_exact(&mut key)?;
    let file = OpenOptions::new()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(path);
    file.and_then(|mut file| writeln!(file, "{}", hex::encode(key)))
        .with_context(|| format!("cannot write {path:?}"))
}

pub fn read(path: &Path) -> Result<[u8; KEY_LEN]> {
    let text = File::open(path).and_then(|file| io::read_to_string(file.take(MAX_FILE_LEN)));
    let text = text.with_context(|| format!("cannot read {path:?} as text"))?;
    parse(&text).with_context(|| {
        format!("{path:?} must hold 64 hexadecimal digits, as `ferrule key generate` writes")
    })
}

fn parse(text: &str) -> Result<[u8; KEY_LEN], hex::FromHexError> {
    let digits: String = text
        .trim_start_matches('\u{feff}')
        .split_whitespace()
        .collect();
    hex::FromHex::from_hex(digits)
}

#[cfg(test)]
mod tests {
    use super::*;

    const DIGITS: &str = "000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f";

    #[test]
    fn a_key_reads_the_same_however_it_was_saved() {
        let key: [u8; KEY_LEN] = std::array::from_fn(|index| index as u8);
        let wrapped = format!("{}\n{}\n", &DIGITS[..60], &DIGITS[60..]);
        let decorated = [
            format!("{DIGITS}\r\n"),
            format!("\u{feff}{DIGITS}\n\n"),
            wrapped,
        ];
        for text in [DIGITS.into(), DIGITS.to_uppercase()]
            .into_iter()
            .chain(decorated)
        {
            assert_eq!(parse(&text), Ok(key), "{text:?}");
        }
    }

    #[test]
    fn anything_else_is_refused() {
        let texts = [
            "",
            "correct horse battery staple",
            &DIGITS[2..],
            &DIGITS.repeat(2),
        ];
        for text in texts {
            assert!(parse(text).is_err(), "{text:?}");
        }
    }
}
