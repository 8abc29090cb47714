// SPDX-License-Identifier: GPL-2.0

//! Completion queues.

use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma_kernel::{
    rdma::{
        cq::{
            Entry,
            Events,
            Init,
            Operations, //
        },
        udata::Udata,
    },
    refusal::Refusal,
    require,
};

use super::{
    device::RxeDevice,
    Rxe, //
};
use crate::{
    device::limits::{
        self,
        Object,
        ObjectQuota,
        LIMITS, //
    },
    queue::cq::Cq,
};

/// Dropping it destroys the CQ.
pub(crate) struct CqHandle {
    pub(super) cq: Arc<Cq>,
    /// Whether it belongs to userspace, and not to a kernel consumer.
    pub(super) user: bool,
    _quota: ObjectQuota,
}

fn check_size(entries: u32) -> Result<(), Refusal> {
    require!(entries != 0, EINVAL, "size_limit", "the cqe is 0");
    limits::check_size("cqe", entries, LIMITS.max_cqe)
}

impl Operations<Rxe> for CqHandle {
    fn create(
        rxe: &RxeDevice,
        init: Init,
        events: Events,
        udata: Option<&Udata>,
    ) -> Result<(Self, u32), Refusal> {
        check_size(init.entries)?;
        let user = udata.is_some();
        let _quota = ObjectQuota::take(&rxe.device, Object::Cq, user)?;
        let (cq, capacity) = Cq::new(rxe.device.globals.clone(), init, events, udata)?;
        Ok((Self { cq, user, _quota }, capacity))
    }

    fn resize(&self, entries: u32, udata: &Udata) -> Result<u32, Refusal> {
        check_size(entries)?;
        self.cq.resize(entries, udata)
    }

    fn moderate(&self, count: u16, microseconds: u16) {
        self.cq.moderate(count, microseconds);
    }

    fn poll(&self, take: impl FnMut(Entry) -> bool) {
        self.cq.poll(take);
    }

    fn arm(&self, solicited_only: bool) -> bool {
        self.cq.arm(solicited_only)
    }
}

impl Drop for CqHandle {
    fn drop(&mut self) {
        self.cq.close();
    }
}
