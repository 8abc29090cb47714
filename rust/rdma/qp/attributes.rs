// SPDX-License-Identifier: GPL-2.0

//! The attributes of a queue pair, and changes to them.

use kernel::prelude::*;
use rdma_sys as sys;

use crate::rdma::{
    ah::AddressVector,
    port,
    wr::QueueCap, //
};

/// The type of a QP.
#[derive(Clone, Copy, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names of the verbs interface")]
pub enum QpType {
    Gsi,
    Rc,
    Uc,
    Ud,
}

impl QpType {
    pub(super) fn parse(raw: sys::ib_qp_type) -> Option<Self> {
        match raw {
            sys::IB_QPT_GSI => Some(Self::Gsi),
            sys::IB_QPT_RC => Some(Self::Rc),
            sys::IB_QPT_UC => Some(Self::Uc),
            sys::IB_QPT_UD => Some(Self::Ud),
            _ => None,
        }
    }
}

/// The state of a QP.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[repr(u32)]
#[expect(missing_docs, reason = "the names of the verbs interface")]
pub enum State {
    #[default]
    Reset = sys::IB_QPS_RESET,
    Init = sys::IB_QPS_INIT,
    Rtr = sys::IB_QPS_RTR,
    Rts = sys::IB_QPS_RTS,
    Sqd = sys::IB_QPS_SQD,
    Sqe = sys::IB_QPS_SQE,
    Error = sys::IB_QPS_ERR,
}

impl State {
    /// Returns its name in `rdma resource show`.
    pub fn name(self) -> &'static CStr {
        match self {
            Self::Reset => c"RESET",
            Self::Init => c"INIT",
            Self::Rtr => c"RTR",
            Self::Rts => c"RTS",
            Self::Sqd => c"SQD",
            Self::Sqe => c"SQE",
            Self::Error => c"ERR",
        }
    }

    /// Parses a value of the verbs interface.
    #[inline]
    pub fn parse(raw: u32) -> Option<Self> {
        Some(match raw {
            sys::IB_QPS_RESET => Self::Reset,
            sys::IB_QPS_INIT => Self::Init,
            sys::IB_QPS_RTR => Self::Rtr,
            sys::IB_QPS_RTS => Self::Rts,
            sys::IB_QPS_SQD => Self::Sqd,
            sys::IB_QPS_SQE => Self::Sqe,
            sys::IB_QPS_ERR => Self::Error,
            _ => return None,
        })
    }
}

/// The sizes of a QP's queues, `struct ib_qp_cap`.
#[derive(Clone, Copy, Default)]
pub struct QpCap {
    /// The send queue.
    pub send: QueueCap,
    /// The receive queue.
    pub receive: QueueCap,
    /// The most inline data in a send.
    pub inline: u32,
}

impl QpCap {
    pub(super) fn parse(raw: &sys::ib_qp_cap) -> Self {
        Self {
            send: QueueCap {
                entries: raw.max_send_wr,
                sges: raw.max_send_sge,
            },
            receive: QueueCap {
                entries: raw.max_recv_wr,
                sges: raw.max_recv_sge,
            },
            inline: raw.max_inline_data,
        }
    }

    pub(super) fn emit(&self, raw: &mut sys::ib_qp_cap) {
        (raw.max_send_wr, raw.max_send_sge) = (self.send.entries, self.send.sges);
        (raw.max_recv_wr, raw.max_recv_sge) = (self.receive.entries, self.receive.sges);
        raw.max_inline_data = self.inline;
    }
}

/// The part of `struct ib_qp_attr` that applies with one port, one P_Key and no alternate path.
#[derive(Clone, Copy, Default)]
#[expect(missing_docs, reason = "the attributes of the verbs interface")]
pub struct Attributes {
    pub state: State,
    pub capacity: QpCap,
    pub signal_all: bool,
    pub sq_draining: bool,
    pub address: Option<AddressVector>,
    /// An `enum ib_mtu`.
    pub path_mtu: u32,
    pub qkey: u32,
    pub rq_psn: u32,
    pub sq_psn: u32,
    pub dest_qp_num: u32,
    pub qp_access_flags: u32,
    pub max_rd_atomic: u8,
    pub max_dest_rd_atomic: u8,
    pub min_rnr_timer: u8,
    pub timeout: u8,
    pub retry_cnt: u8,
    pub rnr_retry: u8,
}

impl Attributes {
    pub(super) fn emit(&self) -> sys::ib_qp_attr {
        let unset = sys::rdma_ah_attr {
            type_: sys::RDMA_AH_ATTR_TYPE_ROCE,
            ..Default::default()
        };
        let mut raw = sys::ib_qp_attr {
            qp_state: self.state as u32,
            cur_qp_state: self.state as u32,
            path_mtu: self.path_mtu,
            qkey: self.qkey,
            rq_psn: self.rq_psn,
            sq_psn: self.sq_psn,
            dest_qp_num: self.dest_qp_num,
            qp_access_flags: self.qp_access_flags as c_int,
            ah_attr: self.address.as_ref().map_or(unset, AddressVector::emit),
            sq_draining: self.sq_draining.into(),
            max_rd_atomic: self.max_rd_atomic,
            max_dest_rd_atomic: self.max_dest_rd_atomic,
            min_rnr_timer: self.min_rnr_timer,
            port_num: port::NUMBER,
            timeout: self.timeout,
            retry_cnt: self.retry_cnt,
            rnr_retry: self.rnr_retry,
            ..Default::default()
        };
        self.capacity.emit(&mut raw.cap);
        raw
    }
}

/// The arguments of `modify_qp`: attributes, and the mask of those that are to change.
///
/// # Invariants
///
/// The fields of `raw` that `mask` names are set. The others may be uninitialised, and are not
/// read. If `mask` has `IB_QP_AV`, ib_core has set and holds `raw.ah_attr.grh.sgid_attr`.
pub struct Change<'a> {
    kind: sys::ib_qp_type,
    raw: &'a sys::ib_qp_attr,
    mask: u32,
}

impl<'a> Change<'a> {
    /// # Safety
    ///
    /// The arguments must meet the type's invariant.
    pub(super) unsafe fn new(kind: sys::ib_qp_type, raw: &'a sys::ib_qp_attr, mask: u32) -> Self {
        // INVARIANT: Guaranteed by the caller.
        Self { kind, raw, mask }
    }

    fn has(&self, bits: u32) -> bool {
        self.mask & bits != 0
    }

    /// Returns whether it moves the QP to RESET.
    pub(super) fn resets(&self) -> bool {
        self.has(sys::IB_QP_STATE) && self.raw.qp_state == sys::IB_QPS_RESET
    }

    /// Returns whether the consumer asks for `IB_EVENT_SQ_DRAINED`.
    pub fn wants_sq_drained_event(&self) -> bool {
        self.has(sys::IB_QP_EN_SQD_ASYNC_NOTIFY) && self.raw.en_sqd_async_notify != 0
    }

    /// Returns `current` with the change applied. Fails if `ib_modify_qp_is_ok` refuses the state
    /// transition or the mask, or if a value is out of range.
    pub fn apply(&self, current: &Attributes) -> Result<Attributes> {
        let (raw, mut new) = (self.raw, *current);
        if self.has(!sys::IB_QP_ATTR_STANDARD_BITS | sys::IB_QP_ALT_PATH) {
            return Err(EOPNOTSUPP);
        }
        if self.has(sys::IB_QP_STATE) {
            new.state = State::parse(raw.qp_state).ok_or(EINVAL)?;
        }
        // SAFETY: Both states and the type are in range, so the table has an entry for them.
        let allowed = unsafe {
            sys::ib_modify_qp_is_ok(current.state as u32, new.state as u32, self.kind, self.mask)
        };
        let mtus = sys::IB_MTU_256..=sys::IB_MTU_4096;
        let wrong = (self.has(sys::IB_QP_CUR_STATE) && raw.cur_qp_state != current.state as u32)
            || (self.has(sys::IB_QP_PORT) && raw.port_num != port::NUMBER)
            || (self.has(sys::IB_QP_PKEY_INDEX) && raw.pkey_index != 0)
            || (self.has(sys::IB_QP_PATH_MIG_STATE) && raw.path_mig_state != sys::IB_MIG_MIGRATED)
            || (self.has(sys::IB_QP_PATH_MTU) && !mtus.contains(&raw.path_mtu))
            || (self.has(sys::IB_QP_DEST_QPN) && raw.dest_qp_num > 0xff_ffff)
            || (self.has(sys::IB_QP_MIN_RNR_TIMER) && raw.min_rnr_timer > 31)
            || (self.has(sys::IB_QP_TIMEOUT) && raw.timeout > 31)
            || (self.has(sys::IB_QP_RETRY_CNT) && raw.retry_cnt > 7)
            || (self.has(sys::IB_QP_RNR_RETRY) && raw.rnr_retry > 7);
        if !allowed || wrong {
            return Err(EINVAL);
        }
        if self.has(sys::IB_QP_AV) {
            // SAFETY: By the invariant.
            new.address = Some(unsafe { AddressVector::parse(&raw.ah_attr) }?);
        }
        if self.has(sys::IB_QP_PATH_MTU) {
            new.path_mtu = raw.path_mtu;
        }
        if self.has(sys::IB_QP_QKEY) {
            new.qkey = raw.qkey;
        }
        if self.has(sys::IB_QP_RQ_PSN) {
            new.rq_psn = raw.rq_psn & 0xff_ffff;
        }
        if self.has(sys::IB_QP_SQ_PSN) {
            new.sq_psn = raw.sq_psn & 0xff_ffff;
        }
        if self.has(sys::IB_QP_DEST_QPN) {
            new.dest_qp_num = raw.dest_qp_num;
        }
        if self.has(sys::IB_QP_ACCESS_FLAGS) {
            new.qp_access_flags = raw.qp_access_flags as u32;
        }
        if self.has(sys::IB_QP_MAX_QP_RD_ATOMIC) {
            new.max_rd_atomic = raw.max_rd_atomic;
        }
        if self.has(sys::IB_QP_MAX_DEST_RD_ATOMIC) {
            new.max_dest_rd_atomic = raw.max_dest_rd_atomic;
        }
        if self.has(sys::IB_QP_MIN_RNR_TIMER) {
            new.min_rnr_timer = raw.min_rnr_timer;
        }
        if self.has(sys::IB_QP_TIMEOUT) {
            new.timeout = raw.timeout;
        }
        if self.has(sys::IB_QP_RETRY_CNT) {
            new.retry_cnt = raw.retry_cnt;
        }
        if self.has(sys::IB_QP_RNR_RETRY) {
            new.rnr_retry = raw.rnr_retry;
        }
        Ok(new)
    }
}
