// SPDX-License-Identifier: GPL-2.0

//! What `Simd` needs of the kernel. Each thread is a machine with CPU features of its own.

#![cfg_attr(not(CONFIG_X86_64), allow(dead_code, reason = "it has no vector code"))]
#![allow(clippy::missing_safety_doc, reason = "they stand for C functions")]

use std::cell::Cell;

pub const X86_FEATURE_AVX: u32 = 1;
pub const X86_FEATURE_PCLMULQDQ: u32 = 2;
pub const X86_FEATURE_AVX2: u32 = 4;
pub const X86_FEATURE_VPCLMULQDQ: u32 = 8;

thread_local! {
    /// The features that this thread's machine admits to, if the host has them.
    pub static FEATURES: Cell<u32> = const { Cell::new(0) };
    pub static IN_FPU_SECTION: Cell<bool> = const { Cell::new(false) };
    /// The most bytes that one call has given to the kernel's CRC.
    pub static LONGEST_KERNEL_CRC: Cell<usize> = const { Cell::new(0) };
}

/// Returns the features of the host's CPU.
pub fn host_features() -> u32 {
    #[cfg(CONFIG_X86_64)]
    return [
        (is_x86_feature_detected!("avx"), X86_FEATURE_AVX),
        (is_x86_feature_detected!("pclmulqdq"), X86_FEATURE_PCLMULQDQ),
        (is_x86_feature_detected!("avx2"), X86_FEATURE_AVX2),
        (
            is_x86_feature_detected!("vpclmulqdq"),
            X86_FEATURE_VPCLMULQDQ,
        ),
    ]
    .iter()
    .map(|&(present, bit)| u32::from(present) * bit)
    .sum();
    #[cfg(not(CONFIG_X86_64))]
    0
}

pub unsafe fn rdma_helper_boot_cpu_has(feature: u32) -> bool {
    FEATURES.get() & host_features() & feature != 0
}

pub unsafe fn rdma_helper_cpu_has_ymm() -> bool {
    true
}

pub unsafe fn rdma_helper_irq_fpu_usable() -> bool {
    !IN_FPU_SECTION.get()
}

pub unsafe fn rdma_helper_kernel_fpu_begin() {
    assert!(!IN_FPU_SECTION.replace(true));
}

pub unsafe fn rdma_helper_kernel_fpu_end() {
    assert!(IN_FPU_SECTION.replace(false));
}

pub mod bindings {
    pub unsafe fn memcpy(to: *mut u8, from: *const u8, len: usize) {
        // SAFETY: The caller has the duties of `memcpy`.
        unsafe { to.copy_from_nonoverlapping(from, len) };
    }
}

pub mod crc32 {
    /// The same function of `state` and `data` as the kernel's.
    pub fn reference(state: u32, data: &[u8]) -> u32 {
        let mut hasher = crc32fast::Hasher::new_with_initial(!state);
        hasher.update(data);
        !hasher.finalize()
    }

    pub fn crc32_le(state: u32, data: &[u8]) -> u32 {
        super::LONGEST_KERNEL_CRC.set(super::LONGEST_KERNEL_CRC.get().max(data.len()));
        reference(state, data)
    }
}

pub mod types {
    #[allow(non_upper_case_globals, reason = "as in the kernel crate")]
    pub const NotThreadSafe: NotThreadSafe = std::marker::PhantomData;

    pub type NotThreadSafe = std::marker::PhantomData<*mut ()>;
}

pub mod sync {
    pub mod atomic {
        use std::cell::Cell;

        pub struct Relaxed;

        /// Only one static is used, and each thread has its own value of that.
        pub struct Atomic<T>(T);

        thread_local!(static VALUE: Cell<Option<u32>> = const { Cell::new(None) });

        impl<T> Atomic<T> {
            pub const fn new(initial: T) -> Self {
                Self(initial)
            }

            pub unsafe fn from_ptr<'a>(_: *mut T) -> &'a Self {
                unreachable!("no copy makes one")
            }
        }

        impl Atomic<u32> {
            pub fn load(&self, _: Relaxed) -> u32 {
                VALUE.get().unwrap_or(self.0)
            }

            pub fn store(&self, value: u32, _: Relaxed) {
                VALUE.set(Some(value));
            }
        }
    }
}
