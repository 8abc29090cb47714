// SPDX-License-Identifier: GPL-2.0

//! Queue pairs.

mod attributes;
mod change;
mod queues;

use core::net::Ipv6Addr;

pub use attributes::{
    Attributes,
    QpCap,
    QpType,
    State, //
};
pub use change::Change;
use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma_sys as sys;

use self::queues::Queues;
use super::{
    cq, device,
    driver_attrs::DriverAttrs,
    object::{
        errno,
        Object, //
    },
    pd, port, srq,
    udata::Udata,
    upcall::{
        self,
        Owner,
        Upcall, //
    },
    verb::Call,
    wr::{
        self,
        FinishedWr,
        SendRequest,
        SgList, //
    },
    Driver,
};
use crate::{
    compat::EOPNOTSUPP,
    net::NetDevice,
    refusal::Refusal,
    refuse,
    require, //
};

/// An affiliated asynchronous event of a QP, from `enum ib_event_type`.
#[derive(Clone, Copy)]
#[repr(u32)]
#[expect(missing_docs, reason = "the names of the verbs interface")]
pub enum Event {
    Fatal = sys::IB_EVENT_QP_FATAL,
    RequestError = sys::IB_EVENT_QP_REQ_ERR,
    AccessError = sys::IB_EVENT_QP_ACCESS_ERR,
    CommEst = sys::IB_EVENT_COMM_EST,
    SqDrained = sys::IB_EVENT_SQ_DRAINED,
    LastWqeReached = sys::IB_EVENT_QP_LAST_WQE_REACHED,
}

/// A revocable pointer to a QP's `struct ib_qp`. It names the QP in a completion, and calls its
/// consumer's event handler, with the rules of [`cq::Events`].
#[derive(Clone)]
pub struct IbQpRef(Arc<Upcall<Queues>>);

impl IbQpRef {
    /// Raises `event`.
    pub fn raise(&self, event: Event) {
        // SAFETY: The QP is alive, and these fields are its own.
        self.0.with(|qp: *mut sys::ib_qp| unsafe {
            upcall::raise(
                (*qp).device,
                qp,
                (*qp).event_handler,
                (*qp).qp_context,
                event as u32,
            );
        });
    }

    /// Returns the QP and the `wr_id` for a completion of `wr` on `cq`. Fails unless that is an
    /// outstanding request of this QP, and `cq` is the CQ of its queue.
    #[inline]
    pub(super) fn take_wr_id(
        &self,
        cq: *mut sys::ib_cq,
        wr: FinishedWr,
    ) -> Option<(*mut sys::ib_qp, u64)> {
        let qp = Some(self.0.peek::<sys::ib_qp>()).filter(|qp| !qp.is_null())?;
        Some((qp, self.0.data.take_wr_id(cq, wr)?))
    }
}

/// The attributes of a new QP, from `struct ib_qp_init_attr`.
pub struct Init<'a, D: Driver> {
    /// Its type.
    pub kind: QpType,
    /// Its PD.
    pub pd: &'a D::Pd,
    /// Where sends complete.
    pub send_cq: &'a D::Cq,
    /// Where receives complete.
    pub receive_cq: &'a D::Cq,
    /// Where receives come from, if not from a queue of its own.
    pub srq: Option<&'a D::Srq>,
    /// The least that its queues must hold.
    pub capacity: QpCap,
    /// Whether every send makes a completion.
    pub signal_all: bool,
}

/// The verbs of a queue pair.
pub trait Operations<D: Driver>: Send + Sync + Sized + 'static {
    /// Creates one.
    fn create(init: Init<'_, D>, ib_qp: IbQpRef, udata: Option<&Udata>) -> Result<Self, Refusal>;

    /// Returns its number.
    fn number(&self) -> u32;

    /// Makes all of `change`, or none.
    fn modify(&self, change: &Change<'_>) -> Result<(), Refusal>;

    /// Returns its attributes.
    fn query(&self) -> Attributes;

    /// Adds the driver's own attributes to `rdma -dd resource show qp`.
    fn fill_res_entry(&self, attrs: &mut DriverAttrs) -> Result;

    /// Called for a `post_send` command of userspace that has no requests. ib_core gives that no
    /// meaning. This crate offers it to drivers as a doorbell, with which a provider says that it
    /// has put work requests in the send queue's ring. A driver without one returns an error.
    fn ring_doorbell(&self) -> Result<(), Refusal>;

    /// Queues a kernel consumer's send. Any context.
    fn post_send(&self, request: SendRequest<'_, D>) -> Result<(), Refusal>;

    /// Called after the last [`Self::post_send`] of a chain, even if that failed. Any context.
    fn sends_posted(&self);

    /// Queues a kernel consumer's receive. Any context.
    fn post_receive(&self, sg_list: SgList<'_>) -> Result<(), Refusal>;

    /// Joins a multicast group on the port's interface.
    fn attach_mcast(&self, group: Ipv6Addr, netdev: &NetDevice) -> Result<(), Refusal>;

    /// Leaves a multicast group.
    fn detach_mcast(&self, group: Ipv6Addr) -> Result<(), Refusal>;
}

type Slot<D> = Object<sys::ib_qp, (<D as Driver>::Qp, Owner<Queues>)>;

/// # Safety
///
/// `qp` must be one of `D`'s, and live for `'a`.
#[inline]
pub(super) unsafe fn state<'a, D: Driver>(qp: *mut sys::ib_qp) -> &'a D::Qp {
    // SAFETY: `create` filled it.
    &unsafe { Slot::<D>::get(qp) }.0
}

pub(super) fn install<D: Driver>(ops: &mut sys::ib_device_ops) {
    ops.size_ib_qp = Slot::<D>::SIZE;
    ops.create_qp = Some(create::<D>);
    ops.modify_qp = Some(modify::<D>);
    ops.query_qp = Some(query::<D>);
    ops.fill_res_qp_entry = Some(fill_res_entry::<D>);
    ops.post_send = Some(post_send::<D>);
    ops.post_recv = Some(post_recv::<D>);
    ops.attach_mcast = Some(attach_mcast::<D>);
    ops.detach_mcast = Some(detach_mcast::<D>);
    ops.destroy_qp = Some(destroy::<D>);
}

/// # Safety
///
/// Only ib_core may call this, as `create_qp`.
unsafe extern "C" fn create<D: Driver>(
    qp: *mut sys::ib_qp,
    raw: *mut sys::ib_qp_init_attr,
    udata: *mut sys::ib_udata,
) -> c_int {
    // SAFETY: Nobody else has the QP yet.
    let (device, pd, user) = unsafe { ((*qp).device, (*qp).pd, !(*qp).uobject.is_null()) };
    // SAFETY: The device is alive.
    unsafe { Call::<D>::on_device("create_qp", device, user) }.run(|| {
        // SAFETY: ib_core lends valid attributes.
        let raw = unsafe { &mut *raw };
        let kind = QpType::parse(raw.qp_type).ok_or_else(|| {
            refuse!(
                EOPNOTSUPP,
                "qp_type",
                "the qp_type is {kind}, and this device has only RC, UC and UD",
                kind = raw.qp_type,
            )
        })?;
        require!(
            raw.create_flags == 0 && raw.rwq_ind_tbl.is_null(),
            EOPNOTSUPP,
            "create_flags",
            "this device has no create_flags, and no RSS",
        );
        // SAFETY: ib_core holds these objects, and their devices are constant.
        let ours = |cq: *mut sys::ib_cq| !cq.is_null() && unsafe { (*cq).device } == device;
        require!(
            !pd.is_null() && ours(raw.send_cq) && ours(raw.recv_cq),
            EINVAL,
            "qp_objects",
            "a QP needs a PD, a send_cq and a recv_cq of its own device",
        );
        // SAFETY: ib_core holds the queue, which is of this device.
        let srq = (!raw.srq.is_null()).then(|| unsafe { srq::state::<D>(raw.srq) });
        let init = Init::<D> {
            kind,
            // SAFETY: ib_core holds the object, which is of this device.
            pd: unsafe { pd::state::<D>(pd) },
            // SAFETY: As above.
            send_cq: unsafe { cq::state::<D>(raw.send_cq) },
            // SAFETY: As above.
            receive_cq: unsafe { cq::state::<D>(raw.recv_cq) },
            srq,
            capacity: QpCap::parse(&raw.cap),
            signal_all: raw.sq_sig_type == sys::IB_SIGNAL_ALL_WR,
        };
        let queues = if !user {
            // SAFETY: ib_core holds the SRQ, which is of this device.
            let shared = srq.and_then(|_| unsafe { srq::queue::<D>(raw.srq) });
            Queues::new::<D>(raw, shared.cloned())?
        } else {
            Queues::default()
        };
        let (owner, upcall) = Upcall::new(queues)?;
        for cq in [raw.send_cq, raw.recv_cq] {
            // SAFETY: The CQ is of this device, and its consumer has passed it in.
            unsafe { cq::enable_events::<D>(cq) };
        }
        // SAFETY: `udata` is null or belongs to the uverbs command that this thread is running.
        let state = D::Qp::create(init, IbQpRef(upcall), unsafe { Udata::from_raw(udata) })?;
        state.query().capacity.emit(&mut raw.cap);
        // SAFETY: Nobody else has the QP yet.
        unsafe { (*qp).qp_num = state.number() };
        // SAFETY: ib_core allocated the size that `install` gave it.
        unsafe { Slot::<D>::fill(qp, (state, owner)) };
        Ok(())
    })
}

/// # Safety
///
/// Only ib_core may call this, as `modify_qp`.
unsafe extern "C" fn modify<D: Driver>(
    qp: *mut sys::ib_qp,
    raw: *mut sys::ib_qp_attr,
    mask: c_int,
    _: *mut sys::ib_udata,
) -> c_int {
    // SAFETY: ib_core passes a live QP.
    unsafe { Call::<D>::on_qp("modify_qp", qp) }.run(|| {
        // SAFETY: ib_core passes a live QP, and has resolved any address. The fields that `mask`
        // names are set.
        let change = unsafe { Change::new((*qp).qp_type, &*raw, mask as u32) };
        // SAFETY: As above.
        let (state, owner) = unsafe { Slot::<D>::get(qp) };
        // A QP has no event or completion before it first leaves RESET.
        // SAFETY: Its consumer has the QP, and `destroy` drops the owner before ib_core frees it.
        unsafe { owner.enable(qp) };
        state.modify(&change)?;
        if change.resets() {
            owner.data().own().for_each(|queue| queue.reset());
        }
        Ok(())
    })
}

/// # Safety
///
/// Only ib_core may call this, as `query_qp`.
unsafe extern "C" fn query<D: Driver>(
    qp: *mut sys::ib_qp,
    out: *mut sys::ib_qp_attr,
    _: c_int,
    init: *mut sys::ib_qp_init_attr,
) -> c_int {
    // SAFETY: ib_core passes a live QP.
    let attributes = unsafe { state::<D>(qp) }.query();
    let raw = attributes.emit();
    // SAFETY: As above, and these fields are constant.
    let mut created = unsafe {
        sys::ib_qp_init_attr {
            event_handler: (*qp).registered_event_handler,
            qp_context: (*qp).qp_context,
            send_cq: (*qp).send_cq,
            recv_cq: (*qp).recv_cq,
            srq: (*qp).srq,
            qp_type: (*qp).qp_type,
            sq_sig_type: if attributes.signal_all {
                sys::IB_SIGNAL_ALL_WR
            } else {
                sys::IB_SIGNAL_REQ_WR
            },
            port_num: port::NUMBER,
            ..Default::default()
        }
    };
    attributes.capacity.emit(&mut created.cap);
    // SAFETY: ib_core passes room for both.
    unsafe { out.write(raw) };
    // SAFETY: As above.
    unsafe { init.write(created) };
    0
}

/// # Safety
///
/// Only ib_core may call this, as `fill_res_qp_entry`.
unsafe extern "C" fn fill_res_entry<D: Driver>(
    message: *mut sys::sk_buff,
    qp: *mut sys::ib_qp,
) -> c_int {
    // SAFETY: ib_core passes a QP whose destruction waits for this call.
    let qp = unsafe { state::<D>(qp) };
    // SAFETY: ib_core passes the message that it is filling.
    errno(|| unsafe { DriverAttrs::add_to(message, |attrs| qp.fill_res_entry(attrs)) })
}

/// # Safety
///
/// Only ib_core may call this, as `post_send`.
unsafe extern "C" fn post_send<D: Driver>(
    qp: *mut sys::ib_qp,
    mut next: *const sys::ib_send_wr,
    failed: *mut *const sys::ib_send_wr,
) -> c_int {
    // SAFETY: ib_core passes a live QP, whose type is constant.
    let datagram = matches!(unsafe { (*qp).qp_type }, sys::IB_QPT_UD | sys::IB_QPT_GSI);
    // SAFETY: As above.
    let (call, (qp, owner)) = unsafe { (Call::<D>::on_qp("post_send", qp), Slot::<D>::get(qp)) };
    let result = call.run(|| {
        let Some(queue) = &owner.data().send else {
            // The QP belongs to userspace.
            return if next.is_null() {
                qp.ring_doorbell()
            } else {
                Err(wr::no_kernel_queue())
            };
        };
        let _posted = kernel::types::ScopeGuard::new(|| qp.sends_posted());
        while !next.is_null() {
            // A request may be freed as soon as it is queued, by the handler of its completion.
            // SAFETY: The chain is a kernel consumer's, and is valid during the call.
            let following = unsafe { next.read_unaligned().next };
            wr::post_one(|stored| {
                // SAFETY: As above. It is being posted to `queue`, through `post_one`.
                qp.post_send(unsafe { SendRequest::parse(next, datagram, queue, stored) }?)
            })?;
            next = following;
        }
        Ok(())
    });
    if result != 0 {
        // SAFETY: ib_core passes room for the pointer.
        unsafe { failed.write(next) };
    }
    result
}

/// # Safety
///
/// Only ib_core may call this, as `post_recv`.
unsafe extern "C" fn post_recv<D: Driver>(
    qp: *mut sys::ib_qp,
    first: *const sys::ib_recv_wr,
    failed: *mut *const sys::ib_recv_wr,
) -> c_int {
    // SAFETY: ib_core passes a live QP.
    let (call, (qp, owner)) = unsafe { (Call::<D>::on_qp("post_recv", qp), Slot::<D>::get(qp)) };
    let queue = owner.data().receive.as_ref();
    // SAFETY: The QP is the one of this call.
    unsafe {
        wr::post_receives(&call, queue, first, failed, |sg_list| {
            qp.post_receive(sg_list)
        })
    }
}

/// # Safety
///
/// Only ib_core may call this, as `attach_mcast`.
unsafe extern "C" fn attach_mcast<D: Driver>(
    qp: *mut sys::ib_qp,
    group: *mut sys::ib_gid,
    _: u16,
) -> c_int {
    // SAFETY: ib_core passes a live QP.
    unsafe { Call::<D>::on_qp("attach_mcast", qp) }.run(|| {
        // SAFETY: ib_core passes a live QP.
        let netdev = unsafe { device::netdev((*qp).device) }?;
        // SAFETY: ib_core passes a valid GID.
        let group = port::gid_to_ip(unsafe { &*group });
        // SAFETY: ib_core passes a live QP.
        unsafe { state::<D>(qp) }.attach_mcast(group, &netdev)
    })
}

/// # Safety
///
/// Only ib_core may call this, as `detach_mcast`.
unsafe extern "C" fn detach_mcast<D: Driver>(
    qp: *mut sys::ib_qp,
    group: *mut sys::ib_gid,
    _: u16,
) -> c_int {
    // SAFETY: ib_core passes a valid GID.
    let group = port::gid_to_ip(unsafe { &*group });
    // SAFETY: ib_core passes a live QP.
    let (call, qp) = unsafe { (Call::<D>::on_qp("detach_mcast", qp), state::<D>(qp)) };
    call.run(|| qp.detach_mcast(group))
}

/// # Safety
///
/// Only ib_core may call this, as `destroy_qp`.
unsafe extern "C" fn destroy<D: Driver>(qp: *mut sys::ib_qp, _: *mut sys::ib_udata) -> c_int {
    // SAFETY: This is the last call on a QP that `create` filled.
    let (state, owner) = unsafe { Slot::<D>::take(qp) };
    // The driver stops before the queues are destroyed, so that a copy that is under way does not
    // fail halfway. It needs no event meanwhile, but may still raise one: `owner` revokes the
    // upcall when this returns, which is before ib_core frees the QP.
    drop(state);
    owner.data().own().for_each(|queue| queue.destroy());
    0
}
