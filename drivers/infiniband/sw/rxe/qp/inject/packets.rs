// SPDX-License-Identifier: GPL-2.0

//! The faults of packets: drop, duplicate, corrupt, reorder and delay.
//!
//! While a QP has any, all its packets are *diverted* into its [`super::DelayQueue`], one by one.
//! Its requester's task *releases* them from there when they are due, whichever half they belong
//! to.

use kernel::sync::{
    rcu,
    Arc, //
};
use rdma_kernel::{
    net::{
        Datagrams,
        PieceList, //
    },
    time,
};
use roce::{
    counter::Counter,
    time::{
        earliest,
        Time, //
    },
    wire::{
        self,
        Half, //
    },
};

use super::{
    delay_queue::{
        Packet,
        Way, //
    },
    slot, Injection,
};
use crate::{
    inject::Kind,
    net::tx::{
        Route,
        Transmitter, //
    },
    qp::{
        demux::LocalDelivery,
        task_context::{
            Role,
            TaskContext,
            BUDGET_PER_PACKET, //
        },
        timer::Waker,
        Qp,
    },
    sched::Context,
};

/// What the rules have decided for one packet.
#[derive(Default)]
struct Fate {
    drop: bool,
    duplicate: bool,
    corrupt: bool,
    /// How long it waits to be overtaken, and how long in any case.
    patience: u64,
    delay: u64,
}

impl Injection {
    fn is_cut_off(&mut self) -> bool {
        self.rules_of(Kind::is_outage)
            .any(|attached| attached.rule.is_lasting())
    }

    fn has_packet_faults(&mut self) -> bool {
        self.is_cut_off() || self.rules_of(Kind::is_of_packets).next().is_some()
    }

    fn diverts(&mut self) -> bool {
        self.has_packet_faults() || !self.delayed.is_idle()
    }

    fn decide(&mut self, half: Half, received: bool) -> Fate {
        let mut fate = Fate {
            drop: self.is_cut_off(),
            ..Fate::default()
        };
        // Every rule sees every packet, so that none changes what another one strikes.
        for attached in self.rules_of(Kind::is_of_packets) {
            if attached.strikes_in(half, received) {
                let time = attached.rule.fault.time;
                match attached.rule.kind {
                    Kind::Duplicate => fate.duplicate = true,
                    Kind::Corrupt => fate.corrupt = true,
                    Kind::Reorder => fate.patience = fate.patience.max(time),
                    Kind::Delay => fate.delay = fate.delay.max(time),
                    _ => fate.drop = true,
                }
            }
        }
        fate
    }

    /// Applies the rules to the first of `batch`, and returns whether it was lost for lack of room.
    /// `charged` is the longest that a packet of this batch is held so far.
    fn admit(
        &mut self,
        batch: &Datagrams,
        (half, way): (Half, Way),
        now: Time,
        charged: &mut Option<u64>,
    ) -> bool {
        let received = matches!(way, Way::In(_));
        let fate = self.decide(half, received);
        if fate.drop {
            return false;
        }
        let hold = Some(fate.delay.saturating_add(fate.patience));
        let mut push = |patience| {
            batch.try_clone().is_some_and(|mut datagram| {
                datagram.keep(0..1);
                // The packets of a batch share its memory, so the one that stays longest pays.
                let charge = if hold > *charged { batch.truesize() } else { 0 };
                *charged = hold.max(*charged);
                let packet = Packet {
                    datagram,
                    way,
                    corrupt: fate.corrupt,
                    charge,
                };
                self.delayed
                    .push(packet, slot(half, received), now.plus(fate.delay), patience)
            })
        };
        if fate.duplicate {
            push(0);
        }
        !push(fate.patience)
    }
}

impl Qp {
    pub(in crate::qp) fn has_packet_faults(&self) -> bool {
        self.faults.is_active() && self.with_injection(Injection::has_packet_faults) == Some(true)
    }

    /// Returns whether its packets must pass through [`Self::divert_sent`].
    #[inline]
    pub(in crate::qp) fn diverts(&self) -> bool {
        self.faults.is_active() && self.with_injection(Injection::diverts) == Some(true)
    }

    /// Diverts `batch`, and returns what is left of it if the faults end meanwhile.
    fn divert(&self, mut batch: Datagrams, half: Half, way: Way) -> Option<Datagrams> {
        let (now, mut charged) = (Time(time::now()), None);
        while batch.count() != 0 {
            let admit = |injection: &mut Injection| {
                let diverts = injection.diverts();
                diverts.then(|| injection.admit(&batch, (half, way), now, &mut charged))
            };
            match (self.with_injection(admit).flatten(), way) {
                (None, _) => return Some(batch),
                (Some(true), Way::In(_)) => self.count(Counter::DropBacklog, 1),
                (Some(true), Way::Out(_)) => self.count(Counter::SendError, 1),
                (Some(false), _) => {}
            }
            batch.keep(1..u16::MAX);
        }
        None
    }

    /// Diverts what has arrived for `half`, and has it released in `context` or else on an engine.
    /// Returns what the caller must deliver itself.
    #[cold]
    pub(in crate::qp) fn divert_received(
        this: &Arc<Self>,
        half: Half,
        batch: Datagrams,
        context: Option<Context>,
    ) -> Option<Datagrams> {
        let count = batch.count();
        let rest = this.divert(batch, half, Way::In(half));
        match context {
            _ if rest.as_ref().is_some_and(|rest| rest.count() == count) => {}
            Some(context) => this.requester.run(this, context),
            None => Self::schedule(this, Half::Requester),
        }
        rest
    }

    /// Diverts what `half` sends, and returns what the caller must send itself.
    #[cold]
    pub(in crate::qp) fn divert_sent(
        this: &Arc<Self>,
        half: Half,
        batch: Datagrams,
        route: Route,
    ) -> Option<Datagrams> {
        let rest = this.divert(batch, half, Way::Out(route));
        // The requester releases packets at the end of the run that it is in.
        if half == Half::Responder {
            Self::schedule(this, Half::Requester);
        }
        rest
    }

    fn release_sent(
        &self,
        tx: &mut Transmitter<'_, Waker, LocalDelivery<'_>>,
        packet: Packet,
        route: Route,
    ) {
        if !(route.local && packet.corrupt) {
            return tx.forward(packet.datagram, route, packet.corrupt);
        }
        // A local packet has no ICRC to be wrong, so its receiver only counts it as if it were.
        let (payloads, mut list) = (packet.datagram.payloads(), PieceList::default());
        let destination = wire::peek(payloads.peek(&mut list).unwrap_or_default().first);
        let rcu = rcu::read_lock();
        match destination
            .ok()
            .and_then(|(qpn, _)| self.table.qps.get(qpn.get(), &rcu))
        {
            Some(receiver) => receiver.count(Counter::DropIcrc, 1),
            None => self.device.counters.port.add(Counter::DropIcrc, 1),
        }
    }

    /// Sends at once what it has sent and is still delayed, as it is being destroyed. On a real
    /// link those packets would arrive, and the peer may be waiting for the last ACK. May sleep.
    #[cold]
    pub(in crate::qp) fn release_all(this: &Arc<Self>) {
        this.requester.with_state(this, |state| {
            // A local receiver must not call a consumer's handlers within this verb.
            let stack = LocalDelivery::new(this, Half::Requester, Context::DEFERRED);
            let mut tx = Transmitter::new(&this.device, &this.counters, stack, &mut state.tx);
            let queue = this.with_injection(|injection| core::mem::take(&mut injection.delayed));
            let mut queue = queue.unwrap_or_default();
            while let Some(packet) = queue.pop(Time(u64::MAX)) {
                if let Way::Out(route) = packet.way {
                    this.release_sent(&mut tx, packet, route);
                }
            }
        });
    }
}

impl<R: Role> TaskContext<'_, R> {
    /// Releases the packets that are due, as far as the budget allows. Returns when the faults need
    /// the next run.
    #[cold]
    pub(in crate::qp) fn release_packets(&mut self, context: Context) -> Option<Time> {
        let (qp, now) = (self.qp, Time(time::now()));
        while self.budget != 0 {
            let Some(packet) = qp.with_injection(|injection| injection.delayed.pop(now))? else {
                break;
            };
            let size = packet
                .datagram
                .payloads()
                .peek_whole()
                .map_or(0, <[u8]>::len);
            self.spend(BUDGET_PER_PACKET.saturating_add(size));
            match packet.way {
                Way::In(_) if packet.corrupt => qp.count(Counter::DropIcrc, 1),
                Way::In(half) => Qp::deliver(qp, half, packet.datagram, Some(context.nested())),
                Way::Out(route) => qp.release_sent(&mut self.tx, packet, route),
            }
        }
        qp.with_injection(|injection| {
            earliest(
                injection.delayed.deadline(),
                injection.requests.deadline(now),
            )
        })?
    }
}
