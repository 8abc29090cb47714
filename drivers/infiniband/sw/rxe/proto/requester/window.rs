// SPDX-License-Identifier: GPL-2.0

//! The requests under way, and the READs and atomics among them that are on the wire.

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

/// A place for one request in a [`super::Requester`]'s window.
#[derive(Clone, Copy)]
pub struct Slot {
    pub(super) request: Request,
    /// The position of its first packet, and how many it takes up.
    pub(super) first: Seq,
    pub(super) packets: u32,
    /// Why it cannot go on. It fails once all earlier requests have completed.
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

/// A ring of slots. The counters run freely, and `head <= cursor <= begun <= tail`.
pub(super) struct Window<S> {
    slots: S,
    /// The oldest request.
    head: usize,
    /// The request that is being sent.
    cursor: usize,
    /// The first request that has not begun.
    begun: usize,
    /// The first free slot.
    tail: usize,
}

impl<S: DerefMut<Target = [Slot]>> Window<S> {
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
    pub(super) fn vacancy(&self) -> Option<usize> {
        (self.tail.wrapping_sub(self.head) < self.slots.len()).then(|| self.index(self.tail))
    }

    #[inline]
    pub(super) fn push(&mut self, slot: Slot) {
        if let Some(place) = self.vacancy().and_then(|index| self.slots.get_mut(index)) {
            *place = slot;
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

    /// Returns the request after the current one.
    #[inline]
    pub(super) fn following(&self) -> Option<&Slot> {
        self.at(self.cursor.wrapping_add(1)).map(|(_, slot)| slot)
    }

    #[inline]
    pub(super) fn capacity(&self) -> u32 {
        self.slots.len().try_into().unwrap_or(u32::MAX)
    }

    /// Returns the requests, oldest first.
    #[inline]
    pub(super) fn iter(&self) -> impl Iterator<Item = (usize, &Slot)> {
        (self.head..self.tail).map_while(|counter| self.at(counter))
    }

    /// Returns the request that has a packet at `seq`.
    pub(super) fn holding(&mut self, seq: Seq) -> Option<&mut Slot> {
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

    /// Moves the cursor to the request that sends `seq`, or that has yet to begin.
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

/// Where each request packet that awaits responses has its last, oldest first.
///
/// A long READ leaves as several requests, and a repeat must stay within one of them.
pub(super) struct Reads {
    ends: [Psn; MAX_RD_ATOMIC as usize],
    first: u8,
    count: u8,
    /// Whether the READs among them are empty. `None` if all are atomics or flushes.
    empty: Option<bool>,
}

impl Default for Reads {
    fn default() -> Self {
        Self {
            ends: [Psn::default(); MAX_RD_ATOMIC as usize],
            first: 0,
            count: 0,
            empty: None,
        }
    }
}

impl Reads {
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

    /// Returns whether `request` must wait for the READs on the wire.
    ///
    /// The C driver's responder serves a repeated READ by the length in the last RETH that it
    /// executed. It fails the QP if one of the two is zero and the other is not.
    #[inline]
    pub(super) fn would_be_spoilt_by(&self, request: &Request) -> bool {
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
        if let Some(place) = self.ends.get_mut(index) {
            *place = end.psn();
            self.count = self.count.wrapping_add(1);
        }
    }

    /// Returns the end of the request that `seq` is part of.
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
