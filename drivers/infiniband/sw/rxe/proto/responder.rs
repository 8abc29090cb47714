// SPDX-License-Identifier: GPL-2.0

//! The responder: the half of a QP that executes the peer's requests.
//!
//! Requests are executed one after another, and none begins while the response to an earlier one is
//! still being sent. So responses always leave in PSN order, as the IBTA requires.

mod execute;
mod history;
mod reject;
mod response;
mod sequence;
mod supersede;

use core::ops::DerefMut;

pub use self::supersede::ReadInProgress;
use self::{
    execute::Message,
    history::History,
    response::Response, //
};
use crate::{
    congestion::{
        NotificationPoint,
        Pacer,
        Rate, //
    },
    counter::Counter,
    fault::{
        Event,
        Status,
        Syndrome, //
    },
    gap::Gap,
    machine::{
        StateMachine,
        Verdict, //
    },
    ops::{
        PayloadSink,
        ResponderOps,
        WriteCursor, //
    },
    psn::{
        Psn,
        Seq, //
    },
    qp::{
        Attributes,
        State,
        MAX_MESSAGE, //
    },
    time::Time,
    wire::{
        ExpectedMiddles,
        Packet,
        PacketKind, //
    },
    wqe::Received,
};

/// The PSN and result of a compare-and-swap or fetch-and-add. A duplicate request gets this result
/// again, because it must not be executed twice (IBTA).
///
/// These are the only responder resources here. A duplicate READ is executed from its own RETH, so
/// READs keep no state, and the number that the peer has outstanding is not checked.
#[derive(Clone, Copy, Default)]
pub struct SavedAtomicResult(Option<(Seq, u64)>);

impl SavedAtomicResult {
    /// Returns how many are needed for a `max_dest_rd_atomic` of `depth`.
    ///
    /// ConnectX NICs and the C driver round their `max_rd_atomic` up to a power of two, and use all
    /// of that.
    pub fn count_for(depth: u8) -> usize {
        match depth {
            0 => 0,
            _ => usize::from(depth).next_power_of_two(),
        }
    }
}

/// The state of the stream of requests. A reset of the QP clears all of it.
#[derive(Default)]
struct Stream {
    /// The QP's `rq_psn`.
    start: Seq,
    /// The expected PSN.
    expected: Seq,
    /// The message sequence number: how many requests have been completed.
    msn: u32,
    /// The SEND or WRITE of which more packets are due.
    message: Option<Message>,
    /// The size of the receive WQE that has been taken and not completed.
    recv_wqe_size: Option<u32>,
    response: Option<Response>,
    /// Whether a packet got [`Verdict::Again`] in this run, because `response` has not
    /// been sent in full.
    stalled: bool,
    /// The latest SEND or WRITE packet that was executed. An ACK never has the PSN of another kind
    /// of request, because the C driver would complete that READ or atomic without its data
    /// (`check_ack()`).
    last_send_or_write: Seq,
    /// The PSN of the next ACK, if one is owed. ACKs are coalesced until the next poll.
    ack: Option<Seq>,
    /// Whether the packet that is being executed has had its ACK already.
    acknowledged: bool,
    /// The PSN after that of the last duplicate. A duplicate with this PSN shows that the peer is
    /// going back N.
    after_duplicate: Seq,
    history: History,
    gap: Gap,
    /// Whether loss recovery is under way: a PSN sequence error NAK has been sent, and the
    /// out-of-order queue has not emptied since. The peer expects either a NAK for the next gap or
    /// an ACK of all that it has sent. If it gets a partial ACK, it concludes that we have dropped
    /// the rest, and goes back N.
    recovering: bool,
    /// Whether the expected packet has had an RNR NAK, so that all after it will come again.
    rnr_nak_sent: bool,
    /// The index at which the next atomic's result will be saved.
    next_result: usize,
    /// Whether [`Event::Established`] has been raised.
    established: bool,
    /// Whether [`Event::LastWqeReached`] has been raised.
    last_wqe_event_raised: bool,
    notification_point: NotificationPoint,
    rate: Rate,
    pacer: Pacer,
}

/// The responder's state machine. `S` is the storage for the saved results of atomics.
pub struct Responder<S> {
    attributes: Attributes,
    atomic_results: S,
    stream: Stream,
}

impl<S: DerefMut<Target = [SavedAtomicResult]>> Responder<S> {
    /// Creates a responder that saves as many results as `atomic_results` holds: see
    /// [`SavedAtomicResult::count_for`]. With none, it refuses READs, atomics and FLUSHes.
    pub fn new(attributes: Attributes, atomic_results: S) -> Self {
        Self {
            attributes,
            atomic_results,
            stream: Stream::default(),
        }
    }

    /// Changes the settings.
    pub fn configure(&mut self, attributes: Attributes) {
        self.attributes = attributes;
    }

    /// Replaces the storage given to [`Self::new`], and keeps the newest results that fit.
    pub fn set_atomic_results(&mut self, mut atomic_results: S) {
        let (newer, older) = self
            .atomic_results
            .split_at_checked(self.stream.next_result)
            .unwrap_or_default();
        for (entry, result) in atomic_results
            .iter_mut()
            .rev()
            .zip(older.iter().chain(newer).rev())
        {
            *entry = *result;
        }
        (self.atomic_results, self.stream.next_result) = (atomic_results, 0);
    }

    /// Forgets all requests, and the current receive, and expects `psn` next.
    pub fn restart(&mut self, psn: Psn) {
        self.stream = Stream {
            start: Seq::start(psn),
            expected: Seq::start(psn),
            ..Stream::default()
        };
        self.atomic_results.fill(SavedAtomicResult::default());
    }

    /// Returns the expected PSN.
    pub fn psn(&self) -> Psn {
        self.stream.expected.psn()
    }

    /// Sends a PSN sequence error NAK, once for each gap (IBTA), when the gap counts as a loss.
    #[inline]
    fn poll_gap(&mut self, ops: &mut impl ResponderOps) {
        let stream = &mut self.stream;
        match ops.first_out_of_order() {
            Some(first) if first > stream.expected => stream.gap.open(ops.now()),
            Some(_) => return,
            None if stream.gap.is_closed() => {
                stream.recovering = false;
                return;
            }
            None => {}
        }
        if stream.gap.poll(ops.now(), stream.expected) {
            stream.recovering = true;
            ops.count(Counter::SentSequenceNak);
            self.send_ack_or_nak(self.stream.expected, Syndrome::PsnSeqError, ops);
        }
    }

    /// Flushes the receive queue in the error state. An SRQ's WQEs are left for its other QPs, and
    /// the consumer gets an event instead (IBTA).
    fn flush_wqes(&mut self, ops: &mut impl ResponderOps) {
        let flushed = Received::failed(Status::Flushed);
        ops.discard_out_of_order();
        self.stream.response = None;
        if self.stream.recv_wqe_size.take().is_some() {
            ops.complete(&flushed);
        }
        if !self.attributes.shared_receives {
            while ops.next_recv_wqe(0).is_some() {
                ops.complete(&flushed);
            }
        } else if !core::mem::replace(&mut self.stream.last_wqe_event_raised, true) {
            ops.raise(Event::LastWqeReached);
        }
    }
}

impl<S: DerefMut<Target = [SavedAtomicResult]>, O: ResponderOps> StateMachine<O> for Responder<S> {
    #[inline]
    fn expected(&self) -> Seq {
        self.stream.expected
    }

    #[inline]
    fn handle_packet(&mut self, packet: &Packet<'_>, ops: &mut O) -> Verdict {
        self.process(packet, ops).unwrap_or_else(|reason| {
            ops.count(reason);
            Verdict::Done
        })
    }

    fn poll(&mut self, ops: &mut O) -> Option<Time> {
        // If a request got `Verdict::Again` because READ responses are unfinished, do not finish
        // them here: nothing would then schedule a run for that request.
        let stalled = core::mem::take(&mut self.stream.stalled);
        if ops.state().receives() && !stalled && self.send_response(ops) {
            self.poll_gap(ops);
            // Until the next gap has had its NAK, any ACK would be a partial one: see `recovering`.
            let withheld = self.stream.recovering && self.stream.gap.deadline().is_some();
            if let Some(seq) = self.stream.ack.filter(|_| !withheld) {
                self.send_ack_or_nak(seq, Syndrome::Ack, ops);
            }
        }
        if ops.state() == State::Error {
            if ops.may_flush() {
                self.flush_wqes(ops);
            }
            return None;
        }
        if self.stream.notification_point.is_owed() {
            self.stream
                .notification_point
                .poll(ops.now(), &self.attributes, ops);
        }
        match self.stream.response {
            Some(_) => self.stream.pacer.deadline(),
            // If the expected packet is in the out-of-order queue, nothing is missing. The run that
            // will take it is due anyway, and a deadline in the past would only spin until then.
            None => self.stream.gap.deadline().filter(|_| {
                ops.first_out_of_order()
                    .is_none_or(|first| first > self.stream.expected)
            }),
        }
    }

    /// These are the MIDDLE packets of the SEND or WRITE in progress. The last packet that fits
    /// the buffer or the RETH's length is left to the slow path, which checks the size.
    #[inline]
    fn fast_path(&self, ops: &O) -> Option<ExpectedMiddles> {
        let (stream, mtu) = (&self.stream, self.attributes.mtu);
        let in_order = |_: &Message| stream.gap.is_closed() && ops.state().receives();
        let (kind, length, offset) = match stream.message.filter(in_order)? {
            Message::Send { offset } => (
                PacketKind::Send,
                stream.recv_wqe_size?.min(MAX_MESSAGE),
                offset,
            ),
            Message::Write { length, offset, .. } => (PacketKind::Write, length, offset),
        };
        let count = mtu.packets(length.checked_sub(offset)?).saturating_sub(1);
        ExpectedMiddles::new(self.attributes.transport, kind, mtu, stream.expected, count)
    }

    #[inline]
    fn write_cursor<'a>(
        &'a self,
        middles: &ExpectedMiddles,
        ops: &'a mut O,
    ) -> Option<impl WriteCursor> {
        ops.write_cursor(match self.stream.message? {
            Message::Send { offset } => PayloadSink::Receive(offset),
            Message::Write { target, offset, .. } => {
                PayloadSink::Memory(target.plus(offset), middles.remaining_len())
            }
        })
    }

    #[inline]
    fn finish_fast_path(&mut self, middles: &ExpectedMiddles) {
        let stream = &mut self.stream;
        let count = middles.next().since(stream.expected);
        if let (Some(Message::Send { offset } | Message::Write { offset, .. }), Some(others)) =
            (&mut stream.message, count.checked_sub(1))
        {
            *offset = offset.wrapping_add(self.attributes.mtu.payload_of(count));
            stream.last_send_or_write = stream.expected.plus(others);
            stream.ack = stream.ack.and(Some(stream.last_send_or_write));
            stream.expected = middles.next();
        }
    }

    #[inline]
    fn read_in_progress(&self) -> Option<ReadInProgress> {
        self.sending_read()
    }
}
