// SPDX-License-Identifier: GPL-2.0

//! What a driver says of its devices for `query_device`, which becomes a `struct ib_device_attr`.
//!
//! Only those capabilities can be named for which this crate installs the callbacks. ib_core would
//! call a missing one without checking.

use rdma_sys as sys;

use crate::{
    compat::device_limit,
    rdma::umem::Umem, //
};

/// The limits of a device and its port.
#[expect(
    missing_docs,
    reason = "the fields of `ib_device_attr` and `ib_port_attr`"
)]
pub struct Limits {
    pub max_pd: u32,
    pub max_ah: u32,
    pub max_cq: u32,
    pub max_srq: u32,
    pub max_qp: u32,
    pub max_mr: u32,
    pub max_mw: u32,
    pub max_cqe: u32,
    /// Also `max_srq_wr`.
    pub max_qp_wr: u32,
    /// For every kind of work request.
    pub max_sge: u32,
    /// Also `max_qp_init_rd_atom`.
    pub max_qp_rd_atom: u8,
    pub max_fast_reg_page_list_len: u32,
    pub max_mcast_grp: u32,
    pub max_mcast_qp_attach: u32,
    pub gid_tbl_len: u16,
    pub max_msg_sz: u32,
    /// The longest that its responder takes to send an ACK, coded like a QP's `timeout`.
    pub local_ca_ack_delay: u8,
}

/// An optional feature, from `enum ib_device_cap_flags`.
#[derive(Clone, Copy)]
#[repr(u64)]
#[expect(missing_docs, reason = "the names of the verbs interface")]
pub enum DeviceCap {
    BadPkeyCntr = sys::IB_DEVICE_BAD_PKEY_CNTR as u64,
    BadQkeyCntr = sys::IB_DEVICE_BAD_QKEY_CNTR as u64,
    CurrQpStateMod = sys::IB_DEVICE_CURR_QP_STATE_MOD as u64,
    PortActiveEvent = sys::IB_DEVICE_PORT_ACTIVE_EVENT as u64,
    SysImageGuid = sys::IB_DEVICE_SYS_IMAGE_GUID as u64,
    RcRnrNakGen = sys::IB_DEVICE_RC_RNR_NAK_GEN as u64,
    SrqResize = sys::IB_DEVICE_SRQ_RESIZE as u64,
    MemWindow = sys::IB_DEVICE_MEM_WINDOW as u64,
    MemWindowType2b = sys::IB_DEVICE_MEM_WINDOW_TYPE_2B as u64,
    MemMgtExtensions = sys::IB_DEVICE_MEM_MGT_EXTENSIONS as u64,
    FlushGlobal = sys::IB_DEVICE_FLUSH_GLOBAL as u64,
    AtomicWrite = sys::IB_DEVICE_ATOMIC_WRITE as u64,
}

/// With what its atomic operations are atomic, `enum ib_atomic_cap`.
#[derive(Clone, Copy)]
#[repr(u32)]
pub enum AtomicCap {
    /// It has none.
    None = sys::IB_ATOMIC_NONE,
    /// With each other.
    Hca = sys::IB_ATOMIC_HCA,
    /// With those of the CPUs too.
    Global = sys::IB_ATOMIC_GLOB,
}

/// An operation that works on ODP memory, from `enum ib_odp_transport_cap_bits`.
#[derive(Clone, Copy)]
#[repr(u32)]
#[expect(missing_docs, reason = "the names of the verbs interface")]
pub enum OdpCap {
    Send = sys::IB_ODP_SUPPORT_SEND,
    Recv = sys::IB_ODP_SUPPORT_RECV,
    SrqRecv = sys::IB_ODP_SUPPORT_SRQ_RECV,
    Write = sys::IB_ODP_SUPPORT_WRITE,
    Read = sys::IB_ODP_SUPPORT_READ,
    Atomic = sys::IB_ODP_SUPPORT_ATOMIC,
    Flush = sys::IB_ODP_SUPPORT_FLUSH,
    AtomicWrite = sys::IB_ODP_SUPPORT_ATOMIC_WRITE,
}

/// What works with on-demand paging, `struct ib_odp_caps`.
pub struct OdpCaps {
    /// Whether an MR may cover the whole address space.
    pub implicit: bool,
    /// The operations of RC QPs.
    pub rc: &'static [OdpCap],
    /// The operations of UC QPs.
    pub uc: &'static [OdpCap],
    /// The operations of UD QPs.
    pub ud: &'static [OdpCap],
}

/// What a device can do.
#[expect(missing_docs, reason = "the fields of `ib_device_attr`")]
pub struct Capabilities {
    pub vendor_id: u32,
    pub page_size_cap: u64,
    pub device_cap_flags: &'static [DeviceCap],
    pub atomic_cap: AtomicCap,
    /// `None` if it has no on-demand paging.
    pub odp_caps: Option<OdpCaps>,
    pub max_cq_moderation_count: u16,
    pub max_cq_moderation_period: u16,
}

/// What this crate provides for any driver: the local DMA L_Key, `FastRegRanges` and `rdma link
/// delete`.
const KERNEL_CAP_FLAGS: u32 =
    sys::IBK_LOCAL_DMA_LKEY | sys::IBK_SG_GAPS_REG | sys::IBK_ALLOW_USER_UNREG;

/// Returns all attributes but the GUID and the firmware version.
pub(super) fn emit(limits: &Limits, caps: &Capabilities) -> sys::ib_device_attr {
    let flags = caps.device_cap_flags.iter();
    let mut raw = sys::ib_device_attr {
        vendor_id: caps.vendor_id,
        max_mr_size: Umem::MAX_SIZE as u64,
        page_size_cap: caps.page_size_cap,
        device_cap_flags: flags.fold(0, |mask, flag| mask | *flag as u64),
        kernel_cap_flags: KERNEL_CAP_FLAGS.into(),
        atomic_cap: caps.atomic_cap as u32,
        max_pd: device_limit(limits.max_pd),
        max_ah: device_limit(limits.max_ah),
        max_cq: device_limit(limits.max_cq),
        max_cqe: device_limit(limits.max_cqe),
        max_srq: device_limit(limits.max_srq),
        max_srq_wr: device_limit(limits.max_qp_wr),
        max_srq_sge: device_limit(limits.max_sge),
        max_qp: device_limit(limits.max_qp),
        max_qp_wr: device_limit(limits.max_qp_wr),
        max_send_sge: device_limit(limits.max_sge),
        max_recv_sge: device_limit(limits.max_sge),
        max_sge_rd: device_limit(limits.max_sge),
        max_qp_rd_atom: device_limit(limits.max_qp_rd_atom.into()),
        max_qp_init_rd_atom: device_limit(limits.max_qp_rd_atom.into()),
        max_res_rd_atom: device_limit(limits.max_qp.saturating_mul(limits.max_qp_rd_atom.into())),
        max_mr: device_limit(limits.max_mr),
        max_mw: device_limit(limits.max_mw),
        max_fast_reg_page_list_len: device_limit(limits.max_fast_reg_page_list_len),
        max_mcast_grp: device_limit(limits.max_mcast_grp),
        max_mcast_qp_attach: device_limit(limits.max_mcast_qp_attach),
        max_total_mcast_qp_attach: device_limit(
            limits
                .max_mcast_grp
                .saturating_mul(limits.max_mcast_qp_attach),
        ),
        max_pkeys: 1,
        local_ca_ack_delay: limits.local_ca_ack_delay,
        ..Default::default()
    };
    raw.cq_caps.max_cq_moderation_count = caps.max_cq_moderation_count;
    raw.cq_caps.max_cq_moderation_period = caps.max_cq_moderation_period;
    if let Some(odp) = &caps.odp_caps {
        let mask = |caps: &[OdpCap]| caps.iter().fold(0, |mask, cap| mask | *cap as u32);
        let implicit = if odp.implicit {
            sys::IB_ODP_SUPPORT_IMPLICIT
        } else {
            0
        };
        raw.kernel_cap_flags |= u64::from(sys::IBK_ON_DEMAND_PAGING);
        raw.odp_caps.general_caps = (sys::IB_ODP_SUPPORT | implicit).into();
        raw.odp_caps.per_transport_caps.rc_odp_caps = mask(odp.rc);
        raw.odp_caps.per_transport_caps.uc_odp_caps = mask(odp.uc);
        raw.odp_caps.per_transport_caps.ud_odp_caps = mask(odp.ud);
    }
    raw
}
