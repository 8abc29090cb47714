// SPDX-License-Identifier: GPL-2.0

//! User contexts (`struct ib_ucontext`), and the memory that each may `mmap`. Process context.
//!
//! ib_core allocates the offsets, as `struct rdma_user_mmap_entry`. A mapping holds its own
//! references to the pages, and none to the entry.

use core::ptr::NonNull;

use kernel::{
    alloc::AllocError,
    error::to_result,
    mm::virt::VmaNew,
    new_mutex,
    page::PAGE_SIZE,
    prelude::*,
    sync::{
        Arc,
        Mutex, //
    },
    types::Opaque,
};
use rdma_sys as sys;

use super::object::{
    errno,
    Object, //
};
use crate::shared::SharedMemory;

/// Whether a ucontext still exists. An entry points to its ucontext without holding a reference,
/// and nothing forces a driver to drop its [`MmapEntry`]s first.
type Alive = Arc<Mutex<bool>>;
type Ucontext = Object<sys::ib_ucontext, Alive>;

/// What a ucontext's `mmap_xa` points to. [`free`] frees it when ib_core drops the last reference.
#[repr(C)]
struct Entry {
    core: Opaque<sys::rdma_user_mmap_entry>,
    memory: Arc<SharedMemory>,
}

/// Lets one ucontext map some memory. Dropping it may sleep, and leaves existing mappings alone.
///
/// # Invariants
///
/// While `alive` is true, `entry` owns the initial reference to an inserted [`Entry`].
pub struct MmapEntry {
    entry: NonNull<sys::rdma_user_mmap_entry>,
    alive: Alive,
    offset: u64,
}

// SAFETY: Any thread may remove an entry.
unsafe impl Send for MmapEntry {}
// SAFETY: A shared reference gives only the offset.
unsafe impl Sync for MmapEntry {}

impl MmapEntry {
    /// # Safety
    ///
    /// `ucontext` must be of a device of ours, and stay alive during the call.
    pub(super) unsafe fn insert(
        ucontext: *mut sys::ib_ucontext,
        memory: Arc<SharedMemory>,
    ) -> Result<Self> {
        // SAFETY: `alloc` filled it.
        let alive = unsafe { Ucontext::get(ucontext) }.clone();
        let core = Opaque::zeroed();
        let raw = KBox::into_raw(KBox::new(Entry { core, memory }, GFP_KERNEL_ACCOUNT)?);
        let entry = raw.cast::<sys::rdma_user_mmap_entry>();
        // Offsets start at one page. That is a convention which this crate offers to drivers, so
        // that their ABI can use zero for "nothing to map".
        //
        // The entry has one page, whatever the size of the memory. ib_core inserts and erases each
        // page's offset under a spinlock, which for a large ring would take many milliseconds.
        // SAFETY: The ucontext is alive, and the entry stays in place until `free`.
        to_result(unsafe {
            sys::rdma_user_mmap_entry_insert_range(ucontext, entry, PAGE_SIZE, 1, u32::MAX)
        })
        // SAFETY: After a failure ib_core has no pointer to the entry.
        .inspect_err(|_| drop(unsafe { KBox::from_raw(raw) }))?;
        // INVARIANT: It was just inserted.
        Ok(Self {
            entry: NonNull::new(entry).ok_or(AllocError)?,
            alive,
            // SAFETY: The entry is alive, and the field is constant from now on.
            offset: unsafe { (*entry).start_pgoff }.wrapping_mul(PAGE_SIZE) as u64,
        })
    }

    /// Returns the offset to pass to `mmap`.
    pub fn offset(&self) -> u64 {
        self.offset
    }
}

impl Drop for MmapEntry {
    fn drop(&mut self) {
        let alive = self.alive.lock();
        if *alive {
            // SAFETY: `self` owns the entry, and the lock keeps `dealloc` from running.
            unsafe { sys::rdma_user_mmap_entry_remove(self.entry.as_ptr()) };
        }
    }
}

pub(super) fn install(ops: &mut sys::ib_device_ops) {
    ops.size_ib_ucontext = Ucontext::SIZE;
    ops.alloc_ucontext = Some(alloc);
    ops.dealloc_ucontext = Some(dealloc);
    ops.disassociate_ucontext = Some(disassociate);
    ops.mmap = Some(mmap);
    ops.mmap_free = Some(free);
}

/// # Safety
///
/// Only ib_core may call this, as `alloc_ucontext`.
unsafe extern "C" fn alloc(ucontext: *mut sys::ib_ucontext, _: *mut sys::ib_udata) -> c_int {
    errno(|| {
        let alive = Arc::pin_init(new_mutex!(true), GFP_KERNEL_ACCOUNT)?;
        // SAFETY: ib_core allocated the size that `install` gave it.
        unsafe { Ucontext::fill(ucontext, alive) };
        Ok(())
    })
}

/// Removes the entries whose [`MmapEntry`] the driver still has.
///
/// # Safety
///
/// Only ib_core may call this, as `dealloc_ucontext`.
unsafe extern "C" fn dealloc(ucontext: *mut sys::ib_ucontext) {
    // SAFETY: This is the last call on a ucontext that `alloc` filled.
    let alive = unsafe { Ucontext::take(ucontext) };
    *alive.lock() = false;
    // SAFETY: The ucontext is alive until this returns.
    let (entries, mut index) = (unsafe { &raw mut (*ucontext).mmap_xa }, 0);
    let mut next = || {
        // SAFETY: ib_core has initialised the array.
        NonNull::new(unsafe {
            sys::xa_find(entries, &mut index, usize::MAX, sys::RDMA_HELPER_XA_PRESENT)
        })
    };
    while let Some(entry) = next() {
        // SAFETY: No `mmap` is running, so the entry has only its initial reference, which its
        // `MmapEntry` no longer owns. Dropping that also erases the entry from the array.
        unsafe { sys::rdma_user_mmap_entry_remove(entry.as_ptr().cast()) };
    }
}

/// Mappings hold only ordinary pages, so a device can be removed while they remain. ib_core allows
/// that only if this callback exists.
extern "C" fn disassociate(_: *mut sys::ib_ucontext) {}

/// # Safety
///
/// Only ib_core may call this, as `mmap`.
unsafe extern "C" fn mmap(ucontext: *mut sys::ib_ucontext, vma: *mut sys::vm_area_struct) -> c_int {
    errno(|| {
        // `rdma_user_mmap_entry_get` would compare the sizes, and the entry has only one page.
        // SAFETY: ib_core passes a live ucontext, and an area that this task is setting up.
        let entry = unsafe { sys::rdma_user_mmap_entry_get_pgoff(ucontext, (*vma).vm_pgoff) };
        // SAFETY: Every entry of this ucontext is an `Entry`, and the look-up took a reference.
        let found = unsafe { entry.cast::<Entry>().as_ref() };
        // No reason: only the provider maps rings, and `mmap` is no verb.
        let memory = found.ok_or(EINVAL)?.memory.clone();
        // SAFETY: This drops the reference of the look-up.
        unsafe { sys::rdma_user_mmap_entry_put(entry) };
        // SAFETY: This task is setting the area up.
        memory.map(unsafe { VmaNew::from_raw(vma.cast()) })
    })
}

/// # Safety
///
/// Only ib_core may call this, as `mmap_free`.
unsafe extern "C" fn free(entry: *mut sys::rdma_user_mmap_entry) {
    // SAFETY: `MmapEntry::insert` allocated it, and its last reference is gone.
    drop(unsafe { KBox::from_raw(entry.cast::<Entry>()) });
}
