// SPDX-License-Identifier: GPL-2.0

//! The numbers of `include/uapi/linux/ferrule_linkgroup.h`, for the module and the `ferrule`
//! command. A host test checks that the two files agree.

#![allow(dead_code, reason = "each crate uses a part")]

use core::ffi::CStr;

include!("../numbered.rs");

pub(crate) const FAMILY_NAME: &CStr = c"ferrule-lg";
pub(crate) const FAMILY_VERSION: u8 = 1;
pub(crate) const MONITOR_GROUP: &CStr = c"monitor";
pub(crate) const ULP_NAME: &CStr = c"ferrule";
pub(crate) const SOL_FERRULE: i32 = 0x4652;
pub(crate) const OPTION_INFO: i32 = 1;
pub(crate) const KEY_LEN: usize = 32;

numbered! {
    Command {
        EndpointAdd,
        EndpointDel,
        EndpointGet,
        SettingsSet,
        SettingsGet,
        GroupGet,
        LinkSet,
        LinkGet,
        ConnectionGet,
        GroupNtf,
        LinkNtf,
    }
}

numbered! {
    Attribute {
        Local,
        Remote,
        LocalPort,
        RemotePort,
        Device,
        Group,
        Link,
        State,
        Cause,
        Status,
        Drained,
        Key,
        HasKey,
        TimeoutMs,
        MoveAfter,
        Connections,
        TcpSent,
        TcpReceived,
        RdmaSent,
        RdmaReceived,
    }
}

numbered! {
    /// Of a group or a link.
    State {
        Up,
        Suspended,
        Stalled,
        Drained,
        Down,
    }
}

numbered! {
    /// Why a link or a group ended.
    Cause {
        PortDown,
        DeviceRemoved,
        TransportError,
        ClosedByPeer,
        TimedOut,
        PeerRestarted,
        ProtocolError,
        KeyMismatch,
        Refused,
        Unreachable,
        NoMemory,
        Idle,
        Removed,
    }
}

numbered! {
    /// Where a connection is, and if that is TCP, why.
    Status {
        Moved,
        Moving,
        Reset,
        Young,
        NoEndpoint,
        NoDevice,
        Dialling,
        PeerUnreachable,
        KeyMismatch,
        NoGroup,
        NotOffered,
        PeerRefused,
        Loopback,
        Tunnel,
        Ipsec,
        Signed,
        Unsupported,
    }
}
