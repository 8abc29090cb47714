// SPDX-License-Identifier: GPL-2.0

//! Sound abstractions of the kernel facilities that a software RDMA driver needs and the `kernel`
//! crate lacks.
//!
//! This crate holds all of the module's hand-written `unsafe`, and knows nothing of rxe. [`rdma`]
//! may use [`net`], never the reverse.
//!
//! As in the `kernel` crate, the types do not check two things: that a function is called in a
//! context that it allows, and that no work item, timer or RCU callback is pending when the module
//! is unloaded.

pub mod cpu;
pub mod crc32;
pub mod killable;
pub mod net;
pub mod random;
pub mod rdma;
pub mod shared;
pub mod shared_slice;
pub mod sync;
pub mod time;
pub mod trace;
pub mod workqueue;

/// The C declarations, for this crate's macros and for assertions about layouts. Its functions are
/// all `unsafe`, so a driver cannot call them.
#[doc(hidden)]
pub use rdma_sys as bindings;
