// SPDX-License-Identifier: GPL-2.0

//! Queue pairs: finding the QP for a packet, and running its protocol state machines.
//!
//! A QP has two *halves*, the requester and the responder. Each is a state machine of [`roce`] that
//! a [`Task`] runs. One execution of a task is a *run*.

mod backlog;
mod demux;
mod describe;
mod doorbell;
mod error;
mod explain;
mod handle;
mod inject;
mod mcast;
mod modify;
mod ooo_queue;
mod peer;
mod requester;
mod responder;
mod rx;
mod rx_queue;
mod shared_state;
mod sweep;
mod table;
mod task;
mod task_context;
mod timer;
mod unregister;
mod work;

use kernel::{
    prelude::*,
    sync::{
        atomic::{
            Acquire,
            Atomic, //
        },
        Arc,
    },
    time::hrtimer::HrTimer,
    workqueue::Work,
};
use rdma_kernel::{
    compat::SpinLockIrq,
    process::Process,
    rdma::qp::{
        IbQpRef,
        State, //
    },
};
use roce::{
    counter::Counter,
    qp::{
        Qpn,
        Transport, //
    },
};

use self::{
    error::FirstCause,
    inject::Faults,
    peer::Peer,
    requester::Requesting,
    responder::Responding,
    shared_state::SharedState,
    task::Task, //
};
pub(crate) use self::{
    handle::{
        QpHandle,
        QpInit, //
    },
    table::{
        DeviceQps,
        QpTable, //
    },
};
use crate::{
    device::{
        Device,
        QpCounters, //
    },
    mem::QpMemory,
    queue::{
        cq::Cq,
        rq::RecvQueue, //
    },
    sched::affinity::Placement,
};

/// The state of a QP. Packets, timers and work items can keep it alive after the QP has been
/// destroyed, so it may be dropped in any context.
#[pin_data]
pub(crate) struct Qp {
    device: Arc<Device>,
    table: Arc<QpTable>,
    pub(crate) number: Qpn,
    transport: Transport,
    /// Whether it belongs to userspace, and not to a kernel consumer.
    user: bool,
    /// The process that has created it, if it does.
    pub(crate) owner: Option<Process>,
    /// Each task has the whole path. This is for those who hold no run lock.
    #[pin]
    peer: SpinLockIrq<Option<Peer>>,
    #[pin]
    faults: Faults,
    /// Raises its asynchronous events.
    ib_qp: IbQpRef,
    pub(crate) placement: Placement,
    pub(crate) counters: QpCounters,
    /// A [`State`]. It changes only while the run lock of one of the tasks is held, except
    /// in [`unregister`].
    state: Atomic<u32>,
    /// Why it is in an error state.
    cause: FirstCause,
    /// What the two halves tell each other.
    shared: SharedState,
    /// Whether it is marked for the [`sweep`].
    in_sweep: Atomic<bool>,
    send_cq: Arc<Cq>,
    receive_cq: Arc<Cq>,
    /// Its own receive queue, or its SRQ. The send queue is in the requester's task.
    rq: Arc<RecvQueue>,
    #[pin]
    memory: QpMemory,
    #[pin]
    requester: Task<Requesting>,
    #[pin]
    responder: Task<Responding>,
    #[pin]
    doorbell_timer: HrTimer<Self>,
    #[pin]
    requester_work: Work<Self, { work::REQUESTER }>,
    #[pin]
    responder_work: Work<Self, { work::RESPONDER }>,
    #[pin]
    odp_work: Work<Self, { work::ODP }>,
    #[pin]
    rnr_work: Work<Self, { work::RNR_RETRY }>,
    #[pin]
    catch_up_work: Work<Self, { work::CATCH_UP }>,
}

impl Qp {
    #[inline]
    fn state(&self) -> State {
        State::parse(self.state.load(Acquire)).unwrap_or(State::Error)
    }

    #[inline(always)]
    fn count(&self, counter: Counter, amount: u64) {
        self.counters.add(counter, amount);
    }
}
