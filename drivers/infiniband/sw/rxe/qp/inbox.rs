// SPDX-License-Identifier: GPL-2.0

//! The packets that wait for one half of a QP. Any context.

use kernel::{
    new_spinlock_irq,
    prelude::*,
    sync::SpinLockIrq, //
};
use rdma_kernel::net::{
    DatagramQueue,
    Datagrams, //
};

/// The most memory that may wait here. The runner's backlog has one such load, and what a
/// search has passed.
const LIMIT: usize = 8 << 20;

#[derive(Default)]
struct Waiting {
    queue: DatagramQueue,
    footprint: usize,
    open: bool,
}

#[pin_data]
pub(super) struct Inbox {
    #[pin]
    waiting: SpinLockIrq<Waiting>,
}

impl Inbox {
    pub(super) fn new() -> impl PinInit<Self> {
        pin_init!(Self { waiting <- new_spinlock_irq!(Waiting::default()) })
    }

    /// Adds `datagrams`, or gives them back.
    #[inline]
    pub(super) fn push(&self, datagrams: Datagrams) -> Result<(), Datagrams> {
        let mut waiting = self.waiting.lock();
        if !waiting.open || waiting.footprint >= LIMIT {
            return Err(datagrams);
        }
        waiting.footprint = waiting.footprint.saturating_add(datagrams.footprint());
        waiting.queue.push_back(datagrams);
        Ok(())
    }

    /// Takes all that waits.
    #[inline]
    pub(super) fn take(&self) -> DatagramQueue {
        let mut waiting = self.waiting.lock();
        waiting.footprint = 0;
        core::mem::take(&mut waiting.queue)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.waiting.lock().queue.is_empty()
    }

    pub(super) fn set_open(&self, open: bool) {
        self.waiting.lock().open = open;
    }
}
