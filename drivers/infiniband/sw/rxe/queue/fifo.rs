// SPDX-License-Identifier: GPL-2.0

//! A queue for a kernel consumer, whose entries are allocated once and changed in place.
//!
//! Creating and dropping one may sleep; the rest suits any context.

use kernel::prelude::*;
use rdma_kernel::{
    refusal::Refusal,
    refuse,
    require, //
};

use super::ring::check_resize;
use crate::array;

/// The most entries that are handled at once with interrupts off, which takes a few microseconds.
pub(crate) const CHUNK: u32 = 64;

pub(crate) struct Fifo<T> {
    entries: KVVec<T>,
    first: usize,
    count: usize,
}

impl<T> Fifo<T> {
    pub(crate) fn new(capacity: u32, make: impl FnMut() -> Result<T>) -> Result<Self> {
        Ok(Self {
            entries: array::new(capacity as usize, make)?,
            first: 0,
            count: 0,
        })
    }

    pub(crate) fn capacity(&self) -> u32 {
        self.entries.len().try_into().unwrap_or(u32::MAX)
    }

    #[inline]
    pub(crate) fn pending(&self) -> u32 {
        self.count.try_into().unwrap_or(u32::MAX)
    }

    #[inline]
    fn wrap(&self, index: usize) -> usize {
        index.checked_sub(self.entries.len()).unwrap_or(index)
    }

    /// Calls `fill` with a free entry, and queues that if it succeeds. Fails with `ENOMEM` if full.
    #[inline]
    pub(crate) fn push(
        &mut self,
        fill: impl FnOnce(&mut T) -> Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        let (index, full) = (
            self.wrap(self.first.wrapping_add(self.count)),
            self.count == self.entries.len(),
        );
        fill(
            self.entries
                .get_mut(index)
                .filter(|_| !full)
                .ok_or_else(|| {
                    refuse!(
                        ENOMEM,
                        "queue_full",
                        "the queue is full, at {count} entries",
                        count = self.count
                    )
                })?,
        )?;
        self.count = self.count.wrapping_add(1);
        Ok(())
    }

    #[inline]
    pub(crate) fn oldest(&self) -> Option<&T> {
        self.entries.get(self.first).filter(|_| self.count != 0)
    }

    /// Removes the oldest entry and returns it. Its memory stays in the queue, for a later `push`.
    #[inline]
    pub(crate) fn pop(&mut self) -> Option<&mut T> {
        self.count = self.count.checked_sub(1)?;
        let index = self.first;
        self.first = self.wrap(index.wrapping_add(1));
        self.entries.get_mut(index)
    }

    pub(crate) fn clear(&mut self) {
        self.count = 0;
    }

    /// Returns the entry at `position`, where the oldest is at zero.
    fn entry(&mut self, position: usize) -> Option<&mut T> {
        let index = self.wrap(self.first.wrapping_add(position));
        self.entries.get_mut(index)
    }
}

/// A queue that can be resized while it is in use. Its entries are moved a few at a time, so that
/// the owner's spinlock is never held for long.
pub(crate) struct Resizable<T> {
    fifo: Fifo<T>,
    /// During a resize, the previous queue with the entries that have yet to move. Those are the
    /// oldest, and `fifo` counts an empty entry for each of them.
    old: Option<Fifo<T>>,
}

impl<T> Resizable<T> {
    pub(crate) fn new(fifo: Fifo<T>) -> Self {
        Self { fifo, old: None }
    }

    pub(crate) fn capacity(&self) -> u32 {
        self.fifo.capacity()
    }

    #[inline]
    pub(crate) fn pending(&self) -> u32 {
        self.fifo.pending()
    }

    #[inline]
    pub(crate) fn push(
        &mut self,
        fill: impl FnOnce(&mut T) -> Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        self.fifo.push(fill)
    }

    #[inline]
    pub(crate) fn oldest(&self) -> Option<&T> {
        let old = self.old.as_ref().and_then(Fifo::oldest);
        old.or(self.fifo.oldest())
    }

    #[inline]
    pub(crate) fn pop(&mut self) -> Option<&mut T> {
        let place = self.fifo.pop()?;
        Some(self.old.as_mut().and_then(Fifo::pop).unwrap_or(place))
    }

    pub(crate) fn clear(&mut self) {
        self.fifo.clear();
        self.old.as_mut().map(Fifo::clear);
    }

    /// Takes over the memory of the unused queue `new`, unless that is too small or a resize is
    /// under way. [`Self::continue_resize`] must then be called until it returns false.
    pub(crate) fn begin_resize(&mut self, new: &mut Self) -> Result<(), Refusal> {
        require!(
            self.old.is_none(),
            EINVAL,
            "resize",
            "another resize is under way"
        );
        check_resize(self.pending(), new.capacity())?;
        let fifo = Fifo {
            entries: core::mem::take(&mut new.fifo.entries),
            first: 0,
            count: self.fifo.count,
        };
        self.old = Some(core::mem::replace(&mut self.fifo, fifo));
        Ok(())
    }

    /// Moves some entries, and returns whether more remain. At the end it leaves the previous queue
    /// in `spent`, for the caller to free outside its lock.
    pub(crate) fn continue_resize(&mut self, spent: &mut Option<Fifo<T>>) -> bool {
        let Some(old) = &mut self.old else {
            return false;
        };
        for _ in 0..CHUNK {
            let Some(newest) = old.count.checked_sub(1) else {
                *spent = self.old.take();
                return false;
            };
            if let (Some(from), Some(to)) = (old.entry(newest), self.fifo.entry(newest)) {
                core::mem::swap(from, to);
            }
            old.count = newest;
        }
        true
    }
}
