// SPDX-License-Identifier: GPL-2.0

//! UDP packets, and trains of them, whose IP headers are the caller's to write.

use super::{Payload, Route};
use crate::c;
use core::{
    mem::{offset_of, ManuallyDrop},
    ptr::{null_mut, NonNull},
};
use kernel::{prelude::*, sync::rcu};

const HEADROOM: usize = 128;
const UDP_HEADER: usize = size_of::<c::udphdr>();
const IPV4_HEADERS: usize = size_of::<c::iphdr>() + UDP_HEADER;
const IPV6_HEADERS: usize = size_of::<c::ipv6hdr>() + UDP_HEADER;

/// Whether `cpu` has yet to deliver packets that were sent from it to a veth or the loopback.
///
/// A packet sent from another CPU meanwhile could overtake them.
#[inline]
pub fn backlog_is_busy(cpu: u32) -> bool {
    // SAFETY: Only an active CPU's data is read, with an atomic.
    unsafe { c::cpu_is_active(cpu) && c::backlog_is_busy(cpu) }
}

/// A packet or a train that has yet to be sent. It refers to no module's code.
///
/// # Invariants
///
/// It owns `skb`, whose head holds the IP and UDP headers. `last` is null or the last skb on its
/// fragment list.
pub struct Outgoing {
    skb: NonNull<c::sk_buff>,
    last: *mut c::sk_buff,
    ipv4: bool,
}

impl Outgoing {
    /// Puts `headers`, an IPv4 or IPv6 header and a UDP one, in front of `payload`.
    ///
    /// The network stack sets the IP length and checksum, and leaves everything else alone.
    #[inline]
    pub fn new(headers: &[u8], payload: Payload<'_>) -> Result<Self> {
        let (ipv4, protocol) = match (headers.len(), headers.first()) {
            (IPV4_HEADERS, Some(0x45)) => (true, c::ETH_P_IP),
            (IPV6_HEADERS, Some(0x60..0x70)) => (false, c::ETH_P_IPV6),
            _ => return Err(EINVAL),
        };
        let gfp = kernel::bindings::GFP_ATOMIC | kernel::bindings::__GFP_NOWARN;
        // SAFETY: The new skb is ours, and has room for the headroom and the headers.
        unsafe {
            let skb =
                NonNull::new(c::alloc_skb((HEADROOM + IPV6_HEADERS) as u32, gfp)).ok_or(ENOMEM)?;
            let raw = skb.as_ptr();
            c::skb_reserve(raw, HEADROOM as c_int);
            c::skb_reset_network_header(raw);
            c::skb_set_transport_header(raw, (headers.len() - UDP_HEADER) as c_int);
            let head = c::skb_put(raw, headers.len() as u32);
            c::memcpy(head, headers.as_ptr().cast(), headers.len());
            c::skb_set_protocol(raw, protocol as u16);
            payload.attach(raw);
            Ok(Self {
                skb,
                last: null_mut(),
                ipv4,
            })
        }
    }

    fn headers(&self) -> usize {
        if self.ipv4 {
            IPV4_HEADERS
        } else {
            IPV6_HEADERS
        }
    }

    fn payload(&self) -> usize {
        // SAFETY: We own the skb.
        unsafe { (*self.skb.as_ptr()).len as usize - self.headers() }
    }

    /// Makes it a train, which is cut into packets of `size` bytes of payload when it has to be.
    ///
    /// Each gets a UDP checksum, and an IPv4 ID one more than the last.
    pub fn cut_into(&mut self, size: u16) {
        let (skb, payload) = (self.skb.as_ptr(), self.payload());
        if size == 0 || payload <= size.into() || !self.last.is_null() {
            return;
        }
        // SAFETY: We own the skb, whose head holds both headers.
        unsafe {
            let ip = c::skb_network_header(skb);
            let udp = ip.add(self.headers() - UDP_HEADER).cast::<c::udphdr>();
            let length = (UDP_HEADER + payload) as c_int;
            let pseudo_header = if self.ipv4 {
                c::udp_v4_pseudo_header(ip.cast(), length)
            } else {
                c::udp_v6_pseudo_header(ip.cast(), length)
            };
            (&raw mut (*udp).check).write_unaligned(pseudo_header);
            let start = (self.headers() - UDP_HEADER) as u16;
            c::skb_partial_csum_set(skb, start, offset_of!(c::udphdr, check) as u16);
            let shared = c::skb_shinfo(skb);
            (*shared).gso_type = c::SKB_GSO_UDP_L4 as u32;
            (*shared).gso_size = size;
            (*shared).gso_segs = payload.div_ceil(size.into()) as u16;
        }
    }

    /// Adds `next` to a train of whole packets, which keep their zero UDP checksums and are never
    /// cut by hardware. Each gets an IPv4 ID one more than the last.
    ///
    /// All but the last must be as long as the first, whose UDP length must cover the train.
    pub fn append(&mut self, next: Self) -> Result {
        let (skb, size, length) = (self.skb.as_ptr(), self.payload(), next.payload());
        // SAFETY: We own both skbs, and `next` is a lone packet whose head holds its headers.
        unsafe {
            let shared = c::skb_shinfo(skb);
            let cut = self.last.is_null() && (*shared).gso_size != 0;
            if cut || next.ipv4 != self.ipv4 || (*c::skb_shinfo(next.skb.as_ptr())).gso_size != 0 {
                return Err(EINVAL);
            }
            let member = ManuallyDrop::new(next).skb.as_ptr();
            c::skb_pull(member, self.headers() as u32);
            if self.last.is_null() {
                (*shared).frag_list = member;
                (*shared).gso_type = (c::SKB_GSO_UDP_L4 | c::SKB_GSO_FRAGLIST) as u32;
                (*shared).gso_size = size as u16;
                (*shared).gso_segs = 1;
                c::skb_set_ip_summed(skb, c::CHECKSUM_UNNECESSARY as u8);
            } else {
                c::skb_set_next(self.last, member);
            }
            self.last = member;
            (*shared).gso_segs += 1;
            (*skb).len += length as u32;
            (*skb).data_len += length as u32;
            (*skb).truesize += (*member).truesize;
        }
        Ok(())
    }

    /// Sends it through the firewall and the queues of `route`. `false` if it was dropped.
    ///
    /// Packets with the same `flow` number leave by the same queue.
    #[inline]
    pub fn send(self, route: &Route, flow: u32, _rcu: &rcu::Guard) -> bool {
        if route.ipv4 != self.ipv4 {
            return false;
        }
        let (skb, net) = (
            ManuallyDrop::new(self).skb.as_ptr(),
            route.namespace.as_ptr(),
        );
        // SAFETY: The stack takes our skb, which is of the route's family. RCU keeps the route for
        // the call, and whoever queues the skb takes a reference to it.
        let result = unsafe {
            c::skb_dst_set_noref(skb, route.dst.as_ptr());
            c::skb_set_hash(skb, flow);
            c::skb_set_sender_cpu(skb, flow % kernel::cpu::nr_cpu_ids().max(1));
            if route.ipv4 {
                c::ip_local_out(net, null_mut(), skb)
            } else {
                c::ip6_local_out(net, null_mut(), skb)
            }
        };
        result == c::NET_XMIT_SUCCESS as c_int || result == c::NET_XMIT_CN as c_int
    }
}

impl Drop for Outgoing {
    fn drop(&mut self) {
        // SAFETY: We own the skb.
        unsafe { c::consume_skb(self.skb.as_ptr()) }
    }
}
