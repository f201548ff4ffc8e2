// SPDX-License-Identifier: GPL-2.0

//! The `parent` attribute, by which scripts and udev rules find a soft device's netdev.

use super::own_netdev;
use crate::c;
use core::ptr::null_mut;
use kernel::{prelude::*, str::as_char_ptr_in_const_context, types::Opaque};

/// A C struct that only sysfs touches.
#[repr(transparent)]
struct Shared<T>(Opaque<T>);

// SAFETY: Rust only takes its address.
unsafe impl<T> Sync for Shared<T> {}

static PARENT: Shared<c::device_attribute> = {
    // SAFETY: All zeroes are a valid attribute.
    let mut parent: c::device_attribute = unsafe { core::mem::zeroed() };
    parent.attr.name = as_char_ptr_in_const_context(c"parent");
    parent.attr.mode = 0o444;
    parent.__bindgen_anon_1.show = Some(show_parent);
    Shared(Opaque::new(parent))
};

static ATTRIBUTES: Shared<[*mut c::attribute; 2]> =
    Shared(Opaque::new([PARENT.0.get().cast(), null_mut()]));

static GROUP: Shared<c::attribute_group> = {
    // SAFETY: All zeroes are a valid group.
    let mut group: c::attribute_group = unsafe { core::mem::zeroed() };
    group.__bindgen_anon_2.attrs = ATTRIBUTES.0.get().cast();
    Shared(Opaque::new(group))
};

pub(super) fn group() -> *const c::attribute_group {
    GROUP.0.get()
}

unsafe extern "C" fn show_parent(
    device: *mut c::device,
    _attribute: *mut c::device_attribute,
    page: *mut c_char,
) -> isize {
    // SAFETY: The group is only on our registered devices, and sysfs passes a page.
    unsafe {
        let Some(netdev) = own_netdev(c::rdma_device_to_ibdev(device)) else {
            return ENODEV.to_errno() as isize;
        };
        let name = &raw const (*netdev.as_ptr()).name;
        c::sysfs_emit(page, c"%s\n".as_char_ptr(), name) as isize
    }
}
