// SPDX-License-Identifier: GPL-2.0

//! Allocating an array whose size a user has chosen, and counting, without a way to panic.

use kernel::prelude::*;

/// Allocates `count` values, each from `make`. May sleep.
///
/// The memory is charged to the caller's cgroup, and a failure is not logged.
pub(crate) fn new<T>(count: usize, mut make: impl FnMut() -> Result<T>) -> Result<KVVec<T>> {
    let mut values = KVVec::with_capacity(count, GFP_KERNEL_ACCOUNT | __GFP_NOWARN)?;
    for _ in 0..count {
        values.push_within_capacity(make()?)?;
    }
    Ok(values)
}

/// [`Iterator::count`], which has a check for overflow that could panic.
pub(crate) fn count(items: impl Iterator) -> usize {
    items.fold(0, |count, _| count.saturating_add(1))
}
