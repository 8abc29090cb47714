// SPDX-License-Identifier: GPL-2.0

//! A slice of memory that userspace or another CPU may write at any time. Any context.
//!
//! A Rust reference promises that nobody else writes, so none is made to these bytes, except to an
//! `Atomic`. Otherwise they are only copied in and out, by code that is opaque to the compiler.
//! `kernel::io::SysMem` does the same, and the kernel's memory model allows such copies to race.

use core::marker::PhantomData;

use kernel::{
    bindings,
    sync::atomic::Atomic, //
};

use crate::compat::smp_wmb;

/// # Safety
///
/// Both sides must be valid for `len` bytes, and must not overlap.
#[inline(always)]
pub(crate) unsafe fn copy(to: *mut u8, from: *const u8, len: usize) {
    // SAFETY: Guaranteed by the caller.
    unsafe { bindings::memcpy(to.cast(), from.cast(), len) };
}

/// Consecutive bytes of shared memory.
///
/// # Invariants
///
/// For `'a`, `start` is readable for `len` bytes, and writable too if `writable` is set. No Rust
/// reference points to those bytes, except to an `Atomic`.
#[derive(Clone, Copy)]
pub struct SharedSlice<'a> {
    start: *mut u8,
    len: usize,
    writable: bool,
    memory: PhantomData<&'a ()>,
}

impl<'a> SharedSlice<'a> {
    /// # Safety
    ///
    /// The arguments must meet the type's invariant.
    #[inline]
    pub(crate) unsafe fn new(start: *mut u8, len: usize, writable: bool) -> Self {
        // INVARIANT: Guaranteed by the caller.
        Self {
            start,
            len,
            writable,
            memory: PhantomData,
        }
    }

    /// Returns the number of bytes.
    #[inline]
    pub fn size(&self) -> usize {
        self.len
    }

    #[inline]
    pub(crate) fn as_ptr(&self) -> *const u8 {
        self.start
    }

    #[inline]
    pub(crate) fn as_mut_ptr(&self) -> Option<*mut u8> {
        self.writable.then_some(self.start)
    }

    /// Returns the first `len` bytes, or all if there are fewer.
    #[inline]
    pub fn limit(self, len: usize) -> Self {
        // INVARIANT: The result is a part of `self`.
        Self {
            len: self.len.min(len),
            ..self
        }
    }

    /// Returns the bytes from `offset` on, unless there are none.
    #[inline]
    pub fn skip(self, offset: usize) -> Option<Self> {
        // INVARIANT: The result is a part of `self`.
        Some(Self {
            len: self.len.checked_sub(offset).filter(|len| *len > 0)?,
            start: self.start.wrapping_add(offset),
            ..self
        })
    }

    /// Copies as many bytes as both sides have into `out`, and returns their number.
    #[inline]
    pub fn read(&self, out: &mut [u8]) -> usize {
        let len = out.len().min(self.len);
        // SAFETY: Both sides have `len` bytes, and by the invariant `out` does not overlap the
        // slice.
        unsafe { copy(out.as_mut_ptr(), self.start, len) };
        len
    }

    /// Copies as many bytes as both sides have from `data`, and returns their number, or `None` if
    /// the memory is read-only.
    ///
    /// The last byte becomes visible last, because applications poll on it to learn that an RDMA
    /// WRITE has arrived.
    #[inline]
    pub fn write(&self, data: &[u8]) -> Option<usize> {
        if !self.writable {
            return None;
        }
        let len = data.len().min(self.len);
        if let Some((last, body)) = data.get(..len)?.split_last() {
            // SAFETY: The slice is writable and longer than `body`, which by the invariant it does
            // not overlap.
            unsafe { copy(self.start, body.as_ptr(), body.len()) };
            smp_wmb();
            // SAFETY: The slice has one more byte than `body`.
            unsafe { self.start.wrapping_add(body.len()).write_volatile(*last) };
        }
        Some(len)
    }

    /// Returns the first four bytes as an atomic, if they are writable and aligned.
    #[inline]
    pub fn atomic_u32(self) -> Option<&'a Atomic<u32>> {
        // SAFETY: `word` checked the size, alignment and rights, and the memory lives for `'a`.
        self.word().map(|word| unsafe { Atomic::from_ptr(word) })
    }

    /// Returns the first eight bytes as an atomic, if they are writable and aligned.
    #[inline]
    pub fn atomic_u64(self) -> Option<&'a Atomic<u64>> {
        // SAFETY: `word` checked the size, alignment and rights, and the memory lives for `'a`.
        self.word().map(|word| unsafe { Atomic::from_ptr(word) })
    }

    #[inline]
    fn word<T>(self) -> Option<*mut T> {
        let word = self.start.cast::<T>();
        (self.writable && self.len >= size_of::<T>() && word.is_aligned()).then_some(word)
    }
}
