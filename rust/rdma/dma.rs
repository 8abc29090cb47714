// SPDX-License-Identifier: GPL-2.0

//! The memory of a kernel consumer's MRs. Any context, unless noted.
//!
//! The device uses virtual DMA (`ib_uses_virt_dma`), so a DMA address is a kernel pointer. As by
//! every RDMA driver, the consumer is trusted to keep the memory alive while it is registered. The
//! driver reaches it only through a [`DmaGuard`], which fails once the MR is deregistered.
//!
//! Checking keys and honouring their invalidation is left to the driver, as it is to a NIC.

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
/// Until `access` is revoked, a kernel consumer answers for every use of that memory.
pub struct DmaMr(DmaAccess);

impl DmaMr {
    /// # Safety
    ///
    /// A kernel consumer must have asked for the MR, and its deregistration must revoke `access`.
    pub(super) unsafe fn new(access: DmaAccess) -> Self {
        // INVARIANT: Guaranteed by the caller.
        Self(access)
    }

    /// Returns the memory, in which an offset is a DMA address, unless the MR is deregistered.
    #[inline]
    pub fn access<'a>(&'a self, guard: &'a mut DmaGuard) -> Option<KernelMemory<'a>> {
        // INVARIANT: The guard stays borrowed.
        guard.hold(&self.0).map(|()| KernelMemory(None))
    }
}

/// The scatterlist that a consumer passes to `ib_map_mr_sg`.
///
/// # Invariants
///
/// The consumer keeps the memory of `cursor` for the MR whose deregistration revokes `access`.
pub struct Scatterlist<'a> {
    cursor: &'a mut SgCursor,
    access: &'a DmaAccess,
}

impl<'a> Scatterlist<'a> {
    /// # Safety
    ///
    /// The arguments must meet the type's invariant.
    pub(super) unsafe fn new(cursor: &'a mut SgCursor, access: &'a DmaAccess) -> Self {
        // INVARIANT: Guaranteed by the caller.
        Self { cursor, access }
    }
}

/// Virtually contiguous memory in a [`PageList`].
#[derive(Clone, Copy)]
struct Segment {
    start: *mut u8,
    /// The offsets in the MR of its first byte, and of the byte after its last.
    from: u64,
    to: u64,
}

/// The page list of a fast-registration MR: segments of memory, laid end to end.
///
/// A segment may have any size and alignment, which is what `IB_MR_TYPE_SG_GAPS` asks for.
///
/// # Invariants
///
/// Each segment is `to - from` bytes of a [`Scatterlist`] that had this `access`.
pub struct PageList {
    segments: KVec<Segment>,
    access: Option<DmaAccess>,
}

// SAFETY: The memory belongs to no thread.
unsafe impl Send for PageList {}
// SAFETY: The memory is reached only through `SharedSlice`, which allows races.
unsafe impl Sync for PageList {}

impl PageList {
    /// Allocates room for `count` segments. May sleep.
    pub fn new(count: u32) -> Result<Self> {
        // INVARIANT: There is no segment.
        Ok(Self {
            segments: KVec::with_capacity(count as usize, GFP_KERNEL)?,
            access: None,
        })
    }

    /// Empties the list, for segments of the MR that has `access`.
    fn restart(&mut self, access: Option<&DmaAccess>) {
        self.segments.clear();
        // It is nearly always the same MR, and then the reference count need not change.
        if !matches!((&self.access, access), (Some(old), Some(new)) if old.is(new)) {
            self.access = access.cloned();
        }
    }

    /// Replaces the segments with as many entries of `list` as there is room for. Entries that are
    /// adjacent in memory share a segment.
    pub fn fill(&mut self, list: Scatterlist<'_>) {
        self.restart(Some(list.access));
        while let Some((start, size)) = list.cursor.peek() {
            let from = self.size();
            let to = from.saturating_add(size as u64);
            let follows = |last: &&mut Segment| {
                (last.start as u64).wrapping_add(last.to.wrapping_sub(last.from)) == start as u64
            };
            // INVARIANT: The entry extends the last segment, or becomes one.
            if let Some(last) = self.segments.last_mut().filter(follows) {
                last.to = to;
            } else if self
                .segments
                .push_within_capacity(Segment { start, from, to })
                .is_err()
            {
                return;
            }
            list.cursor.advance();
        }
    }

    /// Replaces the segments with as many of `other` as there is room for.
    pub fn assign(&mut self, other: &Self) {
        self.restart(other.access.as_ref());
        // INVARIANT: The segments and `access` are both those of `other`.
        let _ = other
            .segments
            .iter()
            .try_for_each(|segment| self.segments.push_within_capacity(*segment));
    }

    /// Returns the size of all segments together.
    pub fn size(&self) -> u64 {
        self.segments.last().map_or(0, |last| last.to)
    }

    /// Returns the memory, unless its MR is deregistered.
    #[inline]
    pub fn access<'a>(&'a self, guard: &'a mut DmaGuard) -> Option<KernelMemory<'a>> {
        if let Some(access) = &self.access {
            guard.hold(access)?;
        }
        // INVARIANT: The guard stays borrowed. Without `access` there is no segment.
        Some(KernelMemory(Some(&self.segments)))
    }
}

/// The memory of a [`PageList`] or a [`DmaMr`], while its MR cannot be deregistered.
///
/// # Invariants
///
/// For `'a`, a [`DmaGuard`] holds the MR of the segments or, if this has `None`, a DMA MR.
#[derive(Clone, Copy)]
pub struct KernelMemory<'a>(Option<&'a [Segment]>);

impl<'a> KernelMemory<'a> {
    /// Returns the memory from `offset` to the end of its segment or, in a DMA MR, of its page.
    #[inline]
    pub fn slice(self, offset: u64) -> Option<SharedSlice<'a>> {
        let (start, size) = match self.0 {
            Some(segments) => in_segments(segments, offset),
            None => in_direct_map(offset),
        }?;
        // SAFETY: The range is in an MR that stays registered for `'a`, so the consumer keeps it.
        Some(unsafe { SharedSlice::new(start, size, true) })
    }
}

#[inline]
fn in_segments(mut segments: &[Segment], offset: u64) -> Option<(*mut u8, usize)> {
    // A binary search by hand, because `partition_point` links to a panic routine.
    let segment = loop {
        let (before, after) = segments.split_at_checked(segments.len() / 2)?;
        segments = match after.split_first()? {
            (middle, _) if offset < middle.from => before,
            (middle, _) if offset < middle.to => break middle,
            (_, later) => later,
        };
    };
    let within = usize::try_from(offset.checked_sub(segment.from)?).ok()?;
    let size = usize::try_from(segment.to.checked_sub(offset)?).ok()?;
    Some((segment.start.wrapping_add(within), size))
}

fn in_direct_map(address: u64) -> Option<(*mut u8, usize)> {
    let address = usize::try_from(address).ok()?;
    let start = address as *mut u8;
    // SAFETY: The check takes any address.
    let mapped = unsafe { sys::rdma_helper_virt_addr_valid(start.cast()) };
    mapped.then(|| (start, PAGE_SIZE.wrapping_sub(address % PAGE_SIZE)))
}
