// SPDX-License-Identifier: GPL-2.0

//! Handling ACKs, NAKs, the responses to READs and atomics, and CNPs.

use core::ops::DerefMut;

use super::{
    Requester,
    Slot, //
};
use crate::{
    counter::Counter,
    fault::{
        Status,
        Syndrome, //
    },
    machine::Verdict,
    ops::{
        OpError,
        RequesterOps, //
    },
    psn::Seq,
    qp::Transport,
    reason::Reason,
    time::Time,
    wire::{
        Half,
        Packet,
        PacketKind, //
    },
    wqe::{
        Atomic,
        Operation, //
    },
};

impl<W: 'static, S: DerefMut<Target = [Slot<W>]>> Requester<S> {
    /// Handles a packet, or returns the counter of why it is dropped.
    #[inline]
    pub(super) fn process(
        &mut self,
        packet: &Packet<'_>,
        ops: &mut impl RequesterOps<W>,
    ) -> Result<Verdict, Counter> {
        let kind = packet.opcode.kind;
        if kind == PacketKind::Cnp {
            self.handle_cnp(ops);
            return Ok(Verdict::Done);
        }
        if self.attributes.transport != Transport::Rc || packet.opcode.half() != Half::Requester {
            return Err(Counter::DropTransport);
        }
        if !ops.state().sends() {
            return Err(Counter::DropState);
        }
        if packet.congested && kind == PacketKind::ReadResponse {
            self.notification_point.handle_mark(ops);
            self.slow_down();
        }
        let seq = packet.header.psn.near(self.progress.acked);
        // An ACK, NAK or response whose PSN is not outstanding is dropped (IBTA).
        if !(self.progress.acked..self.progress.first_unsent).contains(&seq) {
            if kind != PacketKind::Ack {
                self.gap.handle_duplicate(seq);
            }
            self.handle_stale(seq);
            if !(self.progress.start..=self.progress.first_unsent).contains(&seq)
                && Syndrome::parse(packet.header.syndrome) == Some(Syndrome::PsnSeqError)
            {
                let (expected, first) = (seq.psn(), self.progress.start.psn());
                self.explain_wait(Reason::PeerExpects { expected, first }, ops);
            }
            return Err(Counter::DropStale);
        }
        self.peer_sets_migreq = !packet.header.migreq_clear;
        match (kind, Syndrome::parse(packet.header.syndrome)) {
            (PacketKind::Ack, Some(syndrome)) => self.handle_ack(seq, syndrome, ops),
            (_, Some(Syndrome::Ack)) => {
                return self.handle_read_or_atomic_response(seq, packet, ops)
            }
            _ => return Err(Counter::DropOpcode),
        }
        Ok(Verdict::Done)
    }

    fn handle_cnp(&mut self, ops: &mut impl RequesterOps<W>) {
        ops.count(Counter::CnpHandled);
        if self.attributes.transport != Transport::Rc {
            return self.congestion.rate.handle_cnp();
        }
        ops.forward_cnp();
        self.slow_down();
    }

    /// Reduces the congestion window for an ECN mark, at most once in a round trip (RFC 3168).
    fn slow_down(&mut self) {
        let congestion = &mut self.congestion;
        if self.progress.acked >= congestion.recovery_point {
            self.recovery.forget_undo();
            congestion.cubic.reduce(congestion.alpha.update_with_cnp());
            // A loss is at the PSN `acked`, but a CNP names no PSN, and may still come for an old
            // packet when all of those are acknowledged. Hence one more than for a loss: a packet
            // that is sent from now on must be acknowledged first.
            congestion.recovery_point = self.progress.first_unsent.plus(1);
            congestion.alpha_round_end = congestion.recovery_point;
        }
    }

    #[inline]
    fn handle_ack(&mut self, seq: Seq, syndrome: Syndrome, ops: &mut impl RequesterOps<W>) {
        // A NAK acknowledges all before its PSN, and an ACK that PSN too (IBTA).
        let executed = if syndrome == Syndrome::Ack {
            seq.plus(1)
        } else {
            seq
        };
        self.advance_acked(executed, ops);
        match syndrome {
            _ if !ops.state().sends() => {}
            Syndrome::FatalNak(status) => {
                self.fail(seq, status, |request| request.reason_for_nak(status), ops)
            }
            // This ACK or NAK has a PSN beyond a READ or atomic whose responses are missing, which
            // makes it an implied NAK for those (IBTA). They are retransmitted first.
            _ if self.progress.acked < executed => {
                if !self.is_retransmit_unacked() {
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
    fn advance_acked(&mut self, executed: Seq, ops: &mut impl RequesterOps<W>) {
        let progress = &mut self.progress;
        progress.executed = progress.executed.max(executed);
        let mut limit = progress.executed;
        if self.rd_atomics.count() != 0 {
            let earlier = self.wqes.iter().take_while(|entry| entry.first < limit);
            let mut open = earlier.filter(|entry| entry.end() > progress.acked);
            if let Some(entry) = open.find(|entry| entry.request.operation.is_rd_atomic()) {
                limit = entry.first;
            }
        }
        progress.acked = progress.acked.max(limit);
        self.retire(ops);
    }

    #[inline]
    fn handle_read_or_atomic_response(
        &mut self,
        seq: Seq,
        packet: &Packet<'_>,
        ops: &mut impl RequesterOps<W>,
    ) -> Result<Verdict, Counter> {
        if seq != self.progress.acked {
            self.advance_acked(seq, ops);
        }
        if seq != self.progress.acked {
            return self.handle_out_of_order(seq, ops);
        }
        let (entry, wqe) = self.wqes.oldest().ok_or(Counter::DropStale)?;
        let (mtu, end) = (self.attributes.mtu, entry.end());
        let offset = mtu.payload_of(seq.since(entry.first));
        // A READ request may be retransmitted from the middle of its PSN range. A NIC begins the
        // responses to that with FIRST, as for any READ request, but the C driver with MIDDLE
        // (`read_reply()`). So only the size is checked, and not the position in the opcode.
        let due = entry.request.length.wrapping_sub(offset).min(mtu.bytes());
        let placed = match (entry.request.operation, packet.opcode.kind) {
            (Operation::Read(_), PacketKind::ReadResponse) if packet.length() == due => {
                Some(ops.scatter(wqe, offset, packet.payload))
            }
            (Operation::Read(_), PacketKind::ReadResponse) => {
                ops.count(Counter::MtuMismatch);
                None
            }
            (Operation::Flush { .. } | Operation::Atomic(_, Atomic::Write(_)), kind) => {
                (kind == PacketKind::ReadResponse && packet.payload.is_empty()).then_some(Ok(()))
            }
            (Operation::Atomic(..), PacketKind::AtomicAck) => {
                // The consumer gets the value in host byte order, as from the C driver.
                Some(ops.scatter(wqe, 0, (&packet.header.value.to_ne_bytes()).into()))
            }
            _ => None,
        };
        match placed {
            None => {
                let reason = Reason::BadResponse {
                    kind: packet.opcode.kind,
                    payload: packet.length(),
                    mtu: mtu.bytes(),
                };
                self.fail(seq, Status::BadResponse, |_| reason, ops);
            }
            Some(Err(OpError::BadAccess)) => {
                self.fail(seq, Status::LocalProtection, |_| Reason::BadMemory, ops)
            }
            Some(Err(OpError::Again)) => return Ok(Verdict::Again),
            Some(Ok(())) => {
                self.progress.acked = seq.plus(1);
                self.rd_atomics.pop_if_complete(seq.plus(1));
                if !self.gap.is_closed() {
                    self.gap.close(ops.now());
                }
                if seq.plus(1) == end {
                    self.advance_acked(end, ops);
                }
            }
        }
        Ok(Verdict::Done)
    }

    /// Handles a response beyond the expected PSN. It is queued, except during a retransmission.
    /// The responder reads its memory again for a duplicate READ, so a queued response to the
    /// original could have older data than the replayed responses before it.
    fn handle_out_of_order(
        &mut self,
        seq: Seq,
        ops: &mut impl RequesterOps<W>,
    ) -> Result<Verdict, Counter> {
        ops.count(Counter::OutOfOrderPackets);
        if !self.is_retransmit_unacked() {
            self.gap.open(ops.now());
            return Ok(Verdict::OutOfOrder(seq));
        }
        if self.retransmit_was_answered() {
            self.gap.open(ops.now());
        }
        Err(Counter::DropOutOfOrder)
    }

    /// Updates the round-trip time, the timers and the congestion window for all that was
    /// acknowledged since the last poll.
    #[inline]
    pub(super) fn process_acks(&mut self, now: Time, ops: &mut impl RequesterOps<W>) {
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
        if before < congestion.cwnd_limited_end && before >= congestion.recovery_point {
            let (packets, rtt) = (acked.since(before), &congestion.rtt);
            congestion
                .cubic
                .grow(packets, now, rtt.smoothed, rtt.shows_no_queue());
        }
        if acked > congestion.alpha_round_end {
            congestion.alpha.update_without_cnp();
            congestion.alpha_round_end = self.progress.first_unsent;
        }
        self.add_send_jitter(now, ops);
        let missing = acked < self.progress.executed && ops.first_out_of_order() != Some(acked);
        if missing && !self.is_retransmit_unacked() {
            self.gap.open(now);
        }
    }
}
