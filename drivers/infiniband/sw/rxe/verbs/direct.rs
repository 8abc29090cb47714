// SPDX-License-Identifier: GPL-2.0

//! The direct verbs: the ioctl methods for engines and placement. Process context.
//!
//! `include/uapi/rdma/rxedv_user_ioctl.h` defines their numbers and layouts.

use kernel::prelude::*;
use rdma_kernel::{
    cpu::Node,
    rdma::method::{
        Caller,
        Method,
        Methods,
        OnDevice,
        OnPd,
        OnQp, //
    },
    refusal::Refusal,
    refuse,
};
use zerocopy_derive::Immutable;

use super::{
    device::RxeDevice,
    pd::Pd,
    Rxe, //
};
use crate::{
    qp::QpHandle,
    sched::affinity::{
        EngineMask,
        Flags, //
    },
};

pub(super) fn add(methods: &mut Methods<Rxe>) -> Result {
    methods.add::<QueryDevice>()?;
    methods.add::<QueryPd>()?;
    methods.add::<SetEngines>()?;
    methods.add::<SetPlacement>()?;
    methods.add::<QueryQp>()
}

#[derive(IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct QueryDevice {
    pub(super) engines: EngineMask,
    pub(super) fetch_add: u16,
    pub(super) swap: u16,
    pub(super) compare_swap: u16,
    reserved: u16,
}

impl Method<Rxe> for QueryDevice {
    type Object = OnDevice;
    type Request = ();
    type Response = Self;
    const NUMBER: u16 = 0;
    const NAME: &'static str = "rxedv_query_device";

    fn call(_: &RxeDevice, (): (), _: &Caller) -> Result<Self, Refusal> {
        /// `IBV_PCI_ATOMIC_OPERATION_8_BYTE_SIZE_SUP`
        const EIGHT_BYTES: u16 = 1 << 1;
        Ok(Self {
            engines: EngineMask::online(),
            fetch_add: EIGHT_BYTES,
            // RoCE has no opcode for it.
            swap: 0,
            compare_swap: EIGHT_BYTES,
            reserved: 0,
        })
    }
}

#[derive(IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct QueryPd {
    pub(super) engines: EngineMask,
    pub(super) sends: u32,
    pub(super) receives: u32,
}

impl Method<Rxe> for QueryPd {
    type Object = OnPd;
    type Request = ();
    type Response = Self;
    const NUMBER: u16 = 0;
    const NAME: &'static str = "rxedv_query_pd";

    fn call(pd: &Pd, (): (), _: &Caller) -> Result<Self, Refusal> {
        let preferences = pd.preferences.lock();
        Ok(Self {
            engines: preferences.engines(),
            sends: preferences.sends.bits(),
            receives: preferences.receives.bits(),
        })
    }
}

pub(super) struct SetEngines;

impl Method<Rxe> for SetEngines {
    type Object = OnPd;
    type Request = EngineMask;
    type Response = ();
    const NUMBER: u16 = 1;
    const NAME: &'static str = "rxedv_pd_set_engine_mask";

    fn call(pd: &Pd, engines: EngineMask, _: &Caller) -> Result<(), Refusal> {
        pd.preferences.lock().set_engines(engines)
    }
}

#[derive(FromBytes)]
#[repr(C)]
pub(super) struct SetPlacement {
    pub(super) queue: u32,
    pub(super) flags: u32,
}

impl SetPlacement {
    /// The values of `queue`.
    pub(super) const SEND: u32 = 0;
    pub(super) const RECEIVE: u32 = 1;
}

impl Method<Rxe> for SetPlacement {
    type Object = OnPd;
    type Request = Self;
    type Response = ();
    const NUMBER: u16 = 2;
    const NAME: &'static str = "rxedv_pd_set_placement";

    fn call(pd: &Pd, request: Self, _: &Caller) -> Result<(), Refusal> {
        let (flags, mut preferences) = (Flags::parse(request.flags)?, pd.preferences.lock());
        match request.queue {
            Self::SEND => preferences.sends = flags,
            Self::RECEIVE => preferences.receives = flags,
            queue => {
                return Err(refuse!(
                    EINVAL,
                    "placement",
                    "there is no queue {queue}",
                    queue
                ))
            }
        }
        Ok(())
    }
}

#[derive(IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct QueryQp {
    pub(super) engine: i32,
    pub(super) send_flags: u32,
    pub(super) send_node: i32,
    pub(super) receive_flags: u32,
    pub(super) receive_node: i32,
    reserved: u32,
}

impl Method<Rxe> for QueryQp {
    type Object = OnQp;
    type Request = ();
    type Response = Self;
    const NUMBER: u16 = 0;
    const NAME: &'static str = "rxedv_query_qp";

    fn call(handle: &QpHandle, (): (), _: &Caller) -> Result<Self, Refusal> {
        let placement = &handle.qp.placement;
        Ok(Self {
            engine: placement.engine.map_or(-1, Into::into),
            send_flags: placement.sends.flags.bits(),
            send_node: placement.sends.node.map_or(-1, Node::get),
            receive_flags: placement.receives.flags.bits(),
            receive_node: placement.receives.node.map_or(-1, Node::get),
            reserved: 0,
        })
    }
}
