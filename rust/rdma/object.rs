// SPDX-License-Identifier: GPL-2.0

//! The place for the driver's state at the end of each object of ib_core.
//!
//! The core frees an object as soon as it is destroyed, so state that others use is behind an `Arc`.

use core::mem::MaybeUninit;

use kernel::{
    prelude::*,
    types::Opaque, //
};

/// An allocation that starts with the core's `C`, and holds a `T` from creation to destruction.
#[repr(C)]
pub(super) struct Object<C, T> {
    core: Opaque<C>,
    state: MaybeUninit<T>,
}

impl<C, T: Send + Sync> Object<C, T> {
    /// What the core must allocate.
    pub(super) const SIZE: usize = {
        assert!(align_of::<T>() <= 8);
        size_of::<Self>()
    };

    #[inline]
    fn state(object: *mut C) -> *mut T {
        object
            .wrapping_byte_add(core::mem::offset_of!(Self, state))
            .cast()
    }

    /// # Safety
    ///
    /// `object` must have [`Self::SIZE`] bytes, and nobody else may use its state yet.
    pub(super) unsafe fn fill(object: *mut C, state: T) {
        // SAFETY: Guaranteed by the caller.
        unsafe { Self::state(object).write(state) };
    }

    /// # Safety
    ///
    /// `object` must be filled, and stay so for `'a`.
    #[inline]
    pub(super) unsafe fn get<'a>(object: *mut C) -> &'a T {
        // SAFETY: Guaranteed by the caller.
        unsafe { &*Self::state(object) }
    }

    /// # Safety
    ///
    /// `object` must be filled, and nobody may use its state any more.
    pub(super) unsafe fn take(object: *mut C) -> T {
        // SAFETY: Guaranteed by the caller.
        unsafe { Self::state(object).read() }
    }
}

/// Runs the body of a callback that returns zero or an errno.
#[inline]
pub(super) fn errno(body: impl FnOnce() -> Result) -> c_int {
    body().map_or_else(Error::to_errno, |()| 0)
}
