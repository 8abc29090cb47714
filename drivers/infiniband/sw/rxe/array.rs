// SPDX-License-Identifier: GPL-2.0

//! Allocating an array whose size a user has chosen.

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
