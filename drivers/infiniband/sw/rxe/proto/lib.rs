// SPDX-License-Identifier: GPL-2.0

//! The RoCEv2 transport, as state machines that do no I/O, allocate nothing and cannot panic.
//!
//! A QP has two halves, a [`Requester`] and a [`Responder`]. Each takes packets through
//! `handle_packet`, does what is due in `poll`, and returns the time at which it must be polled
//! again. They reach memory, queues, the clock and the network only through the traits of [`ops`],
//! so the same code runs in the kernel and in the simulator.
//!
//! Comments name the source of each rule:
//! - *IBTA* is the InfiniBand Architecture Specification, volume 1, with its annexes. A clause
//!   number is given only where the comments of Linux's RDMA drivers confirm it.
//! - *The C driver* is Linux's rxe driver in C, as a peer.
//! - *The owner* of a QP is the userspace program or kernel consumer that posts to it.

#![forbid(unsafe_code)]

pub mod access;
mod congestion;
pub mod counter;
pub mod fault;
mod gap;
pub mod key;
pub mod ops;
pub mod psn;
pub mod qp;
mod requester;
mod responder;
pub mod time;
pub mod wire;
pub mod wqe;

pub use requester::{
    Requester,
    Slot, //
};
pub use responder::{
    Replying,
    Responder,
    ResponderResource, //
};
