// SPDX-License-Identifier: GPL-2.0

//! The sweep: polling, once a second, the QPs that wait for something of which the driver is not
//! told.
//!
//! There are two such things. Userspace makes no system call when it posts a receive, yet in the
//! error state that receive must be flushed. And nothing tells the driver that a process has exited
//! while the ODP worker waits in a page fault for it.
//!
//! Such QPs are marked in the QP table. One timer serves them all, and runs only while there are
//! any.

use kernel::{
    impl_has_hr_timer,
    prelude::*,
    sync::{
        atomic::Full,
        rcu,
        Arc,
        ArcBorrow, //
    },
    time::{
        hrtimer::{
            ArcHrTimerHandle,
            HrTimerCallback,
            HrTimerCallbackContext,
            HrTimerPointer,
            HrTimerRestart,
            RelativeHardMode, //
        },
        Delta, Monotonic,
    },
    workqueue::{
        impl_has_work,
        WorkItem, //
    },
};
use rdma_kernel::{
    compat::{
        new_spinlock_irq,
        SpinLockIrq, //
    },
    rdma::qp::State,
};
use roce::wire::Half;

use super::{
    Qp,
    QpTable, //
};

/// Half of the two seconds within which we promise to flush a receive that is posted in the error
/// state.
const INTERVAL: Delta = Delta::from_secs(1);
/// After so many QPs the work item queues itself again, so that the engine's other work need not
/// wait longer than it does for one run.
const CHUNK: u32 = 256;

#[derive(Default)]
struct Progress {
    /// Set from the start of the timer to the end of the sweep that follows.
    timer: Option<ArcHrTimerHandle<QpTable>>,
    /// The lowest QP number that this sweep has yet to look at.
    next: u32,
    stopped: bool,
}

#[pin_data]
pub(super) struct Sweep {
    #[pin]
    progress: SpinLockIrq<Progress>,
}

impl Sweep {
    pub(super) fn new() -> impl PinInit<Self> {
        pin_init!(Self { progress <- new_spinlock_irq!(Progress::default()) })
    }

    fn start(table: &Arc<QpTable>, progress: &mut Progress) {
        if progress.timer.is_none() && !progress.stopped {
            progress.timer = Some(table.clone().start(INTERVAL));
        }
    }
}

impl QpTable {
    /// Cancels the timer, and lets nothing start it again.
    pub(crate) fn stop_sweep(&self) {
        let mut progress = self.sweep.progress.lock();
        (progress.timer, progress.stopped) = (None, true);
    }
}

impl Qp {
    /// Returns whether receives may be posted that nothing else would flush.
    #[inline]
    pub(super) fn expects_late_receives(&self) -> bool {
        self.state() == State::Error && self.user && !self.rq.is_srq()
    }

    fn needs_sweep(&self) -> bool {
        self.expects_late_receives() || self.memory.faults.is_in_progress()
    }

    /// Includes the QP in the sweep, until that finds no more need for it. Any context.
    pub(super) fn join_sweep(&self) {
        // Pairs with the exchange below: either the sweep sees the new need, or we see that it has
        // dropped the QP.
        if !self.in_sweep.xchg(true, Full) {
            let table = &self.table;
            table.qps.mark(self.number.get());
            Sweep::start(table, &mut table.sweep.progress.lock());
        }
    }

    fn sweep(this: &Arc<Self>) {
        this.memory
            .faults
            .abort_if_unneeded(this.state() == State::Error);
        if this.expects_late_receives() && !this.rq.is_empty() {
            Self::schedule(this, Half::Responder);
        }
        if !this.needs_sweep() {
            this.table.qps.unmark(this.number.get());
            this.in_sweep.xchg(false, Full);
            if this.needs_sweep() {
                this.join_sweep();
            }
        }
    }
}

impl_has_hr_timer! {
    impl HasHrTimer<Self> for QpTable { mode: RelativeHardMode<Monotonic>, field: self.sweep_timer }
}

impl HrTimerCallback for QpTable {
    type Pointer<'a> = Arc<Self>;

    fn run(this: ArcBorrow<'_, Self>, _: HrTimerCallbackContext<'_, Self>) -> HrTimerRestart {
        this.globals
            .workqueues
            .queue_on_engine::<_, 0>(None, Arc::from(this));
        HrTimerRestart::NoRestart
    }
}

impl_has_work! { impl HasWork<Self> for QpTable { self.sweep_work } }

impl WorkItem for QpTable {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        let (mut next, rcu) = (this.sweep.progress.lock().next, rcu::read_lock());
        for _ in 0..CHUNK {
            let Some(qp) = this.qps.marked(next, &rcu) else {
                // Whoever marks a QP takes the lock afterwards, so one of us starts the timer.
                let mut progress = this.sweep.progress.lock();
                (progress.timer, progress.next) = (None, 0);
                if this.qps.marked(0, &rcu).is_some() {
                    Sweep::start(&this, &mut progress);
                }
                return;
            };
            Qp::sweep(qp);
            next = qp.number.get().wrapping_add(1);
        }
        this.sweep.progress.lock().next = next;
        this.globals
            .workqueues
            .queue_on_engine::<_, 0>(None, this.clone());
    }
}
