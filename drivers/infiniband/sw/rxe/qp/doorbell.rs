// SPDX-License-Identifier: GPL-2.0

//! The doorbell of userspace: sending at once, or waiting until the rest of a burst has been
//! posted.
//!
//! The provider makes a system call, the doorbell, after each post to the send ring. [`Coalescer`]
//! decides which of those to hold back. The timer that ends the wait sends from its own softirq,
//! because a worker might not get the CPU that the poster had.

use kernel::{
    current, impl_has_hr_timer,
    sync::{
        atomic::Relaxed,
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
            RelativeSoftMode, //
        },
        Delta,
        Monotonic, //
    },
};
use rdma_kernel::{
    process,
    time, //
};
use roce::{
    time::Time,
    wire::Half, //
};

use super::{
    requester::Requesting,
    task::TaskState,
    task_context::TaskContext,
    Qp, //
};
use crate::{
    queue::coalescer::{
        Coalescer,
        Decision,
        Poster,
        MAX_AGE, //
    },
    sched::{
        affinity::Flags,
        Context, //
    },
};

/// What the requester's task keeps between doorbells.
#[derive(Default)]
pub(super) struct Doorbell {
    coalescer: Coalescer,
    /// The consumer index of the send CQ at the last doorbell.
    cq_index: u32,
    /// Set while doorbells are held back. Dropping it cancels the timer.
    timer: Option<ArcHrTimerHandle<Qp>>,
}

#[inline]
fn poster() -> Poster {
    Poster {
        thread: current!().pid(),
        run_delay: time::run_delay(),
    }
}

impl Qp {
    /// Returns whether the caller's doorbells may be held back. A real-time kernel runs the
    /// doorbell timer in a thread, which a real-time poster would keep from its CPU.
    #[inline]
    fn may_hold(&self) -> bool {
        self.device.doorbell_batching.load(Relaxed)
            && !(cfg!(CONFIG_PREEMPT_RT) && process::is_real_time())
    }

    /// Sees to it that what userspace has posted is sent.
    pub(super) fn ring_doorbell(this: &Arc<Self>) {
        if !this.placement.sends.flags.has(Flags::EXPRESS) {
            Self::schedule(this, Half::Requester);
        } else if !this.may_hold() {
            this.requester.run(this, Context::Syscall);
        } else {
            let first = |state: &mut _, budget| Self::send_or_hold(this, state, budget);
            this.requester
                .run_starting_with(this, Context::Syscall, first);
        }
    }

    /// Returns what is left of `budget`.
    #[inline]
    fn send_or_hold(this: &Arc<Self>, state: &mut TaskState<Requesting>, budget: usize) -> usize {
        let (unfetched, doorbell) = (state.queue.sq.unfetched(), &mut state.queue.doorbell);
        // The poster has probably waited since its last post if it has polled all its completions,
        // or has heard from the peer. With earlier WQEs still unsent, it cannot have done the
        // first.
        let polled_all =
            unfetched.waiting == 1 && this.send_cq.is_polled_empty(&mut doorbell.cq_index);
        let waited = this.shared.take_request_arrived() || polled_all;
        let now = Time(time::now());
        match doorbell
            .coalescer
            .handle_doorbell(now, poster(), &unfetched, waited)
        {
            Decision::Send => {
                if unfetched.waiting > 1 {
                    // Updates `cq_index`, so that old polls are not taken for a wait next time.
                    this.send_cq.is_polled_empty(&mut doorbell.cq_index);
                }
                doorbell.timer = None;
                let left = TaskContext::run(this, &this.requester, state, Context::Syscall, budget);
                let coalescer = &mut state.queue.doorbell.coalescer;
                coalescer.handle_sent(Time(time::now()), poster(), &unfetched);
                return left;
            }
            Decision::Hold => {}
            Decision::HoldFor(wait) => {
                // The old handle goes first, since dropping it later would cancel the new timer.
                doorbell.timer = None;
                let wait = Delta::from_nanos(wait.try_into().unwrap_or(0));
                doorbell.timer = Some(this.clone().start(wait));
            }
        }
        // With `threadirqs`, of which a module cannot learn, any kernel runs the doorbell timer in
        // a thread. The task's timer needs none, and has an engine send what is held.
        if process::is_real_time() {
            state.timer.fire_by(now.plus(MAX_AGE));
        }
        budget
    }
}

impl_has_hr_timer! {
    impl HasHrTimer<Self> for Qp { mode: RelativeSoftMode<Monotonic>, field: self.doorbell_timer }
}

impl HrTimerCallback for Qp {
    type Pointer<'a> = Arc<Self>;

    /// Cancelling the timer waits for this callback, with the run lock held. That is no deadlock,
    /// since this only tries for the lock, and only verbs cancel the timer.
    fn run(this: ArcBorrow<'_, Self>, _: HrTimerCallbackContext<'_, Self>) -> HrTimerRestart {
        let this = Arc::<Self>::from(this);
        this.requester
            .run_with_budget(&this, Context::SOFTIRQ, Context::Syscall.budget());
        HrTimerRestart::NoRestart
    }
}
