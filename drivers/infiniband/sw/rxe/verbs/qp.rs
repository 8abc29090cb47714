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
    refusal::Refusal,
    require,
};

use super::{
    post_send::post_send,
    Rxe, //
};
use crate::{
    device::limits,
    qp::{
        QpHandle,
        QpInit, //
    },
};

impl Operations<Rxe> for QpHandle {
    fn create(init: Init<'_, Rxe>, ib_qp: IbQpRef, udata: Option<&Udata>) -> Result<Self, Refusal> {
        // The queues of a kernel consumer hold kernel pointers, which userspace must never see.
        let user = udata.is_some();
        require!(
            init.send_cq.user == user
                && init.receive_cq.user == user
                && init.srq.is_none_or(|srq| srq.user == user),
            EINVAL,
            "qp_objects",
            "the kernel and userspace cannot share a CQ or an SRQ",
        );
        let capacity = init.capacity;
        limits::check_queue(capacity.send, ["max_send_wr", "max_send_sge"])?;
        limits::check_size("max_inline_data", capacity.inline, limits::MAX_INLINE)?;
        if init.srq.is_none() {
            limits::check_queue(capacity.receive, ["max_recv_wr", "max_recv_sge"])?;
        }
        let init = QpInit {
            device_qps: &init.pd.qps,
            keys: &init.pd.keys,
            pd_id: init.pd.id,
            preferences: &init.pd.preferences,
            qp_type: init.kind,
            capacity,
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

    fn modify(&self, change: &Change<'_>) -> Result<(), Refusal> {
        self.modify_attributes(change)
    }

    fn query(&self) -> Attributes {
        self.query_attributes()
    }

    fn fill_res_entry(&self, details: &mut DriverAttrs) -> Result {
        self.fill_details(details)
    }

    fn ring_doorbell(&self) -> Result<(), Refusal> {
        self.handle_doorbell()
    }

    fn post_send(&self, request: SendRequest<'_, Rxe>) -> Result<(), Refusal> {
        post_send(self.kernel_sq()?, request)
    }

    fn sends_posted(&self) {
        self.schedule_sends();
    }

    fn post_receive(&self, sg_list: SgList<'_>) -> Result<(), Refusal> {
        self.queue_receive(sg_list)
    }

    fn attach_mcast(&self, group: Ipv6Addr, netdev: &NetDevice) -> Result<(), Refusal> {
        self.attach_mcast(group, netdev)
    }

    fn detach_mcast(&self, group: Ipv6Addr) -> Result<(), Refusal> {
        self.detach_mcast(group)
    }
}
