// SPDX-License-Identifier: GPL-2.0

//! A process's memory that is not pinned, but looked up in its page tables at each use.
//!
//! A page is pinned only for the length of one copy. No translation is kept, so none has to be
//! invalidated when the process unmaps, forks or is swapped out.

use core::ptr;

use kernel::{
    current,
    mm::{
        Mm,
        MmWithUser, //
    },
    page::PAGE_SIZE,
    prelude::*,
    sync::aref::ARef,
};
use rdma_sys as sys;

use crate::span::Span;

/// A range of a process's addresses.
pub struct OnDemand {
    process: ARef<Mm>,
    address: usize,
    size: usize,
}

impl OnDemand {
    pub(super) fn new(address: usize, size: usize) -> Result<Self> {
        let process = ARef::<Mm>::from(&**current!().mm().ok_or(EINVAL)?);
        address
            .checked_add(size)
            .filter(|_| size != 0)
            .ok_or(EINVAL)?;
        Ok(Self {
            process,
            address,
            size,
        })
    }

    /// Faults in the page at `offset`, and lends the memory from there to the end of that page.
    ///
    /// May sleep, allocate and wait for I/O. Returns `None` if the process has no such page with
    /// the right to read or, if asked, to `write`.
    pub fn with_span<R>(
        &self,
        offset: u64,
        write: bool,
        work: impl FnOnce(Span<'_>) -> R,
    ) -> Option<R> {
        let offset = usize::try_from(offset)
            .ok()
            .filter(|offset| *offset < self.size)?;
        let address = self.address.wrapping_add(offset);
        // The last user would otherwise tear the whole process down here.
        let process = MmWithUser::into_mmput_async(self.process.mmget_not_zero()?);
        let (flags, mut page) = (if write { sys::FOLL_WRITE } else { 0 }, ptr::null_mut());
        let pinned = charging(&process, || {
            let _lock = process.mmap_read_lock();
            // SAFETY: The address space is alive and locked, and there is room for one page.
            unsafe {
                sys::pin_user_pages_remote(
                    process.as_raw().cast(),
                    address & !(PAGE_SIZE - 1),
                    1,
                    flags,
                    &mut page,
                    ptr::null_mut(),
                )
            }
        });
        if pinned != 1 {
            return None;
        }
        let within = address % PAGE_SIZE;
        let size = PAGE_SIZE
            .wrapping_sub(within)
            .min(self.size.wrapping_sub(offset));
        // SAFETY: The page is pinned, and there is no high memory.
        let start = unsafe { sys::rdma_helper_page_address(page) }
            .cast::<u8>()
            .wrapping_add(within);
        // SAFETY: The range is within the page, which stays pinned with these rights until below.
        let result = work(unsafe { Span::new(start, size, write) });
        // SAFETY: It was pinned above.
        unsafe { sys::unpin_user_pages_dirty_lock(&mut page, 1, write) };
        Some(result)
    }
}

/// Charges what `work` allocates to `process`. A fault would charge its page tables to the worker.
fn charging<R>(process: &MmWithUser, work: impl FnOnce() -> R) -> R {
    // SAFETY: The address space is alive.
    let group = unsafe { sys::rdma_helper_get_mem_cgroup_from_mm(process.as_raw().cast()) };
    // SAFETY: The group is null, or held until it has been replaced again.
    let before = unsafe { sys::rdma_helper_set_active_memcg(group) };
    let result = work();
    // SAFETY: Whoever set that one still holds it.
    unsafe { sys::rdma_helper_set_active_memcg(before) };
    // SAFETY: The reference was taken above.
    unsafe { sys::rdma_helper_mem_cgroup_put(group) };
    result
}
