// SPDX-License-Identifier: GPL-2.0

//! Soft-RoCE: an RDMA device that speaks RoCEv2 through any network interface.
//!
//! This crate ties the protocol machines of `roce` to ib_core, rdma-core's rxe provider and the
//! network stack. `Documentation/architecture.rst` is the map, and `locking.rst` has the rules.

#![forbid(unsafe_code)]

mod abi;
mod ah;
mod counter_set;
mod counters;
mod cq;
mod device;
mod engine;
mod fifo;
mod limits;
mod mad;
mod mcast;
mod memory;
mod methods;
mod mr;
mod mw;
mod net;
mod pd;
mod placement;
mod port;
mod qp;
mod receives;
mod region;
mod ring;
mod sends;
mod srq;
mod trace;

use kernel::{
    prelude::*,
    sync::{
        atomic::Atomic,
        rcu,
        Arc, //
    },
    time::hrtimer::HrTimer,
    workqueue::{
        new_work,
        Work, //
    },
};
use rdma_kernel::{
    net::{
        NetDevice,
        Pool,
        Tunnel, //
    },
    rdma::{
        method::Methods,
        Driver,
        Registration, //
    },
    sync::Table,
};

module! {
    type: RxeModule,
    name: "rdma_rxe",
    description: "Soft-RoCE, in Rust",
    license: "GPL v2",
    alias: ["rdma-link-rxe"],
}

/// What all devices share. QP numbers are unique among them, so a packet needs one look-up.
#[pin_data]
struct Shared {
    #[pin]
    qps: Table<Arc<qp::Qp>>,
    next_qpn: Atomic<u32>,
    #[pin]
    sweep: qp::Sweep,
    #[pin]
    sweep_timer: HrTimer<Shared>,
    #[pin]
    sweep_work: Work<Shared, { qp::SWEEP }>,
    pool: Pool,
    #[pin]
    devices: Table<Arc<device::Device>>,
    #[pin]
    engines: engine::Engines,
    /// Updates the devices' GID tables.
    #[pin]
    gid_work: Work<Shared>,
}

struct Rxe {
    shared: Arc<Shared>,
    tunnel: Arc<Tunnel>,
}

impl Driver for Rxe {
    const ID: u32 = 14;
    const ABI_VERSION: u32 = 2;
    const LINK_TYPE: &'static CStr = c"rxe";

    type Device = device::Link;
    type Pd = pd::Pd;
    type Ah = ah::Ah;
    type Cq = cq::Handle;
    type Srq = srq::Srq;
    type Qp = qp::Handle;
    type Mr = mr::Mr;
    type Mw = mw::Mw;
    type CounterSet = counter_set::CounterSet;

    fn add_methods(table: &mut Methods<Self>) -> Result {
        methods::add(table)
    }

    fn new_link(&self, netdev: &NetDevice) -> Result<device::Link> {
        device::Link::new(self, netdev)
    }
}

/// Waits, when it is dropped, until nothing else will run the module's code.
struct Quiescence(Arc<Shared>);

impl Drop for Quiescence {
    fn drop(&mut self) {
        self.0.sweep.stop();
        self.0.engines.stop();
        rcu::rcu_barrier();
    }
}

/// The fields are dropped in this order.
struct RxeModule {
    _registration: Registration<Rxe>,
    _quiescence: Quiescence,
}

impl kernel::Module for RxeModule {
    fn init(module: &'static ThisModule) -> Result<Self> {
        let shared = try_pin_init!(Shared {
            qps <- Table::new(),
            next_qpn: Atomic::new(0),
            sweep <- qp::Sweep::new(),
            sweep_timer <- HrTimer::new(),
            sweep_work <- new_work!("Shared::sweep_work"),
            pool: Pool::new()?,
            devices <- Table::new(),
            engines <- engine::Engines::new(),
            gid_work <- new_work!("Shared::gid_work"),
        });
        let shared = Arc::pin_init(shared, GFP_KERNEL)?;
        let _quiescence = Quiescence(shared.clone());
        let tunnel = Arc::new(
            Tunnel::new(roce::wire::UDP_PORT, shared.clone())?,
            GFP_KERNEL,
        )?;
        let _registration = Registration::new(Rxe { shared, tunnel }, module)?;
        Ok(Self {
            _registration,
            _quiescence,
        })
    }
}
