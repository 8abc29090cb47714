// SPDX-License-Identifier: GPL-2.0

//! Telling a reordered packet from a lost one.
//!
//! The IBTA takes any gap in the PSNs for a loss. Here, as in RACK (RFC 8985), a gap counts as a
//! loss only once it has lasted for some time, the *tolerance*. That starts at zero. It grows
//! whenever a packet that was reported as lost arrives twice, since the original was then only
//! late, and shrinks while the reports prove right.

use crate::{
    psn::Seq,
    time::{
        Time,
        MILLISECOND, //
    },
};

/// Half of the shortest ACK timeout.
const MAX_TOLERANCE: u64 = 8 * MILLISECOND;
/// The tolerance halves after this many reports with no mistake among them.
const REPORTS_PER_HALVING: u8 = 8;

#[derive(Clone, Copy, Default)]
enum Phase {
    #[default]
    Closed,
    Open(Time),
    Reported(Time),
}

/// The gap, if any, between the expected PSN and a later packet that has arrived.
#[derive(Default)]
pub(crate) struct Gap {
    phase: Phase,
    tolerance: u64,
    /// The last packet reported as lost, and for how long it was missing.
    last_report: Option<(Seq, u64)>,
    reports: u8,
}

impl Gap {
    #[inline]
    pub(crate) fn is_closed(&self) -> bool {
        matches!(self.phase, Phase::Closed)
    }

    pub(crate) fn is_reported(&self) -> bool {
        matches!(self.phase, Phase::Reported(_))
    }

    /// Notes that something beyond the expected packet has arrived.
    pub(crate) fn open(&mut self, now: Time) {
        if self.is_closed() {
            self.phase = Phase::Open(now);
        }
    }

    /// Notes that the expected packet has arrived.
    pub(crate) fn close(&mut self, now: Time) {
        if let (Phase::Reported(since), Some((_, missing))) = (self.phase, &mut self.last_report) {
            *missing = now.since(since);
        }
        self.phase = Phase::Closed;
    }

    /// Forgets a gap that has not been reported, because everything from the expected PSN on is
    /// about to be retransmitted anyway.
    pub(crate) fn cancel(&mut self) {
        if let Phase::Open(_) = self.phase {
            self.phase = Phase::Closed;
        }
    }

    /// Returns when the gap will count as loss.
    #[inline]
    pub(crate) fn deadline(&self) -> Option<Time> {
        match self.phase {
            Phase::Open(since) => Some(since.plus(self.tolerance)),
            _ => None,
        }
    }

    /// Returns whether `expected` must be reported as lost now. That happens once for each gap.
    #[inline]
    pub(crate) fn poll(&mut self, now: Time, expected: Seq) -> bool {
        let Phase::Open(since) = self.phase else {
            return false;
        };
        if now.since(since) < self.tolerance {
            return false;
        }
        self.phase = Phase::Reported(since);
        self.last_report = Some((expected, 0));
        self.reports = self.reports.wrapping_add(1) % REPORTS_PER_HALVING;
        if self.reports == 0 {
            self.tolerance /= 2;
        }
        true
    }

    /// Notes that the packet last reported may be retransmitted twice, so that a duplicate of it
    /// does not prove reordering. Learning from it would raise the tolerance until the requester's
    /// probes always came before our reports, and nothing would lower it again.
    pub(crate) fn forget_report(&mut self) {
        self.last_report = None;
    }

    /// Raises the tolerance if `seq`, which has now arrived twice, was the last packet reported.
    pub(crate) fn handle_duplicate(&mut self, seq: Seq) {
        if let Some((_, missing)) = self.last_report.take_if(|(lost, _)| *lost == seq) {
            let enough = missing.saturating_add(missing / 4).min(MAX_TOLERANCE);
            self.tolerance = self.tolerance.max(enough);
            self.reports = 0;
        }
    }
}
