// SPDX-License-Identifier: GPL-2.0

//! Kernel memory that userspace maps, and that both sides read and write at the same time.

use core::{
    alloc::Layout,
    ptr::NonNull, //
};

use kernel::{
    alloc::{
        allocator::Vmalloc,
        AllocError,
        Allocator,
        NumaNode, //
    },
    mm::virt::{
        flags,
        VmaNew, //
    },
    page::{
        BorrowedPage,
        PAGE_SIZE, //
    },
    prelude::*,
};

use crate::{
    cpu::Node,
    shared_slice::SharedSlice, //
};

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
// SAFETY: The bytes are reached only through `SharedSlice`, which allows races.
unsafe impl Sync for SharedMemory {}

impl SharedMemory {
    /// Allocates at least `size` bytes, on `node` if that has free pages. May sleep.
    pub fn new(size: usize, node: Option<Node>) -> Result<Self> {
        let size = size
            .max(1)
            .checked_next_multiple_of(PAGE_SIZE)
            .filter(|size| isize::try_from(*size).is_ok())
            .ok_or(AllocError)?;
        // SAFETY: The alignment is a power of two, and the size a multiple of it that fits.
        let layout = unsafe { Layout::from_size_align_unchecked(size, PAGE_SIZE) };
        let flags = GFP_KERNEL_ACCOUNT | __GFP_ZERO | __GFP_NOWARN;
        let node = node.map_or(Ok(NumaNode::NO_NODE), |node| NumaNode::new(node.get()))?;
        let start = Vmalloc::alloc(layout, flags, node)?.cast();
        // INVARIANT: Just allocated, with the size padded to a page.
        Ok(Self { start, layout })
    }

    /// Returns all of the memory. Any context.
    #[inline]
    pub fn slice(&self) -> SharedSlice<'_> {
        // SAFETY: `self` owns that many writable bytes.
        unsafe { SharedSlice::new(self.start.as_ptr(), self.layout.size(), true) }
    }

    /// Returns the NUMA node of the pages, unless they are on several.
    pub fn node(&self) -> Option<Node> {
        let mut nodes = self.pages().map(|page| page.nid());
        let first = nodes.next()?;
        let same = nodes.all(|node| node == first);
        // SAFETY: The number came from `page_to_nid`.
        same.then(|| unsafe { Node::new(first) })?
    }

    fn pages(&self) -> impl Iterator<Item = BorrowedPage<'_>> {
        (0..self.layout.size() / PAGE_SIZE).map(|index| {
            // SAFETY: The offset is inside the allocation.
            let address = unsafe { self.start.add(index.wrapping_mul(PAGE_SIZE)) };
            // SAFETY: `address` is inside a `Vmalloc` allocation that outlives the page.
            unsafe { Vmalloc::to_page(address) }
        })
    }

    /// Maps the start of the memory over `vma`, which must be shared and no larger. May sleep.
    pub fn map(&self, vma: &VmaNew) -> Result {
        let size = vma.end().wrapping_sub(vma.start());
        if vma.flags() & flags::SHARED == 0 || size > self.layout.size() {
            // No reason: only the provider maps rings, and `mmap` is no verb.
            return Err(EINVAL);
        }
        vma.set_dontexpand();
        vma.set_dontdump();
        let vma = vma.set_mixedmap();
        for (index, page) in (0..size / PAGE_SIZE).zip(self.pages()) {
            vma.vm_insert_page(
                vma.start().wrapping_add(index.wrapping_mul(PAGE_SIZE)),
                &page,
            )?;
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
