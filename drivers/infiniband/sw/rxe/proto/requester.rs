// SPDX-License-Identifier: GPL-2.0

//! The half of a QP that sends its requests and completes them.
//!
//! The requester and the completer of the specification are one machine, since they share the
//! window of requests under way.

mod ack;
mod retry;
mod timers;
mod transmit;
mod window;

use core::ops::DerefMut;

pub use window::Slot;

use self::{
    retry::Recovery,
    window::{
        Reads,
        Window, //
    },
};
use crate::{
    congestion::{
        Alpha, //
        Cubic,
        Notifier,
        Pacer,
        Rate,
        Rtt,
    },
    fault::{
        Counter,
        Event,
        Status, //
    },
    gap::Gap,
    ops::RequesterOps,
    psn::{
        Psn,
        Seq, //
    },
    qp::{
        Attributes,
        State,
        Transport, //
    },
    time::{
        earliest,
        Time, //
    },
};

/// How far the stream of packets has come.
#[derive(Default)]
struct Progress {
    /// All before this is acknowledged, and answered if it needs that.
    acked: Seq,
    /// The peer has carried out all before this, though responses may be missing.
    executed: Seq,
    /// The next packet to send, which is before `sent` while resending.
    next: Seq,
    /// The first packet that was never sent.
    sent: Seq,
    /// The first position that no request has been given.
    assigned: Seq,
    /// The last packet that asked for an answer.
    asked: Seq,
    /// The end of a message since then, which left that to the next one.
    unasked: Option<Seq>,
}

/// What governs the speed.
#[derive(Default)]
struct CongestionState {
    cubic: Cubic,
    rtt: Rtt,
    pacer: Pacer,
    rate: Rate,
    alpha: Alpha,
    /// The window held back a packet while those before this were in flight.
    limited_until: Seq,
    /// A loss or mark before this belongs to the congestion that was last reacted to.
    reduced_until: Seq,
    /// The end of the round trip over which marks are averaged.
    round_until: Seq,
}

/// The sending half of a QP. `S` is the storage of its window.
pub struct Requester<S> {
    attributes: Attributes,
    window: Window<S>,
    reads: Reads,
    progress: Progress,
    /// The value of `progress.acked` at the last poll.
    polled: Seq,
    congestion: CongestionState,
    recovery: Recovery,
    /// The gap in the responses.
    gap: Gap,
    notifier: Notifier,
    /// Whether the peer has shown that it is not the C driver, which never sets MigReq.
    peer_sets_migreq: bool,
    /// Whether to raise an event once the send queue has drained.
    announce_drain: bool,
}

impl<S: DerefMut<Target = [Slot]>> Requester<S> {
    /// Creates a sender that has as many requests under way as there are `slots`, whose number
    /// must be a power of two.
    pub fn new(attributes: Attributes, slots: S) -> Self {
        Self {
            attributes,
            window: Window::new(slots),
            reads: Reads::default(),
            progress: Progress::default(),
            polled: Seq::default(),
            congestion: CongestionState::default(),
            recovery: Recovery::default(),
            gap: Gap::default(),
            notifier: Notifier::default(),
            peer_sets_migreq: false,
            announce_drain: false,
        }
    }

    /// Changes the settings.
    pub fn configure(&mut self, attributes: Attributes) {
        self.attributes = attributes;
    }

    /// Forgets all requests, without completing them, and starts afresh from `psn`.
    pub fn restart(&mut self, psn: Psn) {
        let start = Seq::start(psn);
        self.window.clear();
        self.reads.clear();
        self.progress = Progress {
            acked: start,
            executed: start,
            next: start,
            sent: start,
            assigned: start,
            asked: start,
            unasked: None,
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
        self.progress.sent.psn()
    }

    /// Returns the position of the next response.
    #[inline]
    pub fn expected(&self) -> Seq {
        self.progress.acked
    }

    /// Returns how many packets may be in flight.
    #[inline]
    pub fn congestion_window(&self) -> u32 {
        self.congestion.cubic.window()
    }

    /// Returns the smoothed round-trip time in nanoseconds, or zero before the first answer.
    pub fn round_trip(&self) -> u64 {
        self.congestion.rtt.smoothed
    }

    /// Returns whether a request has begun and not yet completed.
    pub fn is_busy(&self) -> bool {
        self.window.has_begun()
    }

    /// Returns whether the peer has had no receive for the oldest request, and has not yet taken it.
    #[inline]
    pub fn peer_is_not_ready(&self) -> bool {
        self.recovery.is_not_ready()
    }

    /// Says whether [`Event::Drained`] is wanted, as the QP enters [`State::SendDrain`].
    pub fn announce_drain(&mut self, wanted: bool) {
        self.announce_drain = wanted;
    }

    /// Does all that can be done now, and returns when to poll again at the latest.
    pub fn poll(&mut self, ops: &mut impl RequesterOps) -> Option<Time> {
        if ops.state().sends() {
            let now = ops.now();
            self.notifier.poll(now, &self.attributes, ops);
            self.digest_progress(now, ops);
            self.poll_recovery(now, ops);
            self.transmit(now, ops);
        }
        match ops.state() {
            State::SendDrain if self.announce_drain && !self.is_busy() => {
                self.announce_drain = false;
                ops.raise(Event::Drained);
            }
            State::Error | State::SendError if ops.may_flush() => self.flush(ops),
            _ => {}
        }
        let deadline = earliest(self.recovery_deadline(), self.congestion.pacer.deadline());
        deadline.filter(|_| ops.state().sends())
    }

    /// Completes the requests at the head of the window that have ended.
    #[inline]
    fn retire(&mut self, ops: &mut impl RequesterOps) {
        while let Some((index, slot)) = self.window.oldest() {
            if slot.failure.is_some() {
                return self.stop(ops);
            }
            if !self.window.has_begun() || slot.end() > self.progress.acked {
                return;
            }
            ops.complete(index, &slot.request, Status::Success);
            self.window.retire();
        }
    }

    /// Stops the QP, and has the request that holds `seq` complete with `status`.
    fn fail(&mut self, seq: Seq, status: Status, ops: &mut impl RequesterOps) {
        match status {
            Status::RemoteAccess => ops.count(Counter::RequesterAccessError),
            Status::RemoteInvalidRequest => ops.count(Counter::RequesterInvalidRequest),
            _ => {}
        }
        if let Some(slot) = self.window.holding(seq) {
            slot.failure.get_or_insert(status);
        }
        self.stop(ops);
    }

    /// The state changes before the completion is seen, so that its reader finds it changed.
    fn stop(&mut self, ops: &mut impl RequesterOps) {
        ops.enter(match self.attributes.transport {
            Transport::Rc => State::Error,
            Transport::Uc | Transport::Ud => State::SendError,
        });
        // Only the first failure is reported as such.
        let mut reported = false;
        while let Some((index, slot)) = self.window.oldest() {
            let status = slot
                .failure
                .filter(|_| !core::mem::replace(&mut reported, true));
            ops.complete(index, &slot.request, status.unwrap_or(Status::Flushed));
            self.window.retire();
        }
    }

    fn flush(&mut self, ops: &mut impl RequesterOps) {
        while let Some((index, slot)) = self.window.oldest() {
            ops.complete(index, &slot.request, Status::Flushed);
            self.window.retire();
        }
        while let Some(request) = ops.fetch(0) {
            ops.complete(0, &request, Status::Flushed);
        }
        ops.discard_out_of_order();
        self.restart(self.psn());
    }
}
