// SPDX-License-Identifier: GPL-2.0

//! The responder: the half of a QP that executes the peer's requests.
//!
//! Requests are executed one after another, and none begins while the response to an earlier one is
//! still being sent. So responses always leave in PSN order, as the IBTA requires.

mod execute;
mod history;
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
        Notifier,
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

/// The PSN and result of an atomic. A duplicate request gets this result again, because an atomic
/// must not be executed twice (IBTA).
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
    /// The expected PSN.
    expected: Seq,
    /// The message sequence number: how many requests have been completed.
    msn: u32,
    /// The SEND or WRITE of which more packets are due.
    message: Option<Message>,
    /// The size of the receive WQE that has been taken and not completed.
    receive: Option<u32>,
    response: Option<Response>,
    /// Whether a packet got [`Verdict::Again`] in this run, because `response` has not
    /// been sent in full.
    stalled: bool,
    /// The latest SEND or WRITE packet that was executed. An ACK never has the PSN of another kind
    /// of request, because some requesters would take it for the response to that READ or atomic.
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
    /// an ACK of all that it has sent. If it gets an ACK that stops short, it concludes that we
    /// have dropped the rest, and goes back N.
    recovering: bool,
    /// Whether the expected packet has had an RNR NAK, so that all after it will come again.
    rnr_nak_sent: bool,
    /// The index of the responder resource that the next atomic will use.
    next_resource: usize,
    /// Whether [`Event::Established`] has been raised.
    established: bool,
    /// Whether [`Event::LastWqeReached`] has been raised.
    flushed: bool,
    notifier: Notifier,
    rate: Rate,
    pacer: Pacer,
}

/// The responder's state machine. `S` is the storage for its responder resources.
pub struct Responder<S> {
    attributes: Attributes,
    resources: S,
    stream: Stream,
}

impl<S: DerefMut<Target = [SavedAtomicResult]>> Responder<S> {
    /// Creates a responder whose peer may have one READ or atomic outstanding for each of
    /// `resources`.
    pub fn new(attributes: Attributes, resources: S) -> Self {
        Self {
            attributes,
            resources,
            stream: Stream::default(),
        }
    }

    /// Changes the settings.
    pub fn configure(&mut self, attributes: Attributes) {
        self.attributes = attributes;
    }

    /// Replaces the storage given to [`Self::new`], and keeps the newest results that fit.
    pub fn set_atomic_results(&mut self, mut resources: S) {
        let (newer, older) = self
            .resources
            .split_at_checked(self.stream.next_resource)
            .unwrap_or_default();
        for (entry, result) in resources
            .iter_mut()
            .rev()
            .zip(older.iter().chain(newer).rev())
        {
            *entry = *result;
        }
        (self.resources, self.stream.next_resource) = (resources, 0);
    }

    /// Forgets all requests, and the current receive, and expects `psn` next.
    pub fn restart(&mut self, psn: Psn) {
        self.stream = Stream {
            expected: Seq::start(psn),
            ..Stream::default()
        };
        self.resources.fill(SavedAtomicResult::default());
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
            self.acknowledge(self.stream.expected, Syndrome::PsnSeqError, ops);
        }
    }

    /// Flushes the receive queue in the error state. An SRQ's WQEs are left for its other QPs, and
    /// the owner gets an event instead (IBTA).
    fn flush_wqes(&mut self, ops: &mut impl ResponderOps) {
        let flushed = Received::failed(Status::Flushed);
        ops.discard_out_of_order();
        self.stream.response = None;
        if self.stream.receive.take().is_some() {
            ops.complete(&flushed);
        }
        if !self.attributes.shared_receives {
            while ops.next_recv_wqe(0).is_some() {
                ops.complete(&flushed);
            }
        } else if !core::mem::replace(&mut self.stream.flushed, true) {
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
        // If a packet is waiting for the response, leave that to the next run. Were the response to
        // finish here, nothing would schedule a run to handle the packet.
        let stalled = core::mem::take(&mut self.stream.stalled);
        if ops.state().receives() && !stalled && self.send_response(ops) {
            self.poll_gap(ops);
            // While the next gap has yet to be reported, an ACK would stop short: see `recovering`.
            let withheld = self.stream.recovering && self.stream.gap.deadline().is_some();
            if let Some(seq) = self.stream.ack.filter(|_| !withheld) {
                self.acknowledge(seq, Syndrome::Ack, ops);
            }
        }
        if ops.state() == State::Error {
            if ops.may_flush() {
                self.flush_wqes(ops);
            }
            return None;
        }
        if self.stream.notifier.is_owed() {
            self.stream.notifier.poll(ops.now(), &self.attributes, ops);
        }
        match self.stream.response {
            Some(_) => self.stream.pacer.deadline(),
            None => self.stream.gap.deadline(),
        }
    }

    /// These are the MIDDLE packets of the SEND or WRITE in progress. The last packet that fits
    /// the buffer or the RETH's length is left to the slow path, which checks the size.
    #[inline]
    fn fast_path(&self, ops: &O) -> Option<ExpectedMiddles> {
        let (stream, mtu) = (&self.stream, self.attributes.mtu);
        let in_order = |_: &Message| stream.gap.is_closed() && ops.state().receives();
        let (kind, length, offset) = match stream.message.filter(in_order)? {
            Message::Send { offset } => {
                (PacketKind::Send, stream.receive?.min(MAX_MESSAGE), offset)
            }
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
