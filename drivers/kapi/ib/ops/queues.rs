// SPDX-License-Identifier: GPL-2.0

//! Callbacks for completion queues and shared receive queues.

use super::{driver, respond, status, Cq, Pd, Queued, Srq};
use crate::{
    c,
    ib::{owner::Object, Arm, Driver, Poll, SrqAttributes},
};
use kernel::{prelude::*, uaccess::UserSlice};

pub(super) unsafe extern "C" fn create_cq<D: Driver>(
    cq: *mut c::ib_cq,
    init: *const c::ib_cq_init_attr,
    bundle: *mut c::uverbs_attr_bundle,
) -> c_int {
    // SAFETY: The device has its data, the bundle is null or valid, and the CQ has room for its
    // own data and lives until `destroy_cq`.
    status(|| unsafe {
        if (*init).flags != 0 {
            return Err(EOPNOTSUPP);
        }
        let udata = c::bundle_udata(bundle);
        let data = Queued::create(Object::Cq(cq), udata, (*cq).res.kern_name, |creation| {
            let (inner, capacity) = driver::<D>((*cq).device).create_cq((*init).cqe, creation)?;
            (*cq).cqe = capacity as c_int;
            respond(
                udata,
                &c::rxe_create_cq_resp {
                    mi: creation.receive.info(),
                },
            )?;
            Ok(inner)
        })?;
        Cq::<D>::data(cq).write(data);
        Ok(())
    })
}

pub(super) unsafe extern "C" fn resize_user_cq<D: Driver>(
    cq: *mut c::ib_cq,
    entries: c_uint,
    udata: *mut c::ib_udata,
) -> c_int {
    // SAFETY: The CQ has its data, and `udata` is valid.
    status(|| unsafe {
        let data = Cq::<D>::get(cq);
        let mut creation = data.recreation()?;
        let capacity = D::resize_cq(&data.inner, entries, &mut creation)?;
        (&raw mut (*cq).cqe).write_volatile(capacity as c_int);
        respond(
            udata,
            &c::rxe_resize_cq_resp {
                mi: creation.receive.info(),
            },
        )
    })
}

pub(super) unsafe extern "C" fn poll_cq<D: Driver>(
    cq: *mut c::ib_cq,
    count: c_int,
    entries: *mut c::ib_wc,
) -> c_int {
    if count <= 0 {
        return 0;
    }
    // SAFETY: The CQ has its data, and the caller lends room for `count` completions.
    let (cq, entries) = unsafe {
        (
            Cq::<D>::get(cq),
            core::slice::from_raw_parts_mut(entries.cast(), count as usize),
        )
    };
    let mut poll = Poll { entries, filled: 0 };
    D::poll_cq(&cq.inner, &mut poll);
    poll.filled as c_int
}

pub(super) unsafe extern "C" fn req_notify_cq<D: Driver>(
    cq: *mut c::ib_cq,
    flags: c::ib_cq_notify_flags,
) -> c_int {
    let arm = match flags & c::IB_CQ_SOLICITED_MASK {
        c::IB_CQ_SOLICITED => Arm::Solicited,
        _ => Arm::Any,
    };
    // SAFETY: The CQ has its data.
    let waiting = D::arm_cq(&unsafe { Cq::<D>::get(cq) }.inner, arm);
    (waiting && flags & c::IB_CQ_REPORT_MISSED_EVENTS != 0).into()
}

pub(super) unsafe extern "C" fn destroy_cq<D: Driver>(
    cq: *mut c::ib_cq,
    _udata: *mut c::ib_udata,
) -> c_int {
    // SAFETY: The CQ has its data. Once its handler has stopped, this is the last callback on it.
    unsafe { Queued::destroy(Cq::<D>::data(cq)) };
    0
}

/// ib_core calls this before it cancels its own polling, which a late handler would start again.
pub(super) unsafe extern "C" fn pre_destroy_cq<D: Driver>(cq: *mut c::ib_cq) -> c_int {
    // SAFETY: The CQ has its data.
    unsafe { Cq::<D>::get(cq) }.ends.owner.silence();
    0
}

pub(super) unsafe extern "C" fn create_srq<D: Driver>(
    srq: *mut c::ib_srq,
    init: *mut c::ib_srq_init_attr,
    udata: *mut c::ib_udata,
) -> c_int {
    // SAFETY: The device and PD have their data, and the SRQ has room for its own and lives until
    // `destroy_srq`.
    status(|| unsafe {
        if (*init).srq_type != c::IB_SRQT_BASIC {
            return Err(EOPNOTSUPP);
        }
        let attr = &mut (*init).attr;
        let asked = SrqAttributes {
            receives: attr.max_wr,
            sges: attr.max_sge,
            limit: attr.srq_limit,
        };
        let data = Queued::create(Object::Srq(srq), udata, (*srq).res.kern_name, |creation| {
            let pd = Pd::<D>::get((*srq).pd);
            let inner = driver::<D>((*srq).device).create_srq(pd, asked, creation)?;
            let response = c::rxe_create_srq_resp {
                mi: creation.receive.info(),
                srq_num: 0,
                reserved: 0,
            };
            respond(udata, &response).map(|()| inner)
        })?;
        *attr = srq_attr::<D>(&data.inner);
        Srq::<D>::data(srq).write(data);
        Ok(())
    })
}

fn srq_attr<D: Driver>(srq: &D::Srq) -> c::ib_srq_attr {
    let attributes = D::query_srq(srq);
    c::ib_srq_attr {
        max_wr: attributes.receives,
        max_sge: attributes.sges,
        srq_limit: attributes.limit,
    }
}

pub(super) unsafe extern "C" fn modify_srq<D: Driver>(
    srq: *mut c::ib_srq,
    attr: *mut c::ib_srq_attr,
    mask: c::ib_srq_attr_mask,
    udata: *mut c::ib_udata,
) -> c_int {
    // SAFETY: The SRQ has its data, and `attr` is valid and `udata` null or valid.
    let (data, attr, udata) = unsafe { (Srq::<D>::get(srq), &*attr, udata.as_ref()) };
    let limit = (mask & c::IB_SRQ_LIMIT != 0).then_some(attr.srq_limit);
    status(|| {
        if mask & c::IB_SRQ_MAX_WR == 0 {
            return D::modify_srq(&data.inner, None, limit);
        }
        let mut creation = data.recreation()?;
        // The command is the user's address at which to describe the new ring.
        let udata = udata.ok_or(EINVAL)?;
        let command = UserSlice::new(UserPtr::from_addr(udata.inbuf as usize), udata.inlen);
        let address = UserPtr::from_addr(command.reader().read::<u64>()? as usize);
        D::modify_srq(&data.inner, Some((attr.max_wr, &mut creation)), limit)?;
        let info = creation.receive.info();
        let mut answer = UserSlice::new(address, size_of_val(&info)).writer();
        answer.write(&info.offset)?;
        answer.write(&[info.size, info.pad])
    })
}

pub(super) unsafe extern "C" fn query_srq<D: Driver>(
    srq: *mut c::ib_srq,
    attr: *mut c::ib_srq_attr,
) -> c_int {
    // SAFETY: The SRQ has its data, and `attr` is valid for writing.
    unsafe { attr.write(srq_attr::<D>(&Srq::<D>::get(srq).inner)) };
    0
}

pub(super) unsafe extern "C" fn post_srq_recv<D: Driver>(
    srq: *mut c::ib_srq,
    list: *const c::ib_recv_wr,
    bad: *mut *const c::ib_recv_wr,
) -> c_int {
    // SAFETY: The SRQ has its data, and these are the arguments of its post.
    unsafe { Srq::<D>::get(srq).post_receives(true, list, bad) }
}

pub(super) unsafe extern "C" fn destroy_srq<D: Driver>(
    srq: *mut c::ib_srq,
    _udata: *mut c::ib_udata,
) -> c_int {
    // SAFETY: The SRQ has its data. Once its handler has stopped, this is the last callback on it.
    unsafe { Queued::destroy(Srq::<D>::data(srq)) };
    0
}
