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
use rdma_kernel::rdma::{
    srq::{
        Capacity,
        Events,
        Operations, //
    },
    udata::Udata,
    wr::SgList,
};

use crate::{
    abi,
    limits::{
        Object,
        Ticket, //
    },
    pd::Pd,
    receives::{
        Receives,
        Store, //
    },
    Rxe, //
};

pub(crate) struct Srq {
    pub(crate) receives: Arc<Receives>,
    pub(crate) user: bool,
    _ticket: Ticket,
}

fn new_store(entries: u32, sges: u32, udata: Option<&Udata>) -> Result<Store> {
    match entries {
        0 => Err(EINVAL),
        _ => Store::new(Capacity { entries, sges }, None, udata),
    }
}

impl Operations<Rxe> for Srq {
    fn create(pd: &Pd, capacity: Capacity, events: Events, udata: Option<&Udata>) -> Result<Self> {
        let _ticket = Ticket::take(pd.device(), Object::Srq)?;
        let sges = capacity.sges.max(1);
        let store = new_store(capacity.entries, sges, udata)?;
        if let Some(udata) = udata {
            udata.respond(&abi::CreateSrq {
                receives: store.mapping(),
                number: 0,
                reserved: 0,
            })?;
        }
        let receives = Receives::new(store, pd.pd_id, sges, Some(events))?;
        Ok(Self {
            receives,
            user: udata.is_some(),
            _ticket,
        })
    }

    fn modify(&self, entries: Option<u32>, limit: Option<u32>, udata: Option<&Udata>) -> Result {
        let store = entries
            .map(|entries| new_store(entries, self.receives.sges, udata))
            .transpose()?;
        // This command has no response, so its request says where the new mapping is to go.
        if let (Some(store), Some(udata)) = (&store, udata) {
            let place = UserPtr::from_addr(udata.request::<u64>()?.try_into()?);
            UserSlice::new(place, size_of::<abi::Mapping>())
                .writer()
                .write_slice(store.mapping().as_bytes())?;
        }
        self.receives.modify(store, limit)
    }

    fn query(&self) -> (Capacity, u32) {
        self.receives.query()
    }

    fn post(&self, sg_list: SgList<'_>) -> Result {
        self.receives.post(sg_list)
    }
}

impl Drop for Srq {
    fn drop(&mut self) {
        self.receives.close();
    }
}
