// SPDX-License-Identifier: GPL-2.0

//! The contexts in which a QP's task can run, and what each of them allows.

/// Where a task is running.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Context {
    /// Where it may not sleep: in a softirq, or within another task's send to a local QP. The
    /// number is the nesting depth: 0 in a softirq, and one more for each such task on the stack.
    Atomic(u8),
    /// Within a system call of userspace: a doorbell or `modify_qp`.
    Syscall,
    /// On an engine, the driver's ordinary worker.
    Engine,
    /// On the worker for on-demand paging (ODP), the only one that may wait for I/O.
    OdpWorker,
}

impl Context {
    pub(crate) const SOFTIRQ: Self = Self::Atomic(0);
    /// Where no task runs, and each is left to an engine.
    pub(crate) const DEFERRED: Self = Self::Atomic(u8::MAX);

    /// Returns the context for a local QP that receives packets directly from this one.
    pub(crate) fn nested(self) -> Self {
        match self {
            Self::Atomic(depth) => Self::Atomic(depth.saturating_add(1)),
            _ => Self::Atomic(1),
        }
    }

    /// Returns how many bytes a task may move here before it leaves the rest to an engine.
    ///
    /// A softirq delays everything else on its CPU, so it gets less. Local QPs can answer each
    /// other without end, so the nesting depth is limited to protect the kernel stack.
    pub(crate) fn budget(self) -> usize {
        match self {
            Self::Atomic(0..=2) => 256 << 10,
            Self::Atomic(_) => 0,
            Self::Syscall | Self::Engine | Self::OdpWorker => 1 << 20,
        }
    }

    /// Returns whether a task may sleep here until the copies through a key have ended.
    ///
    /// A copy through a `user` key can be in a process of any priority, which may not get a CPU for
    /// long. Engines carry the I/O of storage clients, so they must not wait for such a copy.
    #[inline]
    pub(crate) fn may_drain_key(self, user: bool) -> bool {
        self == Self::OdpWorker || self == Self::Engine && !user
    }
}
