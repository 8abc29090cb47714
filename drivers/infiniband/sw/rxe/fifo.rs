// SPDX-License-Identifier: GPL-2.0

//! A queue for a kernel consumer, whose entries are allocated once and changed in place.
//!
//! Creating and dropping one may sleep; the rest suits any context.

use kernel::prelude::*;

/// The most entries that are handled at once with interrupts off, which takes a few microseconds.
pub(crate) const BATCH: u32 = 64;

/// Allocates `count` values, charged to the caller.
pub(crate) fn array<T>(count: usize, mut make: impl FnMut() -> Result<T>) -> Result<KVVec<T>> {
    let mut values = KVVec::with_capacity(count, GFP_KERNEL_ACCOUNT | __GFP_NOWARN)?;
    for _ in 0..count {
        values.push_within_capacity(make()?)?;
    }
    Ok(values)
}

pub(crate) struct Fifo<T> {
    entries: KVVec<T>,
    first: usize,
    count: usize,
}

impl<T> Fifo<T> {
    pub(crate) fn new(capacity: u32, make: impl FnMut() -> Result<T>) -> Result<Self> {
        Ok(Self {
            entries: array(capacity as usize, make)?,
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

    /// Lends a free entry to `fill`, and queues it if that succeeds. Fails with `ENOMEM` if full.
    #[inline]
    pub(crate) fn push(&mut self, fill: impl FnOnce(&mut T) -> Result) -> Result {
        let (index, full) = (
            self.wrap(self.first.wrapping_add(self.count)),
            self.count == self.entries.len(),
        );
        fill(
            self.entries
                .get_mut(index)
                .filter(|_| !full)
                .ok_or(ENOMEM)?,
        )?;
        self.count = self.count.wrapping_add(1);
        Ok(())
    }

    #[inline]
    pub(crate) fn oldest(&self) -> Option<&T> {
        self.entries.get(self.first).filter(|_| self.count != 0)
    }

    /// Frees the oldest entry, and lends it to the caller.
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

    /// Returns the entry that has `older` ones before it.
    fn entry(&mut self, older: usize) -> Option<&mut T> {
        let index = self.wrap(self.first.wrapping_add(older));
        self.entries.get_mut(index)
    }
}

/// A queue that changes its size a few entries at a time, and stays in use meanwhile.
pub(crate) struct Resizable<T> {
    fifo: Fifo<T>,
    /// The queue before a resize. Its entries are the oldest, and `fifo` keeps a place for each.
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
    pub(crate) fn push(&mut self, fill: impl FnOnce(&mut T) -> Result) -> Result {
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

    /// Takes the entries of `new`, which is unused, unless they are too few or a resize is under
    /// way. Calls of [`Self::continue_resize`] must follow.
    pub(crate) fn begin_resize(&mut self, new: &mut Self) -> Result {
        if self.old.is_some() || self.pending() > new.capacity() {
            return Err(EINVAL);
        }
        let fifo = Fifo {
            entries: core::mem::take(&mut new.fifo.entries),
            first: 0,
            count: self.fifo.count,
        };
        self.old = Some(core::mem::replace(&mut self.fifo, fifo));
        Ok(())
    }

    /// Moves a batch of entries to their places. Once all are there, gives the old queue to `spent`
    /// and returns false.
    pub(crate) fn continue_resize(&mut self, spent: &mut Option<Fifo<T>>) -> bool {
        let Some(old) = &mut self.old else {
            return false;
        };
        for _ in 0..BATCH {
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
