// SPDX-License-Identifier: GPL-2.0

//! Failing the QPs of kernel consumers when their device's interface is unregistered. May sleep.
//!
//! ib_core then tells each consumer to leave the device. One whose connection still looks alive
//! first sends its peer a shutdown command, and waits for an answer that cannot come. NVMe waits
//! for 90 s, during which the interface cannot be freed.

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
use roce::{
    qp::Transport,
    reason::Reason, //
};

use super::{
    DeviceQps,
    Qp, //
};
use crate::failures::What;

/// Consumers get up to a second to poll their flushed WQEs, which is how they notice the failure.
const CHECKS: u32 = 100;
const CHECK_INTERVAL: Delta = Delta::from_millis(10);

impl DeviceQps {
    fn kernel_rc_qps<'a>(&'a self, rcu: &'a rcu::Guard) -> impl Iterator<Item = &'a Arc<Qp>> {
        self.table.qps.values(rcu).filter(|qp| {
            !qp.user && qp.transport == Transport::Rc && Arc::ptr_eq(&qp.device, &self.device)
        })
    }

    /// Moves those QPs to the error state, and waits a little for their consumers to notice.
    pub(crate) fn fail_kernel_qps(&self) {
        let mut unnoticed = false;
        for qp in self.kernel_rc_qps(&rcu::read_lock()) {
            if Qp::enter_error(qp, State::Error) {
                qp.record(What::Other("the QP has failed", Reason::InterfaceGone));
                qp.ib_qp.raise(Event::Fatal);
                unnoticed = true;
            }
        }
        for _ in 0..CHECKS {
            if !unnoticed {
                break;
            }
            fsleep(CHECK_INTERVAL);
            unnoticed = self
                .kernel_rc_qps(&rcu::read_lock())
                .any(|qp| !(qp.rq.is_srq() || qp.rq.is_empty()) || !qp.receive_cq.is_empty());
        }
    }
}
