// SPDX-License-Identifier: GPL-2.0

//! Leads a packet to a half of its QP by the rule that the kernel's receive path uses.

use crate::{
    abi::Qpn,
    transport::packet::{Body, Handler, Header},
};

impl Body {
    /// Whether it is meant for the QP's requester.
    pub(crate) fn is_response(&self) -> bool {
        let header = Header::new(Qpn::default(), 0, *self);
        let mut packet = [0; 64];
        header.write(&mut packet[..header.len()], 0);
        matches!(Handler::of(&packet), Some(Handler::Requester(_)))
    }
}
