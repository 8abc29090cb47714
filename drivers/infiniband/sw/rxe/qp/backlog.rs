// SPDX-License-Identifier: GPL-2.0

//! The batches that a task has taken from its RX queue, and has yet to process. Any context.
//!
//! They are private to the task, so it takes the RX queue's lock once for many of them. They can
//! wait here for long behind the responses to a large READ. The task then *searches* them for a
//! sign that the peer has retransmitted that READ, and looks at each batch only once.

use rdma_kernel::net::{
    DatagramQueue,
    Datagrams, //
};

/// A search takes no more from the RX queue once it has skipped this much memory. That is 128 READ
/// requests, the most of a QP, times eight tries, times a page for each request.
const SEARCH_LIMIT: usize = 4 << 20;

#[derive(Default)]
pub(super) struct Backlog {
    /// The oldest batches, which a search has looked at, and the memory that they take.
    searched: DatagramQueue,
    footprint: usize,
    /// The batches after those.
    rest: DatagramQueue,
}

impl Backlog {
    pub(super) fn is_empty(&self) -> bool {
        self.searched.is_empty() && self.rest.is_empty()
    }

    /// Takes `more` from the RX queue, unless some are left that no search has looked at.
    #[inline]
    pub(super) fn refill(&mut self, more: impl FnOnce() -> DatagramQueue) {
        if self.rest.is_empty() {
            self.rest = more();
        }
    }

    #[inline]
    pub(super) fn pop_front(&mut self) -> Option<Datagrams> {
        let Some(datagrams) = self.searched.pop_front() else {
            return self.rest.pop_front();
        };
        self.footprint = self.footprint.saturating_sub(datagrams.truesize());
        Some(datagrams)
    }

    #[inline]
    pub(super) fn push_front(&mut self, datagrams: Datagrams) {
        if self.searched.is_empty() {
            return self.rest.push_front(datagrams);
        }
        self.footprint = self.footprint.saturating_add(datagrams.truesize());
        self.searched.push_front(datagrams);
    }

    /// Calls `find` on the batches that no search has looked at, and then on `more`. If that gives
    /// the index of a packet, drops all packets before it, and returns how many those were.
    pub(super) fn skip_to(
        &mut self,
        more: impl Fn() -> DatagramQueue,
        mut find: impl FnMut(&Datagrams) -> Option<u16>,
    ) -> Option<u64> {
        let (mut datagrams, index) = loop {
            if self.footprint < SEARCH_LIMIT {
                self.refill(&more);
            }
            let datagrams = self.rest.pop_front()?;
            if let Some(index) = find(&datagrams) {
                break (datagrams, index);
            }
            self.footprint = self.footprint.saturating_add(datagrams.truesize());
            self.searched.push_back(datagrams);
        };
        datagrams.keep(index..u16::MAX);
        self.rest.push_front(datagrams);
        self.footprint = 0;
        let dropped = core::iter::from_fn(|| self.searched.pop_front());
        Some(dropped.fold(index.into(), |count: u64, datagrams| {
            count.wrapping_add(datagrams.count().into())
        }))
    }
}
