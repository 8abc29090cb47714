// SPDX-License-Identifier: GPL-2.0

//! Congestion control: how much may be in flight, and how fast it may leave.
//!
//! The IBTA has no congestion window; this one is the driver's own. It limits RC requests, and
//! their ACKs clock it. READ responses and UC and UD messages get no ACKs, so a rate limits them.
//! `Documentation/congestion.rst` explains both.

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
