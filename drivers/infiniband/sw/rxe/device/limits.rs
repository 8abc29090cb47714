// SPDX-License-Identifier: GPL-2.0

//! The limits that a device advertises, and the counting of objects that enforces them.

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
    wr::QueueCap, //
};

use super::Device;

/// The most objects of each kind.
const OBJECTS: u32 = 1 << 20;
/// The most inline data in a send WQE, in bytes.
pub(crate) const MAX_INLINE: u32 = 512;

pub(crate) const LIMITS: Limits = Limits {
    max_pd: OBJECTS,
    max_ah: OBJECTS,
    max_cq: OBJECTS,
    max_srq: OBJECTS,
    max_qp: OBJECTS,
    max_mr: OBJECTS,
    max_mw: OBJECTS,
    max_cqe: (1 << 22) - 1,
    max_qp_wr: 1 << 20,
    max_sge: 32,
    max_qp_rd_atom: roce::qp::MAX_RD_ATOMIC,
    max_fast_reg_page_list_len: 512,
    max_mcast_grp: 8192,
    max_mcast_qp_attach: 64,
    // Userspace names its source GID by an index of eight bits.
    gid_tbl_len: 256,
    max_msg_sz: roce::qp::MAX_MESSAGE,
    // 4.096 µs × 2^15, or 134 ms, as the C driver says. rdma_cm allows for it in the ACK timeout.
    local_ca_ack_delay: 15,
};

/// Checks the size that is asked of a send or receive queue.
pub(crate) fn check_queue(capacity: QueueCap) -> Result {
    (capacity.entries <= LIMITS.max_qp_wr && capacity.sges <= LIMITS.max_sge)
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
pub(super) struct ObjectCounts([Atomic<u32>; 7]);

impl ObjectCounts {
    pub(super) fn new() -> Self {
        Self(core::array::from_fn(|_| Atomic::new(0)))
    }
}

/// Counts one object against its device's limit, until it is dropped. Any context.
pub(crate) struct ObjectQuota {
    pub(crate) device: Arc<Device>,
    object: Object,
}

impl ObjectQuota {
    /// Fails with `ENOMEM` if the device has as many such objects as it advertises.
    pub(crate) fn take(device: &Arc<Device>, object: Object) -> Result<Self> {
        let before = device
            .object_counts
            .0
            .get(object as usize)
            .ok_or(EINVAL)?
            .fetch_add(1, Relaxed);
        let quota = Self {
            device: device.clone(),
            object,
        };
        (before < OBJECTS).then_some(quota).ok_or(ENOMEM)
    }
}

impl Drop for ObjectQuota {
    fn drop(&mut self) {
        if let Some(count) = self.device.object_counts.0.get(self.object as usize) {
            count.fetch_sub(1, Relaxed);
        }
    }
}
