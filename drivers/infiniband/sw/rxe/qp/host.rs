// SPDX-License-Identifier: GPL-2.0

//! One run of one half: feeding its machine, and doing what that asks of the kernel.

use kernel::sync::{
    rcu,
    Arc, //
};
use rdma_kernel::{
    net::{
        Arrival,
        DatagramQueue,
        Datagrams,
        Flow, //
    },
    rdma::{
        cq::Completion,
        qp,
        wr::Cookie, //
    },
    time,
};
use roce::{
    fault::{
        Counter,
        Event, //
    },
    host::{
        Host,
        Refusal,
        Source,
        Verdict, //
    },
    psn::Seq,
    qp::{
        Qpn,
        State,
        Transport, //
    },
    time::{
        earliest,
        Time,
        MILLISECOND, //
    },
    wire::{
        Half,
        Outgoing,
        Packet, //
    },
};

use super::{
    alarm::Waker,
    held::Held,
    inbox::Inbox,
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
        Checker, //
    },
    sends::{
        Detail,
        Work, //
    },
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
    fn expected(machine: &Self::Machine) -> Seq;
    fn cq(qp: &Qp) -> &Arc<Cq>;
    /// Returns the send request in `slot`.
    fn work(queue: &Self::Queue, slot: usize) -> Option<&Work>;
}

/// Where the packet on offer came from.
#[derive(Clone, Copy)]
pub(super) struct Origin {
    pub(super) flow: Flow,
    pub(super) vlan: Option<u16>,
    /// The size of its UDP payload.
    pub(super) size: usize,
}

pub(super) struct Run<'a, R: Role> {
    pub(super) qp: &'a Arc<Qp>,
    pub(super) queue: &'a mut R::Queue,
    pub(super) memory: Memory<'a>,
    pub(super) origin: Option<Origin>,
    /// Once this is zero, no more work is begun, and an engine goes on.
    pub(super) budget: usize,
    path: Option<&'a Path>,
    output: Output<'a, Waker>,
    held: &'a mut Held,
    notify: bool,
    out_of_memory: bool,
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
        let mut run = Run::<R> {
            qp,
            queue: &mut runner.queue,
            memory: Memory::new(qp, qp.is_patient(context)),
            origin: None,
            budget,
            path: runner.path.as_ref(),
            output: Output::new(&qp.device, &mut runner.outlet, context),
            held: &mut runner.held,
            notify: false,
            out_of_memory: false,
        };
        run.feed(&mut runner.machine, &mut runner.backlog, &station.inbox);
        let mut deadline = R::poll(&mut runner.machine, &mut run);
        run.memory.release();
        if run.notify {
            Cq::notify(R::cq(qp));
        }
        run.output.flush();
        if run.memory.needs_patience {
            Qp::schedule_patient(qp, R::HALF);
        }
        if run.out_of_memory {
            deadline = earliest(deadline, Some(run.now().plus(RETRY_ALLOCATION)));
        }
        if let Some(deadline) = deadline {
            runner.alarm.ring_by(deadline);
        }
        run.budget
    }

    /// Offers the machine its packets, until there are none or it puts one off.
    #[inline]
    fn feed(&mut self, machine: &mut R::Machine, backlog: &mut DatagramQueue, inbox: &Inbox) {
        let mut emptied = false;
        while self.budget != 0 {
            let held = self.held.take(R::expected(machine));
            let again = held.is_some();
            let Some(mut datagrams) = held.or_else(|| backlog.pop_front()) else {
                // Whatever comes after this leaves a note.
                if core::mem::replace(&mut emptied, true) {
                    return;
                }
                *backlog = inbox.take();
                continue;
            };
            if let Some(index) = self.offer(machine, &datagrams, again) {
                datagrams.keep(index..u16::MAX);
                return backlog.push_front(datagrams);
            }
        }
    }

    /// Checks that `datagrams` have come from the QP's peer, and to an address of its device.
    #[inline]
    fn admit(&self, datagrams: &Datagrams) -> Result<Origin, Counter> {
        let flow = datagrams.flow().ok_or(Counter::DropIpHeader)?;
        let (port, arrival, rcu) = (&self.qp.device.port, datagrams.arrival(), rcu::read_lock());
        let source = if self.qp.transport == Transport::Ud {
            let unicast = !flow.destination.to_canonical().is_multicast();
            port.listener(unicast.then_some(flow.destination), arrival, &rcu)
        } else {
            let address = &self.path.ok_or(Counter::DropState)?.address;
            let ours = flow.source == address.destination && flow.destination == address.source;
            port.source(address, &rcu)
                .filter(|source| ours && source.hears(arrival))
        };
        Ok(Origin {
            flow,
            vlan: source.ok_or(Counter::DropAddress)?.vlan,
            size: 0,
        })
    }

    /// Offers each of `datagrams`, and returns the index of one that was put off. Those that are
    /// offered `again` have been checked and counted.
    #[inline]
    fn offer(
        &mut self,
        machine: &mut R::Machine,
        datagrams: &Datagrams,
        again: bool,
    ) -> Option<u16> {
        let counters = &self.qp.device.counters;
        self.spend(OVERHEAD);
        let flow = match self.admit(datagrams) {
            Ok(origin) => self.origin.insert(origin).flow,
            Err(reason) => {
                counters.add(reason, datagrams.number().into());
                return None;
            }
        };
        let trusted = again || matches!(datagrams.arrival(), Arrival::Direct(_));
        let (mut checker, mut charged, mut postponed) = (Checker::default(), false, None);
        let (mut packets, mut bytes) = (0usize, 0usize);
        for (payload, index) in datagrams.payloads().zip(0..u16::MAX) {
            let intact = trusted || checker.verify(&flow, index, payload);
            let packet = match Packet::parse(payload, flow.traffic_class) {
                Ok(packet) if intact => packet,
                parsed => {
                    counters.add(
                        parsed.err().filter(|_| intact).unwrap_or(Counter::DropIcrc),
                        1,
                    );
                    self.spend(payload.len());
                    continue;
                }
            };
            if let Some(origin) = &mut self.origin {
                origin.size = payload.len();
            }
            match R::handle_packet(machine, &packet, self) {
                Verdict::Done => {}
                Verdict::Later => {
                    postponed = Some(index);
                    break;
                }
                Verdict::Hold(seq) if self.held.insert(seq, datagrams, index, !charged) => {
                    charged = true
                }
                Verdict::Hold(_) => counters.add(Counter::DropEarly, 1),
            }
            (packets, bytes) = (packets.wrapping_add(1), bytes.wrapping_add(payload.len()));
        }
        self.spend(packets.wrapping_mul(OVERHEAD).wrapping_add(bytes));
        if !again {
            counters.add(Counter::ReceivedPackets, packets as u64);
            counters.add(
                Counter::ReceivedBytes,
                packets.wrapping_mul(flow.header_size()).wrapping_add(bytes) as u64,
            );
        }
        postponed
    }

    #[inline]
    pub(super) fn spend(&mut self, cost: usize) {
        self.budget = self.budget.saturating_sub(cost);
    }

    /// Adds a completion to the half's CQ.
    #[inline]
    pub(super) fn report(
        &mut self,
        request: (u64, Option<Cookie>),
        completion: Completion,
        solicited: bool,
    ) {
        match Cq::push(R::cq(self.qp), self.qp, request, completion, solicited) {
            Outcome::Quiet => {}
            Outcome::Notify => self.notify = true,
            Outcome::Overflow => {
                if Qp::stop(self.qp, qp::State::Error) {
                    self.qp.events.raise(qp::Event::Fatal);
                }
            }
        }
    }
}

impl<R: Role> Host for Run<'_, R> {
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

    fn enter(&mut self, state: State) {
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
        self.qp.events.raise(match event {
            Event::Established => qp::Event::Established,
            Event::Drained => qp::Event::Drained,
            Event::RequestError => qp::Event::RequestError,
            Event::AccessError => qp::Event::AccessError,
            Event::LastReceive => qp::Event::LastReceive,
        });
    }

    #[inline]
    fn count(&mut self, counter: Counter) {
        self.qp.device.counters.add(counter, 1);
    }

    #[inline]
    fn transmit(&mut self, packet: &Outgoing, source: Source) -> Result<(), Refusal> {
        let may_wait = !matches!(source, Source::Control);
        if may_wait && self.budget == 0 {
            return Err(Refusal::Later);
        }
        let work = match source {
            Source::Request { slot, .. } => R::work(self.queue, slot),
            _ => None,
        };
        let datagram;
        let path = match work.map(|work| &work.detail) {
            Some(&Detail::Datagram(address)) => {
                datagram = Path {
                    address,
                    port: address.source_port(self.qp.number.get(), Qpn::MULTICAST.get()),
                };
                (&datagram, true)
            }
            _ => (self.path.ok_or(Refusal::Fault)?, false),
        };
        let memory = &mut self.memory;
        let pushed =
            self.output.push(
                packet,
                path,
                may_wait,
                packet.ahead as usize,
                |payload| match (source, work) {
                    _ if payload.is_empty() => Ok(()),
                    (Source::Request { offset, .. }, Some(work)) => {
                        memory.gather(&work.buffers, offset, payload)
                    }
                    (Source::Memory(target), _) => memory.read(target, payload),
                    _ => Err(Refusal::Fault),
                },
            );
        match pushed {
            Ok(()) => self.spend(OVERHEAD.wrapping_add(packet.payload as usize)),
            Err(Failure::Payload(refusal)) => return Err(refusal),
            Err(failure) => {
                self.out_of_memory |= matches!(failure, Failure::NoMemory);
                return Err(Refusal::Later);
            }
        }
        Ok(())
    }

    #[inline]
    fn first_held(&self) -> Option<Seq> {
        self.held.first()
    }

    fn discard_held(&mut self) {
        self.held.clear();
    }
}
