// SPDX-License-Identifier: GPL-2.0

//! Unpredictable numbers. Any context.

/// Returns a number from the kernel's cryptographic generator.
#[inline]
pub fn next_u32() -> u32 {
    // SAFETY: The function has no preconditions.
    unsafe { rdma_sys::get_random_u32() }
}
