// SPDX-License-Identifier: GPL-2.0

//! A kernel FPU section on x86-64, and what [`super::x86`] does in it, for data of any length.

use kernel::sync::atomic::{
    Atomic,
    Relaxed, //
};
use rdma_sys as sys;

use super::x86::{
    self,
    Start,
    Width,
    BLOCK, //
};
use crate::{
    crc32::crc32_le,
    shared_slice::SharedSlice, //
};

/// Returns the widest vectors that every CPU of this machine has, and that the kernel saves.
#[inline]
fn width() -> Option<Width> {
    /// In bits, or `u32::MAX` before the first call.
    static KNOWN: Atomic<u32> = Atomic::new(u32::MAX);
    #[cold]
    fn detect() -> u32 {
        // SAFETY: Each number below is that of a feature.
        let has = |feature| unsafe { sys::rdma_helper_boot_cpu_has(feature) };
        // SAFETY: The function has no preconditions.
        let saved = unsafe { sys::rdma_helper_cpu_has_ymm() };
        let narrow = saved && has(sys::X86_FEATURE_AVX) && has(sys::X86_FEATURE_PCLMULQDQ);
        let wide = has(sys::X86_FEATURE_AVX2) && has(sys::X86_FEATURE_VPCLMULQDQ);
        match (narrow, wide) {
            (false, _) => 0,
            (true, false) => 128,
            (true, true) => 256,
        }
    }
    if KNOWN.load(Relaxed) == u32::MAX {
        KNOWN.store(detect(), Relaxed);
    }
    match KNOWN.load(Relaxed) {
        128 => Some(Width::Bits128),
        256 => Some(Width::Bits256),
        _ => None,
    }
}

/// Shows KASAN an access that it cannot see, because assembly makes it.
#[inline(always)]
fn instrument(_start: *const u8, _len: usize) {
    // SAFETY: The call only checks the range.
    #[cfg(CONFIG_KASAN)]
    unsafe {
        sys::rdma_helper_instrument_read(_start.cast(), _len)
    };
}

/// # Invariants
///
/// It stands for a `kernel_fpu_begin` of this thread, and the CPU has vectors of its width.
pub(super) struct Fpu(Width);

impl Fpu {
    /// The result must stay on this thread.
    #[inline]
    pub(super) fn begin() -> Option<Self> {
        let width = width()?;
        // SAFETY: The function has no preconditions.
        unsafe { sys::rdma_helper_irq_fpu_usable() }.then(|| {
            // SAFETY: This context allows it.
            unsafe { sys::rdma_helper_kernel_fpu_begin() };
            // INVARIANT: Just begun.
            Self(width)
        })
    }

    /// Fails if `data` is shorter than a block.
    #[inline(always)]
    pub(super) fn crc32(&self, state: u32, data: &[u8]) -> Option<u32> {
        let start = Start::new(state, data.first_chunk()?, data.len());
        let blocks = data.get(data.len() % BLOCK..)?;
        instrument(blocks.as_ptr(), blocks.len());
        // SAFETY: By the invariant, and because these are whole blocks and at least one.
        Some(unsafe { x86::crc(self.0, start, blocks.as_ptr(), blocks.len()) })
    }

    /// As [`super::Simd::read_with_crc32`], but also fails if `from` is shorter than a block.
    #[inline(always)]
    pub(super) fn read_with_crc32(
        &self,
        mut state: u32,
        from: SharedSlice<'_>,
        out: &mut [u8],
        ahead: usize,
    ) -> Option<u32> {
        let (filled, odd) = (out.len().checked_sub(from.size())?, from.size() % BLOCK);
        let blocks = from.skip(odd)?;
        let mut lead = filled.wrapping_add(odd);
        if odd != 0 {
            from.read(out.get_mut(filled..lead)?);
        }
        let mut rest = out;
        if lead >= BLOCK {
            let before;
            (before, rest) = rest.split_at_mut_checked(lead)?;
            (state, lead) = (self.crc32_of_lead(state, before), 0);
        }
        let start = Start::new(state, rest.first_chunk()?, lead);
        let to = rest.get_mut(lead..)?.get_mut(..blocks.size())?;
        let span = (to.as_mut_ptr(), blocks.as_ptr(), blocks.size());
        instrument(span.0, span.2);
        instrument(span.1, span.2);
        // SAFETY: By the invariant, and because both sides have the same whole blocks and at least
        // one. No reference overlaps a `SharedSlice`.
        Some(unsafe { x86::copy_with_crc(self.0, start, span, ahead) })
    }

    /// Keeps a second copy of the loop out of the callers.
    #[inline(never)]
    fn crc32_of_lead(&self, state: u32, data: &[u8]) -> u32 {
        self.crc32(state, data)
            .unwrap_or_else(|| crc32_le(state, data))
    }

    /// # Safety
    ///
    /// `span` must be as [`x86::copy`] needs it.
    #[inline(always)]
    pub(super) unsafe fn copy(&self, span: (*mut u8, *const u8, usize), ahead: usize) {
        instrument(span.0, span.2);
        instrument(span.1, span.2);
        // SAFETY: By the invariant, and the caller's guarantee.
        unsafe { x86::copy(span, ahead) };
    }
}

impl Drop for Fpu {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: By the invariant.
        unsafe { x86::finish() };
        // SAFETY: By the invariant.
        unsafe { sys::rdma_helper_kernel_fpu_end() };
    }
}
