// SPDX-License-Identifier: GPL-2.0

//! A QP as its owner holds it: creating it, posting to it and destroying it.
//!
//! Posts of kernel consumers come in any context. All else may sleep.

use core::net::Ipv6Addr;

use kernel::{
    new_mutex,
    prelude::*,
    sync::{
        atomic::Atomic,
        Arc,
        Mutex, //
    },
    time::hrtimer::HrTimer,
    workqueue::new_work,
};
use rdma_kernel::{
    compat::new_spinlock_irq,
    net::{
        NetDevice,
        TxQueueLimit, //
    },
    process::Process,
    rdma::{
        qp::{
            Attributes,
            IbQpRef,
            QpCap,
            QpType,
            State, //
        },
        udata::Udata,
        wr::SgList,
    },
    refusal::Refusal,
    require,
};
use roce::{
    access::PdId,
    qp::Transport,
    wire::Half, //
};

use super::{
    error::FirstCause,
    inject::Faults,
    modify,
    requester::SendState,
    shared_state::SharedState,
    table::QpnOwner,
    task::{
        Task,
        TaskState, //
    },
    DeviceQps, Qp,
};
use crate::{
    abi,
    array,
    device::QpCounters,
    mem::{
        KeyTable,
        QpMemory, //
    },
    net::path::canonical_gid,
    queue::{
        cq::Cq,
        ring::Ring,
        rq::{
            RecvQueue,
            RqStorage, //
        },
        sq::{
            KernelSq,
            SendQueue,
            SqParams, //
        }, //
    },
    sched::affinity::{
        Placement,
        Preferences, //
    }, //
};

/// What a QP is created from.
pub(crate) struct QpInit<'a> {
    pub(crate) device_qps: &'a Arc<DeviceQps>,
    pub(crate) keys: &'a Arc<KeyTable>,
    pub(crate) pd_id: PdId,
    pub(crate) preferences: &'a Mutex<Preferences>,
    pub(crate) qp_type: QpType,
    pub(crate) capacity: QpCap,
    pub(crate) signal_all: bool,
    pub(crate) send_cq: &'a Arc<Cq>,
    pub(crate) receive_cq: &'a Arc<Cq>,
    pub(crate) srq: Option<&'a Arc<RecvQueue>>,
}

impl QpInit<'_> {
    fn transport(&self) -> Transport {
        match self.qp_type {
            QpType::Rc => Transport::Rc,
            QpType::Uc => Transport::Uc,
            QpType::Ud | QpType::Gsi => Transport::Ud,
        }
    }

    /// Creates the QP's queues, and tells the provider how to map them. Updates the capacity and
    /// `placement` to what they have got.
    fn create_queues(
        &mut self,
        placement: &mut Placement,
        udata: Option<&Udata>,
    ) -> Result<(SendQueue, Arc<RecvQueue>), Refusal> {
        let params = SqParams {
            transport: self.transport(),
            pd_id: self.pd_id,
            signal_all: self.signal_all,
        };
        let capacity = &mut self.capacity;
        let sq = SendQueue::new(params, capacity, placement.sends.node, udata)?;
        placement.sends.confirm(sq.ring().and_then(Ring::node))?;
        let mut response = abi::CreateQp {
            receives: Default::default(),
            sends: sq.ring().map(Ring::mmap_info).unwrap_or_default(),
        };
        let rq = match self.srq {
            Some(srq) => {
                capacity.receive = Default::default();
                srq.clone()
            }
            None => {
                let store = RqStorage::new(capacity.receive, placement.receives.node, udata)?;
                let node = store.ring().and_then(Ring::node);
                placement.receives.confirm(node)?;
                response.receives = store.mmap_info();
                let rq = RecvQueue::new(store, self.pd_id, capacity.receive.sges, None)?;
                capacity.receive = rq.query().0;
                rq
            }
        };
        udata.map(|udata| udata.respond(&response)).transpose()?;
        Ok((sq, rq))
    }
}

/// Dropping it destroys the QP.
pub(crate) struct QpHandle {
    pub(crate) qp: Arc<Qp>,
    number: QpnOwner,
    /// The attributes as they were last set: the state and the PSNs in them are not kept up to
    /// date. Whoever waits for the run locks of both tasks takes this mutex first.
    pub(super) attributes: Pin<KBox<Mutex<Attributes>>>,
    /// Where a kernel consumer posts its sends.
    kernel_sq: Option<Arc<KernelSq>>,
}

impl QpHandle {
    /// Creates a QP in the reset state. It belongs to userspace if there is `udata`.
    pub(crate) fn new(
        mut init: QpInit<'_>,
        ib_qp: IbQpRef,
        udata: Option<&Udata>,
    ) -> Result<Self, Refusal> {
        let device = &init.device_qps.device;
        let (gsi, user) = (matches!(init.qp_type, QpType::Gsi), udata.is_some());
        let number = QpnOwner::reserve(init.device_qps, gsi, user)?;
        let owner = user
            .then(|| Process::current().ok_or_else(Refusal::bug))
            .transpose()?;
        let owning_user = owner.as_ref().map(|owner| owner.user);
        let mut placement = init.preferences.lock().plan(init.srq.is_none())?;
        let (sq, rq) = init.create_queues(&mut placement, udata)?;
        let (recv_wqe, qpn, serial) = (rq.new_wqe()?, number.qpn, device.new_serial());
        let attributes = Attributes {
            capacity: init.capacity,
            signal_all: init.signal_all,
            ..Default::default()
        };
        let qp = pin_init!(Qp {
            device: device.clone(),
            table: init.device_qps.table.clone(),
            number: qpn,
            transport: init.transport(),
            user,
            owner,
            peer <- new_spinlock_irq!(None),
            faults <- Faults::new(),
            ib_qp,
            placement,
            counters: QpCounters::new(device.clone(), qpn),
            state: Atomic::new(State::Reset as u32),
            cause: FirstCause::new(),
            shared: SharedState::new(),
            in_sweep: Atomic::new(false),
            send_cq: init.send_cq.clone(),
            receive_cq: init.receive_cq.clone(),
            rq,
            memory <- QpMemory::new(init.keys.clone(), init.pd_id, serial, owning_user),
            requester <- Task::new(),
            responder <- Task::new(),
            doorbell_timer <- HrTimer::new(),
            requester_work <- new_work!("Qp::requester_work"),
            responder_work <- new_work!("Qp::responder_work"),
            odp_work <- new_work!("Qp::odp_work"),
            rnr_work <- new_work!("Qp::rnr_work"),
            catch_up_work <- new_work!("Qp::catch_up_work"),
        });
        // From here on an error drops the handle, which undoes whatever has been done.
        let handle = Self {
            attributes: KBox::pin_init(new_mutex!(attributes), GFP_KERNEL_ACCOUNT)?,
            qp: Arc::pin_init(qp, GFP_KERNEL_ACCOUNT)?,
            number,
            kernel_sq: sq.kernel_sq(),
        };

        let qp = &handle.qp;
        let tx_limit = TxQueueLimit::new(qp.transport == Transport::Ud)?;
        let tx_limit = Arc::new(tx_limit, GFP_KERNEL_ACCOUNT)?;
        let settings = modify::protocol_attributes(qp, &attributes);
        let slots = array::new(sq.max_outstanding(), || sq.new_wqe().map(roce::Slot::new))?;
        let requester = roce::Requester::new(settings, slots);
        let state = TaskState::new(qp, requester, SendState::new(sq), tx_limit.clone())?;
        qp.requester.open(state);
        let responder = roce::Responder::new(settings, KVec::new());
        let state = TaskState::new(qp, responder, recv_wqe, tx_limit)?;
        qp.responder.open(state);
        handle.number.publish(qp.clone())?;
        Ok(handle)
    }

    #[inline]
    fn check_takes_sends(&self) -> Result<(), Refusal> {
        let state = self.qp.state();
        require!(
            !matches!(state, State::Reset | State::Init | State::Rtr),
            EINVAL,
            "qp_state",
            "the QP is in {state}, and takes sends only from RTS on",
            state = state.name(),
        );
        Ok(())
    }

    /// Handles the system call that userspace makes after it has written to the send ring.
    #[inline]
    pub(crate) fn handle_doorbell(&self) -> Result<(), Refusal> {
        if self.check_takes_sends().is_err() {
            let _attributes = self.attributes.lock();
            self.check_takes_sends().inspect_err(|_| {
                // The refused WQEs are in the ring already, and must not be sent later.
                Qp::with_tasks_locked(&self.qp, |requester, _| requester.queue.sq.clear());
            })?;
        }
        Qp::ring_doorbell(&self.qp);
        Ok(())
    }

    /// Returns the queue for a kernel consumer's sends, if the QP's state allows posting them.
    #[inline]
    pub(crate) fn kernel_sq(&self) -> Result<&KernelSq, Refusal> {
        self.check_takes_sends()?;
        self.kernel_sq.as_deref().ok_or_else(Refusal::bug)
    }

    /// Has an engine send what a kernel consumer has posted. The post itself cannot: it may come
    /// with interrupts off, and ib_core forbids calling a completion handler within a verb.
    #[inline]
    pub(crate) fn schedule_sends(&self) {
        Qp::schedule(&self.qp, Half::Requester);
    }

    /// Posts a kernel consumer's receive.
    #[inline]
    pub(crate) fn queue_receive(&self, sg_list: SgList<'_>) -> Result<(), Refusal> {
        let qp = &self.qp;
        require!(
            !qp.rq.is_srq() && qp.state() != State::Reset,
            EINVAL,
            "qp_state",
            "the QP takes receives only from INIT on, and only without an SRQ",
        );
        qp.rq.post(sg_list)?;
        if qp.state() == State::Error {
            // It has to be flushed.
            Qp::schedule(qp, Half::Responder);
        }
        Ok(())
    }

    pub(crate) fn attach_mcast(&self, group: Ipv6Addr, netdev: &NetDevice) -> Result<(), Refusal> {
        let groups = &self.number.device_qps.groups;
        groups.attach(canonical_gid(group), &self.qp, netdev)
    }

    pub(crate) fn detach_mcast(&self, group: Ipv6Addr) -> Result<(), Refusal> {
        let groups = &self.number.device_qps.groups;
        groups.detach(canonical_gid(group), self.qp.number)
    }
}

impl Drop for QpHandle {
    /// Takes out of the [`Qp`] all that refers back to it, or that cannot be freed in a softirq.
    fn drop(&mut self) {
        let qp = &self.qp;
        if qp.transport == Transport::Ud {
            self.number.device_qps.groups.detach_all(qp.number);
        }
        qp.responder.close();
        if qp.faults.is_active() {
            Qp::release_all(qp);
        }
        qp.requester.close();
        qp.memory.faults.cancel();
        if !qp.rq.is_srq() {
            qp.rq.close();
        }
    }
}
