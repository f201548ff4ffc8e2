// SPDX-License-Identifier: GPL-2.0

//! The provider's side of ib_core: a device, its objects, and the memory that they reach.

mod attributes;
mod completion;
mod creation;
mod device;
mod driver;
mod link;
mod on_demand;
mod ops;
mod owner;
mod page_list;
mod pages;
mod poster;
mod ring;
mod span;
mod user_memory;
mod work_queue;

pub(crate) use attributes::mtu_bytes;
pub use attributes::{QpChange, QpStatus};
pub use completion::{CompletionRing, KernelCompletion, Poll};
pub use creation::Creation;
pub use device::{DeviceName, DeviceRef, Registered, Unregistered, PORT};
pub use driver::{Arm, Driver, QpSetup, SrqAttributes};
pub use link::{LinkType, OnNewLink};
pub use on_demand::OnDemandMemory;
pub use owner::{Identity, Owner, User};
pub use page_list::{MappedPages, PageList};
pub use span::{Miss, Span, Stripes};
pub use user_memory::{PinnedMemory, UserMemory};
pub use work_queue::{Buffer, Buffers, Entry, TakenReceive, WorkId, WorkQueue};

/// The plain structs and constants that describe a device and its port.
pub mod raw {
    pub use crate::c::{
        ib_device_attr, ib_port_attr, IBK_ALLOW_USER_UNREG, IBK_ON_DEMAND_PAGING, IBK_SG_GAPS_REG,
        IB_ATOMIC_HCA, IB_DEVICE_ATOMIC_WRITE, IB_DEVICE_BAD_QKEY_CNTR,
        IB_DEVICE_CURR_QP_STATE_MOD, IB_DEVICE_FLUSH_GLOBAL, IB_DEVICE_FLUSH_PERSISTENT,
        IB_DEVICE_MEM_MGT_EXTENSIONS, IB_DEVICE_MEM_WINDOW, IB_DEVICE_MEM_WINDOW_TYPE_2B,
        IB_DEVICE_PORT_ACTIVE_EVENT, IB_DEVICE_RC_RNR_NAK_GEN, IB_DEVICE_SRQ_RESIZE,
        IB_DEVICE_SYS_IMAGE_GUID, IB_ODP_SUPPORT, IB_ODP_SUPPORT_ATOMIC,
        IB_ODP_SUPPORT_ATOMIC_WRITE, IB_ODP_SUPPORT_FLUSH, IB_ODP_SUPPORT_IMPLICIT,
        IB_ODP_SUPPORT_READ, IB_ODP_SUPPORT_RECV, IB_ODP_SUPPORT_SEND, IB_ODP_SUPPORT_SRQ_RECV,
        IB_ODP_SUPPORT_WRITE,
    };
}
