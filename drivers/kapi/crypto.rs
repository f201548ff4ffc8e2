// SPDX-License-Identifier: GPL-2.0

//! The kernel's cryptographic library.

use crate::c;

/// HMAC-SHA256 of `data`.
pub fn hmac_sha256(key: &[u8], data: &[u8]) -> [u8; 32] {
    let mut mac = [0; 32];
    let out = mac.as_mut_ptr();
    // SAFETY: The slices are valid for reading, and `out` for writing a digest.
    unsafe { c::hmac_sha256_usingrawkey(key.as_ptr(), key.len(), data.as_ptr(), data.len(), out) };
    mac
}

/// Compares two secrets without showing where they differ.
pub fn equal_in_constant_time<const N: usize>(a: &[u8; N], b: &[u8; N]) -> bool {
    // SAFETY: Both arrays are valid for reading `N` bytes.
    unsafe { c::__crypto_memneq(a.as_ptr().cast(), b.as_ptr().cast(), N) == 0 }
}

/// Bytes that cannot be guessed. It waits for the generator to be seeded.
pub fn random_bytes<const N: usize>() -> kernel::error::Result<[u8; N]> {
    let mut bytes = [0; N];
    // SAFETY: It has no requirement beyond a context that may sleep.
    kernel::error::to_result(unsafe { c::wait_for_random_bytes() })?;
    // SAFETY: The array is valid for writing `N` bytes.
    unsafe { c::get_random_bytes(bytes.as_mut_ptr().cast(), N) };
    Ok(bytes)
}
