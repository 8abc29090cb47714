// SPDX-License-Identifier: GPL-2.0

//! As much of the crates `kernel`, `rdma_sys` and `rdma_kernel` as the driver's queues need on the
//! host. All code that interprets bytes from userspace is the module's own source, not a stand-in.

extern crate self as kernel;
extern crate self as rdma_sys;

pub mod prelude;
pub mod rdma;
#[path = "../../../rust/refusal.rs"]
pub mod refusal;
pub mod shared;
#[path = "../../../rust/shared_slice.rs"]
#[allow(dead_code, reason = "the queues need only a part of it")]
pub mod shared_slice;
pub mod sync;

/// With one thread, nobody could end the wait.
///
/// # Safety
///
/// There is no requirement.
pub unsafe fn rdma_helper_wait_until_clear(_: *mut i32, _: i32) {
    panic!("a wait would never end");
}

/// # Safety
///
/// There is no requirement.
pub unsafe fn rdma_helper_wake_waiters(_: *mut i32) {}

pub mod alloc {
    #[derive(Debug)]
    pub struct AllocError;
}

pub mod bindings {
    pub use crate::shared::memcpy;
}

pub mod compat {
    pub use crate::{
        new_spinlock_irq,
        sync::SpinLockIrq, //
    };

    /// With one thread, there is nothing to order.
    pub fn smp_wmb() {}
}

pub mod cpu {
    #[derive(Clone, Copy)]
    pub enum Node {}
}

#[allow(non_camel_case_types, reason = "the name in C")]
#[repr(C)]
pub struct ib_sge {
    pub addr: u64,
    pub length: u32,
    pub lkey: u32,
}
