// SPDX-License-Identifier: GPL-2.0

//! The most that a device has of each thing, and the counting that holds it to that.

use kernel::{
    prelude::*,
    sync::{
        atomic::{
            Atomic,
            Relaxed, //
        },
        Arc, //
    },
};
use rdma_kernel::rdma::{
    device::Limits,
    srq::Capacity, //
};

use crate::device::Device;

const OBJECTS: u32 = 1 << 20;
pub(crate) const MAX_INLINE: u32 = 512;

pub(crate) const LIMITS: Limits = Limits {
    pds: OBJECTS,
    ahs: OBJECTS,
    cqs: OBJECTS,
    srqs: OBJECTS,
    qps: OBJECTS,
    mrs: OBJECTS,
    mws: OBJECTS,
    cq_entries: (1 << 22) - 1,
    queue_entries: 1 << 20,
    sges: 32,
    reads: roce::qp::MAX_RD_ATOMIC,
    extents: 512,
    groups: 8192,
    group_members: 64,
    // A process names its source address by an index of eight bits.
    gids: 256,
    message: roce::qp::MAX_MESSAGE,
    ack_delay: 15,
};

/// Checks the size that is asked of a send or receive queue.
pub(crate) fn check_queue(capacity: Capacity) -> Result {
    (capacity.entries <= LIMITS.queue_entries && capacity.sges <= LIMITS.sges)
        .then_some(())
        .ok_or(EINVAL)
}

#[derive(Clone, Copy)]
pub(crate) enum Object {
    Pd,
    Ah,
    Cq,
    Srq,
    Qp,
    Mr,
    Mw,
}

/// How many of each [`Object`] a device has.
pub(crate) struct Census([Atomic<u32>; 7]);

impl Census {
    pub(crate) fn new() -> Self {
        Self(core::array::from_fn(|_| Atomic::new(0)))
    }
}

/// Counts one object against its device's limit. Any context.
pub(crate) struct Ticket {
    pub(crate) device: Arc<Device>,
    object: Object,
}

impl Ticket {
    pub(crate) fn take(device: &Arc<Device>, object: Object) -> Result<Self> {
        let before = device
            .census
            .0
            .get(object as usize)
            .ok_or(EINVAL)?
            .fetch_add(1, Relaxed);
        let ticket = Self {
            device: device.clone(),
            object,
        };
        (before < OBJECTS).then_some(ticket).ok_or(ENOMEM)
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        if let Some(count) = self.device.census.0.get(self.object as usize) {
            count.fetch_sub(1, Relaxed);
        }
    }
}
