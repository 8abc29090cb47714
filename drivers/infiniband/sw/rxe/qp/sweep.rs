// SPDX-License-Identifier: GPL-2.0

//! Looking now and then at the QPs that wait for something of which the driver is not told.
//!
//! A process rings no doorbell when it posts a receive, which in the error state must be flushed.
//! Nor does it say that it has ended while a page fault keeps its memory. Such QPs are marked in the
//! table of all. One timer serves them, and runs only while there are any.

use kernel::{
    impl_has_hr_timer, new_spinlock_irq,
    prelude::*,
    sync::{
        atomic::Full,
        rcu,
        Arc,
        ArcBorrow,
        SpinLockIrq, //
    },
    time::{
        hrtimer::{
            ArcHrTimerHandle,
            HrTimerCallback,
            HrTimerCallbackContext,
            HrTimerPointer,
            HrTimerRestart,
            RelativeMode, //
        },
        Delta,
        Monotonic, //
    },
    workqueue::{
        impl_has_work,
        WorkItem, //
    },
};
use rdma_kernel::rdma::qp::State;
use roce::wire::Half;

use super::Qp;
use crate::Shared;

/// The identifier of the work item.
pub(crate) const SWEEP: u64 = 1;

/// Half of the two seconds within which a late receive is promised to be flushed.
const INTERVAL: Delta = Delta::from_secs(1);
/// After so many QPs, which take less than a run's budget does, the engine's other work goes first.
const BATCH: u32 = 256;

#[derive(Default)]
struct Progress {
    /// Set from the start of the timer to the end of the sweep that follows.
    timer: Option<ArcHrTimerHandle<Shared>>,
    /// The lowest QP number that this sweep has yet to look at.
    next: u32,
    stopped: bool,
}

#[pin_data]
pub(crate) struct Sweep {
    #[pin]
    progress: SpinLockIrq<Progress>,
}

impl Sweep {
    pub(crate) fn new() -> impl PinInit<Self> {
        pin_init!(Self { progress <- new_spinlock_irq!(Progress::default()) })
    }

    /// Ends the timer for good.
    pub(crate) fn stop(&self) {
        let mut progress = self.progress.lock();
        (progress.timer, progress.stopped) = (None, true);
    }

    fn start(shared: &Arc<Shared>, progress: &mut Progress) {
        if progress.timer.is_none() && !progress.stopped {
            progress.timer = Some(shared.clone().start(INTERVAL));
        }
    }
}

impl Qp {
    /// Returns whether receives may be posted that nothing else would flush.
    #[inline]
    pub(super) fn expects_late_receives(&self) -> bool {
        self.state() == State::Error && self.user && !self.receives.is_shared()
    }

    fn needs_sweep(&self) -> bool {
        self.expects_late_receives() || self.faults.is_serving()
    }

    /// Has the QP looked at, for as long as it needs that from now on. Any context.
    pub(super) fn join_sweep(&self) {
        // Pairs with the exchange below: the sweep sees the need, or we see that it has let go.
        if !self.swept.xchg(true, Full) {
            let shared = &self.device.shared;
            shared.qps.mark(self.number.get());
            Sweep::start(shared, &mut shared.sweep.progress.lock());
        }
    }

    fn sweep(this: &Arc<Self>) {
        this.faults.end_if_useless(this.state() == State::Error);
        if this.expects_late_receives() && !this.receives.is_empty() {
            Self::schedule(this, Half::Responder);
        }
        if !this.needs_sweep() {
            this.device.shared.qps.unmark(this.number.get());
            this.swept.xchg(false, Full);
            if this.needs_sweep() {
                this.join_sweep();
            }
        }
    }
}

impl_has_hr_timer! { impl HasHrTimer<Self> for Shared { mode: RelativeMode<Monotonic>, field: self.sweep_timer } }

impl HrTimerCallback for Shared {
    type Pointer<'a> = Arc<Self>;

    fn run(this: ArcBorrow<'_, Self>, _: HrTimerCallbackContext<'_, Self>) -> HrTimerRestart {
        this.engines.run::<_, SWEEP>(None, Arc::from(this));
        HrTimerRestart::NoRestart
    }
}

impl_has_work! { impl HasWork<Self, SWEEP> for Shared { self.sweep_work } }

impl WorkItem<SWEEP> for Shared {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        let (mut next, rcu) = (this.sweep.progress.lock().next, rcu::read_lock());
        for _ in 0..BATCH {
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
        this.engines.run::<_, SWEEP>(None, this.clone());
    }
}
