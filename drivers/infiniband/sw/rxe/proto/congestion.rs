// SPDX-License-Identifier: GPL-2.0

//! How much may be in flight, and how fast it may leave.
//!
//! RC requests are governed by a window, which their acknowledgements clock. READ responses and
//! unreliable messages have none, so a rate governs them. `Documentation/congestion.rst` explains.

mod cubic;
mod ecn;
mod pacer;
mod rtt;

pub(crate) use cubic::{
    Checkpoint,
    Cubic, //
};
pub(crate) use ecn::{
    Alpha, //
    Notifier,
    Rate,
};
pub(crate) use pacer::Pacer;
pub(crate) use rtt::Rtt;
