// SPDX-License-Identifier: GPL-2.0

//! The port counters that `rdma statistic` shows.

use core::ffi::CStr;

macro_rules! counters {
    ($($(#[$meta:meta])* $variant:ident = $name:literal,)*) => {
        /// A port counter. One that rxe has too goes by rxe's name.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Counter {
            $($(#[$meta])* $variant,)*
        }

        impl Counter {
            /// The names, in the order of the variants.
            pub const NAMES: &[&CStr] = &[$($name,)*];
        }
    };
}

counters! {
    /// Packets handed to the network.
    SentPackets = c"sent_pkts",
    /// Packets received whole.
    ReceivedPackets = c"rcvd_pkts",
    /// Bytes of the packets sent, from the transport header on.
    SentBytes = c"sent_bytes",
    /// Bytes of the packets received, from the transport header on.
    ReceivedBytes = c"rcvd_bytes",
    /// SEND requests completed.
    Sends = c"rdma_sends",
    /// Receives completed.
    Receives = c"rdma_recvs",
    /// Request packets that came a second time.
    DuplicateRequest = c"duplicate_request",
    /// Request packets that came after a gap.
    OutOfSequenceRequest = c"out_of_seq_request",
    /// Times that the peer had no receive posted.
    ReceivedRnr = c"rcvd_rnr_err",
    /// Times that we told the peer that no receive was posted.
    SentRnr = c"send_rnr_err",
    /// Times that the peer reported a gap.
    ReceivedSequenceError = c"rcvd_seq_err",
    /// Times that a QP went back to send again.
    Retransmissions = c"completer_retry_err",
    /// Requests that ran out of retries.
    RetriesExceeded = c"retry_exceeded_err",
    /// Requests that ran out of RNR retries.
    RnrRetriesExceeded = c"retry_rnr_exceeded_err",
    /// Packets that the network did not take.
    SendErrors = c"send_err",
    /// Times that the port went down.
    LinkDowned = c"link_downed",
    /// Congestion notices sent.
    SentCongestion = c"np_cnp_sent",
    /// Congestion notices acted on.
    ReceivedCongestion = c"rp_cnp_handled",
    /// Packets dropped because they could not be parsed, or did not suit their QP.
    Malformed = c"malformed_packets",
    /// Packets dropped for a wrong checksum.
    BadChecksum = c"icrc_errors",
    /// Packets dropped because their addresses were not those of the QP's connection.
    WrongSource = c"wrong_source",
    /// Packets dropped because their QP does not exist.
    UnknownQp = c"unknown_qp",
    /// Packets dropped because their QP is not ready for them, has failed, or is of another type.
    QpNotReady = c"qp_not_ready",
    /// Packets dropped for a P_Key other than the default one.
    WrongPkey = c"wrong_pkey",
    /// Responses dropped because no request waits for them.
    UnexpectedResponse = c"unexpected_response",
    /// Reads and atomics dropped because the peer has more outstanding than it agreed to.
    TooManyReads = c"too_many_reads",
    /// UC packets dropped because an earlier one of their message was.
    BrokenMessage = c"broken_message",
    /// Packets dropped because too many wait for a page fault.
    BacklogFull = c"backlog_full",
    /// Packets dropped by `ferrule inject`.
    InjectedLoss = c"injected_loss",
    /// Datagrams dropped for a wrong Q_Key.
    WrongQkey = c"wrong_qkey",
    /// Unreliable messages dropped because no receive was posted.
    NoReceive = c"out_of_buffer",
    /// Unreliable messages dropped for a bad key, range or length.
    RefusedMessage = c"refused_messages",
}
