// SPDX-License-Identifier: GPL-2.0

//! Times as plain numbers, which `kernel::time::Instant` keeps private. Any context.

/// Returns the nanoseconds since boot.
#[inline]
pub fn now() -> u64 {
    // SAFETY: The function has no preconditions.
    unsafe { rdma_sys::ktime_get() }.unsigned_abs()
}

/// Returns the nanoseconds for which the current task has ever been ready to run and had no CPU, or
/// zero if the kernel lacks `CONFIG_SCHED_INFO`.
#[inline]
pub fn run_delay() -> u64 {
    // SAFETY: The function has no preconditions.
    unsafe { rdma_sys::rdma_helper_run_delay() }
}
