// SPDX-License-Identifier: GPL-2.0

//! Callbacks for queue pairs.

use super::{driver, respond, status, Cq, Pd, Qp, Queued, Srq};
use crate::{
    abi::{Gid, QpType},
    c,
    ib::{
        attributes::{capacity_from, write_capacity},
        owner::Object,
        Driver, QpChange, QpSetup,
    },
};
use kernel::{prelude::*, sync::atomic::Relaxed};

pub(super) unsafe extern "C" fn create_qp<D: Driver>(
    qp: *mut c::ib_qp,
    init: *mut c::ib_qp_init_attr,
    udata: *mut c::ib_udata,
) -> c_int {
    // SAFETY: The device and the objects named in `init` have their data, and the QP has room for
    // its own and lives until `destroy_qp`.
    status(|| unsafe {
        let init = &mut *init;
        let qp_type = QpType::from_raw(init.qp_type).ok_or(EOPNOTSUPP)?;
        if init.create_flags != 0 || !init.rwq_ind_tbl.is_null() {
            return Err(EOPNOTSUPP);
        }
        if init.send_cq.is_null() || init.recv_cq.is_null() {
            return Err(EINVAL);
        }
        let setup = QpSetup {
            qp_type,
            pd: Pd::<D>::get((*qp).pd),
            send_cq: &Cq::<D>::get(init.send_cq).inner,
            receive_cq: &Cq::<D>::get(init.recv_cq).inner,
            srq: (!init.srq.is_null()).then(|| &Srq::<D>::get(init.srq).inner),
            capacity: capacity_from(&init.cap),
            signal_all: init.sq_sig_type == c::IB_SIGNAL_ALL_WR,
        };
        // The QP itself bears the name of rdma_cm, if that made it for the consumer.
        let module = (*(*qp).pd).res.kern_name;
        let data = Queued::create(Object::Qp(qp), udata, module, |creation| {
            let (inner, number) = D::create_qp(driver((*qp).device), setup, creation)?;
            (*qp).qp_num = number.get();
            let response = c::rxe_create_qp_resp {
                rq_mi: creation.receive.info(),
                sq_mi: creation.send.info(),
            };
            respond(udata, &response).map(|()| inner)
        })?;
        write_capacity(&D::query_qp(&data.inner).capacity, &mut init.cap);
        Qp::<D>::data(qp).write(data);
        Ok(())
    })
}

pub(super) unsafe extern "C" fn modify_qp<D: Driver>(
    qp: *mut c::ib_qp,
    attr: *mut c::ib_qp_attr,
    mask: c_int,
    _udata: *mut c::ib_udata,
) -> c_int {
    status(|| {
        // SAFETY: The QP has its data, and these are the arguments of its modification.
        let (data, change) = unsafe {
            (
                Qp::<D>::get(qp),
                QpChange::new((*qp).device, &*attr, mask as u32)?,
            )
        };
        D::modify_qp(&data.inner, &change)?;
        if change.is_reset() {
            data.ends.owner.take_back_buffers();
        }
        Ok(())
    })
}

pub(super) unsafe extern "C" fn query_qp<D: Driver>(
    qp: *mut c::ib_qp,
    attr: *mut c::ib_qp_attr,
    _mask: c_int,
    init: *mut c::ib_qp_init_attr,
) -> c_int {
    // SAFETY: The QP has its data, and both outputs are valid for writing. All zeroes are valid
    // in them.
    unsafe {
        attr.write_bytes(0, 1);
        init.write_bytes(0, 1);
        let status = D::query_qp(&Qp::<D>::get(qp).inner);
        status.write(&mut *attr);
        let init = &mut *init;
        init.event_handler = (*qp).registered_event_handler;
        init.qp_context = (*qp).qp_context;
        (init.send_cq, init.recv_cq, init.srq) = ((*qp).send_cq, (*qp).recv_cq, (*qp).srq);
        init.cap = (*attr).cap;
        init.sq_sig_type = if status.signal_all {
            c::IB_SIGNAL_ALL_WR
        } else {
            c::IB_SIGNAL_REQ_WR
        };
        init.qp_type = (*qp).qp_type;
        init.port_num = (*attr).port_num;
    }
    0
}

/// A user has written its requests into the ring already, and passes an empty list.
pub(super) unsafe extern "C" fn post_send<D: Driver>(
    qp: *mut c::ib_qp,
    mut list: *const c::ib_send_wr,
    bad: *mut *const c::ib_send_wr,
) -> c_int {
    // SAFETY: The QP has its data.
    let (data, qp_type) = unsafe { (Qp::<D>::get(qp), (*qp).qp_type) };
    let datagram = QpType::from_raw(qp_type).is_some_and(QpType::is_datagram);
    let result = match data.ends.send.poster() {
        _ if !D::may_send(&data.inner) => Err(EINVAL),
        // SAFETY: This is the QP's send queue, and `list` is what was posted to it.
        Some(poster) => unsafe { poster.post_sends(&mut list, data.ends.owner.epoch(), datagram) },
        None if list.is_null() => Ok(()),
        None => Err(EINVAL),
    };
    D::sends_posted(&data.inner);
    // SAFETY: `bad` is valid for writing.
    status(|| result.inspect_err(|_| unsafe { bad.write(list) }))
}

pub(super) unsafe extern "C" fn post_recv<D: Driver>(
    qp: *mut c::ib_qp,
    list: *const c::ib_recv_wr,
    bad: *mut *const c::ib_recv_wr,
) -> c_int {
    // SAFETY: The QP has its data, and these are the arguments of its post.
    unsafe {
        let data = Qp::<D>::get(qp);
        let result = data.post_receives(D::may_receive(&data.inner), list, bad);
        D::receives_posted(&data.inner);
        result
    }
}

pub(super) unsafe extern "C" fn attach_mcast<D: Driver>(
    qp: *mut c::ib_qp,
    group: *mut c::ib_gid,
    _lid: u16,
) -> c_int {
    // SAFETY: The QP has its data, and `group` is valid.
    status(|| unsafe { D::attach(&Qp::<D>::get(qp).inner, Gid((*group).raw)) })
}

pub(super) unsafe extern "C" fn detach_mcast<D: Driver>(
    qp: *mut c::ib_qp,
    group: *mut c::ib_gid,
    _lid: u16,
) -> c_int {
    // SAFETY: The QP has its data, and `group` is valid.
    status(|| unsafe { D::detach(&Qp::<D>::get(qp).inner, Gid((*group).raw)) })
}

pub(super) unsafe extern "C" fn destroy_qp<D: Driver>(
    qp: *mut c::ib_qp,
    _udata: *mut c::ib_udata,
) -> c_int {
    // SAFETY: The QP has its data.
    let data = unsafe { Qp::<D>::get(qp) };
    if data
        .ends
        .user
        .as_ref()
        .is_some_and(|user| user.abandoned.load(Relaxed))
    {
        D::abandon_qp(&data.inner);
    }
    // SAFETY: Once its handler has stopped, this is the last callback on the QP.
    unsafe { Queued::destroy(Qp::<D>::data(qp)) };
    0
}
