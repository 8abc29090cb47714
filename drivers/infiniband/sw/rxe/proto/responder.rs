// SPDX-License-Identifier: GPL-2.0

//! The half of a QP that carries out the peer's requests.
//!
//! Requests are carried out one after another, and none begins while a reply is still leaving, so
//! responses are always in the order of their PSNs.

mod admit;
mod execute;
mod history;
mod reply;
mod supersede;

use core::ops::DerefMut;

pub use self::supersede::Replying;
use self::{
    execute::Message,
    history::History,
    reply::Reply, //
};
use crate::{
    congestion::{
        Notifier,
        Pacer,
        Rate, //
    },
    fault::{
        Counter,
        Event,
        Status,
        Syndrome, //
    },
    gap::Gap,
    ops::ResponderOps,
    psn::{
        Psn,
        Seq, //
    },
    qp::{
        Attributes,
        State, //
    },
    time::Time,
    wqe::Received,
};

/// The result of an atomic, kept in case the request comes again.
#[derive(Clone, Copy, Default)]
pub struct ResponderResource(Option<(Seq, u64)>);

impl ResponderResource {
    /// Returns how many to keep for a peer that may have `depth` READs and atomics outstanding.
    ///
    /// ConnectX NICs and the C driver round their depth up to a power of two, and use all of that.
    pub fn places(depth: u8) -> usize {
        match depth {
            0 => 0,
            _ => usize::from(depth).next_power_of_two(),
        }
    }
}

/// All that a reset forgets.
#[derive(Default)]
struct Stream {
    expected: Seq,
    msn: u32,
    /// The SEND or WRITE of which more packets are due.
    message: Option<Message>,
    /// The size of the receive that has been taken and not completed.
    receive: Option<u32>,
    reply: Option<Reply>,
    /// Whether a packet has just been put off for the reply.
    stalled: bool,
    /// The last packet of a SEND or WRITE. A plain ACK names no other, because some requesters
    /// would take it for the response to a READ or an atomic.
    last_plain: Seq,
    /// What the next ACK names, if one is owed.
    ack: Option<Seq>,
    /// Whether the packet that is being carried out has had its ACK already.
    acknowledged: bool,
    /// The position after the last duplicate.
    after_duplicate: Seq,
    history: History,
    gap: Gap,
    /// Whether the last gap was reported, and the peer waits to hear of the next.
    mending: bool,
    /// Whether the expected packet has had an RNR NAK, so that all after it will come again.
    not_ready: bool,
    /// Where the next atomic's result is saved.
    next_saved: usize,
    established: bool,
    flushed: bool,
    notifier: Notifier,
    rate: Rate,
    pacer: Pacer,
}

/// The responding half of a QP. `S` is the storage for the results of atomics.
pub struct Responder<S> {
    attributes: Attributes,
    saved: S,
    stream: Stream,
}

impl<S: DerefMut<Target = [ResponderResource]>> Responder<S> {
    /// Creates a responder whose peer may have as many READs and atomics outstanding as `saved`
    /// has places.
    pub fn new(attributes: Attributes, saved: S) -> Self {
        Self {
            attributes,
            saved,
            stream: Stream::default(),
        }
    }

    /// Changes the settings.
    pub fn configure(&mut self, attributes: Attributes) {
        self.attributes = attributes;
    }

    /// Replaces the storage given to [`Self::new`], and keeps the newest results that fit.
    pub fn set_depth(&mut self, mut saved: S) {
        let (newer, older) = self
            .saved
            .split_at_checked(self.stream.next_saved)
            .unwrap_or_default();
        for (place, result) in saved.iter_mut().rev().zip(older.iter().chain(newer).rev()) {
            *place = *result;
        }
        (self.saved, self.stream.next_saved) = (saved, 0);
    }

    /// Forgets all requests, and the current receive, and expects `psn` next.
    pub fn restart(&mut self, psn: Psn) {
        self.stream = Stream {
            expected: Seq::start(psn),
            ..Stream::default()
        };
        self.saved.fill(ResponderResource::default());
    }

    /// Returns the position of the next request.
    #[inline]
    pub fn expected(&self) -> Seq {
        self.stream.expected
    }

    /// Does all that can be done now, and returns when to poll again at the latest.
    pub fn poll(&mut self, ops: &mut impl ResponderOps) -> Option<Time> {
        // Were the reply to end here, nothing would bring back the packet that waits for it.
        let stalled = core::mem::take(&mut self.stream.stalled);
        if ops.state().receives() && !stalled && self.send_reply(ops) {
            self.poll_gap(ops);
            // While holes are being mended, a partial ACK would make the peer go back N.
            let withheld = self.stream.mending && self.stream.gap.deadline().is_some();
            if let Some(seq) = self.stream.ack.filter(|_| !withheld) {
                self.acknowledge(seq, Syndrome::Ack, ops);
            }
        }
        if ops.state() == State::Error {
            if ops.may_flush() {
                self.flush(ops);
            }
            return None;
        }
        if self.stream.notifier.is_owed() {
            self.stream.notifier.poll(ops.now(), &self.attributes, ops);
        }
        match self.stream.reply {
            Some(_) => self.stream.pacer.deadline(),
            None => self.stream.gap.deadline(),
        }
    }

    #[inline]
    fn poll_gap(&mut self, ops: &mut impl ResponderOps) {
        let stream = &mut self.stream;
        match ops.first_out_of_order() {
            Some(first) if first > stream.expected => stream.gap.open(ops.now()),
            Some(_) => return,
            None if stream.gap.is_closed() => {
                stream.mending = false;
                return;
            }
            None => {}
        }
        if stream.gap.poll(ops.now(), stream.expected) {
            stream.mending = true;
            ops.count(Counter::OutOfSequenceRequest);
            self.acknowledge(self.stream.expected, Syndrome::PsnSeqError, ops);
        }
    }

    fn flush(&mut self, ops: &mut impl ResponderOps) {
        let flushed = Received::failed(Status::Flushed);
        ops.discard_out_of_order();
        self.stream.reply = None;
        if self.stream.receive.take().is_some() {
            ops.complete(&flushed);
        }
        if !self.attributes.shared_receives {
            while ops.fetch(0).is_some() {
                ops.complete(&flushed);
            }
        } else if !core::mem::replace(&mut self.stream.flushed, true) {
            ops.raise(Event::LastWqeReached);
        }
    }
}
