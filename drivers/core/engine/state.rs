// SPDX-License-Identifier: GPL-2.0

//! What each QP state allows.

use ferrule_kapi::abi::QpState;

/// What becomes of the requests in a queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Queue {
    /// None may be posted.
    Closed,
    /// They wait for a later state.
    Waiting,
    /// They are carried out.
    Running,
    /// Those that have started are finished, and the others wait.
    Draining,
    /// They complete as flushed.
    Flushing,
}

impl Queue {
    /// Whether a transport works on the queue.
    #[inline]
    pub fn is_active(self) -> bool {
        matches!(self, Self::Running | Self::Draining)
    }
}

/// What a QP's two queues do in one state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Allowed {
    /// The send queue.
    pub send: Queue,
    /// The receive queue, and with it the peer's requests.
    pub receive: Queue,
}

impl Allowed {
    /// The row for `state`.
    #[inline]
    pub fn by(state: QpState) -> Self {
        use Queue::*;
        let (send, receive) = match state {
            QpState::Reset => (Closed, Closed),
            QpState::Init => (Closed, Waiting),
            QpState::ReadyToReceive => (Closed, Running),
            QpState::ReadyToSend => (Running, Running),
            QpState::SendDrain => (Draining, Running),
            QpState::SendError => (Flushing, Running),
            QpState::Error => (Flushing, Flushing),
        };
        Self { send, receive }
    }
}
