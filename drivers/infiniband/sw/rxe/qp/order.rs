// SPDX-License-Identifier: GPL-2.0

//! Keeping a request ahead of its answer, although a QP's halves run at once. Any context.
//!
//! Programs count on a request to complete before the receive that holds the peer's answer to it.
//! That takes two things. The end that answers must send the request's ACK first. The end that
//! asked must complete what that ACK names before it takes the answer.

use core::num::NonZeroU64;

use kernel::sync::atomic::{
    Acquire,
    Atomic,
    Full,
    Relaxed,
    Release, //
};
use rdma_kernel::net::DatagramQueue;
use roce::wire::{
    Ack,
    Half, //
};

use super::inbox::Inbox;

/// The ACK of the last receive, from before its completion can be seen until an ACK has left.
///
/// A sender that finds it sends it ahead of its own requests. The peer may then get it twice, but
/// neither half ever waits for the other.
pub(super) struct SharedAck(Atomic<u64>);

impl SharedAck {
    pub(super) fn new() -> Self {
        Self(Atomic::new(0))
    }

    #[inline]
    pub(super) fn set(&self, ack: Option<Ack>) {
        self.0.store(ack.map_or(0, |ack| ack.0.get()), Release);
    }

    #[inline]
    pub(super) fn take(&self) -> Option<Ack> {
        (self.0.load(Acquire) != 0).then(|| NonZeroU64::new(self.0.xchg(0, Acquire)).map(Ack))?
    }
}

/// Holds the responder's packets back until the sender has handled those that arrived before them.
///
/// It counts the batches that have come for the sender. The responder waits for a fixed count, so
/// later ones cannot hold it up.
pub(super) struct Precedence {
    arrived: Atomic<u64>,
    /// What `arrived` was when each half last emptied its inbox.
    taken_by_requester: Atomic<u64>,
    taken_by_responder: Atomic<u64>,
    handled: Atomic<u64>,
    /// Whether the responder has stopped for `handled` to grow.
    awaited: Atomic<bool>,
}

impl Precedence {
    pub(super) fn new() -> Self {
        Self {
            arrived: Atomic::new(0),
            taken_by_requester: Atomic::new(0),
            taken_by_responder: Atomic::new(0),
            handled: Atomic::new(0),
            awaited: Atomic::new(false),
        }
    }

    /// Counts a batch that is in the sender's inbox by now. A run of the sender must follow.
    #[inline]
    pub(super) fn note_arrival(&self) {
        self.arrived.fetch_add(1, Release);
    }

    /// Empties the inbox of `half`.
    ///
    /// The sender counts before it does so and the responder after, so that the first never claims
    /// too many batches and the second never waits for too few.
    #[inline]
    pub(super) fn take(&self, half: Half, inbox: &Inbox) -> DatagramQueue {
        let count = |taken: &Atomic<u64>| taken.store(self.arrived.load(Acquire), Relaxed);
        if half == Half::Requester {
            count(&self.taken_by_requester);
        }
        let queue = inbox.take();
        if half == Half::Responder {
            count(&self.taken_by_responder);
        }
        queue
    }

    /// Notes that the sender has handled all that it has taken, and returns whether the responder
    /// must be run.
    #[inline]
    pub(super) fn note_handled(&self) -> bool {
        let taken = self.taken_by_requester.load(Relaxed);
        if self.handled.load(Relaxed) == taken {
            return false;
        }
        // Pairs with the exchange below: the responder sees the count, or we see that it waits.
        self.handled.xchg(taken, Full);
        self.awaited.load(Relaxed) && self.awaited.xchg(false, Relaxed)
    }

    /// Returns whether the responder may handle what it has taken. If not, it is run again.
    #[inline]
    pub(super) fn admits_responder(&self) -> bool {
        let clear = || self.handled.load(Acquire) >= self.taken_by_responder.load(Relaxed);
        clear() || {
            self.awaited.xchg(true, Full);
            clear()
        }
    }
}
