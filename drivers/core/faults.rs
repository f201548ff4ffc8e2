// SPDX-License-Identifier: GPL-2.0

//! The faults that are armed on a device. With none, each question costs one load.

use crate::uapi::TOTAL_LOSS;
use ferrule_kapi::{
    abi::{Qpn, Status},
    new_spinlock_bh,
    sync::SpinLockBh,
};
use kernel::{
    prelude::*,
    sync::atomic::{Atomic, Relaxed},
};

/// What `ferrule inject` asks for. Times are nanoseconds.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Fault {
    Clear,
    PortFlap(u64),
    Fatal,
    QpError,
    /// The request that starts this many from now ends with the status.
    Status(Status, u64),
    CqOverrun,
    /// This many messages find no receive.
    Rnr(u64),
    /// So many packets in [`TOTAL_LOSS`] do not arrive. `state` is that of a random sequence.
    Loss {
        share: u64,
        state: u64,
    },
    SlowFlush(u64),
}

/// A fault that lasts, and the only QP that it is for.
type Armed = Option<(Fault, Option<Qpn>)>;

/// A device has one fault of each kind at a time.
#[derive(Default, PartialEq)]
struct Plan {
    flap: Armed,
    fatal: Armed,
    status: Armed,
    rnr: Armed,
    loss: Armed,
    slow_flush: Armed,
}

/// The fault, if it is for `qp`. The connection manager's QP is spared unless it is named.
fn aimed_at(armed: &mut Armed, qp: Qpn) -> Option<&mut Fault> {
    let (fault, only) = armed.as_mut()?;
    only.map_or(qp != Qpn::GSI, |only| only == qp)
        .then_some(fault)
}

/// SplitMix64, since the kernel has no seeded generator that keeps its sequence across versions.
fn next_random(state: &mut u64) -> u64 {
    *state = state.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let mixed = (*state ^ *state >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    mixed ^ mixed >> 31
}

#[pin_data]
pub(crate) struct Faults {
    any: Atomic<bool>,
    #[pin]
    plan: SpinLockBh<Plan>,
}

impl Faults {
    pub(crate) fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            any: Atomic::new(false),
            plan <- new_spinlock_bh!(Plan::default()),
        })
    }

    #[inline(always)]
    pub(crate) fn any(&self) -> bool {
        self.any.load(Relaxed)
    }

    #[cold]
    #[inline(never)]
    fn edit<T>(&self, edit: impl FnOnce(&mut Plan) -> T) -> T {
        let mut plan = self.plan.lock();
        let result = edit(&mut plan);
        self.any.store(*plan != Plan::default(), Relaxed);
        result
    }

    #[inline(always)]
    fn consult<T>(&self, question: impl FnOnce(&mut Plan) -> Option<T>) -> Option<T> {
        self.any().then(|| self.edit(question))?
    }

    /// Arms `fault`, if it is one that lasts.
    pub(crate) fn arm(&self, fault: Fault, qp: Option<Qpn>) {
        let armed = Some((fault, qp));
        self.edit(|plan| match fault {
            Fault::Clear => *plan = Plan::default(),
            Fault::PortFlap(_) => plan.flap = armed,
            Fault::Fatal => plan.fatal = armed,
            Fault::Status(..) => plan.status = armed,
            Fault::Rnr(_) => plan.rnr = armed,
            Fault::Loss { .. } => plan.loss = armed,
            Fault::SlowFlush(_) => plan.slow_flush = armed,
            Fault::QpError | Fault::CqOverrun => {}
        });
    }

    pub(crate) fn end_flap(&self) {
        self.edit(|plan| plan.flap = None);
    }

    pub(crate) fn is_dead(&self) -> bool {
        self.consult(|plan| plan.fatal).is_some()
    }

    #[inline]
    pub(crate) fn is_port_down(&self) -> bool {
        self.consult(|plan| plan.flap.or(plan.fatal)).is_some()
    }

    /// Counts a request that `qp` starts, and returns its status if it is to fail.
    #[inline(always)]
    pub(crate) fn status_of_request(&self, qp: Qpn) -> Option<Status> {
        self.consult(move |plan| {
            let Fault::Status(status, left) = aimed_at(&mut plan.status, qp)? else {
                return None;
            };
            *left -= 1;
            let status = (*left == 0).then_some(*status)?;
            plan.status.take().and(Some(status))
        })
    }

    /// Counts a message that wants a receive of `qp`, and says whether it is to find none.
    #[inline(always)]
    pub(crate) fn hides_receive(&self, qp: Qpn) -> bool {
        self.consult(move |plan| {
            let Fault::Rnr(left) = aimed_at(&mut plan.rnr, qp)? else {
                return None;
            };
            *left -= 1;
            if *left == 0 {
                plan.rnr = None;
            }
            Some(())
        })
        .is_some()
    }

    /// Whether the next packet for `qp` is to be lost.
    #[inline(always)]
    pub(crate) fn loses_packet(&self, qp: Qpn) -> bool {
        self.consult(move |plan| match &mut plan.loss {
            _ if plan.flap.or(plan.fatal).is_some() => Some(true),
            Some((Fault::Loss { share, state }, only)) if only.is_none_or(|only| only == qp) => {
                Some(next_random(state) % TOTAL_LOSS < *share)
            }
            _ => None,
        }) == Some(true)
    }

    /// How long `qp` is to wait with its flush completions when it fails.
    pub(crate) fn flush_delay(&self, qp: Qpn) -> Option<u64> {
        self.consult(|plan| match aimed_at(&mut plan.slow_flush, qp)? {
            Fault::SlowFlush(delay) => Some(*delay),
            _ => None,
        })
    }
}
