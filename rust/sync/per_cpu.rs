// SPDX-License-Identifier: GPL-2.0

//! A [`Word`] for each CPU, in that CPU's own memory. Any context, unless noted.

use core::num::NonZeroUsize;

use kernel::{
    alloc::AllocError,
    cpu,
    prelude::*, //
};
use rdma_sys as sys;

use super::word::Word;

/// # Invariants
///
/// The number is the address of an owned per-CPU allocation,
/// which holds a [`Word`] for each possible CPU.
pub(super) struct PerCpuWords(NonZeroUsize);

impl PerCpuWords {
    /// Allocates words that are zero. May sleep.
    pub(super) fn new() -> Result<Self> {
        // SAFETY: The alignment is a power of two.
        let words = unsafe { sys::rdma_helper_alloc_percpu(size_of::<Word>(), align_of::<Word>()) };
        // INVARIANT: It is zeroed, which is a valid `Word`.
        NonZeroUsize::new(words).map(Self).ok_or(AllocError.into())
    }

    /// Returns the word of this CPU. The caller may move to another CPU at any time.
    #[inline]
    pub(super) fn current(&self) -> &Word {
        // SAFETY: By the invariant.
        let word = unsafe { sys::rdma_helper_raw_cpu_ptr(self.0.get()) };
        // SAFETY: As above.
        unsafe { &*word.cast() }
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Word> {
        // SAFETY: The number is below `nr_cpu_ids`.
        let possible = |cpu: &u32| unsafe { sys::rdma_helper_cpu_possible(*cpu) };
        (0..cpu::nr_cpu_ids()).filter(possible).map(|cpu| {
            // SAFETY: By the invariant, and because the CPU is a possible one.
            let word = unsafe { sys::rdma_helper_per_cpu_ptr(self.0.get(), cpu) };
            // SAFETY: As above.
            unsafe { &*word.cast() }
        })
    }
}

impl Drop for PerCpuWords {
    fn drop(&mut self) {
        // SAFETY: `self` owns the allocation.
        unsafe { sys::rdma_helper_free_percpu(self.0.get()) };
    }
}
