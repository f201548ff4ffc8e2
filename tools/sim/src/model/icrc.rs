// SPDX-License-Identifier: GPL-2.0

//! The ICRC worked out the slow way, as annex A17 of the IBA describes it.

/// The ICRC of `packet` behind the IP and UDP `headers`.
pub(crate) fn plain_icrc(headers: &[u8], packet: &[u8]) -> [u8; 4] {
    let mut bytes = [&[0xff; 8], headers, packet].concat();
    let ip = &mut bytes[8..];
    if ip[0] >> 4 == 4 {
        // The type of service, the time to live and the checksum.
        for index in [1, 8, 10, 11] {
            ip[index] = 0xff;
        }
    } else {
        // The traffic class, the flow label and the hop limit.
        ip[0] |= 0x0f;
        for index in [1, 2, 3, 7] {
            ip[index] = 0xff;
        }
    }
    // The UDP checksum, and the base header's congestion bits.
    for index in [headers.len() - 2, headers.len() - 1, headers.len() + 4] {
        ip[index] = 0xff;
    }
    crc32fast::hash(&bytes).to_le_bytes()
}
