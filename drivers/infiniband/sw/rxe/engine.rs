// SPDX-License-Identifier: GPL-2.0

//! The workers that do what cannot be done inline. Queueing works in any context.

use kernel::{
    cpu::CpuId,
    prelude::*,
    revocable::Revocable,
    workqueue::RawWorkItem, //
};
use rdma_kernel::workqueue::Workqueue;

struct Queues {
    /// One worker for each CPU. Storage writes back through these, so they never wait for memory.
    engines: Workqueue,
    /// Workers that may wait for a page fault, and so for I/O that the engines carry.
    pagers: Workqueue,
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
                engines: Workqueue::per_cpu(c"rxe")?,
                pagers: Workqueue::unbound(c"rxe_pager")?,
            })
        };
        try_pin_init!(Self { queues <- Revocable::new::<Error>(queues()) })
    }

    /// Has `work` run on `cpu`, or else on this one.
    #[inline]
    pub(crate) fn run<W: RawWorkItem<ID> + Send + 'static, const ID: u64>(
        &self,
        cpu: Option<CpuId>,
        work: W,
    ) {
        self.queues.try_access_with(|queues| match cpu {
            Some(cpu) => queues.engines.enqueue_on(cpu, work),
            None => queues.engines.enqueue(work),
        });
    }

    /// Has `work` run where it may wait for anything.
    pub(crate) fn page<W: RawWorkItem<ID> + Send + 'static, const ID: u64>(&self, work: W) {
        self.queues
            .try_access_with(|queues| queues.pagers.enqueue(work));
    }

    /// Finishes the work that is queued, and ignores any more.
    pub(crate) fn stop(&self) {
        self.queues.revoke();
    }
}
