// SPDX-License-Identifier: GPL-2.0

//! The faults that strike a work request: a late fetch, a NAK, and those that come with its
//! completion.

use rdma_kernel::rdma::qp;
use roce::{
    fault::{
        Status,
        Syndrome, //
    },
    ops::QpOps,
    psn::Seq,
    qp::State,
    reason::Reason,
    time::Time,
    wire::Half,
};

use super::Injection;
use crate::{
    failures::What,
    inject::Kind,
    qp::{
        error::Cause,
        requester::Requesting,
        task_context::{
            Role,
            TaskContext, //
        },
        QpTable,
    },
};

#[derive(Default)]
pub(super) struct RequestState {
    /// For each half, the last request that has been spared. It may be asked about again.
    spared: [Option<Seq>; 2],
    /// How many send WQEs have waited long enough to be fetched.
    fetchable: u32,
    /// How many wait behind those, and until when.
    waiting: Option<(u32, Time)>,
}

impl RequestState {
    pub(super) fn is_idle(&self) -> bool {
        self.waiting.is_none()
    }

    /// Ends the wait of the WQEs if it is over, and returns when it is or was to end.
    pub(super) fn deadline(&mut self, now: Time) -> Option<Time> {
        let (count, due) = self.waiting?;
        if due <= now {
            (self.fetchable, self.waiting) = (count, None);
        }
        Some(due)
    }
}

impl Injection {
    /// Returns whether the oldest of the WQEs that are `posted` may be fetched.
    fn may_fetch(&mut self, posted: u32, now: Time) -> bool {
        self.requests.deadline(now);
        if let Some(rest) = self.requests.fetchable.checked_sub(1) {
            self.requests.fetchable = rest;
            return true;
        }
        if self.requests.waiting.is_some() {
            return false;
        }
        let mut delay = None;
        for attached in self.rules_of(|kind| kind == Kind::LateFetch) {
            if posted != 0 && attached.strikes(Half::Requester, false) {
                delay = delay.max(Some(attached.rule.fault.time));
            }
        }
        self.requests.waiting = delay.map(|delay| (posted, now.plus(delay)));
        delay.is_none() && posted != 0
    }

    fn nak(&mut self, half: Half, seq: Seq) -> Option<Syndrome> {
        if *self.requests.spared.get(half as usize)? == Some(seq) {
            return None;
        }
        let mut nak = None;
        for attached in self.rules_of(Kind::is_of_requests) {
            if attached.strikes_in(half, half == Half::Responder) {
                nak = match attached.rule.kind {
                    Kind::Rnr => nak.or(Some(Syndrome::RnrNak(0))),
                    Kind::RemoteAccess => Some(Syndrome::FatalNak(Status::RemoteAccess)),
                    Kind::InvalidRequest => Some(Syndrome::FatalNak(Status::RemoteInvalidRequest)),
                    _ => Some(Syndrome::FatalNak(Status::RemoteOperation)),
                };
            }
        }
        *self.requests.spared.get_mut(half as usize)? = nak.is_none().then_some(seq);
        nak
    }

    /// Counts a completion for the rules of `kind`, and returns whether one of them strikes.
    fn strikes_completion(&mut self, half: Half, kind: impl Fn(Kind) -> bool) -> bool {
        let rules = self
            .rules_of(kind)
            .filter(|attached| !attached.rule.is_lasting());
        rules.fold(false, |struck, attached| {
            attached.strikes(half, false) | struck
        })
    }
}

impl TaskContext<'_, Requesting> {
    /// Returns whether the next send WQE may be fetched now.
    #[cold]
    pub(in crate::qp) fn may_fetch(&mut self) -> bool {
        let (posted, now) = (self.queue.sq.waiting(), self.now());
        // Flushing is never late.
        !self.state().sends()
            || self
                .qp
                .with_injection(|injection| injection.may_fetch(posted, now))
                != Some(false)
    }
}

impl<R: Role> TaskContext<'_, R> {
    #[cold]
    pub(in crate::qp) fn take_injected_nak(&mut self, seq: Seq) -> Option<Syndrome> {
        self.qp
            .with_injection(|injection| injection.nak(R::HALF, seq))?
    }

    /// Carries out the faults that strike at a successful completion. Returns whether that is to
    /// find its CQ full.
    #[cold]
    pub(in crate::qp) fn meet_completion_faults(&mut self) -> bool {
        let struck = self.qp.with_injection(|injection| {
            (
                injection.strikes_completion(R::HALF, |kind| kind == Kind::CqOverrun),
                injection.strikes_completion(R::HALF, |kind| kind == Kind::QpFatal),
                injection.strikes_completion(R::HALF, Kind::is_outage),
            )
        });
        let (overrun, fatal, outage) = struck.unwrap_or_default();
        if outage {
            QpTable::schedule_outages(&self.qp.table);
        }
        if fatal && self.state() != State::Error {
            self.qp.cause.note(Cause::Injected);
            self.qp
                .record(What::Other("the QP has failed", Reason::Injected));
            self.enter(State::Error);
            self.qp.ib_qp.raise(qp::Event::Fatal);
        }
        overrun
    }
}
