// SPDX-License-Identifier: GPL-2.0

//! What wakes a half: its timer, and room in the queues below. Both only schedule a worker.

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
            RelativeMode, //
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

pub(super) struct Waker(pub(super) Arc<Qp>, pub(super) Half);

impl Wake for Waker {
    fn wake(&self) {
        Qp::schedule(&self.0, self.1);
    }
}

#[pin_data]
struct Bell {
    waker: Waker,
    rung: Atomic<bool>,
    /// Whether the run that it starts is an RNR retry, which has a worker of its own.
    rnr_retry: Atomic<bool>,
    #[pin]
    timer: HrTimer<Self>,
}

impl_has_hr_timer! { impl HasHrTimer<Self> for Bell { mode: RelativeMode<Monotonic>, field: self.timer } }

impl HrTimerCallback for Bell {
    type Pointer<'a> = Arc<Self>;

    fn run(this: ArcBorrow<'_, Self>, _: HrTimerCallbackContext<'_, Self>) -> HrTimerRestart {
        this.rung.store(true, Relaxed);
        match this.rnr_retry.load(Relaxed) {
            true => Qp::schedule_rnr_retry(&this.waker.0),
            false => this.waker.wake(),
        }
        HrTimerRestart::NoRestart
    }
}

/// A timer that is moved only to an earlier time: going off too early merely costs a run.
///
/// A busy half shares that cost among many deadlines, so its timer is left running between them.
pub(super) struct Alarm {
    bell: Arc<Bell>,
    timer: Option<ArcHrTimerHandle<Bell>>,
    /// What the timer was last set to.
    due: Time,
    /// Whether the deadline before that one had passed by then.
    rare: bool,
}

impl Alarm {
    /// May sleep.
    pub(super) fn new(waker: Waker) -> Result<Self> {
        let bell = pin_init!(Bell {
            waker,
            rung: Atomic::new(false),
            rnr_retry: Atomic::new(false),
            timer <- HrTimer::new(),
        });
        Ok(Self {
            bell: Arc::pin_init(bell, GFP_KERNEL_ACCOUNT)?,
            timer: None,
            due: Time(0),
            rare: false,
        })
    }

    /// Forgets the deadline. The next run sets what it needs.
    #[inline]
    pub(super) fn cancel(&mut self) {
        self.timer = None;
    }

    /// Notes that the half has no deadline.
    #[inline]
    pub(super) fn rest(&mut self) {
        self.set_rnr_retry(false);
        if self.rare {
            self.cancel();
        }
    }

    /// Says whether the next deadline is that of an RNR retry.
    #[inline]
    pub(super) fn set_rnr_retry(&mut self, rnr_retry: bool) {
        self.bell.rnr_retry.store(rnr_retry, Relaxed);
    }

    /// Has the half run at `deadline` or before.
    #[inline]
    pub(super) fn ring_by(&mut self, deadline: Time) {
        if self.bell.rung.load(Relaxed) || self.timer.is_none() || deadline < self.due {
            // Dropping the old handle would cancel the new timer.
            self.cancel();
            self.bell.rung.store(false, Relaxed);
            let now = Time(time::now());
            (self.rare, self.due) = (now > self.due, deadline);
            let wait = deadline.since(now).try_into().unwrap_or(i64::MAX);
            self.timer = Some(self.bell.clone().start(Delta::from_nanos(wait)));
        }
    }
}
