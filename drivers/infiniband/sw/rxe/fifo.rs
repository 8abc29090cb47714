// SPDX-License-Identifier: GPL-2.0

//! A queue for a kernel consumer, whose entries are allocated once and changed in place.
//!
//! Creating and dropping one may sleep; the rest suits any context.

use kernel::prelude::*;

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
}
