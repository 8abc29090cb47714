// SPDX-License-Identifier: GPL-2.0

//! *Outages*: the faults that take a port down, or fail a whole device.
//!
//! A rule only says that its outage lasts, which makes the QPs drop their packets. This brings the
//! rest of each device into line with the rules, and ends an outage when its time is up.

use kernel::{
    impl_has_hr_timer, new_mutex,
    prelude::*,
    sync::{
        atomic::Relaxed,
        rcu,
        Arc,
        ArcBorrow,
        Mutex, //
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
    workqueue::{
        impl_has_work,
        WorkItem, //
    },
};
use rdma_kernel::{
    rdma::device::Event,
    time, //
};
use roce::{
    counter::Counter,
    qp::Qpn,
    reason::Reason,
    time::{
        Time,
        SECOND, //
    },
};

use crate::{
    failures::What,
    inject::{
        Kind,
        Rules, //
    },
    qp::{
        DeviceQps,
        Qp,
        QpTable, //
    },
};

/// The identifier by which the `kernel` crate tells this work item from the sweep's.
pub(in crate::qp) const OUTAGE_WORK: u64 = 1;

#[pin_data]
struct Expiry {
    table: Arc<QpTable>,
    #[pin]
    timer: HrTimer<Self>,
}

#[pin_data]
pub(in crate::qp) struct Outages {
    /// Set while an outage with a time lasts, and so never once the last device has gone. The lock
    /// keeps the events in the order of the changes.
    #[pin]
    timer: Mutex<Option<ArcHrTimerHandle<Expiry>>>,
}

impl Outages {
    pub(in crate::qp) fn new() -> impl PinInit<Self> {
        pin_init!(Self { timer <- new_mutex!(None) })
    }
}

/// Ends the outages that are due by `now`, and returns when the next is.
fn end_outages(rules: &Rules, now: Time) -> Option<Time> {
    let rcu = rcu::read_lock();
    for rule in rules.active(&rcu) {
        if rule.deadline().is_some_and(|due| due <= now) {
            rule.end();
        }
    }
    rules.active(&rcu).filter_map(|rule| rule.deadline()).min()
}

impl QpTable {
    /// Has [`Self::update_outages`] called. Any context.
    pub(super) fn schedule_outages(this: &Arc<Self>) {
        this.globals
            .workqueues
            .queue_blocking::<_, OUTAGE_WORK>(this.clone());
    }

    /// Begins and ends the outages of all devices, as their rules say. May sleep.
    pub(super) fn update_outages(this: &Arc<Self>) {
        let (mut timer, rules) = (this.outages.timer.lock(), &this.globals.rules);
        // An outage whose time is already up must still begin.
        this.update_devices();
        let now = Time(time::now());
        *timer = None;
        if let Some(due) = end_outages(rules, now) {
            let expiry = pin_init!(Expiry { table: this.clone(), timer <- HrTimer::new() });
            // A longer wait takes several rounds, and cannot overflow the timer's arithmetic.
            let wait = Delta::from_nanos(due.since(now).min(3600 * SECOND).try_into().unwrap_or(0));
            match Arc::pin_init(expiry, GFP_KERNEL) {
                Ok(expiry) => *timer = Some(expiry.start(wait)),
                // An outage had better end too soon than never.
                Err(_) => drop(end_outages(rules, Time(u64::MAX))),
            }
        }
        this.update_devices();
    }

    fn update_devices(&self) {
        let next = |from| {
            let rcu = rcu::read_lock();
            let found = self.devices.first_from(from, &rcu);
            found.map(|(number, qps)| (number, qps.clone()))
        };
        let mut from = Some(0);
        while let Some((number, qps)) = from.and_then(next) {
            qps.update_outages();
            from = number.checked_add(1);
        }
    }
}

impl DeviceQps {
    fn update_outages(&self) {
        let device = &self.device;
        let lasts = |kind| {
            let rcu = rcu::read_lock();
            let mut rules = device.globals.rules.active(&rcu);
            rules.any(|rule| rule.device == device.id && rule.kind == kind && rule.is_lasting())
        };
        let record = |phrase| {
            device
                .failures
                .record(None, None, What::Other(phrase, Reason::Injected))
        };

        let (down, port) = (lasts(Kind::PortDown), &device.port);
        if port.forced_down.xchg(down, Relaxed) != down && port.has_link() {
            if down {
                device.counters.port.add(Counter::LinkDowned, 1);
                record("the port is down");
            }
            device.raise(if down {
                Event::PortError
            } else {
                Event::PortActive
            });
        }

        let failed = lasts(Kind::DeviceFatal);
        if !device.failed.xchg(failed, Relaxed) && failed {
            record("the device has failed");
            device.raise(Event::DeviceFatal);
            // Nobody would bring QP 1 back, and the device is to work again once this is over.
            self.for_each(|qp| {
                if qp.number != Qpn::GSI {
                    Qp::fail(qp);
                }
            });
        }
    }
}

impl_has_hr_timer! {
    impl HasHrTimer<Self> for Expiry { mode: RelativeHardMode<Monotonic>, field: self.timer }
}

impl HrTimerCallback for Expiry {
    type Pointer<'a> = Arc<Self>;

    fn run(this: ArcBorrow<'_, Self>, _: HrTimerCallbackContext<'_, Self>) -> HrTimerRestart {
        QpTable::schedule_outages(&this.table);
        HrTimerRestart::NoRestart
    }
}

impl_has_work! { impl HasWork<Self, OUTAGE_WORK> for QpTable { self.outage_work } }

impl WorkItem<OUTAGE_WORK> for QpTable {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        Self::update_outages(&this);
    }
}
