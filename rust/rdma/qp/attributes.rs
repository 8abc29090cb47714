// SPDX-License-Identifier: GPL-2.0

//! The attributes of a queue pair.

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
