// SPDX-License-Identifier: GPL-2.0

//! The monotonic clock as a plain number, which `kernel::time::Instant` keeps private. Any context.

/// Returns the nanoseconds since boot.
#[inline]
pub fn now() -> u64 {
    // SAFETY: The function has no preconditions.
    unsafe { rdma_sys::ktime_get() }.unsigned_abs()
}
