// SPDX-License-Identifier: GPL-2.0

//! The outstanding WQEs, and the READ and atomic requests that await their responses.

use core::ops::DerefMut;

use crate::{
    fault::Status,
    ops::RequesterOps,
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
///
/// `W` is the part that only the ops understand: see [`crate::ops::RequesterOps`].
pub struct Slot<W> {
    request: Request,
    packets: u32,
    failure: Option<Status>,
    wqe: W,
}

impl<W> Slot<W> {
    /// Returns a free slot. The ops overwrite `wqe` for each WQE that it will hold.
    pub fn new(wqe: W) -> Self {
        Self {
            request: Request::UNUSED,
            packets: 0,
            failure: None,
            wqe,
        }
    }

    fn fail(&mut self, status: Status) -> (&Request, &W) {
        self.failure = Some(status);
        (&self.request, &self.wqe)
    }

    #[inline]
    fn entry(&self, first: Seq) -> Entry {
        Entry {
            request: self.request,
            first,
            packets: self.packets,
            failure: self.failure,
        }
    }
}

/// A copy of the requester's part of an outstanding WQE.
#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub(super) request: Request,
    /// Its first PSN, and how many PSNs it takes up.
    pub(super) first: Seq,
    pub(super) packets: u32,
    /// The status that it will fail with, once all earlier WQEs have completed.
    pub(super) failure: Option<Status>,
}

impl Entry {
    #[inline]
    pub(super) fn end(&self) -> Seq {
        self.first.plus(self.packets)
    }
}

/// The WQEs that have been fetched from the send queue and not completed, in a circular array.
///
/// The positions `head <= cursor <= first_unstarted <= tail` run freely, and are masked only to
/// access a slot.
pub(super) struct Outstanding<S> {
    slots: S,
    /// The oldest WQE.
    head: usize,
    /// The *current* WQE: the one that is being transmitted. A retransmission moves this back.
    cursor: usize,
    /// The first WQE of which nothing has been transmitted or executed.
    first_unstarted: usize,
    /// The first free slot.
    tail: usize,
    /// The first PSN of the oldest WQE, and of the current one. Each WQE's PSNs follow those of the
    /// one before, so the slots need not store them.
    head_seq: Seq,
    cursor_seq: Seq,
}

impl<W: 'static, S: DerefMut<Target = [Slot<W>]>> Outstanding<S> {
    pub(super) fn new(slots: S) -> Self {
        Self {
            slots,
            head: 0,
            cursor: 0,
            first_unstarted: 0,
            tail: 0,
            head_seq: Seq::default(),
            cursor_seq: Seq::default(),
        }
    }

    /// Forgets all WQEs. The next will have the PSN `start`.
    pub(super) fn clear(&mut self, start: Seq) {
        (self.head_seq, self.cursor_seq) = (start, start);
        (self.head, self.cursor, self.first_unstarted, self.tail) = (0, 0, 0, 0);
    }

    #[inline]
    fn index(&self, position: usize) -> usize {
        position & self.slots.len().wrapping_sub(1)
    }

    #[inline]
    fn at(&self, position: usize) -> Option<&Slot<W>> {
        self.slots
            .get(self.index(position))
            .filter(|_| position < self.tail)
    }

    #[inline]
    fn at_mut(&mut self, position: usize) -> Option<&mut Slot<W>> {
        let (index, used) = (self.index(position), position < self.tail);
        self.slots.get_mut(index).filter(|_| used)
    }

    #[inline]
    fn free_slot(&mut self) -> Option<&mut Slot<W>> {
        let (index, used) = (self.index(self.tail), self.tail.wrapping_sub(self.head));
        let full = used >= self.slots.len();
        self.slots.get_mut(index).filter(|_| !full)
    }

    /// Returns the ops' part of a free slot, if there is one.
    #[inline]
    pub(super) fn free_wqe(&mut self) -> Option<&mut W> {
        Some(&mut self.free_slot()?.wqe)
    }

    /// Makes [`Self::free_wqe`] the newest WQE, which takes up `packets` PSNs.
    #[inline]
    pub(super) fn push(&mut self, request: Request, packets: u32, failure: Option<Status>) {
        if let Some(slot) = self.free_slot() {
            (slot.request, slot.packets, slot.failure) = (request, packets, failure);
            self.tail = self.tail.wrapping_add(1);
        }
    }

    #[inline]
    pub(super) fn oldest(&self) -> Option<(Entry, &W)> {
        self.at(self.head)
            .map(|slot| (slot.entry(self.head_seq), &slot.wqe))
    }

    #[inline]
    pub(super) fn current(&self) -> Option<(Entry, &W)> {
        self.at(self.cursor)
            .map(|slot| (slot.entry(self.cursor_seq), &slot.wqe))
    }

    /// Returns the request after the current one, and whether it has failed.
    #[inline]
    pub(super) fn following(&self) -> Option<(&Request, bool)> {
        self.at(self.cursor.wrapping_add(1))
            .map(|slot| (&slot.request, slot.failure.is_some()))
    }

    #[inline]
    pub(super) fn capacity(&self) -> u32 {
        self.slots.len().try_into().unwrap_or(u32::MAX)
    }

    /// Returns the WQEs, oldest first.
    #[inline]
    pub(super) fn iter(&self) -> impl Iterator<Item = Entry> + use<'_, W, S> {
        let mut first = self.head_seq;
        (self.head..self.tail).map_while(move |position| {
            let entry = self.at(position)?.entry(first);
            first = entry.end();
            Some(entry)
        })
    }

    /// Has the WQE with the PSN `seq` fail with `status` and returns it, unless it has failed
    /// already.
    pub(super) fn fail_at(&mut self, seq: Seq, status: Status) -> Option<(&Request, &W)> {
        let offset = self.iter().position(|entry| seq < entry.end())?;
        let slot = self.at_mut(self.head.wrapping_add(offset));
        Some(slot.filter(|slot| slot.failure.is_none())?.fail(status))
    }

    /// Has the current WQE fail with `status`, and returns it.
    pub(super) fn fail_current(&mut self, status: Status) -> Option<(&Request, &W)> {
        Some(self.at_mut(self.cursor)?.fail(status))
    }

    /// Returns whether any WQE has begun.
    #[inline]
    pub(super) fn has_begun(&self) -> bool {
        self.head < self.first_unstarted
    }

    #[inline]
    pub(super) fn current_has_begun(&self) -> bool {
        self.cursor < self.first_unstarted
    }

    #[inline]
    pub(super) fn begin_current(&mut self) {
        self.first_unstarted = self.first_unstarted.max(self.cursor.wrapping_add(1));
    }

    /// Moves the cursor to the next WQE, whose first PSN is `end`.
    #[inline]
    pub(super) fn step(&mut self, end: Seq) {
        self.begin_current();
        self.cursor_seq = end;
        self.cursor = self.cursor.wrapping_add(1);
    }

    /// Moves the cursor to the WQE that has the PSN `seq`, or else to the first that has not begun.
    pub(super) fn seek(&mut self, seq: Seq) {
        (self.cursor, self.cursor_seq) = (self.head, self.head_seq);
        while let Some((entry, _)) = self.current().filter(|_| self.current_has_begun()) {
            if seq < entry.end() {
                return;
            }
            self.step(entry.end());
        }
    }

    /// Completes the oldest WQE with `status`, and frees its slot.
    #[inline]
    pub(super) fn complete_oldest(&mut self, status: Status, ops: &mut impl RequesterOps<W>) {
        let Some(slot) = self.at_mut(self.head) else {
            return;
        };
        ops.complete(&mut slot.wqe, &slot.request, status);
        let packets = slot.packets;
        self.head_seq = self.head_seq.plus(packets);
        self.head = self.head.wrapping_add(1);
        if self.cursor < self.head {
            (self.cursor, self.cursor_seq) = (self.head, self.head_seq);
        }
        self.first_unstarted = self.first_unstarted.max(self.head);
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
    /// Whether the newest READ has a length of zero, or `None` if no READ was added since there
    /// were no requests. For the C driver, [`Self::conflicts_with`] keeps all outstanding READs
    /// alike in this.
    last_read_is_zero_length: Option<bool>,
}

impl Default for RdAtomics {
    fn default() -> Self {
        Self {
            ends: [Psn::default(); MAX_RD_ATOMIC as usize],
            first: 0,
            count: 0,
            last_read_is_zero_length: None,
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
    /// executed (`read_reply()`). It fails the QP if one of the two lengths is zero and the other
    /// is not.
    #[inline]
    pub(super) fn conflicts_with(&self, request: &Request) -> bool {
        let zero_length = match request.operation {
            _ if self.count == 0 => return false,
            Operation::Read(_) | Operation::Write(..) | Operation::Flush { .. } => {
                request.length == 0
            }
            Operation::Atomic(_, Atomic::Write(_)) => false,
            _ => return false,
        };
        self.last_read_is_zero_length == Some(!zero_length)
    }

    #[inline]
    pub(super) fn push(&mut self, end: Seq, request: &Request) {
        self.last_read_is_zero_length = match request.operation {
            Operation::Read(_) => Some(request.length == 0),
            _ => self.last_read_is_zero_length.filter(|_| self.count != 0),
        };
        let index = self.index(self.count);
        if let Some(stored) = self.ends.get_mut(index) {
            *stored = end.psn();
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
    pub(super) fn pop_if_complete(&mut self, acked: Seq) {
        if self.count != 0 && self.ends.get(self.index(0)) == Some(&acked.psn()) {
            self.first = self.first.wrapping_add(1);
            self.count = self.count.wrapping_sub(1);
        }
    }
}
