// SPDX-License-Identifier: GPL-2.0

//! A QP's line in `rdma -dd resource show qp`. Process context, under the lock of its attributes.

use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma_kernel::rdma::details::Details;
use roce::qp::Transport;

use super::Qp;
use crate::placement::Site;

pub(super) fn describe(qp: &Arc<Qp>, details: &mut Details) -> Result {
    if let Some(cause) = qp.cause.name() {
        details.text(c"error", cause)?;
    }
    if qp.transport == Transport::Rc {
        Qp::pause(qp, |requester, _| {
            let machine = &requester.machine;
            details.number(c"unacked_psn", machine.expected().psn().get())?;
            details.number(c"window", machine.congestion_window())?;
            details.number(c"rtt_ns", machine.round_trip())
        })
        .transpose()?;
    }
    if let Some(engine) = qp.placement.engine {
        details.number(c"engine", engine.as_u32())?;
    }
    if qp.user {
        site(details, (c"sq_placement", c"sq_node"), &qp.placement.sends)?;
    }
    if qp.user && !qp.receives.is_shared() {
        site(
            details,
            (c"rq_placement", c"rq_node"),
            &qp.placement.receives,
        )?;
    }
    Ok(())
}

fn site(details: &mut Details, (flags, node): (&CStr, &CStr), site: &Site) -> Result {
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
    details.text(flags, NAMES.get(site.flags.bits() as usize).ok_or(EINVAL)?)?;
    site.node
        .map_or(Ok(()), |own| details.number(node, own.get().unsigned_abs()))
}
