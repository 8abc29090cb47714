// SPDX-License-Identifier: GPL-2.0

//! Queue pairs.

use core::net::Ipv6Addr;

use kernel::prelude::*;
use rdma_kernel::{
    net::NetDevice,
    rdma::{
        driver_attrs::DriverAttrs,
        qp::{
            Attributes,
            Change,
            IbQpRef,
            Init,
            Operations, //
        },
        udata::Udata,
        wr::{
            SendRequest,
            SgList, //
        },
    },
};

use super::{
    post_send::post_send,
    Rxe, //
};
use crate::qp::{
    QpHandle,
    QpInit, //
};

impl Operations<Rxe> for QpHandle {
    fn create(init: Init<'_, Rxe>, ib_qp: IbQpRef, udata: Option<&Udata>) -> Result<Self> {
        // The queues of a kernel consumer hold kernel pointers, which userspace must never see.
        let user = udata.is_some();
        if init.send_cq.user != user
            || init.receive_cq.user != user
            || init.srq.is_some_and(|srq| srq.user != user)
        {
            return Err(EINVAL);
        }
        let init = QpInit {
            device_qps: &init.pd.qps,
            keys: &init.pd.keys,
            pd_id: init.pd.id,
            preferences: &init.pd.preferences,
            qp_type: init.kind,
            capacity: init.capacity,
            signal_all: init.signal_all,
            send_cq: &init.send_cq.cq,
            receive_cq: &init.receive_cq.cq,
            srq: init.srq.map(|srq| &srq.rq),
        };
        Self::new(init, ib_qp, udata)
    }

    fn number(&self) -> u32 {
        self.qp.number.get()
    }

    fn modify(&self, change: &Change<'_>) -> Result {
        self.modify_attributes(change)
    }

    fn query(&self) -> Attributes {
        self.query_attributes()
    }

    fn fill_res_entry(&self, details: &mut DriverAttrs) -> Result {
        self.fill_details(details)
    }

    fn ring_doorbell(&self) -> Result {
        self.handle_doorbell()
    }

    fn post_send(&self, request: SendRequest<'_, Rxe>) -> Result {
        post_send(self.kernel_sq()?, request)
    }

    fn sends_posted(&self) {
        self.schedule_sends();
    }

    fn post_receive(&self, sg_list: SgList<'_>) -> Result {
        self.queue_receive(sg_list)
    }

    fn attach_mcast(&self, group: Ipv6Addr, netdev: &NetDevice) -> Result {
        self.attach_mcast(group, netdev)
    }

    fn detach_mcast(&self, group: Ipv6Addr) -> Result {
        self.detach_mcast(group)
    }
}
