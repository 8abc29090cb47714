// SPDX-License-Identifier: GPL-2.0

//! A change to the attributes of a queue pair, and what can be wrong with it.

use core::ops::RangeInclusive;

use kernel::prelude::*;
use rdma_sys as sys;

use super::{
    Attributes,
    State, //
};
use crate::{
    compat::EOPNOTSUPP,
    rdma::{
        ah::AddressVector,
        port, //
    },
    refusal::{
        Refusal,
        Value, //
    },
    refuse, require,
};

/// The bits of `enum ibv_qp_attr_mask`.
const MASK_NAMES: &[&str] = &[
    "IBV_QP_STATE",
    "IBV_QP_CUR_STATE",
    "IBV_QP_EN_SQD_ASYNC_NOTIFY",
    "IBV_QP_ACCESS_FLAGS",
    "IBV_QP_PKEY_INDEX",
    "IBV_QP_PORT",
    "IBV_QP_QKEY",
    "IBV_QP_AV",
    "IBV_QP_PATH_MTU",
    "IBV_QP_TIMEOUT",
    "IBV_QP_RETRY_CNT",
    "IBV_QP_RNR_RETRY",
    "IBV_QP_RQ_PSN",
    "IBV_QP_MAX_QP_RD_ATOMIC",
    "IBV_QP_ALT_PATH",
    "IBV_QP_MIN_RNR_TIMER",
    "IBV_QP_SQ_PSN",
    "IBV_QP_MAX_DEST_RD_ATOMIC",
    "IBV_QP_PATH_MIG_STATE",
    "IBV_QP_CAP",
    "IBV_QP_DEST_QPN",
];

/// Returns the attributes that a state transition needs (IBTA). ib_core decides by a table that it
/// keeps to itself, so this only serves to explain its decision.
fn required(kind: sys::ib_qp_type, from: State, to: State) -> u32 {
    let (reliable, connected) = (
        kind == sys::IB_QPT_RC,
        matches!(kind, sys::IB_QPT_RC | sys::IB_QPT_UC),
    );
    let only = |condition: bool, bits: u32| if condition { bits } else { 0 };
    match (from, to) {
        (State::Reset, State::Init) => {
            sys::IB_QP_PKEY_INDEX
                | only(kind != sys::IB_QPT_GSI, sys::IB_QP_PORT)
                | only(connected, sys::IB_QP_ACCESS_FLAGS)
                | only(!connected, sys::IB_QP_QKEY)
        }
        (State::Init, State::Rtr) => {
            let path = sys::IB_QP_AV | sys::IB_QP_PATH_MTU | sys::IB_QP_DEST_QPN;
            only(connected, path | sys::IB_QP_RQ_PSN)
                | only(
                    reliable,
                    sys::IB_QP_MAX_DEST_RD_ATOMIC | sys::IB_QP_MIN_RNR_TIMER,
                )
        }
        (State::Rtr, State::Rts) => {
            let retries = sys::IB_QP_TIMEOUT | sys::IB_QP_RETRY_CNT | sys::IB_QP_RNR_RETRY;
            sys::IB_QP_SQ_PSN | only(reliable, retries | sys::IB_QP_MAX_QP_RD_ATOMIC)
        }
        _ => 0,
    }
}

/// Checks that the attribute `name` is within `range`.
fn check(
    name: &'static str,
    value: impl Into<u32>,
    range: RangeInclusive<u32>,
) -> Result<(), Refusal> {
    let (value, (least, most)) = (value.into(), range.into_inner());
    require!(
        value >= least,
        EINVAL,
        "attr_value",
        "the {name} is {value}, and must be at least {least}",
        name,
        value,
        least,
    );
    require!(
        value <= most,
        EINVAL,
        "attr_value",
        "the {name} is {value}, and must be at most {most}",
        name,
        value,
        most,
    );
    Ok(())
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

    /// Checks the state transition and the mask, by `ib_modify_qp_is_ok`.
    fn check_transition(&self, from: State, to: State) -> Result<(), Refusal> {
        let allows = |mask| {
            // SAFETY: Both states and the type are in range, so the table has an entry for them.
            unsafe { sys::ib_modify_qp_is_ok(from as u32, to as u32, self.kind, mask) }
        };
        if allows(self.mask) {
            return Ok(());
        }
        let required = required(self.kind, from, to);
        let (from, to) = (from.name(), to.name());
        require!(
            allows(required),
            EINVAL,
            "transition",
            "a QP cannot go from {from} to {to}; the way is RESET, INIT, RTR, RTS",
            from,
            to,
        );
        let missing = required & !self.mask;
        require!(
            missing == 0,
            EINVAL,
            "attr_mask",
            "the move from {from} to {to} lacks {missing}",
            from,
            to,
            missing = Value::Bits(missing, MASK_NAMES),
        );
        let bits = (0..u32::BITS).map(|bit| self.mask & 1u32.wrapping_shl(bit));
        let extra = bits
            .filter(|bit| !allows(required | bit))
            .fold(0, |all, bit| all | bit);
        Err(refuse!(
            EINVAL,
            "attr_mask",
            "for this type of QP, the move from {from} to {to} takes no {extra}",
            from,
            to,
            extra = Value::Bits(extra, MASK_NAMES),
        ))
    }

    /// Checks the attributes that are to change, of a QP that is in `state`.
    fn check_values(&self, state: State) -> Result<(), Refusal> {
        let raw = self.raw;
        require!(
            !self.has(sys::IB_QP_CUR_STATE) || raw.cur_qp_state == state as u32,
            EINVAL,
            "attr_value",
            "the cur_qp_state is wrong: the QP is in {state}",
            state = state.name(),
        );
        require!(
            !self.has(sys::IB_QP_PATH_MIG_STATE) || raw.path_mig_state == sys::IB_MIG_MIGRATED,
            EINVAL,
            "attr_value",
            "without an alternate path, the path_mig_state is IBV_MIG_MIGRATED",
        );
        require!(
            !self.has(sys::IB_QP_PATH_MTU)
                || (sys::IB_MTU_256..=sys::IB_MTU_4096).contains(&raw.path_mtu),
            EINVAL,
            "attr_value",
            "the path_mtu is {mtu}, and must be IBV_MTU_256 to IBV_MTU_4096 (1 to 5)",
            mtu = raw.path_mtu,
        );
        // A field is read only if the mask names it.
        macro_rules! within {
            ($($bit:ident $field:ident $range:expr,)*) => {$(
                if self.has(sys::$bit) {
                    check(stringify!($field), raw.$field, $range)?;
                }
            )*};
        }
        within! {
            IB_QP_PORT port_num port::NUMBER..=port::NUMBER,
            IB_QP_PKEY_INDEX pkey_index 0..=0,
            IB_QP_DEST_QPN dest_qp_num 0..=0xff_ffff,
            IB_QP_MIN_RNR_TIMER min_rnr_timer 0..=31,
            IB_QP_TIMEOUT timeout 0..=31,
            IB_QP_RETRY_CNT retry_cnt 0..=7,
            IB_QP_RNR_RETRY rnr_retry 0..=7,
        }
        Ok(())
    }

    /// Returns `current` with the change applied. Fails if `ib_modify_qp_is_ok` refuses the state
    /// transition or the mask, or if a value is out of range.
    pub fn apply(&self, current: &Attributes) -> Result<Attributes, Refusal> {
        let (raw, mut new) = (self.raw, *current);
        require!(
            !self.has(!sys::IB_QP_ATTR_STANDARD_BITS | sys::IB_QP_ALT_PATH),
            EOPNOTSUPP,
            "attr_mask",
            "the mask {mask:#x} has IBV_QP_ALT_PATH, IBV_QP_RATE_LIMIT or another bit that this \
             device lacks",
            mask = self.mask,
        );
        if self.has(sys::IB_QP_STATE) {
            check(
                "qp_state",
                raw.qp_state,
                sys::IB_QPS_RESET..=sys::IB_QPS_ERR,
            )?;
            new.state = State::parse(raw.qp_state).ok_or_else(Refusal::bug)?;
        }
        self.check_transition(current.state, new.state)?;
        self.check_values(current.state)?;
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
