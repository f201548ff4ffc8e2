// SPDX-License-Identifier: GPL-2.0

//! The standard port counters, which ib_core asks for by MAD and shows in `ports/1/counters`.

use super::driver;
use crate::{c, ib::Driver};
use kernel::prelude::*;

const CLASS_PORT_INFO: u16 = 0x01;
const PORT_COUNTERS: u16 = 0x12;
const PORT_COUNTERS_EXTENDED: u16 = 0x1d;
/// There are 64-bit counters, but none that tell unicast from multicast.
const EXTENDED_WIDTH_WITHOUT_IETF: u16 = 1 << 10;
/// Where the attribute starts in a MAD's data.
const ATTRIBUTE: usize = 40;
const DATA_BYTES: usize = c::IB_MGMT_MAD_DATA as usize;

/// Writes the attribute `id` into zeroed `data`, if it is one that we have.
fn answer<D: Driver>(driver: &D, id: u16, data: &mut [u8; DATA_BYTES]) -> Option<()> {
    let read = |name| {
        let index = D::COUNTERS.iter().position(|known| *known == name);
        index.map_or(0, |index| driver.counter_with_sets(index))
    };
    let mut put = |offset, bytes: &[u8]| {
        data[ATTRIBUTE + offset..][..bytes.len()].copy_from_slice(bytes);
    };
    match id {
        CLASS_PORT_INFO => put(2, &EXTENDED_WIDTH_WITHOUT_IETF.to_be_bytes()),
        PORT_COUNTERS => put(7, &[read(c"link_downed").try_into().unwrap_or(u8::MAX)]),
        PORT_COUNTERS_EXTENDED => {
            // Data is counted in words of four bytes.
            put(8, &(read(c"sent_bytes") / 4).to_be_bytes());
            put(16, &(read(c"rcvd_bytes") / 4).to_be_bytes());
            put(24, &read(c"sent_pkts").to_be_bytes());
            put(32, &read(c"rcvd_pkts").to_be_bytes());
        }
        _ => return None,
    }
    Some(())
}

/// Answers only the host's own queries. A MAD from the wire has a completion, and passes on.
pub(super) unsafe extern "C" fn process_mad<D: Driver>(
    device: *mut c::ib_device,
    _flags: c_int,
    _port: u32,
    completion: *const c::ib_wc,
    _grh: *const c::ib_grh,
    query: *const c::ib_mad,
    reply: *mut c::ib_mad,
    _reply_size: *mut usize,
    _reply_pkey_index: *mut u16,
) -> c_int {
    // SAFETY: The query is a whole MAD.
    let header = unsafe { (*query).mad_hdr };
    let is_ours = completion.is_null()
        && u32::from(header.mgmt_class) == c::IB_MGMT_CLASS_PERF_MGMT
        && u32::from(header.method) == c::IB_MGMT_METHOD_GET;
    let mut data = [0; DATA_BYTES];
    // SAFETY: The device has its data.
    let driver = unsafe { driver::<D>(device) };
    if !is_ours || answer(&**driver, u16::from_be(header.attr_id), &mut data).is_none() {
        return c::IB_MAD_RESULT_SUCCESS as c_int;
    }
    // SAFETY: The reply is a whole MAD, and is ours to write.
    unsafe { (*reply).data = data };
    (c::IB_MAD_RESULT_SUCCESS | c::IB_MAD_RESULT_REPLY) as c_int
}
