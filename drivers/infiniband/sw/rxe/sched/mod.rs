// SPDX-License-Identifier: GPL-2.0

//! Where the driver's work runs: the execution contexts, the workqueues, and a QP's CPU.

pub(crate) mod affinity;
mod context;
mod workqueues;

pub(crate) use self::{
    context::Context,
    workqueues::{
        throttle_rnr_retries,
        Workqueues, //
    },
};
