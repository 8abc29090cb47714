// SPDX-License-Identifier: GPL-2.0

//! An XArray of objects by number, whose readers use RCU and write to no shared memory.
//!
//! `kernel::xarray::XArray` takes its lock even to read, which a softirq cannot do.

use core::{
    marker::PhantomData,
    ops::RangeInclusive, //
};

use kernel::{
    bindings,
    error::to_result,
    prelude::*,
    sync::rcu,
    types::Opaque, //
};
use rdma_sys as sys;

#[repr(C)]
struct Entry<T> {
    rcu_head: Opaque<sys::callback_head>,
    value: T,
}

/// Values by number. [`Self::reserve`], [`Self::publish`] and [`Self::remove`] need process context
/// and may sleep. All else works in any context.
///
/// A removed value is dropped in a softirq after a grace period, by the module's code. Dropping the
/// driver's `rdma::Registration` waits for that. A module that changes a table even later must call
/// [`crate::compat::rcu_barrier`] itself before it goes.
///
/// # Invariants
///
/// `array` is initialised, and each entry in it owns a `KBox<Entry<T>>`. An entry that leaves it is
/// freed only after a grace period.
#[pin_data(PinnedDrop)]
pub struct Table<T: Send + Sync + 'static> {
    #[pin]
    array: Opaque<sys::xarray>,
    values: PhantomData<T>,
}

// SAFETY: The values are `Send`.
unsafe impl<T: Send + Sync> Send for Table<T> {}
// SAFETY: An XArray locks for itself, and the values are `Send` and `Sync`.
unsafe impl<T: Send + Sync> Sync for Table<T> {}

impl<T: Send + Sync> Table<T> {
    /// Creates an empty table.
    pub fn new() -> impl PinInit<Self> {
        // INVARIANT: The array is initialised and empty.
        pin_init!(Self {
            // SAFETY: `array` is valid for writes.
            array <- Opaque::ffi_init(|array: *mut sys::xarray| unsafe {
                bindings::xa_init_flags(array.cast(), sys::RDMA_HELPER_XA_FLAGS)
            }),
            values: PhantomData,
        })
    }

    /// Reserves the lowest free number in `range`, or fails with `EBUSY`. [`Self::remove`] frees
    /// it.
    pub fn reserve(&self, range: RangeInclusive<u32>) -> Result<u32> {
        let (mut index, (min, max)) = (0, range.into_inner());
        // SAFETY: The array is initialised for allocation. A reservation reads as no entry.
        to_result(unsafe {
            sys::rdma_helper_xa_alloc_irq(self.array.get(), &mut index, min, max)
        })?;
        Ok(index)
    }

    /// Makes `value` visible under `index`, in place of any other.
    pub fn publish(&self, index: u32, value: T) -> Result {
        let rcu_head = Opaque::uninit();
        let entry = KBox::into_raw(KBox::new(Entry { rcu_head, value }, GFP_KERNEL_ACCOUNT)?);
        // SAFETY: The array is initialised, and `entry` is aligned as its entries must be.
        let old = unsafe {
            sys::rdma_helper_xa_store_irq(self.array.get(), index as usize, entry.cast())
        };
        // SAFETY: `xa_err` takes whatever `xa_store` returns.
        let stored = to_result(unsafe { bindings::xa_err(old) });
        // SAFETY: The array no longer holds the old entry or, on failure, never held the new one.
        unsafe { Self::free_after_grace_period(if stored.is_ok() { old.cast() } else { entry }) };
        stored
    }

    /// Frees `index`. Readers that found its value may use it until they leave RCU.
    pub fn remove(&self, index: u32) {
        // SAFETY: The array is initialised.
        let old = unsafe { sys::rdma_helper_xa_erase_irq(self.array.get(), index as usize) };
        // SAFETY: The array no longer holds the entry.
        unsafe { Self::free_after_grace_period(old.cast()) };
    }

    /// Sets `XA_MARK_1` on the value under `index`, if there is one, so that [`Self::marked`] finds
    /// it. Removal clears the mark. Any context.
    pub fn mark(&self, index: u32) {
        self.change_mark(index, sys::__xa_set_mark);
    }

    /// Undoes [`Self::mark`]. Any context.
    pub fn unmark(&self, index: u32) {
        self.change_mark(index, sys::__xa_clear_mark);
    }

    fn change_mark(
        &self,
        index: u32,
        change: unsafe extern "C" fn(*mut sys::xarray, usize, sys::xa_mark_t),
    ) {
        let array = self.array.get();
        // SAFETY: The array is initialised, and both functions need only its lock. An allocating
        // XArray reserves only `XA_MARK_0`.
        unsafe {
            let flags = sys::rdma_helper_xa_lock_irqsave(array);
            change(array, index as usize, sys::RDMA_HELPER_XA_MARK);
            sys::rdma_helper_xa_unlock_irqrestore(array, flags);
        }
    }

    /// Returns the marked value with the lowest number that is at least `from`.
    pub fn marked<'a>(&'a self, from: u32, rcu: &'a rcu::Guard) -> Option<&'a T> {
        let (_, value) = self.find(from, sys::RDMA_HELPER_XA_MARK, rcu)?;
        Some(value)
    }

    /// Returns the value under `index`.
    #[inline]
    pub fn get<'a>(&'a self, index: u32, _rcu: &'a rcu::Guard) -> Option<&'a T> {
        // SAFETY: The array is initialised.
        let entry = unsafe { sys::xa_load(self.array.get(), index as usize) }.cast::<Entry<T>>();
        // SAFETY: The entry outlives both this read-side section and the borrow of the table.
        unsafe { entry.as_ref() }.map(|entry| &entry.value)
    }

    /// Returns the values in the order of their numbers.
    pub fn values<'a>(&'a self, _rcu: &'a rcu::Guard) -> impl Iterator<Item = &'a T> {
        // SAFETY: Each entry outlives both this read-side section and the borrow of the table.
        self.entries().map(|entry| unsafe { &(*entry).value })
    }

    /// Returns the value with the lowest number that is at least `from`, and that number.
    pub fn first_from<'a>(&'a self, from: u32, rcu: &'a rcu::Guard) -> Option<(u32, &'a T)> {
        self.find(from, sys::RDMA_HELPER_XA_PRESENT, rcu)
    }

    fn find<'a>(
        &'a self,
        from: u32,
        filter: sys::xa_mark_t,
        _rcu: &'a rcu::Guard,
    ) -> Option<(u32, &'a T)> {
        let mut index = from as usize;
        // SAFETY: The array is initialised.
        let entry = unsafe { sys::xa_find(self.array.get(), &mut index, usize::MAX, filter) };
        // SAFETY: The entry outlives both this read-side section and the borrow of the table.
        let entry = unsafe { entry.cast::<Entry<T>>().as_ref() }?;
        Some((index.try_into().ok()?, &entry.value))
    }

    fn entries(&self) -> impl Iterator<Item = *mut Entry<T>> + '_ {
        let mut index = 0;
        core::iter::from_fn(move || {
            let filter = sys::RDMA_HELPER_XA_PRESENT;
            // SAFETY: The array is initialised.
            let entry = unsafe { sys::xa_find(self.array.get(), &mut index, usize::MAX, filter) };
            index = index.saturating_add(1);
            (!entry.is_null()).then_some(entry.cast())
        })
    }

    /// # Safety
    ///
    /// `entry` must be null, or an owned entry that new readers cannot find.
    unsafe fn free_after_grace_period(entry: *mut Entry<T>) {
        if !entry.is_null() {
            // SAFETY: The entry starts with a `callback_head` that nothing else uses.
            unsafe { sys::call_rcu(entry.cast(), Some(Self::free)) };
        }
    }

    /// # Safety
    ///
    /// `entry` must be an owned entry that no reader holds.
    unsafe extern "C" fn free(entry: *mut sys::callback_head) {
        // SAFETY: Entries come from `KBox::into_raw`.
        drop(unsafe { KBox::<Entry<T>>::from_raw(entry.cast()) });
    }
}

#[pinned_drop]
impl<T: Send + Sync> PinnedDrop for Table<T> {
    fn drop(self: Pin<&mut Self>) {
        for entry in self.entries() {
            // SAFETY: Readers borrow the table, so none is left.
            unsafe { Self::free(entry.cast()) };
        }
        // SAFETY: The array is initialised and is not used again.
        unsafe { sys::xa_destroy(self.array.get()) };
    }
}
