// SPDX-License-Identifier: GPL-2.0

//! Congestion control: how much may be in flight, and how fast it may leave.
//!
//! The IBTA has no congestion window; this one is the driver's own. It limits RC requests, and
//! their ACKs clock it. READ responses and UC messages get no ACKs, so a rate limits them, which
//! CNPs lower. A UD QP sends no CNPs. `Documentation/congestion.rst` explains all this.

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
    NotificationPoint,
    Rate,
};
pub(crate) use pacer::Pacer;
pub(crate) use rtt::Rtt;
