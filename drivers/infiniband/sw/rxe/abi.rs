// SPDX-License-Identifier: GPL-2.0

//! The layouts that rdma-core's rxe provider shares with us, as in `rdma/rdma_user_rxe.h`.
//!
//! `verbs/abi_check.rs` asserts them against the C headers.

use kernel::prelude::*;
use zerocopy_derive::{
    Immutable,
    KnownLayout, //
};

/// Tells the provider how to map a ring: `struct mminfo`.
#[derive(Clone, Copy, Default, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct MmapInfo {
    pub(crate) offset: u64,
    pub(crate) size: u32,
    pub(crate) reserved: u32,
}

#[derive(IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct CreateAh {
    pub(crate) number: u32,
    pub(crate) reserved: u32,
}

#[derive(IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct CreateQp {
    pub(crate) receives: MmapInfo,
    pub(crate) sends: MmapInfo,
}

#[derive(IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct CreateSrq {
    pub(crate) receives: MmapInfo,
    /// Only XRC has a use for it.
    pub(crate) number: u32,
    pub(crate) reserved: u32,
}

/// The offsets in a ring's header.
pub(crate) mod ring {
    pub(crate) const PRODUCER: usize = 128;
    pub(crate) const CONSUMER: usize = 256;
    pub(crate) const SLOTS: usize = 384;
}

pub(crate) mod opcode {
    pub(crate) const WRITE: u32 = 0;
    pub(crate) const WRITE_WITH_IMMEDIATE: u32 = 1;
    pub(crate) const SEND: u32 = 2;
    pub(crate) const SEND_WITH_IMMEDIATE: u32 = 3;
    pub(crate) const READ: u32 = 4;
    pub(crate) const COMPARE_SWAP: u32 = 5;
    pub(crate) const FETCH_ADD: u32 = 6;
    pub(crate) const INVALIDATE: u32 = 7;
    pub(crate) const BIND: u32 = 8;
    pub(crate) const SEND_WITH_INVALIDATE: u32 = 9;
    pub(crate) const FLUSH: u32 = 14;
    pub(crate) const ATOMIC_WRITE: u32 = 15;
}

pub(crate) mod send_flag {
    pub(crate) const FENCE: u32 = 1;
    pub(crate) const SIGNALED: u32 = 1 << 1;
    pub(crate) const SOLICITED: u32 = 1 << 2;
    pub(crate) const INLINE: u32 = 1 << 3;
}

/// The start of an entry of the send ring.
#[derive(FromBytes, IntoBytes)]
#[repr(C)]
pub(crate) struct SendEntry {
    pub(crate) id: u64,
    _reserved: u32,
    pub(crate) opcode: u32,
    pub(crate) flags: u32,
    /// Immediate data, or the key to invalidate.
    pub(crate) ex: u32,
    /// One of the layouts below, by the opcode.
    pub(crate) arguments: [u8; 32],
}

impl SendEntry {
    /// The offset of its [`SendSizes`]. Before those come the address vector that old providers
    /// copy into each UD WQE, and fields in which the C driver keeps its own state of the WQE.
    pub(crate) const SIZES: usize = 184;
    /// Where its SGEs or inline data begin.
    pub(crate) const DATA: usize = 208;
}

/// The start of a send WQE's `struct rxe_dma_info`: the size of its data, and its number of SGEs.
#[derive(FromBytes, IntoBytes)]
#[repr(C)]
pub(crate) struct SendSizes {
    pub(crate) length: u32,
    _c_driver_state: [u32; 2],
    pub(crate) sges: u32,
}

#[derive(FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub(crate) struct RdmaArguments {
    pub(crate) address: u64,
    pub(crate) key: u32,
    _unused: [u8; 20],
}

#[derive(FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub(crate) struct AtomicArguments {
    pub(crate) address: u64,
    pub(crate) compare_or_add: u64,
    pub(crate) swap: u64,
    pub(crate) key: u32,
    _unused: u32,
}

#[derive(FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub(crate) struct FlushArguments {
    pub(crate) address: u64,
    /// The provider leaves this out, and sets [`SendSizes::length`].
    _length: u32,
    pub(crate) key: u32,
    pub(crate) placement: u8,
    pub(crate) level: u8,
    _unused: [u8; 14],
}

#[derive(FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub(crate) struct DatagramArguments {
    pub(crate) qpn: u32,
    pub(crate) qkey: u32,
    _pkey_index: u32,
    pub(crate) ah: u32,
    _unused: [u8; 16],
}

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub(crate) struct BindArguments {
    pub(crate) address: u64,
    pub(crate) length: u64,
    pub(crate) mr_lkey: u32,
    pub(crate) mw_rkey: u32,
    /// Has the low byte of the window's new key.
    pub(crate) key: u32,
    pub(crate) access: u32,
}

/// An entry of a receive ring, which its SGEs follow.
#[derive(FromBytes, IntoBytes)]
#[repr(C)]
pub(crate) struct ReceiveEntry {
    pub(crate) id: u64,
    _unused: [u8; 20],
    pub(crate) sges: u32,
    _c_driver_state: [u32; 2],
}

/// An entry of the completion ring: libibverbs' `struct ibv_wc`.
#[derive(Default, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Completion {
    pub(crate) id: u64,
    pub(crate) status: u32,
    pub(crate) opcode: u32,
    pub(crate) vendor_error: u32,
    pub(crate) length: u32,
    /// Immediate data, or the key that was invalidated.
    pub(crate) ex: [u8; 4],
    pub(crate) qpn: u32,
    pub(crate) source_qpn: u32,
    pub(crate) flags: u32,
    pub(crate) pkey_index: u16,
    pub(crate) source_lid: u16,
    pub(crate) service_level: u8,
    pub(crate) path_bits: u8,
    pub(crate) port: u8,
    pub(crate) reserved: u8,
}

impl Completion {
    pub(crate) const GRH: u32 = 1;
    pub(crate) const WITH_IMMEDIATE: u32 = 1 << 1;
    /// The kernel's own flag for this is bit 2.
    pub(crate) const WITH_INVALIDATE: u32 = 1 << 3;
    /// NICs report the IP version of a datagram as its service level, and UCX relies on that.
    pub(crate) const SL_IPV4: u8 = 0xa;
    pub(crate) const SL_IPV6: u8 = 0x9;
}
