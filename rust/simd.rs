// SPDX-License-Identifier: GPL-2.0

//! Copying and CRC-32 for many packets in a row, with the CPU's vector registers taken once.
//!
//! A bulk transfer waits for memory far more than it computes. So each copy prefetches what a later
//! one will need, and a copy into a packet computes its CRC in the same pass. Where there is no
//! vector code for the CPU, the same calls use the kernel's `memcpy` and `crc32_le`.

#[cfg(CONFIG_X86_64)]
mod fpu;
#[cfg(CONFIG_X86_64)]
mod x86;

use kernel::types::NotThreadSafe;

use crate::{
    crc32::crc32_le,
    shared_slice::{
        self,
        SharedSlice, //
    },
};

/// An address from which a copy prefetches as many bytes as it copies. It need not be valid.
#[derive(Clone, Copy)]
pub struct Prefetch(#[cfg_attr(not(CONFIG_X86_64), expect(dead_code))] usize);

impl Prefetch {
    /// Stands for the address `offset` bytes after the start of `slice`.
    #[inline(always)]
    pub fn at(slice: &SharedSlice<'_>, offset: usize) -> Self {
        Self(slice.as_ptr().addr().wrapping_add(offset))
    }
}

/// A section of code that may use the vector registers. Any context.
///
/// Preemption and softirqs may be off while it exists, even on a real-time kernel. So it must be
/// short, and must take no lock and allocate nothing.
pub struct Simd {
    #[cfg(CONFIG_X86_64)]
    fpu: Option<fpu::Fpu>,
    _not_send: NotThreadSafe,
}

impl Simd {
    /// Takes the vector registers, if this CPU and this context allow.
    #[inline]
    pub fn begin() -> Self {
        Self {
            #[cfg(CONFIG_X86_64)]
            fpu: fpu::Fpu::begin(),
            _not_send: NotThreadSafe,
        }
    }

    /// Returns the same as [`crc32_le`].
    #[inline(always)]
    pub fn crc32(&self, state: u32, data: &[u8]) -> u32 {
        #[cfg(CONFIG_X86_64)]
        if let Some(state) = self.fpu.as_ref().and_then(|fpu| fpu.crc32(state, data)) {
            return state;
        }
        crc32_le(state, data)
    }

    /// Copies `from` over the end of `out`, and continues the CRC `state` over all of `out`. Fails
    /// if `out` is the shorter.
    #[inline(always)]
    pub fn read_with_crc32(
        &self,
        state: u32,
        from: SharedSlice<'_>,
        out: &mut [u8],
        ahead: Prefetch,
    ) -> Option<u32> {
        #[cfg(CONFIG_X86_64)]
        if let Some(fpu) = self.fpu.as_ref().filter(|_| from.size() >= x86::BLOCK) {
            return fpu.read_with_crc32(state, from, out, ahead.0);
        }
        self.read(from, out, ahead)?;
        Some(self.crc32(state, out))
    }

    /// Copies `from` over the end of `out`. Fails if `out` is the shorter.
    #[inline(always)]
    pub fn read(&self, from: SharedSlice<'_>, out: &mut [u8], ahead: Prefetch) -> Option<()> {
        let out = out.get_mut(out.len().checked_sub(from.size())?..)?;
        // SAFETY: Both have that many bytes, and no reference overlaps a `SharedSlice`.
        unsafe { self.copy((out.as_mut_ptr(), from.as_ptr(), out.len()), ahead) };
        Some(())
    }

    /// Fills `to` from the start of `data`, in no particular order, and returns the rest of `data`.
    /// Fails if `data` is the shorter, or `to` is read-only.
    #[inline(always)]
    pub fn write<'a>(
        &self,
        to: SharedSlice<'_>,
        data: &'a [u8],
        ahead: Prefetch,
    ) -> Option<&'a [u8]> {
        let (data, rest) = data.split_at_checked(to.size())?;
        // SAFETY: Both have that many bytes, and no reference overlaps a `SharedSlice`.
        unsafe { self.copy((to.as_mut_ptr()?, data.as_ptr(), data.len()), ahead) };
        Some(rest)
    }

    /// # Safety
    ///
    /// Both sides must be valid for `len` bytes, and must not overlap.
    #[inline(always)]
    unsafe fn copy(&self, (to, from, len): (*mut u8, *const u8, usize), _ahead: Prefetch) {
        #[cfg(CONFIG_X86_64)]
        if let Some(fpu) = self.fpu.as_ref().filter(|_| len >= x86::MIN_COPY) {
            // SAFETY: It is long enough, and the caller guarantees the rest.
            return unsafe { fpu.copy((to, from, len), _ahead.0) };
        }
        // SAFETY: Guaranteed by the caller.
        unsafe { shared_slice::copy(to, from, len) };
    }
}
