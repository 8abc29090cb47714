// SPDX-License-Identifier: GPL-2.0

//! Memory windows.

use kernel::prelude::*;
use rdma_sys as sys;

use super::{
    object::Object,
    pd,
    verb::Call,
    Driver, //
};
use crate::{
    refusal::Refusal,
    refuse, //
};

/// The type of a window.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum MwType {
    /// Type 1: valid on every QP of its PD, and changed by binding it again.
    One,
    /// Type 2B: valid only on the QP that bound it, until it is invalidated.
    Two,
}

/// The verbs of a memory window.
pub trait Operations<D: Driver>: Send + Sync + Sized + 'static {
    /// Creates one.
    fn create(pd: &D::Pd, kind: MwType) -> Result<Self, Refusal>;

    /// Returns its initial R_Key.
    fn key(&self) -> u32;
}

type Slot<D> = Object<sys::ib_mw, <D as Driver>::Mw>;

pub(super) fn install<D: Driver>(ops: &mut sys::ib_device_ops) {
    ops.size_ib_mw = Slot::<D>::SIZE;
    ops.alloc_mw = Some(alloc::<D>);
    ops.dealloc_mw = Some(dealloc::<D>);
}

/// # Safety
///
/// Only ib_core may call this, as `alloc_mw`.
unsafe extern "C" fn alloc<D: Driver>(mw: *mut sys::ib_mw, _: *mut sys::ib_udata) -> c_int {
    // SAFETY: ib_core has set the PD, which is alive.
    unsafe { Call::<D>::in_pd("alloc_mw", (*mw).pd) }.run(|| {
        // SAFETY: Nobody else has the window yet.
        let raw = unsafe { &mut *mw };
        let kind = match raw.type_ {
            sys::IB_MW_TYPE_1 => MwType::One,
            sys::IB_MW_TYPE_2 => MwType::Two,
            kind => {
                return Err(refuse!(
                    EINVAL,
                    "mw_type",
                    "the type is {kind}, not 1 or 2",
                    kind
                ))
            }
        };
        // SAFETY: ib_core has set the PD, which is alive.
        let state = D::Mw::create(unsafe { pd::state::<D>(raw.pd) }, kind)?;
        raw.rkey = state.key();
        // SAFETY: ib_core allocated the size that `install` gave it.
        unsafe { Slot::<D>::fill(mw, state) };
        Ok(())
    })
}

/// # Safety
///
/// Only ib_core may call this, as `dealloc_mw`.
unsafe extern "C" fn dealloc<D: Driver>(mw: *mut sys::ib_mw) -> c_int {
    // SAFETY: This is the last call on a window that `alloc` filled.
    drop(unsafe { Slot::<D>::take(mw) });
    0
}
