// SPDX-License-Identifier: GPL-2.0

//! Loss recovery: what to retransmit, and when.
//!
//! The IBTA's requester *goes back N*: it retransmits everything from the lost packet on. This one
//! first tries a *repair*, which retransmits only the oldest packets. A peer with an out-of-order
//! queue, such as this driver, then acknowledges all that was sent or NAKs the next gap. If its
//! ACKs stop short instead, it has dropped the later packets, and the requester goes back N.
//!
//! A *probe* is a repair of one packet that a timer starts, when the peer has been silent.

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
    counter::Counter,
    fault::Status,
    ops::RequesterOps,
    psn::Seq,
    time::{
        earliest,
        Time, //
    },
};

/// An RNR retry count of seven means no limit (IBTA).
const UNLIMITED_RNR_RETRIES: u8 = 7;

#[derive(Clone, Copy)]
struct Repair {
    /// When it began. It retransmits `span` packets, starting at `from`.
    at: Time,
    from: Seq,
    span: u32,
    /// Whether some of them have yet to leave.
    pending: bool,
    /// The first PSN that had not been sent then. An ACK of all before this ends the repair.
    until: Seq,
    /// Whether more ACKs may follow one that stops short. If so, only a long silence shows that the
    /// peer has dropped the later packets.
    more_acks_due: bool,
}

/// What is needed to restore the congestion window, if the timeout that collapsed it proves
/// spurious.
#[derive(Clone, Copy)]
struct Undo {
    checkpoint: Checkpoint,
    /// The PSNs in `from..resent` were retransmitted. All before `sent` had been sent by then.
    from: Seq,
    resent: Seq,
    sent: Seq,
}

#[derive(Default)]
pub(super) struct Recovery {
    pub(super) timers: Timers,
    /// When the first RNR NAK for the oldest packet came, and when the wait for the latest one
    /// ends.
    rnr_since: Option<Time>,
    paused_until: Option<Time>,
    repair: Option<Repair>,
    undo: Option<Undo>,
    /// The last retransmission began at the first of these PSNs, with all before the second sent.
    replay: (Seq, Seq),
    /// How many RNR retries have been used since the last progress.
    rnr_retries: u8,
    /// How often the oldest packet has been repaired or probed since the last RNR NAK that counted.
    copies: u8,
    /// How many RNR NAKs may still come for such copies. They use up no RNR retry.
    rnr_naks_due: u8,
}

impl Recovery {
    #[inline]
    pub(super) fn is_paused(&self) -> bool {
        self.paused_until.is_some()
    }

    #[inline]
    pub(super) fn is_in_rnr_retry(&self) -> bool {
        self.rnr_since.is_some()
    }

    /// Notes congestion that is certain, so that no earlier reduction of the window is undone.
    pub(super) fn forget_undo(&mut self) {
        self.undo = None;
    }

    /// Returns the PSN at which the repair stops, if one is being transmitted.
    #[inline]
    pub(super) fn repair_end(&self) -> Option<Seq> {
        let repair = self.repair.as_ref().filter(|repair| repair.pending)?;
        Some(repair.from.plus(repair.span))
    }
}

impl<W: 'static, S: DerefMut<Target = [Slot<W>]>> Requester<S> {
    /// Notes that the oldest packet has been acknowledged.
    #[inline]
    pub(super) fn handle_progress(&mut self, now: Time) {
        let (recovery, acked) = (&mut self.recovery, self.progress.acked);
        recovery
            .timers
            .handle_response(now, &self.attributes, &mut self.congestion.rtt);
        (recovery.rnr_since, recovery.paused_until) = (None, None);
        (recovery.rnr_retries, recovery.copies, recovery.rnr_naks_due) = (0, 0, 0);
        recovery
            .repair
            .take_if(|repair| !repair.pending && acked >= repair.until);
        // As in F-RTO (RFC 5682): a packet that was never retransmitted has been acknowledged, so
        // the timeout was spurious.
        if let Some(undo) = recovery.undo.take_if(|undo| acked > undo.resent) {
            if undo.sent > undo.resent {
                self.undo(undo);
            }
        }
    }

    /// Notes a duplicate response to `seq`. If a timeout had that retransmitted, both copies
    /// arrived, and the timeout was spurious.
    pub(super) fn handle_stale(&mut self, seq: Seq) {
        let resent = |undo: &mut Undo| (undo.from..undo.resent).contains(&seq);
        if let Some(undo) = self.recovery.undo.take_if(resent) {
            self.undo(undo);
        }
    }

    /// Notes that packets after a lost one have arrived. The path still works, so this is an
    /// ordinary loss, even if a timeout has collapsed the window before it was reported.
    fn handle_gap(&mut self, now: Time, ops: &mut impl RequesterOps<W>) {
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

    /// Returns whether responses to both an original and its retransmission may be on their way.
    #[inline]
    pub(super) fn is_replaying(&self) -> bool {
        self.progress.acked < self.recovery.replay.1
    }

    /// Returns whether a response to the last retransmission has come, after which no more are
    /// expected to the originals.
    pub(super) fn replay_has_begun(&self) -> bool {
        self.progress.acked > self.recovery.replay.0
    }

    /// Returns to new packets once a repair has been transmitted.
    #[inline]
    pub(super) fn end_repair(&mut self) {
        let done = self
            .recovery
            .repair_end()
            .is_some_and(|end| self.progress.next >= end);
        if let Some(repair) = self.recovery.repair.as_mut().filter(|_| done) {
            repair.pending = false;
            self.progress.next = self.progress.sent;
            self.wqes.seek(self.progress.sent);
        }
    }

    /// Goes back N: transmission continues from the oldest packet that is not acknowledged.
    fn rewind(&mut self, reason: Counter, ops: &mut impl RequesterOps<W>) {
        if self.is_replaying() {
            self.gap.forget_report();
        }
        let progress = &mut self.progress;
        ops.note_resend(reason, progress.acked, progress.sent);
        (progress.next, progress.ack_requested) = (progress.acked, progress.acked);
        self.wqes.seek(progress.acked);
        self.recovery.replay = (progress.acked, progress.sent);
        self.recovery.repair = None;
        self.congestion.rtt.cancel();
        ops.discard_out_of_order();
    }

    fn is_going_back(&self) -> bool {
        self.progress.next < self.progress.sent && self.recovery.repair_end().is_none()
    }

    /// Retransmits the oldest `span` packets or, if the requester is going back N, starts that
    /// again.
    fn repair(&mut self, span: u32, reason: Counter, now: Time, ops: &mut impl RequesterOps<W>) {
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
                more_acks_due: reason != Counter::ReceivedSequenceNak,
            });
        }
    }

    /// Counts a loss, and reduces the congestion window once for all the losses of a round trip.
    fn note_loss(&mut self, now: Time, ops: &mut impl RequesterOps<W>) {
        ops.count(Counter::Retry);
        self.recovery.timers.handle_loss(now);
        self.recovery.undo = None;
        self.reduce_window();
        self.pause_at_random(now, ops);
    }

    /// Delays the next packet by up to half a round trip, while the congestion window is at its
    /// least.
    ///
    /// A packet that is sent on an ACK reaches a full queue just as room has come free there.
    /// Without this pause a few connections would keep that queue to themselves, and the probes of
    /// all others would be dropped (Floyd and Jacobson, "On Traffic Phase Effects", 1992).
    #[inline]
    pub(super) fn pause_at_random(&mut self, now: Time, ops: &mut impl RequesterOps<W>) {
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

    /// Handles a PSN sequence error NAK for the oldest packet. It does not count against
    /// `retry_cnt`, since losses are normal on Ethernet. The ACK timeout still ends a QP that makes
    /// no progress.
    pub(super) fn handle_sequence_nak(&mut self, ops: &mut impl RequesterOps<W>) {
        ops.count(Counter::ReceivedSequenceNak);
        ops.count(Counter::PacketSequenceError);
        let (now, acked) = (ops.now(), self.progress.acked);
        self.process_acks(now, ops);
        let paused = self.recovery.is_paused();
        let span = match &mut self.recovery.repair {
            _ if paused => return,
            Some(repair) if repair.from == acked => {
                // The peer sent this NAK before the repair could reach it.
                if now.since(repair.at) < self.congestion.rtt.smoothed {
                    return;
                }
                repair.span
            }
            // The repair covers this gap too.
            Some(repair) if acked < repair.from.plus(repair.span) => {
                repair.more_acks_due = true;
                return;
            }
            // Another gap within one round trip suggests a burst of loss. Repairing one packet in
            // each round trip would be too slow for that.
            Some(repair) => repair.span.saturating_mul(4),
            None => 1,
        };
        self.handle_gap(now, ops);
        self.repair(span, Counter::ReceivedSequenceNak, now, ops);
    }

    /// Handles an RNR NAK: waits for at least the time that it asks for, and then retransmits, up
    /// to `rnr_retry` times (IBTA).
    pub(super) fn handle_rnr_nak(&mut self, code: u8, ops: &mut impl RequesterOps<W>) {
        ops.count(Counter::ReceivedRnr);
        let now = ops.now();
        self.process_acks(now, ops);
        let (recovery, allowed) = (&mut self.recovery, self.attributes.rnr_retries);
        let for_copy = recovery.rnr_naks_due != 0;
        recovery.rnr_naks_due = recovery.rnr_naks_due.saturating_sub(1);
        if recovery.is_paused() {
            return;
        }
        if !for_copy {
            if allowed != UNLIMITED_RNR_RETRIES && recovery.rnr_retries >= allowed {
                ops.count(Counter::RnrRetryExceeded);
                return self.fail(self.progress.acked, Status::RnrRetryExceeded, ops);
            }
            recovery.rnr_retries = recovery.rnr_retries.saturating_add(1);
            recovery.rnr_naks_due = core::mem::take(&mut recovery.copies);
        }
        // The peer is alive, so the count of timeouts starts again.
        let timers = &mut recovery.timers;
        timers.handle_response(now, &self.attributes, &mut self.congestion.rtt);
        timers.stop();
        let waited = now.since(*recovery.rnr_since.get_or_insert(now));
        recovery.paused_until = Some(now.plus(timers::rnr_wait(code, waited, ops.random())));
        recovery.undo = None;
        self.congestion.cubic.restart();
        self.gap.cancel();
        self.rewind(Counter::ReceivedRnr, ops);
    }

    #[inline]
    fn ack_deadline(&self) -> Option<Time> {
        self.recovery
            .timers
            .ack_deadline(&self.attributes, &self.congestion.rtt)
    }

    /// Returns the repair if it has been acknowledged, but packets that were sent before it have
    /// not.
    #[inline]
    fn partly_acked_repair(&self) -> Option<&Repair> {
        self.recovery
            .repair
            .as_ref()
            .filter(|repair| self.progress.acked > repair.from)
    }

    /// Returns when to probe or, after a repair whose ACKs have stopped short, when to go back N.
    #[inline]
    fn silence_deadline(&self) -> Option<Time> {
        let (rtt, timers) = (&self.congestion.rtt, &self.recovery.timers);
        let idle = self.progress.next == self.progress.acked;
        let probe = timers
            .probe_deadline(&self.attributes, rtt)
            .filter(|_| !idle);
        let Some(repair) = self.partly_acked_repair() else {
            return probe;
        };
        let since = timers.waiting_since()?;
        if !repair.more_acks_due {
            return Some(since.plus(rtt.smoothed / 4));
        }
        // The probe timer may have backed off beyond the ACK timeout, so go back N at half of that
        // timeout. Otherwise each packet of a lost window would cost a timeout.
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
    pub(super) fn poll_recovery(&mut self, now: Time, ops: &mut impl RequesterOps<W>) {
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

    fn handle_deadline(&mut self, now: Time, ops: &mut impl RequesterOps<W>) {
        if self.ack_deadline().is_some_and(|deadline| deadline <= now) {
            ops.count(Counter::AckTimeout);
            let (timers, rtt) = (&mut self.recovery.timers, &self.congestion.rtt);
            if !timers.handle_timeout(now, &self.attributes, rtt, ops.random()) {
                ops.count(Counter::RetryExceeded);
                return self.fail(self.progress.acked, Status::RetryExceeded, ops);
            }
            self.gap.cancel();
            if self.partly_acked_repair().is_some() {
                self.note_loss(now, ops);
                return self.rewind(Counter::AckTimeout, ops);
            }
            ops.count(Counter::Retry);
            self.probe(Counter::AckTimeout, now, ops);
        } else if self.gap.poll(now, self.progress.acked) {
            self.handle_gap(now, ops);
            self.rewind(Counter::Retry, ops);
        } else if self.partly_acked_repair().is_some() {
            self.note_loss(now, ops);
            self.rewind(Counter::Retry, ops);
        } else {
            ops.count(Counter::Probe);
            self.recovery.timers.handle_probe(ops.random());
            self.probe(Counter::Probe, now, ops);
        }
    }

    /// Retransmits the oldest packet. As with TCP's tail loss probe (RFC 8985), the first probe
    /// leaves the congestion window alone. The second collapses it.
    fn probe(&mut self, reason: Counter, now: Time, ops: &mut impl RequesterOps<W>) {
        if self.recovery.timers.expiries() == 2 {
            self.collapse_window();
        }
        self.repair(1, reason, now, ops);
    }

    fn collapse_window(&mut self) {
        let (from, sent) = (self.progress.acked, self.progress.sent);
        let reading = self
            .wqes
            .oldest()
            .is_some_and(|(entry, _)| entry.request.operation.is_rd_atomic());
        let resent = self.rd_atomics.end_of(from).filter(|_| reading);
        let undo = Undo {
            checkpoint: self.congestion.cubic.checkpoint(),
            from,
            resent: resent.unwrap_or(from.plus(1)),
            sent,
        };
        let reported = from < self.congestion.reduced_until || self.is_going_back();
        self.recovery.undo = Some(undo).filter(|_| !reported);
        // The timeout says nothing of the path's capacity if the window was mostly unused, or if
        // the peer has never responded: its QP may not have reached RTR yet.
        let used = sent.since(from) >= self.congestion.cubic.window() / 2;
        if used && self.congestion.rtt.smoothed != 0 {
            self.reduce_window();
        }
        self.congestion.cubic.collapse();
    }
}
