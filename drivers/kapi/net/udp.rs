// SPDX-License-Identifier: GPL-2.0

//! Takes every packet for one UDP port in a namespace, in softirq.

use super::{Incoming, Namespace};
use crate::c;
use core::{mem::zeroed, ptr::null_mut};
use kernel::{
    error::to_result,
    prelude::*,
    sync::{rcu, Arc},
    types::Opaque,
};

/// Receives the packets of a [`UdpListener`].
pub trait OnUdp: Send + Sync + 'static {
    /// The port.
    const PORT: u16;

    /// Runs in softirq, on any number of CPUs at once.
    fn receive(&self, packets: &Incoming<'_>, rcu: &rcu::Guard);
}

/// One address family's socket, and the hook that lets trains reach it whole.
///
/// # Invariants
///
/// It owns `socket`, and `hook` is registered in `namespace` if `hooked`.
struct Family {
    socket: *mut c::socket,
    hook: Pin<KBox<Opaque<c::nf_hook_ops>>>,
    hooked: bool,
    namespace: Namespace,
}

impl Drop for Family {
    fn drop(&mut self) {
        // SAFETY: By the invariant these are ours, and their namespace works. The wait keeps the
        // hook, the handler and its code until the last packet has left them.
        unsafe {
            if self.hooked {
                c::nf_unregister_net_hook(self.namespace.as_ptr(), self.hook.get());
            }
            c::udp_tunnel_sock_release((*self.socket).sk);
            c::synchronize_rcu_expedited();
        }
    }
}

/// Listens on a UDP port for IPv4 and IPv6. Dropping it waits for the handler to return.
pub struct UdpListener<T: OnUdp> {
    // The sockets go before the handler that they point to.
    _families: [Option<Family>; 2],
    handler: Arc<T>,
}

// SAFETY: Any thread may release the sockets and hooks.
unsafe impl<T: OnUdp> Send for UdpListener<T> {}
// SAFETY: Shared access only reaches the handler.
unsafe impl<T: OnUdp> Sync for UdpListener<T> {}

impl<T: OnUdp> UdpListener<T> {
    /// Binds the port, or fails with `EADDRINUSE`.
    pub fn new(namespace: &Namespace, handler: Arc<T>) -> Result<Self> {
        let ipv4 = Self::open(namespace, &handler, c::AF_INET, c::NFPROTO_IPV4)?;
        let ipv6 = match Self::open(namespace, &handler, c::AF_INET6, c::NFPROTO_IPV6) {
            // The kernel was started with IPv6 off.
            Err(EAFNOSUPPORT) => None,
            ipv6 => Some(ipv6?),
        };
        Ok(Self {
            _families: [Some(ipv4), ipv6],
            handler,
        })
    }

    /// The handler.
    pub fn handler(&self) -> &Arc<T> {
        &self.handler
    }

    fn open(namespace: &Namespace, handler: &Arc<T>, family: u32, filter: u32) -> Result<Family> {
        let net = namespace.as_ptr();
        let hook = KBox::pin(Opaque::<c::nf_hook_ops>::zeroed(), GFP_KERNEL)?;
        // SAFETY: The namespace works, and all zeroes are valid in both configurations. The
        // handler outlives the socket, and the hook is pinned until it has been unregistered.
        unsafe {
            let mut port: c::udp_port_cfg = zeroed();
            port.family = family as u8;
            port.local_udp_port = T::PORT.to_be();
            port.set_ipv6_v6only(1);
            let mut socket = null_mut();
            to_result(c::udp_sock_create(net, &mut port, &mut socket))?;
            let mut opened = Family {
                socket,
                hook,
                hooked: false,
                namespace: namespace.clone(),
            };

            let sk = (*socket).sk;
            let mut tunnel: c::udp_tunnel_sock_cfg = zeroed();
            tunnel.sk_user_data = Arc::as_ptr(handler).cast_mut().cast();
            tunnel.encap_type = 1;
            tunnel.encap_rcv = Some(Self::receive);
            c::setup_udp_tunnel_sock(net, sk, &mut tunnel);
            // Checksum conversion serves inner packets, and would cost a pass over the payload.
            c::inet_dec_convert_csum(sk);
            c::udp_allow_gso(sk);

            let hook = opened.hook.get();
            (*hook).hook = Some(Self::keep_whole);
            (*hook).pf = filter as u8;
            (*hook).hooknum = c::NF_INET_LOCAL_IN;
            (*hook).priority = c::NF_IP_PRI_LAST;
            to_result(c::nf_register_net_hook(net, hook))?;
            opened.hooked = true;
            Ok(opened)
        }
    }

    /// UDP splits a train before an encapsulation handler sees it, unless it is marked as a
    /// tunnel's. So mark ours, after the firewall has had its say.
    ///
    /// # Safety
    ///
    /// Only netfilter may call this, for local input.
    unsafe extern "C" fn keep_whole(
        _data: *mut c_void,
        skb: *mut c::sk_buff,
        _state: *const c::nf_hook_state,
    ) -> c_uint {
        // SAFETY: The skb is ours for the call, and its shared part is only written once unshared.
        unsafe {
            let kind = (*c::skb_shinfo(skb)).gso_type as c_int;
            if kind & !(c::SKB_GSO_FRAGLIST | c::SKB_GSO_DODGY) != c::SKB_GSO_UDP_L4 {
                return c::NF_ACCEPT;
            }
            let mut port = 0u16;
            let offset =
                c::skb_transport_offset(skb) + core::mem::offset_of!(c::udphdr, dest) as c_int;
            if c::skb_copy_bits(skb, offset, (&raw mut port).cast(), 2) == 0
                && port == T::PORT.to_be()
                && c::skb_unclone(skb, kernel::bindings::GFP_ATOMIC) == 0
            {
                (*c::skb_shinfo(skb)).gso_type |= c::SKB_GSO_UDP_TUNNEL as u32;
            }
        }
        c::NF_ACCEPT
    }

    /// # Safety
    ///
    /// Only UDP may call this, for one of our sockets.
    unsafe extern "C" fn receive(sk: *mut c::sock, skb: *mut c::sk_buff) -> c_int {
        let rcu = rcu::read_lock();
        // SAFETY: The skb is ours now. The socket's data is null or the handler, which outlives
        // this RCU section.
        let (packets, handler) = unsafe {
            (
                Incoming::new(skb),
                c::rcu_dereference_sk_user_data(sk).cast::<T>().as_ref(),
            )
        };
        if let (Some(packets), Some(handler)) = (packets, handler) {
            handler.receive(&packets, &rcu);
        }
        0
    }
}
