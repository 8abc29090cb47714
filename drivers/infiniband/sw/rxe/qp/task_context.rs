// SPDX-License-Identifier: GPL-2.0

//! One run of a task, and the operations that both state machines call during it.

use kernel::sync::Arc;
use rdma_kernel::{
    rdma::{
        cq::Completion,
        qp,
        wr::FinishedWr, //
    },
    time,
};
use roce::{
    counter::Counter,
    fault::{
        Event,
        Status,
        Syndrome, //
    },
    ops::{
        OpError,
        QpOps, //
    },
    psn::Seq,
    qp::State,
    reason::Reason,
    time::{
        earliest,
        Time,
        MILLISECOND, //
    },
    wire::{
        Half,
        Outgoing, //
    },
    StateMachine,
};

use super::{
    demux::LocalDelivery,
    error::Cause,
    explain::Throttle,
    ooo_queue::OooQueue,
    rx::Origin,
    task::{
        Task,
        TaskState, //
    },
    timer::Waker,
    Qp,
};
use crate::{
    failures::What,
    mem::MemoryAccess,
    net::{
        path::Path,
        tx::{
            Transmitter,
            TxError, //
        },
        SeedCache,
    },
    queue::cq::{
        Cq,
        Outcome, //
    },
    sched::Context,
    trace,
};

/// What each packet and each WQE takes from a run's budget, on top of its payload. Without it, a
/// run of empty ones would never end.
pub(super) const BUDGET_PER_PACKET: usize = 256;
/// How soon a task runs again after a packet could not be allocated. Nothing says when memory is
/// back, and this is short next to an ACK timeout.
const RETRY_ALLOCATION: u64 = MILLISECOND;

/// What differs between the requester's task and the responder's.
pub(super) trait Role: Sized + 'static {
    const HALF: Half;
    type Machine: Send + for<'a> StateMachine<TaskContext<'a, Self>>;
    /// What only this half keeps: the requester its send queue, the responder its current WQE.
    type Queue: Send;

    /// Returns the CQ for its completions.
    fn cq(qp: &Qp) -> &Arc<Cq>;
    /// Does what this half needs after its state machine has been polled.
    fn after_poll(machine: &Self::Machine, run: &mut TaskContext<'_, Self>);
}

/// A task while it runs. The state machine calls it through the traits of [`roce::ops`].
pub(super) struct TaskContext<'a, R: Role> {
    pub(super) qp: &'a Arc<Qp>,
    pub(super) queue: &'a mut R::Queue,
    pub(super) memory: MemoryAccess<'a>,
    pub(super) origin: Option<Origin>,
    /// The bytes that this run may still move. At zero it begins nothing new, and leaves the rest
    /// to an engine.
    pub(super) budget: usize,
    /// Whether the shared ACK is to be withdrawn once this run's packets have left.
    pub(super) withdraw_ack_after_tx: bool,
    pub(super) path: Option<&'a Path>,
    pub(super) tx: Transmitter<'a, Waker, LocalDelivery<'a>>,
    pub(super) ooo_queue: &'a mut OooQueue,
    pub(super) seeds: &'a mut SeedCache,
    pub(super) throttle: &'a mut Throttle,
    /// Whether the CQ is to be notified at the end of the run.
    notify: bool,
    out_of_memory: bool,
    /// Whether this run has moved the QP to an error state.
    pub(super) failing: bool,
}

impl<R: Role> TaskContext<'_, R> {
    /// Runs `task` once, and returns what is left of `budget`.
    ///
    /// A run gives the state machine the packets that have come, lets it do what is due, notifies
    /// the CQ, sends what it has gathered, and sets the timer.
    #[inline(never)]
    pub(super) fn run(
        qp: &Arc<Qp>,
        task: &Task<R>,
        state: &mut TaskState<R>,
        context: Context,
        budget: usize,
    ) -> usize {
        // A task that lacks a page cannot take its packets. If it ran, its timeouts would blame the
        // peer for that.
        if state.awaits_page && context != Context::OdpWorker && qp.state() != qp::State::Error {
            return budget;
        }
        let mut run = TaskContext::<R> {
            qp,
            queue: &mut state.queue,
            memory: MemoryAccess::new(&qp.memory, context),
            origin: None,
            budget,
            withdraw_ack_after_tx: false,
            path: state.path.as_ref(),
            tx: Transmitter::new(
                &qp.device,
                &qp.counters,
                LocalDelivery::new(qp, R::HALF, context),
                &mut state.tx,
            ),
            ooo_queue: &mut state.ooo_queue,
            seeds: &mut state.seeds,
            throttle: &mut state.throttle,
            notify: false,
            out_of_memory: false,
            failing: false,
        };
        run.process_rx(
            &mut state.machine,
            &mut state.backlog,
            &task.rx_queue,
            &mut state.ip_ids,
        );
        let mut deadline = state.machine.poll(&mut run);
        R::after_poll(&state.machine, &mut run);
        run.memory.release();
        if run.notify {
            Cq::notify(R::cq(qp));
        }
        run.tx.flush();
        if run.withdraw_ack_after_tx {
            qp.shared.withdraw_ack();
        }
        if R::HALF == Half::Requester && qp.faults.is_active() {
            deadline = earliest(deadline, run.release_packets(context));
        }
        if let Some(failure) = run.tx.failure {
            run.explain_unsent(failure);
        }
        if run.failing {
            qp.shared.end_failure();
            Qp::schedule(qp, Half::Requester);
            Qp::schedule(qp, Half::Responder);
        }
        if run.memory.needs_sleep {
            Qp::schedule_sleepable(qp, R::HALF);
        }
        if run.memory.needs_odp_worker() {
            Qp::schedule_odp(qp);
        }
        state.awaits_page = context == Context::OdpWorker && qp.memory.faults.is_pending();
        if run.out_of_memory {
            deadline = earliest(deadline, Some(run.now().plus(RETRY_ALLOCATION)));
        }
        match deadline {
            Some(deadline) => {
                let rnr = state.machine.is_in_rnr_retry();
                state.timer.set_rnr_retry(rnr);
                state.timer.fire_by(deadline);
            }
            None => state.timer.idle(),
        }
        run.budget
    }

    /// Accounts for the `result` of giving `packet` to the transmitter, and converts its error.
    #[inline]
    pub(super) fn note_sent(
        &mut self,
        packet: &Outgoing,
        result: Result<u32, TxError>,
    ) -> Result<u32, OpError> {
        match result {
            Ok(count) => {
                trace::sent(&self.qp.number, packet, count);
                self.spend(
                    BUDGET_PER_PACKET
                        .wrapping_add(packet.payload as usize)
                        .wrapping_mul(count as usize),
                );
                Ok(count)
            }
            Err(TxError::Payload(error)) => Err(error),
            Err(failure) => {
                self.out_of_memory |= matches!(failure, TxError::NoMemory);
                Err(OpError::Again)
            }
        }
    }

    #[inline]
    pub(super) fn spend(&mut self, cost: usize) {
        self.budget = self.budget.saturating_sub(cost);
    }

    /// Records the `status` of a failed WQE as the cause, if the QP is in an error state.
    #[inline]
    pub(super) fn note_failure(&self, status: Status) {
        if let Some(cause) = Cause::of(status) {
            if matches!(self.state(), State::Error | State::SendError) {
                self.qp.cause.note(cause);
            }
        }
    }

    /// Adds a completion to the half's CQ.
    #[inline]
    pub(super) fn report(
        &mut self,
        wr_id: (u64, Option<FinishedWr>),
        completion: Completion,
        solicited: bool,
    ) {
        trace::completion(&self.qp.number, wr_id.0, &completion);
        if self.qp.faults.is_active() && completion.status == 0 && self.meet_completion_faults() {
            if R::cq(self.qp).overflow() == Outcome::Overflow {
                self.fail_for_overflow(Reason::Injected);
            }
            return;
        }
        let qp = (self.qp.number, &self.qp.ib_qp);
        match Cq::push(R::cq(self.qp), qp, wr_id, completion, solicited) {
            Outcome::Quiet => {}
            Outcome::Notify => self.notify = true,
            Outcome::Overflow => {
                let entries = R::cq(self.qp).capacity();
                self.fail_for_overflow(Reason::CqFull { entries });
            }
        }
    }

    /// Stops the QP, whose completion is lost.
    #[cold]
    fn fail_for_overflow(&mut self, reason: Reason) {
        self.qp.cause.note(Cause::CqOverflow);
        if Qp::enter_error(self.qp, qp::State::Error) {
            self.qp
                .record(What::Other("a CQ overrun has failed the QP", reason));
            self.qp.ib_qp.raise(qp::Event::Fatal);
        }
    }
}

/// Returns `state` as the protocol core names it.
#[inline]
pub(super) fn protocol_state(state: qp::State) -> State {
    match state {
        qp::State::Reset => State::Reset,
        qp::State::Init => State::Init,
        qp::State::Rtr => State::Rtr,
        qp::State::Rts => State::Rts,
        qp::State::Sqd => State::SendDrain,
        qp::State::Sqe => State::SendError,
        qp::State::Error => State::Error,
    }
}

impl<R: Role> QpOps for TaskContext<'_, R> {
    #[inline]
    fn now(&self) -> Time {
        Time(time::now())
    }

    #[inline]
    fn state(&self) -> State {
        protocol_state(self.qp.state())
    }

    fn may_flush(&self) -> bool {
        self.failing || !self.qp.shared.is_failing()
    }

    fn enter(&mut self, state: State) {
        if !core::mem::replace(&mut self.failing, true) {
            self.qp.shared.begin_failure();
        }
        Qp::enter_error(
            self.qp,
            if state == State::SendError {
                qp::State::Sqe
            } else {
                qp::State::Error
            },
        );
    }

    fn raise(&mut self, event: Event) {
        match event {
            Event::RequestError => self.qp.cause.note(Cause::PeerInvalidRequest),
            Event::AccessError => self.qp.cause.note(Cause::PeerAccess),
            Event::Fatal => self.qp.cause.note(Cause::Injected),
            _ => {}
        }
        self.qp.ib_qp.raise(match event {
            Event::Established => qp::Event::CommEst,
            Event::Drained => qp::Event::SqDrained,
            Event::RequestError => qp::Event::RequestError,
            Event::AccessError => qp::Event::AccessError,
            Event::Fatal => qp::Event::Fatal,
            Event::LastWqeReached => qp::Event::LastWqeReached,
        });
    }

    #[inline]
    fn count(&mut self, counter: Counter) {
        self.qp.count(counter, 1);
    }

    #[inline]
    fn transmit_control(&mut self, packet: &Outgoing) -> Result<(), OpError> {
        let result = self
            .tx
            .push_empty(packet, self.path.ok_or(OpError::BadAccess)?);
        self.note_sent(packet, result).map(drop)
    }

    #[inline]
    fn first_out_of_order(&self) -> Option<Seq> {
        self.ooo_queue.first()
    }

    fn discard_out_of_order(&mut self) {
        self.ooo_queue.clear();
    }

    #[inline(always)]
    fn has_faults(&self) -> bool {
        self.qp.faults.is_active()
    }

    fn injected_nak(&mut self, seq: Seq) -> Option<Syndrome> {
        self.take_injected_nak(seq)
    }
}
