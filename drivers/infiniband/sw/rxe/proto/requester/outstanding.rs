// SPDX-License-Identifier: GPL-2.0

//! The outstanding WQEs, and the READ and atomic requests that await their responses.

use core::ops::DerefMut;

use crate::{
    fault::Status,
    psn::{
        Psn,
        Seq, //
    },
    qp::MAX_RD_ATOMIC,
    wqe::{
        Atomic,
        Operation,
        Request, //
    },
};

/// The storage for one outstanding WQE of a [`super::Requester`].
#[derive(Clone, Copy)]
pub struct Slot {
    pub(super) request: Request,
    /// Its first PSN, and how many PSNs it takes up.
    pub(super) first: Seq,
    pub(super) packets: u32,
    /// The status that it will fail with, once all earlier WQEs have completed.
    pub(super) failure: Option<Status>,
}

impl Slot {
    #[inline]
    pub(super) fn end(&self) -> Seq {
        self.first.plus(self.packets)
    }
}

impl Default for Slot {
    fn default() -> Self {
        Self {
            request: Request::invalid(Status::Flushed),
            first: Seq::default(),
            packets: 0,
            failure: None,
        }
    }
}

/// The WQEs that have been fetched from the send queue and not completed, in a circular array.
///
/// The counters are never reduced to an index, and `head <= cursor <= begun <= tail`.
pub(super) struct Outstanding<S> {
    slots: S,
    /// The oldest WQE.
    head: usize,
    /// The *current* WQE: the one that is being transmitted. A retransmission moves this back.
    cursor: usize,
    /// The first WQE of which nothing has been transmitted or executed.
    begun: usize,
    /// The first free slot.
    tail: usize,
}

impl<S: DerefMut<Target = [Slot]>> Outstanding<S> {
    pub(super) fn new(slots: S) -> Self {
        Self {
            slots,
            head: 0,
            cursor: 0,
            begun: 0,
            tail: 0,
        }
    }

    pub(super) fn clear(&mut self) {
        (self.head, self.cursor, self.begun, self.tail) = (0, 0, 0, 0);
    }

    #[inline]
    fn index(&self, counter: usize) -> usize {
        counter & self.slots.len().wrapping_sub(1)
    }

    #[inline]
    fn at(&self, counter: usize) -> Option<(usize, &Slot)> {
        let index = self.index(counter);
        self.slots
            .get(index)
            .filter(|_| counter < self.tail)
            .map(|slot| (index, slot))
    }

    /// Returns the index of the slot that [`Self::push`] would fill.
    #[inline]
    pub(super) fn free_index(&self) -> Option<usize> {
        (self.tail.wrapping_sub(self.head) < self.slots.len()).then(|| self.index(self.tail))
    }

    #[inline]
    pub(super) fn push(&mut self, slot: Slot) {
        if let Some(entry) = self
            .free_index()
            .and_then(|index| self.slots.get_mut(index))
        {
            *entry = slot;
            self.tail = self.tail.wrapping_add(1);
        }
    }

    #[inline]
    pub(super) fn oldest(&self) -> Option<(usize, &Slot)> {
        self.at(self.head)
    }

    #[inline]
    pub(super) fn current(&self) -> Option<(usize, &Slot)> {
        self.at(self.cursor)
    }

    /// Returns the WQE after the current one.
    #[inline]
    pub(super) fn following(&self) -> Option<&Slot> {
        self.at(self.cursor.wrapping_add(1)).map(|(_, slot)| slot)
    }

    #[inline]
    pub(super) fn capacity(&self) -> u32 {
        self.slots.len().try_into().unwrap_or(u32::MAX)
    }

    /// Returns the WQEs, oldest first.
    #[inline]
    pub(super) fn iter(&self) -> impl Iterator<Item = (usize, &Slot)> {
        (self.head..self.tail).map_while(|counter| self.at(counter))
    }

    /// Returns the WQE that has the PSN `seq`.
    pub(super) fn containing(&mut self, seq: Seq) -> Option<&mut Slot> {
        let (index, _) = self.iter().find(|(_, slot)| seq < slot.end())?;
        self.slots.get_mut(index)
    }

    pub(super) fn fail_current(&mut self, status: Status) {
        let index = self.index(self.cursor);
        if let Some(slot) = self.slots.get_mut(index) {
            slot.failure = Some(status);
        }
    }

    #[inline]
    pub(super) fn has_begun(&self) -> bool {
        self.head < self.begun
    }

    #[inline]
    pub(super) fn current_has_begun(&self) -> bool {
        self.cursor < self.begun
    }

    #[inline]
    pub(super) fn begin_current(&mut self) {
        self.begun = self.begun.max(self.cursor.wrapping_add(1));
    }

    #[inline]
    pub(super) fn step(&mut self) {
        self.begin_current();
        self.cursor = self.cursor.wrapping_add(1);
    }

    /// Moves the cursor to the WQE that has the PSN `seq`, or else to the first that has not begun.
    pub(super) fn seek(&mut self, seq: Seq) {
        let sends = |counter: &usize| self.at(*counter).is_some_and(|(_, slot)| seq < slot.end());
        self.cursor = (self.head..self.begun).find(sends).unwrap_or(self.begun);
    }

    #[inline]
    pub(super) fn retire(&mut self) {
        self.head = self.head.wrapping_add(1);
        self.cursor = self.cursor.max(self.head);
        self.begun = self.begun.max(self.head);
    }
}

/// The READ, atomic and FLUSH request packets that await responses, which `max_rd_atomic` limits.
///
/// A long READ is split into several requests, to fit the congestion window. A retransmission must
/// stay within the PSNs of one of them, since the responder knows only the requests that it got.
pub(super) struct RdAtomics {
    /// For each request, the PSN after that of its last response. A circular array, oldest first.
    ends: [Psn; MAX_RD_ATOMIC as usize],
    first: u8,
    count: u8,
    /// Whether the READs among them have a length of zero. `None` if there is no READ among them.
    empty: Option<bool>,
}

impl Default for RdAtomics {
    fn default() -> Self {
        Self {
            ends: [Psn::default(); MAX_RD_ATOMIC as usize],
            first: 0,
            count: 0,
            empty: None,
        }
    }
}

impl RdAtomics {
    pub(super) fn clear(&mut self) {
        self.count = 0;
    }

    #[inline]
    pub(super) fn count(&self) -> u8 {
        self.count
    }

    #[inline]
    fn index(&self, offset: u8) -> usize {
        usize::from(self.first.wrapping_add(offset) % MAX_RD_ATOMIC)
    }

    /// Returns whether `request` must wait for the outstanding READs, if the peer is the C driver.
    ///
    /// The C driver's responder replays a duplicate READ by the length in the last RETH that it
    /// executed. It fails the QP if one of the two lengths is zero and the other is not.
    #[inline]
    pub(super) fn conflicts_with(&self, request: &Request) -> bool {
        let empty = match request.operation {
            _ if self.count == 0 => return false,
            Operation::Read(_) | Operation::Write(..) | Operation::Flush { .. } => {
                request.length == 0
            }
            Operation::Atomic(_, Atomic::Write(_)) => false,
            _ => return false,
        };
        self.empty == Some(!empty)
    }

    #[inline]
    pub(super) fn push(&mut self, end: Seq, request: &Request) {
        self.empty = match request.operation {
            Operation::Read(_) => Some(request.length == 0),
            _ => self.empty.filter(|_| self.count != 0),
        };
        let index = self.index(self.count);
        if let Some(entry) = self.ends.get_mut(index) {
            *entry = end.psn();
            self.count = self.count.wrapping_add(1);
        }
    }

    /// Returns the PSN after the last response of the request that `seq` is part of.
    pub(super) fn end_of(&self, seq: Seq) -> Option<Seq> {
        let ends = (0..self.count).filter_map(|offset| self.ends.get(self.index(offset)));
        ends.map(|end| end.near(seq)).find(|end| seq < *end)
    }

    /// Forgets the oldest request if it ends at `acked`.
    #[inline]
    pub(super) fn handle_response(&mut self, acked: Seq) {
        if self.count != 0 && self.ends.get(self.index(0)) == Some(&acked.psn()) {
            self.first = self.first.wrapping_add(1);
            self.count = self.count.wrapping_sub(1);
        }
    }
}
