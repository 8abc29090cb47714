// SPDX-License-Identifier: GPL-2.0

//! The driver's state inside an object that ib_core allocates. A C driver embeds the `ib_*`
//! structure in its own, and finds that with `container_of`.
//!
//! ib_core frees an object as soon as its destroy returns, so a driver keeps whatever its workers
//! and timers use behind an `Arc`.

use core::mem::MaybeUninit;

use kernel::{
    prelude::*,
    types::Opaque, //
};

/// An allocation that starts with ib_core's structure `C`, and holds a `T` from creation to
/// destruction.
#[repr(C)]
pub(super) struct Object<C, T> {
    core: Opaque<C>,
    state: MaybeUninit<T>,
}

impl<C, T: Send + Sync> Object<C, T> {
    /// The size that ib_core must allocate, for the `size_*` fields of `ib_device_ops`.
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

/// Runs the body of a callback that returns zero or an errno, and is no verb. For those see
/// [`super::verb::Call`].
#[inline]
pub(super) fn errno(body: impl FnOnce() -> Result) -> c_int {
    body().map_or_else(Error::to_errno, |()| 0)
}
