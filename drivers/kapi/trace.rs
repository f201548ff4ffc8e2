// SPDX-License-Identifier: GPL-2.0

//! The tracepoints of `include/trace/events/ferrule.h`. One that is off is a no-op instruction.

use crate::{
    abi::{Completion, QpState, Qpn, SendHead},
    c,
    ib::DeviceRef,
};
use kernel::prelude::*;

/// The length of a base transport header.
const BASE_HEADER: usize = 12;

/// Whether the tracepoint with this key is on. `declare_trace!` only knows the kernel's own.
macro_rules! enabled {
    ($key:ident) => {{
        #[cfg(CONFIG_TRACEPOINTS)]
        {
            #[allow(improper_ctypes)]
            extern "C" {
                static $key: kernel::bindings::tracepoint;
            }
            // SAFETY: It is a tracepoint that C defines.
            unsafe {
                kernel::jump_label::static_branch_unlikely!($key, kernel::bindings::tracepoint, key)
            }
        }
        #[cfg(not(CONFIG_TRACEPOINTS))]
        false
    }};
}

/// The device has read a request from a send queue. `request` gives its start and its length.
#[inline(always)]
pub fn post_send(device: &DeviceRef, qpn: Qpn, request: impl FnOnce() -> (SendHead, u32)) {
    if enabled!(__tracepoint_ferrule_post_send) {
        let (head, length) = request();
        // SAFETY: The device's memory is live.
        unsafe { c::ferrule_post_send(device.as_ptr(), qpn.get(), head.opcode, head.flags, length) }
    }
}

/// The device has taken a receive with room for `length` bytes.
#[inline(always)]
pub fn post_receive(device: &DeviceRef, qpn: Qpn, length: impl FnOnce() -> u32) {
    if enabled!(__tracepoint_ferrule_post_recv) {
        // SAFETY: The device's memory is live.
        unsafe { c::ferrule_post_recv(device.as_ptr(), qpn.get(), length()) }
    }
}

/// A completion goes to its CQ.
#[inline(always)]
pub fn completion(device: &DeviceRef, qpn: Qpn, completion: &Completion) {
    if enabled!(__tracepoint_ferrule_completion) {
        let (kind, status) = (completion.kind as u32, completion.status as u32);
        // SAFETY: The device's memory is live.
        unsafe {
            c::ferrule_completion(device.as_ptr(), qpn.get(), kind, status, completion.length)
        }
    }
}

/// A packet, from its base transport header on, joins a train.
#[inline(always)]
pub fn packet_sent(device: &DeviceRef, packet: &[u8]) {
    if enabled!(__tracepoint_ferrule_packet_sent) && packet.len() >= BASE_HEADER {
        // SAFETY: The device's memory is live, and the packet has a base header.
        unsafe { c::ferrule_packet_sent(device.as_ptr(), packet.as_ptr(), packet.len() as u32) }
    }
}

/// Packets, each from its base transport header on, have arrived intact.
#[inline(always)]
pub fn packets_received<'a>(device: &DeviceRef, packets: impl IntoIterator<Item = &'a [u8]>) {
    if enabled!(__tracepoint_ferrule_packet_received) {
        for packet in packets.into_iter().filter(|it| it.len() >= BASE_HEADER) {
            // SAFETY: The device's memory is live, and the packet has a base header.
            unsafe {
                c::ferrule_packet_received(device.as_ptr(), packet.as_ptr(), packet.len() as u32)
            }
        }
    }
}

/// A QP has changed its state.
#[inline(always)]
pub fn qp_state(device: &DeviceRef, qpn: Qpn, from: QpState, to: QpState) {
    if enabled!(__tracepoint_ferrule_qp_state) && from != to {
        // SAFETY: The device's memory is live.
        unsafe { c::ferrule_qp_state(device.as_ptr(), qpn.get(), from as u32, to as u32) }
    }
}

/// A step has been taken in stopping a QP, or with none, in removing the device.
#[inline(always)]
pub fn teardown(device: &DeviceRef, qpn: Option<Qpn>, step: &CStr) {
    if enabled!(__tracepoint_ferrule_teardown) {
        let qpn = qpn.unwrap_or_default().get();
        // SAFETY: The device's memory is live, and the step is a C string.
        unsafe { c::ferrule_teardown(device.as_ptr(), qpn, step.as_char_ptr()) }
    }
}
