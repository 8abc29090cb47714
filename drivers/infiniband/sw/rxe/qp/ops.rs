// SPDX-License-Identifier: GPL-2.0

//! One run of one half: what its machine asks of the kernel.

mod feed;

use kernel::sync::{
    atomic::{
        Acquire,
        Full, //
    },
    Arc, //
};
use rdma_kernel::{
    rdma::{
        ah::Address,
        cq::Completion,
        qp,
        wr::{
            Buffers,
            Cookie, //
        },
    },
    time,
};
use roce::{
    access::Access,
    fault::{
        Counter,
        Event,
        Status, //
    },
    ops::{
        OpError,
        PayloadSink,
        PayloadSource,
        QpOps,
        Verdict, //
    },
    psn::Seq,
    qp::{
        Qpn,
        State, //
    },
    time::{
        earliest,
        Time,
        MILLISECOND, //
    },
    wire::{
        Ack,
        Half,
        Middles,
        Numbering,
        Outgoing,
        Packet, //
    },
};

use self::feed::Origin;
use super::{
    alarm::Waker,
    cause::Cause,
    held::Held,

    run::{
        Context,
        Runner,
        Station, //
    },
    Qp, //
};
use crate::{
    cq::{
        Cq,
        Outcome, //
    },
    memory::Memory,
    net::{
        tx::{
            Failure,
            Output,
            Path, //
        },
        Seeds, //
    },
    sends::Work,
    trace,
};

/// What a packet or a request costs of a budget besides its bytes.
pub(super) const OVERHEAD: usize = 256;
/// How soon a run is tried again after memory was short.
const RETRY_ALLOCATION: u64 = MILLISECOND;

/// What differs between the two halves.
pub(super) trait Role: Sized + 'static {
    const HALF: Half;
    type Machine: Send;
    /// Where its work requests are.
    type Queue: Send;

    fn handle_packet(
        machine: &mut Self::Machine,
        packet: &Packet<'_>,
        run: &mut Run<'_, Self>,
    ) -> Verdict;
    fn poll(machine: &mut Self::Machine, run: &mut Run<'_, Self>) -> Option<Time>;
    /// Returns whether the half is retrying after an RNR NAK.
    fn peer_is_not_ready(_: &Self::Machine) -> bool {
        false
    }
    fn expected(machine: &Self::Machine) -> Seq;
    fn middles(machine: &Self::Machine, run: &Run<'_, Self>) -> Option<(Middles, PayloadSink)>;
    fn handle_middles(machine: &mut Self::Machine, middles: &Middles);
    /// Returns the READ responses, if any, for which the machine puts packets off.
    fn replying(_: &Self::Machine) -> Option<roce::Replying> {
        None
    }
    fn cq(qp: &Qp) -> &Arc<Cq>;
    /// Returns the send request in `slot`.
    fn work(queue: &Self::Queue, slot: usize) -> Option<&Work>;
    /// Returns where the request in `slot` goes, if the QP sends datagrams.
    fn datagram(queue: &Self::Queue, slot: usize) -> Option<&Address>;
    /// Returns the buffers of the current receive.
    fn receive(queue: &Self::Queue) -> Option<&Buffers>;
}

pub(super) struct Run<'a, R: Role> {
    pub(super) qp: &'a Arc<Qp>,
    pub(super) queue: &'a mut R::Queue,
    pub(super) memory: Memory<'a>,
    pub(super) origin: Option<Origin>,
    /// Once this is zero, no more work is begun, and an engine goes on.
    pub(super) budget: usize,
    /// Whether the shared ACK is to be withdrawn once this run's packets have left.
    pub(super) acknowledged: bool,
    path: Option<&'a Path>,
    output: Output<'a, Waker>,
    held: &'a mut Held,
    seeds: &'a mut Seeds,
    numbering: &'a mut Numbering,
    notify: bool,
    out_of_memory: bool,
    /// Whether this run counts in [`Qp::stopping`].
    stopping: bool,
}

impl<R: Role> Run<'_, R> {
    /// Does what a half has to do, and returns what is left of `budget`.
    #[inline(never)]
    pub(super) fn go(
        qp: &Arc<Qp>,
        station: &Station<R>,
        runner: &mut Runner<R>,
        context: Context,
        budget: usize,
    ) -> usize {
        // Its timers must not blame the peer for the packets that it cannot take meanwhile.
        if runner.awaits_page && context != Context::Pager && qp.state() != qp::State::Error {
            return budget;
        }
        let mut run = Run::<R> {
            qp,
            queue: &mut runner.queue,
            memory: Memory::new(qp, context),
            origin: None,
            budget,
            acknowledged: false,
            path: runner.path.as_ref(),
            output: Output::new(qp, &mut runner.outlet, context),
            held: &mut runner.held,
            seeds: &mut runner.seeds,
            numbering: &mut runner.numbering,
            notify: false,
            out_of_memory: false,
            stopping: false,
        };
        run.feed(&mut runner.machine, &mut runner.backlog, &station.inbox);
        let mut deadline = R::poll(&mut runner.machine, &mut run);
        run.memory.release();
        if run.notify {
            Cq::notify(R::cq(qp));
        }
        run.output.flush();
        if run.acknowledged {
            qp.ack.set(None);
        }
        if run.stopping {
            qp.stopping.fetch_sub(1, Full);
            Qp::schedule(qp, Half::Requester);
            Qp::schedule(qp, Half::Responder);
        }
        if run.memory.needs_patience {
            Qp::schedule_patient(qp, R::HALF);
        }
        if run.memory.needs_pager {
            Qp::schedule_pager(qp);
        }
        runner.awaits_page = context == Context::Pager && qp.faults.is_wanted();
        if run.out_of_memory {
            deadline = earliest(deadline, Some(run.now().plus(RETRY_ALLOCATION)));
        }
        match deadline {
            Some(deadline) => {
                let rnr = R::peer_is_not_ready(&runner.machine);
                runner.alarm.set_rnr_retry(rnr);
                runner.alarm.ring_by(deadline);
            }
            None => runner.alarm.rest(),
        }
        run.budget
    }

    /// Sends a packet that may have a payload.
    #[inline]
    fn send(&mut self, packet: &Outgoing, source: PayloadSource) -> Result<u32, Failure> {
        let unusable = Failure::Payload(OpError::Fault);
        let (size, memory, output) = (packet.payload as usize, &mut self.memory, &mut self.output);
        let connection = self.path.map(|path| (path, false));
        let mut cursor = match source {
            PayloadSource::Control => return output.push_bare(packet, self.path.ok_or(unusable)?),
            PayloadSource::Memory(_) if size == 0 => {
                return output.push_bare(packet, self.path.ok_or(unusable)?)
            }
            PayloadSource::Memory(target) => memory
                .remote(
                    target,
                    size.wrapping_mul(packet.count as usize),
                    Access::REMOTE_READ,
                )
                .map_err(Failure::Payload)?,
            PayloadSource::Request { slot, offset } => {
                let work = R::work(self.queue, slot).ok_or(unusable)?;
                let cursor = (packet.count > 1)
                    .then(|| memory.local(&work.buffers, self.qp.pd_id, Access::NONE, offset));
                match cursor {
                    Some(Ok(cursor)) if cursor.left() >= size => cursor,
                    _ => {
                        let datagram = R::datagram(self.queue, slot).map(|&address| Path {
                            address,
                            port: address.source_port(self.qp.number.get(), Qpn::MULTICAST.get()),
                        });
                        let path = datagram
                            .as_ref()
                            .map(|path| (path, true))
                            .or(connection)
                            .ok_or(unusable)?;
                        return output.push((packet, 1), path, true, |payload| {
                            memory.gather(&work.buffers, offset, payload)
                        });
                    }
                }
            }
        };
        output.push(
            (packet, packet.count),
            connection.ok_or(unusable)?,
            true,
            |payload| cursor.read(payload),
        )
    }

    pub(super) fn flush_output(&mut self) {
        self.output.flush();
    }

    /// Lets the sender send `ack`, which must not overtake the responses that are gathered here.
    #[inline]
    pub(super) fn publish(&mut self, ack: Ack) {
        self.output.flush();
        self.acknowledged = false;
        self.qp.ack.set(Some(ack));
    }

    #[inline]
    pub(super) fn spend(&mut self, cost: usize) {
        self.budget = self.budget.saturating_sub(cost);
    }

    /// Keeps the `status` of a request that has failed, if that has stopped the QP.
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
        request: (u64, Option<Cookie>),
        completion: Completion,
        solicited: bool,
    ) {
        trace::completion(self.qp, request.0, &completion);
        match Cq::push(R::cq(self.qp), self.qp, request, completion, solicited) {
            Outcome::Quiet => {}
            Outcome::Notify => self.notify = true,
            Outcome::Overflow => {
                self.qp.cause.note(Cause::CqOverflow);
                if Qp::stop(self.qp, qp::State::Error) {
                    self.qp.events.raise(qp::Event::Fatal);
                }
            }
        }
    }
}

impl<R: Role> QpOps for Run<'_, R> {
    #[inline]
    fn now(&self) -> Time {
        Time(time::now())
    }

    #[inline]
    fn state(&self) -> State {
        match self.qp.state() {
            qp::State::Reset => State::Reset,
            qp::State::Init => State::Init,
            qp::State::Rtr => State::Rtr,
            qp::State::Rts => State::Rts,
            qp::State::SendDrain => State::SendDrain,
            qp::State::SendError => State::SendError,
            qp::State::Error => State::Error,
        }
    }

    fn may_flush(&self) -> bool {
        self.stopping || self.qp.stopping.load(Acquire) == 0
    }

    fn enter(&mut self, state: State) {
        if !core::mem::replace(&mut self.stopping, true) {
            self.qp.stopping.fetch_add(1, Full);
        }
        Qp::stop(
            self.qp,
            if state == State::SendError {
                qp::State::SendError
            } else {
                qp::State::Error
            },
        );
    }

    fn raise(&mut self, event: Event) {
        match event {
            Event::RequestError => self.qp.cause.note(Cause::PeerInvalidRequest),
            Event::AccessError => self.qp.cause.note(Cause::PeerAccess),
            _ => {}
        }
        self.qp.events.raise(match event {
            Event::Established => qp::Event::Established,
            Event::Drained => qp::Event::Drained,
            Event::RequestError => qp::Event::RequestError,
            Event::AccessError => qp::Event::AccessError,
            Event::LastWqeReached => qp::Event::LastWqeReached,
        });
    }

    #[inline]
    fn count(&mut self, counter: Counter) {
        self.qp.count(counter, 1);
    }

    #[inline]
    fn transmit(&mut self, packet: &Outgoing, source: PayloadSource) -> Result<u32, OpError> {
        if self.budget == 0 && !matches!(source, PayloadSource::Control) {
            return Err(OpError::Again);
        }
        match self.send(packet, source) {
            Ok(count) => {
                trace::sent(self.qp, packet, count);
                self.spend(
                    OVERHEAD
                        .wrapping_add(packet.payload as usize)
                        .wrapping_mul(count as usize),
                );
                Ok(count)
            }
            Err(Failure::Payload(error)) => Err(error),
            Err(failure) => {
                self.out_of_memory |= matches!(failure, Failure::NoMemory);
                Err(OpError::Again)
            }
        }
    }

    #[inline]
    fn first_out_of_order(&self) -> Option<Seq> {
        self.held.first()
    }

    fn discard_out_of_order(&mut self) {
        self.held.clear();
    }
}
