// SPDX-License-Identifier: GPL-2.0

//! Queue pairs.
//!
//! Each half has its own lock and its own task. Locks nest in this order: the control mutex, a
//! send half, any QP's receive half, an SRQ, regions, a CQ.

mod alarm;
mod explain;
mod handover;
mod modify;
mod patience;
mod receive;
mod receiving;
mod send;
mod sending;
mod stop;

pub use receiving::Receiving;
pub(crate) use sending::Halt;
pub use sending::Sending;

use crate::{
    cq::Cq,
    engine::{Count, Counter},
    limits,
    log::{Gravity, Peer},
    srq::Srq,
    Device,
};
use core::ops::Deref;
use ferrule_kapi::{
    abi::{Completion, Event, QpAttributes, QpCapacity, QpState, QpType, Qpn, SendFlags, Sge},
    ib::{Creation, Owner, QpSetup, WorkId},
    new_spinlock_bh,
    sync::{GuardedSlot, SpinLockBh},
    task::{Context, Task},
    trace,
};
use handover::Handover;
use kernel::{
    prelude::*,
    sync::{
        atomic::{Acquire, Atomic, Full, Relaxed},
        new_mutex, rcu, Arc, Mutex,
    },
};
use receive::ReceiveHalf;
use send::SendHalf;

/// Lower numbers have a meaning of their own, or may get one.
const FIRST_QPN: u32 = 16;

struct Control {
    attributes: QpAttributes,
    /// The QP has been stopped for good.
    retired: bool,
}

/// A queue pair.
#[pin_data]
pub struct Qp {
    pub(crate) number: Qpn,
    pub(crate) qp_type: QpType,
    pub(crate) owner: Arc<Owner>,
    pub(crate) device: Arc<Device>,
    domain: u64,
    capacity: QpCapacity,
    signal_all: bool,
    send_cq: Arc<Cq>,
    receive_cq: Arc<Cq>,
    srq: Option<Arc<Srq>>,
    /// A [`QpState`]. Each half looks at it under its own lock, before it does anything.
    state: Atomic<u32>,
    /// Whether a request has come in since the last doorbell.
    heard: Atomic<bool>,
    /// How long a doorbell with one request last took.
    trip: Atomic<u64>,
    /// The number of the set that it counts in, or 0 for the port's counters.
    pub(crate) counter_set: Atomic<u32>,
    /// The time before which `ferrule inject` lets nothing flush, or 0.
    flush_at: Atomic<u64>,
    #[pin]
    peer: SpinLockBh<Option<Peer>>,
    #[pin]
    control: Mutex<Control>,
    #[pin]
    send: SpinLockBh<SendHalf>,
    #[pin]
    receive: SpinLockBh<ReceiveHalf>,
    #[pin]
    send_task: Task<Qp>,
    #[pin]
    receive_task: Task<Qp>,
    /// Only for a kernel QP.
    handover: Option<Pin<KBox<Handover>>>,
}

impl Qp {
    #[inline]
    pub(crate) fn state(&self) -> QpState {
        QpState::from_raw(self.state.load(Acquire)).unwrap_or(QpState::Error)
    }

    /// The consumers that made the QP and the queues that it uses.
    pub(crate) fn owners(&self) -> impl Iterator<Item = &Arc<Owner>> {
        let srq = self.srq.as_ref().map(|srq| &srq.owner);
        let (send_cq, receive_cq) = (&self.send_cq.owner, &self.receive_cq.owner);
        [Some(&self.owner), Some(send_cq), Some(receive_cq), srq]
            .into_iter()
            .flatten()
    }

    /// Moves from `from` to `to`, unless the state has changed meanwhile.
    fn step(&self, from: QpState, to: QpState) -> bool {
        let stepped = self.state.cmpxchg(from as u32, to as u32, Full).is_ok();
        if stepped {
            trace::qp_state(&self.device.ib, self.number, from, to);
        }
        stepped
    }

    /// Whether a send request with `flags` makes a completion when it succeeds.
    #[inline]
    fn signals(&self, flags: SendFlags) -> bool {
        self.signal_all || flags.contains(SendFlags::SIGNALED)
    }

    /// The domain of the buffers that it receives into.
    #[inline]
    fn receive_domain(&self) -> u64 {
        self.srq.as_ref().map_or(self.domain, |srq| srq.domain)
    }

    pub(crate) fn describe(&self, put: &mut dyn FnMut(&CStr, u32)) {
        self.send.lock().describe(put);
        self.receive.lock().describe(put);
    }

    #[inline(never)]
    fn add_in_set(&self, set: u32, counter: Counter, amount: u64) {
        match self.device.counter_sets.get(set, &rcu::read_lock()) {
            Some(set) => {
                set.add(counter, amount);
                self.device.sum_of_sets.add(counter, amount);
            }
            None => self.device.add(counter, amount),
        }
    }

    /// Adds a completion to `cq`. A QP that loses one cannot go on.
    #[inline]
    fn publish(&self, cq: &Cq, work: WorkId, completion: &Completion, solicited: bool) -> bool {
        trace::completion(&self.device.ib, self.number, completion);
        let stored = cq.push(work, self.number, completion, solicited);
        if !stored {
            self.crash("its CQ overran: it was full when another completion came");
        }
        stored
    }

    /// Fails the QP for a reason that no completion tells of.
    #[cold]
    pub(crate) fn crash(&self, cause: &str) {
        if self.fail() {
            self.record(Gravity::Failure, format_args!("{cause}"));
            self.owner.raise(Event::QpFatal);
        }
    }

    pub(crate) fn overrun_cqs(&self) {
        self.send_cq.overrun();
        self.receive_cq.overrun();
        self.crash("`ferrule inject` made its CQs overrun");
    }
}

impl Count for Qp {
    #[inline]
    fn add(&self, counter: Counter, amount: u64) {
        match self.counter_set.load(Relaxed) {
            _ if amount == 0 => {}
            0 => self.device.add(counter, amount),
            set => self.add_in_set(set, counter, amount),
        }
    }
}

/// Keeps a QP. Dropping it stops the QP for good, and waits for all that still uses it.
pub struct QpHandle {
    // Packets reach the QP through the slot, so it goes first.
    _slot: GuardedSlot<Arc<Qp>>,
    qp: Arc<Qp>,
}

impl QpHandle {
    pub(crate) fn new(
        device: &Arc<Device>,
        setup: QpSetup<'_, Device>,
        creation: &mut Creation,
    ) -> Result<Self> {
        if device.faults.is_dead() {
            return Err(EIO);
        }
        let mut capacity = setup.capacity;
        if setup.srq.is_some() {
            (capacity.receives, capacity.receive_sges) = (0, 0);
        }
        let gsi = setup.qp_type == QpType::Gsi;
        if capacity.sends.max(capacity.receives) > limits::QUEUE_ENTRIES
            || capacity.send_sges.max(capacity.receive_sges) > limits::SGES
            || capacity.inline_bytes > limits::INLINE_BYTES
            || (gsi && creation.owner().is_user())
        {
            return Err(EINVAL);
        }
        // SGEs and inline data share one place, and librxe writes one SGE whatever it was told.
        let sge = size_of::<Sge>() as u32;
        capacity.send_sges = capacity
            .send_sges
            .max(capacity.inline_bytes.div_ceil(sge))
            .max(1);
        capacity.inline_bytes = capacity.send_sges * sge;
        let sends = creation.send_queue(capacity.sends, capacity.inline_bytes)?;
        capacity.sends = sends.capacity().min(limits::QUEUE_ENTRIES);
        let receives = match setup.srq {
            Some(_) => None,
            None => Some(creation.receive_queue(capacity.receives, capacity.receive_sges)?),
        };
        capacity.receives = receives
            .as_ref()
            .map_or(0, |queue| queue.capacity().min(limits::QUEUE_ENTRIES));
        let receive = ReceiveHalf::new(
            receives,
            setup.srq.map_or(capacity.receive_sges, |srq| srq.sges),
        )?;

        let handover = (!creation.owner().is_user())
            .then(|| Handover::new(Qp::run_handed_over))
            .transpose()?;

        let numbers = if gsi {
            Qpn::GSI.get()..=Qpn::GSI.get()
        } else {
            FIRST_QPN..=FIRST_QPN + limits::OBJECTS - 1
        };
        let slot = device.qps.reserve(numbers).map_err(limits::full)?;
        let number = Qpn::new(slot.index());
        let qp = pin_init!(Qp {
            number,
            qp_type: setup.qp_type,
            owner: creation.owner().clone(),
            device: device.clone(),
            domain: setup.pd.domain,
            capacity,
            signal_all: setup.signal_all,
            send_cq: setup.send_cq.clone(),
            receive_cq: setup.receive_cq.clone(),
            srq: setup.srq.cloned(),
            state: Atomic::new(QpState::Reset as u32),
            heard: Atomic::new(false),
            trip: Atomic::new(0),
            counter_set: Atomic::new(0),
            flush_at: Atomic::new(0),
            peer <- new_spinlock_bh!(None),
            control <- new_mutex!(Control { attributes: QpAttributes::default(), retired: false }),
            send <- new_spinlock_bh!(SendHalf::new(sends)),
            receive <- new_spinlock_bh!(receive),
            send_task <- Task::new(Context::Softirq, Qp::run_send),
            receive_task <- Task::new(Context::Softirq, Qp::run_receive),
            handover,
        });
        let qp = Arc::pin_init(qp, GFP_KERNEL_ACCOUNT)?;
        qp.open_tasks();
        slot.publish(qp.clone());
        Ok(Self { _slot: slot, qp })
    }
}

impl Deref for QpHandle {
    type Target = Arc<Qp>;

    #[inline]
    fn deref(&self) -> &Arc<Qp> {
        &self.qp
    }
}

impl Drop for QpHandle {
    fn drop(&mut self) {
        self.qp.retire();
    }
}
