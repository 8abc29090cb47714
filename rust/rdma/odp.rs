// SPDX-License-Identifier: GPL-2.0

//! A process's memory that is not pinned, but looked up in its page tables at each use.
//!
//! A page is pinned only for the length of one copy. No translation is kept, so none has to be
//! invalidated when the process unmaps, forks or is swapped out. A copy never takes a page
//! fault, which could last for ever: that is a step of its own.

use core::{
    ops::Range,
    ptr, //
};

use kernel::{
    current,
    mm::{
        Mm,
        MmWithUser,
        MmWithUserAsync, //
    },
    page::PAGE_SIZE,
    prelude::*,
    sync::aref::ARef,
};
use rdma_sys as sys;

use crate::shared_slice::SharedSlice;

/// Why a page cannot be lent.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unavailable {
    /// It is outside the range, or the process has ended.
    Never,
    /// Only [`OnDemand::fault_in`] can tell whether the process has it.
    NotYet,
}

/// A range of a process's addresses. Dropping it needs process context.
#[derive(Clone)]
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

    /// Returns a name for the page at `offset`, which all ranges of its process share.
    pub fn page_name(&self, offset: u64) -> Option<(usize, usize)> {
        let (address, _) = self.locate(offset)?;
        Some((self.process.as_raw().addr(), address / PAGE_SIZE))
    }

    /// Returns whether all tasks of the process have ended, even if a fault still keeps its memory.
    /// Only a kernel with memory cgroups can tell. Any context.
    pub fn is_abandoned(&self) -> bool {
        // SAFETY: The structure is held.
        unsafe { sys::rdma_helper_mm_has_no_owner(self.process.as_raw().cast()) }
    }

    fn hold(&self) -> Option<ARef<MmWithUserAsync>> {
        // The last user would otherwise tear the whole process down here.
        Some(MmWithUser::into_mmput_async(self.process.mmget_not_zero()?))
    }

    /// Lends the memory from `offset` to the end of its page, if that is present with the right to
    /// read or, if asked, to `write`. May sleep, but takes no page fault.
    pub fn with_slice<R>(
        &self,
        offset: u64,
        write: bool,
        work: impl FnOnce(SharedSlice<'_>) -> R,
    ) -> Result<R, Unavailable> {
        let (address, size) = self.locate(offset).ok_or(Unavailable::Never)?;
        let process = self.hold().ok_or(Unavailable::Never)?;
        // The lock may be waited for by a writer, and that may be waiting for somebody's fault.
        let lock = process.mmap_read_trylock().ok_or(Unavailable::NotYet)?;
        // SAFETY: The address space is locked, and stays so.
        let page = unsafe { pin(&process, address, write, sys::FOLL_NOFAULT, None) };
        drop(lock);
        let mut page = page.ok_or(Unavailable::NotYet)?;
        // SAFETY: The page is pinned, and there is no high memory.
        let start = unsafe { sys::rdma_helper_page_address(page) }
            .cast::<u8>()
            .wrapping_add(address % PAGE_SIZE);
        // SAFETY: The range is within the page, which stays pinned with these rights until below.
        let result = work(unsafe { SharedSlice::new(start, size, write) });
        // SAFETY: It was pinned above.
        unsafe { sys::unpin_user_pages_dirty_lock(&mut page, 1, write) };
        Ok(result)
    }

    /// Faults in the pages that hold `range`, for reading or to `write`, and returns whether the
    /// process has them all with that right.
    ///
    /// May wait for I/O or for another process, without end. `SIGKILL` makes it fail, as far as it
    /// would end that wait in a process.
    pub fn fault_in(&self, range: Range<u64>, write: bool) -> bool {
        let Some(process) = self.hold() else {
            return false;
        };
        charging(&process, || {
            let mut offset = range.start;
            while offset < range.end {
                match self.locate(offset) {
                    Some((address, size)) if fault(&process, address, write) => {
                        offset = offset.saturating_add(size as u64)
                    }
                    _ => return false,
                }
            }
            true
        })
    }
}

/// Pins the page at `address` and lets go of it again, so that the next pin needs no fault.
fn fault(process: &MmWithUser, address: usize, write: bool) -> bool {
    let (raw, mut locked) = (process.as_raw().cast(), 1);
    // SAFETY: The address space is alive.
    if unsafe { sys::rdma_helper_mmap_read_lock_killable(raw) } != 0 {
        return false;
    }
    // SAFETY: It was just locked, and is unlocked below only if it still is.
    let page = unsafe { pin(process, address, write, 0, Some(&mut locked)) };
    if locked != 0 {
        // SAFETY: This task holds the lock.
        unsafe { sys::rdma_helper_mmap_read_unlock(raw) };
    }
    // SAFETY: It was pinned above.
    page.map(|mut page| unsafe { sys::unpin_user_pages_dirty_lock(&mut page, 1, false) })
        .is_some()
}

/// # Safety
///
/// The caller must hold the address space's lock for reading. With `locked`, which must be 1, the
/// lock is given up during a long wait, and `locked` is then 0 unless it is held again.
unsafe fn pin(
    process: &MmWithUser,
    address: usize,
    write: bool,
    flags: u32,
    locked: Option<&mut c_int>,
) -> Option<*mut sys::page> {
    let mut page = ptr::null_mut();
    // SAFETY: The address space is alive and locked, and there is room for one page.
    let pinned = unsafe {
        sys::pin_user_pages_remote(
            process.as_raw().cast(),
            address & !(PAGE_SIZE - 1),
            1,
            flags | if write { sys::FOLL_WRITE } else { 0 },
            &mut page,
            locked.map_or(ptr::null_mut(), ptr::from_mut),
        )
    };
    (pinned == 1).then_some(page)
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
