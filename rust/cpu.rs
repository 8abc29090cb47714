// SPDX-License-Identifier: GPL-2.0

//! Which CPUs are online, and their NUMA nodes. Any context.
//!
//! Nothing here blocks CPU hotplug, so an answer may be out of date as soon as it is returned.

use kernel::cpu::{
    self,
    CpuId, //
};
use rdma_sys as sys;

/// Returns whether `cpu` is online.
pub fn is_online(cpu: CpuId) -> bool {
    // SAFETY: The number is below `nr_cpu_ids`.
    unsafe { sys::rdma_helper_cpu_online(cpu.as_u32()) }
}

/// Returns the NUMA node of `cpu`, if that is online.
pub fn node(cpu: CpuId) -> Option<Node> {
    // SAFETY: The CPU has been online, so it has its per-CPU data.
    let number = is_online(cpu).then(|| unsafe { sys::rdma_helper_cpu_to_node(cpu.into()) })?;
    // SAFETY: It came from `cpu_to_node`.
    unsafe { Node::new(number) }
}

/// Returns the `index`th online CPU, wrapping around.
pub fn spread(index: u32) -> Option<CpuId> {
    // `cpumask_local_spread` does the same, but warns if a CPU goes offline during the call.
    let online = || {
        (0..cpu::nr_cpu_ids())
            .filter_map(CpuId::from_u32)
            .filter(|cpu| is_online(*cpu))
    };
    let count = online().fold(0u32, |count, _| count.wrapping_add(1));
    online().nth(index.checked_rem(count)? as usize)
}

/// A NUMA node.
///
/// # Invariants
///
/// The number came from `cpu_to_node` or `page_to_nid`, so the page allocator accepts it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Node(i32);

impl Node {
    /// # Safety
    ///
    /// `number` must meet the type's invariant.
    pub(crate) unsafe fn new(number: i32) -> Option<Self> {
        // INVARIANT: Guaranteed by the caller.
        (number >= 0).then_some(Self(number))
    }

    /// Returns its number.
    pub fn get(self) -> i32 {
        self.0
    }
}
