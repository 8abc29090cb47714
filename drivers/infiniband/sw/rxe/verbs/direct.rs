// SPDX-License-Identifier: GPL-2.0

//! The direct verbs: the driver's own ioctl methods, which librxedv calls. Process context.
//!
//! `include/uapi/rdma/rxedv_user_ioctl.h` defines their numbers and layouts.

use kernel::prelude::*;
use rdma_kernel::{
    cpu::Node,
    rdma::method::{
        Method,
        Methods,
        OnDevice,
        OnPd,
        OnQp, //
    },
};
use zerocopy_derive::Immutable;

use super::{
    device::Link,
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
struct QueryDevice {
    engines: EngineMask,
    fetch_add: u16,
    swap: u16,
    compare_swap: u16,
    reserved: u16,
}

impl Method<Rxe> for QueryDevice {
    type Subject = OnDevice;
    type Request = ();
    type Response = Self;
    const NUMBER: u16 = 0;

    fn call(_: &Link, (): ()) -> Result<Self> {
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
struct QueryPd {
    engines: EngineMask,
    sends: u32,
    receives: u32,
}

impl Method<Rxe> for QueryPd {
    type Subject = OnPd;
    type Request = ();
    type Response = Self;
    const NUMBER: u16 = 0;

    fn call(pd: &Pd, (): ()) -> Result<Self> {
        let preferences = pd.preferences.lock();
        Ok(Self {
            engines: preferences.engines(),
            sends: preferences.sends.bits(),
            receives: preferences.receives.bits(),
        })
    }
}

struct SetEngines;

impl Method<Rxe> for SetEngines {
    type Subject = OnPd;
    type Request = EngineMask;
    type Response = ();
    const NUMBER: u16 = 1;

    fn call(pd: &Pd, engines: EngineMask) -> Result {
        pd.preferences.lock().set_engines(engines)
    }
}

#[derive(FromBytes)]
#[repr(C)]
struct SetPlacement {
    queue: u32,
    flags: u32,
}

impl Method<Rxe> for SetPlacement {
    type Subject = OnPd;
    type Request = Self;
    type Response = ();
    const NUMBER: u16 = 2;

    fn call(pd: &Pd, request: Self) -> Result {
        const SEND: u32 = 0;
        const RECEIVE: u32 = 1;
        let (flags, mut preferences) = (Flags::parse(request.flags)?, pd.preferences.lock());
        match request.queue {
            SEND => preferences.sends = flags,
            RECEIVE => preferences.receives = flags,
            _ => return Err(EINVAL),
        }
        Ok(())
    }
}

#[derive(IntoBytes, Immutable)]
#[repr(C)]
struct QueryQp {
    engine: i32,
    send_flags: u32,
    send_node: i32,
    receive_flags: u32,
    receive_node: i32,
    reserved: u32,
}

impl Method<Rxe> for QueryQp {
    type Subject = OnQp;
    type Request = ();
    type Response = Self;
    const NUMBER: u16 = 0;

    fn call(handle: &QpHandle, (): ()) -> Result<Self> {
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
