// SPDX-License-Identifier: GPL-2.0

//! The consumer that owns a CQ, QP or SRQ: its handlers, and the life of its buffers.

use crate::{
    abi::Event,
    c,
    library::Name,
    task::{Context, Task},
};
use kernel::{
    prelude::*,
    sync::{
        atomic::{Atomic, Full, Relaxed},
        new_spinlock_irq, Arc, SpinLockIrq,
    },
    task::Kuid,
};

/// The bit of the pending set that stands for a completion. The others are event numbers.
const COMPLETION: u32 = 31;
/// The room for a module's name, `MODULE_NAME_LEN`.
const NAME: usize = 56;

#[derive(Clone, Copy)]
pub(super) enum Object {
    Cq(*mut c::ib_cq),
    Qp(*mut c::ib_qp),
    Srq(*mut c::ib_srq),
}

/// The process that made an object.
#[derive(Clone, Copy, PartialEq)]
pub struct User {
    /// Its real user ID.
    pub uid: Kuid,
    /// Its ID in the first PID namespace.
    pub pid: u32,
}

/// Who made an object. It is a copy, so it outlasts the process or the module.
#[derive(Clone, Copy, PartialEq)]
pub struct Identity {
    /// `None` for a module.
    pub user: Option<User>,
    /// The name of the program or the module.
    pub name: Name<NAME>,
}

impl Identity {
    /// # Safety
    ///
    /// `module` must be null or point to a C string.
    unsafe fn new(user: bool, module: *const c_char) -> Self {
        let mut name = Name([0; NAME]);
        let (bytes, size) = (name.0.as_mut_ptr(), size_of_val(&name));
        if user {
            // SAFETY: The name has room for the size given.
            unsafe { c::get_current_comm(bytes, size) };
        } else if !module.is_null() {
            // SAFETY: `module` is a C string, and the name has room for the size given.
            unsafe { c::sized_strscpy(bytes, module, size) };
        }
        let user = user.then(|| User {
            uid: current!().uid(),
            pid: current!().tgid() as u32,
        });
        Self { user, name }
    }
}

/// Calls the handlers of an object's consumer, until the object is destroyed.
///
/// A user's handlers are ib_uverbs' own, which may run anywhere, so they are called at once. A
/// kernel consumer may hold the lock that its handler takes, so its handlers run from a softirq.
///
/// # Invariants
///
/// `object` is live while `listening` is true or `deferred` is open.
#[pin_data]
pub struct Owner {
    object: Object,
    identity: Identity,
    /// Changes when the consumer takes back every buffer that it has posted.
    epoch: Atomic<u32>,
    pending: Atomic<u32>,
    #[pin]
    listening: SpinLockIrq<bool>,
    #[pin]
    deferred: Task<Owner>,
}

// SAFETY: ib_core lets any thread call an object's handlers.
unsafe impl Send for Owner {}
// SAFETY: As for `Send`, and the lock or the task keeps the calls apart.
unsafe impl Sync for Owner {}

impl Owner {
    /// # Safety
    ///
    /// `object` must stay live until [`Owner::silence`] has returned. `module` must be null or
    /// point to a C string.
    pub(super) unsafe fn new(
        object: Object,
        user: bool,
        module: *const c_char,
    ) -> Result<Arc<Self>> {
        // SAFETY: The caller vouches for `module`.
        let identity = unsafe { Identity::new(user, module) };
        let owner = pin_init!(Self {
            object,
            identity,
            epoch: Atomic::new(0),
            pending: Atomic::new(0),
            listening <- new_spinlock_irq!(user),
            deferred <- Task::new(Context::Softirq, Self::call_pending),
        });
        let owner = Arc::pin_init(owner, GFP_KERNEL_ACCOUNT)?;
        if !user {
            owner.deferred.open(owner.clone());
        }
        Ok(owner)
    }

    /// Whether a user program owns the object.
    #[inline]
    pub fn is_user(&self) -> bool {
        self.identity.user.is_some()
    }

    /// Who made the object.
    pub fn identity(&self) -> &Identity {
        &self.identity
    }

    /// Whether the module named `module` made the object.
    pub fn is_module(&self, module: &CStr) -> bool {
        !self.is_user() && self.identity.name.as_c_str() == module
    }

    /// Reports `event`. Any context.
    pub fn raise(&self, event: Event) {
        self.signal(event as u32);
    }

    /// Reports that a CQ has a completion. Any context.
    pub fn notify(&self) {
        self.signal(COMPLETION);
    }

    /// Waits for a handler that is running, and starts no other.
    pub fn silence(&self) {
        *self.listening.lock() = false;
        self.deferred.close();
    }

    fn signal(&self, bit: u32) {
        if self.is_user() {
            let listening = self.listening.lock();
            if *listening {
                // SAFETY: By the invariant, the object is live while the lock is held.
                unsafe { self.call(bit) };
            }
            return;
        }
        let mut seen = self.pending.load(Relaxed);
        while let Err(now) = self.pending.cmpxchg(seen, seen | 1 << bit, Full) {
            seen = now;
        }
        self.deferred.schedule();
    }

    fn call_pending(&self) {
        let mut pending = self.pending.xchg(0, Full);
        while pending != 0 {
            // SAFETY: By the invariant, the object is live while its task runs.
            unsafe { self.call(pending.trailing_zeros()) };
            pending &= pending - 1;
        }
    }

    /// # Safety
    ///
    /// The object must be live.
    unsafe fn call(&self, bit: u32) {
        // SAFETY: The object is live, and each handler gets the arguments that ib_core documents.
        unsafe {
            let mut event: c::ib_event = core::mem::zeroed();
            event.event = bit;
            let (handler, context) = match self.object {
                Object::Cq(cq) if bit == COMPLETION => {
                    if let Some(handler) = (*cq).comp_handler {
                        handler(cq, (*cq).cq_context);
                    }
                    return;
                }
                _ if bit == COMPLETION => return,
                Object::Cq(cq) => {
                    (event.device, event.element.cq) = ((*cq).device, cq);
                    ((*cq).event_handler, (*cq).cq_context)
                }
                Object::Qp(qp) => {
                    (event.device, event.element.qp) = ((*qp).device, qp);
                    ((*qp).event_handler, (*qp).qp_context)
                }
                Object::Srq(srq) => {
                    (event.device, event.element.srq) = ((*srq).device, srq);
                    ((*srq).event_handler, (*srq).srq_context)
                }
            };
            if let Some(handler) = handler {
                handler(&mut event, context);
            }
        }
    }

    #[inline]
    pub(super) fn epoch(&self) -> u32 {
        self.epoch.load(Relaxed)
    }

    #[inline]
    pub(super) fn qp(&self) -> Option<*mut c::ib_qp> {
        match self.object {
            Object::Qp(qp) => Some(qp),
            _ => None,
        }
    }

    /// Ends all access to the buffers and completions of requests posted so far.
    pub(super) fn take_back_buffers(&self) {
        if !self.is_user() {
            self.epoch.fetch_add(1, Full);
            // SAFETY: It has no requirement beyond a context that may sleep.
            unsafe { c::synchronize_rcu_expedited() };
        }
    }

    /// Cuts every tie to the object, which is about to be freed.
    pub(super) fn retire(this: Arc<Self>) {
        this.silence();
        if !this.is_user() {
            this.epoch.fetch_add(1, Full);
            // With no other reference, nobody can be using a buffer.
            if Arc::into_unique_or_drop(this).is_none() {
                // SAFETY: It has no requirement beyond a context that may sleep.
                unsafe { c::synchronize_rcu_expedited() };
            }
        }
    }
}
