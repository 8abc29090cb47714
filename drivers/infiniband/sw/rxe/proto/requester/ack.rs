// SPDX-License-Identifier: GPL-2.0

//! Handling ACKs, NAKs, responses and CNPs.

use core::ops::DerefMut;

use super::{
    Requester,
    Slot, //
};
use crate::{
    fault::{
        Counter,
        Status,
        Syndrome, //
    },
    ops::{
        OpError,
        PayloadSink,
        RequesterOps,
        Verdict, //
    },
    psn::Seq,
    qp::Transport,
    time::Time,
    wire::{
        Half,
        Kind,
        Middles,
        Packet, //
    },
    wqe::{
        Atomic,
        Operation, //
    },
};

impl<S: DerefMut<Target = [Slot]>> Requester<S> {
    /// Takes a packet from the QP's peer. [`Self::poll`] must follow a run of these.
    #[inline]
    pub fn handle_packet(&mut self, packet: &Packet<'_>, ops: &mut impl RequesterOps) -> Verdict {
        self.process(packet, ops).unwrap_or_else(|reason| {
            ops.count(reason);
            Verdict::Done
        })
    }

    #[inline]
    fn process(
        &mut self,
        packet: &Packet<'_>,
        ops: &mut impl RequesterOps,
    ) -> Result<Verdict, Counter> {
        let kind = packet.opcode.kind;
        if kind == Kind::Cnp {
            self.handle_cnp(ops);
            return Ok(Verdict::Done);
        }
        if self.attributes.transport != Transport::Rc || packet.opcode.half() != Half::Requester {
            return Err(Counter::DropTransport);
        }
        if !ops.state().sends() {
            return Err(Counter::DropState);
        }
        if packet.congested && kind == Kind::ReadResponse {
            self.notifier.handle_mark(ops);
            self.slow_down();
        }
        let seq = packet.header.psn.near(self.progress.acked);
        // A response whose PSN is not outstanding is dropped (IBTA).
        if !(self.progress.acked..self.progress.sent).contains(&seq) {
            if kind != Kind::Ack {
                self.gap.handle_duplicate(seq);
            }
            self.handle_stale(seq);
            return Err(Counter::DropStale);
        }
        self.peer_sets_migreq = !packet.header.unmigrated;
        match (kind, Syndrome::parse(packet.header.syndrome)) {
            (Kind::Ack, Some(syndrome)) => self.handle_ack(seq, syndrome, ops),
            (_, Some(Syndrome::Ack)) => return self.handle_response(seq, packet, ops),
            _ => return Err(Counter::DropOpcode),
        }
        Ok(Verdict::Done)
    }

    /// Returns the READ responses that are due and need no more than to be placed, and where.
    #[inline]
    pub fn middles(&self, ops: &impl RequesterOps) -> Option<(Middles, PayloadSink)> {
        let (next, mtu) = (self.progress.acked, self.attributes.mtu);
        let (slot, oldest) = self
            .wqes
            .oldest()
            .filter(|_| self.gap.is_closed() && ops.state().sends())?;
        let end = self
            .rd_atomics
            .end_of(next)
            .filter(|_| matches!(oldest.request.operation, Operation::Read(_)))?;
        let middles = Middles::new(
            Transport::Rc,
            Kind::ReadResponse,
            mtu,
            next,
            end.since(next.plus(1)),
        )?;
        Some((
            middles,
            PayloadSink::Request {
                slot,
                offset: mtu.span(next.since(oldest.first)),
            },
        ))
    }

    /// Takes back the result of [`Self::middles`], as far as the host has come with it.
    #[inline]
    pub fn handle_middles(&mut self, middles: &Middles) {
        self.progress.acked = middles.next();
    }

    fn handle_cnp(&mut self, ops: &mut impl RequesterOps) {
        ops.count(Counter::CnpHandled);
        if self.attributes.transport != Transport::Rc {
            return self.congestion.rate.handle_cnp();
        }
        ops.share_congestion();
        self.slow_down();
    }

    /// Reduces the congestion window for an ECN mark, at most once in a round trip (RFC 3168).
    fn slow_down(&mut self) {
        let congestion = &mut self.congestion;
        if self.progress.acked >= congestion.reduced_until {
            self.recovery.forget_undo();
            congestion.cubic.reduce(congestion.alpha.tighten());
            congestion.reduced_until = self.progress.sent.plus(1);
            congestion.round_until = congestion.reduced_until;
        }
    }

    #[inline]
    fn handle_ack(&mut self, seq: Seq, syndrome: Syndrome, ops: &mut impl RequesterOps) {
        // A NAK acknowledges all before its PSN, and an ACK that PSN too (IBTA).
        let executed = if syndrome == Syndrome::Ack {
            seq.plus(1)
        } else {
            seq
        };
        self.acknowledge(executed, ops);
        match syndrome {
            _ if !ops.state().sends() => {}
            Syndrome::Refused(status) => self.fail(seq, status, ops),
            // It passes a READ or atomic whose responses are missing, which makes it an implied NAK
            // for those (IBTA). They are retransmitted first.
            _ if self.progress.acked < executed => {
                if !self.is_replaying() {
                    self.gap.open(ops.now());
                }
            }
            Syndrome::Ack => {}
            Syndrome::PsnSeqError => self.handle_sequence_nak(ops),
            Syndrome::RnrNak(code) => self.handle_rnr_nak(code, ops),
        }
    }

    /// Notes that the peer has executed all before `executed`, and completes the WQEs up to the
    /// first READ or atomic that still lacks a response.
    #[inline]
    fn acknowledge(&mut self, executed: Seq, ops: &mut impl RequesterOps) {
        let progress = &mut self.progress;
        progress.executed = progress.executed.max(executed);
        let mut limit = progress.executed;
        if self.rd_atomics.count() != 0 {
            let earlier = self.wqes.iter().take_while(|(_, slot)| slot.first < limit);
            let mut open = earlier.filter(|(_, slot)| slot.end() > progress.acked);
            if let Some((_, slot)) = open.find(|(_, slot)| slot.request.operation.is_answered()) {
                limit = slot.first;
            }
        }
        progress.acked = progress.acked.max(limit);
        self.retire(ops);
    }

    #[inline]
    fn handle_response(
        &mut self,
        seq: Seq,
        packet: &Packet<'_>,
        ops: &mut impl RequesterOps,
    ) -> Result<Verdict, Counter> {
        if seq != self.progress.acked {
            self.acknowledge(seq, ops);
        }
        if seq != self.progress.acked {
            return self.handle_early_response(seq, ops);
        }
        let (index, slot) = self.wqes.oldest().ok_or(Counter::DropStale)?;
        let (mtu, end) = (self.attributes.mtu, slot.end());
        let offset = mtu.span(seq.since(slot.first));
        // The responses to a resumed READ begin with FIRST from a NIC and with MIDDLE from the C
        // driver. So only the size is checked, and not the position in the opcode.
        let due = slot.request.length.wrapping_sub(offset).min(mtu.bytes());
        let placed = match (slot.request.operation, packet.opcode.kind) {
            (Operation::Read(_), Kind::ReadResponse) if packet.length() == due => {
                Some(ops.scatter(index, offset, packet.payload))
            }
            (Operation::Read(_), Kind::ReadResponse) => {
                ops.count(Counter::MtuMismatch);
                None
            }
            (Operation::Flush { .. } | Operation::Atomic(_, Atomic::Write(_)), kind) => {
                (kind == Kind::ReadResponse && packet.payload.is_empty()).then_some(Ok(()))
            }
            (Operation::Atomic(..), Kind::AtomicAck) => {
                Some(ops.scatter(index, 0, (&packet.header.value.to_ne_bytes()).into()))
            }
            _ => None,
        };
        match placed {
            None => self.fail(seq, Status::BadResponse, ops),
            Some(Err(OpError::Fault)) => self.fail(seq, Status::LocalProtection, ops),
            Some(Err(OpError::Again)) => return Ok(Verdict::Again),
            Some(Ok(())) => {
                self.progress.acked = seq.plus(1);
                self.rd_atomics.handle_response(seq.plus(1));
                if !self.gap.is_closed() {
                    self.gap.close(ops.now());
                }
                if seq.plus(1) == end {
                    self.acknowledge(end, ops);
                }
            }
        }
        Ok(Verdict::Done)
    }

    /// Handles a response beyond the expected PSN. It is queued, except during a retransmission.
    /// The responder reads its memory again for a duplicate READ, so a queued response to the
    /// original could have older data than the replayed responses before it.
    fn handle_early_response(
        &mut self,
        seq: Seq,
        ops: &mut impl RequesterOps,
    ) -> Result<Verdict, Counter> {
        ops.count(Counter::OutOfSequence);
        if !self.is_replaying() {
            self.gap.open(ops.now());
            return Ok(Verdict::Hold(seq));
        }
        if self.replay_has_begun() {
            self.gap.open(ops.now());
        }
        Err(Counter::DropEarly)
    }

    /// Updates the round-trip time, the timers and the congestion window for all that was
    /// acknowledged since the last poll.
    #[inline]
    pub(super) fn process_acks(&mut self, now: Time, ops: &mut impl RequesterOps) {
        let acked = self.progress.acked;
        let before = core::mem::replace(&mut self.polled, acked);
        if acked == before || self.attributes.transport != Transport::Rc {
            return;
        }
        if self.progress.next < acked {
            self.progress.next = acked;
            self.wqes.seek(acked);
        }
        self.congestion.rtt.handle_ack(acked, now);
        self.handle_progress(now);
        let congestion = &mut self.congestion;
        if before < congestion.limited_until && before >= congestion.reduced_until {
            let (packets, rtt) = (acked.since(before), &congestion.rtt);
            congestion
                .cubic
                .grow(packets, now, rtt.smoothed, rtt.shows_no_queue());
        }
        if acked > congestion.round_until {
            congestion.alpha.relax();
            congestion.round_until = self.progress.sent;
        }
        self.pause_at_random(now, ops);
        let missing = acked < self.progress.executed && ops.first_out_of_order() != Some(acked);
        if missing && !self.is_replaying() {
            self.gap.open(now);
        }
    }
}
