// SPDX-License-Identifier: GPL-2.0

//! Protection domains.

use kernel::prelude::*;
use rdma_sys as sys;

use super::{
    object::Object,
    verb::Call,
    wr::Sge,
    Driver, //
};
use crate::{
    compat::EOPNOTSUPP,
    refusal::Refusal,
    refuse, //
};

/// How `ibv_advise_mr` asks for ODP memory to be prefetched.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Advice {
    /// Fault it in for reading.
    Read,
    /// Fault it in for writing.
    Write,
    /// Prepare only the pages that are present.
    NoFault,
}

/// The verbs of a protection domain. It is dropped after all its objects.
pub trait Operations<D: Driver>: Send + Sync + Sized + 'static {
    /// Creates one, which belongs to the calling process if `user` is set.
    fn create(device: &D::Device, user: bool) -> Result<Self, Refusal>;

    /// Prefetches `ranges` of ODP regions. `wait` is `IB_UVERBS_ADVISE_MR_FLAG_FLUSH`: without it,
    /// a page that cannot be faulted in is no error.
    fn advise_mr(&self, advice: Advice, ranges: &[Sge], wait: bool) -> Result<(), Refusal>;
}

type Slot<D> = Object<sys::ib_pd, <D as Driver>::Pd>;

/// # Safety
///
/// `pd` must be one of `D`'s, and live for `'a`.
pub(super) unsafe fn state<'a, D: Driver>(pd: *mut sys::ib_pd) -> &'a D::Pd {
    // SAFETY: `alloc` filled it.
    unsafe { Slot::<D>::get(pd) }
}

pub(super) fn install<D: Driver>(ops: &mut sys::ib_device_ops) {
    ops.size_ib_pd = Slot::<D>::SIZE;
    ops.alloc_pd = Some(alloc::<D>);
    ops.dealloc_pd = Some(dealloc::<D>);
    ops.advise_mr = Some(advise_mr::<D>);
}

/// # Safety
///
/// Only ib_core may call this, as `alloc_pd`.
unsafe extern "C" fn alloc<D: Driver>(pd: *mut sys::ib_pd, udata: *mut sys::ib_udata) -> c_int {
    let user = !udata.is_null();
    // SAFETY: ib_core has set the device, which is alive.
    let call = unsafe { Call::<D>::on_device("alloc_pd", (*pd).device, user) };
    call.run(|| {
        let state = D::Pd::create(call.device, user)?;
        // SAFETY: ib_core allocated the size that `install` gave it.
        unsafe { Slot::<D>::fill(pd, state) };
        Ok(())
    })
}

/// # Safety
///
/// Only ib_core may call this, as `dealloc_pd`.
unsafe extern "C" fn dealloc<D: Driver>(pd: *mut sys::ib_pd, _: *mut sys::ib_udata) -> c_int {
    // SAFETY: This is the last call on a PD that `alloc` filled.
    drop(unsafe { Slot::<D>::take(pd) });
    0
}

/// # Safety
///
/// Only ib_core may call this, as `advise_mr`.
unsafe extern "C" fn advise_mr<D: Driver>(
    pd: *mut sys::ib_pd,
    advice: sys::ib_uverbs_advise_mr_advice,
    flags: u32,
    ranges: *mut sys::ib_sge,
    count: u32,
    _: *mut sys::uverbs_attr_bundle,
) -> c_int {
    use sys::ib_uverbs_advise_mr_advice as Raw;
    // SAFETY: ib_core passes a live PD.
    unsafe { Call::<D>::in_pd("advise_mr", pd) }.run(|| {
        let advice = match advice {
            Raw::IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH => Advice::Read,
            Raw::IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH_WRITE => Advice::Write,
            Raw::IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT => Advice::NoFault,
            Raw(advice) => {
                return Err(refuse!(
                    EOPNOTSUPP,
                    "advice",
                    "this device has no advice {advice}",
                    advice
                ))
            }
        };
        // SAFETY: ib_core passes its own copy of that many ranges.
        let ranges = unsafe { Sge::list(ranges, count as usize) };
        // SAFETY: ib_core passes a live PD.
        unsafe { state::<D>(pd) }.advise_mr(
            advice,
            ranges,
            flags & sys::IB_UVERBS_ADVISE_MR_FLAG_FLUSH != 0,
        )
    })
}
