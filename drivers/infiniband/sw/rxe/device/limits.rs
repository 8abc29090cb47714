// SPDX-License-Identifier: GPL-2.0

//! The limits that a device advertises, and the counting of objects that enforces them.

use kernel::{
    prelude::*,
    sync::{
        atomic::{
            Atomic,
            Relaxed, //
        },
        rcu, Arc,
    },
};
use rdma_kernel::{
    process::Process,
    rdma::{
        device::Limits,
        wr::QueueCap, //
    },
    refusal::Refusal,
    require,
};

use super::Device;
use crate::inject::{
    Candidate,
    Kind, //
};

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

/// Checks a size that is asked of the device, whose field is `name`, against its limit.
pub(crate) fn check_size(name: &'static str, value: u32, most: u32) -> Result<(), Refusal> {
    require!(
        value <= most,
        EINVAL,
        "size_limit",
        "the {name} is {value}, and the device's limit is {most}",
        name,
        value,
        most,
    );
    Ok(())
}

/// Checks the size of a send or receive queue, whose two fields have these `names`.
pub(crate) fn check_queue(capacity: QueueCap, names: [&'static str; 2]) -> Result<(), Refusal> {
    check_size(names[0], capacity.entries, LIMITS.max_qp_wr)?;
    check_size(names[1], capacity.sges, LIMITS.max_sge)
}

/// In the order of the bits of `enum rxedv_fault_objects`.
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
    /// Fails with `ENOMEM` if the device has as many such objects as it advertises, or if that
    /// fault is injected. `user` says whether the object is for the calling process.
    pub(crate) fn take(device: &Arc<Device>, object: Object, user: bool) -> Result<Self, Refusal> {
        // The kernel's AHs are rdma_cm's, one for each message. Nobody could foresee the Nth.
        if !device.globals.rules.is_empty() && (user || !matches!(object, Object::Ah)) {
            meet_injected_faults(device, object, user)?;
        }
        let count = device.object_counts.0.get(object as usize);
        let before = count.ok_or_else(Refusal::bug)?.fetch_add(1, Relaxed);
        let quota = Self {
            device: device.clone(),
            object,
        };
        require!(
            before < OBJECTS,
            ENOMEM,
            "object_limit",
            "the device already has its limit of {most} such objects",
            most = OBJECTS,
        );
        Ok(quota)
    }
}

/// Process context.
#[cold]
fn meet_injected_faults(device: &Device, object: Object, user: bool) -> Result<(), Refusal> {
    device.check_working()?;
    let owner = user.then(Process::current).flatten();
    let candidate = Candidate {
        device: device.id,
        owner: owner.as_ref(),
        qp: None,
    };
    let (rcu, bit, mut struck) = (rcu::read_lock(), 1u32.wrapping_shl(object as u32), false);
    for rule in device.globals.rules.active(&rcu) {
        if rule.kind == Kind::NoMemory && rule.selects(bit) && rule.covers(candidate) {
            struck |= rule.strikes(&mut rule.new_stream());
        }
    }
    require!(!struck, ENOMEM, "injected", "the fault was injected");
    Ok(())
}

impl Drop for ObjectQuota {
    fn drop(&mut self) {
        if let Some(count) = self.device.object_counts.0.get(self.object as usize) {
            count.fetch_sub(1, Relaxed);
        }
    }
}
