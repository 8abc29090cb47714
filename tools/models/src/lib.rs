// SPDX-License-Identifier: GPL-2.0

//! The module's own `RunLock`, `Drainable`, `WrTracker` and `Ring` under loom, which tries the
//! orders in which threads can run and see each other's writes. It fails on a data race, and on a
//! sleep that never ends.
//!
//! This crate takes the place of the kernel's for those files.

#![cfg(test)]

extern crate self as kernel;
extern crate self as rdma_kernel;
extern crate self as rdma_sys;

mod atomic;
mod shared;

mod checks {
    mod drainable;
    mod ring;
    mod run_lock;
    mod work_queue;
}

#[path = "../../../rust/sync"]
mod sync {
    pub mod drainable;
    #[path = "../../tools/standin/src/per_cpu.rs"]
    mod per_cpu;
    pub mod run_lock;
    mod word;

    pub use drainable::{
        Drainable,
        DrainableRef, //
    };
    pub use standin::sync::Arc;

    pub(crate) use crate::atomic;
}

#[path = "../../../rust/rdma"]
#[allow(dead_code, reason = "the parsing of C's requests is left out")]
mod rdma {
    pub mod dma {
        mod guard;

        pub(crate) use guard::DmaAccess;
        pub use guard::DmaGuard;
    }

    pub mod wr {
        pub mod buffers;
        pub mod queue;
    }

    pub use standin::rdma::udata;
}

#[path = "../../../rust/shared_slice.rs"]
#[allow(dead_code, reason = "rings need only a part of it")]
mod shared_slice;

#[path = "../../../drivers/infiniband/sw/rxe"]
#[allow(dead_code, reason = "only a part of the driver is here")]
mod driver {
    pub(crate) mod abi;
    pub(crate) mod queue {
        pub(crate) mod ring;
    }
}

use atomic::{
    rdma_helper_wait_until_clear,
    rdma_helper_wake_waiters, //
};
use driver::abi;
use shared as bindings;
use standin::{
    compat,
    cpu,
    ib_sge,
    prelude,
    refusal,
    refuse,
    require, //
};

/// Runs `check` in every way that takes the CPU from a thread at most `preemptions` times.
fn explore(preemptions: usize, check: fn()) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(preemptions);
    model.check(check);
}

/// Runs `work` on a thread of its own, with its own reference to `shared`.
fn spawn<T: Send + Sync + 'static>(
    shared: &sync::Arc<T>,
    work: impl FnOnce(&sync::Arc<T>) + Send + 'static,
) -> loom::thread::JoinHandle<()> {
    let shared = shared.clone();
    loom::thread::spawn(move || work(&shared))
}

fn join(threads: impl IntoIterator<Item = loom::thread::JoinHandle<()>>) {
    for thread in threads {
        thread.join().expect("it does not panic");
    }
}
