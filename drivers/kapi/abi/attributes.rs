// SPDX-License-Identifier: GPL-2.0

//! What a consumer chooses about a QP.

use super::{Access, Path, Qpn};

/// The sizes of a QP's queues.
#[derive(Clone, Copy, Debug, Default)]
pub struct QpCapacity {
    /// Requests in the send queue.
    pub sends: u32,
    /// Requests in the receive queue.
    pub receives: u32,
    /// SGEs in a send request.
    pub send_sges: u32,
    /// SGEs in a receive request.
    pub receive_sges: u32,
    /// Bytes of inline data in a send request.
    pub inline_bytes: u32,
}

/// The attributes that modifying a QP sets, apart from its state.
#[derive(Clone, Copy, Debug, Default)]
pub struct QpAttributes {
    /// The requests that the send queue holds, which is fixed when the QP is made.
    pub send_depth: u32,
    /// What the peer may do.
    pub access: Access,
    /// The key that a datagram must carry.
    pub qkey: u32,
    /// The way to the peer.
    pub path: Path,
    /// The peer.
    pub peer: Qpn,
    /// The path MTU in bytes: a power of two from 256 to 4096, once it is set.
    pub mtu: u32,
    /// The first PSN to send.
    pub send_psn: u32,
    /// The first PSN to expect.
    pub receive_psn: u32,
    /// The exponent of the time to wait for an acknowledgement, or 0 to wait for ever.
    pub timeout: u8,
    /// How often to send again after a time-out.
    pub retry_count: u8,
    /// How often to send again to a peer with no receive posted. 7 is without end.
    pub rnr_retry: u8,
    /// The code for how long a peer should wait when no receive is posted here.
    pub min_rnr_timer: u8,
    /// Reads and atomics that may be outstanding towards the peer.
    pub max_reads_out: u8,
    /// Reads and atomics that the peer may have outstanding.
    pub max_reads_in: u8,
    /// Whether to raise an event when the send queue has drained.
    pub notify_drained: bool,
}
