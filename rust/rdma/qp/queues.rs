// SPDX-License-Identifier: GPL-2.0

//! The work queues of a kernel consumer's QP, and the CQ on which each completes.

use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma_sys as sys;

use crate::rdma::{
    wr::{
        self,
        FinishedWr, //
        WrTracker,
    },
    Driver, //
};

/// Has no queue if the QP belongs to userspace.
#[derive(Default)]
pub(super) struct Queues {
    pub(super) send: Option<Arc<WrTracker>>,
    /// Is `None` too if the QP has an SRQ.
    pub(super) receive: Option<Arc<WrTracker>>,
    srq: Option<Arc<WrTracker>>,
    /// The addresses of the `ib_cq`s, which outlive the QP. They are only compared.
    send_cq: usize,
    receive_cq: usize,
}

impl Queues {
    /// Creates those of a kernel consumer's QP. `srq` is the queue of `init.srq`. May sleep.
    pub(super) fn new<D: Driver>(
        init: &sys::ib_qp_init_attr,
        srq: Option<Arc<WrTracker>>,
    ) -> Result<Self> {
        Ok(Self {
            send: Some(wr::new_queue::<D>(true)?),
            receive: init
                .srq
                .is_null()
                .then(|| wr::new_queue::<D>(true))
                .transpose()?,
            srq,
            send_cq: init.send_cq.addr(),
            receive_cq: init.recv_cq.addr(),
        })
    }

    /// Returns the queues that are reset and destroyed with the QP.
    pub(super) fn own(&self) -> impl Iterator<Item = &Arc<WrTracker>> {
        Iterator::chain(self.send.iter(), &self.receive)
    }

    /// Returns the `wr_id` of `wr`, if that is an outstanding request that completes on `cq`.
    #[inline]
    pub(super) fn take_wr_id(&self, cq: *mut sys::ib_cq, wr: FinishedWr) -> Option<u64> {
        let (queue, its_cq) = match &self.send {
            Some(send) if send.owns(&wr) => (send, self.send_cq),
            _ => (
                self.receive.as_ref().or(self.srq.as_ref())?,
                self.receive_cq,
            ),
        };
        (cq.addr() == its_cq).then(|| queue.take_wr_id(wr))?
    }
}
