// SPDX-License-Identifier: GPL-2.0

//! Loss recovery: what to retransmit, and when.
//!
//! The IBTA's requester *goes back N*: it retransmits everything from the lost packet on. This one
//! first tries a *selective retransmission* of only the oldest packets. A peer with an out-of-order
//! queue, such as this driver, then acknowledges all that was sent or NAKs the next gap. If only a
//! *partial ACK* comes, which covers less than was sent before the retransmission (as in NewReno),
//! the peer has dropped the later packets, and the requester goes back N.
//!
//! A *probe* is a selective retransmission of one packet that a timer starts, when the peer has
//! been silent. If that packet is a READ request, it asks for all its missing responses again.
//! While the requester is going back N, a probe restarts that instead.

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
    reason::Reason,
    time::{
        earliest,
        Time,
        SECOND, //
    },
};

/// An RNR retry count of seven means no limit (IBTA).
const UNLIMITED_RNR_RETRIES: u8 = 7;
/// Many programs meet RNR NAKs as a matter of course. A wait is explained only once a person would
/// notice it.
const LONG_RNR_WAIT: u64 = SECOND;

#[derive(Clone, Copy)]
struct SelectiveRetransmit {
    /// When it began. It retransmits `span` packets, starting at `from`.
    at: Time,
    from: Seq,
    span: u32,
    /// Whether some of them have yet to leave.
    pending: bool,
    /// The first PSN that had not been sent then. An ACK of all before this ends it.
    until: Seq,
    /// Whether a timer started it, or a NAK came for a PSN within its span. More ACKs may then
    /// follow a partial ACK, so only a long silence shows that the peer has dropped the later
    /// packets.
    more_acks_due: bool,
}

/// What is needed to restore the congestion window, if the timeout that collapsed it proves
/// spurious.
#[derive(Clone, Copy)]
struct Undo {
    checkpoint: Checkpoint,
    /// The PSNs in `from..resent` were retransmitted. All before `first_unsent` had been sent by
    /// then.
    from: Seq,
    resent: Seq,
    first_unsent: Seq,
}

#[derive(Default)]
pub(super) struct Recovery {
    pub(super) timers: Timers,
    /// When the first RNR NAK for the oldest packet came, and when the wait for the latest one
    /// ends.
    rnr_since: Option<Time>,
    rnr_wait_until: Option<Time>,
    selective: Option<SelectiveRetransmit>,
    undo: Option<Undo>,
    /// The PSN at which the last retransmission of either kind began, and the first that was unsent
    /// at that time.
    retransmit_from: Seq,
    retransmit_end: Seq,
    /// How many RNR retries have been used since the last progress.
    rnr_retries: u8,
    /// How often the oldest packet has been retransmitted for a sequence NAK or a timer, since the
    /// last RNR NAK that used up an RNR retry.
    retransmits: u8,
    /// How many RNR NAKs may still come for those retransmissions. By our own rule they use up no
    /// RNR retry, since the peer has not had an RNR wait in which to post a receive.
    rnr_naks_due: u8,
}

impl Recovery {
    #[inline]
    pub(super) fn is_in_rnr_wait(&self) -> bool {
        self.rnr_wait_until.is_some()
    }

    #[inline]
    pub(super) fn is_in_rnr_retry(&self) -> bool {
        self.rnr_since.is_some()
    }

    /// Uses up one of the `allowed` RNR retries, unless none is left.
    pub(super) fn take_rnr_retry(&mut self, allowed: u8) -> bool {
        let left = allowed == UNLIMITED_RNR_RETRIES || self.rnr_retries < allowed;
        self.rnr_retries = self.rnr_retries.saturating_add(1);
        left
    }

    /// Notes congestion that is certain, so that no earlier reduction of the window is undone.
    pub(super) fn forget_undo(&mut self) {
        self.undo = None;
    }

    /// Returns the PSN at which the selective retransmission stops, if one is being transmitted.
    #[inline]
    pub(super) fn selective_end(&self) -> Option<Seq> {
        let selective = self
            .selective
            .as_ref()
            .filter(|selective| selective.pending)?;
        Some(selective.from.plus(selective.span))
    }
}

impl<W: 'static, S: DerefMut<Target = [Slot<W>]>> Requester<S> {
    /// Notes that the oldest packet has been acknowledged.
    #[inline]
    pub(super) fn handle_progress(&mut self, now: Time) {
        let (recovery, acked) = (&mut self.recovery, self.progress.acked);
        recovery
            .timers
            .restart(now, &self.attributes, &mut self.congestion.rtt);
        (recovery.rnr_since, recovery.rnr_wait_until) = (None, None);
        (
            recovery.rnr_retries,
            recovery.retransmits,
            recovery.rnr_naks_due,
        ) = (0, 0, 0);
        recovery
            .selective
            .take_if(|selective| !selective.pending && acked >= selective.until);
        // As in F-RTO (RFC 5682): a packet that was never retransmitted has been acknowledged, so
        // the timeout was spurious.
        if let Some(undo) = recovery.undo.take_if(|undo| acked > undo.resent) {
            if undo.first_unsent > undo.resent {
                self.undo(undo);
            }
        }
    }

    /// Notes a duplicate response to `seq`. If a timeout had that retransmitted, the original
    /// arrived too, and the timeout was spurious.
    pub(super) fn handle_stale(&mut self, seq: Seq) {
        let resent = |undo: &mut Undo| (undo.from..undo.resent).contains(&seq);
        if let Some(undo) = self.recovery.undo.take_if(resent) {
            self.undo(undo);
        }
    }

    /// Notes that packets after a lost one have arrived. The path still works, so this is an
    /// ordinary loss, even if a timeout has collapsed the window before the gap was noticed.
    fn handle_gap(&mut self, now: Time, ops: &mut impl RequesterOps<W>) {
        if let Some(undo) = self.recovery.undo.take() {
            self.undo(undo);
        }
        self.note_loss(now, ops);
    }

    fn undo(&mut self, undo: Undo) {
        let congestion = &mut self.congestion;
        congestion.cubic.undo(undo.checkpoint);
        congestion.recovery_point = congestion.recovery_point.min(undo.from);
    }

    /// Returns whether responses to both an original and its retransmission may be on their way.
    #[inline]
    pub(super) fn is_retransmit_unacked(&self) -> bool {
        self.progress.acked < self.recovery.retransmit_end
    }

    /// Returns whether a response to the last retransmission has come, after which no more are
    /// expected to the originals.
    pub(super) fn retransmit_was_answered(&self) -> bool {
        self.progress.acked > self.recovery.retransmit_from
    }

    /// Returns to new packets once a selective retransmission has been sent.
    #[inline]
    pub(super) fn end_selective(&mut self) {
        let done = self
            .recovery
            .selective_end()
            .is_some_and(|end| self.progress.next >= end);
        if let Some(selective) = self.recovery.selective.as_mut().filter(|_| done) {
            selective.pending = false;
            self.progress.next = self.progress.first_unsent;
            self.wqes.seek(self.progress.first_unsent);
        }
    }

    /// Goes back N: transmission continues from the oldest packet that is not acknowledged.
    fn rewind(&mut self, reason: Counter, ops: &mut impl RequesterOps<W>) {
        if self.is_retransmit_unacked() {
            self.gap.forget_loss();
        }
        let progress = &mut self.progress;
        ops.note_resend(reason, progress.acked, progress.first_unsent);
        (progress.next, progress.ack_requested) = (progress.acked, progress.acked);
        self.wqes.seek(progress.acked);
        self.recovery.retransmit_from = progress.acked;
        self.recovery.retransmit_end = progress.first_unsent;
        self.recovery.selective = None;
        self.congestion.rtt.cancel();
        ops.discard_out_of_order();
    }

    fn is_going_back(&self) -> bool {
        self.progress.next < self.progress.first_unsent && self.recovery.selective_end().is_none()
    }

    /// Retransmits the oldest `span` packets or, if the requester is going back N, starts that
    /// again.
    fn retransmit_selectively(
        &mut self,
        span: u32,
        reason: Counter,
        now: Time,
        ops: &mut impl RequesterOps<W>,
    ) {
        let (from, until) = (self.progress.acked, self.progress.first_unsent);
        let going_back = self.is_going_back();
        self.rewind(reason, ops);
        self.recovery.retransmits = self.recovery.retransmits.saturating_add(1);
        if !going_back {
            let span = span
                .min(until.since(from))
                .min(self.congestion.cubic.window());
            self.recovery.selective = Some(SelectiveRetransmit {
                at: now,
                from,
                span,
                pending: true,
                until,
                // Any other reason is a timer.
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
        self.add_send_jitter(now, ops);
    }

    /// Delays the next packet by up to half a round trip, while the congestion window is at its
    /// least.
    ///
    /// An ACK-clocked packet reaches the bottleneck's full queue just as a slot has come free.
    /// Without this jitter a few connections would keep that queue to themselves, and the probes of
    /// all others would be dropped (Floyd and Jacobson, "On Traffic Phase Effects", 1992).
    #[inline]
    pub(super) fn add_send_jitter(&mut self, now: Time, ops: &mut impl RequesterOps<W>) {
        let congestion = &mut self.congestion;
        // On a shorter path there is no standing queue, and the pacer could not keep the time.
        if congestion.cubic.is_smallest() && congestion.rtt.smoothed > Pacer::BUCKET_TIME {
            let jitter = (congestion.rtt.smoothed / 512).saturating_mul(ops.random().into());
            congestion.pacer.delay_until(now.plus(jitter));
        }
    }

    fn reduce_window(&mut self) {
        if self.progress.acked >= self.congestion.recovery_point {
            let no_queue = self.congestion.rtt.shows_no_queue();
            self.congestion.cubic.handle_loss(no_queue);
            self.congestion.recovery_point = self.progress.first_unsent;
        }
    }

    /// Handles a PSN sequence error NAK for the oldest packet. Unlike in the IBTA and the C driver,
    /// it does not count against `retry_cnt`, since losses are normal on Ethernet. The ACK timeout
    /// still ends a QP that makes no progress.
    pub(super) fn handle_sequence_nak(&mut self, ops: &mut impl RequesterOps<W>) {
        ops.count(Counter::ReceivedSequenceNak);
        ops.count(Counter::PacketSequenceError);
        let (now, acked) = (ops.now(), self.progress.acked);
        self.process_acks(now, ops);
        let in_rnr_wait = self.recovery.is_in_rnr_wait();
        let span = match &mut self.recovery.selective {
            _ if in_rnr_wait => return,
            Some(selective) if selective.from == acked => {
                // The peer sent this NAK before the retransmission could reach it.
                if now.since(selective.at) < self.congestion.rtt.smoothed {
                    return;
                }
                selective.span
            }
            // The retransmission covers this gap too.
            Some(selective) if acked < selective.from.plus(selective.span) => {
                selective.more_acks_due = true;
                return;
            }
            // Another gap within one round trip suggests a burst of loss. Retransmitting one packet
            // in each round trip would be too slow for that.
            Some(selective) => selective.span.saturating_mul(4),
            None => 1,
        };
        self.handle_gap(now, ops);
        self.retransmit_selectively(span, Counter::ReceivedSequenceNak, now, ops);
    }

    /// Handles an RNR NAK: waits for at least the time that it asks for, and then retransmits, up
    /// to `rnr_retry` times (IBTA).
    pub(super) fn handle_rnr_nak(&mut self, code: u8, ops: &mut impl RequesterOps<W>) {
        ops.count(Counter::ReceivedRnr);
        let now = ops.now();
        self.process_acks(now, ops);
        let (recovery, allowed) = (&mut self.recovery, self.attributes.rnr_retries);
        let reason = Reason::RnrRetries { retries: allowed };
        let for_retransmit = recovery.rnr_naks_due != 0;
        recovery.rnr_naks_due = recovery.rnr_naks_due.saturating_sub(1);
        if recovery.is_in_rnr_wait() {
            return;
        }
        if !for_retransmit {
            if !recovery.take_rnr_retry(allowed) {
                let status = Status::RnrRetryExceeded;
                return self.fail(self.progress.acked, status, |_| reason, ops);
            }
            recovery.rnr_naks_due = core::mem::take(&mut recovery.retransmits);
        }
        // The peer is alive, so the count of timeouts starts again.
        let timers = &mut recovery.timers;
        timers.restart(now, &self.attributes, &mut self.congestion.rtt);
        timers.stop();
        let waited = now.since(*recovery.rnr_since.get_or_insert(now));
        recovery.rnr_wait_until = Some(now.plus(timers::rnr_wait(code, waited, ops.random())));
        recovery.undo = None;
        self.congestion.cubic.restart();
        self.gap.cancel();
        self.rewind(Counter::ReceivedRnr, ops);
        if waited >= LONG_RNR_WAIT {
            self.explain_wait(reason, ops);
        }
    }

    #[inline]
    fn ack_deadline(&self) -> Option<Time> {
        self.recovery
            .timers
            .ack_deadline(&self.attributes, &self.congestion.rtt)
    }

    /// Returns the selective retransmission if it has had a partial ACK: at least its first packet
    /// is acknowledged, but not all that was sent before it began.
    #[inline]
    fn partly_acked_selective(&self) -> Option<&SelectiveRetransmit> {
        self.recovery
            .selective
            .as_ref()
            .filter(|selective| self.progress.acked > selective.from)
    }

    /// Returns when to probe or, after a partial ACK, when to go back N.
    #[inline]
    fn silence_deadline(&self) -> Option<Time> {
        let (rtt, timers) = (&self.congestion.rtt, &self.recovery.timers);
        let idle = self.progress.next == self.progress.acked;
        let probe = timers
            .probe_deadline(&self.attributes, rtt)
            .filter(|_| !idle);
        let Some(selective) = self.partly_acked_selective() else {
            return probe;
        };
        let since = timers.waiting_since()?;
        if !selective.more_acks_due {
            // Allow for an ACK or NAK that is just behind the partial ACK. The quarter of a round
            // trip is our own choice.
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
        if self.progress.acked == self.progress.first_unsent || self.recovery.is_in_rnr_wait() {
            return self.recovery.rnr_wait_until;
        }
        earliest(
            earliest(self.ack_deadline(), self.silence_deadline()),
            self.gap.deadline(),
        )
    }

    #[inline]
    pub(super) fn poll_recovery(&mut self, now: Time, ops: &mut impl RequesterOps<W>) {
        if self.progress.acked == self.progress.first_unsent {
            self.recovery.timers.stop();
            self.recovery.selective = None;
        } else if self.recovery.is_in_rnr_wait() {
            self.recovery.rnr_wait_until.take_if(|until| *until <= now);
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
                return self.give_up(ops);
            }
            self.gap.cancel();
            if self.partly_acked_selective().is_some() {
                self.note_loss(now, ops);
                return self.rewind(Counter::AckTimeout, ops);
            }
            ops.count(Counter::Retry);
            self.probe(Counter::AckTimeout, now, ops);
        } else if self.gap.poll(now, self.progress.acked) {
            self.handle_gap(now, ops);
            self.rewind(Counter::Retry, ops);
        } else if self.partly_acked_selective().is_some() {
            self.note_loss(now, ops);
            self.rewind(Counter::Retry, ops);
        } else {
            ops.count(Counter::Probe);
            self.recovery.timers.handle_probe(ops.random());
            self.probe(Counter::Probe, now, ops);
        }
    }

    /// Fails the oldest WQE, whose retries are used up.
    fn give_up(&mut self, ops: &mut impl RequesterOps<W>) {
        let (attributes, acked) = (&self.attributes, self.progress.acked);
        let peer = attributes.peer;
        let reason = match acked == self.progress.start {
            true => Reason::NeverAnswered { peer },
            false => Reason::NoAnswer {
                peer,
                timeout: attributes.timeout,
                retries: attributes.retries,
            },
        };
        self.fail(acked, Status::RetryExceeded, |_| reason, ops);
    }

    /// Retransmits the oldest packet. As with TCP's tail loss probe (RFC 8985), the first probe
    /// leaves the congestion window alone. The second collapses it.
    fn probe(&mut self, reason: Counter, now: Time, ops: &mut impl RequesterOps<W>) {
        if self.recovery.timers.expiries() == 2 {
            self.collapse_window();
        }
        self.retransmit_selectively(1, reason, now, ops);
    }

    fn collapse_window(&mut self) {
        let (from, first_unsent) = (self.progress.acked, self.progress.first_unsent);
        let reading = self
            .wqes
            .oldest()
            .is_some_and(|(entry, _)| entry.request.operation.is_rd_atomic());
        let resent = self.rd_atomics.end_of(from).filter(|_| reading);
        let undo = Undo {
            checkpoint: self.congestion.cubic.checkpoint(),
            from,
            resent: resent.unwrap_or(from.plus(1)),
            first_unsent,
        };
        let already_in_recovery = from < self.congestion.recovery_point || self.is_going_back();
        self.recovery.undo = Some(undo).filter(|_| !already_in_recovery);
        // The timeout says nothing of the path's capacity if the window was mostly unused, or if
        // the peer has never responded: its QP may not have reached RTR yet.
        let used = first_unsent.since(from) >= self.congestion.cubic.window() / 2;
        if used && self.congestion.rtt.smoothed != 0 {
            self.reduce_window();
        }
        self.congestion.cubic.collapse();
    }
}
