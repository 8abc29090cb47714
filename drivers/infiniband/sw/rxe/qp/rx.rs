// SPDX-License-Identifier: GPL-2.0

//! Checking the packets that have come for a half, and offering them to its machine.

use kernel::sync::rcu;
use rdma_kernel::{
    crc32::crc32_le,
    net::{
        Arrival,
        Datagrams,
        Flow,
        Payloads,
        PieceList, //
    },
};
use roce::{
    access::Access,
    fault::Counter,
    ops::{
        PayloadSink,
        Verdict, //
    },
    qp::Transport,
    wire::{
        self,
        Half,
        Middles,
        Packet,
        Pieces,
        Place,
        Seed, //
    },
    Replying,
};

use super::{
    backlog::Backlog,
    context::{
        Role,
        TaskContext,
        OVERHEAD, //
    },
    rx_queue::RxQueue,
    Qp, //
};
use crate::{
    net::peek,
    trace, //
};

/// Where the packet on offer came from.
#[derive(Clone, Copy)]
pub(super) struct Origin {
    pub(super) flow: Flow,
    /// Only for a datagram, whose completion reports it.
    pub(super) vlan: Option<u16>,
    /// The size of its UDP payload.
    pub(super) size: usize,
}

impl<R: Role> TaskContext<'_, R> {
    /// Offers the machine its packets, until there are none or one must wait.
    #[inline]
    pub(super) fn process_rx(
        &mut self,
        machine: &mut R::Machine,
        backlog: &mut Backlog,
        rx_queue: &RxQueue,
    ) {
        let (qp, mut emptied) = (self.qp, false);
        while self.budget != 0 {
            if R::HALF == Half::Responder
                && !backlog.is_empty()
                && !qp.shared.rx_order.admits_responder()
            {
                return;
            }
            let held = self.ooo_queue.take(R::expected(machine));
            let again = held.is_some();
            let Some(mut datagrams) = held.or_else(|| backlog.pop_front()) else {
                if R::HALF == Half::Requester && qp.shared.rx_order.note_processed() {
                    Qp::schedule(qp, Half::Responder);
                }
                // The RX queue is emptied once in a run. A packet that is queued after that sets the rerun
                // flag, so it is not missed.
                if core::mem::replace(&mut emptied, true) {
                    return;
                }
                backlog.refill(|| qp.shared.rx_order.take(R::HALF, rx_queue));
                continue;
            };
            if let Some(index) = self.offer(machine, &datagrams, again) {
                datagrams.keep(index..u16::MAX);
                backlog.push_front(datagrams);
                if !R::replying(machine).is_some_and(|reply| self.skip(reply, backlog, rx_queue)) {
                    return;
                }
            }
        }
    }

    /// Looks for a packet that supersedes `reply`. If there is one, drops all before it.
    #[inline(never)]
    fn skip(&mut self, reply: Replying, backlog: &mut Backlog, rx_queue: &RxQueue) -> bool {
        let qp = self.qp;
        let supersedes = |payload: Pieces<'_>| {
            Packet::parse(payload, 0).is_ok_and(|packet| reply.is_superseded_by(&packet))
        };
        let more = || qp.shared.rx_order.take(R::HALF, rx_queue);
        let dropped = backlog.skip_to(more, |datagrams| {
            let (mut payloads, mut index) = (datagrams.payloads(), 0u16);
            let mut list = PieceList::default();
            while !supersedes(peek(&payloads, &mut list)?) {
                payloads.advance();
                index = index.wrapping_add(1);
            }
            let payload = peek(&payloads, &mut list)?;
            let flow = self.admit(datagrams).ok()?.flow;
            let id = flow.id.wrapping_add(index);
            let intact = matches!(datagrams.arrival(), Arrival::Direct(_))
                || self.seeds.get(&flow).verify(id, payload, crc32_le);
            intact.then_some(index)
        });
        dropped
            .inspect(|count| qp.count(Counter::DropSuperseded, *count))
            .is_some()
    }

    /// Checks that `datagrams` have come from the QP's peer, and to an address of its device.
    #[inline]
    fn admit(&self, datagrams: &Datagrams) -> Result<Origin, Counter> {
        let flow = datagrams.flow().ok_or(Counter::DropIpHeader)?;
        let (device, arrival, rcu) = (&self.qp.device, datagrams.arrival(), rcu::read_lock());
        let vlan = if self.qp.transport == Transport::Ud {
            let sources = &device.port.gids;
            let source = if flow.destination.to_canonical().is_multicast() {
                sources.any_on(arrival, &rcu)
            } else {
                sources.accepting(flow.destination, arrival, &rcu).next()
            };
            source.ok_or(Counter::DropAddress)?.vlan(&rcu)
        } else {
            let address = &self.path.ok_or(Counter::DropState)?.address;
            let ours = flow.source == address.destination && flow.destination == address.source;
            device
                .source_gid(address, &rcu)
                .filter(|source| ours && source.accepts(arrival, &rcu))
                .ok_or(Counter::DropAddress)?;
            None
        };
        Ok(Origin {
            flow,
            vlan,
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
        let qp = self.qp;
        self.spend(OVERHEAD);
        let flow = match self.admit(datagrams) {
            Ok(origin) => self.origin.insert(origin).flow,
            Err(reason) => {
                qp.count(reason, datagrams.number().into());
                return None;
            }
        };
        let trusted = again || matches!(datagrams.arrival(), Arrival::Direct(_));
        let seed = (!trusted).then(|| self.seeds.get(&flow));
        let (mut payloads, mut next, mut charged, mut postponed) =
            (datagrams.payloads(), 0u16, false, None);
        let (mut packets, mut bytes) = (0usize, 0usize);
        let first = Place {
            id: flow.id,
            index: datagrams.offset(),
        };
        let mut list = PieceList::default();
        while let Some(payload) = peek(&payloads, &mut list) {
            let (place, size) = (first.plus(next), payload.len());
            let middles =
                R::middles(machine, self).filter(|(middles, _)| middles.data(payload).is_some());
            if let Some((mut middles, sink)) =
                middles.filter(|_| !wire::is_congested(flow.traffic_class))
            {
                let (run, rest) = (&mut middles, &mut payloads);
                let taken = match rest.peek_whole() {
                    Some(_) => self.place_middles::<false>(run, sink, rest, seed, place),
                    None => self.place_middles::<true>(run, sink, rest, seed, place),
                };
                if taken != 0 {
                    trace::received_middles(&qp.number, &middles, taken.into());
                    R::handle_middles(machine, &middles);
                    next = next.wrapping_add(taken);
                    packets = packets.wrapping_add(taken.into());
                    bytes = bytes.wrapping_add(size.wrapping_mul(taken.into()));
                    continue;
                }
            }
            let index = next;
            next = next.wrapping_add(1);
            payloads.advance();
            let id = match seed {
                Some(seed) => self.numbering.verify(seed, place, payload, crc32_le),
                None => Some(place.rising_id()),
            };
            let intact = id.is_some();
            let packet = match Packet::parse(payload, flow.traffic_class) {
                Ok(packet) if intact => packet,
                parsed => {
                    qp.count(
                        parsed.err().filter(|_| intact).unwrap_or(Counter::DropIcrc),
                        1,
                    );
                    self.spend(size);
                    continue;
                }
            };
            if let (Some(origin), Some(id)) = (&mut self.origin, id) {
                (origin.flow.id, origin.size) = (id, size);
            }
            if !again {
                trace::received(&qp.number, &packet);
            }
            match R::handle_packet(machine, &packet, self) {
                Verdict::Done => {}
                Verdict::Again => {
                    postponed = Some(index);
                    break;
                }
                Verdict::Hold(seq) if self.ooo_queue.insert(seq, datagrams, index, !charged) => {
                    charged = true
                }
                Verdict::Hold(_) => qp.count(Counter::DropEarly, 1),
            }
            (packets, bytes) = (packets.wrapping_add(1), bytes.wrapping_add(size));
        }
        self.spend(packets.wrapping_mul(OVERHEAD).wrapping_add(bytes));
        if !again {
            qp.count(Counter::ReceivedPackets, packets as u64);
            qp.count(
                Counter::ReceivedBytes,
                packets.wrapping_mul(flow.header_size()).wrapping_add(bytes) as u64,
            );
        }
        postponed
    }

    /// Takes as many of `payloads` as are intact `middles` and can be placed at once, and returns
    /// how many. Whatever is wrong with the next is left for the machine to find.
    ///
    /// Unless they may be `SCATTERED` it stops at one in several pieces, which keeps the loop short.
    #[inline(never)]
    fn place_middles<const SCATTERED: bool>(
        &mut self,
        middles: &mut Middles,
        sink: PayloadSink,
        payloads: &mut Payloads<'_>,
        seed: Option<Seed>,
        first: Place,
    ) -> u16 {
        let (memory, access) = (&mut self.memory, Access::LOCAL_WRITE);
        let cursor = match sink {
            PayloadSink::Memory(target) => {
                Some(memory.remote(target, middles.bytes(), Access::REMOTE_WRITE))
            }
            PayloadSink::Receive(offset) => R::receive(self.queue)
                .map(|buffers| memory.local(buffers, self.qp.rq.pd_id, access, offset)),
            PayloadSink::Request { slot, offset } => R::work(self.queue, slot)
                .map(|work| memory.local(&work.buffers, self.qp.memory.pd_id, access, offset)),
        };
        let (Some(Ok(mut cursor)), mut taken) = (cursor, 0u16) else {
            return 0;
        };
        let mut list = PieceList::default();
        while let Some(payload) = match SCATTERED {
            true => peek(payloads, &mut list),
            false => payloads.peek_whole().map(Pieces::from),
        } {
            let intact = |_: &Pieces<'_>| {
                seed.is_none_or(|seed| {
                    self.numbering
                        .verify(seed, first.plus(taken), payload, crc32_le)
                        .is_some()
                })
            };
            if middles
                .data(payload)
                .filter(intact)
                .is_none_or(|data| cursor.write(data).is_err())
            {
                break;
            }
            middles.advance();
            payloads.advance();
            taken = taken.wrapping_add(1);
        }
        taken
    }
}
