// SPDX-License-Identifier: GPL-2.0

//! Packets that have left the inbox and not been taken by the machine. Any context.

use rdma_kernel::net::{
    DatagramQueue,
    Datagrams, //
};

/// A search takes no more from the inbox once it has passed this much memory. It is enough for all
/// the READs of a QP, sent eight times over, in a page each.
const SEARCH_LIMIT: usize = 4 << 20;

#[derive(Default)]
pub(super) struct Backlog {
    /// The oldest, which a search has passed, and their memory.
    passed: DatagramQueue,
    footprint: usize,
    rest: DatagramQueue,
}

impl Backlog {
    pub(super) fn is_empty(&self) -> bool {
        self.passed.is_empty() && self.rest.is_empty()
    }

    /// Takes `more` from the inbox, unless some are left that no search has passed.
    #[inline]
    pub(super) fn refill(&mut self, more: impl FnOnce() -> DatagramQueue) {
        if self.rest.is_empty() {
            self.rest = more();
        }
    }

    #[inline]
    pub(super) fn pop_front(&mut self) -> Option<Datagrams> {
        let Some(datagrams) = self.passed.pop_front() else {
            return self.rest.pop_front();
        };
        self.footprint = self.footprint.saturating_sub(datagrams.footprint());
        Some(datagrams)
    }

    #[inline]
    pub(super) fn push_front(&mut self, datagrams: Datagrams) {
        if self.passed.is_empty() {
            return self.rest.push_front(datagrams);
        }
        self.footprint = self.footprint.saturating_add(datagrams.footprint());
        self.passed.push_front(datagrams);
    }

    /// Searches the packets that no search has passed, and then `more`. If `find` gives the
    /// index of one, drops all before that, and returns how many.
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
            self.footprint = self.footprint.saturating_add(datagrams.footprint());
            self.passed.push_back(datagrams);
        };
        datagrams.keep(index..u16::MAX);
        self.rest.push_front(datagrams);
        self.footprint = 0;
        let dropped = core::iter::from_fn(|| self.passed.pop_front());
        Some(dropped.fold(index.into(), |count: u64, datagrams| {
            count.wrapping_add(datagrams.number().into())
        }))
    }
}
