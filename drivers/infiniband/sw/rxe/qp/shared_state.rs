// SPDX-License-Identifier: GPL-2.0

//! All that the two halves of a QP tell each other. Any context.
//!
//! The halves run at the same time on different CPUs, and neither ever spins or sleeps for the
//! other, so these are atomics.
//!
//! Most of it serves one guarantee, which programs rely on: a SEND completes before the receive
//! that holds the peer's reply to it. That takes two things. The end that replies must send the ACK
//! before the reply ([`SharedState::share_ack`]). The end that asked must process that ACK before
//! the reply ([`RxOrder`]).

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

use super::rx_queue::RxQueue;

pub(super) struct SharedState {
    /// An [`Ack`] that the responder owes, or zero.
    ack: Atomic<u64>,
    /// Whether the requester has received a CNP that the responder has yet to react to.
    congested: Atomic<bool>,
    /// Whether a packet has come for the responder since the last doorbell.
    request_arrived: Atomic<bool>,
    /// How many halves have moved the QP to an error state, and are still in that run.
    failing: Atomic<u32>,
    pub(super) rx_order: RxOrder,
}

impl SharedState {
    pub(super) fn new() -> Self {
        Self {
            ack: Atomic::new(0),
            congested: Atomic::new(false),
            request_arrived: Atomic::new(false),
            failing: Atomic::new(0),
            rx_order: RxOrder::new(),
        }
    }

    /// The responder shares the ACK of a message before it completes the receive, and withdraws it
    /// once an ACK has left. A requester that finds it meanwhile sends it ahead of its own
    /// requests. The peer may then get the ACK twice, which is harmless.
    #[inline]
    pub(super) fn share_ack(&self, ack: Ack) {
        self.ack.store(ack.0.get(), Release);
    }

    #[inline]
    pub(super) fn withdraw_ack(&self) {
        self.ack.store(0, Release);
    }

    #[inline]
    pub(super) fn take_ack(&self) -> Option<Ack> {
        let take = || NonZeroU64::new(self.ack.xchg(0, Acquire)).map(Ack);
        (self.ack.load(Acquire) != 0).then(take)?
    }

    /// Congestion notifications go to the requester, but READ responses must slow down too.
    pub(super) fn forward_cnp(&self) {
        self.congested.store(true, Relaxed);
    }

    #[inline]
    pub(super) fn take_cnp(&self) -> bool {
        self.congested.load(Relaxed) && self.congested.xchg(false, Relaxed)
    }

    /// A post that follows a message from the peer is probably a reply, so doorbell coalescing must
    /// not hold it back.
    #[inline]
    pub(super) fn note_request(&self) {
        self.request_arrived.store(true, Relaxed);
    }

    #[inline]
    pub(super) fn take_request_arrived(&self) -> bool {
        self.request_arrived.xchg(false, Relaxed)
    }

    /// A half calls this before it moves the QP to an error state, and [`Self::end_failure`] once
    /// it has written the completion that says why. Until then the other half flushes nothing, so
    /// that the first error in a CQ is the real one.
    pub(super) fn begin_failure(&self) {
        self.failing.fetch_add(1, Full);
    }

    pub(super) fn end_failure(&self) {
        self.failing.fetch_sub(1, Full);
    }

    pub(super) fn is_failing(&self) -> bool {
        self.failing.load(Acquire) != 0
    }
}

/// Holds the responder's packets back until the requester has processed those that arrived before
/// them. It is used only if both queues have the same CQ.
///
/// It counts the batches that have come for the requester. The responder waits for a fixed count,
/// so later batches cannot starve it.
pub(super) struct RxOrder {
    arrived: Atomic<u64>,
    /// What `arrived` was when each half last emptied its RX queue.
    taken_by_requester: Atomic<u64>,
    taken_by_responder: Atomic<u64>,
    /// How many of those batches the requester has finished with.
    processed: Atomic<u64>,
    /// Whether the responder has ended its run, and must run again when `processed` grows.
    responder_waits: Atomic<bool>,
}

impl RxOrder {
    fn new() -> Self {
        Self {
            arrived: Atomic::new(0),
            taken_by_requester: Atomic::new(0),
            taken_by_responder: Atomic::new(0),
            processed: Atomic::new(0),
            responder_waits: Atomic::new(false),
        }
    }

    /// Counts a batch that the requester has, or has in its RX queue. A run of the requester must
    /// follow.
    #[inline]
    pub(super) fn note_arrival(&self) {
        self.arrived.fetch_add(1, Release);
    }

    /// Empties `rx_queue`, which is that of `half`.
    ///
    /// The requester reads the count before it does so, and so never claims a batch that it does
    /// not have. The responder reads it after, and so never waits for too few.
    #[inline]
    pub(super) fn take(&self, half: Half, rx_queue: &RxQueue) -> DatagramQueue {
        let count = |taken: &Atomic<u64>| taken.store(self.arrived.load(Acquire), Relaxed);
        if half == Half::Requester {
            count(&self.taken_by_requester);
        }
        let queue = rx_queue.take();
        if half == Half::Responder {
            count(&self.taken_by_responder);
        }
        queue
    }

    /// Notes that the requester has processed all that it has taken, and returns whether the
    /// responder must be run.
    #[inline]
    pub(super) fn note_processed(&self) -> bool {
        let taken = self.taken_by_requester.load(Relaxed);
        if self.processed.load(Relaxed) == taken {
            return false;
        }
        // Pairs with the exchange below: the responder sees the count, or we see that it waits.
        self.processed.xchg(taken, Full);
        self.responder_waits.load(Relaxed) && self.responder_waits.xchg(false, Relaxed)
    }

    /// Returns whether the responder may process what it has taken. If not, it will be run again.
    #[inline]
    pub(super) fn admits_responder(&self) -> bool {
        let clear = || self.processed.load(Acquire) >= self.taken_by_responder.load(Relaxed);
        clear() || {
            self.responder_waits.xchg(true, Full);
            clear()
        }
    }
}
