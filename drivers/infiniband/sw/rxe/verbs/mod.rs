// SPDX-License-Identifier: GPL-2.0

//! ib_core's entry points, a file for each kind of object.
//!
//! `rdma_kernel` turns each `ib_device_ops` callback into a method of an `Operations` trait. The
//! implementations here check arguments and limits, and leave the work to the layers below.

mod abi_check;
mod ah;
mod counter;
mod cq;
mod device;
mod direct;
mod inject;
mod mr;
mod mw;
mod pd;
mod port;
mod post_send;
mod qp;
mod srq;
mod why;

use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma_kernel::{
    net::{
        NetDevice,
        Tunnel, //
    },
    rdma::{
        method::Methods,
        Driver, //
    },
};

use crate::{
    device::{
        gid_ownership::GidUpdater,
        CounterSet, //
    },
    mem::LOCAL_DMA_LKEY,
    qp::{
        QpHandle,
        QpTable, //
    },
};

/// The driver, as it is registered with ib_core.
pub(crate) struct Rxe {
    qp_table: Arc<QpTable>,
    /// Receives from UDP port 4791, and passes the packets to `qp_table`.
    tunnel: Arc<Tunnel>,
    gid_updater: Arc<GidUpdater<Self>>,
}

impl Rxe {
    /// May sleep.
    pub(crate) fn new(qp_table: Arc<QpTable>) -> Result<Self> {
        let tunnel = Tunnel::new(roce::wire::UDP_PORT, qp_table.clone())?;
        Ok(Self {
            tunnel: Arc::new(tunnel, GFP_KERNEL)?,
            gid_updater: GidUpdater::new(qp_table.globals.clone())?,
            qp_table,
        })
    }
}

impl Driver for Rxe {
    /// `RDMA_DRIVER_RXE`, as in the C driver, so that rdma-core picks its rxe provider.
    const ID: u32 = 14;
    const ABI_VERSION: u32 = 2;
    const LINK_TYPE: &'static CStr = c"rxe";
    const LOCAL_DMA_LKEY: u32 = LOCAL_DMA_LKEY;

    type Device = device::RxeDevice;
    type Pd = pd::Pd;
    type Ah = ah::Ah;
    type Cq = cq::CqHandle;
    type Srq = srq::Srq;
    type Qp = QpHandle;
    type Mr = mr::Mr;
    type Mw = mw::Mw;
    type CounterSet = CounterSet;

    fn add_methods(table: &mut Methods<Self>) -> Result {
        direct::add(table)?;
        inject::add(table)?;
        table.add::<why::NextFailure>()
    }

    fn new_link(&self, netdev: &NetDevice) -> Result<device::RxeDevice> {
        device::RxeDevice::new(self, netdev)
    }
}
