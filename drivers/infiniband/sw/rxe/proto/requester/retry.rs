// SPDX-License-Identifier: GPL-2.0

//! Deciding what to resend, and when.
//!
//! A *repair* resends the oldest packets alone. If the peer has kept those that followed, its
//! answer jumps ahead or names the next hole. If the answers stop short, the sender goes back N.

use core::ops::DerefMut;

use super::{
    timers::{
        self,
        Timers, //
    },
    Requester,
    Slot, //
};
use crate::{
    congestion::{
        Checkpoint,
        Pacer, //
    },
    fault::{
        Counter,
        Status, //
    },
    ops::RequesterOps,
    psn::Seq,
    time::{
        earliest,
        Time, //
    },
};

const UNLIMITED_RNR_RETRIES: u8 = 7;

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

/// A silence that has collapsed the window, and that may yet prove to have been no loss.
#[derive(Clone, Copy)]
struct Undo {
    checkpoint: Checkpoint,
    /// The packets from the first position to the second were resent. All before the third had left.
    from: Seq,
    resent: Seq,
    sent: Seq,
}

#[derive(Default)]
pub(super) struct Recovery {
    pub(super) timers: Timers,
    /// When the first RNR NAK for the oldest packet came, and when the wait for the last one ends.
    not_ready_since: Option<Time>,
    paused_until: Option<Time>,
    repair: Option<Repair>,
    undo: Option<Undo>,
    /// The last resending began at the first position, with all before the second sent.
    replay: (Seq, Seq),
    /// What has been used up since the last progress.
    rnr_retries: u8,
    /// Copies of the oldest packet besides the one that counts, and RNR NAKs still due for them.
    copies: u8,
    echoes: u8,
}

impl Recovery {
    #[inline]
    pub(super) fn is_paused(&self) -> bool {
        self.paused_until.is_some()
    }

    #[inline]
    pub(super) fn is_not_ready(&self) -> bool {
        self.not_ready_since.is_some()
    }

    /// Notes congestion that is certain, so that no earlier reduction is taken back.
    pub(super) fn forget_undo(&mut self) {
        self.undo = None;
    }

    /// Returns where the resending of a repair stops.
    #[inline]
    pub(super) fn repair_end(&self) -> Option<Seq> {
        let repair = self.repair.as_ref().filter(|repair| repair.pending)?;
        Some(repair.from.plus(repair.span))
    }
}

impl<S: DerefMut<Target = [Slot]>> Requester<S> {
    /// Notes that the oldest packet has been answered.
    #[inline]
    pub(super) fn handle_progress(&mut self, now: Time) {
        let (recovery, acked) = (&mut self.recovery, self.progress.acked);
        recovery
            .timers
            .handle_answer(now, &self.attributes, &mut self.congestion.rtt);
        (recovery.not_ready_since, recovery.paused_until) = (None, None);
        (recovery.rnr_retries, recovery.copies, recovery.echoes) = (0, 0, 0);
        recovery
            .repair
            .take_if(|repair| !repair.pending && acked >= repair.until);
        // As in F-RTO (RFC 5682): a packet has arrived that was never resent.
        if let Some(undo) = recovery.undo.take_if(|undo| acked > undo.resent) {
            if undo.sent > undo.resent {
                self.undo(undo);
            }
        }
    }

    /// Notes a second answer to `seq`. If that was resent after a silence, both copies arrived.
    pub(super) fn handle_stale(&mut self, seq: Seq) {
        let resent = |undo: &mut Undo| (undo.from..undo.resent).contains(&seq);
        if let Some(undo) = self.recovery.undo.take_if(resent) {
            self.undo(undo);
        }
    }

    /// Notes that packets behind a lost one have arrived. That loss is then an ordinary one, even
    /// if a silence came before its report.
    fn handle_gap(&mut self, now: Time, ops: &mut impl RequesterOps) {
        if let Some(undo) = self.recovery.undo.take() {
            self.undo(undo);
        }
        self.note_loss(now, ops);
    }

    fn undo(&mut self, undo: Undo) {
        let congestion = &mut self.congestion;
        congestion.cubic.undo(undo.checkpoint);
        congestion.reduced_until = congestion.reduced_until.min(undo.from);
    }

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

    fn rewind(&mut self, reason: Counter, ops: &mut impl RequesterOps) {
        if self.is_replaying() {
            self.gap.forget_report();
        }
        let progress = &mut self.progress;
        ops.note_resend(reason, progress.acked, progress.sent);
        (progress.next, progress.asked) = (progress.acked, progress.acked);
        self.window.seek(progress.acked);
        self.recovery.replay = (progress.acked, progress.sent);
        self.recovery.repair = None;
        self.congestion.rtt.cancel();
        ops.discard_out_of_order();
    }

    fn is_going_back(&self) -> bool {
        self.progress.next < self.progress.sent && self.recovery.repair_end().is_none()
    }

    fn repair(&mut self, span: u32, reason: Counter, now: Time, ops: &mut impl RequesterOps) {
        let (from, until) = (self.progress.acked, self.progress.sent);
        let going_back = self.is_going_back();
        self.rewind(reason, ops);
        self.recovery.copies = self.recovery.copies.saturating_add(1);
        if !going_back {
            let span = span
                .min(until.since(from))
                .min(self.congestion.cubic.window());
            self.recovery.repair = Some(Repair {
                at: now,
                from,
                span,
                pending: true,
                until,
                patient: reason != Counter::ReceivedSequenceNak,
            });
        }
    }

    /// Backs off, once for all the losses of a window.
    fn note_loss(&mut self, now: Time, ops: &mut impl RequesterOps) {
        ops.count(Counter::Retry);
        self.recovery.timers.handle_loss(now);
        self.recovery.undo = None;
        self.reduce_window();
        self.pause_at_random(now, ops);
    }

    /// Spreads the smallest windows over more time, by up to half a round trip.
    ///
    /// An ACK clocks a packet into just the room that has come free in a full queue. Without this
    /// pause a few connections would keep that queue to themselves, and the probes of all others
    /// would be dropped (Floyd and Jacobson, "On Traffic Phase Effects", 1992).
    #[inline]
    pub(super) fn pause_at_random(&mut self, now: Time, ops: &mut impl RequesterOps) {
        let congestion = &mut self.congestion;
        // On a shorter path there is no standing queue, and the pacer could not keep the time.
        if congestion.cubic.is_smallest() && congestion.rtt.smoothed > Pacer::BURST {
            let pause = (congestion.rtt.smoothed / 512).saturating_mul(ops.random().into());
            congestion.pacer.pause(now.plus(pause));
        }
    }

    fn reduce_window(&mut self) {
        if self.progress.acked >= self.congestion.reduced_until {
            let no_queue = self.congestion.rtt.shows_no_queue();
            self.congestion.cubic.handle_loss(no_queue);
            self.congestion.reduced_until = self.progress.sent;
        }
    }

    /// Takes a NAK for the oldest packet. It uses up no retry: the ACK timeout still bounds it.
    pub(super) fn handle_sequence_nak(&mut self, ops: &mut impl RequesterOps) {
        ops.count(Counter::ReceivedSequenceNak);
        ops.count(Counter::PacketSequenceError);
        let (now, acked) = (ops.now(), self.progress.acked);
        self.digest_progress(now, ops);
        let paused = self.recovery.is_paused();
        let span = match &mut self.recovery.repair {
            _ if paused => return,
            Some(repair) if repair.from == acked => {
                // This NAK has crossed the repair.
                if now.since(repair.at) < self.congestion.rtt.smoothed {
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
        self.handle_gap(now, ops);
        self.repair(span, Counter::ReceivedSequenceNak, now, ops);
    }

    pub(super) fn handle_rnr_nak(&mut self, code: u8, ops: &mut impl RequesterOps) {
        ops.count(Counter::ReceivedRnr);
        let now = ops.now();
        self.digest_progress(now, ops);
        let (recovery, allowed) = (&mut self.recovery, self.attributes.rnr_retries);
        let echo = recovery.echoes != 0;
        recovery.echoes = recovery.echoes.saturating_sub(1);
        if recovery.is_paused() {
            return;
        }
        if !echo {
            if allowed != UNLIMITED_RNR_RETRIES && recovery.rnr_retries >= allowed {
                ops.count(Counter::RnrRetryExceeded);
                return self.fail(self.progress.acked, Status::RnrRetryExceeded, ops);
            }
            recovery.rnr_retries = recovery.rnr_retries.saturating_add(1);
            recovery.echoes = core::mem::take(&mut recovery.copies);
        }
        // The peer is alive, so the count of timeouts starts again.
        let timers = &mut recovery.timers;
        timers.handle_answer(now, &self.attributes, &mut self.congestion.rtt);
        timers.stop();
        let waited = now.since(*recovery.not_ready_since.get_or_insert(now));
        recovery.paused_until = Some(now.plus(timers::rnr_wait(code, waited, ops.random())));
        recovery.undo = None;
        self.congestion.cubic.restart();
        self.gap.waive();
        self.rewind(Counter::ReceivedRnr, ops);
    }

    #[inline]
    fn ack_deadline(&self) -> Option<Time> {
        self.recovery
            .timers
            .ack_deadline(&self.attributes, &self.congestion.rtt)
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
        let (rtt, timers) = (&self.congestion.rtt, &self.recovery.timers);
        let idle = self.progress.next == self.progress.acked;
        let probe = timers
            .probe_deadline(&self.attributes, rtt)
            .filter(|_| !idle);
        let Some(repair) = self.half_answered() else {
            return probe;
        };
        let since = timers.waiting_since()?;
        if !repair.patient {
            return Some(since.plus(rtt.smoothed / 4));
        }
        // The probe timer may have backed off beyond the ACK timeout. If that went off first, it
        // would resend one more packet, and so on for each packet of a lost window.
        let early = self
            .ack_deadline()
            .map(|due| since.plus(due.since(since) / 2));
        earliest(probe, early)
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
    pub(super) fn poll_recovery(&mut self, now: Time, ops: &mut impl RequesterOps) {
        if self.progress.acked == self.progress.sent {
            self.recovery.timers.stop();
            self.recovery.repair = None;
        } else if self.recovery.is_paused() {
            self.recovery.paused_until.take_if(|until| *until <= now);
        } else if self
            .recovery_deadline()
            .is_some_and(|deadline| deadline <= now)
        {
            self.handle_deadline(now, ops);
        }
    }

    fn handle_deadline(&mut self, now: Time, ops: &mut impl RequesterOps) {
        if self.ack_deadline().is_some_and(|deadline| deadline <= now) {
            ops.count(Counter::AckTimeout);
            let (timers, rtt) = (&mut self.recovery.timers, &self.congestion.rtt);
            if !timers.handle_timeout(now, &self.attributes, rtt, ops.random()) {
                ops.count(Counter::RetryExceeded);
                return self.fail(self.progress.acked, Status::RetryExceeded, ops);
            }
            self.gap.waive();
            if self.half_answered().is_some() {
                self.note_loss(now, ops);
                return self.rewind(Counter::AckTimeout, ops);
            }
            ops.count(Counter::Retry);
            self.probe(Counter::AckTimeout, now, ops);
        } else if self.gap.poll(now, self.progress.acked) {
            self.handle_gap(now, ops);
            self.rewind(Counter::Retry, ops);
        } else if self.half_answered().is_some() {
            self.note_loss(now, ops);
            self.rewind(Counter::Retry, ops);
        } else {
            ops.count(Counter::Probe);
            self.recovery.timers.handle_probe(ops.random());
            self.probe(Counter::Probe, now, ops);
        }
    }

    /// Sends the oldest packet again. As with TCP's tail loss probe (RFC 8985), the first time
    /// leaves the window alone.
    fn probe(&mut self, reason: Counter, now: Time, ops: &mut impl RequesterOps) {
        if self.recovery.timers.expiries() == 2 {
            self.collapse_window();
        }
        self.repair(1, reason, now, ops);
    }

    fn collapse_window(&mut self) {
        let (from, sent) = (self.progress.acked, self.progress.sent);
        let reading = self
            .window
            .oldest()
            .is_some_and(|(_, slot)| slot.request.operation.is_answered());
        let resent = self.reads.end_of(from).filter(|_| reading);
        let undo = Undo {
            checkpoint: self.congestion.cubic.checkpoint(),
            from,
            resent: resent.unwrap_or(from.plus(1)),
            sent,
        };
        let reported = from < self.congestion.reduced_until || self.is_going_back();
        self.recovery.undo = Some(undo).filter(|_| !reported);
        // The silence says nothing of the path's capacity if the window was mostly unused, or if
        // the peer has never answered, and may not have been connected yet.
        let used = sent.since(from) >= self.congestion.cubic.window() / 2;
        if used && self.congestion.rtt.smoothed != 0 {
            self.reduce_window();
        }
        self.congestion.cubic.collapse();
    }
}
