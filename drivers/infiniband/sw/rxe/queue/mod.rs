// SPDX-License-Identifier: GPL-2.0

//! The work queues and the completion queue.
//!
//! Each has two forms. Userspace maps a [`ring`], and reads or writes its entries without a system
//! call. A kernel consumer calls verbs, which use a [`fifo`] that only the driver can reach.

pub(crate) mod coalescer;
pub(crate) mod cq;
mod fifo;
pub(crate) mod ring;
pub(crate) mod rq;
pub(crate) mod sq;
