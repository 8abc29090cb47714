// SPDX-License-Identifier: GPL-2.0

//! A process's doorbell: sending at once, or holding it back until the rest of a burst has come.
//!
//! The timer that ends the wait sends from its own softirq. A worker might not get the CPU, which
//! the requests would have had if their doorbells had not been held.

use kernel::{
    current, impl_has_hr_timer,
    sync::{
        atomic::Relaxed,
        Arc,
        ArcBorrow, //
    },
    time::{
        hrtimer::{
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
use rdma_kernel::time;
use roce::{
    time::Time,
    wire::Half, //
};

use super::{
    ops::Run,
    requester::Sending,
    run::Runner,
    Context,
    Qp, //
};
use crate::{
    placement::Flags,
    sends::cork::{
        Decision,
        Poster, //
    },
};

#[inline]
fn poster() -> Poster {
    Poster {
        thread: current!().pid(),
        run_delay: time::run_delay(),
    }
}

impl Qp {
    /// Runs the sender for a process, unless it wants an engine to, or its requests may wait for
    /// company.
    pub(super) fn ring_doorbell(this: &Arc<Self>) {
        if !this.placement.sends.flags.has(Flags::EXPRESS) {
            return Self::schedule(this, Half::Requester);
        }
        this.requester
            .run_after(this, Context::Doorbell, |runner, budget| {
                Self::send_or_hold(this, runner, budget)
            });
    }

    /// Returns what is left of `budget`.
    #[inline]
    fn send_or_hold(this: &Arc<Self>, runner: &mut Runner<Sending>, budget: usize) -> usize {
        let (load, sends) = (runner.queue.load(), &mut runner.queue);
        // With earlier requests still waiting here, the process cannot have caught up.
        let caught_up = load.waiting == 1 && this.send_cq.has_caught_up(&mut sends.collected);
        let waited = this.heard.xchg(false, Relaxed) || caught_up;
        // With the switch off, every post is a lone one.
        let lone = waited || !this.device.doorbell_batching.load(Relaxed);
        match sends
            .cork
            .handle_doorbell(Time(time::now()), poster(), &load, lone)
        {
            Decision::Send => {
                if load.waiting > 1 {
                    // What it has collected so far must not count against the next doorbell.
                    this.send_cq.has_caught_up(&mut sends.collected);
                }
                runner.hold = None;
                let left = Run::go(this, &this.requester, runner, Context::Doorbell, budget);
                runner
                    .queue
                    .cork
                    .handle_sent(Time(time::now()), poster(), &load);
                return left;
            }
            Decision::Hold => {}
            Decision::HoldFor(wait) => {
                // Dropping the old handle would cancel the new timer.
                runner.hold = None;
                let wait = Delta::from_nanos(wait.try_into().unwrap_or(0));
                runner.hold = Some(this.clone().start(wait));
            }
        }
        budget
    }
}

impl_has_hr_timer! {
    impl HasHrTimer<Self> for Qp { mode: RelativeSoftMode<Monotonic>, field: self.hold_timer }
}

impl HrTimerCallback for Qp {
    type Pointer<'a> = Arc<Self>;

    /// Only a verb cancels the timer, and it may have the turn then, for which this never waits.
    fn run(this: ArcBorrow<'_, Self>, _: HrTimerCallbackContext<'_, Self>) -> HrTimerRestart {
        let this = Arc::<Self>::from(this);
        this.requester
            .run_with(&this, Context::SOFTIRQ, Context::Doorbell.budget());
        HrTimerRestart::NoRestart
    }
}
