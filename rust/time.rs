// SPDX-License-Identifier: GPL-2.0

//! Clocks as plain nanoseconds, which `kernel::time::Instant` does not give out. Any context.

/// Returns the monotonic clock, `ktime_get`.
#[inline]
pub fn now() -> u64 {
    // SAFETY: The function has no preconditions.
    unsafe { rdma_sys::ktime_get() }.unsigned_abs()
}

/// Returns the time since 1970, `ktime_get_real_ns`.
pub fn real_now() -> u64 {
    // SAFETY: The function has no preconditions.
    unsafe { rdma_sys::rdma_helper_ktime_get_real_ns() }
}

/// Returns the total time that the current task has spent waiting on a run queue
/// (`sched_info.run_delay`), or zero if the kernel lacks `CONFIG_SCHED_INFO`.
#[inline]
pub fn run_delay() -> u64 {
    // SAFETY: The function has no preconditions.
    unsafe { rdma_sys::rdma_helper_run_delay() }
}
