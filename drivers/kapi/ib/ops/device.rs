// SPDX-License-Identifier: GPL-2.0

//! Callbacks for the device, its port and users' contexts.

use super::{driver, status, Context, Wrapped};
use crate::{
    c,
    ib::{ring::UserContext, Driver, PORT},
    net::NetDevice,
};
use core::{marker::PhantomData, ptr::null_mut};
use kernel::{
    mm::virt::VmaNew,
    page::PAGE_SHIFT,
    prelude::*,
    sync::{aref::ARef, atomic::Relaxed, Arc},
};

type FindNetdev = unsafe fn(*mut c::ib_device) -> Option<ARef<NetDevice>>;

/// `netdev` stands first, so that [`own_netdev`] finds it without knowing the driver.
#[repr(C)]
pub(in crate::ib) struct DeviceData<D> {
    netdev: FindNetdev,
    pub(super) driver: Arc<D>,
    pub(super) counters: KVec<c::rdma_stat_desc>,
}

impl<D: Driver> DeviceData<D> {
    pub(in crate::ib) fn new(driver: Arc<D>) -> Result<Self> {
        let mut counters = KVec::with_capacity(D::COUNTERS.len(), GFP_KERNEL)?;
        for name in D::COUNTERS {
            counters.push_within_capacity(c::rdma_stat_desc {
                name: name.as_char_ptr(),
                flags: 0,
                priv_: core::ptr::null(),
            })?;
        }
        Ok(Self {
            netdev: Self::netdev,
            driver,
            counters,
        })
    }

    unsafe fn netdev(device: *mut c::ib_device) -> Option<ARef<NetDevice>> {
        // SAFETY: The caller took this function from the device's data.
        unsafe { driver::<D>(device) }.netdev()
    }
}

/// The netdev that the device was added on, which for a VLAN is not the one that ib_core knows.
///
/// # Safety
///
/// `device` must have a [`Driver`], and must not have been released.
pub(in crate::ib) unsafe fn own_netdev(device: *mut c::ib_device) -> Option<ARef<NetDevice>> {
    // SAFETY: Every field of the data has the alignment of a pointer, so this one is in one place.
    unsafe { Wrapped::<_, FindNetdev>::get(device)(device) }
}

pub(super) struct Link<D>(PhantomData<D>);

impl<D: Driver> Link<D> {
    /// Through a device, ib_core only ever reaches `dellink`.
    pub(super) const OPS: &'static c::rdma_link_ops = &c::rdma_link_ops {
        list: c::list_head {
            next: null_mut(),
            prev: null_mut(),
        },
        type_: core::ptr::null(),
        newlink: None,
        dellink: Some(Self::dellink),
    };

    unsafe extern "C" fn dellink(device: *mut c::ib_device) -> c_int {
        // SAFETY: The caller's reference keeps the device registered.
        unsafe { driver::<D>(device) }.prepare_removal();
        0
    }
}

pub(super) unsafe extern "C" fn dealloc_driver<D: Driver>(device: *mut c::ib_device) {
    // SAFETY: ib_core calls this once, as the last callback on the device itself.
    let data: DeviceData<D> = unsafe { Wrapped::<_, DeviceData<D>>::data(device).read() };
    data.driver.release();
}

pub(super) unsafe extern "C" fn query_device<D: Driver>(
    device: *mut c::ib_device,
    attributes: *mut c::ib_device_attr,
    _udata: *mut c::ib_udata,
) -> c_int {
    // SAFETY: The device has its data, and the caller has zeroed the attributes for us to fill.
    unsafe {
        driver::<D>(device).describe(&mut *attributes);
        (*attributes).sys_image_guid = (*device).node_guid;
    }
    0
}

pub(super) unsafe extern "C" fn modify_device(
    device: *mut c::ib_device,
    mask: c_int,
    change: *mut c::ib_device_modify,
) -> c_int {
    if mask as u32 != c::IB_DEVICE_MODIFY_NODE_DESC {
        return EOPNOTSUPP.to_errno();
    }
    // SAFETY: Both are valid, and readers of the description bound its length.
    unsafe { (&raw mut (*device).node_desc).write_volatile((*change).node_desc) };
    0
}

pub(super) unsafe extern "C" fn query_port<D: Driver>(
    device: *mut c::ib_device,
    _port: u32,
    attributes: *mut c::ib_port_attr,
) -> c_int {
    // SAFETY: The device has its data, and the caller has zeroed the attributes for us to fill.
    let (driver, port) = unsafe { (driver::<D>(device), &mut *attributes) };
    let netdev = driver.netdev();
    (port.state, port.phys_state) = if driver.is_active() {
        (c::IB_PORT_ACTIVE, c::IB_PORT_PHYS_STATE_LINK_UP as u8)
    } else {
        (c::IB_PORT_DOWN, c::IB_PORT_PHYS_STATE_DISABLED as u8)
    };
    port.max_mtu = c::IB_MTU_4096;
    port.active_mtu = c::IB_MTU_256;
    port.gid_tbl_len = D::GIDS.into();
    port.pkey_tbl_len = 1;
    port.max_vl_num = 1;
    port.port_cap_flags = c::IB_PORT_CM_SUP;
    port.set_ip_gids(1);
    (port.active_speed, port.active_width) = (c::IB_SPEED_SDR as u16, c::IB_WIDTH_1X as u8);
    if let Some(netdev) = netdev {
        port.phys_mtu = netdev.mtu();
        port.active_mtu = netdev.roce_mtu_code().max(c::IB_MTU_256);
        // ib_core logs each query of a netdev with no speed, and takes RTNL, so let go first.
        let has_speed = netdev.has_speed();
        drop(netdev);
        if has_speed {
            // SAFETY: The device is live, and both outputs are valid. A failure leaves them alone.
            unsafe {
                c::ib_get_eth_speed(device, PORT, &mut port.active_speed, &mut port.active_width)
            };
        }
    }
    driver.describe_port(port);
    0
}

pub(super) unsafe extern "C" fn get_port_immutable<D: Driver>(
    _device: *mut c::ib_device,
    _port: u32,
    immutable: *mut c::ib_port_immutable,
) -> c_int {
    let port = c::ib_port_immutable {
        pkey_tbl_len: 1,
        gid_tbl_len: D::GIDS.into(),
        core_cap_flags: c::RDMA_CORE_PORT_IBA_ROCE_UDP_ENCAP,
        max_mad_size: c::IB_MGMT_MAD_SIZE,
    };
    // SAFETY: `immutable` is valid for writing.
    unsafe { immutable.write(port) };
    0
}

pub(super) unsafe extern "C" fn query_pkey(
    _device: *mut c::ib_device,
    _port: u32,
    index: u16,
    pkey: *mut u16,
) -> c_int {
    if index != 0 {
        return EINVAL.to_errno();
    }
    // SAFETY: `pkey` is valid for writing.
    unsafe { pkey.write(c::IB_DEFAULT_PKEY_FULL as u16) };
    0
}

pub(super) extern "C" fn get_link_layer(
    _device: *mut c::ib_device,
    _port: u32,
) -> c::rdma_link_layer {
    c::IB_LINK_LAYER_ETHERNET
}

/// Stands in for `ib_device_set_netdev`. That would let rxe find the device by our shared driver
/// ID, take it for one of its own and write into it.
///
/// ib_core credits a VLAN's addresses only to the netdev below, so it is told of that one.
pub(super) unsafe extern "C" fn get_netdev<D: Driver>(
    device: *mut c::ib_device,
    _port: u32,
) -> *mut c::net_device {
    // SAFETY: The device has its data.
    let netdev = unsafe { driver::<D>(device) }.netdev();
    let netdev = netdev.map(|netdev| ARef::<NetDevice>::from(netdev.untagged()));
    netdev.map_or(null_mut(), |netdev| ARef::into_raw(netdev).as_ptr().cast())
}

/// Keeps out of a VLAN's device the addresses of the netdev below, and of its other VLANs.
pub(super) unsafe extern "C" fn add_gid<D: Driver>(
    gid: *const c::ib_gid_attr,
    _context: *mut *mut c_void,
) -> c_int {
    // SAFETY: The device has its data, and a new RoCE entry holds a netdev.
    let (driver, holder) =
        unsafe { (driver::<D>((*gid).device), NetDevice::from_raw((*gid).ndev)) };
    match driver.netdev() {
        Some(own) if own.vlan().is_some() && !own.carries(holder) => EADDRNOTAVAIL.to_errno(),
        _ => 0,
    }
}

/// ib_core calls `add_gid` only if this is there too.
pub(super) extern "C" fn del_gid(_gid: *const c::ib_gid_attr, _context: *mut *mut c_void) -> c_int {
    0
}

pub(super) unsafe extern "C" fn alloc_ucontext(
    context: *mut c::ib_ucontext,
    _udata: *mut c::ib_udata,
) -> c_int {
    // SAFETY: The context has room for its data.
    status(|| UserContext::new().map(|data| unsafe { Context::data(context).write(data) }))
}

pub(super) unsafe extern "C" fn ufile_hw_cleanup(file: *mut c::ib_uverbs_file) {
    // SAFETY: ib_uverbs only calls this for a file that has a context.
    unsafe { Context::get(c::ufile_context(file)) }
        .abandoned
        .store(true, Relaxed);
}

/// With this present, removal does not wait for users. Their mappings hold their own pages, so
/// there is nothing to take back.
pub(super) extern "C" fn disassociate_ucontext(_context: *mut c::ib_ucontext) {}

pub(super) unsafe extern "C" fn dealloc_ucontext(context: *mut c::ib_ucontext) {
    // SAFETY: This is the last callback on the context.
    unsafe { Context::data(context).drop_in_place() }
}

pub(super) unsafe extern "C" fn mmap(
    context: *mut c::ib_ucontext,
    vma: *mut c::vm_area_struct,
) -> c_int {
    // SAFETY: The context has its data, and the VMA is being set up.
    let (context, page, vma) = unsafe {
        (
            Context::get(context),
            c::vma_pgoff(vma),
            VmaNew::from_raw(vma.cast()),
        )
    };
    status(|| context.map((page as u64) << PAGE_SHIFT, vma))
}
