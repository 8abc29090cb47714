// SPDX-License-Identifier: GPL-2.0

//! Soft-RoCE: an RDMA device that speaks RoCEv2 through any network interface.
//!
//! This crate connects the protocol state machines of the crate `roce` to ib_core, to rdma-core's
//! rxe provider and to the network stack. `Documentation/architecture.rst` explains the design and
//! its terms, and `Documentation/locking.rst` has the locking rules.

#![forbid(unsafe_code)]

// The layers, lowest first. A module imports only from those above it in this list, and
// `make test T=lint/layers` checks that. The blank lines keep rustfmt from sorting them.

mod abi;

mod array;

mod trace;

mod failures;

mod inject;

mod sched;

mod device;

mod net;

mod mem;

mod queue;

mod qp;

mod verbs;

use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma_kernel::{
    compat::rcu_barrier,
    rdma::Registration, //
};

use self::{
    device::Globals,
    qp::QpTable,
    verbs::Rxe, //
};

module! {
    type: RxeModule,
    name: "rdma_rxe",
    description: "Soft-RoCE, in Rust",
    license: "GPL v2",
    alias: ["rdma-link-rxe"],
}

/// When it is dropped, waits until no timer, work item or RCU callback will run the module's code.
struct UnloadBarrier(Arc<QpTable>);

impl Drop for UnloadBarrier {
    fn drop(&mut self) {
        self.0.stop_sweep();
        self.0.globals.workqueues.stop();
        // The registration has waited for the earlier callbacks, but not for those of that work.
        rcu_barrier();
    }
}

/// The fields are dropped in this order: all devices are gone before the barrier waits.
struct RxeModule {
    _registration: Registration<Rxe>,
    _barrier: UnloadBarrier,
}

impl kernel::Module for RxeModule {
    fn init(module: &'static ThisModule) -> Result<Self> {
        let qp_table = QpTable::new(Globals::new()?)?;
        let _barrier = UnloadBarrier(qp_table.clone());
        let _registration = Registration::new(Rxe::new(qp_table)?, module)?;
        Ok(Self {
            _registration,
            _barrier,
        })
    }
}
