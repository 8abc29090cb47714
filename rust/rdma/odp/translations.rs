// SPDX-License-Identifier: GPL-2.0

//! The kernel addresses of a process's pages, for as long as the process maps those pages.
//!
//! No page is pinned. Before the kernel unmaps or write-protects one, it calls an MMU notifier,
//! which waits for the copies that are under way and erases the translation.

use core::{
    ops::RangeInclusive,
    ptr, //
};

use kernel::{
    bindings, container_of,
    error::to_result,
    mm::MmWithUser,
    page::PAGE_SIZE,
    prelude::*,
    sync::{
        atomic::{
            Atomic,
            Relaxed, //
        },
        Arc,
    },
    types::Opaque,
};
use rdma_sys as sys;

use crate::{
    compat::smp_mb,
    sync::{
        Drainable,
        DrainableRef, //
    },
};

/// The most pages that one call enters. That is as many as a node of the XArray holds.
pub(super) const BATCH: usize = 64;

/// Set in every entry, so that the XArray takes it for a value and not for a pointer.
const VALUE: usize = 1;
/// The entry is a page's kernel address, plus these flags. Otherwise it is a *placeholder*.
const READ: usize = 2;
const WRITE: usize = 4;

/// The translations of a range, by page number.
///
/// # Invariants
///
/// `array` is initialised, and `notifier` is inserted if `watching` is set. An entry with `READ` is
/// the page that the process maps at its index, and that is writable and dirty if it has `WRITE`.
/// An entry that may have been such is erased only while `copies` is drained.
#[pin_data(PinnedDrop)]
pub(super) struct Translations {
    #[pin]
    notifier: Opaque<sys::mmu_interval_notifier>,
    watching: Atomic<bool>,
    /// Its lock is taken with interrupts off, because lockdep has one class for all XArrays that
    /// Rust initialises, and others need that.
    #[pin]
    array: Opaque<sys::xarray>,
    /// Whoever uses an entry holds a reference to this.
    pub(super) copies: Arc<Drainable<()>>,
    /// Gives each call of [`Self::enter`] a placeholder of its own.
    serial: Atomic<usize>,
}

// SAFETY: Any thread may remove the notifier and destroy the array.
unsafe impl Send for Translations {}
// SAFETY: The notifier and the array lock for themselves.
unsafe impl Sync for Translations {}

// SAFETY: All its fields are optional function pointers.
const NO_OPS: sys::mmu_interval_notifier_ops = unsafe { core::mem::zeroed() };
static OPS: sys::mmu_interval_notifier_ops = sys::mmu_interval_notifier_ops {
    invalidate: Some(invalidate),
    ..NO_OPS
};

impl Translations {
    /// Watches `size` bytes at `address` of `mm`. May sleep.
    pub(super) fn new(mm: &MmWithUser, address: usize, size: usize) -> Result<Arc<Self>> {
        // INVARIANT: The array is empty.
        let this = try_pin_init!(Self {
            notifier: Opaque::zeroed(),
            watching: Atomic::new(false),
            // SAFETY: `array` is valid for writes.
            array <- Opaque::ffi_init(|array: *mut sys::xarray| unsafe {
                bindings::xa_init_flags(array.cast(), sys::RDMA_HELPER_XA_PLAIN_FLAGS)
            }),
            copies: Arc::new(Drainable::new_per_cpu((), true)?, GFP_KERNEL_ACCOUNT)?,
            serial: Atomic::new(0),
        });
        let this = Arc::pin_init(this, GFP_KERNEL_ACCOUNT)?;
        let (notifier, mm) = (this.notifier.get(), mm.as_raw().cast());
        // SAFETY: The address space is alive, and `drop` removes the pinned notifier.
        to_result(unsafe { sys::mmu_interval_notifier_insert(notifier, mm, address, size, &OPS) })?;
        // INVARIANT: Just inserted.
        this.watching.store(true, Relaxed);
        Ok(this)
    }

    #[inline]
    fn load(&self, page: usize) -> usize {
        // SAFETY: The array is initialised.
        unsafe { sys::xa_load(self.array.get(), page) }.expose_provenance()
    }

    /// Returns the kernel address of `page`, if it has a translation that allows the access.
    ///
    /// The address is good for as long as a reference to [`Self::copies`] that was taken before.
    #[inline]
    pub(super) fn get(&self, page: usize, write: bool) -> Option<*mut u8> {
        let entry = self.load(page);
        (entry & rights(write) == rights(write))
            .then(|| ptr::with_exposed_provenance_mut(entry & !(PAGE_SIZE - 1)))
    }

    /// Returns whether `held` is a reference to [`Self::copies`].
    #[inline]
    pub(super) fn is_held_by(&self, held: &DrainableRef<()>) -> bool {
        DrainableRef::is_of(held, &self.copies)
    }

    /// Replaces the entry of `page`, if that is `old`. Zero stands for none. May sleep.
    ///
    /// # Safety
    ///
    /// The change must keep the type's invariant.
    unsafe fn replace(&self, page: usize, old: usize, new: usize) -> Result {
        let [old, new] = [old, new].map(ptr::with_exposed_provenance_mut);
        // SAFETY: The array is initialised, and both are value entries or null.
        let found = unsafe { sys::rdma_helper_xa_cmpxchg_irq(self.array.get(), page, old, new) };
        // SAFETY: `xa_err` takes whatever `xa_cmpxchg` returns.
        to_result(unsafe { bindings::xa_err(found) })
    }

    /// Enters translations for up to `count` pages from `first` on, as far as they are present and
    /// allow the access. Takes no page fault, but may sleep.
    ///
    /// Each page first gets a placeholder, which the notifier erases like a translation. So a page
    /// whose placeholder is still there after the look-up has not changed since.
    ///
    /// # Safety
    ///
    /// The pages must be in the range that is watched, and `mm` its address space.
    pub(super) unsafe fn enter(
        &self,
        mm: &MmWithUser,
        first: usize,
        count: usize,
        write: bool,
    ) -> Result {
        let placeholder = self.serial.fetch_add(PAGE_SIZE, Relaxed) | VALUE;
        let numbers = || (0..count.min(BATCH)).map(|index| (index, first.wrapping_add(index)));
        let mut were_empty = 0u64;
        let placed = numbers().try_for_each(|(index, page)| match self.load(page) {
            entry if entry & rights(write) == rights(write) => Ok(()),
            entry => {
                were_empty |= u64::from(entry == 0) << (index % BATCH);
                // SAFETY: A placeholder is no translation, and keeps the entry from being empty.
                unsafe { self.replace(page, entry, placeholder) }
            }
        });
        // Pairs with the barrier in `invalidate`. An invalidation that has begun either finds the
        // placeholders, or has set the sequence number by which the next call waits for its end.
        smp_mb();
        // SAFETY: The notifier is inserted.
        unsafe { sys::mmu_interval_read_begin(self.notifier.get()) };

        let mut pages = [ptr::null_mut(); BATCH];
        let wanted = pages.get_mut(..count.min(BATCH)).unwrap_or(&mut []);
        let address = first.wrapping_mul(PAGE_SIZE);
        let pinned =
            placed.and_then(|()| super::pin(mm, address, write, sys::FOLL_NOFAULT, wanted));
        let held = pages.get_mut(..pinned.unwrap_or(0)).unwrap_or(&mut []);
        for (index, page) in numbers() {
            let entry = match held.get(index) {
                // SAFETY: The page is pinned, and the crate refuses `CONFIG_HIGHMEM`.
                Some(page) => unsafe { sys::rdma_helper_page_address(*page) }.expose_provenance(),
                None if were_empty & (1 << (index % BATCH)) != 0 => 0,
                None => continue,
            };
            let entry = if entry == 0 { 0 } else { entry | rights(write) };
            // SAFETY: The page is the present one if the placeholder is still there, and is made
            // dirty below while it is pinned. Only an entry that was empty becomes so again.
            // Replacing an entry allocates nothing, and so cannot fail.
            let _ = unsafe { self.replace(page, placeholder, entry) };
        }
        // The kernel calls the notifier before it takes a page for clean again.
        // SAFETY: These pages were pinned above.
        unsafe { sys::unpin_user_pages_dirty_lock(held.as_mut_ptr(), held.len(), write) };
        pinned.map(drop)
    }

    /// Returns the first of `pages` that has an entry.
    fn find(&self, pages: &RangeInclusive<usize>) -> Option<usize> {
        let (mut page, filter) = (*pages.start(), sys::RDMA_HELPER_XA_PRESENT);
        // SAFETY: The array is initialised.
        let entry = unsafe { sys::xa_find(self.array.get(), &mut page, *pages.end(), filter) };
        (!entry.is_null()).then_some(page)
    }

    /// Erases the entries of `pages`, once no copy uses them. Returns false if it would have to
    /// wait for that, and `may_sleep` is not set.
    fn erase(&self, mut pages: RangeInclusive<usize>, may_sleep: bool) -> bool {
        // If another call has erased them, it waited for the copies first.
        if self.find(&pages).is_none() {
            return true;
        }
        let Some(_drained) = may_sleep.then(|| self.copies.drain()) else {
            return false;
        };
        while let Some(page) = self.find(&pages) {
            // SAFETY: The array is initialised.
            unsafe { sys::rdma_helper_xa_erase_irq(self.array.get(), page) };
            pages = page.wrapping_add(1)..=*pages.end();
            kernel::task::might_sleep();
        }
        true
    }
}

/// Returns the flags of an entry that allows reading, and perhaps writing.
#[inline]
fn rights(write: bool) -> usize {
    VALUE | READ | if write { WRITE } else { 0 }
}

/// # Safety
///
/// Only the kernel may call this, for the notifier of a [`Translations`].
unsafe extern "C" fn invalidate(
    notifier: *mut sys::mmu_interval_notifier,
    range: *const sys::mmu_notifier_range,
    sequence: c_ulong,
) -> bool {
    // SAFETY: The notifier is that field of a `Translations`.
    let this = unsafe { container_of!(Opaque::cast_from(notifier), Translations, notifier) };
    // SAFETY: Its `drop` waits for this call.
    let this = unsafe { &*this };
    // SAFETY: The kernel passes a valid range.
    let (may_sleep, start, end) = unsafe {
        let range = &*range;
        let may_sleep = range.flags & sys::MMU_NOTIFIER_RANGE_BLOCKABLE != 0;
        (may_sleep, range.start, range.end)
    };
    // SAFETY: This is the callback that the number was passed to.
    unsafe { sys::rdma_helper_mmu_interval_set_seq(notifier, sequence) };
    // Pairs with the barrier in `Translations::enter`.
    smp_mb();
    let last = end.saturating_sub(1) / PAGE_SIZE;
    this.erase(start / PAGE_SIZE..=last, may_sleep)
}

#[pinned_drop]
impl PinnedDrop for Translations {
    fn drop(self: Pin<&mut Self>) {
        if self.watching.load(Relaxed) {
            // SAFETY: It is inserted.
            unsafe { sys::mmu_interval_notifier_remove(self.notifier.get()) };
        }
        // SAFETY: The array is initialised, holds only values, and is not used again.
        unsafe { sys::xa_destroy(self.array.get()) };
    }
}
