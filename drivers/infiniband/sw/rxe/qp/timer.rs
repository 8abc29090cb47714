// SPDX-License-Identifier: GPL-2.0

//! A task's timer, for the deadline that its state machine names. It only schedules a worker.

use kernel::{
    impl_has_hr_timer,
    prelude::*,
    sync::{
        atomic::{
            Atomic,
            Relaxed, //
        },
        Arc,
        ArcBorrow, //
    },
    time::{
        hrtimer::{
            ArcHrTimerHandle,
            HrTimer,
            HrTimerCallback,
            HrTimerCallbackContext,
            HrTimerPointer,
            HrTimerRestart,
            RelativeHardMode, //
        },
        Delta,
        Monotonic, //
    },
};
use rdma_kernel::{
    net::Wake,
    time, //
};
use roce::{
    time::Time,
    wire::Half, //
};

use super::Qp;

/// Has an engine run a task: when its timer fires, or its socket has room again.
pub(super) struct Waker(pub(super) Arc<Qp>, pub(super) Half);

impl Wake for Waker {
    fn wake(&self) {
        Qp::schedule(&self.0, self.1);
    }
}

/// The part of a [`QpTimer`] that the hrtimer's callback uses.
#[pin_data]
struct Expiry {
    waker: Waker,
    fired: Atomic<bool>,
    /// Whether the run that it starts is an RNR retry, which has a worker of its own.
    rnr_retry: Atomic<bool>,
    #[pin]
    timer: HrTimer<Self>,
}

impl_has_hr_timer! {
    impl HasHrTimer<Self> for Expiry { mode: RelativeHardMode<Monotonic>, field: self.timer }
}

impl HrTimerCallback for Expiry {
    type Pointer<'a> = Arc<Self>;

    fn run(this: ArcBorrow<'_, Self>, _: HrTimerCallbackContext<'_, Self>) -> HrTimerRestart {
        this.fired.store(true, Relaxed);
        match this.rnr_retry.load(Relaxed) {
            true => Qp::schedule_rnr_retry(&this.waker.0),
            false => this.waker.wake(),
        }
        HrTimerRestart::NoRestart
    }
}

/// A timer that is reprogrammed only for an earlier deadline, never for a later one.
///
/// A busy requester moves its deadline with every ACK, and reprogramming an hrtimer each time would
/// be costly. Firing too early costs only one needless run, which sets the timer anew.
pub(super) struct QpTimer {
    expiry: Arc<Expiry>,
    timer: Option<ArcHrTimerHandle<Expiry>>,
    /// What the timer was last set to.
    due: Time,
    /// Whether the previous deadline had already passed when the timer was last set. Deadlines are
    /// then infrequent, and the timer is cancelled as soon as the task has none.
    cancel_when_idle: bool,
}

impl QpTimer {
    /// May sleep.
    pub(super) fn new(waker: Waker) -> Result<Self> {
        let expiry = pin_init!(Expiry {
            waker,
            fired: Atomic::new(false),
            rnr_retry: Atomic::new(false),
            timer <- HrTimer::new(),
        });
        Ok(Self {
            expiry: Arc::pin_init(expiry, GFP_KERNEL_ACCOUNT)?,
            timer: None,
            due: Time(0),
            cancel_when_idle: false,
        })
    }

    #[inline]
    fn cancel(&mut self) {
        self.timer = None;
    }

    /// Notes that the task has no deadline. A busy task will soon have the next, so its timer is
    /// left running.
    #[inline]
    pub(super) fn idle(&mut self) {
        self.set_rnr_retry(false);
        if self.cancel_when_idle {
            self.cancel();
        }
    }

    /// Says whether the next deadline is that of an RNR retry.
    #[inline]
    pub(super) fn set_rnr_retry(&mut self, rnr_retry: bool) {
        self.expiry.rnr_retry.store(rnr_retry, Relaxed);
    }

    /// Has the task run at `deadline` or before.
    #[inline]
    pub(super) fn fire_by(&mut self, deadline: Time) {
        if self.expiry.fired.load(Relaxed) || self.timer.is_none() || deadline < self.due {
            // The old handle goes first, since dropping it later would cancel the new timer.
            self.cancel();
            self.expiry.fired.store(false, Relaxed);
            let now = Time(time::now());
            (self.cancel_when_idle, self.due) = (now > self.due, deadline);
            let wait = deadline.since(now).try_into().unwrap_or(i64::MAX);
            self.timer = Some(self.expiry.clone().start(Delta::from_nanos(wait)));
        }
    }
}
