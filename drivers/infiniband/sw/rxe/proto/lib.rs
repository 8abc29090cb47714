// SPDX-License-Identifier: GPL-2.0

//! The RoCEv2 transport, as state machines that do no I/O, allocate nothing and cannot panic.
//!
//! A QP has two halves, a [`Requester`] and a [`Responder`], and each is a [`StateMachine`]. One
//! *run* of a half gives it its packets through [`rx::receive`] and then polls it. They reach
//! memory, queues, the clock and the network only through the traits of [`ops`], so the same code
//! runs in the kernel, the simulator and the fuzzers.
//!
//! Comments name the source of each rule:
//! - *IBTA* is the InfiniBand Architecture Specification, volume 1, with its annexes. A clause
//!   number is given only where the comments of Linux's RDMA drivers confirm it.
//! - *The C driver* is Linux's rxe driver in C, as of Linux 7.3. Each workaround for it names the C
//!   function that makes it necessary.
//! - *A NIC* is a peer that follows the IBTA, as the simulator models one. The driver has not yet
//!   been run against hardware.
//!
//! The *consumer* is the userspace program or kernel module that posts to a QP. *Atomics* are
//! compare-and-swap, fetch-and-add and ATOMIC_WRITE. The glossary in
//! `Documentation/architecture.rst` has the other terms.

#![forbid(unsafe_code)]

pub mod access;
mod congestion;
pub mod counter;
pub mod fault;
mod gap;
pub mod key;
mod machine;
pub mod ops;
pub mod psn;
pub mod qp;
pub mod reason;
mod requester;
mod responder;
pub mod rx;
pub mod time;
pub mod wire;
pub mod wqe;

pub use machine::{
    StateMachine,
    Verdict, //
};
pub use requester::{
    Requester,
    Slot, //
};
pub use responder::{
    ReadInProgress,
    Responder,
    SavedAtomicResult, //
};
