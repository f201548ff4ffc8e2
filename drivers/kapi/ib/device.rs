// SPDX-License-Identifier: GPL-2.0

//! Allocates, registers and unregisters a device.

use super::{
    ops::{self, DeviceData, Wrapped},
    Driver,
};
use crate::{abi::Event, c, library::Name, net::Namespace};
use core::{marker::PhantomData, mem::ManuallyDrop, ptr::NonNull};
use kernel::{error::to_result, prelude::*, sync::Arc};

/// The number of a device's only port.
pub const PORT: u32 = 1;

/// A copy of a device's name.
pub type DeviceName = Name<{ c::IB_DEVICE_NAME_MAX as usize }>;

/// Keeps a device from finishing its removal.
pub struct Registered<'a>(&'a DeviceRef);

impl Drop for Registered<'_> {
    fn drop(&mut self) {
        // SAFETY: We own one of the references that removal waits for.
        unsafe { c::ib_device_put(self.0.as_ptr()) }
    }
}

/// Keeps the memory of an `ib_device`, registered or not.
pub struct DeviceRef(NonNull<c::ib_device>);

// SAFETY: Any thread may drop a reference to a device.
unsafe impl Send for DeviceRef {}
// SAFETY: ib_core does the locking for the calls made here.
unsafe impl Sync for DeviceRef {}

impl DeviceRef {
    /// # Safety
    ///
    /// `device` must be live.
    pub(super) unsafe fn new(device: *mut c::ib_device) -> Self {
        // SAFETY: The device is live, so it is not null and has a reference to add to.
        unsafe {
            c::get_device(c::ib_device_dev(device));
            Self(NonNull::new_unchecked(device))
        }
    }

    #[inline]
    pub(crate) fn as_ptr(&self) -> *mut c::ib_device {
        self.0.as_ptr()
    }

    /// Its name, as it is now.
    pub fn name(&self) -> DeviceName {
        // SAFETY: The device is live. A rename may tear the copy, which only garbles a message.
        Name(unsafe { (&raw const (*self.as_ptr()).name).read_volatile() })
    }

    /// `None` before the device is registered, and once its consumers have been removed.
    pub fn hold_registered(&self) -> Option<Registered<'_>> {
        // SAFETY: The device's memory is live.
        unsafe { c::ib_device_try_get(self.as_ptr()) }.then(|| Registered(self))
    }

    /// Tells consumers of an event of the device or its port. It may run under RTNL.
    pub fn report(&self, event: Event) {
        let of_device = matches!(
            event,
            Event::DeviceFatal | Event::PortActive | Event::PortError
        );
        if let Some(_registered) = self.hold_registered().filter(|_| of_device) {
            // SAFETY: The device is registered, and these events name nothing but a port.
            unsafe {
                let mut report: c::ib_event = core::mem::zeroed();
                (report.device, report.event) = (self.as_ptr(), event as u32);
                report.element.port_num = PORT;
                c::ib_dispatch_event(&report);
            }
        }
    }

    /// Unregisters the device if it is registered, and waits if someone else is doing so.
    ///
    /// Afterwards none of its callbacks is running. Do not hold RTNL, or a lock that a verb takes.
    pub fn unregister(&self) {
        // SAFETY: The device's memory is live, and ib_core ignores one that is not registered.
        unsafe { c::ib_unregister_device(self.as_ptr()) }
    }

    /// Waits if someone is unregistering the device. Hold no more locks than for doing so.
    pub fn wait_for_unregistration(&self) {
        // SAFETY: The device's memory is live, and its lock has been ready since its allocation.
        unsafe { c::ib_wait_for_unregistration(self.as_ptr()) }
    }
}

impl Drop for DeviceRef {
    fn drop(&mut self) {
        // SAFETY: We own a reference.
        unsafe { c::put_device(c::ib_device_dev(self.as_ptr())) }
    }
}

/// A device that has been allocated, and not yet given to ib_core.
pub struct Unregistered<D: Driver> {
    device: NonNull<c::ib_device>,
    _driver: PhantomData<D>,
}

impl<D: Driver> Unregistered<D> {
    /// Allocates a device in `namespace`, if ib_core keeps devices apart by namespace.
    pub fn new(namespace: &Namespace) -> Result<Self> {
        let size = size_of::<Wrapped<c::ib_device, DeviceData<D>>>();
        // SAFETY: The namespace is live, and the size is at least that of an `ib_device`.
        let device = unsafe { c::_ib_alloc_device(size, namespace.as_ptr()) };
        Ok(Self {
            device: NonNull::new(device).ok_or(ENOMEM)?,
            _driver: PhantomData,
        })
    }

    /// A reference to the device's memory.
    pub fn reference(&self) -> DeviceRef {
        // SAFETY: We own the device.
        unsafe { DeviceRef::new(self.device.as_ptr()) }
    }

    /// Registers the device. `module` has the code of `D`, and must unregister it before it exits.
    ///
    /// [`Driver::release`] is called in the end, unless this fails with `driver` still unused.
    pub fn register(
        self,
        name: &CStr,
        guid: [u8; 8],
        driver: Arc<D>,
        module: &'static ThisModule,
    ) -> Result {
        let data = DeviceData::new(driver)?;
        let device = ManuallyDrop::new(self).device.as_ptr();
        let description = c"Ferrule software RDMA device";
        // SAFETY: We own the device, which has room for the data. From here on `dealloc_driver`
        // drops the data, and ib_core calls it whether registration fails now or ends later.
        unsafe {
            Wrapped::<_, DeviceData<D>>::data(device).write(data);
            ops::install::<D>(device, module);
            let room = (*device).node_desc.len();
            c::sized_strscpy(
                (*device).node_desc.as_mut_ptr(),
                description.as_char_ptr(),
                room,
            );
            (*device).node_type = c::RDMA_NODE_IB_CA as u8;
            (*device).node_guid = u64::from_ne_bytes(guid);
            (*device).phys_port_cnt = 1;
            (*device).num_comp_vectors = kernel::cpu::nr_cpu_ids() as c_int;
            (*device).name_assign_type = c::RDMA_NAME_ASSIGN_TYPE_USER;
            (*device).uverbs_cmd_mask |=
                1 << c::IB_USER_VERBS_CMD_POST_SEND | 1 << c::IB_USER_VERBS_CMD_REQ_NOTIFY_CQ;
            // With no DMA device, a DMA address is a kernel pointer.
            let result = c::ib_register_device(device, name.as_char_ptr(), core::ptr::null_mut());
            to_result(result).inspect_err(|_| c::ib_dealloc_device(device))
        }
    }
}

impl<D: Driver> Drop for Unregistered<D> {
    fn drop(&mut self) {
        // SAFETY: We own the device, which has no operations yet.
        unsafe { c::ib_dealloc_device(self.device.as_ptr()) }
    }
}
