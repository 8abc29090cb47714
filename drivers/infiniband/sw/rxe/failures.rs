// SPDX-License-Identifier: GPL-2.0

//! A device's recent failures, which `rxedv why` prints. They are recorded in any context.
//!
//! A failure is kept as values, and put into words only when it is read. Nothing here goes to the
//! kernel log.

use core::fmt;

use kernel::{
    prelude::*,
    task::Kuid, //
};
use rdma_kernel::{
    compat::{
        new_spinlock_irq,
        SpinLockIrq, //
    },
    process::Process,
    refusal::Refusal,
    time,
};
use roce::{
    fault::Status,
    qp::Qpn,
    reason::{
        Reason,
        Rejection, //
    },
};

use crate::array;

/// How many failures a device keeps: several screens of them, in about 50 KiB.
const CAPACITY: usize = 256;
/// A user who has this many pushes out only their own, and so cannot erase the others'.
const USER_SHARE: usize = CAPACITY / 4;

/// What has failed, and why.
#[derive(Clone, Copy)]
pub(crate) enum What {
    /// The verb with this name.
    Verb(&'static str, Refusal),
    /// A send WQE. Without a status, it still waits.
    Request {
        name: &'static str,
        wr_id: u64,
        status: Option<Status>,
        reason: Reason,
    },
    /// A request of the peer, with the `wr_id` of the current receive.
    Incoming(Rejection, u64, Reason),
    /// Something else, for which this phrase stands.
    Other(&'static str, Reason),
}

impl What {
    pub(crate) fn rule(&self) -> &'static str {
        match self {
            Self::Verb(_, refusal) => refusal.rule(),
            Self::Request { reason, .. } | Self::Incoming(.., reason) | Self::Other(_, reason) => {
                reason.rule()
            }
        }
    }

    /// Returns the `wr_id` and the status of its completion, if it causes one.
    pub(crate) fn completion(&self) -> Option<(u64, Status)> {
        match *self {
            Self::Request { wr_id, status, .. } => Some((wr_id, status?)),
            Self::Incoming(rejection, wr_id, _) => Some((wr_id, rejection.receive?)),
            _ => None,
        }
    }
}

impl fmt::Display for What {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Verb(name, refusal) => write!(out, "{name} is refused: {refusal}"),
            Self::Request {
                name,
                wr_id,
                status,
                reason,
            } => match status {
                Some(status) => write!(
                    out,
                    "the {name} (wr_id {wr_id}) fails with {status}: {reason}"
                ),
                None => write!(
                    out,
                    "the {name} (wr_id {wr_id}) makes no progress: {reason}"
                ),
            },
            Self::Incoming(rejection, wr_id, reason) => {
                write!(out, "the {} from QP {} ", rejection.kind, rejection.source)?;
                match (rejection.receive, rejection.nak) {
                    (Some(status), _) => {
                        write!(out, "fails the receive (wr_id {wr_id}) with {status}")
                    }
                    (None, Some(status)) => write!(out, "is refused with {status}"),
                    (None, None) => write!(out, "is dropped"),
                }?;
                write!(out, ": {reason}")
            }
            Self::Other(phrase, reason) => write!(out, "{phrase}: {reason}"),
        }
    }
}

#[derive(Clone)]
pub(crate) struct Failure {
    /// Counts the device's failures, from one.
    pub(crate) sequence: u64,
    /// In nanoseconds since 1970.
    pub(crate) time: u64,
    /// `None` for a kernel consumer, and for the device itself.
    pub(crate) owner: Option<Process>,
    pub(crate) qpn: Option<Qpn>,
    pub(crate) what: What,
}

impl Failure {
    fn user(&self) -> Option<Kuid> {
        self.owner.as_ref().map(|owner| owner.user)
    }
}

struct Slots {
    /// In no order.
    failures: KVVec<Option<Failure>>,
    last_sequence: u64,
}

impl Slots {
    /// Returns the slot for a new failure of `user`.
    fn slot_for(&mut self, user: Option<Kuid>) -> Option<&mut Option<Failure>> {
        let is_own = |slot: &Option<Failure>| slot.as_ref().is_some_and(|old| old.user() == user);
        let only_own = self.last_sequence > CAPACITY as u64
            && array::count(self.failures.iter().filter(|slot| is_own(slot))) >= USER_SHARE;
        let slots = self.failures.iter_mut();
        slots
            .filter(|slot| !only_own || is_own(slot))
            .min_by_key(|slot| slot.as_ref().map(|old| old.sequence))
    }
}

#[pin_data]
pub(crate) struct FailureLog {
    #[pin]
    slots: SpinLockIrq<Slots>,
}

impl FailureLog {
    /// May sleep.
    pub(crate) fn new() -> impl PinInit<Self, Error> {
        try_pin_init!(Self {
            slots <- new_spinlock_irq!(Slots {
                failures: array::new(CAPACITY, || Ok(None))?,
                last_sequence: 0,
            }),
        })
    }

    #[cold]
    pub(crate) fn record(&self, owner: Option<Process>, qpn: Option<Qpn>, what: What) {
        let mut slots = self.slots.lock();
        slots.last_sequence = slots.last_sequence.wrapping_add(1);
        let failure = Failure {
            sequence: slots.last_sequence,
            time: time::real_now(),
            owner,
            qpn,
            what,
        };
        if let Some(slot) = slots.slot_for(failure.user()) {
            *slot = Some(failure);
        }
    }

    /// Returns the first failure after `sequence` whose owner is `wanted`.
    pub(crate) fn next(
        &self,
        sequence: u64,
        wanted: impl Fn(Option<&Process>) -> bool,
    ) -> Option<Failure> {
        let slots = self.slots.lock();
        let failures = slots.failures.iter().flatten();
        failures
            .filter(|failure| failure.sequence > sequence && wanted(failure.owner.as_ref()))
            .min_by_key(|failure| failure.sequence)
            .cloned()
    }
}
