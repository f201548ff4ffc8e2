// SPDX-License-Identifier: GPL-2.0

//! An RC requester with its memory.

use crate::abi::QpAttributes;
use crate::transport::{self, Slot};

pub(crate) type Requester = transport::Requester<Vec<Slot>>;

/// One whose QP is ready to send.
pub(crate) fn ready_requester(attributes: &QpAttributes) -> Requester {
    let slots = vec![Slot::default(); Slot::needed_for(attributes.send_depth)];
    let mut requester = Requester::new(attributes, slots);
    requester.begin(attributes);
    requester
}
