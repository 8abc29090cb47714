// SPDX-License-Identifier: GPL-2.0

//! The driver's workqueues, for what cannot be done inline. Work can be queued in any context.
//!
//! An *engine* is a worker that runs the tasks of QPs. Users meet that word in the direct verbs.

use kernel::{
    cpu::CpuId,
    prelude::*,
    revocable::Revocable,
    time::{
        delay::fsleep,
        Delta, //
    },
    workqueue::RawWorkItem,
};
use rdma_kernel::workqueue::Workqueue;
use roce::time::MILLISECOND;

struct Queues {
    /// The engines for QPs that are not tied to a CPU. The scheduler moves them to a free CPU, even
    /// in the middle of a run, so a program that spins does not keep them waiting. Storage clients
    /// write dirty pages back through engines, so those never wait for memory.
    engines: Workqueue,
    /// One engine on each CPU, for the QPs that are tied to it.
    bound_engines: Workqueue,
    /// CQ notifications. Like an interrupt, they come on their CPU whatever is running there.
    notifications: Workqueue,
    /// Workers that may wait for anything, even for I/O that the engines carry: the ODP workers,
    /// and the one that updates GID tables.
    blocking: Workqueue,
    /// One worker, at normal priority, for all RNR retries. They end only when the peer posts a
    /// receive, so they must leave CPU time for that program if it runs on this machine.
    rnr_retries: Workqueue,
}

/// The worker for RNR retries sleeps for this many times as long as a retry took, and so uses about
/// an eighth of a CPU, however many QPs wait.
const RNR_SLEEP_FACTOR: u64 = 7;
/// A retry that seems to call for a longer sleep was preempted, which is no reason to delay other
/// QPs.
const MAX_RNR_SLEEP: u64 = 4 * MILLISECOND;

/// Sleeps after an RNR retry that took `duration` nanoseconds and did not succeed.
pub(crate) fn throttle_rnr_retries(duration: u64) {
    let sleep = duration.saturating_mul(RNR_SLEEP_FACTOR).min(MAX_RNR_SLEEP);
    fsleep(Delta::from_nanos(sleep.try_into().unwrap_or(0)));
}

#[pin_data]
pub(crate) struct Workqueues {
    #[pin]
    queues: Revocable<Queues>,
}

impl Workqueues {
    pub(crate) fn new() -> impl PinInit<Self, Error> {
        let queues = || {
            Ok::<_, Error>(Queues {
                engines: Workqueue::unbound_highpri(c"rxe")?,
                bound_engines: Workqueue::per_cpu(c"rxe_bound")?,
                notifications: Workqueue::softirq(c"rxe_cq")?,
                blocking: Workqueue::unbound(c"rxe_pager")?,
                rnr_retries: Workqueue::ordered(c"rxe_rnr")?,
            })
        };
        try_pin_init!(Self { queues <- Revocable::new::<Error>(queues()) })
    }

    /// Queues `work` for the engine of `cpu`, or else for any engine.
    #[inline]
    pub(crate) fn queue_on_engine<W: RawWorkItem<ID> + Send + 'static, const ID: u64>(
        &self,
        cpu: Option<CpuId>,
        work: W,
    ) {
        self.queues.try_access_with(|queues| match cpu {
            Some(cpu) => queues.bound_engines.enqueue_on(cpu, work),
            None => queues.engines.enqueue(work),
        });
    }

    /// Queues `work`, which must not sleep, for a softirq on `cpu`, or else on this CPU.
    pub(crate) fn queue_notification<W: RawWorkItem<ID> + Send + 'static, const ID: u64>(
        &self,
        cpu: Option<CpuId>,
        work: W,
    ) {
        self.queues.try_access_with(|queues| match cpu {
            Some(cpu) => queues.notifications.enqueue_on(cpu, work),
            None => queues.notifications.enqueue(work),
        });
    }

    /// Queues `work` for a worker that may wait for anything, such as a page fault or the RTNL.
    pub(crate) fn queue_blocking<W: RawWorkItem<ID> + Send + 'static, const ID: u64>(
        &self,
        work: W,
    ) {
        self.queues
            .try_access_with(|queues| queues.blocking.enqueue(work));
    }

    /// Queues `work` behind the other RNR retries.
    pub(crate) fn queue_rnr_retry<W: RawWorkItem<ID> + Send + 'static, const ID: u64>(
        &self,
        work: W,
    ) {
        self.queues
            .try_access_with(|queues| queues.rnr_retries.enqueue(work));
    }

    /// Finishes the work that is queued, and ignores any more.
    pub(crate) fn stop(&self) {
        self.queues.revoke();
    }
}
