// SPDX-License-Identifier: GPL-2.0

//! Deciding what to resend, and when.
//!
//! A *repair* resends the oldest packets alone. If the peer has kept those that followed, its
//! answer jumps ahead or names the next hole. If the answers stop short, the sender goes back N.

use core::ops::DerefMut;

use super::{
    Sender,
    Slot, //
};
use crate::{
    fault::{
        Counter,
        Status, //
    },
    host::SenderHost,
    psn::Seq,
    time::{
        self,
        earliest,
        Time,
        MICROSECOND,
        MILLISECOND,
        SECOND, //
    },
};

const UNLIMITED_RNR_RETRIES: u8 = 7;
/// The least wait before a probe. It is long on a clean path, to keep the timer quiet, and short
/// for [`LOSSY_FOR`] after a loss.
const CLEAN_PROBE_WAIT: u64 = 10 * MILLISECOND;
const LOSSY_PROBE_WAIT: u64 = 100 * MICROSECOND;
const LOSSY_FOR: u64 = SECOND;

#[derive(Clone, Copy)]
struct Repair {
    /// When it began, and the packets that it resends.
    at: Time,
    from: Seq,
    span: u32,
    /// Whether some of them have yet to leave.
    pending: bool,
    /// An answer up to here shows that the peer lacks nothing else.
    until: Seq,
    /// Whether more answers may come, so that only a long silence shows that the rest is lost.
    patient: bool,
}

#[derive(Default)]
pub(super) struct Recovery {
    /// When the ACK timeout began, and when something last left or was answered.
    waiting_since: Option<Time>,
    quiet_since: Time,
    lossy_until: Time,
    paused_until: Option<Time>,
    repair: Option<Repair>,
    /// The last resending began at the first position, with all before the second sent.
    replay: (Seq, Seq),
    /// What has been used up since the last progress.
    timeouts: u8,
    rnr_retries: u8,
    probes: u8,
    /// Copies of the oldest packet besides the one that counts, and RNR NAKs still due for them.
    copies: u8,
    echoes: u8,
}

impl Recovery {
    #[inline]
    pub(super) fn is_paused(&self) -> bool {
        self.paused_until.is_some()
    }

    /// Returns where the resending of a repair stops.
    #[inline]
    pub(super) fn repair_end(&self) -> Option<Seq> {
        let repair = self.repair.as_ref().filter(|repair| repair.pending)?;
        Some(repair.from.plus(repair.span))
    }

    #[inline]
    pub(super) fn handle_sent(&mut self, now: Time) {
        self.quiet_since = now;
        self.waiting_since.get_or_insert(now);
    }

    #[inline]
    pub(super) fn handle_progress(&mut self, acked: Seq, now: Time) {
        (self.waiting_since, self.quiet_since, self.paused_until) = (Some(now), now, None);
        (
            self.timeouts,
            self.rnr_retries,
            self.probes,
            self.copies,
            self.echoes,
        ) = (0, 0, 0, 0, 0);
        self.repair
            .take_if(|repair| !repair.pending && acked >= repair.until);
    }
}

impl<S: DerefMut<Target = [Slot]>> Sender<S> {
    /// Returns whether responses to two copies of a request may be on their way.
    #[inline]
    pub(super) fn is_replaying(&self) -> bool {
        self.progress.acked < self.recovery.replay.1
    }

    /// Returns whether the last resending has been answered, so that older answers have passed.
    pub(super) fn replay_has_begun(&self) -> bool {
        self.progress.acked > self.recovery.replay.0
    }

    /// Returns to new packets once a repair has left.
    #[inline]
    pub(super) fn end_repair(&mut self) {
        let done = self
            .recovery
            .repair_end()
            .is_some_and(|end| self.progress.next >= end);
        if let Some(repair) = self.recovery.repair.as_mut().filter(|_| done) {
            repair.pending = false;
            self.progress.next = self.progress.sent;
            self.window.seek(self.progress.sent);
        }
    }

    fn rewind(&mut self, reason: Counter, host: &mut impl SenderHost) {
        let progress = &mut self.progress;
        host.note_resend(reason, progress.acked, progress.sent);
        (progress.next, progress.asked) = (progress.acked, progress.acked);
        self.window.seek(progress.acked);
        self.recovery.replay = (progress.acked, progress.sent);
        self.recovery.repair = None;
        self.governor.rtt.cancel();
        host.discard_held();
    }

    /// Goes back N from the smallest window.
    fn start_over(&mut self, reason: Counter, host: &mut impl SenderHost) {
        self.governor.cubic.restart();
        self.gap.waive();
        self.rewind(reason, host);
    }

    fn repair(&mut self, span: u32, patient: bool, now: Time, host: &mut impl SenderHost) {
        let (from, until) = (self.progress.acked, self.progress.sent);
        let going_back = self.progress.next < until && self.recovery.repair_end().is_none();
        let reason = if patient {
            Counter::Probe
        } else {
            Counter::ReceivedSequenceNak
        };
        self.rewind(reason, host);
        self.recovery.copies = self.recovery.copies.saturating_add(1);
        if !going_back {
            let span = span
                .min(until.since(from))
                .min(self.governor.cubic.window());
            self.recovery.repair = Some(Repair {
                at: now,
                from,
                span,
                pending: true,
                until,
                patient,
            });
        }
    }

    /// Backs off, once for all the losses of a window.
    fn note_loss(&mut self, now: Time, host: &mut impl SenderHost) {
        host.count(Counter::Retry);
        self.recovery.lossy_until = now.plus(LOSSY_FOR);
        if self.progress.acked >= self.governor.reduced_until {
            self.governor.cubic.handle_loss();
            self.governor.reduced_until = self.progress.sent;
        }
    }

    /// Takes a NAK for the oldest packet. It uses up no retry: the ACK timeout still bounds it.
    pub(super) fn handle_sequence_nak(&mut self, host: &mut impl SenderHost) {
        host.count(Counter::ReceivedSequenceNak);
        host.count(Counter::PacketSequenceError);
        let (now, acked) = (host.now(), self.progress.acked);
        self.digest_progress(now, host);
        let paused = self.recovery.is_paused();
        let span = match &mut self.recovery.repair {
            _ if paused => return,
            Some(repair) if repair.from == acked => {
                // This NAK has crossed the repair.
                if now.since(repair.at) < self.governor.rtt.smoothed {
                    return;
                }
                repair.span
            }
            // The repair fills this hole too.
            Some(repair) if acked < repair.from.plus(repair.span) => {
                repair.patient = true;
                return;
            }
            // Many holes in one window mean a burst of loss, which one a round trip cannot mend.
            Some(repair) => repair.span.saturating_mul(4),
            None => 1,
        };
        self.note_loss(now, host);
        self.repair(span, false, now, host);
    }

    pub(super) fn handle_rnr_nak(&mut self, code: u8, host: &mut impl SenderHost) {
        host.count(Counter::ReceivedRnr);
        let now = host.now();
        self.digest_progress(now, host);
        let (recovery, allowed) = (&mut self.recovery, self.attributes.rnr_retries);
        let echo = recovery.echoes != 0;
        recovery.echoes = recovery.echoes.saturating_sub(1);
        if recovery.is_paused() {
            return;
        }
        if !echo {
            if allowed != UNLIMITED_RNR_RETRIES && recovery.rnr_retries >= allowed {
                host.count(Counter::RnrRetryExceeded);
                return self.fail(self.progress.acked, Status::RnrRetryExceeded, host);
            }
            recovery.rnr_retries = recovery.rnr_retries.saturating_add(1);
            recovery.echoes = core::mem::take(&mut recovery.copies);
        }
        // The peer is alive, so the count of timeouts starts again.
        (recovery.timeouts, recovery.waiting_since) = (0, None);
        recovery.paused_until = Some(now.plus(time::rnr_wait(code)));
        self.start_over(Counter::ReceivedRnr, host);
    }

    #[inline]
    fn ack_deadline(&self) -> Option<Time> {
        Some(
            self.recovery
                .waiting_since?
                .plus(time::ack_timeout(self.attributes.timeout)?),
        )
    }

    /// Returns the repair that has been answered, but not in full.
    #[inline]
    fn half_answered(&self) -> Option<&Repair> {
        self.recovery
            .repair
            .as_ref()
            .filter(|repair| self.progress.acked > repair.from)
    }

    /// Returns when silence calls for a probe, or shows that the peer has kept nothing more.
    #[inline]
    fn silence_deadline(&self) -> Option<Time> {
        let (rtt, recovery) = (&self.governor.rtt, &self.recovery);
        if self.half_answered().is_some_and(|repair| !repair.patient) {
            return Some(recovery.waiting_since?.plus(rtt.smoothed / 4));
        }
        let idle = self.progress.next == self.progress.acked;
        if rtt.smoothed == 0 || self.attributes.timeout == 0 || idle {
            return None;
        }
        let lossy = recovery.quiet_since < recovery.lossy_until;
        let margin = rtt.variation.saturating_mul(4).max(rtt.smoothed);
        let wait = rtt.smoothed.saturating_add(margin).max(if lossy {
            LOSSY_PROBE_WAIT
        } else {
            CLEAN_PROBE_WAIT
        });
        Some(
            recovery
                .quiet_since
                .plus(wait.saturating_mul(1u64.wrapping_shl(recovery.probes.min(20).into()))),
        )
    }

    #[inline]
    pub(super) fn recovery_deadline(&self) -> Option<Time> {
        if self.progress.acked == self.progress.sent || self.recovery.is_paused() {
            return self.recovery.paused_until;
        }
        earliest(
            earliest(self.ack_deadline(), self.silence_deadline()),
            self.gap.deadline(),
        )
    }

    #[inline]
    pub(super) fn poll_recovery(&mut self, now: Time, host: &mut impl SenderHost) {
        if self.progress.acked == self.progress.sent {
            (self.recovery.waiting_since, self.recovery.repair) = (None, None);
        } else if self.recovery.is_paused() {
            self.recovery.paused_until.take_if(|until| *until <= now);
        } else if self
            .recovery_deadline()
            .is_some_and(|deadline| deadline <= now)
        {
            self.handle_deadline(now, host);
        }
    }

    fn handle_deadline(&mut self, now: Time, host: &mut impl SenderHost) {
        if self.ack_deadline().is_some_and(|deadline| deadline <= now) {
            host.count(Counter::AckTimeout);
            if self.recovery.timeouts >= self.attributes.retries {
                host.count(Counter::RetryExceeded);
                return self.fail(self.progress.acked, Status::RetryExceeded, host);
            }
            let recovery = &mut self.recovery;
            recovery.timeouts = recovery.timeouts.saturating_add(1);
            recovery.copies = recovery.copies.saturating_add(1);
            recovery.waiting_since = Some(now);
            self.note_loss(now, host);
            self.start_over(Counter::AckTimeout, host);
        } else if self.gap.poll(now, self.progress.acked) || self.half_answered().is_some() {
            self.note_loss(now, host);
            self.rewind(Counter::Retry, host);
        } else {
            host.count(Counter::Probe);
            self.recovery.probes = self.recovery.probes.saturating_add(1);
            self.repair(1, true, now, host);
        }
    }
}
