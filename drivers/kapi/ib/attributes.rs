// SPDX-License-Identifier: GPL-2.0

//! Converts address and QP attributes between their C and Rust forms.

use super::{ops::own_netdev, PORT};
use crate::{
    abi::{Access, Gid, Path, QpAttributes, QpCapacity, QpState, QpType, Qpn},
    c,
    net::NetDevice,
};
use kernel::{error::from_err_ptr, prelude::*, sync::rcu};

/// Reads an address that ib_core has resolved.
///
/// # Safety
///
/// `device` must be a registered one of ours, and `attr` must hold its source GID if it has a GRH.
pub(super) unsafe fn path_from(device: *mut c::ib_device, attr: &c::rdma_ah_attr) -> Result<Path> {
    let grh = &attr.grh;
    if u32::from(attr.ah_flags) & c::IB_AH_GRH == 0 || grh.sgid_attr.is_null() {
        return Err(EINVAL);
    }
    let _rcu = rcu::read_lock();
    // SAFETY: The GID entry is held, the device is live, and RCU keeps their netdevs. Any bytes
    // are valid in the unions.
    unsafe {
        let source = Gid((*grh.sgid_attr).gid.raw);
        let destination = Gid(grh.dgid.raw);
        let netdev = from_err_ptr(c::rdma_read_gid_attr_ndev_rcu(grh.sgid_attr))?;
        // An ifindex only means something in the namespace of the device's own netdev.
        let foreign =
            own_netdev(device).is_some_and(|own| c::dev_net(own.as_ptr()) != c::dev_net(netdev));
        // A group of the other family can still have members on this device.
        if foreign || (source.is_ipv4() != destination.is_ipv4() && !destination.is_multicast()) {
            return Err(EINVAL);
        }
        let roce = c::IB_GID_TYPE_ROCE_UDP_ENCAP;
        // A search that fails reads the whole table, which costs more than the rest of connecting.
        let local = c::may_be_own_gid(c::dev_net(netdev), &grh.dgid) && {
            let own =
                c::rdma_find_gid_by_port(device, &grh.dgid, roce, PORT, core::ptr::null_mut());
            from_err_ptr(own.cast_mut())
                .map(|own| c::rdma_put_gid_attr(own))
                .is_ok()
        };
        let netdev = NetDevice::from_raw(netdev);
        Ok(Path {
            source,
            destination,
            flow_label: grh.flow_label & 0xf_ffff,
            ifindex: netdev.ifindex(),
            vlan: netdev.vlan(),
            hop_limit: grh.hop_limit,
            traffic_class: grh.traffic_class,
            source_index: grh.sgid_index,
            service_level: attr.sl,
            mac: attr.__bindgen_anon_1.roce.dmac,
            local,
        })
    }
}

pub(super) fn write_path(path: &Path, attr: &mut c::rdma_ah_attr) {
    attr.type_ = c::RDMA_AH_ATTR_TYPE_ROCE;
    attr.ah_flags = c::IB_AH_GRH as u8;
    attr.port_num = PORT;
    attr.sl = path.service_level;
    attr.grh.dgid.raw = path.destination.0;
    attr.grh.flow_label = path.flow_label;
    attr.grh.sgid_index = path.source_index;
    attr.grh.hop_limit = path.hop_limit;
    attr.grh.traffic_class = path.traffic_class;
    attr.__bindgen_anon_1.roce.dmac = path.mac;
}

pub(super) fn capacity_from(cap: &c::ib_qp_cap) -> QpCapacity {
    QpCapacity {
        sends: cap.max_send_wr,
        receives: cap.max_recv_wr,
        send_sges: cap.max_send_sge,
        receive_sges: cap.max_recv_sge,
        inline_bytes: cap.max_inline_data,
    }
}

pub(super) fn write_capacity(capacity: &QpCapacity, cap: &mut c::ib_qp_cap) {
    cap.max_send_wr = capacity.sends;
    cap.max_recv_wr = capacity.receives;
    cap.max_send_sge = capacity.send_sges;
    cap.max_recv_sge = capacity.receive_sges;
    cap.max_inline_data = capacity.inline_bytes;
}

/// A request to modify a QP.
pub struct QpChange<'a> {
    attr: &'a c::ib_qp_attr,
    mask: u32,
    path: Option<Path>,
}

impl<'a> QpChange<'a> {
    /// # Safety
    ///
    /// The arguments must be those of a `modify_qp` call on a QP of `device`.
    pub(super) unsafe fn new(
        device: *mut c::ib_device,
        attr: &'a c::ib_qp_attr,
        mask: u32,
    ) -> Result<Self> {
        let standard = (c::IB_QP_DEST_QPN << 1) - 1;
        if mask & !standard != 0 {
            return Err(EOPNOTSUPP);
        }
        // SAFETY: ib_core holds the source GID of an address that is being set.
        let path = (mask & c::IB_QP_AV != 0).then(|| unsafe { path_from(device, &attr.ah_attr) });
        let path = path.transpose()?;
        Ok(Self { attr, mask, path })
    }

    fn get<T>(&self, bit: u32, value: T) -> Option<T> {
        (self.mask & bit != 0).then_some(value)
    }

    pub(super) fn is_reset(&self) -> bool {
        self.get(c::IB_QP_STATE, self.attr.qp_state) == Some(c::IB_QPS_RESET)
    }

    /// The state that follows `current`, if the IBA allows the step with these attributes.
    pub fn next_state(&self, current: QpState, qp_type: QpType) -> Result<QpState> {
        let current = current as u32;
        let next = self
            .get(c::IB_QP_STATE, self.attr.qp_state)
            .unwrap_or(current);
        let state = QpState::from_raw(next).ok_or(EINVAL)?;
        let claimed = self.get(c::IB_QP_CUR_STATE, self.attr.cur_qp_state);
        // SAFETY: Both states and the type are in the range of ib_core's table.
        let legal = unsafe { c::ib_modify_qp_is_ok(current, next, qp_type as u32, self.mask) };
        if !legal || claimed.is_some_and(|claimed| claimed != current) {
            return Err(EINVAL);
        }
        Ok(state)
    }

    /// `old` with the new values, if each is in the range of its field.
    pub fn applied_to(&self, old: &QpAttributes) -> Result<QpAttributes> {
        let attr = self.attr;
        let mtu = self.get(c::IB_QP_PATH_MTU, attr.path_mtu);
        if mtu.is_some_and(|mtu| !(c::IB_MTU_256..=c::IB_MTU_4096).contains(&mtu))
            || self
                .get(c::IB_QP_PORT, attr.port_num)
                .is_some_and(|port| port != PORT)
            || self
                .get(c::IB_QP_PKEY_INDEX, attr.pkey_index)
                .is_some_and(|index| index != 0)
        {
            return Err(EINVAL);
        }
        let up_to = |most, bit, new, old| match self.get(bit, new) {
            Some(new) if new > most => Err(EINVAL),
            new => Ok(new.unwrap_or(old)),
        };
        let access = Access(attr.qp_access_flags as u32);
        let notify = self.get(c::IB_QP_EN_SQD_ASYNC_NOTIFY, attr.en_sqd_async_notify != 0);
        Ok(QpAttributes {
            send_depth: old.send_depth,
            access: self
                .get(c::IB_QP_ACCESS_FLAGS, access)
                .unwrap_or(old.access),
            qkey: self.get(c::IB_QP_QKEY, attr.qkey).unwrap_or(old.qkey),
            path: self.path.unwrap_or(old.path),
            peer: self
                .get(c::IB_QP_DEST_QPN, Qpn::new(attr.dest_qp_num))
                .unwrap_or(old.peer),
            mtu: mtu.map_or(old.mtu, mtu_bytes),
            send_psn: self
                .get(c::IB_QP_SQ_PSN, attr.sq_psn)
                .unwrap_or(old.send_psn),
            receive_psn: self
                .get(c::IB_QP_RQ_PSN, attr.rq_psn)
                .unwrap_or(old.receive_psn),
            timeout: up_to(31, c::IB_QP_TIMEOUT, attr.timeout, old.timeout)?,
            retry_count: up_to(7, c::IB_QP_RETRY_CNT, attr.retry_cnt, old.retry_count)?,
            rnr_retry: up_to(7, c::IB_QP_RNR_RETRY, attr.rnr_retry, old.rnr_retry)?,
            min_rnr_timer: up_to(
                31,
                c::IB_QP_MIN_RNR_TIMER,
                attr.min_rnr_timer,
                old.min_rnr_timer,
            )?,
            max_reads_out: self
                .get(c::IB_QP_MAX_QP_RD_ATOMIC, attr.max_rd_atomic)
                .unwrap_or(old.max_reads_out),
            max_reads_in: self
                .get(c::IB_QP_MAX_DEST_RD_ATOMIC, attr.max_dest_rd_atomic)
                .unwrap_or(old.max_reads_in),
            notify_drained: notify.unwrap_or(false),
        })
    }
}

/// The bytes that a valid `enum ib_mtu` stands for.
pub(crate) fn mtu_bytes(mtu: c::ib_mtu) -> u32 {
    128 << mtu
}

/// What querying a QP returns.
pub struct QpStatus {
    /// Its state.
    pub state: QpState,
    /// Whether its send queue has yet to drain.
    pub draining: bool,
    /// Whether every send request completes.
    pub signal_all: bool,
    /// The sizes of its queues.
    pub capacity: QpCapacity,
    /// Its attributes.
    pub attributes: QpAttributes,
}

impl QpStatus {
    pub(super) fn write(&self, attr: &mut c::ib_qp_attr) {
        let attributes = &self.attributes;
        attr.qp_state = self.state as u32;
        attr.cur_qp_state = self.state as u32;
        attr.sq_draining = self.draining.into();
        attr.path_mtu = (attributes.mtu / 128).checked_ilog2().unwrap_or(0);
        attr.qkey = attributes.qkey;
        attr.rq_psn = attributes.receive_psn;
        attr.sq_psn = attributes.send_psn;
        attr.dest_qp_num = attributes.peer.get();
        attr.qp_access_flags = attributes.access.0 as c_int;
        attr.en_sqd_async_notify = attributes.notify_drained.into();
        attr.max_rd_atomic = attributes.max_reads_out;
        attr.max_dest_rd_atomic = attributes.max_reads_in;
        attr.min_rnr_timer = attributes.min_rnr_timer;
        attr.port_num = PORT;
        attr.timeout = attributes.timeout;
        attr.retry_cnt = attributes.retry_count;
        attr.rnr_retry = attributes.rnr_retry;
        write_capacity(&self.capacity, &mut attr.cap);
        write_path(&attributes.path, &mut attr.ah_attr);
    }
}
