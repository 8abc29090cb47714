// SPDX-License-Identifier: GPL-2.0

//! Walking a `struct scatterlist` whose DMA addresses are kernel virtual addresses. Any context.

use kernel::{
    bindings,
    prelude::*, //
};
use rdma_sys as sys;

/// A position in a scatterlist.
///
/// # Invariants
///
/// `next` starts a chain of at least `left` entries that are mapped for virtual DMA.
pub(crate) struct SgCursor {
    next: *mut sys::scatterlist,
    left: c_int,
    /// How many bytes to leave out at the start of the next entry.
    skip: u32,
    entries: c_int,
    bytes: u64,
}

impl SgCursor {
    /// # Safety
    ///
    /// The arguments must meet the type's invariant while the result lives.
    pub(crate) unsafe fn new(first: *mut sys::scatterlist, count: c_int, skip: u32) -> Self {
        // INVARIANT: Guaranteed by the caller.
        Self {
            next: first,
            left: count,
            skip,
            entries: 0,
            bytes: 0,
        }
    }

    /// Returns the start and size of the next entry.
    pub(crate) fn peek(&self) -> Option<(*mut u8, usize)> {
        if self.left <= 0 || self.next.is_null() {
            return None;
        }
        // SAFETY: The entry is valid.
        let start = unsafe { sys::rdma_helper_sg_virt(self.next) }.cast::<u8>();
        // SAFETY: As above.
        let size = unsafe { bindings::sg_dma_len(self.next.cast()) }.checked_sub(self.skip)?;
        Some((start.wrapping_add(self.skip as usize), size as usize))
    }

    pub(crate) fn advance(&mut self) {
        if let Some((_, size)) = self.peek() {
            // INVARIANT: One fewer is left.
            // SAFETY: The entry is valid.
            self.next = unsafe { bindings::sg_next(self.next.cast()) }.cast();
            (self.left, self.skip) = (self.left.wrapping_sub(1), 0);
            self.entries = self.entries.wrapping_add(1);
            self.bytes = self.bytes.wrapping_add(size as u64);
        }
    }

    /// Returns the DMA address of the next byte.
    pub(crate) fn start(&self) -> u64 {
        self.peek().map_or(0, |(start, _)| start as u64)
    }

    /// Returns how many entries and bytes it has advanced over.
    pub(crate) fn taken(&self) -> (c_int, u64) {
        (self.entries, self.bytes)
    }
}
