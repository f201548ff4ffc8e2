// SPDX-License-Identifier: GPL-2.0

//! Callbacks for protection domains and what they protect: address handles, regions and windows.

use super::{driver, respond, status, Ah, Mw, Numbered, Pd, Wrapped};
use crate::{
    abi::Access,
    c,
    ib::{
        attributes::{path_from, write_path},
        user_memory::segments,
        DeviceRef, Driver, PageList, UserMemory,
    },
};
use kernel::{prelude::*, sync::Arc, types::Opaque};

pub(super) unsafe extern "C" fn alloc_pd<D: Driver>(
    pd: *mut c::ib_pd,
    _udata: *mut c::ib_udata,
) -> c_int {
    // SAFETY: The device has its data, and the PD has room for its own.
    status(|| unsafe {
        D::create_pd(driver((*pd).device)).map(|data| Pd::<D>::data(pd).write(data))
    })
}

pub(super) unsafe extern "C" fn dealloc_pd<D: Driver>(
    pd: *mut c::ib_pd,
    _udata: *mut c::ib_udata,
) -> c_int {
    // SAFETY: This is the last callback on the PD.
    unsafe { Pd::<D>::data(pd).drop_in_place() };
    0
}

pub(super) unsafe extern "C" fn create_ah<D: Driver>(
    ah: *mut c::ib_ah,
    init: *mut c::rdma_ah_init_attr,
    udata: *mut c::ib_udata,
) -> c_int {
    // SAFETY: The device and PD have their data, ib_core holds the source GID, and the AH has
    // room for its own data.
    status(|| unsafe {
        let path = path_from((*ah).device, &*(*init).ah_attr)?;
        let may_sleep = (*init).flags & c::RDMA_CREATE_AH_SLEEPABLE != 0;
        let flags = if may_sleep {
            GFP_KERNEL_ACCOUNT
        } else {
            GFP_ATOMIC
        };
        let (inner, ah_num) =
            driver::<D>((*ah).device).create_ah(Pd::<D>::get((*ah).pd), path, flags)?;
        respond(
            udata,
            &c::rxe_create_ah_resp {
                ah_num,
                reserved: 0,
            },
        )?;
        let number = ah_num.into();
        Ah::<D>::data(ah).write(Numbered { number, inner });
        Ok(())
    })
}

pub(super) unsafe extern "C" fn query_ah<D: Driver>(
    ah: *mut c::ib_ah,
    attr: *mut c::rdma_ah_attr,
) -> c_int {
    // SAFETY: The AH has its data, and `attr` is valid for writing. All zeroes are valid in it.
    unsafe {
        attr.write_bytes(0, 1);
        write_path(&D::query_ah(&Ah::<D>::get(ah).inner), &mut *attr);
    }
    0
}

pub(super) unsafe extern "C" fn destroy_ah<D: Driver>(ah: *mut c::ib_ah, _flags: u32) -> c_int {
    // SAFETY: This is the last callback on the AH.
    unsafe { Ah::<D>::data(ah).drop_in_place() };
    0
}

struct Region<D: Driver> {
    inner: D::Region,
    pages: Option<Arc<PageList>>,
}

/// Unlike the other objects, an MR is ours to allocate.
type Mr<D> = Wrapped<Opaque<c::ib_mr>, Region<D>>;

fn new_mr<D: Driver>(create: impl FnOnce() -> Result<Region<D>>) -> *mut c::ib_mr {
    let mr = create().and_then(|data| {
        let key = D::key(&data.inner).0;
        let object = Opaque::zeroed();
        let mr =
            KBox::into_raw(KBox::new(Mr { object, data }, GFP_KERNEL_ACCOUNT)?).cast::<c::ib_mr>();
        // SAFETY: The box starts with a zeroed `ib_mr`, and is ours alone.
        unsafe { ((*mr).lkey, (*mr).rkey) = (key, key) };
        Ok(mr)
    });
    mr.unwrap_or_else(Error::to_ptr)
}

pub(super) unsafe extern "C" fn get_dma_mr<D: Driver>(
    pd: *mut c::ib_pd,
    access: c_int,
) -> *mut c::ib_mr {
    // SAFETY: The device and PD have their data.
    let (driver, pd) = unsafe { (driver::<D>((*pd).device), Pd::<D>::get(pd)) };
    new_mr::<D>(|| {
        let inner = driver.create_dma_region(pd, Access(access as u32))?;
        Ok(Region { inner, pages: None })
    })
}

pub(super) unsafe extern "C" fn reg_user_mr<D: Driver>(
    pd: *mut c::ib_pd,
    start: u64,
    length: u64,
    address: u64,
    access: c_int,
    dmah: *mut c::ib_dmah,
    _udata: *mut c::ib_udata,
) -> *mut c::ib_mr {
    if !dmah.is_null() {
        return EOPNOTSUPP.to_ptr();
    }
    // SAFETY: The device and PD are live and have their data.
    let (device, driver, pd) = unsafe {
        (
            DeviceRef::new((*pd).device),
            driver::<D>((*pd).device),
            Pd::<D>::get(pd),
        )
    };
    let access = Access(access as u32);
    new_mr::<D>(|| {
        let memory = UserMemory::new(device, start, length, access)?;
        let inner = driver.create_user_region(pd, access, address, memory)?;
        Ok(Region { inner, pages: None })
    })
}

pub(super) unsafe extern "C" fn alloc_mr<D: Driver>(
    pd: *mut c::ib_pd,
    mr_type: c::ib_mr_type,
    pages: u32,
) -> *mut c::ib_mr {
    if !matches!(mr_type, c::IB_MR_TYPE_MEM_REG | c::IB_MR_TYPE_SG_GAPS) || pages > D::MAX_PAGES {
        return EINVAL.to_ptr();
    }
    // SAFETY: The device and PD have their data.
    let (driver, pd) = unsafe { (driver::<D>((*pd).device), Pd::<D>::get(pd)) };
    new_mr::<D>(|| {
        let pages = PageList::new(pages as usize)?;
        let inner = driver.create_fast_region(pd, pages.clone())?;
        Ok(Region {
            inner,
            pages: Some(pages),
        })
    })
}

pub(super) unsafe extern "C" fn map_mr_sg<D: Driver>(
    mr: *mut c::ib_mr,
    list: *mut c::scatterlist,
    count: c_int,
    offset: *mut c_uint,
) -> c_int {
    // SAFETY: The MR has its data, `list` has `count` mapped entries that the consumer lends as
    // `stage` asks, and `offset` is null or valid.
    unsafe {
        let first_offset = offset.as_ref().map_or(0, |offset| *offset);
        let Some(pages) = &Mr::<D>::get(mr.cast()).pages else {
            return EINVAL.to_errno();
        };
        if count <= 0 || first_offset > c::sg_dma_len(list) {
            return EINVAL.to_errno();
        }
        let mut skip = first_offset as usize;
        let (mapped, length) =
            pages.stage(segments(list, count as usize).map(|(address, length)| {
                let skip = core::mem::take(&mut skip);
                (address + skip, length - skip)
            }));
        (*mr).iova = (*list).dma_address + u64::from(first_offset);
        (*mr).length = length as u64;
        if let Some(offset) = offset.as_mut() {
            *offset = 0;
        }
        mapped as c_int
    }
}

pub(super) unsafe extern "C" fn dereg_mr<D: Driver>(
    mr: *mut c::ib_mr,
    _udata: *mut c::ib_udata,
) -> c_int {
    status(|| {
        // SAFETY: The MR has its data.
        D::retire_region(&unsafe { Mr::<D>::get(mr.cast()) }.inner)?;
        // SAFETY: `new_mr` made this box, and this is the last callback on it.
        let mr = unsafe { KBox::from_raw(mr.cast::<Mr<D>>()) };
        let Region { inner, pages } = KBox::into_inner(mr).data;
        drop(inner);
        if let Some(pages) = pages {
            PageList::retire(pages);
        }
        Ok(())
    })
}

pub(super) unsafe extern "C" fn alloc_mw<D: Driver>(
    mw: *mut c::ib_mw,
    _udata: *mut c::ib_udata,
) -> c_int {
    // SAFETY: The device and PD have their data, and the window has room for its own.
    status(|| unsafe {
        let per_qp = (*mw).type_ == c::IB_MW_TYPE_2;
        let window = driver::<D>((*mw).device).create_window(Pd::<D>::get((*mw).pd), per_qp)?;
        (*mw).rkey = D::key(&window).0;
        Mw::<D>::data(mw).write(window);
        Ok(())
    })
}

pub(super) unsafe extern "C" fn dealloc_mw<D: Driver>(mw: *mut c::ib_mw) -> c_int {
    // SAFETY: The window has its data, and this is the last callback on it if it succeeds.
    status(|| unsafe {
        D::retire_region(Mw::<D>::get(mw)).map(|()| Mw::<D>::data(mw).drop_in_place())
    })
}
