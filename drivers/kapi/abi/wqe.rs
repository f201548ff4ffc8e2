// SPDX-License-Identifier: GPL-2.0

//! The parts of librxe's work queue entries that carry a request.
//!
//! Fields have the names and meanings that `rdma_user_rxe.h` gives them.

#![allow(missing_docs)]

use zerocopy_derive::{FromBytes, Immutable, IntoBytes};

/// One scatter/gather element.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Sge {
    pub address: u64,
    pub length: u32,
    pub lkey: u32,
}

/// The bytes that the opcode gives a meaning: one of the `*Operands` structs.
pub type Operands = [u64; 4];

/// The start of a send entry.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct SendHead {
    pub wr_id: u64,
    pub reserved: u32,
    pub opcode: u32,
    pub flags: u32,
    /// Immediate data, or a key to invalidate.
    pub extra: u32,
    pub operands: Operands,
}

/// A private copy of a send entry, without its SGEs or inline data.
#[derive(Clone, Copy, Debug, Default, FromBytes)]
#[repr(C)]
pub struct SendWqe {
    pub head: SendHead,
    pub length: u32,
    pub num_sge: u32,
}

macro_rules! operands {
    ($($(#[$meta:meta])* $name:ident { $($field:ident: $type:ty,)* })*) => {$(
        $(#[$meta])*
        #[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
        #[repr(C)]
        pub struct $name {
            $(pub $field: $type,)*
        }
    )*};
}

operands! {
    /// For a read, a write or an atomic write.
    RdmaOperands {
        address: u64,
        rkey: u32,
        unused: [u32; 5],
    }

    /// For compare-and-swap and fetch-and-add.
    AtomicOperands {
        address: u64,
        compare_or_add: u64,
        swap: u64,
        rkey: u32,
        unused: u32,
    }

    /// For a flush, whose length is that of the entry.
    FlushOperands {
        address: u64,
        stale_length: u32,
        rkey: u32,
        placement: u8,
        selectivity: u8,
        unused: [u8; 14],
    }

    /// For a send on a datagram QP.
    DatagramOperands {
        qpn: u32,
        qkey: u32,
        pkey_index: u32,
        ah: u32,
        unused: [u32; 4],
    }

    /// For binding a memory window.
    BindOperands {
        address: u64,
        length: u64,
        region: u32,
        window: u32,
        new_key: u32,
        access: u32,
    }

    /// For a fast registration. This layout is our own, and only kernel QPs use it.
    RegisterOperands {
        address: u64,
        length: u64,
        region: u32,
        new_key: u32,
        access: u32,
        unused: u32,
    }
}
