// SPDX-License-Identifier: GPL-2.0

//! The memory of a kernel consumer's MRs. Any context, unless noted.
//!
//! The device uses virtual DMA (`ib_uses_virt_dma`), so a DMA address is a kernel pointer. As by
//! every RDMA driver, the consumer is trusted to keep the memory alive while it is registered. The
//! driver reaches it only through a [`DmaGuard`], which fails once the MR is deregistered.
//!
//! Checking keys and addresses, and honouring the invalidation of a key, is left to the driver, as
//! it is to a NIC. Memory safety rests on that: see [`KernelMemory::slice`].

mod guard;
mod scatterlist;

pub(crate) use guard::DmaAccess;
pub use guard::DmaGuard;
use kernel::{
    page::PAGE_SIZE,
    prelude::*, //
};
use rdma_sys as sys;
pub(super) use scatterlist::SgCursor;

use crate::shared_slice::SharedSlice;

/// The memory of a DMA MR (`get_dma_mr`): all of the kernel's direct map.
///
/// # Invariants
///
/// A kernel consumer has asked for the MR, and its deregistration revokes the [`DmaAccess`].
pub struct DmaMr(DmaAccess);

impl DmaMr {
    /// # Safety
    ///
    /// The argument must meet the type's invariant.
    pub(super) unsafe fn new(dma: DmaAccess) -> Self {
        // INVARIANT: Guaranteed by the caller.
        Self(dma)
    }

    /// Returns the memory, in which an offset is a DMA address, unless the MR is deregistered. The
    /// caller has the duties that [`KernelMemory::slice`] lists.
    #[inline]
    pub fn memory<'a>(&'a self, guard: &'a mut DmaGuard) -> Option<KernelMemory<'a>> {
        // INVARIANT: The guard stays borrowed.
        guard
            .hold(&self.0)
            .map(|()| KernelMemory(Extent::DirectMap))
    }
}

/// The scatterlist that a consumer passes to `ib_map_mr_sg`.
///
/// # Invariants
///
/// The consumer keeps the memory of `cursor` for the MR whose deregistration revokes `dma`.
pub struct Scatterlist<'a> {
    cursor: &'a mut SgCursor,
    dma: &'a DmaAccess,
}

impl<'a> Scatterlist<'a> {
    /// # Safety
    ///
    /// The arguments must meet the type's invariant.
    pub(super) unsafe fn new(cursor: &'a mut SgCursor, dma: &'a DmaAccess) -> Self {
        // INVARIANT: Guaranteed by the caller.
        Self { cursor, dma }
    }
}

/// Virtually contiguous memory in a [`FastRegRanges`].
#[derive(Clone, Copy)]
struct MappedRange {
    start: *mut u8,
    /// The offsets in the MR of its first byte, and of the byte after its last.
    from: u64,
    to: u64,
}

/// The memory of a fast-registration MR: ranges of bytes, laid end to end.
///
/// A range may have any size and alignment, which is what `IB_MR_TYPE_SG_GAPS` asks for.
///
/// # Invariants
///
/// Each range is `to - from` bytes of a [`Scatterlist`] that had this `dma`.
pub struct FastRegRanges {
    ranges: KVec<MappedRange>,
    dma: Option<DmaAccess>,
}

// SAFETY: The memory belongs to no thread.
unsafe impl Send for FastRegRanges {}
// SAFETY: The memory is reached only through `SharedSlice`, which allows races.
unsafe impl Sync for FastRegRanges {}

impl FastRegRanges {
    /// Allocates room for `count` ranges. May sleep.
    pub fn new(count: u32) -> Result<Self> {
        // INVARIANT: There is no range.
        Ok(Self {
            ranges: KVec::with_capacity(count as usize, GFP_KERNEL)?,
            dma: None,
        })
    }

    /// Empties the list, for ranges of the MR that has `dma`.
    fn restart(&mut self, dma: Option<&DmaAccess>) {
        self.ranges.clear();
        // It is nearly always the same MR, and then the reference count need not change.
        if !matches!((&self.dma, dma), (Some(old), Some(new)) if old.is(new)) {
            self.dma = dma.cloned();
        }
    }

    /// Replaces the ranges with as many entries of `list` as there is room for. Entries that are
    /// adjacent in memory share a range.
    pub fn fill(&mut self, list: Scatterlist<'_>) {
        self.restart(Some(list.dma));
        while let Some((start, size)) = list.cursor.peek() {
            let from = self.size();
            let to = from.saturating_add(size as u64);
            let follows = |last: &&mut MappedRange| {
                (last.start as u64).wrapping_add(last.to.wrapping_sub(last.from)) == start as u64
            };
            // INVARIANT: The entry extends the last range, or becomes one.
            if let Some(last) = self.ranges.last_mut().filter(follows) {
                last.to = to;
            } else if self
                .ranges
                .push_within_capacity(MappedRange { start, from, to })
                .is_err()
            {
                return;
            }
            list.cursor.advance();
        }
    }

    /// Replaces the ranges with as many of `other` as there is room for.
    pub fn assign(&mut self, other: &Self) {
        self.restart(other.dma.as_ref());
        // INVARIANT: The ranges and `dma` are both those of `other`.
        let _ = other
            .ranges
            .iter()
            .try_for_each(|range| self.ranges.push_within_capacity(*range));
    }

    /// Returns the size of all ranges together.
    pub fn size(&self) -> u64 {
        self.ranges.last().map_or(0, |last| last.to)
    }

    /// Returns the memory, unless its MR is deregistered. That holds even after its key has been
    /// invalidated, when the consumer may have freed the pages: see [`KernelMemory::slice`].
    #[inline]
    pub fn memory<'a>(&'a self, guard: &'a mut DmaGuard) -> Option<KernelMemory<'a>> {
        if let Some(dma) = &self.dma {
            guard.hold(dma)?;
        }
        // INVARIANT: The guard stays borrowed. Without `dma` there is no range.
        Some(KernelMemory(Extent::Ranges(&self.ranges)))
    }
}

/// The memory of a [`FastRegRanges`] or a [`DmaMr`], while its MR cannot be deregistered.
///
/// # Invariants
///
/// For `'a`, a [`DmaGuard`] holds the MR that has this extent.
#[derive(Clone, Copy)]
pub struct KernelMemory<'a>(Extent<'a>);

/// What an MR covers.
#[derive(Clone, Copy)]
enum Extent<'a> {
    /// The ranges of a fast registration.
    Ranges(&'a [MappedRange]),
    /// All of the direct map, for a DMA MR.
    DirectMap,
}

impl<'a> KernelMemory<'a> {
    /// Returns the memory from `offset` to the end of its range or, in a DMA MR, of its page.
    ///
    /// Memory safety rests on checks that the driver makes, as a NIC does, and no type enforces:
    ///
    /// - The access must come with the MR's current key and be one that its access flags allow. The
    ///   slice is writable whatever they are.
    /// - The key must not have been invalidated, and an invalidation must not complete while the
    ///   slice exists. The consumer may then free the pages and keep the MR.
    /// - In a DMA MR, `offset` must lie in an SGE of an outstanding request, or in what a peer has
    ///   named with the MR's R_Key. Any other address of the direct map gives a slice too.
    #[inline]
    pub fn slice(self, offset: u64) -> Option<SharedSlice<'a>> {
        let (start, size) = match self.0 {
            Extent::Ranges(ranges) => in_ranges(ranges, offset),
            Extent::DirectMap => in_direct_map(offset),
        }?;
        // SAFETY: The MR stays registered for `'a`. That the consumer has given these bytes to the
        // device, and still keeps them, rests on the driver's checks that are listed above. So does
        // that no Rust reference points to them. The crate's documentation names this exception.
        Some(unsafe { SharedSlice::new(start, size, true) })
    }
}

#[inline]
fn in_ranges(mut ranges: &[MappedRange], offset: u64) -> Option<(*mut u8, usize)> {
    // A binary search by hand, because `partition_point` links to a panic routine.
    let range = loop {
        let (before, after) = ranges.split_at_checked(ranges.len() / 2)?;
        ranges = match after.split_first()? {
            (middle, _) if offset < middle.from => before,
            (middle, _) if offset < middle.to => break middle,
            (_, later) => later,
        };
    };
    let within = usize::try_from(offset.checked_sub(range.from)?).ok()?;
    let size = usize::try_from(range.to.checked_sub(offset)?).ok()?;
    Some((range.start.wrapping_add(within), size))
}

fn in_direct_map(address: u64) -> Option<(*mut u8, usize)> {
    let address = usize::try_from(address).ok()?;
    let start = address as *mut u8;
    // SAFETY: The check takes any address.
    let mapped = unsafe { sys::rdma_helper_virt_addr_valid(start.cast()) };
    mapped.then(|| (start, PAGE_SIZE.wrapping_sub(address % PAGE_SIZE)))
}
