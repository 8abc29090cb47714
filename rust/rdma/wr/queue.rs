// SPDX-License-Identifier: GPL-2.0

//! Which requests of a kernel consumer's work queue are still outstanding.
//!
//! A consumer may free a request's buffers, and the `ib_cqe` that its `wr_id` points to, once:
//!
//! - it has polled the request's completion;
//! - it has polled a later completion of the same send or receive queue, which is how unsignaled
//!   sends and `ib_drain_qp` work; or
//! - it has reset or destroyed the queue.
//!
//! The requests themselves are in the driver's queues. This only numbers them, so that it can
//! refuse an access or a completion that comes after one of those events. That costs one atomic
//! read-modify-write for each request. Any context, unless noted.

use kernel::{
    prelude::*,
    sync::{
        atomic::{
            Acquire,
            Atomic,
            Relaxed,
            Release, //
        },
        Arc, //
    },
};

use crate::rdma::dma::{
    DmaAccess,
    DmaGuard, //
};

/// A request's number. Posting, finishing and polling run on different CPUs, so each of their
/// numbers has a cache line to itself.
#[repr(align(64))]
struct PaddedNumber(Atomic<u64>);

/// Tracks the requests of a kernel consumer's send queue, receive queue or SRQ.
///
/// # Invariants
///
/// `first` changes only while `access` is suspended. If `ordered`, the buffers of all requests
/// below `finished` are out of the driver's reach.
pub(crate) struct WrTracker {
    id: u64,
    /// Whether requests complete in the order of posting. Those of an SRQ need not.
    ordered: bool,
    pub(super) local_dma_lkey: u32,
    access: DmaAccess,
    /// The first request since the last reset.
    first: Atomic<u64>,
    /// The next request to be posted.
    posted: PaddedNumber,
    /// The next request that may be finished.
    finished: PaddedNumber,
    /// The lowest request whose completion may still be polled.
    polled: PaddedNumber,
}

/// A request's `wr_id`, and the proof that its buffers are no longer in use.
///
/// It makes a completion only for its own queue's QP and CQ. In any other it is ignored.
pub struct FinishedWr {
    wr_id: u64,
    queue_id: u64,
    number: u64,
    length: u32,
}

impl FinishedWr {
    /// Returns the size of the buffers that the request was posted with.
    #[inline]
    pub(crate) fn length(&self) -> u32 {
        self.length
    }
}

impl WrTracker {
    /// May sleep.
    ///
    /// # Safety
    ///
    /// No other queue may ever have the same `id`.
    pub(crate) unsafe fn new(id: u64, ordered: bool, local_dma_lkey: u32) -> Result<Arc<Self>> {
        // INVARIANT: There is no request yet.
        let queue = Self {
            id,
            ordered,
            local_dma_lkey,
            access: DmaAccess::new()?,
            first: Atomic::new(0),
            posted: PaddedNumber(Atomic::new(0)),
            finished: PaddedNumber(Atomic::new(0)),
            polled: PaddedNumber(Atomic::new(0)),
        };
        Ok(Arc::new(queue, GFP_KERNEL_ACCOUNT)?)
    }

    /// Returns the number of a new request.
    #[inline]
    pub(super) fn post(&self) -> u64 {
        self.posted.0.fetch_add(1, Relaxed)
    }

    /// Keeps request `number` from being discarded by a reset or a destruction while `guard` stays
    /// borrowed, or fails if it has been.
    #[inline]
    pub(super) fn hold(&self, number: u64, guard: &mut DmaGuard) -> Option<()> {
        guard.hold(&self.access)?;
        (number >= self.first.load(Relaxed)).then_some(())
    }

    /// Returns what completes request `number`, unless an earlier one is unfinished.
    ///
    /// # Safety
    ///
    /// The request's buffers must be out of the driver's reach from now on, and `wr_id` and
    /// `length` must be those that it was posted with. It may be finished only once.
    #[inline]
    pub(super) unsafe fn finish(&self, number: u64, wr_id: u64, length: u32) -> Option<FinishedWr> {
        if self.ordered {
            // Only one request has this number, so a load and a store need not be one operation.
            if self.finished.0.load(Acquire) != number {
                return None;
            }
            // INVARIANT: It held for all earlier requests, and the caller guarantees it for this.
            self.finished.0.store(number.wrapping_add(1), Release);
        }
        Some(FinishedWr {
            wr_id,
            queue_id: self.id,
            number,
            length,
        })
    }

    /// Returns whether `wr` is a request of this queue.
    #[inline]
    pub(crate) fn owns(&self, wr: &FinishedWr) -> bool {
        wr.queue_id == self.id
    }

    /// Returns the `wr_id` to give to the consumer, unless the consumer may already have freed the
    /// request.
    #[inline]
    pub(crate) fn take_wr_id(&self, wr: FinishedWr) -> Option<u64> {
        if !self.owns(&wr) || wr.number < self.first.load(Relaxed) {
            return None;
        }
        if self.ordered {
            // The load and the store need not be one operation: a consumer that polls a CQ from two
            // CPUs at once gets no order anyway, so it cannot free a request on the completion of a
            // later one.
            if wr.number < self.polled.0.load(Relaxed) {
                return None;
            }
            self.polled.0.store(wr.number.wrapping_add(1), Relaxed);
        }
        Some(wr.wr_id)
    }

    /// Discards all requests that have been posted. Sleeps while their buffers are in use.
    pub(crate) fn reset(&self) {
        self.access.suspend(|| {
            let next = self.posted.0.load(Relaxed);
            // INVARIANT: `access` is suspended, and `hold` refuses all requests below `first`.
            self.first.store(next, Relaxed);
            self.finished.0.store(next, Release);
        });
    }

    /// Discards all requests for good. Sleeps while their buffers are in use.
    pub(crate) fn destroy(&self) {
        self.access.revoke();
    }
}
