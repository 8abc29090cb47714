// SPDX-License-Identifier: GPL-2.0

//! Workqueues that the module allocates itself, which `kernel::workqueue` cannot do.

use core::ptr::NonNull;

use kernel::{
    cpu::{
        self,
        CpuId, //
    },
    prelude::*,
    workqueue::{
        Queue,
        RawWorkItem,
        Work, //
    },
};
use rdma_sys as sys;

use crate::compat::local_interrupt_disable;

/// The `max_active` that selects the kernel's default.
const DEFAULT_ACTIVE: i32 = 0;

/// An owned workqueue. Dropping it runs what is still queued, and so may sleep.
///
/// # Invariants
///
/// The pointer owns a queue made by `alloc_workqueue`.
pub struct Workqueue(NonNull<sys::workqueue_struct>);

// SAFETY: A workqueue may be destroyed by any thread.
unsafe impl Send for Workqueue {}
// SAFETY: Queueing is thread-safe.
unsafe impl Sync for Workqueue {}

impl Workqueue {
    /// Creates a queue with high-priority workers bound to each CPU. May sleep.
    ///
    /// It has `WQ_MEM_RECLAIM`, so it makes progress when memory is short, and its work must not
    /// wait for reclaim.
    pub fn per_cpu(name: &CStr) -> Result<Self> {
        let flags = sys::WQ_PERCPU | sys::WQ_HIGHPRI | sys::WQ_MEM_RECLAIM;
        Self::new(name, flags, DEFAULT_ACTIVE)
    }

    /// Like [`Self::per_cpu`], but the scheduler places and moves the workers. As many run at once
    /// as there can be CPUs. May sleep.
    pub fn unbound_highpri(name: &CStr) -> Result<Self> {
        let flags = sys::WQ_UNBOUND | sys::WQ_HIGHPRI | sys::WQ_MEM_RECLAIM;
        let active = cpu::nr_cpu_ids().min(sys::WQ_MAX_ACTIVE);
        Self::new(name, flags, active.try_into()?)
    }

    /// Creates a queue whose work runs in a softirq, ahead of any task, and so must not sleep.
    /// May sleep.
    pub fn softirq(name: &CStr) -> Result<Self> {
        Self::new(name, sys::WQ_BH | sys::WQ_PERCPU, DEFAULT_ACTIVE)
    }

    /// Creates an ordinary unbound queue, whose work may wait for anything, reclaim included. May
    /// sleep.
    pub fn unbound(name: &CStr) -> Result<Self> {
        Self::new(name, sys::WQ_UNBOUND, DEFAULT_ACTIVE)
    }

    /// Creates a queue that runs one item at a time, in the order of queueing, at normal priority
    /// and on any CPU, and makes progress when memory is short. Its work must not wait for reclaim.
    /// May sleep.
    pub fn ordered(name: &CStr) -> Result<Self> {
        let (name, flags) = (name.as_char_ptr(), sys::WQ_MEM_RECLAIM);
        // SAFETY: `name` is a C string, and the queue keeps a copy of it.
        let queue = unsafe { sys::rdma_helper_alloc_ordered_workqueue(name, flags) };
        // INVARIANT: The queue was just made.
        NonNull::new(queue).map(Self).ok_or(ENOMEM)
    }

    fn new(name: &CStr, flags: u32, active: i32) -> Result<Self> {
        // SAFETY: `name` is a C string, and the queue keeps a copy of it.
        let queue = unsafe { sys::rdma_helper_alloc_workqueue(name.as_char_ptr(), flags, active) };
        // INVARIANT: The queue was just made.
        NonNull::new(queue).map(Self).ok_or(ENOMEM)
    }

    /// Queues `work` on or near this CPU, unless it is queued already. Any context.
    #[inline]
    pub fn enqueue<W: RawWorkItem<ID> + Send + 'static, const ID: u64>(&self, work: W) {
        // SAFETY: The queue lives as long as `self`.
        let queue = unsafe { Queue::from_raw(self.0.as_ptr().cast()) };
        let _ = queue.enqueue(work);
    }

    /// Queues `work` on `cpu`, unless it is queued already. If that CPU is offline, another one
    /// runs it. Any context.
    pub fn enqueue_on<W: RawWorkItem<ID> + Send + 'static, const ID: u64>(
        &self,
        cpu: CpuId,
        work: W,
    ) {
        // With interrupts off, no CPU can go offline between the check and the queueing. A `WQ_BH`
        // queue wakes `cpu` with an IPI, which an offline CPU would never take.
        let _interrupts_off = local_interrupt_disable();
        if !crate::cpu::is_online(cpu) {
            return self.enqueue(work);
        }
        let queue = |work: *mut kernel::bindings::work_struct| {
            // SAFETY: The queue is alive, `cpu` is online and `__enqueue` lends valid work.
            unsafe { sys::queue_work_on(cpu.into(), self.0.as_ptr(), work.cast()) }
        };
        // SAFETY: `work` is `Send` and `'static`, and the closure returns true only if it queued
        // it.
        let _ = unsafe { work.__enqueue(queue) };
    }
}

impl Drop for Workqueue {
    fn drop(&mut self) {
        // SAFETY: `self` owns the queue.
        unsafe { sys::destroy_workqueue(self.0.as_ptr()) };
    }
}

/// Sleeps until `work` has run, if it is queued or running.
pub fn flush<T: ?Sized, const ID: u64>(work: &Work<T, ID>) {
    // SAFETY: A `Work` is initialised, and this one is borrowed throughout.
    unsafe { sys::flush_work(Work::raw_get(work).cast()) };
}
