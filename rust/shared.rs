// SPDX-License-Identifier: GPL-2.0

//! Memory that a process maps and the driver reads and writes at the same time.

use core::{
    alloc::Layout,
    ptr::NonNull, //
};

use kernel::{
    alloc::{
        allocator::Vmalloc,
        Allocator,
        NumaNode, //
    },
    mm::virt::{
        flags,
        VmaNew, //
    },
    page::PAGE_SIZE,
    prelude::*,
};

use crate::span::Span;

/// Zeroed pages, charged to the memory cgroup of the task that made them. Dropping them may sleep.
///
/// A mapping holds its own references to the pages, so it may outlive this value.
///
/// # Invariants
///
/// `start` owns a `Vmalloc` allocation of `layout`, whose size is a whole number of pages.
pub struct SharedMemory {
    start: NonNull<u8>,
    layout: Layout,
}

// SAFETY: The allocation belongs to no thread.
unsafe impl Send for SharedMemory {}
// SAFETY: The bytes are reached only through `Span`, which allows races.
unsafe impl Sync for SharedMemory {}

impl SharedMemory {
    /// Allocates at least `size` bytes. May sleep.
    pub fn new(size: usize) -> Result<Self> {
        let size = size
            .max(1)
            .checked_next_multiple_of(PAGE_SIZE)
            .filter(|size| isize::try_from(*size).is_ok())
            .ok_or(ENOMEM)?;
        // SAFETY: The alignment is a power of two, and the size a multiple of it that fits.
        let layout = unsafe { Layout::from_size_align_unchecked(size, PAGE_SIZE) };
        let flags = GFP_KERNEL_ACCOUNT | __GFP_ZERO | __GFP_NOWARN;
        let start = Vmalloc::alloc(layout, flags, NumaNode::NO_NODE)?.cast();
        // INVARIANT: Just allocated, with the size padded to a page.
        Ok(Self { start, layout })
    }

    /// Returns all of the memory. Any context.
    #[inline]
    pub fn span(&self) -> Span<'_> {
        // SAFETY: `self` owns that many writable bytes.
        unsafe { Span::new(self.start.as_ptr(), self.layout.size(), true) }
    }

    /// Maps the start of the memory over `vma`, which must be shared and no larger. May sleep.
    pub fn map(&self, vma: &VmaNew) -> Result {
        let size = vma.end().wrapping_sub(vma.start());
        if vma.flags() & flags::SHARED == 0 || size > self.layout.size() {
            return Err(EINVAL);
        }
        vma.set_dontexpand();
        vma.set_dontdump();
        let vma = vma.set_mixedmap();
        let mut offset = 0;
        while offset < size {
            // SAFETY: `offset` is inside the allocation.
            let address = unsafe { self.start.add(offset) };
            // SAFETY: `address` is inside a `Vmalloc` allocation that outlives `page`.
            let page = unsafe { Vmalloc::to_page(address) };
            vma.vm_insert_page(vma.start().wrapping_add(offset), &page)?;
            offset = offset.saturating_add(PAGE_SIZE);
        }
        Ok(())
    }
}

impl Drop for SharedMemory {
    fn drop(&mut self) {
        // SAFETY: `self` owns the allocation, which has this layout.
        unsafe { Vmalloc::free(self.start, self.layout) };
    }
}
