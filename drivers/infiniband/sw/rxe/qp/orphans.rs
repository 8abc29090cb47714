// SPDX-License-Identifier: GPL-2.0

//! The kernel's connections on a device whose interface is being unregistered. Process context.
//!
//! A consumer that is told to leave while its connection looks alive says goodbye to its peer,
//! and waits for the answer: NVMe for 90 s, during which the interface cannot be freed.

use kernel::{
    sync::{
        rcu,
        Arc, //
    },
    time::{
        delay::fsleep,
        Delta, //
    },
};
use rdma_kernel::rdma::qp::{
    Event,
    State, //
};
use roce::qp::Transport;

use super::Qp;
use crate::device::Device;

/// The consumers get so many pauses to notice.
const PAUSES: u32 = 100;
const PAUSE: Delta = Delta::from_millis(10);

fn connections<'a>(
    device: &'a Arc<Device>,
    rcu: &'a rcu::Guard,
) -> impl Iterator<Item = &'a Arc<Qp>> {
    let all = device.shared.qps.values(rcu);
    all.filter(|qp| !qp.user && qp.transport == Transport::Rc && Arc::ptr_eq(&qp.device, device))
}

impl Qp {
    /// Stops those of `device`, and waits a little for their consumers to poll what that flushes.
    pub(crate) fn stop_orphans(device: &Arc<Device>) {
        let mut unnoticed = false;
        for qp in connections(device, &rcu::read_lock()) {
            if Self::stop(qp, State::Error) {
                qp.events.raise(Event::Fatal);
                unnoticed = true;
            }
        }
        for _ in 0..PAUSES {
            if !unnoticed {
                break;
            }
            fsleep(PAUSE);
            unnoticed = connections(device, &rcu::read_lock()).any(|qp| {
                !(qp.receives.is_shared() || qp.receives.is_empty()) || !qp.receive_cq.is_empty()
            });
        }
    }
}
