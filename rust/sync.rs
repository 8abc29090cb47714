// SPDX-License-Identifier: GPL-2.0

//! Synchronisation that the packet path can use without spinning or sleeping.

mod drainable;
mod per_cpu;
mod run_lock;
mod table;
mod word;

pub use drainable::{
    DrainGuard,
    Drainable,
    DrainableRef, //
};
pub use run_lock::{
    RunLock,
    RunLockGuard, //
};
pub use table::Table;
