// SPDX-License-Identifier: GPL-2.0

//! A QP's work items, which run its tasks on the driver's workers. Any context may queue them.

use kernel::{
    sync::Arc,
    workqueue::{
        impl_has_work,
        WorkItem, //
    },
};
use rdma_kernel::{
    time,
    workqueue, //
};
use roce::{
    time::Time,
    wire::Half, //
};

use super::Qp;
use crate::sched::{
    self,
    Context, //
};

/// The identifiers by which the `kernel` crate tells the work items of a QP apart.
pub(super) const REQUESTER: u64 = 0;
pub(super) const RESPONDER: u64 = 1;
pub(super) const ODP: u64 = 2;
pub(super) const RNR_RETRY: u64 = 3;
pub(super) const CATCH_UP: u64 = 4;

impl Qp {
    /// Has an engine run the task of `half`.
    #[inline]
    pub(super) fn schedule(this: &Arc<Self>, half: Half) {
        let (queues, engine) = (&this.device.globals.workqueues, this.placement.engine);
        match half {
            Half::Requester => queues.queue_on_engine::<_, REQUESTER>(engine, this.clone()),
            Half::Responder => queues.queue_on_engine::<_, RESPONDER>(engine, this.clone()),
        }
    }

    /// Has the requester retry after an RNR NAK, on the worker that is throttled for that.
    pub(super) fn schedule_rnr_retry(this: &Arc<Self>) {
        let queues = &this.device.globals.workqueues;
        match this.placement.engine {
            // Its owner has said which CPU is to do all of this QP's work.
            Some(_) => Self::schedule(this, Half::Requester),
            None => queues.queue_rnr_retry::<_, RNR_RETRY>(this.clone()),
        }
    }

    /// Has the ODP worker run both tasks.
    pub(super) fn schedule_odp(this: &Arc<Self>) {
        let queues = &this.device.globals.workqueues;
        queues.queue_blocking::<_, ODP>(this.clone());
    }

    /// Has the task of `half` run where [`Context::may_drain_key`] allows it to sleep.
    pub(super) fn schedule_sleepable(this: &Arc<Self>, half: Half) {
        match this.user {
            true => Self::schedule_odp(this),
            false => Self::schedule(this, half),
        }
    }

    /// Has both tasks process the packets that have arrived by now, and waits for that. May sleep.
    pub(super) fn catch_up(this: &Arc<Self>) {
        if this.user {
            Self::catch_up_in(this, Context::Syscall);
        } else if this.requester.is_behind(this) || this.responder.is_behind(this) {
            // A run calls the consumer's handlers, which ib_core forbids within its verb.
            let queues = &this.device.globals.workqueues;
            queues.queue_on_engine::<_, CATCH_UP>(this.placement.engine, this.clone());
            workqueue::flush(&this.catch_up_work);
        }
    }

    fn catch_up_in(this: &Arc<Self>, context: Context) {
        // The requester goes first, since the responder may be waiting for it.
        this.requester.catch_up(this, context);
        this.responder.catch_up(this, context);
    }
}

impl_has_work! {
    impl HasWork<Self, REQUESTER> for Qp { self.requester_work }
    impl HasWork<Self, RESPONDER> for Qp { self.responder_work }
    impl HasWork<Self, ODP> for Qp { self.odp_work }
    impl HasWork<Self, RNR_RETRY> for Qp { self.rnr_work }
    impl HasWork<Self, CATCH_UP> for Qp { self.catch_up_work }
}

impl WorkItem<REQUESTER> for Qp {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        this.requester.run(&this, Context::Engine);
    }
}

impl WorkItem<RESPONDER> for Qp {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        this.responder.run(&this, Context::Engine);
    }
}

impl WorkItem<ODP> for Qp {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        this.responder.run_with_page_faults(&this);
        this.requester.run_with_page_faults(&this);
    }
}

impl WorkItem<RNR_RETRY> for Qp {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        let began = Time(time::now());
        this.requester.run(&this, Context::Engine);
        let again = this.requester.awaits_rnr_retry(&this);
        drop(this);
        if again {
            sched::throttle_rnr_retries(Time(time::now()).since(began));
        }
    }
}

impl WorkItem<CATCH_UP> for Qp {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        Self::catch_up_in(&this, Context::Engine);
    }
}
