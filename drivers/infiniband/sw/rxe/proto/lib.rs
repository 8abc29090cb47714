// SPDX-License-Identifier: GPL-2.0

//! The RoCEv2 transport, as state machines that do no I/O, allocate nothing and cannot panic.
//!
//! A QP is a [`Requester`] and a [`Responder`]. Each takes packets through `handle_packet`, does what
//! is due in `poll`, and names the next time that it must be polled. They reach memory, queues, the
//! clock and the network only through the traits of [`ops`], so the same code runs in the kernel
//! and in the simulator.

#![forbid(unsafe_code)]

pub mod access;
mod congestion;
pub mod fault;
mod gap;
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
