// SPDX-License-Identifier: GPL-2.0

//! Routines from the kernel's library.

use crate::c;
use kernel::{fmt, prelude::*, str::Formatter};

/// Continues a little-endian CRC-32 over `bytes`, inverting nothing.
#[inline]
pub fn crc32(state: u32, bytes: &[u8]) -> u32 {
    // SAFETY: The slice is valid for reading.
    unsafe { c::crc32_le(state, bytes.as_ptr().cast(), bytes.len()) }
}

/// The Internet checksum of `header`, in the order of the wire.
#[inline]
pub fn internet_checksum<const N: usize>(header: &[u8; N]) -> [u8; 2] {
    // SAFETY: The array is valid for reading.
    unsafe { c::ip_compute_csum(header.as_ptr().cast(), N as i32) }.to_ne_bytes()
}

/// A number that cannot be guessed.
pub fn random_u32() -> u32 {
    // SAFETY: It can be called in any context.
    unsafe { c::get_random_u32() }
}

/// A copy of a name or of other short text. It shows any byte that is not printable as an escape.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Name<const N: usize>(pub(crate) [u8; N]);

impl<const N: usize> Name<N> {
    /// As much of `text` as fits.
    pub fn format(text: fmt::Arguments<'_>) -> Self {
        let mut bytes = [0; N];
        let _ = fmt::Write::write_fmt(&mut Formatter::new(&mut bytes[..N - 1]), text);
        Self(bytes)
    }

    /// The text.
    pub fn as_c_str(&self) -> &CStr {
        CStr::from_bytes_until_nul(&self.0).unwrap_or_default()
    }

    /// The text, without its terminator.
    pub fn bytes(&self) -> &[u8] {
        self.as_c_str().to_bytes()
    }
}

impl<const N: usize> fmt::Display for Name<N> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self.as_c_str(), formatter)
    }
}
