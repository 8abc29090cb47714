// SPDX-License-Identifier: GPL-2.0

//! The task that runs one half of a QP: inline where that is allowed, and otherwise on an engine.
//!
//! Whoever has work for a task tries to take its run lock, and runs the task on the spot. If the
//! lock is held, the attempt sets the lock's rerun flag, and the holder runs the task again. So
//! nobody on the data path ever waits, and no work is missed.

use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma_kernel::{
    net::{
        Datagrams,
        TxQueueLimit, //
    },
    sync::{
        RunLock,
        RunLockGuard, //
    },
};
use roce::{
    counter::Counter,
    wire::{
        Half,
        IpIdTracker, //
    },
    StateMachine,
};

use super::{
    backlog::Backlog,
    explain::Throttle,
    ooo_queue::OooQueue,
    requester::Requesting,
    responder::Responding,
    rx_queue::RxQueue,
    task_context::{
        Role,
        TaskContext, //
    },
    timer::{
        QpTimer,
        Waker, //
    },
    Qp,
};
use crate::{
    net::{
        path::Path,
        tx::TxState,
        SeedCache, //
    },
    sched::Context,
};

/// After so many page faults for one half, the ODP worker turns to the other half and other QPs.
const MAX_FAULTS: u32 = 16;

/// What a task keeps between runs. Its run lock protects all of it.
pub(super) struct TaskState<R: Role> {
    pub(super) machine: R::Machine,
    pub(super) queue: R::Queue,
    /// The path to the peer of a connected QP.
    pub(super) path: Option<Path>,
    pub(super) tx: TxState<Waker>,
    pub(super) backlog: Backlog,
    pub(super) ooo_queue: OooQueue,
    /// For checking the ICRCs of the packets that arrive.
    pub(super) seeds: SeedCache,
    pub(super) ip_ids: IpIdTracker,
    pub(super) timer: QpTimer,
    pub(super) throttle: Throttle,
    /// Whether the task is suspended until the ODP worker has faulted a page in for it.
    pub(super) awaits_page: bool,
}

impl<R: Role> TaskState<R> {
    /// May sleep.
    pub(super) fn new(
        qp: &Arc<Qp>,
        machine: R::Machine,
        queue: R::Queue,
        tx_limit: Arc<TxQueueLimit>,
    ) -> Result<KBox<Self>> {
        let state = Self {
            machine,
            queue,
            path: None,
            tx: TxState::new(tx_limit, Waker(qp.clone(), R::HALF))?,
            backlog: Backlog::default(),
            ooo_queue: OooQueue::new(qp.device.clone()),
            seeds: SeedCache::default(),
            ip_ids: IpIdTracker::default(),
            timer: QpTimer::new(Waker(qp.clone(), R::HALF))?,
            throttle: Throttle::default(),
            awaits_page: false,
        };
        Ok(KBox::new(state, GFP_KERNEL_ACCOUNT)?)
    }

    /// Frees all packets that wait for `task`, whose state this is.
    pub(super) fn discard_packets(&mut self, task: &Task<R>) {
        drop(task.rx_queue.take());
        self.backlog = Backlog::default();
        self.ooo_queue.clear();
        self.awaits_page = false;
    }
}

type Guard<'a, R> = RunLockGuard<'a, Option<KBox<TaskState<R>>>>;

#[pin_data]
pub(super) struct Task<R: Role> {
    /// `None` while the QP is being created, and again once it is destroyed. The state refers to
    /// the QP, so the QP is freed only after that.
    state: RunLock<Option<KBox<TaskState<R>>>>,
    #[pin]
    pub(super) rx_queue: RxQueue,
}

impl<R: Role> Task<R> {
    pub(super) fn new() -> impl PinInit<Self> {
        pin_init!(Self { state: RunLock::new(None), rx_queue <- RxQueue::new() })
    }

    /// Lets the task run. May sleep.
    pub(super) fn open(&self, state: KBox<TaskState<R>>) {
        *self.state.lock() = Some(state);
        self.rx_queue.set_open(true);
    }

    /// Waits for a run that is under way, and allows no more.
    pub(super) fn close(&self) {
        self.rx_queue.set_open(false);
        drop(self.rx_queue.take());
        let state = self.state.lock().take();
        drop(state);
    }

    /// Runs the task, unless it is running, until it has nothing to do or has spent the budget of
    /// `context`.
    #[inline]
    pub(super) fn run(&self, qp: &Arc<Qp>, context: Context) {
        self.run_with_budget(qp, context, context.budget());
    }

    pub(super) fn run_with_budget(&self, qp: &Arc<Qp>, context: Context, mut budget: usize) {
        while budget != 0 {
            let Some(left) = self.state.try_lock().and_then(|guard| {
                Self::run_and_unlock(guard, budget, |state| {
                    TaskContext::run(qp, self, state, context, budget)
                })
            }) else {
                return;
            };
            budget = left;
        }
        if R::HALF == Half::Requester {
            qp.count(Counter::DeferredToEngine, 1);
        }
        Qp::schedule(qp, R::HALF);
    }

    /// Gives the task `datagrams`, and runs it in `context` or else on an engine.
    #[inline]
    pub(super) fn receive(&self, qp: &Arc<Qp>, datagrams: Datagrams, context: Option<Context>) {
        // Completions on two CQs have no order, so with two the halves stay independent.
        let note_arrival = || {
            if R::HALF == Half::Requester && Arc::ptr_eq(&qp.send_cq, &qp.receive_cq) {
                qp.shared.rx_order.note_arrival();
            }
        };
        let may_run = context.is_some_and(|context| context.budget() != 0);
        let mut guard = may_run.then(|| self.state.try_lock()).flatten();
        match guard.as_mut().and_then(|guard| guard.as_deref_mut()) {
            // Nothing waits that it could overtake, so it need not pass through the RX queue.
            Some(state) if !self.has_packets(state) => {
                note_arrival();
                let rx_order = &qp.shared.rx_order;
                state
                    .backlog
                    .refill(|| rx_order.take(R::HALF, &self.rx_queue));
                state.backlog.push_front(datagrams);
            }
            _ => match self.rx_queue.push(datagrams) {
                Ok(()) => note_arrival(),
                Err(datagrams) => qp.count(Counter::DropBacklog, datagrams.count().into()),
            },
        }
        let Some(context) = context else {
            return Qp::schedule(qp, R::HALF);
        };
        let budget = context.budget();
        let run = |state: &mut _| TaskContext::run(qp, self, state, context, budget);
        let left = guard.map_or(Some(budget), |guard| {
            Self::run_and_unlock(guard, budget, run)
        });
        if let Some(left) = left {
            self.run_with_budget(qp, context, left);
        }
    }

    /// Like [`Self::run`], but calls `first(state, budget)` under the run lock instead of the first
    /// run. `first` returns what is left of the budget.
    #[inline]
    pub(super) fn run_starting_with(
        &self,
        qp: &Arc<Qp>,
        context: Context,
        first: impl FnOnce(&mut TaskState<R>, usize) -> usize,
    ) {
        let (guard, budget) = (self.state.try_lock(), context.budget());
        let first = |state: &mut _| first(state, budget);
        if let Some(left) = guard.and_then(|guard| Self::run_and_unlock(guard, budget, first)) {
            self.run_with_budget(qp, context, left);
        }
    }

    /// Calls `run`, which returns what it has left of `budget`, and unlocks. Returns that remainder
    /// if the task must run again: because the rerun flag is set, or the budget was not enough.
    #[inline(always)]
    fn run_and_unlock(
        mut guard: Guard<'_, R>,
        budget: usize,
        run: impl FnOnce(&mut TaskState<R>) -> usize,
    ) -> Option<usize> {
        let left = guard.as_deref_mut().map_or(budget, run);
        (guard.unlock() || left == 0).then_some(left)
    }

    /// Unlocks, and leaves to an engine any run that was asked for meanwhile.
    fn unlock(qp: &Arc<Qp>, guard: Guard<'_, R>) {
        if guard.unlock() {
            Qp::schedule(qp, R::HALF);
        }
    }

    fn has_packets(&self, state: &TaskState<R>) -> bool {
        !state.backlog.is_empty() || !self.rx_queue.is_empty()
    }

    /// Waits for a run that is under way, and keeps the task from running during `work`. Returns
    /// `None` if the QP has been destroyed.
    pub(super) fn with_state<T>(
        &self,
        qp: &Arc<Qp>,
        work: impl FnOnce(&mut TaskState<R>) -> T,
    ) -> Option<T> {
        let mut guard = self.state.lock();
        let result = guard.as_deref_mut().map(work);
        Self::unlock(qp, guard);
        result
    }

    /// Waits for a run that is under way, and returns whether packets are still waiting after it.
    pub(super) fn is_behind(&self, qp: &Arc<Qp>) -> bool {
        self.with_state(qp, |state| self.has_packets(state)) == Some(true)
    }

    /// Waits for a run that is under way, and runs the task once more if packets are still waiting.
    pub(super) fn catch_up(&self, qp: &Arc<Qp>, context: Context) {
        let budget = context.budget();
        let run = |state: &mut _| match self.has_packets(state) {
            true => TaskContext::run(qp, self, state, context, budget),
            false => budget,
        };
        if Self::run_and_unlock(self.state.lock(), budget, run).is_some() {
            Qp::schedule(qp, R::HALF);
        }
    }

    /// Runs the task on the ODP worker, and between the runs faults in the pages that it lacks.
    pub(super) fn run_with_page_faults(&self, qp: &Arc<Qp>) {
        let (faults, context) = (&qp.memory.faults, Context::OdpWorker);
        let budget = context.budget();
        for _ in 0..MAX_FAULTS {
            let run = |state: &mut _| {
                let left = TaskContext::run(qp, self, state, context, budget);
                faults.forget_failure();
                left
            };
            // This waits for the lock instead of trying it: a holder in another context would see
            // the rerun flag, but would not resume a task that awaits a page.
            if let Some(left) = Self::run_and_unlock(self.state.lock(), budget, run) {
                self.run_with_budget(qp, context, left);
            }
            if !faults.is_pending() {
                return;
            }
            faults.resolve(|| qp.join_sweep());
        }
        // If the last fault has failed, the other half must not take that for its own. This half
        // will fault again, and fail again.
        faults.forget_failure();
        Qp::schedule_odp(qp);
    }

    /// Returns whether the task is idle, and waits to retry after an RNR NAK.
    pub(super) fn awaits_rnr_retry(&self, qp: &Arc<Qp>) -> bool {
        let Some(guard) = self.state.try_lock() else {
            return false;
        };
        let waits = guard
            .as_deref()
            .is_some_and(|state| state.machine.is_in_rnr_retry());
        Self::unlock(qp, guard);
        waits
    }
}

impl Qp {
    /// Waits until neither task is running, and keeps both from running during `work`. Returns
    /// `None` if the QP has been destroyed.
    pub(super) fn with_tasks_locked<T>(
        this: &Arc<Self>,
        work: impl FnOnce(&mut TaskState<Requesting>, &mut TaskState<Responding>) -> T,
    ) -> Option<T> {
        this.requester.with_state(this, |requester| {
            this.responder
                .with_state(this, |responder| work(requester, responder))
        })?
    }
}
