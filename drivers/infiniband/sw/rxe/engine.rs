// SPDX-License-Identifier: GPL-2.0

//! The workers that do what cannot be done inline. Queueing works in any context.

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
    /// The engines of QPs that were given none. The scheduler takes them to a free CPU, even in the
    /// middle of a run, so a program that spins does not keep them waiting. Storage writes back
    /// through engines, so they never wait for memory.
    unbound: Workqueue,
    /// One engine on each CPU, for the QPs that were given one.
    bound: Workqueue,
    /// CQ notifications, which come on a certain CPU whatever runs there, as an interrupt does.
    notifications: Workqueue,
    /// Workers that may wait for a page fault, and so for I/O that the engines carry.
    pagers: Workqueue,
    /// One worker, at a process's priority, for all RNR retries. What ends those is a process that
    /// posts a receive, so they must leave it the CPU.
    retries: Workqueue,
}

/// The worker for RNR retries sleeps for this many times as long as a retry took, and so uses at
/// most an eighth of a CPU, however slow that is and however many QPs wait.
const REST_FACTOR: u64 = 7;
/// A longer run was preempted, which is no reason to hold up other QPs.
const MAX_REST: u64 = 4 * MILLISECOND;

/// Pays for an RNR retry that took `duration` and has not succeeded. Sleeps.
pub(crate) fn rest_after_retry(duration: u64) {
    let rest = duration.saturating_mul(REST_FACTOR).min(MAX_REST);
    fsleep(Delta::from_nanos(rest.try_into().unwrap_or(0)));
}

#[pin_data]
pub(crate) struct Engines {
    #[pin]
    queues: Revocable<Queues>,
}

impl Engines {
    pub(crate) fn new() -> impl PinInit<Self, Error> {
        let queues = || {
            Ok::<_, Error>(Queues {
                unbound: Workqueue::any_cpu(c"rxe")?,
                bound: Workqueue::per_cpu(c"rxe_bound")?,
                notifications: Workqueue::softirq(c"rxe_cq")?,
                pagers: Workqueue::unbound(c"rxe_pager")?,
                retries: Workqueue::single(c"rxe_rnr")?,
            })
        };
        try_pin_init!(Self { queues <- Revocable::new::<Error>(queues()) })
    }

    /// Has `work` run on `cpu`, or else on any.
    #[inline]
    pub(crate) fn run<W: RawWorkItem<ID> + Send + 'static, const ID: u64>(
        &self,
        cpu: Option<CpuId>,
        work: W,
    ) {
        self.queues.try_access_with(|queues| match cpu {
            Some(cpu) => queues.bound.enqueue_on(cpu, work),
            None => queues.unbound.enqueue(work),
        });
    }

    /// Has `work`, which must not sleep, run in a softirq on `cpu`, or else on this one.
    pub(crate) fn notify<W: RawWorkItem<ID> + Send + 'static, const ID: u64>(
        &self,
        cpu: Option<CpuId>,
        work: W,
    ) {
        self.queues.try_access_with(|queues| match cpu {
            Some(cpu) => queues.notifications.enqueue_on(cpu, work),
            None => queues.notifications.enqueue(work),
        });
    }

    /// Has `work` run where it may wait for anything.
    pub(crate) fn page<W: RawWorkItem<ID> + Send + 'static, const ID: u64>(&self, work: W) {
        self.queues
            .try_access_with(|queues| queues.pagers.enqueue(work));
    }

    /// Has `work` run behind the other RNR retries.
    pub(crate) fn retry<W: RawWorkItem<ID> + Send + 'static, const ID: u64>(&self, work: W) {
        self.queues
            .try_access_with(|queues| queues.retries.enqueue(work));
    }

    /// Finishes the work that is queued, and ignores any more.
    pub(crate) fn stop(&self) {
        self.queues.revoke();
    }
}
