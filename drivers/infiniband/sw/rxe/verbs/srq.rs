// SPDX-License-Identifier: GPL-2.0

//! Shared receive queues.

use kernel::{
    prelude::*,
    sync::Arc,
    uaccess::{
        UserPtr,
        UserSlice, //
    },
};
use rdma_kernel::{
    compat::casts,
    rdma::{
        srq::{
            Events,
            Operations, //
        },
        udata::Udata,
        wr::{
            QueueCap,
            SgList, //
        },
    },
    refusal::Refusal,
    require,
};

use super::{
    pd::Pd,
    Rxe, //
};
use crate::{
    abi,
    device::limits::{
        self,
        Object,
        ObjectQuota, //
    },
    queue::rq::{
        RecvQueue,
        RqStorage, //
    },
};

pub(crate) struct Srq {
    pub(super) rq: Arc<RecvQueue>,
    /// Whether it belongs to userspace, and not to a kernel consumer.
    pub(super) user: bool,
    _quota: ObjectQuota,
}

fn new_store(entries: u32, sges: u32, udata: Option<&Udata>) -> Result<RqStorage, Refusal> {
    require!(entries != 0, EINVAL, "size_limit", "the max_wr is 0");
    let capacity = QueueCap { entries, sges };
    limits::check_queue(capacity, ["max_wr", "max_sge"])?;
    RqStorage::new(capacity, None, udata)
}

impl Operations<Rxe> for Srq {
    fn create(
        pd: &Pd,
        capacity: QueueCap,
        events: Events,
        udata: Option<&Udata>,
    ) -> Result<Self, Refusal> {
        let _quota = pd.quota_for(Object::Srq)?;
        let sges = capacity.sges.max(1);
        let store = new_store(capacity.entries, sges, udata)?;
        if let Some(udata) = udata {
            udata.respond(&abi::CreateSrq {
                receives: store.mmap_info(),
                number: 0,
                reserved: 0,
            })?;
        }
        let rq = RecvQueue::new(store, pd.id, sges, Some(events))?;
        Ok(Self {
            rq,
            user: udata.is_some(),
            _quota,
        })
    }

    fn modify(
        &self,
        entries: Option<u32>,
        limit: Option<u32>,
        udata: Option<&Udata>,
    ) -> Result<(), Refusal> {
        let store = entries
            .map(|entries| new_store(entries, self.rq.sges, udata))
            .transpose()?;
        // This command has no response buffer. The provider passes the address at which it wants to
        // be told how to map the new ring.
        if let (Some(store), Some(udata)) = (&store, udata) {
            let place = UserPtr::from_addr(casts::u64_as_usize(udata.request()?));
            UserSlice::new(place, size_of::<abi::MmapInfo>())
                .writer()
                .write_slice(store.mmap_info().as_bytes())?;
        }
        self.rq.modify(store, limit)
    }

    fn query(&self) -> (QueueCap, u32) {
        self.rq.query()
    }

    fn post(&self, sg_list: SgList<'_>) -> Result<(), Refusal> {
        self.rq.post(sg_list)
    }
}

impl Drop for Srq {
    fn drop(&mut self) {
        self.rq.close();
    }
}
