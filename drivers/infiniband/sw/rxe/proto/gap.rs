// SPDX-License-Identifier: GPL-2.0

//! Telling a reordered packet from a lost one.
//!
//! The IBTA takes any gap in the PSNs for a loss. Here, as in RACK (RFC 8985), the missing packet
//! is *declared lost* only once the gap has lasted for the *reordering window*. The responder then
//! sends a NAK, and the requester retransmits.
//!
//! That window is a time, and starts at zero. It grows whenever a packet that was declared lost
//! arrives twice, since the original was then only late, and shrinks while the losses prove real.

use crate::{
    psn::Seq,
    time::{
        Time,
        MILLISECOND, //
    },
};

/// Half of the shortest ACK timeout.
const MAX_REO_WND: u64 = 8 * MILLISECOND;
/// The reordering window halves after this many declared losses with no spurious one among them.
const LOSSES_PER_HALVING: u8 = 8;

#[derive(Clone, Copy, Default)]
enum Phase {
    #[default]
    Closed,
    Open(Time),
    Lost(Time),
}

/// The gap, if any, between the expected PSN and a later packet that has arrived.
#[derive(Default)]
pub(crate) struct Gap {
    phase: Phase,
    /// The reordering window, in nanoseconds.
    reo_wnd: u64,
    /// The last packet that was declared lost, and for how long it was missing.
    last_loss: Option<(Seq, u64)>,
    /// How many packets were declared lost since `reo_wnd` was last halved or one proved spurious.
    losses: u8,
}

impl Gap {
    #[inline]
    pub(crate) fn is_closed(&self) -> bool {
        matches!(self.phase, Phase::Closed)
    }

    pub(crate) fn is_declared_lost(&self) -> bool {
        matches!(self.phase, Phase::Lost(_))
    }

    /// Notes that something beyond the expected packet has arrived.
    pub(crate) fn open(&mut self, now: Time) {
        if self.is_closed() {
            self.phase = Phase::Open(now);
        }
    }

    /// Notes that the expected packet has arrived.
    pub(crate) fn close(&mut self, now: Time) {
        if let (Phase::Lost(since), Some((_, missing))) = (self.phase, &mut self.last_loss) {
            *missing = now.since(since);
        }
        self.phase = Phase::Closed;
    }

    /// Forgets a gap that does not yet count as a loss, because everything from the expected PSN on
    /// is about to be retransmitted anyway.
    pub(crate) fn cancel(&mut self) {
        if let Phase::Open(_) = self.phase {
            self.phase = Phase::Closed;
        }
    }

    /// Returns when the gap will count as loss.
    #[inline]
    pub(crate) fn deadline(&self) -> Option<Time> {
        match self.phase {
            Phase::Open(since) => Some(since.plus(self.reo_wnd)),
            _ => None,
        }
    }

    /// Returns whether `expected` is declared lost now. That happens once for each gap.
    #[inline]
    pub(crate) fn poll(&mut self, now: Time, expected: Seq) -> bool {
        let Phase::Open(since) = self.phase else {
            return false;
        };
        if now.since(since) < self.reo_wnd {
            return false;
        }
        self.phase = Phase::Lost(since);
        self.last_loss = Some((expected, 0));
        self.losses = self.losses.wrapping_add(1) % LOSSES_PER_HALVING;
        if self.losses == 0 {
            self.reo_wnd /= 2;
        }
        true
    }

    /// Forgets the last packet that was declared lost, because a duplicate of it could now be a
    /// second retransmission, and need not mean that the original was late.
    ///
    /// If such duplicates widened the reordering window, the responder's NAKs would come ever
    /// later, until the requester's probes always preceded them. Each probe would cause another
    /// duplicate, and the window would never shrink.
    pub(crate) fn forget_loss(&mut self) {
        self.last_loss = None;
    }

    /// Widens the reordering window if `seq`, which has now arrived twice, was the last packet to
    /// be declared lost.
    pub(crate) fn handle_duplicate(&mut self, seq: Seq) {
        if let Some((_, missing)) = self.last_loss.take_if(|(lost, _)| *lost == seq) {
            let enough = missing.saturating_add(missing / 4).min(MAX_REO_WND);
            self.reo_wnd = self.reo_wnd.max(enough);
            self.losses = 0;
        }
    }
}
