// SPDX-License-Identifier: GPL-2.0

//! On-demand paging (ODP): userspace memory that is looked up in the page tables at each access.
//!
//! A page is pinned only during one copy. No translation is cached, so no MMU notifier is needed
//! when the process unmaps, forks or is swapped out. A copy never takes a page fault, because one
//! can last for ever (FUSE, userfaultfd). The caller takes it separately, in
//! [`OnDemand::fault_in`].

use core::{
    ops::Range,
    ptr, //
};

use kernel::{
    bindings,
    current,
    mm::{
        Mm,
        MmWithUser,
        MmWithUserAsync, //
    },
    page::PAGE_SIZE,
    prelude::*,
    sync::aref::ARef, //
};
use rdma_sys as sys;

use crate::shared_slice::SharedSlice;

/// Why a page cannot be accessed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unavailable {
    /// It is outside the range, or the process has ended.
    Never,
    /// It could not be pinned without a fault, or the mmap lock is contended.
    /// [`OnDemand::fault_in`] tells whether it ever can be; if so, try again.
    NotYet,
}

/// A range in the address space of a process. Dropping it needs process context.
#[derive(Clone)]
pub struct OnDemand {
    mm: ARef<Mm>,
    address: usize,
    size: usize,
}

impl OnDemand {
    pub(super) fn new(address: usize, size: usize) -> Result<Self> {
        let mm = ARef::<Mm>::from(&**current!().mm().ok_or(EINVAL)?);
        address
            .checked_add(size)
            .filter(|_| size != 0)
            .ok_or(EINVAL)?;
        Ok(Self { mm, address, size })
    }

    /// Returns the address of the byte at `offset`, and how many there are from it to the end of
    /// its page.
    fn locate(&self, offset: u64) -> Option<(usize, usize)> {
        let offset = usize::try_from(offset).ok()?;
        let left = self.size.checked_sub(offset).filter(|left| *left != 0)?;
        let address = self.address.wrapping_add(offset);
        Some((
            address,
            PAGE_SIZE.wrapping_sub(address % PAGE_SIZE).min(left),
        ))
    }

    /// Returns the address space and page number of the byte at `offset`. They identify a page even
    /// across overlapping ranges.
    pub fn page_id(&self, offset: u64) -> Option<(usize, usize)> {
        let (address, _) = self.locate(offset)?;
        Some((self.mm.as_raw().addr(), address / PAGE_SIZE))
    }

    /// Returns whether all tasks of the process have exited, even if a pending fault still holds
    /// its `mm_struct`. This reads `mm->owner`, so it is always false without `CONFIG_MEMCG`. Any
    /// context.
    pub fn owner_has_exited(&self) -> bool {
        // SAFETY: `self` holds a reference to the `mm_struct`.
        unsafe { sys::rdma_helper_mm_has_no_owner(self.mm.as_raw().cast()) }
    }

    fn mmget(&self) -> Option<ARef<MmWithUserAsync>> {
        // If ours is the last reference, a plain `mmput` would tear down the address space in the
        // caller's context.
        Some(MmWithUser::into_mmput_async(self.mm.mmget_not_zero()?))
    }

    /// Calls `work` on the memory from `offset` to the end of its page, if that page is present and
    /// readable or, for `write`, writable. May sleep, but takes no page fault.
    pub fn with_slice<R>(
        &self,
        offset: u64,
        write: bool,
        work: impl FnOnce(SharedSlice<'_>) -> R,
    ) -> Result<R, Unavailable> {
        let (address, size) = self.locate(offset).ok_or(Unavailable::Never)?;
        let mm = self.mmget().ok_or(Unavailable::Never)?;
        // Only try: a reader queues behind a waiting writer, which may be waiting for another
        // task's endless fault.
        let lock = mm.mmap_read_trylock().ok_or(Unavailable::NotYet)?;
        // SAFETY: The address space is locked, and stays so.
        let page = unsafe { pin(&mm, address, write, sys::FOLL_NOFAULT, None) };
        drop(lock);
        let mut page = page.ok_or(Unavailable::NotYet)?;
        // SAFETY: The page is pinned, and the crate refuses `CONFIG_HIGHMEM`.
        let start = unsafe { sys::rdma_helper_page_address(page) }
            .cast::<u8>()
            .wrapping_add(address % PAGE_SIZE);
        // SAFETY: The range is within the page, which stays pinned with these rights until below.
        let result = work(unsafe { SharedSlice::new(start, size, write) });
        // SAFETY: It was pinned above.
        unsafe { sys::unpin_user_pages_dirty_lock(&mut page, 1, write) };
        Ok(result)
    }

    /// Faults in the pages of `range`, for reading or to `write`, and returns whether all are
    /// mapped with that permission.
    ///
    /// May wait without limit, for I/O or for a userfaultfd handler. A `SIGKILL` (see
    /// [`crate::killable`]) makes it fail wherever that wait is killable.
    pub fn fault_in(&self, range: Range<u64>, write: bool) -> bool {
        let Some(mm) = self.mmget() else {
            return false;
        };
        with_memcg_of(&mm, || {
            let mut offset = range.start;
            while offset < range.end {
                match self.locate(offset) {
                    Some((address, size)) if fault(&mm, address, write) => {
                        offset = offset.saturating_add(size as u64)
                    }
                    _ => return false,
                }
            }
            true
        })
    }
}

/// Faults in the page at `address`, by pinning and unpinning it.
fn fault(mm: &MmWithUser, address: usize, write: bool) -> bool {
    let (raw, mut locked) = (mm.as_raw().cast(), 1);
    // SAFETY: The address space is alive.
    if unsafe { sys::rdma_helper_mmap_read_lock_killable(raw) } != 0 {
        return false;
    }
    // SAFETY: It was just locked, and is unlocked below only if it still is.
    let page = unsafe { pin(mm, address, write, 0, Some(&mut locked)) };
    if locked != 0 {
        // SAFETY: This task holds the lock.
        unsafe { bindings::mmap_read_unlock(mm.as_raw()) };
    }
    // SAFETY: It was pinned above.
    page.map(|mut page| unsafe { sys::unpin_user_pages_dirty_lock(&mut page, 1, false) })
        .is_some()
}

/// # Safety
///
/// The caller must hold the address space's lock for reading. If `locked` is given, it must be 1.
/// The call may then drop the lock, and on return `locked` says whether it is held.
unsafe fn pin(
    mm: &MmWithUser,
    address: usize,
    write: bool,
    flags: u32,
    locked: Option<&mut c_int>,
) -> Option<*mut sys::page> {
    let mut page = ptr::null_mut();
    // SAFETY: The address space is alive and locked, and there is room for one page.
    let pinned = unsafe {
        sys::pin_user_pages_remote(
            mm.as_raw().cast(),
            address & !(PAGE_SIZE - 1),
            1,
            flags | if write { sys::FOLL_WRITE } else { 0 },
            &mut page,
            locked.map_or(ptr::null_mut(), ptr::from_mut),
        )
    };
    (pinned == 1).then_some(page)
}

/// Charges what `work` allocates to the memory cgroup of `mm`. Otherwise a fault would charge new
/// page tables to the calling worker.
fn with_memcg_of<R>(mm: &MmWithUser, work: impl FnOnce() -> R) -> R {
    // SAFETY: The address space is alive.
    let group = unsafe { sys::rdma_helper_get_mem_cgroup_from_mm(mm.as_raw().cast()) };
    // SAFETY: The group is null, or held until it has been replaced again.
    let before = unsafe { sys::rdma_helper_set_active_memcg(group) };
    let result = work();
    // SAFETY: Whoever made `before` the active group still holds it.
    unsafe { sys::rdma_helper_set_active_memcg(before) };
    // SAFETY: The reference was taken above.
    unsafe { sys::rdma_helper_mem_cgroup_put(group) };
    result
}
