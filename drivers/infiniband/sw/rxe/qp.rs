// SPDX-License-Identifier: GPL-2.0

//! Queue pairs: what they consist of, and their creation and destruction.

mod alarm;
mod backlog;
mod cause;
mod describe;
mod doorbell;
mod held;
mod inbox;
mod modify;
mod ops;
mod order;
mod orphans;
mod requester;
mod responder;
mod run;
mod sweep;

use core::net::Ipv6Addr;

use kernel::{
    new_mutex,
    prelude::*,
    sync::{
        atomic::{
            Acquire,
            Atomic,
            Full,
            Relaxed, //
        },
        Arc,
        Mutex, //
    },
    time::hrtimer::HrTimer,
    workqueue::{
        new_work,
        Work, //
    },
};
use rdma_kernel::{
    net::{
        NetDevice,
        Socket, //
    },
    rdma::{
        details::Details,
        qp::{
            Attributes,
            Change,
            Events,
            Init,
            Operations,
            QpType,
            State, //
        },
        udata::Udata,
        wr::{
            SendRequest, //
            SgList,
        },
    },
    sync::Table,
};
use roce::{
    access::PdId,
    qp::{
        Qpn,
        Transport, //
    },
    wire::Half,
};

use self::{
    cause::FirstCause,
    order::{
        Precedence,
        SharedAck, //
    },
    requester::Sending,
    responder::Responding,
    run::{
        Runner,
        Station, //
    },
};
pub(crate) use self::{
    run::Context,
    sweep::{
        Sweep,
        SWEEP, //
    },
};
use crate::{
    abi,
    ah,
    counter_set,
    cq::Cq,
    device::Device,
    fifo,
    limits::{
        Object,
        Ticket, //
    },
    memory::Faults,
    placement::Placement,
    receives::{
        Receives,
        Store, //
    },
    ring::Ring,
    sends::{
        Posted,
        Sends, //
    },
    trace,
    Rxe, //
};

/// The numbers of ordinary QPs. Those below are kept for management.
const FIRST_QPN: u32 = 16;
const LAST_QPN: u32 = Qpn::MULTICAST.get() - 1;

/// What outlives a QP for as long as anything refers to it. Any context may drop it.
#[pin_data]
pub(crate) struct Qp {
    pub(crate) device: Arc<Device>,
    pub(crate) number: Qpn,
    /// Unlike the number, this is never reused.
    pub(crate) serial: u64,
    pub(crate) pd_id: PdId,
    pub(crate) transport: Transport,
    pub(crate) signal_all: bool,
    pub(crate) events: Events,
    pub(crate) placement: Placement,
    /// The number of the set that it counts in.
    pub(crate) counter_set: Atomic<u32>,
    user: bool,
    /// A [`State`]. It changes only while one of the turns is held.
    state: Atomic<u32>,
    cause: FirstCause,
    /// Whether a congestion notification waits for the responder.
    congested: Atomic<bool>,
    ack: SharedAck,
    precedence: Precedence,
    /// Whether a request has arrived since the last doorbell.
    heard: Atomic<bool>,
    /// Whether it is marked for the [`Sweep`].
    swept: Atomic<bool>,
    /// How many halves are in the run in which they stop the QP.
    stopping: Atomic<u32>,
    send_cq: Arc<Cq>,
    receive_cq: Arc<Cq>,
    receives: Arc<Receives>,
    #[pin]
    pub(crate) faults: Faults,
    #[pin]
    requester: Station<Sending>,
    #[pin]
    responder: Station<Responding>,
    #[pin]
    hold_timer: HrTimer<Self>,
    #[pin]
    requester_work: Work<Self, { run::REQUESTER }>,
    #[pin]
    responder_work: Work<Self, { run::RESPONDER }>,
    #[pin]
    pager_work: Work<Self, { run::PAGER }>,
    #[pin]
    rnr_work: Work<Self, { run::RNR_RETRY }>,
    #[pin]
    catch_up_work: Work<Self, { run::CATCH_UP }>,
}

impl Qp {
    #[inline]
    fn state(&self) -> State {
        State::parse(self.state.load(Acquire)).unwrap_or(State::Error)
    }

    /// Stops the QP, or only its sends, and returns whether it was running.
    fn stop(this: &Arc<Self>, new: State) -> bool {
        let stops = |old| match old {
            State::Reset | State::Error => false,
            State::Rts | State::SendDrain => true,
            _ => new == State::Error,
        };
        let mut old = this.state();
        while stops(old) {
            if this.state.cmpxchg(old as u32, new as u32, Full).is_ok() {
                trace::state(this, old, new);
                Self::schedule(this, Half::Requester);
                Self::schedule(this, Half::Responder);
                return true;
            }
            old = this.state();
        }
        false
    }
}

/// Keeps a QP's number, and with it the QP's place on the packet path.
struct Number {
    qpn: Qpn,
    ticket: Ticket,
}

impl Number {
    /// Numbers are given out in a circle, so that late packets rarely meet a new QP.
    fn reserve(ticket: Ticket, kind: QpType) -> Result<Self> {
        let (device, shared) = (&ticket.device, &ticket.device.shared);
        let number = match kind {
            QpType::Gsi => device.gsi.reserve(Qpn::GSI.get()..=Qpn::GSI.get())?,
            _ => {
                let next = shared.next_qpn.load(Relaxed).max(FIRST_QPN);
                let number = shared
                    .qps
                    .reserve(next..=LAST_QPN)
                    .or_else(|_| shared.qps.reserve(FIRST_QPN..=LAST_QPN))?;
                shared.next_qpn.store(number.wrapping_add(1), Relaxed);
                number
            }
        };
        Ok(Self {
            qpn: Qpn::new(number),
            ticket,
        })
    }

    fn table(&self) -> &Table<Arc<Qp>> {
        match self.qpn {
            Qpn::GSI => &self.ticket.device.gsi,
            _ => &self.ticket.device.shared.qps,
        }
    }
}

impl Drop for Number {
    fn drop(&mut self) {
        self.table().remove(self.qpn.get());
    }
}

/// What ib_core holds of a QP.
pub(crate) struct Handle {
    pub(crate) qp: Arc<Qp>,
    number: Number,
    /// Its holder may wait for the turns. The state and the PSNs in it are not kept up to date.
    attributes: Pin<KBox<Mutex<Attributes>>>,
    posted: Option<Arc<Posted>>,
}

impl Operations<Rxe> for Handle {
    fn create(init: Init<'_, Rxe>, events: Events, udata: Option<&Udata>) -> Result<Self> {
        let (device, user, mut capacity) = (init.pd.device(), udata.is_some(), init.capacity);
        // A kernel queue holds pointers, and must never meet a process's.
        if init.send_cq.user != user
            || init.receive_cq.user != user
            || init.srq.is_some_and(|srq| srq.user != user)
        {
            return Err(EINVAL);
        }
        let number = Number::reserve(Ticket::take(device, Object::Qp)?, init.kind)?;
        let mut placement = init.pd.preferences.lock().plan(init.srq.is_none())?;
        let sends = Sends::new(&mut capacity, placement.sends.node, udata)?;
        placement.sends.confirm(sends.ring().and_then(Ring::node))?;
        let mut response = abi::CreateQp {
            receives: Default::default(),
            sends: sends.ring().map(Ring::mapping).unwrap_or_default(),
        };
        let receives = match init.srq {
            Some(srq) => srq.receives.clone(),
            None => {
                let store = Store::new(capacity.receive, placement.receives.node, udata)?;
                placement
                    .receives
                    .confirm(store.ring().and_then(Ring::node))?;
                response.receives = store.mapping();
                Receives::new(store, init.pd.pd_id, capacity.receive.sges, None)?
            }
        };
        capacity.receive = if receives.is_shared() {
            Default::default()
        } else {
            receives.query().0
        };
        udata.map(|udata| udata.respond(&response)).transpose()?;

        let (receive, signal_all, qpn) = (receives.new_receive()?, init.signal_all, number.qpn);
        let attributes = Attributes {
            capacity,
            signal_all,
            ..Default::default()
        };
        let transport = match init.kind {
            QpType::Rc => Transport::Rc,
            QpType::Uc => Transport::Uc,
            QpType::Ud | QpType::Gsi => Transport::Ud,
        };
        let qp = pin_init!(Qp {
            device: device.clone(),
            number: qpn,
            serial: device.serial.fetch_add(1, Relaxed),
            pd_id: init.pd.pd_id,
            transport,
            signal_all,
            events,
            placement,
            counter_set: Atomic::new(counter_set::UNBOUND),
            user,
            state: Atomic::new(State::Reset as u32),
            cause: FirstCause::new(),
            congested: Atomic::new(false),
            ack: SharedAck::new(),
            precedence: Precedence::new(),
            heard: Atomic::new(false),
            swept: Atomic::new(false),
            stopping: Atomic::new(0),
            send_cq: init.send_cq.cq.clone(),
            receive_cq: init.receive_cq.cq.clone(),
            receives,
            faults <- Faults::new(),
            requester <- Station::new(),
            responder <- Station::new(),
            hold_timer <- HrTimer::new(),
            requester_work <- new_work!("Qp::sender_work"),
            responder_work <- new_work!("Qp::responder_work"),
            pager_work <- new_work!("Qp::pager_work"),
            rnr_work <- new_work!("Qp::rnr_work"),
            catch_up_work <- new_work!("Qp::catch_up_work"),
        });
        let handle = Self {
            attributes: KBox::pin_init(new_mutex!(attributes), GFP_KERNEL_ACCOUNT)?,
            qp: Arc::pin_init(qp, GFP_KERNEL_ACCOUNT)?,
            number,
            posted: sends.posted(),
        };

        let qp = &handle.qp;
        let socket = Socket::new(qp.transport == Transport::Ud)?;
        let socket = Arc::new(socket, GFP_KERNEL_ACCOUNT)?;
        let settings = modify::settings(qp, &attributes);
        let slots = fifo::array(sends.slots(), || Ok(Default::default()))?;
        qp.requester.open(Runner::new(
            qp,
            roce::Requester::new(settings, slots),
            sends,
            socket.clone(),
        )?);
        qp.responder.open(Runner::new(
            qp,
            roce::Responder::new(settings, KVec::new()),
            receive,
            socket,
        )?);
        handle.number.table().publish(qpn.get(), qp.clone())?;
        Ok(handle)
    }

    fn number(&self) -> u32 {
        self.qp.number.get()
    }

    fn modify(&self, change: &Change<'_>) -> Result {
        modify::modify(&self.qp, &mut self.attributes.lock(), change)
    }

    fn query(&self) -> Attributes {
        modify::query(&self.qp, &self.attributes.lock())
    }

    fn describe(&self, details: &mut Details) -> Result {
        let _attributes = self.attributes.lock();
        describe::describe(&self.qp, details)
    }

    fn ring_doorbell(&self) -> Result {
        if !self.qp.takes_sends() {
            let _attributes = self.attributes.lock();
            if !self.qp.takes_sends() {
                // What is refused must not be sent later.
                Qp::pause(&self.qp, |requester, _| requester.queue.clear());
                return Err(EINVAL);
            }
        }
        Qp::ring_doorbell(&self.qp);
        Ok(())
    }

    fn post_send(&self, request: SendRequest<'_, Rxe>) -> Result {
        self.posted
            .as_ref()
            .filter(|_| self.qp.takes_sends())
            .ok_or(EINVAL)?
            .post(request)
    }

    /// Sending here could run a completion handler within the post, and needs interrupts on.
    fn sends_posted(&self) {
        Qp::schedule(&self.qp, Half::Requester);
    }

    fn post_receive(&self, sg_list: SgList<'_>) -> Result {
        if self.qp.receives.is_shared() || self.qp.state() == State::Reset {
            return Err(EINVAL);
        }
        self.qp.receives.post(sg_list)?;
        if self.qp.state() == State::Error {
            Qp::schedule(&self.qp, Half::Responder);
        }
        Ok(())
    }

    fn attach(&self, group: Ipv6Addr, netdev: &NetDevice) -> Result {
        self.qp
            .device
            .groups
            .attach(ah::canonical(group), &self.qp, netdev)
    }

    fn detach(&self, group: Ipv6Addr) -> Result {
        self.qp
            .device
            .groups
            .detach(ah::canonical(group), self.qp.number)
    }
}

impl Qp {
    #[inline]
    fn takes_sends(&self) -> bool {
        !matches!(self.state(), State::Reset | State::Init | State::Rtr)
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        let qp = &self.qp;
        if qp.transport == Transport::Ud {
            qp.device.groups.detach_all(qp.number);
        }
        qp.requester.close();
        qp.responder.close();
        qp.faults.cancel();
        if !qp.receives.is_shared() {
            qp.receives.close();
        }
    }
}
