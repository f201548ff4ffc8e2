// SPDX-License-Identifier: GPL-2.0

//! Opcodes, states, flags and completions.

use super::{Key, Qpn};

c_enum! {
    /// What a send work request asks for.
    Opcode {
        Write = 0 (IB_WR_RDMA_WRITE),
        WriteWithImmediate = 1 (IB_WR_RDMA_WRITE_WITH_IMM),
        Send = 2 (IB_WR_SEND),
        SendWithImmediate = 3 (IB_WR_SEND_WITH_IMM),
        Read = 4 (IB_WR_RDMA_READ),
        CompareSwap = 5 (IB_WR_ATOMIC_CMP_AND_SWP),
        FetchAdd = 6 (IB_WR_ATOMIC_FETCH_AND_ADD),
        Invalidate = 7 (IB_WR_LOCAL_INV),
        Bind = 8 (IB_WR_BIND_MW),
        SendWithInvalidate = 9 (IB_WR_SEND_WITH_INV),
        ReadWithInvalidate = 11 (IB_WR_RDMA_READ_WITH_INV),
        Flush = 14 (IB_WR_FLUSH),
        AtomicWrite = 15 (IB_WR_ATOMIC_WRITE),
        Register = 32 (IB_WR_REG_MR),
    }
}

c_enum! {
    /// How a work request ended.
    Status {
        Success = 0 (IB_WC_SUCCESS),
        LocalLength = 1 (IB_WC_LOC_LEN_ERR),
        LocalOperation = 2 (IB_WC_LOC_QP_OP_ERR),
        LocalProtection = 4 (IB_WC_LOC_PROT_ERR),
        Flushed = 5 (IB_WC_WR_FLUSH_ERR),
        Bind = 6 (IB_WC_MW_BIND_ERR),
        BadResponse = 7 (IB_WC_BAD_RESP_ERR),
        LocalAccess = 8 (IB_WC_LOC_ACCESS_ERR),
        RemoteInvalidRequest = 9 (IB_WC_REM_INV_REQ_ERR),
        RemoteAccess = 10 (IB_WC_REM_ACCESS_ERR),
        RemoteOperation = 11 (IB_WC_REM_OP_ERR),
        RetriesExceeded = 12 (IB_WC_RETRY_EXC_ERR),
        RnrRetriesExceeded = 13 (IB_WC_RNR_RETRY_EXC_ERR),
        RemoteAbort = 16 (IB_WC_REM_ABORT_ERR),
        Fatal = 19 (IB_WC_FATAL_ERR),
        ResponseTimeout = 20 (IB_WC_RESP_TIMEOUT_ERR),
        General = 21 (IB_WC_GENERAL_ERR),
    }
}

c_enum! {
    /// The opcode of a completion.
    CompletionKind {
        Send = 0 (IB_WC_SEND),
        Write = 1 (IB_WC_RDMA_WRITE),
        Read = 2 (IB_WC_RDMA_READ),
        CompareSwap = 3 (IB_WC_COMP_SWAP),
        FetchAdd = 4 (IB_WC_FETCH_ADD),
        Bind = 5 (IB_WC_BIND_MW),
        Invalidate = 6 (IB_WC_LOCAL_INV),
        Flush = 8 (IB_WC_FLUSH),
        AtomicWrite = 9 (IB_WC_ATOMIC_WRITE),
        Register = 10 (IB_WC_REG_MR),
        Receive = 128 (IB_WC_RECV),
        ReceiveWrite = 129 (IB_WC_RECV_RDMA_WITH_IMM),
    }
}

c_enum! {
    /// The transport service of a QP.
    QpType {
        Gsi = 1 (IB_QPT_GSI),
        Rc = 2 (IB_QPT_RC),
        Uc = 3 (IB_QPT_UC),
        Ud = 4 (IB_QPT_UD),
    }
}

impl QpType {
    /// Whether each request names its own destination.
    #[inline]
    pub const fn is_datagram(self) -> bool {
        matches!(self, Self::Gsi | Self::Ud)
    }
}

c_enum! {
    /// The state of a QP.
    QpState {
        Reset = 0 (IB_QPS_RESET),
        Init = 1 (IB_QPS_INIT),
        ReadyToReceive = 2 (IB_QPS_RTR),
        ReadyToSend = 3 (IB_QPS_RTS),
        SendDrain = 4 (IB_QPS_SQD),
        SendError = 5 (IB_QPS_SQE),
        Error = 6 (IB_QPS_ERR),
    }
}

c_enum! {
    /// An asynchronous event of a device, CQ, QP or SRQ.
    Event {
        CqError = 0 (IB_EVENT_CQ_ERR),
        QpFatal = 1 (IB_EVENT_QP_FATAL),
        InvalidRequest = 2 (IB_EVENT_QP_REQ_ERR),
        AccessViolation = 3 (IB_EVENT_QP_ACCESS_ERR),
        Established = 4 (IB_EVENT_COMM_EST),
        SendDrained = 5 (IB_EVENT_SQ_DRAINED),
        DeviceFatal = 8 (IB_EVENT_DEVICE_FATAL),
        PortActive = 9 (IB_EVENT_PORT_ACTIVE),
        PortError = 10 (IB_EVENT_PORT_ERR),
        SrqLimit = 15 (IB_EVENT_SRQ_LIMIT_REACHED),
        LastReceive = 16 (IB_EVENT_QP_LAST_WQE_REACHED),
    }
}

c_flags! {
    /// The flags of a send work request.
    SendFlags {
        FENCE = 0 (IB_SEND_FENCE),
        SIGNALED = 1 (IB_SEND_SIGNALED),
        SOLICITED = 2 (IB_SEND_SOLICITED),
        INLINE = 3 (IB_SEND_INLINE),
    }
}

c_flags! {
    /// What a memory region, a window or a QP allows.
    Access {
        LOCAL_WRITE = 0 (IB_ACCESS_LOCAL_WRITE),
        REMOTE_WRITE = 1 (IB_ACCESS_REMOTE_WRITE),
        REMOTE_READ = 2 (IB_ACCESS_REMOTE_READ),
        REMOTE_ATOMIC = 3 (IB_ACCESS_REMOTE_ATOMIC),
        BIND = 4 (IB_ACCESS_MW_BIND),
        ZERO_BASED = 5 (IB_ZERO_BASED),
        ON_DEMAND = 6 (IB_ACCESS_ON_DEMAND),
        FLUSH_GLOBAL = 8 (IB_ACCESS_FLUSH_GLOBAL),
        FLUSH_PERSISTENT = 9 (IB_ACCESS_FLUSH_PERSISTENT),
    }
}

/// What the last packet of a message may carry beside its data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
// Word-sized tags keep these hot enums from being packed and unpacked byte by byte.
#[repr(u32)]
pub enum Trailer {
    /// Nothing.
    #[default]
    None,
    /// Immediate data, in the order of the wire.
    Immediate([u8; 4]),
    /// A key for the receiver to invalidate.
    Invalidate(Key),
}

/// Where a datagram came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Origin {
    /// The sending QP.
    pub qpn: Qpn,
    /// Whether the first 40 bytes of the buffer end in an IPv4 header, or are an IPv6 one.
    pub ipv4: bool,
    /// The VLAN that it arrived on.
    pub vlan: Option<u16>,
}

/// A completion, less the request and the QP that it belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Completion {
    /// How the request ended.
    pub status: Status,
    /// What it did.
    pub kind: CompletionKind,
    /// The bytes that it moved.
    pub length: u32,
    /// What came with a received message.
    pub trailer: Trailer,
    /// The sender of a received datagram.
    pub origin: Option<Origin>,
}

impl Completion {
    /// A completion with no data.
    #[inline]
    pub const fn new(status: Status, kind: CompletionKind) -> Self {
        Self {
            status,
            kind,
            length: 0,
            trailer: Trailer::None,
            origin: None,
        }
    }
}
