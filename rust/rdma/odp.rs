// SPDX-License-Identifier: GPL-2.0

//! On-demand paging (ODP): userspace memory that is not pinned, and need not be present.
//!
//! A copy uses only the translations that have been entered, so it works in any context. It never
//! takes a page fault, because one can last for ever (FUSE, userfaultfd). The caller takes that
//! separately, in [`OnDemand::fault_in`], and then calls [`OnDemand::translate`].

mod translations;

use core::{
    ops::Range,
    ptr, //
};

use kernel::{
    bindings, current,
    mm::{
        Mm,
        MmWithUser,
        MmWithUserAsync, //
    },
    page::PAGE_SIZE,
    prelude::*,
    sync::{
        aref::ARef,
        Arc, //
    },
};
use rdma_sys as sys;

use self::translations::Translations;
use super::umem::bad_range;
use crate::{
    refusal::Refusal,
    shared_slice::SharedSlice,
    sync::{
        Drainable,
        DrainableRef, //
    },
};

/// A range in the address space of a process. Dropping it may sleep.
///
/// # Invariants
///
/// `translations` watches this range of `mm`.
#[derive(Clone)]
pub struct OnDemand {
    translations: Arc<Translations>,
    mm: ARef<Mm>,
    address: usize,
    size: usize,
}

impl OnDemand {
    pub(super) fn new(address: usize, size: usize) -> Result<Self, Refusal> {
        let task = current!();
        let mm = task.mm().ok_or_else(Refusal::bug)?;
        address
            .checked_add(size)
            .filter(|_| size != 0)
            .ok_or_else(|| bad_range(address, size))?;
        // INVARIANT: Made for this range.
        Ok(Self {
            translations: Translations::new(mm, address, size)?,
            mm: ARef::<Mm>::from(&**mm),
            address,
            size,
        })
    }

    /// Returns the address of the byte at `offset`, and how many there are from it to the end of
    /// its page.
    #[inline]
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

    /// Returns the pages that have translations, unless some are being invalidated. Any context.
    #[inline]
    pub fn pages<'a>(&'a self, guard: &'a mut OdpGuard) -> Option<MappedPages<'a>> {
        let translations = &self.translations;
        if !guard
            .0
            .as_ref()
            .is_some_and(|held| translations.is_held_by(held))
        {
            guard.0 = Some(Drainable::try_get(&translations.copies)?);
        }
        // INVARIANT: The guard stays borrowed.
        Some(MappedPages(self))
    }

    /// Enters translations for a batch of pages from the one at `offset` on, up to the first that
    /// is not present or does not allow the access.
    ///
    /// Takes no page fault, but waits for the address space's lock, and for an invalidation that is
    /// under way. Fails if memory is short, the process has ended, or a `SIGKILL` ends the wait.
    pub fn translate(&self, offset: u64, write: bool) -> Result {
        // No reason: the callers only ask whether it has failed.
        let ((address, _), mm) = self.locate(offset).zip(self.mmget()).ok_or(EFAULT)?;
        let end = self.address.wrapping_add(self.size).div_ceil(PAGE_SIZE);
        let first = address / PAGE_SIZE;
        let count = end.wrapping_sub(first);
        // SAFETY: By the invariant, these pages of this address space are watched.
        with_memcg_of(&mm, || unsafe {
            self.translations.enter(&mm, first, count, write)
        })
    }

    /// Returns the offset of the first byte after the batch of pages that starts at `offset`.
    pub fn next_batch(&self, offset: u64) -> u64 {
        let within = self.locate(offset).map_or(0, |(at, _)| at % PAGE_SIZE);
        offset.saturating_add((translations::BATCH * PAGE_SIZE).wrapping_sub(within) as u64)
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

/// Keeps the kernel from taking away the pages of one [`OnDemand`]. Any context.
///
/// It holds the last one that it was used for. `munmap` and reclaim wait for it, so it must be
/// dropped soon, and its holder must not wait for memory.
#[derive(Default)]
pub struct OdpGuard(Option<DrainableRef<()>>);

/// Those pages of an [`OnDemand`] that have translations. Any context.
///
/// # Invariants
///
/// For `'a`, an [`OdpGuard`] holds the translations.
#[derive(Clone, Copy)]
pub struct MappedPages<'a>(&'a OnDemand);

impl<'a> MappedPages<'a> {
    /// Returns the memory from `offset` to the end of its page, if that has a translation for
    /// reading or, to `write`, for writing.
    #[inline]
    pub fn slice(self, offset: u64, write: bool) -> Option<SharedSlice<'a>> {
        let (address, size) = self.0.locate(offset)?;
        let page = self.0.translations.get(address / PAGE_SIZE, write)?;
        // SAFETY: The range is within the page, which keeps these rights while the guard is held.
        Some(unsafe { SharedSlice::new(page.wrapping_add(address % PAGE_SIZE), size, write) })
    }
}

/// Faults in the page at `address`, by pinning and unpinning it.
fn fault(mm: &MmWithUser, address: usize, write: bool) -> bool {
    let mut page = [ptr::null_mut()];
    let pinned = pin(mm, address, write, 0, &mut page).unwrap_or(0);
    // SAFETY: That many were pinned.
    unsafe { sys::unpin_user_pages_dirty_lock(page.as_mut_ptr(), pinned, false) };
    pinned != 0
}

/// Pins pages from that of `address` on, with the `FOLL_` `flags`, until one cannot be had or
/// `pages` is full. Returns how many. Fails if a `SIGKILL` ends the wait for the address space.
fn pin(
    mm: &MmWithUser,
    address: usize,
    write: bool,
    flags: u32,
    pages: &mut [*mut sys::page],
) -> Result<usize> {
    let (raw, mut locked) = (mm.as_raw().cast(), 1);
    // SAFETY: The address space is alive.
    kernel::error::to_result(unsafe { sys::rdma_helper_mmap_read_lock_killable(raw) })?;
    // SAFETY: The address space is alive and locked, and there is room for that many pages. The
    // call may drop the lock, and then clears `locked`.
    let pinned = unsafe {
        sys::pin_user_pages_remote(
            raw,
            address & !(PAGE_SIZE - 1),
            pages.len(),
            flags | if write { sys::FOLL_WRITE } else { 0 },
            pages.as_mut_ptr(),
            &mut locked,
        )
    };
    if locked != 0 {
        // SAFETY: This task holds the lock.
        unsafe { bindings::mmap_read_unlock(mm.as_raw()) };
    }
    Ok(pinned.try_into().unwrap_or(0))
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
