// SPDX-License-Identifier: GPL-2.0

//! The RX queue: the batches of packets that have arrived for a task. Any context.

use kernel::{
    prelude::*,
    sync::atomic::{
        Atomic,
        Relaxed, //
    },
};
use rdma_kernel::{
    compat::{
        new_spinlock_irq,
        SpinLockIrq, //
    },
    net::{
        DatagramQueue,
        Datagrams, //
    },
};

/// The most memory that may wait here. The task's [`super::backlog`] can hold as much again, and
/// half as much on top while it is searched.
const LIMIT: usize = 8 << 20;

#[derive(Default)]
struct Waiting {
    queue: DatagramQueue,
    /// The memory that they take.
    footprint: usize,
    /// False until the QP is complete, and again once it is destroyed.
    open: bool,
}

#[pin_data]
pub(super) struct RxQueue {
    #[pin]
    waiting: SpinLockIrq<Waiting>,
    /// Whether the queue has batches, for reading without the lock. A run that misses a new one is
    /// followed by another, since whoever adds it then tries for the run lock.
    occupied: Atomic<bool>,
}

impl RxQueue {
    pub(super) fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            waiting <- new_spinlock_irq!(Waiting::default()),
            occupied: Atomic::new(false),
        })
    }

    /// Adds `datagrams`, or gives them back if the queue is full or not open.
    #[inline]
    pub(super) fn push(&self, datagrams: Datagrams) -> Result<(), Datagrams> {
        let mut waiting = self.waiting.lock();
        if !waiting.open || waiting.footprint >= LIMIT {
            return Err(datagrams);
        }
        waiting.footprint = waiting.footprint.saturating_add(datagrams.truesize());
        waiting.queue.push_back(datagrams);
        self.occupied.store(true, Relaxed);
        Ok(())
    }

    /// Takes all that waits.
    #[inline]
    pub(super) fn take(&self) -> DatagramQueue {
        if self.is_empty() {
            return DatagramQueue::default();
        }
        let mut waiting = self.waiting.lock();
        self.occupied.store(false, Relaxed);
        waiting.footprint = 0;
        core::mem::take(&mut waiting.queue)
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        !self.occupied.load(Relaxed)
    }

    pub(super) fn set_open(&self, open: bool) {
        self.waiting.lock().open = open;
    }
}
