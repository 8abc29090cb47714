// SPDX-License-Identifier: GPL-2.0

//! The driver's fields in a QP's line of `rdma -dd resource show qp`. Process context.

use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma_kernel::rdma::driver_attrs::DriverAttrs;
use roce::qp::Transport;

use super::{
    Qp,
    QpHandle, //
};
use crate::sched::affinity::RingPlacement;

impl QpHandle {
    pub(crate) fn fill_details(&self, details: &mut DriverAttrs) -> Result {
        let _attributes = self.attributes.lock();
        describe(&self.qp, details)
    }
}

fn describe(qp: &Arc<Qp>, details: &mut DriverAttrs) -> Result {
    if let Some(cause) = qp.cause.name() {
        details.text(c"error", cause)?;
    }
    if qp.transport == Transport::Rc {
        Qp::with_tasks_locked(qp, |requester, _| {
            let machine = &requester.machine;
            details.number(c"unacked_psn", machine.unacked_psn().get())?;
            details.number(c"window", machine.congestion_window())?;
            details.number(c"rtt_ns", machine.round_trip())
        })
        .transpose()?;
    }
    if let Some(engine) = qp.placement.engine {
        details.number(c"engine", engine.as_u32())?;
    }
    if qp.user {
        ring_placement(details, (c"sq_placement", c"sq_node"), &qp.placement.sends)?;
    }
    if qp.user && !qp.rq.is_srq() {
        ring_placement(
            details,
            (c"rq_placement", c"rq_node"),
            &qp.placement.receives,
        )?;
    }
    Ok(())
}

fn ring_placement(
    details: &mut DriverAttrs,
    (flags, node): (&CStr, &CStr),
    ring_placement: &RingPlacement,
) -> Result {
    /// By the value of the flags.
    const NAMES: [&CStr; 8] = [
        c"none",
        c"enable",
        c"express",
        c"enable,express",
        c"require",
        c"enable,require",
        c"express,require",
        c"enable,express,require",
    ];
    details.text(
        flags,
        NAMES
            .get(ring_placement.flags.bits() as usize)
            .ok_or(EINVAL)?,
    )?;
    ring_placement
        .node
        .map_or(Ok(()), |own| details.number(node, own.get().unsigned_abs()))
}
