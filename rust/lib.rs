// SPDX-License-Identifier: GPL-2.0

//! Safe interfaces to the kernel facilities that a software RDMA driver needs and the `kernel`
//! crate lacks.
//!
//! This crate holds all of the module's hand-written `unsafe`. Its code knows nothing of rxe,
//! though [`bindings`] also covers the driver's own C headers. [`rdma`] may use [`net`], never the
//! reverse.
//!
//! # What the types do not check
//!
//! Memory safety rests on the driver in these points:
//!
//! - As in the `kernel` crate, it must call each function in a context that the function allows,
//!   and leave no work item or timer pending when the module is unloaded. It must also wait for the
//!   RCU callbacks of any [`sync::Table`] that it changes after dropping its
//!   [`rdma::Registration`].
//! - As a NIC does, it must check the key, the access rights and the address of each access to a
//!   kernel consumer's MR, and honour the invalidation of a key. A DMA MR covers all of the direct
//!   map, and a fast-registration MR outlives its pages. See [`rdma::dma::KernelMemory::slice`].
//! - It must report truthfully in a completion what it has done. Only the request, its queue and
//!   the upper bound of the length are checked.
//!
//! It must also write every byte of a datagram in [`net::Batch::push`]. Otherwise it sends data of
//! an earlier packet, which is a disclosure but not undefined behaviour.

// Kconfig excludes it through `INFINIBAND_VIRT_DMA`, but a build outside the tree does not read it.
#[cfg(CONFIG_HIGHMEM)]
compile_error!("every page must have a kernel address, so CONFIG_HIGHMEM is not supported");

pub mod compat;
pub mod cpu;
pub mod crc32;
pub mod killable;
pub mod net;
pub mod process;
pub mod random;
pub mod rdma;
pub mod refusal;
pub mod shared;
pub mod shared_slice;
pub mod simd;
pub mod sync;
pub mod time;
pub mod trace;
pub mod workqueue;

/// The C declarations, for this crate's macros and for assertions about layouts. Its `extern`
/// functions are all `unsafe`, so a driver cannot call them.
#[doc(hidden)]
pub use rdma_sys as bindings;
