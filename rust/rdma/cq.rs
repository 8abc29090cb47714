// SPDX-License-Identifier: GPL-2.0

//! Completion queues and completions.

use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma_sys as sys;

use super::{
    object::Object,
    port, qp,
    udata::Udata,
    upcall::{
        self,
        Owner,
        Upcall, //
    },
    verb::Call,
    wr::FinishedWr,
    Driver,
};
use crate::{
    compat::{
        casts,
        EOPNOTSUPP, //
    },
    net::{
        Flow,
        IpHeader, //
    },
    refusal::Refusal,
    require,
};

/// The kind of work request that has completed, `enum ib_wc_opcode`.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
#[expect(missing_docs, reason = "the names of the verbs interface")]
pub enum Opcode {
    Send = sys::IB_WC_SEND,
    Write = sys::IB_WC_RDMA_WRITE,
    Read = sys::IB_WC_RDMA_READ,
    CompareSwap = sys::IB_WC_COMP_SWAP,
    FetchAdd = sys::IB_WC_FETCH_ADD,
    BindMw = sys::IB_WC_BIND_MW,
    LocalInv = sys::IB_WC_LOCAL_INV,
    Flush = sys::IB_WC_FLUSH,
    AtomicWrite = sys::IB_WC_ATOMIC_WRITE,
    RegMr = sys::IB_WC_REG_MR,
    Receive = sys::IB_WC_RECV,
    ReceiveRdmaWithImm = sys::IB_WC_RECV_RDMA_WITH_IMM,
}

/// Returns the GRH that starts a UD receive's buffer, for a datagram of `flow` with `payload_len`
/// bytes. In RoCEv2 that is the IP header, and an IPv4 one follows 20 zero bytes.
pub fn grh(flow: &Flow, payload_len: u16) -> [u8; 40] {
    match flow.ip_header(payload_len) {
        IpHeader::V4(header) => zerocopy::transmute!([[0u8; 20], header]),
        IpHeader::V6(header) => header,
    }
}

/// What the completion of a receive with a GRH says about the packet.
#[derive(Clone, Copy)]
pub struct GrhInfo {
    /// Whether the packet came over IPv4.
    pub ipv4: bool,
    /// The VLAN that it came through.
    pub vlan: Option<u16>,
}

/// The fields of `struct ib_wc`, except those that name the work request and its QP.
#[derive(Clone, Copy)]
pub struct Completion {
    /// The status, an `enum ib_wc_status`.
    pub status: u8,
    /// The kind of request.
    pub opcode: Opcode,
    /// The size of the message. A kernel consumer is told at most the size of the request's
    /// buffers, except with [`Opcode::ReceiveRdmaWithImm`], whose data goes elsewhere.
    pub length: u32,
    /// The sending QP of a receive.
    pub src_qp: u32,
    /// Immediate data, in network byte order.
    pub immediate: Option<[u8; 4]>,
    /// The key that the message invalidated.
    pub invalidated: Option<u32>,
    /// Set if the receive buffer starts with a GRH (`IB_WC_GRH`).
    pub grh: Option<GrhInfo>,
}

/// A completion for a kernel consumer.
pub struct Entry {
    /// The request.
    pub wr: FinishedWr,
    /// Its QP.
    pub qp: qp::IbQpRef,
    /// The rest.
    pub completion: Completion,
}

impl Entry {
    /// Returns `None` unless this completes an outstanding request on `cq`.
    fn emit(self, cq: *mut sys::ib_cq) -> Option<sys::ib_wc> {
        let posted_length = self.wr.length();
        let (qp, wr_id) = self.qp.take_wr_id(cq, self.wr)?;
        let completion = self.completion;
        // Consumers index their buffers by this.
        let byte_len = match completion.opcode {
            Opcode::ReceiveRdmaWithImm => completion.length,
            _ => completion.length.min(posted_length),
        };
        let mut raw = sys::ib_wc {
            status: completion.status.into(),
            opcode: completion.opcode as u32,
            byte_len,
            qp,
            src_qp: completion.src_qp,
            port_num: port::NUMBER,
            ..Default::default()
        };
        raw.__bindgen_anon_1.wr_id = wr_id;
        let mut flags = 0;
        if let Some(data) = completion.immediate {
            flags |= sys::IB_WC_WITH_IMM;
            raw.ex.imm_data = u32::from_ne_bytes(data);
        }
        if let Some(key) = completion.invalidated {
            flags |= sys::IB_WC_WITH_INVALIDATE;
            raw.ex.invalidate_rkey = key;
        }
        if let Some(grh) = completion.grh {
            flags |= sys::IB_WC_GRH | sys::IB_WC_WITH_NETWORK_HDR_TYPE;
            flags |= grh.vlan.map_or(0, |_| sys::IB_WC_WITH_VLAN);
            raw.vlan_id = grh.vlan.unwrap_or(0);
            raw.network_hdr_type = if grh.ipv4 {
                casts::u32_into_u8::<{ sys::RDMA_NETWORK_IPV4 }>()
            } else {
                casts::u32_into_u8::<{ sys::RDMA_NETWORK_IPV6 }>()
            };
        }
        raw.wc_flags = flags as c_int;
        Some(raw)
    }
}

/// Calls the handlers of a CQ's consumer. Does nothing once the CQ is destroyed.
///
/// Any context, but not within a verb that a kernel consumer has called: it may hold a lock that
/// its handler takes.
#[derive(Clone)]
pub struct Events(Arc<Upcall>);

impl Events {
    /// Calls the completion handler.
    pub fn notify(&self) {
        self.0.with(|cq: *mut sys::ib_cq| {
            // SAFETY: The CQ is alive, and was set up before `enable_events`.
            if let (Some(handler), cq_context) = unsafe { ((*cq).comp_handler, (*cq).cq_context) } {
                // SAFETY: A handler may be called in atomic context, and the upcall keeps two from
                // overlapping.
                unsafe { handler(cq, cq_context) };
            }
        });
    }

    /// Raises `IB_EVENT_CQ_ERR`, for a completion that found the CQ full.
    pub fn overflow(&self) {
        // SAFETY: The CQ is alive, and these fields are its own.
        self.0.with(|cq: *mut sys::ib_cq| unsafe {
            upcall::raise(
                (*cq).device,
                cq,
                (*cq).event_handler,
                (*cq).cq_context,
                sys::IB_EVENT_CQ_ERR,
            );
        });
    }
}

/// The attributes of a new CQ, from `struct ib_cq_init_attr`.
pub struct Init {
    /// The least number of entries.
    pub entries: u32,
    /// The completion vector.
    pub vector: u32,
    /// Whether an overflow only loses the completion, and is no error.
    pub ignore_overrun: bool,
}

/// The verbs of a completion queue. It is dropped after its QPs.
pub trait Operations<D: Driver>: Send + Sync + Sized + 'static {
    /// Creates one, and returns how many entries it holds.
    fn create(
        device: &D::Device,
        init: Init,
        events: Events,
        udata: Option<&Udata>,
    ) -> Result<(Self, u32), Refusal>;

    /// Resizes a userspace CQ, and returns how many entries it holds.
    fn resize(&self, entries: u32, udata: &Udata) -> Result<u32, Refusal>;

    /// Sets interrupt moderation: a notification waits for `count` completions, or for
    /// `microseconds`.
    fn moderate(&self, count: u16, microseconds: u16);

    /// Gives `take` the oldest entry of a kernel consumer's queue until it returns false or none is
    /// left. Any context.
    fn poll(&self, take: impl FnMut(Entry) -> bool);

    /// Asks for one notification, and returns whether the queue has entries. Any context.
    fn arm(&self, solicited_only: bool) -> bool;
}

type Slot<D> = Object<sys::ib_cq, (Owner, <D as Driver>::Cq)>;

/// # Safety
///
/// `cq` must be one of `D`'s, and live for `'a`.
#[inline]
pub(super) unsafe fn state<'a, D: Driver>(cq: *mut sys::ib_cq) -> &'a D::Cq {
    // SAFETY: `create` filled it.
    &unsafe { Slot::<D>::get(cq) }.1
}

/// # Safety
///
/// `cq` must be of a device of `D`, and live for `'a`.
unsafe fn call<'a, D: Driver>(name: &'static str, cq: *mut sys::ib_cq) -> Call<'a, D> {
    // SAFETY: Guaranteed by the caller. These fields are constant.
    unsafe { Call::on_device(name, (*cq).device, !(*cq).uobject.is_null()) }
}

/// Allows calls to the consumer of `cq`. `ib_alloc_cq` sets `comp_handler` and its polling work
/// only after `create_cq` has returned, so it is `create_qp` that calls this.
///
/// # Safety
///
/// `cq` must be one of `D`'s, whose creation has returned to its consumer.
pub(super) unsafe fn enable_events<D: Driver>(cq: *mut sys::ib_cq) {
    // SAFETY: `create` filled it.
    let (owner, _) = unsafe { Slot::<D>::get(cq) };
    // SAFETY: The CQ is set up, and `destroy` drops the owner before ib_core frees it.
    unsafe { owner.enable(cq) };
}

pub(super) fn install<D: Driver>(ops: &mut sys::ib_device_ops) {
    ops.size_ib_cq = Slot::<D>::SIZE;
    ops.create_cq = Some(create::<D>);
    ops.create_user_cq = Some(create::<D>);
    ops.resize_user_cq = Some(resize::<D>);
    ops.modify_cq = Some(moderate::<D>);
    ops.poll_cq = Some(poll::<D>);
    ops.req_notify_cq = Some(arm::<D>);
    ops.pre_destroy_cq = Some(pre_destroy::<D>);
    ops.destroy_cq = Some(destroy::<D>);
}

/// # Safety
///
/// Only ib_core may call this, as `create_cq` or `create_user_cq`.
unsafe extern "C" fn create<D: Driver>(
    cq: *mut sys::ib_cq,
    init: *const sys::ib_cq_init_attr,
    attrs: *mut sys::uverbs_attr_bundle,
) -> c_int {
    // SAFETY: ib_core has set these fields, and the device is alive.
    let call = unsafe { call::<D>("create_cq", cq) };
    call.run(|| {
        // SAFETY: ib_core passes valid attributes.
        let init = unsafe { &*init };
        let flags = init.flags & !sys::IB_UVERBS_CQ_FLAGS_IGNORE_OVERRUN;
        require!(
            flags == 0,
            EOPNOTSUPP,
            "cq_flags",
            "this device lacks the CQ flags {flags:#x}, such as timestamps",
            flags,
        );
        let init = Init {
            entries: init.cqe,
            vector: init.comp_vector,
            ignore_overrun: init.flags != 0,
        };
        // SAFETY: A bundle that is not null is valid.
        let udata = (!attrs.is_null()).then(|| unsafe { sys::rdma_helper_driver_udata(attrs) });
        // SAFETY: `udata` is null or belongs to the uverbs command that this thread is running.
        let udata = udata.and_then(|udata| unsafe { Udata::from_raw(udata) });
        let (owner, upcall) = Upcall::new(())?;
        let (state, entries) = D::Cq::create(call.device, init, Events(upcall), udata)?;
        // SAFETY: Nobody else has the CQ yet.
        unsafe { (*cq).cqe = entries.try_into().unwrap_or(c_int::MAX) };
        // SAFETY: ib_core allocated the size that `install` gave it.
        unsafe { Slot::<D>::fill(cq, (owner, state)) };
        Ok(())
    })
}

/// # Safety
///
/// Only ib_core may call this, as `resize_user_cq`.
unsafe extern "C" fn resize<D: Driver>(
    cq: *mut sys::ib_cq,
    entries: c_uint,
    udata: *mut sys::ib_udata,
) -> c_int {
    // SAFETY: ib_core passes a live CQ.
    unsafe { call::<D>("resize_cq", cq) }.run(|| {
        // SAFETY: `udata` is null or belongs to the uverbs command that this thread is running.
        let udata = unsafe { Udata::from_raw(udata) }.ok_or_else(Refusal::bug)?;
        // SAFETY: ib_core passes a live CQ.
        let entries = unsafe { state::<D>(cq) }
            .resize(entries, udata)?
            .try_into()
            .unwrap_or(c_int::MAX);
        // SAFETY: As above. ib_core only reports the field.
        unsafe { (&raw mut (*cq).cqe).write_volatile(entries) };
        Ok(())
    })
}

/// # Safety
///
/// Only ib_core may call this, as `modify_cq`.
unsafe extern "C" fn moderate<D: Driver>(
    cq: *mut sys::ib_cq,
    count: u16,
    microseconds: u16,
) -> c_int {
    // SAFETY: ib_core passes a live CQ.
    unsafe { state::<D>(cq) }.moderate(count, microseconds);
    0
}

/// # Safety
///
/// Only ib_core may call this, as `poll_cq`.
unsafe extern "C" fn poll<D: Driver>(
    cq: *mut sys::ib_cq,
    room: c_int,
    out: *mut sys::ib_wc,
) -> c_int {
    let mut taken: c_int = 0;
    if room > 0 {
        // SAFETY: ib_core passes a live CQ.
        unsafe { state::<D>(cq) }.poll(|entry| {
            // As on a NIC, the completions of a QP that has been reset or destroyed are gone.
            if let Some(raw) = (taken < room).then(|| entry.emit(cq)).flatten() {
                // SAFETY: The consumer passes room for that many.
                unsafe { out.wrapping_offset(taken as isize).write(raw) };
                taken = taken.wrapping_add(1);
            }
            taken < room
        });
    }
    taken
}

/// # Safety
///
/// Only ib_core may call this, as `req_notify_cq`.
unsafe extern "C" fn arm<D: Driver>(cq: *mut sys::ib_cq, flags: sys::ib_cq_notify_flags) -> c_int {
    let has = |flag: sys::ib_cq_notify_flags| flags.0 & flag.0 != 0;
    // SAFETY: ib_core passes a live CQ.
    let pending = unsafe { state::<D>(cq) }.arm(!has(sys::ib_cq_notify_flags::IB_CQ_NEXT_COMP));
    (pending && has(sys::ib_cq_notify_flags::IB_CQ_REPORT_MISSED_EVENTS)).into()
}

/// Stops notifications. ib_core is about to cancel its polling work, which a later notification
/// would queue again.
///
/// # Safety
///
/// Only ib_core may call this, as `pre_destroy_cq`.
unsafe extern "C" fn pre_destroy<D: Driver>(cq: *mut sys::ib_cq) -> c_int {
    // SAFETY: ib_core passes a live CQ.
    unsafe { Slot::<D>::get(cq) }.0.revoke();
    0
}

/// # Safety
///
/// Only ib_core may call this, as `destroy_cq`.
unsafe extern "C" fn destroy<D: Driver>(cq: *mut sys::ib_cq, _: *mut sys::ib_udata) -> c_int {
    // SAFETY: This is the last call on a CQ that `create` filled.
    drop(unsafe { Slot::<D>::take(cq) });
    0
}
