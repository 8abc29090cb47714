// SPDX-License-Identifier: GPL-2.0

//! The requester: the half of a QP that transmits its send WQEs and completes them.
//!
//! The C driver splits this into a requester and a completer. Here they are one state machine,
//! since both work on the outstanding WQEs.

mod ack;
mod outstanding;
mod retry;
mod timers;
mod transmit;

use core::ops::DerefMut;

pub use outstanding::Slot;

use self::{
    outstanding::{
        Outstanding,
        RdAtomics, //
    },
    retry::Recovery,
};
use crate::{
    congestion::{
        Alpha,
        Cubic,
        NotificationPoint,
        Pacer,
        Rate,
        Rtt, //
    },
    counter::Counter,
    fault::{
        Event,
        Status, //
    },
    gap::Gap,
    machine::{
        StateMachine,
        Verdict, //
    },
    ops::{
        QpOps,
        RequesterOps,
        WriteCursor, //
    },
    psn::{
        Psn,
        Seq, //
    },
    qp::{
        Attributes,
        State,
        Transport, //
    },
    reason::Reason,
    time::{
        earliest,
        Time, //
    },
    wire::{
        ExpectedMiddles,
        Packet,
        PacketKind, //
    },
    wqe::{
        Operation,
        Request, //
    },
};

/// The requester's PSNs.
#[derive(Default)]
struct Progress {
    /// The QP's `sq_psn`.
    start: Seq,
    /// All before this is acknowledged and, for a READ or an atomic, has had its response.
    acked: Seq,
    /// The peer has executed all before this, though responses to READs or atomics may be missing.
    executed: Seq,
    /// The next packet to send, which is before `first_unsent` during a retransmission.
    next: Seq,
    /// The first packet that was never sent, like TCP's `snd_max`.
    first_unsent: Seq,
    /// The PSN from which the interval to the next AckReq is counted: that of the last packet with
    /// AckReq set, or the one at which a retransmission has begun since.
    ack_requested: Seq,
    /// The newest LAST or ONLY packet that was sent without AckReq because another WQE was to
    /// follow. `None` once a later packet has had AckReq set.
    ackreq_omitted_at: Option<Seq>,
}

/// The state of congestion control.
#[derive(Default)]
struct CongestionState {
    cubic: Cubic,
    rtt: Rtt,
    pacer: Pacer,
    rate: Rate,
    alpha: Alpha,
    /// The congestion window held back a packet while those before this PSN were in flight. Only
    /// their ACKs may grow it, since an unused window has not been tested (RFC 9438).
    cwnd_limited_end: Seq,
    /// A loss or ECN mark before this PSN belongs to the congestion that was last reacted to.
    recovery_point: Seq,
    /// The PSN that ends the round trip over which `alpha` averages ECN marks.
    alpha_round_end: Seq,
}

/// The requester's state machine. `S` is the storage for its outstanding WQEs.
pub struct Requester<S> {
    attributes: Attributes,
    wqes: Outstanding<S>,
    rd_atomics: RdAtomics,
    progress: Progress,
    /// The value of `progress.acked` at the last poll.
    polled: Seq,
    congestion: CongestionState,
    recovery: Recovery,
    /// The gap in the responses.
    gap: Gap,
    /// Sends CNPs for READ responses that have an ECN mark.
    notification_point: NotificationPoint,
    /// Whether the peer has shown that it is not the C driver: see
    /// [`crate::wire::Header::migreq_clear`].
    peer_sets_migreq: bool,
    /// Whether to raise an event once the send queue has drained.
    announce_drain: bool,
}

/// Counts a WQE that fails with `status`, if there is a counter for that.
fn count_failure(status: Status, ops: &mut impl QpOps) {
    ops.count(match status {
        Status::RemoteAccess => Counter::RequesterAccessError,
        Status::RemoteInvalidRequest => Counter::RequesterInvalidRequest,
        Status::RetryExceeded => Counter::RetryExceeded,
        Status::RnrRetryExceeded => Counter::RnrRetryExceeded,
        _ => return,
    });
}

impl<W: 'static, S: DerefMut<Target = [Slot<W>]>> Requester<S> {
    /// Creates a requester that has up to one WQE outstanding for each of `slots`, whose number
    /// must be a power of two.
    pub fn new(attributes: Attributes, slots: S) -> Self {
        Self {
            attributes,
            wqes: Outstanding::new(slots),
            rd_atomics: RdAtomics::default(),
            progress: Progress::default(),
            polled: Seq::default(),
            congestion: CongestionState::default(),
            recovery: Recovery::default(),
            gap: Gap::default(),
            notification_point: NotificationPoint::default(),
            peer_sets_migreq: false,
            announce_drain: false,
        }
    }

    /// Changes the settings.
    pub fn configure(&mut self, attributes: Attributes) {
        self.attributes = attributes;
    }

    /// Forgets all WQEs, without completing them, and starts afresh from `psn`.
    pub fn restart(&mut self, psn: Psn) {
        let start = Seq::start(psn);
        self.wqes.clear(start);
        self.rd_atomics.clear();
        self.progress = Progress {
            start,
            acked: start,
            executed: start,
            next: start,
            first_unsent: start,
            ack_requested: start,
            ackreq_omitted_at: None,
        };
        self.polled = start;
        self.congestion = CongestionState::default();
        self.recovery = Recovery::default();
        self.gap = Gap::default();
        self.peer_sets_migreq = false;
        self.announce_drain = false;
    }

    /// Returns the PSN of the next new packet.
    pub fn psn(&self) -> Psn {
        self.progress.first_unsent.psn()
    }

    /// Returns the oldest PSN that is not acknowledged.
    pub fn unacked_psn(&self) -> Psn {
        self.progress.acked.psn()
    }

    /// Returns how many packets may be in flight.
    #[inline]
    pub fn congestion_window(&self) -> u32 {
        self.congestion.cubic.window()
    }

    /// Returns the smoothed round-trip time in nanoseconds, or zero before the first sample.
    pub fn round_trip(&self) -> u64 {
        self.congestion.rtt.smoothed
    }

    /// Returns whether a WQE has begun and not yet completed.
    pub fn is_busy(&self) -> bool {
        self.wqes.has_begun()
    }

    /// Says whether [`Event::Drained`] is wanted, as the QP enters [`State::SendDrain`].
    pub fn announce_drain(&mut self, wanted: bool) {
        self.announce_drain = wanted;
    }

    /// Completes the oldest WQEs as far as they have finished. Completions are in posting order
    /// (IBTA).
    #[inline]
    fn retire(&mut self, ops: &mut impl RequesterOps<W>) {
        while let Some((entry, _)) = self.wqes.oldest() {
            if entry.failure.is_some() {
                return self.stop(ops);
            }
            if !self.wqes.has_begun() || entry.end() > self.progress.acked {
                return;
            }
            self.wqes.complete_oldest(Status::Success, ops);
        }
    }

    /// Stops the QP, and fails the WQE that has the PSN `seq` with `status`, for the `reason` that
    /// its request gives.
    #[cold]
    fn fail(
        &mut self,
        seq: Seq,
        status: Status,
        reason: impl FnOnce(&Request) -> Reason,
        ops: &mut impl RequesterOps<W>,
    ) {
        count_failure(status, ops);
        if let Some((request, wqe)) = self.wqes.fail_at(seq, status) {
            ops.explain(wqe, request, Some(status), reason(request));
        }
        self.stop(ops);
    }

    /// Says why the oldest WQE makes no progress.
    #[cold]
    fn explain_wait(&self, reason: Reason, ops: &mut impl RequesterOps<W>) {
        if let Some((entry, wqe)) = self.wqes.oldest() {
            ops.explain(wqe, &entry.request, None, reason);
        }
    }

    /// Enters the error state, or SQE for UC and UD (IBTA), and completes all outstanding WQEs. The
    /// state changes first, so that a consumer that sees the failed completion also sees the new
    /// state.
    fn stop(&mut self, ops: &mut impl RequesterOps<W>) {
        ops.enter(match self.attributes.transport {
            Transport::Rc => State::Error,
            Transport::Uc | Transport::Ud => State::SendError,
        });
        // Only the first failure keeps its status. All other WQEs are flushed.
        let mut reported = false;
        while let Some((entry, _)) = self.wqes.oldest() {
            let status = entry
                .failure
                .filter(|_| !core::mem::replace(&mut reported, true));
            self.wqes
                .complete_oldest(status.unwrap_or(Status::Flushed), ops);
        }
    }

    /// Completes the outstanding WQEs, and all that are still in the send queue, as flushed.
    fn flush_wqes(&mut self, ops: &mut impl RequesterOps<W>) {
        while self.wqes.oldest().is_some() {
            self.wqes.complete_oldest(Status::Flushed, ops);
        }
        if let Some(wqe) = self.wqes.free_wqe() {
            while let Some(request) = ops.next_send_wqe(wqe) {
                ops.complete(wqe, &request, Status::Flushed);
            }
        }
        ops.discard_out_of_order();
        self.restart(self.psn());
    }
}

impl<W: 'static, S: DerefMut<Target = [Slot<W>]>, O: RequesterOps<W>> StateMachine<O>
    for Requester<S>
{
    #[inline]
    fn expected(&self) -> Seq {
        self.progress.acked
    }

    #[inline]
    fn handle_packet(&mut self, packet: &Packet<'_>, ops: &mut O) -> Verdict {
        self.process(packet, ops).unwrap_or_else(|reason| {
            ops.count(reason);
            Verdict::Done
        })
    }

    fn poll(&mut self, ops: &mut O) -> Option<Time> {
        if ops.state().sends() {
            let now = ops.now();
            self.notification_point.poll(now, &self.attributes, ops);
            self.process_acks(now, ops);
            self.poll_recovery(now, ops);
            self.transmit(now, ops);
        }
        match ops.state() {
            State::SendDrain if self.announce_drain && !self.is_busy() => {
                self.announce_drain = false;
                ops.raise(Event::Drained);
            }
            State::Error | State::SendError if ops.may_flush() => self.flush_wqes(ops),
            _ => {}
        }
        let deadline = earliest(self.recovery_deadline(), self.congestion.pacer.deadline());
        deadline.filter(|_| ops.state().sends())
    }

    /// These are the MIDDLE responses to the oldest READ request.
    #[inline]
    fn fast_path(&self, ops: &O) -> Option<ExpectedMiddles> {
        let (next, mtu) = (self.progress.acked, self.attributes.mtu);
        let (oldest, _) = self
            .wqes
            .oldest()
            .filter(|_| self.gap.is_closed() && ops.state().sends())?;
        let end = self
            .rd_atomics
            .end_of(next)
            .filter(|_| matches!(oldest.request.operation, Operation::Read(_)))?;
        ExpectedMiddles::new(
            Transport::Rc,
            PacketKind::ReadResponse,
            mtu,
            next,
            end.since(next.plus(1)),
        )
    }

    #[inline]
    fn write_cursor<'a>(
        &'a self,
        middles: &ExpectedMiddles,
        ops: &'a mut O,
    ) -> Option<impl WriteCursor> {
        let (entry, wqe) = self.wqes.oldest()?;
        ops.write_cursor(
            wqe,
            self.attributes
                .mtu
                .payload_of(middles.next().since(entry.first)),
        )
    }

    #[inline]
    fn finish_fast_path(&mut self, middles: &ExpectedMiddles) {
        self.progress.acked = middles.next();
    }

    #[inline]
    fn is_in_rnr_retry(&self) -> bool {
        self.recovery.is_in_rnr_retry()
    }
}
