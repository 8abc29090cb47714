// SPDX-License-Identifier: GPL-2.0

//! The optional features that a device advertises. `Documentation/features.rst` describes them.

use rdma_kernel::rdma::device::{
    AtomicCap,
    Capabilities,
    DeviceCap,
    OdpCap,
    OdpCaps, //
};

pub(crate) const CAPABILITIES: Capabilities = Capabilities {
    // The OUI of all ones, which stands for no vendor.
    vendor_id: 0xff_ffff,
    // Every power of two from 4 KiB to 2 GiB.
    page_size_cap: 0xffff_f000,
    device_cap_flags: &[
        DeviceCap::BadPkeyCntr,
        DeviceCap::BadQkeyCntr,
        DeviceCap::CurrQpStateMod,
        DeviceCap::PortActiveEvent,
        DeviceCap::SysImageGuid,
        DeviceCap::RcRnrNakGen,
        DeviceCap::SrqResize,
        DeviceCap::MemWindow,
        DeviceCap::MemWindowType2b,
        DeviceCap::MemMgtExtensions,
        DeviceCap::FlushGlobal,
        DeviceCap::AtomicWrite,
    ],
    // The responder uses the CPU's own atomic instructions.
    atomic_cap: AtomicCap::Global,
    odp_caps: Some(OdpCaps {
        implicit: true,
        rc: &[
            OdpCap::Send,
            OdpCap::Recv,
            OdpCap::SrqRecv,
            OdpCap::Write,
            OdpCap::Read,
            OdpCap::Atomic,
            OdpCap::Flush,
            OdpCap::AtomicWrite,
        ],
        uc: &[OdpCap::Send, OdpCap::Recv, OdpCap::SrqRecv, OdpCap::Write],
        ud: &[OdpCap::Send, OdpCap::Recv, OdpCap::SrqRecv],
    }),
    max_cq_moderation_count: u16::MAX,
    max_cq_moderation_period: u16::MAX,
};
