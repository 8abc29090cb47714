// SPDX-License-Identifier: GPL-2.0

//! Kernel memory that a consumer has handed to the device. Any context, unless noted.
//!
//! That the consumer keeps it alive for as long as it is registered is trusted, as it is by every
//! driver. So is that the driver drops what it has of a region when that is deregistered.

use kernel::{
    bindings,
    page::PAGE_SIZE,
    prelude::*, //
};
use rdma_sys as sys;

use crate::shared_slice::SharedSlice;

/// The right to all of the kernel's directly mapped memory, which a consumer has asked to expose.
pub struct DmaMr(());

impl DmaMr {
    /// # Safety
    ///
    /// A kernel consumer must have asked for it, and so taken responsibility for each use.
    pub(super) unsafe fn new() -> Self {
        Self(())
    }

    /// Returns the memory from `address` to the end of its page.
    pub fn slice(&self, address: u64) -> Option<SharedSlice<'_>> {
        let address = usize::try_from(address).ok()?;
        let (start, size) = (
            address as *mut u8,
            PAGE_SIZE.wrapping_sub(address % PAGE_SIZE),
        );
        // SAFETY: The check takes any address.
        let mapped = unsafe { sys::rdma_helper_virt_addr_valid(start.cast()) };
        // SAFETY: The page is mapped, and the consumer vouches for its use.
        mapped.then(|| unsafe { SharedSlice::new(start, size, true) })
    }
}

/// What is left of a scatterlist.
///
/// # Invariants
///
/// `next` starts a chain of at least `left` entries that are mapped for virtual DMA.
pub struct Scatterlist {
    next: *mut sys::scatterlist,
    left: c_int,
    /// How much of the next entry to leave out.
    skip: u32,
    entries: c_int,
    bytes: u64,
}

impl Scatterlist {
    /// # Safety
    ///
    /// The arguments must meet the type's invariant while the result lives, and the memory must
    /// stay valid for as long as it is registered.
    pub(super) unsafe fn new(first: *mut sys::scatterlist, count: c_int, skip: u32) -> Self {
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
    pub(super) fn peek(&self) -> Option<(*mut u8, usize)> {
        if self.left <= 0 || self.next.is_null() {
            return None;
        }
        // SAFETY: The entry is valid.
        let start = unsafe { sys::rdma_helper_sg_virt(self.next) }.cast::<u8>();
        // SAFETY: As above.
        let size = unsafe { bindings::sg_dma_len(self.next.cast()) }.checked_sub(self.skip)?;
        Some((start.wrapping_add(self.skip as usize), size as usize))
    }

    pub(super) fn advance(&mut self) {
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
    pub(super) fn start(&self) -> u64 {
        self.peek().map_or(0, |(start, _)| start as u64)
    }

    /// Returns how many entries and bytes have been passed.
    pub(super) fn taken(&self) -> (c_int, u64) {
        (self.entries, self.bytes)
    }
}

#[derive(Clone, Copy)]
struct Extent {
    start: *mut u8,
    /// The offsets of its first byte, and of that after its last, in the whole.
    from: u64,
    to: u64,
}

/// Pieces of memory, laid end to end.
///
/// # Invariants
///
/// Each extent is `to - from` bytes that came from a [`Scatterlist`].
pub struct Extents(KVec<Extent>);

// SAFETY: The memory belongs to no thread.
unsafe impl Send for Extents {}
// SAFETY: The memory is reached only through `SharedSlice`, which allows races.
unsafe impl Sync for Extents {}

impl Extents {
    /// Allocates room for `count` pieces. May sleep.
    pub fn new(count: u32) -> Result<Self> {
        Ok(Self(KVec::with_capacity(count as usize, GFP_KERNEL)?))
    }

    /// Replaces the pieces with as many entries of `list` as there is room for.
    pub fn fill(&mut self, list: &mut Scatterlist) {
        self.0.clear();
        while let Some((start, size)) = list.peek() {
            let from = self.0.last().map_or(0, |last| last.to);
            let to = from.saturating_add(size as u64);
            let follows = |last: &&mut Extent| {
                (last.start as u64).wrapping_add(last.to.wrapping_sub(last.from)) == start as u64
            };
            // INVARIANT: The entry extends the last piece, or becomes one.
            if let Some(last) = self.0.last_mut().filter(follows) {
                last.to = to;
            } else if self
                .0
                .push_within_capacity(Extent { start, from, to })
                .is_err()
            {
                return;
            }
            list.advance();
        }
    }

    /// Replaces the pieces with as many of `other` as there is room for.
    pub fn assign(&mut self, other: &Self) {
        self.0.clear();
        let _ = other
            .0
            .iter()
            .try_for_each(|extent| self.0.push_within_capacity(*extent));
    }

    /// Returns the size of the whole.
    pub fn size(&self) -> u64 {
        self.0.last().map_or(0, |last| last.to)
    }

    /// Returns the memory from `offset` to the end of its piece.
    #[inline]
    pub fn slice(&self, offset: u64) -> Option<SharedSlice<'_>> {
        // `partition_point` links to a panic.
        let mut rest = self.0.as_slice();
        let extent = loop {
            let (before, after) = rest.split_at_checked(rest.len() / 2)?;
            rest = match after.split_first()? {
                (middle, _) if offset < middle.from => before,
                (middle, _) if offset < middle.to => break middle,
                (_, later) => later,
            };
        };
        let within = usize::try_from(offset.checked_sub(extent.from)?).ok()?;
        let size = usize::try_from(extent.to.checked_sub(offset)?).ok()?;
        // SAFETY: The range is within the extent, which the consumer keeps alive.
        Some(unsafe { SharedSlice::new(extent.start.wrapping_add(within), size, true) })
    }
}
