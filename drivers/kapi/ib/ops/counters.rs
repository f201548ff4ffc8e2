// SPDX-License-Identifier: GPL-2.0

//! Callbacks for `rdma statistic` and for the details of `rdma resource`.

use super::{driver, status, Counter, DeviceData, Qp, Wrapped};
use crate::{c, ib::Driver};
use core::ptr::null_mut;
use kernel::{error::to_result, prelude::*};

pub(super) unsafe extern "C" fn alloc_hw_port_stats<D: Driver>(
    device: *mut c::ib_device,
    _port: u32,
) -> *mut c::rdma_hw_stats {
    // SAFETY: The device has its data, which outlives every reader of the names.
    unsafe {
        let counters = &Wrapped::<_, DeviceData<D>>::get(device).counters;
        // Reading is cheap, so a lifespan of 0 keeps ib_core from showing old values.
        c::rdma_alloc_hw_stats_struct(counters.as_ptr(), counters.len() as c_int, 0)
    }
}

/// # Safety
///
/// `stats` must come from [`alloc_hw_port_stats`] for `D`, and be the caller's to write.
unsafe fn fill<D: Driver>(stats: *mut c::rdma_hw_stats, value: impl Fn(usize) -> u64) {
    for index in 0..D::COUNTERS.len() {
        // SAFETY: `stats` was allocated for this many values.
        unsafe {
            let values = (&raw mut (*stats).value).cast::<u64>();
            values.add(index).write(value(index));
        }
    }
}

pub(super) unsafe extern "C" fn get_hw_stats<D: Driver>(
    device: *mut c::ib_device,
    stats: *mut c::rdma_hw_stats,
    _port: u32,
    _index: c_int,
) -> c_int {
    // SAFETY: The device has its data, and `stats` is its port's.
    unsafe { fill::<D>(stats, |index| driver::<D>(device).counter(index)) };
    D::COUNTERS.len() as c_int
}

/// ib_core may free a set that was never bound without telling us, so it holds nothing until then.
pub(super) unsafe extern "C" fn counter_init<D: Driver>(counter: *mut c::rdma_counter) {
    // SAFETY: The set has room for its data.
    unsafe { Counter::<D>::data(counter).write(None) }
}

pub(super) unsafe extern "C" fn counter_alloc_stats<D: Driver>(
    counter: *mut c::rdma_counter,
) -> *mut c::rdma_hw_stats {
    // SAFETY: The set names its device and port.
    unsafe { alloc_hw_port_stats::<D>((*counter).device, (*counter).port) }
}

pub(super) unsafe extern "C" fn counter_bind_qp<D: Driver>(
    counter: *mut c::rdma_counter,
    qp: *mut c::ib_qp,
    _port: u32,
) -> c_int {
    // SAFETY: The device, the QP and the set have their data, and ib_core holds the set's lock.
    status(|| unsafe {
        let data = &mut *Counter::<D>::data(counter);
        if data.is_none() {
            let (set, number) = driver::<D>((*qp).device).create_counter_set()?;
            (*data, (*counter).id) = (Some(set), number);
        }
        D::bind_counter_set(&Qp::<D>::get(qp).inner, data.as_ref());
        (*qp).counter = counter;
        Ok(())
    })
}

pub(super) unsafe extern "C" fn counter_unbind_qp<D: Driver>(
    qp: *mut c::ib_qp,
    _port: u32,
) -> c_int {
    // SAFETY: The QP has its data, and its set is the driver's to clear.
    unsafe {
        D::bind_counter_set(&Qp::<D>::get(qp).inner, None);
        (*qp).counter = null_mut();
    }
    0
}

pub(super) unsafe extern "C" fn counter_update_stats<D: Driver>(
    counter: *mut c::rdma_counter,
) -> c_int {
    // SAFETY: The set has its data and our statistics, and ib_core holds its lock.
    unsafe {
        if let Some(set) = Counter::<D>::get(counter) {
            fill::<D>((*counter).stats, |index| D::counter_in_set(set, index));
        }
    }
    0
}

pub(super) unsafe extern "C" fn counter_dealloc<D: Driver>(counter: *mut c::rdma_counter) -> c_int {
    // SAFETY: This is the last callback on the set.
    unsafe { Counter::<D>::data(counter).drop_in_place() };
    0
}

pub(super) unsafe extern "C" fn fill_res_qp_entry<D: Driver>(
    message: *mut c::sk_buff,
    qp: *mut c::ib_qp,
) -> c_int {
    // SAFETY: The QP has its data, and the message is ours to add to. The caller drops the whole
    // entry after an error.
    status(|| unsafe {
        let table = c::nla_nest_start_noflag(message, c::RDMA_NLDEV_ATTR_DRIVER as c_int);
        if table.is_null() {
            return Err(EMSGSIZE);
        }
        let mut result = Ok(());
        D::describe_qp(&Qp::<D>::get(qp).inner, &mut |name, value| {
            let put = c::rdma_nl_put_driver_u32(message, name.as_char_ptr(), value);
            result = result.and(to_result(put));
        });
        c::nla_nest_end(message, table);
        result
    })
}
