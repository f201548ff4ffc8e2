// SPDX-License-Identifier: GPL-2.0

//! Deferred work that can be stopped for certain: a timer and a work item behind one gate.

mod threads;

pub(crate) use threads::{Threads, FAULTS};

use crate::c;
use kernel::{
    container_of,
    prelude::*,
    sync::{Arc, LockClassKey, SpinLockIrq},
    types::Opaque,
};

/// Nanoseconds on the monotonic clock.
#[inline]
pub fn now() -> u64 {
    // SAFETY: It can be called in any context.
    unsafe { c::ktime_get() as u64 }
}

/// The CPU that the caller runs on, which may change at once unless preemption is off.
#[inline]
pub fn current_cpu() -> u32 {
    // SAFETY: It can be called in any context.
    unsafe { c::raw_smp_processor_id() }
}

/// Whether the caller may turn softirqs off and on again, as the network stack does.
#[inline]
pub fn may_run_softirqs() -> bool {
    // SAFETY: It can be called in any context.
    unsafe { c::may_run_softirqs() }
}

/// Whether the caller is a thread, and not an interrupt or a softirq.
#[inline]
pub fn in_task() -> bool {
    // SAFETY: It can be called in any context.
    unsafe { c::in_task() }
}

/// Lets other threads run, between the rounds of a long loop.
pub fn reschedule() {
    // SAFETY: It has no requirement beyond a context that may sleep.
    unsafe { c::cond_resched() }
}

/// Lockdep wants one address for a class's name, and a generic function has a copy in each crate.
#[inline(never)]
fn gate_name() -> &'static CStr {
    c"Task::owner"
}

fn gate_class() -> Pin<&'static LockClassKey> {
    kernel::static_lock_class!()
}

/// Where a [`Task`] runs.
#[derive(Clone, Copy)]
pub enum Context {
    /// In a softirq, on the CPU that asked for it.
    Softirq,
    /// In a thread, which may sleep.
    Thread,
    /// In a thread that runs even when memory is short. It must not wait for memory.
    Reclaim,
}

/// Calls a function of its owner soon, or at a deadline. It never runs twice at once.
///
/// The gate starts closed, and requests made through a closed gate are dropped. An open task
/// holds its owner, so the owner cannot be freed before [`Task::close`].
#[pin_data(PinnedDrop)]
pub struct Task<T> {
    /// The gate. The timer and the work item are only started under it, while it has an owner.
    #[pin]
    owner: SpinLockIrq<Option<Arc<T>>>,
    #[pin]
    timer: Opaque<c::hrtimer>,
    #[pin]
    work: Opaque<c::work_struct>,
    run: fn(&T),
    context: Context,
}

// SAFETY: The timer and the work item do their own locking, and the owner is used on any thread.
unsafe impl<T: Send + Sync> Send for Task<T> {}
// SAFETY: As for `Send`.
unsafe impl<T: Send + Sync> Sync for Task<T> {}

impl<T: Send + Sync + 'static> Task<T> {
    /// Creates a closed task that calls `run`.
    pub fn new(context: Context, run: fn(&T)) -> impl PinInit<Self> {
        pin_init!(Self {
            owner <- SpinLockIrq::new(None, gate_name(), gate_class()),
            // SAFETY: `slot` is valid for writing a timer, and is the field that `expired` expects.
            timer <- Opaque::ffi_init(|slot| unsafe {
                let clock = c::CLOCK_MONOTONIC as c::clockid_t;
                c::hrtimer_setup(slot, Some(Self::expired), clock, c::HRTIMER_MODE_ABS)
            }),
            // One task may wait for another, so each function needs a lockdep class of its own.
            // SAFETY: `slot` is valid for writing a work item, and is the field that `work`
            // expects. Lockdep only uses a static key's address.
            work <- Opaque::ffi_init(|slot| unsafe {
                c::INIT_WORK_KEY(slot, Some(Self::work), run as *mut c_void)
            }),
            run,
            context,
        })
    }

    /// # Safety
    ///
    /// `timer` must be the field of a live `Task<T>`.
    unsafe extern "C" fn expired(timer: *mut c::hrtimer) -> c::hrtimer_restart {
        // SAFETY: The timer is in a task, which waits for this callback before it goes.
        let task = unsafe { &*container_of!(Opaque::cast_from(timer), Self, timer) };
        task.schedule();
        c::HRTIMER_NORESTART
    }

    /// # Safety
    ///
    /// `work` must be the field of a live `Task<T>`.
    unsafe extern "C" fn work(work: *mut c::work_struct) {
        // SAFETY: The work item is in a task, which waits for this callback before it goes.
        let task = unsafe { &*container_of!(Opaque::cast_from(work), Self, work) };
        let owner = task.owner.lock().clone();
        if let Some(owner) = owner {
            (task.run)(&owner);
        }
    }
}

impl<T> Task<T> {
    /// Opens the gate.
    pub fn open(&self, owner: Arc<T>) {
        let previous = self.owner.lock().replace(owner);
        drop(previous);
    }

    /// Closes the gate, then cancels the timer and the work and waits for both. It may sleep.
    pub fn close(&self) {
        let owner = self.owner.lock().take();
        // SAFETY: The timer is initialised.
        unsafe { c::hrtimer_cancel(self.timer.get()) };
        // SAFETY: The work item is initialised.
        unsafe { c::cancel_work_sync(self.work.get()) };
        drop(owner);
    }

    /// Runs the task soon. Any context may call this.
    pub fn schedule(&self) {
        self.queue(c::WORK_CPU_UNBOUND);
    }

    /// Runs the task soon, on `cpu` if that is online.
    pub fn schedule_on(&self, cpu: u32) {
        // A CPU cannot finish going offline during an RCU section.
        let _rcu = kernel::sync::rcu::read_lock();
        // SAFETY: It checks the number's range.
        if unsafe { c::cpu_is_active(cpu) } {
            self.queue(cpu);
        } else {
            self.schedule();
        }
    }

    fn queue(&self, cpu: u32) {
        let gate = self.owner.lock();
        if gate.is_none() {
            return;
        }
        // SAFETY: The work item is initialised and pinned, and `close` cancels it before it is
        // freed. Each queue below is live.
        let queue_on = |queue| unsafe { c::queue_work_on(cpu as c_int, queue, self.work.get()) };
        match self.context {
            // SAFETY: The system queues never change.
            Context::Softirq => queue_on(unsafe { c::system_bh_wq }),
            // SAFETY: As above.
            Context::Thread => queue_on(unsafe { c::system_dfl_wq }),
            // This module keeps the queue until its users have gone, so this is never the last.
            Context::Reclaim => threads::RECLAIM
                .get()
                .is_some_and(|threads| queue_on(threads.0)),
        };
    }

    /// Runs the task when [`now`] reaches `deadline`, in place of any earlier deadline.
    pub fn schedule_at(&self, deadline: u64) {
        let deadline = deadline.try_into().unwrap_or(i64::MAX);
        let gate = self.owner.lock();
        if gate.is_some() {
            // SAFETY: The timer is initialised and pinned, and `close` cancels it before it is
            // freed.
            unsafe { c::hrtimer_start_range_ns(self.timer.get(), deadline, 0, c::HRTIMER_MODE_ABS) }
        }
    }
}

#[pinned_drop]
impl<T> PinnedDrop for Task<T> {
    fn drop(self: Pin<&mut Self>) {
        self.close();
    }
}
