// SPDX-License-Identifier: GPL-2.0

//! Userspace memory that is pinned and charged to `RLIMIT_MEMLOCK`: a `struct ib_umem`.

use kernel::{
    error::from_err_ptr,
    page::PAGE_SIZE,
    prelude::*, //
};
use rdma_sys as sys;

use super::dma::SgCursor;
use crate::{
    refusal::Refusal,
    refuse,
    require,
    shared_slice::SharedSlice, //
};

/// Pinned pages. Dropping them may sleep.
///
/// # Invariants
///
/// `umem` is owned, and `device`, which it refers to, is held. `pages` has the kernel's addresses
/// of its pages, in order, and they are pinned for writing if `writable` is set.
pub struct Umem {
    umem: *mut sys::ib_umem,
    device: *mut sys::device,
    pages: KVVec<*mut u8>,
    /// Where the memory begins in its first page, and ends counted from the start of that page.
    start: usize,
    end: usize,
    writable: bool,
}

// SAFETY: The pages belong to no thread, and any may release them.
unsafe impl Send for Umem {}
// SAFETY: The pages are reached only through `SharedSlice`, which allows races.
unsafe impl Sync for Umem {}

impl Umem {
    /// The most bytes that can be pinned at any address. `kvmalloc` gives the list of pages at most
    /// `INT_MAX` bytes, and memory that is not aligned takes one page more.
    pub const MAX_SIZE: usize = (c_int::MAX as usize / size_of::<*mut u8>() - 1) * PAGE_SIZE;

    /// Pins memory of the calling process.
    ///
    /// # Safety
    ///
    /// `device` must be alive, and use virtual DMA.
    pub(super) unsafe fn new(
        device: *mut sys::ib_device,
        address: usize,
        size: usize,
        access: c_int,
    ) -> Result<Self, Refusal> {
        require!(
            size <= Self::MAX_SIZE,
            EINVAL,
            "mr_range",
            "{size} bytes are more than the max_mr_size of {most}",
            size,
            most = Self::MAX_SIZE,
        );
        // SAFETY: Guaranteed by the caller. The call checks the range.
        let umem = unsafe { sys::rdma_helper_ib_umem_get_va(device, address, size, access) };
        let umem = from_err_ptr(umem).map_err(|error| explain(error, address, size))?;
        // SAFETY: Guaranteed by the caller.
        let device = unsafe { sys::rdma_helper_ib_device_dev(device) };
        let start = address % PAGE_SIZE;
        // INVARIANT: The pages are added below, and until then no slice is given out.
        let mut this = Self {
            umem,
            // SAFETY: As above.
            device: unsafe { sys::get_device(device) },
            pages: KVVec::new(),
            start,
            end: start.saturating_add(size),
            // SAFETY: Just made.
            writable: unsafe { (*umem).writable() } != 0,
        };
        this.pages.reserve(
            this.end.div_ceil(PAGE_SIZE),
            GFP_KERNEL_ACCOUNT | __GFP_NOWARN,
        )?;
        // SAFETY: Just made.
        let table = unsafe { &(*umem).sgt_append.sgt };
        // SAFETY: The list is mapped, has whole pages, and is pinned while `this` lives.
        let mut list = unsafe { SgCursor::new(table.sgl, table.nents.try_into().unwrap_or(0), 0) };
        while let Some((first, length)) = list.peek() {
            for page in 0..length / PAGE_SIZE {
                let page = first.wrapping_add(page.wrapping_mul(PAGE_SIZE));
                this.pages
                    .push_within_capacity(page)
                    .map_err(|_| Refusal::bug())?;
            }
            list.advance();
        }
        Ok(this)
    }

    /// Returns the memory from `offset` to the end of its page. Any context.
    #[inline]
    pub fn slice(&self, offset: u64) -> Option<SharedSlice<'_>> {
        let position = usize::try_from(offset).ok()?.checked_add(self.start)?;
        let (page, within) = (self.pages.get(position / PAGE_SIZE)?, position % PAGE_SIZE);
        let size = PAGE_SIZE
            .wrapping_sub(within)
            .min(self.end.checked_sub(position)?);
        // SAFETY: The range is within one page, which is pinned with these rights.
        Some(unsafe { SharedSlice::new(page.wrapping_add(within), size, self.writable) })
    }
}

/// Returns the refusal of a range that is empty, or wraps around.
pub(super) fn bad_range(address: usize, size: usize) -> Refusal {
    refuse!(
        EINVAL,
        "mr_range",
        "the range of {size} bytes at {address:#x} is empty, or wraps around",
        size,
        address,
    )
}

/// Says what an `error` of `ib_umem_get_va` means.
fn explain(error: Error, address: usize, size: usize) -> Refusal {
    if error == ENOMEM || error == EPERM {
        refuse!(
            error,
            "memlock",
            "pinning {size} more bytes exceeds the limit of locked memory (ulimit -l), or memory \
             is short",
            size,
        )
    } else if error == EINVAL {
        bad_range(address, size)
    } else {
        refuse!(
            error,
            "mr_memory",
            "some of the {size} bytes at {address:#x} are unmapped, cannot be pinned, or are \
             read-only although the access flags allow writing",
            size,
            address,
        )
    }
}

impl Drop for Umem {
    fn drop(&mut self) {
        // SAFETY: `self` owns it, and its device is held.
        unsafe { sys::ib_umem_release(self.umem) };
        // SAFETY: `self` owns a reference.
        unsafe { sys::put_device(self.device) };
    }
}
