// SPDX-License-Identifier: GPL-2.0

//! The kernel's part of the receive path: a half's queues of skbs, the check of their addresses,
//! the budget and the counters. [`roce::rx`] deals with the packets in them. Any context.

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
    counter::Counter,
    ops::QpOps,
    psn::Seq,
    qp::{
        State,
        Transport, //
    },
    reason::Reason,
    rx::{
        self,
        BatchCursor,
        BatchHeader,
        RxOps,
        Tally, //
    },
    wire::{
        ExpectedMiddles,
        Half,
        IpIdHint,
        IpIdTracker,
        Packet,
        Pieces, //
    },
    ReadInProgress, StateMachine,
};

use super::{
    backlog::Backlog,
    rx_queue::RxQueue,
    task_context::{
        Role,
        TaskContext,
        BUDGET_PER_PACKET, //
    },
    Qp,
};
use crate::{
    failures::What,
    net::peek,
    trace, //
};

/// Where the packet that is being handled came from.
#[derive(Clone, Copy)]
pub(super) struct Origin {
    pub(super) flow: Flow,
    /// Only for a UD QP, whose completions report it.
    pub(super) vlan: Option<u16>,
    /// The size of its UDP payload.
    pub(super) size: usize,
}

/// The packets of one skb, as the core reads them.
struct RxBatch<'a> {
    datagrams: &'a Datagrams,
    payloads: Payloads<'a>,
    /// Whether it has been checked, counted and traced before, on its way into the
    /// out-of-order queue.
    from_ooo_queue: bool,
    /// Whether the out-of-order queue has been charged for the skb's memory.
    skb_charged: bool,
}

impl<'a> RxBatch<'a> {
    #[inline(always)]
    fn new(datagrams: &'a Datagrams, from_ooo_queue: bool) -> Self {
        Self {
            datagrams,
            payloads: datagrams.payloads(),
            from_ooo_queue,
            skb_charged: false,
        }
    }
}

impl<'a> BatchCursor<'a> for RxBatch<'a> {
    type Scratch = PieceList<'a>;

    #[inline(always)]
    fn peek<'b>(&self, list: &'b mut PieceList<'a>) -> Option<Pieces<'b>>
    where
        'a: 'b,
    {
        peek(&self.payloads, list)
    }

    #[inline(always)]
    fn peek_contiguous(&self) -> Option<&'a [u8]> {
        self.payloads.peek_whole()
    }

    #[inline(always)]
    fn advance(&mut self) {
        self.payloads.advance();
    }
}

impl<R: Role> TaskContext<'_, R> {
    /// Gives the state machine its packets, until none is left, one must wait, or the budget is
    /// spent.
    #[inline]
    pub(super) fn process_rx(
        &mut self,
        machine: &mut R::Machine,
        backlog: &mut Backlog,
        rx_queue: &RxQueue,
        ids: &mut IpIdTracker,
    ) {
        let (qp, mut emptied) = (self.qp, false);
        while self.budget != 0 {
            if R::HALF == Half::Responder
                && !backlog.is_empty()
                && !qp.shared.rx_order.admits_responder()
            {
                return;
            }
            let reordered = self.ooo_queue.take(machine.expected());
            let from_ooo_queue = reordered.is_some();
            let Some(mut datagrams) = reordered.or_else(|| backlog.pop_front()) else {
                if R::HALF == Half::Requester && qp.shared.rx_order.note_processed() {
                    Qp::schedule(qp, Half::Responder);
                }
                // The RX queue is emptied once in a run. A packet that is queued after that sets
                // the rerun flag, so it is not missed.
                if core::mem::replace(&mut emptied, true) {
                    return;
                }
                backlog.refill(|| qp.shared.rx_order.take(R::HALF, rx_queue));
                continue;
            };
            if let Some(index) = self.receive_batch(machine, &datagrams, from_ooo_queue, ids) {
                datagrams.keep(index..u16::MAX);
                backlog.push_front(datagrams);
                if !machine
                    .read_in_progress()
                    .is_some_and(|read| self.drop_superseded(read, backlog, rx_queue, *ids))
                {
                    return;
                }
            }
        }
    }

    /// Looks for a duplicate request which shows that the peer has gone back, and no longer waits
    /// for the responses to `read`. If there is one, drops all packets before it.
    #[inline(never)]
    fn drop_superseded(
        &mut self,
        read: ReadInProgress,
        backlog: &mut Backlog,
        rx_queue: &RxQueue,
        ids: IpIdTracker,
    ) -> bool {
        let qp = self.qp;
        let more = || qp.shared.rx_order.take(R::HALF, rx_queue);
        let dropped = backlog.skip_to(more, |datagrams| {
            let flow = self.check_addresses(datagrams).ok()?.flow;
            let mut batch = RxBatch::new(datagrams, false);
            let header = self.batch_header(&batch, &flow);
            rx::find_superseding(read, &mut batch, &header, ids, crc32_le)
        });
        dropped
            .inspect(|count| qp.count(Counter::DropSuperseded, *count))
            .is_some()
    }

    /// Checks that `datagrams` have come from the QP's peer, and to an address of its device.
    #[inline]
    fn check_addresses(&self, datagrams: &Datagrams) -> Result<Origin, Counter> {
        let flow = datagrams.flow().ok_or(Counter::DropIpHeader)?;
        let (device, arrival, rcu) = (&self.qp.device, datagrams.arrival(), rcu::read_lock());
        let vlan = if self.qp.transport == Transport::Ud {
            let gids = &device.port.gids;
            let local = if flow.destination.to_canonical().is_multicast() {
                gids.any_on(arrival, &rcu)
            } else {
                gids.accepting(flow.destination, arrival, &rcu).next()
            };
            local.ok_or(Counter::DropAddress)?.vlan(&rcu)
        } else {
            let address = &self.path.ok_or(Counter::DropState)?.address;
            let ours = flow.source == address.destination && flow.destination == address.source;
            device
                .source_gid(address, &rcu)
                .filter(|local| ours && local.accepts(arrival, &rcu))
                .ok_or(Counter::DropAddress)?;
            None
        };
        Ok(Origin {
            flow,
            vlan,
            size: 0,
        })
    }

    /// Records why [`Self::check_addresses`] has refused `datagrams` for `counter`.
    #[cold]
    fn explain_stray(&mut self, datagrams: &Datagrams, counter: Counter) {
        let reason = match (counter, datagrams.flow(), self.state()) {
            // Late packets for a QP that has failed are no news.
            (_, _, State::Error) => return,
            (Counter::DropState, _, state) if R::HALF == Half::Responder => {
                Reason::NotReady { state }
            }
            (Counter::DropAddress, Some(flow), _) => Reason::WrongAddress {
                source: flow.source,
            },
            _ => return,
        };
        self.record(What::Other("a packet is dropped", reason));
    }

    #[inline]
    fn batch_header(&mut self, batch: &RxBatch<'_>, flow: &Flow) -> BatchHeader {
        // Packets between two QPs with the same address have no ICRC.
        let trusted =
            batch.from_ooo_queue || matches!(batch.datagrams.arrival(), Arrival::Local(_));
        BatchHeader {
            traffic_class: flow.traffic_class,
            first: IpIdHint {
                id: flow.id,
                index: batch.datagrams.first_index(),
            },
            seed: (!trusted).then(|| self.seeds.get(flow)),
        }
    }

    /// Gives `datagrams` to the state machine, and charges them to the budget and the counters.
    /// Returns the index of the first that must wait for a later run, if one must.
    #[inline]
    fn receive_batch(
        &mut self,
        machine: &mut R::Machine,
        datagrams: &Datagrams,
        from_ooo_queue: bool,
        ids: &mut IpIdTracker,
    ) -> Option<u16> {
        let qp = self.qp;
        self.spend(BUDGET_PER_PACKET);
        let flow = match self.check_addresses(datagrams) {
            Ok(origin) => self.origin.insert(origin).flow,
            Err(reason) => {
                qp.count(reason, datagrams.count().into());
                self.explain_stray(datagrams, reason);
                return None;
            }
        };
        let mut batch = RxBatch::new(datagrams, from_ooo_queue);
        let header = self.batch_header(&batch, &flow);
        let Tally {
            packets,
            bytes,
            invalid_bytes,
            stopped_at,
        } = rx::receive(machine, self, &mut batch, &header, ids);
        self.spend(
            packets
                .wrapping_mul(BUDGET_PER_PACKET)
                .wrapping_add(bytes)
                .wrapping_add(invalid_bytes),
        );
        if !from_ooo_queue {
            qp.count(Counter::ReceivedPackets, packets as u64);
            qp.count(
                Counter::ReceivedBytes,
                packets.wrapping_mul(flow.header_size()).wrapping_add(bytes) as u64,
            );
        }
        stopped_at
    }
}

impl<R: Role> RxOps<RxBatch<'_>> for TaskContext<'_, R> {
    #[inline(always)]
    fn crc(state: u32, bytes: &[u8]) -> u32 {
        crc32_le(state, bytes)
    }

    #[inline]
    fn queue_out_of_order(&mut self, seq: Seq, batch: &mut RxBatch<'_>, index: u16) -> bool {
        let queued = self
            .ooo_queue
            .insert(seq, batch.datagrams, index, !batch.skb_charged);
        batch.skb_charged |= queued;
        queued
    }

    #[inline(always)]
    fn note_packet(&mut self, batch: &RxBatch<'_>, packet: &Packet<'_>, id: u16, size: usize) {
        if let Some(origin) = &mut self.origin {
            (origin.flow.id, origin.size) = (id, size);
        }
        if !batch.from_ooo_queue {
            trace::received(&self.qp.number, packet);
        }
    }

    #[inline(always)]
    fn note_fast_path(&mut self, _: &RxBatch<'_>, middles: &ExpectedMiddles, count: u16) {
        trace::received_fast(&self.qp.number, middles, count.into());
    }
}
