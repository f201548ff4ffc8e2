// SPDX-License-Identifier: GPL-2.0

//! The callbacks that ib_core calls, each a short step from C into [`Driver`].
//!
//! They share one safety contract: ib_core calls them as the operation that [`install`] assigns
//! them to, on a device whose driver is `D`. So every pointer argument is valid for the call, and
//! every object is a [`Wrapped`] whose data its `create` callback has written.

#![allow(clippy::missing_safety_doc)]

mod counters;
mod device;
mod mad;
mod memory;
mod qp;
mod queues;
mod sysfs;

pub(super) use device::{own_netdev, DeviceData};

use super::{creation::End, owner::Object, ring::UserContext, Creation, Driver, Owner};
use crate::c;
use core::mem::offset_of;
use kernel::{
    error::{from_result, to_result},
    prelude::*,
    sync::Arc,
};

/// An object that ib_core allocates with room for our data after its own.
#[repr(C)]
pub(super) struct Wrapped<C, T> {
    object: C,
    data: T,
}

impl<C, T> Wrapped<C, T> {
    #[inline]
    pub(super) fn data(object: *mut C) -> *mut T {
        object.wrapping_byte_add(offset_of!(Self, data)).cast()
    }

    /// # Safety
    ///
    /// `object` must start a `Self` whose data is initialised for `'a`.
    #[inline]
    unsafe fn get<'a>(object: *mut C) -> &'a T {
        // SAFETY: The caller vouches for the data.
        unsafe { &*Self::data(object) }
    }
}

/// The number stands first, so that a poster finds it without knowing the driver.
#[repr(C)]
struct Numbered<T> {
    number: u64,
    inner: T,
}

/// The data of a CQ, QP or SRQ.
struct Queued<T> {
    inner: T,
    ends: Creation,
}

type Context = Wrapped<c::ib_ucontext, Arc<UserContext>>;
type Pd<D> = Wrapped<c::ib_pd, <D as Driver>::Pd>;
type Ah<D> = Wrapped<c::ib_ah, Numbered<<D as Driver>::Ah>>;
type Cq<D> = Wrapped<c::ib_cq, Queued<<D as Driver>::Cq>>;
type Srq<D> = Wrapped<c::ib_srq, Queued<<D as Driver>::Srq>>;
type Qp<D> = Wrapped<c::ib_qp, Queued<<D as Driver>::Qp>>;
type Counter<D> = Wrapped<c::rdma_counter, Option<<D as Driver>::CounterSet>>;
type Mw<D> = Wrapped<c::ib_mw, <D as Driver>::Region>;

/// # Safety
///
/// `ah` must be a live address handle of a [`Driver`].
pub(super) unsafe fn ah_number(ah: *mut c::ib_ah) -> u32 {
    // SAFETY: The number has this place whatever follows it, as `install` asserts.
    unsafe { *Wrapped::<c::ib_ah, u64>::get(ah) as u32 }
}

/// # Safety
///
/// `device` must have the driver `D`, and must not be released during `'a`.
#[inline]
unsafe fn driver<'a, D: Driver>(device: *mut c::ib_device) -> &'a Arc<D> {
    // SAFETY: The data is written before registration, and dropped at release.
    unsafe { &Wrapped::<_, DeviceData<D>>::get(device).driver }
}

#[inline]
fn status(operation: impl FnOnce() -> Result) -> c_int {
    from_result(|| operation().map(|()| 0))
}

/// Gives a user the driver's part of the answer. `T` must have no padding.
///
/// # Safety
///
/// `udata` must be null or valid.
unsafe fn respond<T>(udata: *mut c::ib_udata, response: &T) -> Result {
    if udata.is_null() {
        return Ok(());
    }
    // SAFETY: `udata` is valid, and `response` is readable.
    unsafe {
        if (*udata).outlen < size_of::<T>() {
            return Err(EINVAL);
        }
        to_result(c::_ib_respond_udata(
            udata,
            (&raw const *response).cast(),
            size_of::<T>(),
        ))
    }
}

impl<T> Queued<T> {
    /// Creates the data of `object` with `create`, which also answers the user.
    ///
    /// # Safety
    ///
    /// `object` must stay live until [`Queued::destroy`] if this succeeds, and for the call if
    /// not. `udata` and `module` must each be null or valid.
    unsafe fn create(
        object: Object,
        udata: *mut c::ib_udata,
        module: *const c_char,
        create: impl FnOnce(&mut Creation) -> Result<T>,
    ) -> Result<Self> {
        // SAFETY: A user's call has a context of ours, and the owner is retired on every path.
        let mut ends = unsafe {
            let user = (!udata.is_null()).then(|| Context::get(c::udata_context(udata)).clone());
            Creation::new(Owner::new(object, user.is_some(), module)?, user)
        };
        match create(&mut ends) {
            Ok(inner) => Ok(Self { inner, ends }),
            Err(error) => {
                Owner::retire(ends.owner);
                Err(error)
            }
        }
    }

    /// Prepares to give a user's object a new ring.
    fn recreation(&self) -> Result<Creation> {
        let user = self.ends.user.clone().ok_or(EOPNOTSUPP)?;
        Ok(Creation::new(self.ends.owner.clone(), Some(user)))
    }

    /// # Safety
    ///
    /// `this` must be initialised, and only the object's own handlers may still be using it.
    unsafe fn destroy(this: *mut Self) {
        // SAFETY: The data is initialised, and nobody uses it once the handlers have stopped.
        let Self { inner, ends } = unsafe {
            (*this).ends.owner.silence();
            this.read()
        };
        drop(inner);
        Owner::retire(ends.owner);
    }

    /// Posts a kernel consumer's receives, and names the first that failed in `bad`.
    ///
    /// # Safety
    ///
    /// `list` and `bad` must be the arguments of a call that posts receives to this object.
    unsafe fn post_receives(
        &self,
        allowed: bool,
        mut list: *const c::ib_recv_wr,
        bad: *mut *const c::ib_recv_wr,
    ) -> c_int {
        status(|| {
            let poster = End::poster(&self.ends.receive)
                .filter(|_| allowed)
                .ok_or(EINVAL);
            // SAFETY: This is the object's receive queue, and `bad` is valid for writing.
            unsafe {
                poster
                    .and_then(|poster| poster.post_receives(&mut list, self.ends.owner.epoch()))
                    .inspect_err(|_| bad.write(list))
            }
        })
    }
}

/// Gives `device` its operations.
///
/// # Safety
///
/// `device` must be an unregistered `Wrapped<ib_device, DeviceData<D>>` with its data written.
pub(super) unsafe fn install<D: Driver>(device: *mut c::ib_device, module: &'static ThisModule) {
    const { assert!(align_of::<D::Ah>() <= align_of::<u64>()) };
    // SAFETY: Nobody else uses the device yet.
    let (ops, link_ops) = unsafe { (&mut (*device).ops, &mut (*device).link_ops) };
    *link_ops = device::Link::<D>::OPS;

    ops.owner = module.as_ptr().cast();
    // librxe names this driver in every ioctl, and ib_uverbs refuses a mismatch.
    ops.driver_id = c::RDMA_DRIVER_RXE;
    ops.uverbs_abi_ver = 2;
    ops.device_group = sysfs::group();

    ops.size_ib_ucontext = size_of::<Context>();
    ops.size_ib_pd = size_of::<Pd<D>>();
    ops.size_ib_ah = size_of::<Ah<D>>();
    ops.size_ib_cq = size_of::<Cq<D>>();
    ops.size_ib_srq = size_of::<Srq<D>>();
    ops.size_ib_qp = size_of::<Qp<D>>();
    ops.size_rdma_counter = size_of::<Counter<D>>();
    ops.size_ib_mw = size_of::<Mw<D>>();

    macro_rules! assign {
        ($($file:ident: $($op:ident)*;)*) => { $($(ops.$op = Some($file::$op::<D>);)*)* };
    }
    assign! {
        device: query_device query_port get_port_immutable get_netdev dealloc_driver;
        device: add_gid;
        counters: alloc_hw_port_stats get_hw_stats fill_res_qp_entry counter_init counter_dealloc;
        counters: counter_alloc_stats counter_bind_qp counter_unbind_qp counter_update_stats;
        memory: alloc_pd dealloc_pd create_ah query_ah destroy_ah;
        memory: get_dma_mr reg_user_mr alloc_mr map_mr_sg dereg_mr alloc_mw dealloc_mw;
        mad: process_mad;
        queues: create_cq resize_user_cq poll_cq req_notify_cq pre_destroy_cq destroy_cq;
        queues: create_srq modify_srq query_srq post_srq_recv destroy_srq;
        qp: create_qp modify_qp query_qp post_send post_recv attach_mcast detach_mcast destroy_qp;
    }
    ops.create_user_ah = ops.create_ah;
    ops.modify_device = Some(device::modify_device);
    ops.del_gid = Some(device::del_gid);
    ops.query_pkey = Some(device::query_pkey);
    ops.get_link_layer = Some(device::get_link_layer);
    ops.alloc_ucontext = Some(device::alloc_ucontext);
    ops.ufile_hw_cleanup = Some(device::ufile_hw_cleanup);
    ops.disassociate_ucontext = Some(device::disassociate_ucontext);
    ops.dealloc_ucontext = Some(device::dealloc_ucontext);
    ops.mmap = Some(device::mmap);
}
