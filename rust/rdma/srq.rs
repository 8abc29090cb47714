// SPDX-License-Identifier: GPL-2.0

//! Shared receive queues.

use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma_sys as sys;

use super::{
    object::Object,
    pd,
    udata::Udata,
    upcall::{
        self,
        Owner,
        Upcall, //
    },
    verb::Call,
    wr::{
        self,
        QueueCap,
        SgList,
        WrTracker, //
    },
    Driver,
};
use crate::{
    compat::EOPNOTSUPP,
    refusal::Refusal,
    require, //
};

/// The queue of a kernel consumer's SRQ, or `None` for one of userspace.
type Queue = Option<Arc<WrTracker>>;

/// Calls the event handler of an SRQ's consumer, with the rules of [`super::cq::Events`].
pub struct Events(Arc<Upcall<Queue>>);

impl Events {
    /// Raises `IB_EVENT_SRQ_LIMIT_REACHED`: fewer receives than the limit are left.
    pub fn limit_reached(&self) {
        // SAFETY: The SRQ is alive, and these fields are its own.
        self.0.with(|srq: *mut sys::ib_srq| unsafe {
            upcall::raise(
                (*srq).device,
                srq,
                (*srq).event_handler,
                (*srq).srq_context,
                sys::IB_EVENT_SRQ_LIMIT_REACHED,
            );
        });
    }
}

/// The verbs of a shared receive queue. It is dropped after its QPs.
pub trait Operations<D: Driver>: Send + Sync + Sized + 'static {
    /// Creates one.
    fn create(
        pd: &D::Pd,
        capacity: QueueCap,
        events: Events,
        udata: Option<&Udata>,
    ) -> Result<Self, Refusal>;

    /// Changes the number of entries, the limit, or both.
    fn modify(
        &self,
        entries: Option<u32>,
        limit: Option<u32>,
        udata: Option<&Udata>,
    ) -> Result<(), Refusal>;

    /// Returns its size and its limit.
    fn query(&self) -> (QueueCap, u32);

    /// Posts a kernel consumer's receive. Any context.
    fn post(&self, sg_list: SgList<'_>) -> Result<(), Refusal>;
}

type Slot<D> = Object<sys::ib_srq, (Owner<Queue>, <D as Driver>::Srq)>;

/// # Safety
///
/// `srq` must be one of `D`'s, and live for `'a`.
#[inline]
pub(super) unsafe fn state<'a, D: Driver>(srq: *mut sys::ib_srq) -> &'a D::Srq {
    // SAFETY: `create` filled it.
    &unsafe { Slot::<D>::get(srq) }.1
}

/// # Safety
///
/// As for [`state`].
#[inline]
pub(super) unsafe fn queue<'a, D: Driver>(srq: *mut sys::ib_srq) -> Option<&'a Arc<WrTracker>> {
    // SAFETY: `create` filled it.
    unsafe { Slot::<D>::get(srq) }.0.data().as_ref()
}

pub(super) fn install<D: Driver>(ops: &mut sys::ib_device_ops) {
    ops.size_ib_srq = Slot::<D>::SIZE;
    ops.create_srq = Some(create::<D>);
    ops.modify_srq = Some(modify::<D>);
    ops.query_srq = Some(query::<D>);
    ops.post_srq_recv = Some(post::<D>);
    ops.destroy_srq = Some(destroy::<D>);
}

fn emit((capacity, srq_limit): (QueueCap, u32)) -> sys::ib_srq_attr {
    sys::ib_srq_attr {
        max_wr: capacity.entries,
        max_sge: capacity.sges,
        srq_limit,
    }
}

/// # Safety
///
/// Only ib_core may call this, as `create_srq`.
unsafe extern "C" fn create<D: Driver>(
    srq: *mut sys::ib_srq,
    init: *mut sys::ib_srq_init_attr,
    udata: *mut sys::ib_udata,
) -> c_int {
    // SAFETY: ib_core has set the PD, which is alive.
    unsafe { Call::<D>::in_pd("create_srq", (*srq).pd) }.run(|| {
        // SAFETY: ib_core lends valid attributes.
        let init = unsafe { &mut *init };
        require!(
            init.srq_type == sys::IB_SRQT_BASIC,
            EOPNOTSUPP,
            "srq_type",
            "this device has only SRQs of the type IBV_SRQT_BASIC",
        );
        let capacity = QueueCap {
            entries: init.attr.max_wr,
            sges: init.attr.max_sge,
        };
        // SAFETY: ib_core has set the field, and nobody else has the SRQ yet.
        let kernel = unsafe { (*srq).uobject }.is_null();
        let (owner, upcall) = Upcall::new(kernel.then(|| wr::new_queue::<D>(false)).transpose()?)?;
        // SAFETY: ib_core has set the PD, which is alive.
        let pd = unsafe { pd::state::<D>((*srq).pd) };
        // SAFETY: `udata` is null or belongs to the uverbs command that this thread is running.
        let state = D::Srq::create(pd, capacity, Events(upcall), unsafe {
            Udata::from_raw(udata)
        })?;
        init.attr = emit(state.query());
        // SAFETY: ib_core allocated the size that `install` gave it.
        unsafe { Slot::<D>::fill(srq, (owner, state)) };
        Ok(())
    })
}

/// # Safety
///
/// Only ib_core may call this, as `modify_srq`.
unsafe extern "C" fn modify<D: Driver>(
    srq: *mut sys::ib_srq,
    change: *mut sys::ib_srq_attr,
    mask: sys::ib_srq_attr_mask,
    udata: *mut sys::ib_udata,
) -> c_int {
    use sys::ib_srq_attr_mask as Mask;
    // SAFETY: ib_core passes a live SRQ, which holds its PD.
    unsafe { Call::<D>::in_pd("modify_srq", (*srq).pd) }.run(|| {
        require!(
            mask.0 & !(Mask::IB_SRQ_MAX_WR.0 | Mask::IB_SRQ_LIMIT.0) == 0,
            EINVAL,
            "attr_mask",
            "the mask {mask:#x} has more than IBV_SRQ_MAX_WR and IBV_SRQ_LIMIT",
            mask = mask.0,
        );
        // SAFETY: ib_core passes valid attributes.
        let change = unsafe { &*change };
        // A field that the mask does not name may be uninitialised.
        let has = |bit: Mask| mask.0 & bit.0 != 0;
        let entries = if has(Mask::IB_SRQ_MAX_WR) {
            Some(change.max_wr)
        } else {
            None
        };
        let limit = if has(Mask::IB_SRQ_LIMIT) {
            Some(change.srq_limit)
        } else {
            None
        };
        // SAFETY: `udata` is null or belongs to the uverbs command that this thread is running.
        let udata = unsafe { Udata::from_raw(udata) };
        // SAFETY: ib_core passes a live SRQ.
        let (owner, state) = unsafe { Slot::<D>::get(srq) };
        // Its only event needs a limit, which only this verb sets.
        // SAFETY: Its consumer has the SRQ, and `destroy` drops the owner before ib_core frees it.
        unsafe { owner.enable(srq) };
        state.modify(entries, limit, udata)
    })
}

/// # Safety
///
/// Only ib_core may call this, as `query_srq`.
unsafe extern "C" fn query<D: Driver>(srq: *mut sys::ib_srq, out: *mut sys::ib_srq_attr) -> c_int {
    // SAFETY: ib_core passes a live SRQ.
    let attributes = emit(unsafe { state::<D>(srq) }.query());
    // SAFETY: ib_core passes room for the attributes.
    unsafe { out.write(attributes) };
    0
}

/// # Safety
///
/// Only ib_core may call this, as `post_srq_recv`.
unsafe extern "C" fn post<D: Driver>(
    srq: *mut sys::ib_srq,
    first: *const sys::ib_recv_wr,
    failed: *mut *const sys::ib_recv_wr,
) -> c_int {
    // SAFETY: ib_core passes a live SRQ.
    let queue = unsafe { queue::<D>(srq) };
    // SAFETY: As above, and it holds its PD.
    let call = unsafe { Call::<D>::in_pd("post_srq_recv", (*srq).pd) };
    // SAFETY: As above.
    let srq = unsafe { state::<D>(srq) };
    // SAFETY: The SRQ is the one of this call.
    unsafe { wr::post_receives(&call, queue, first, failed, |sg_list| srq.post(sg_list)) }
}

/// # Safety
///
/// Only ib_core may call this, as `destroy_srq`.
unsafe extern "C" fn destroy<D: Driver>(srq: *mut sys::ib_srq, _: *mut sys::ib_udata) -> c_int {
    // SAFETY: This is the last call on an SRQ that `create` filled.
    let (owner, state) = unsafe { Slot::<D>::take(srq) };
    owner.revoke();
    drop(state);
    if let Some(queue) = owner.data() {
        queue.destroy();
    }
    0
}
