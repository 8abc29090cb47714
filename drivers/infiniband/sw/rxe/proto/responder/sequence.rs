// SPDX-License-Identifier: GPL-2.0

//! Checking a request's PSN, and handling those that are out of order or duplicates.

use core::ops::DerefMut;

use super::{
    execute::Halt,
    history,
    Responder,
    SavedAtomicResult, //
};
use crate::{
    counter::Counter,
    fault::{
        Event,
        ResponderError,
        Syndrome, //
    },
    machine::Verdict,
    ops::ResponderOps,
    psn::Seq,
    qp::{
        State,
        Transport,
        MAX_WINDOW, //
    },
    reason::Reason,
    wire::{
        Half,
        Packet,
        PacketKind, //
    },
};

impl<S: DerefMut<Target = [SavedAtomicResult]>> Responder<S> {
    /// Handles a packet, or returns the counter of why it is dropped.
    #[inline]
    pub(super) fn process(
        &mut self,
        packet: &Packet<'_>,
        ops: &mut impl ResponderOps,
    ) -> Result<Verdict, Counter> {
        let transport = self.attributes.transport;
        if packet.opcode.transport != Some(transport) || packet.opcode.half() != Half::Responder {
            self.explain_drop(packet, Reason::OtherTransport { transport }, ops);
            return Err(Counter::DropTransport);
        }
        self.supersede(packet);
        // This also clears the flag, if an earlier packet of this run has set it.
        self.stream.stalled = !self.send_response(ops);
        if self.stream.stalled {
            return Ok(Verdict::Again);
        }
        let state = ops.state();
        if !state.receives() {
            // In the error state, the peer's late packets are no news.
            if state != State::Error {
                self.explain_drop(packet, Reason::NotReady { state }, ops);
            }
            return Err(Counter::DropState);
        }
        if state == State::Rtr
            && transport != Transport::Ud
            && !core::mem::replace(&mut self.stream.established, true)
        {
            ops.raise(Event::Established);
        }
        if packet.congested {
            self.stream.notification_point.handle_mark(ops);
        }
        let seq = packet.header.psn.near(self.stream.expected);
        match transport {
            Transport::Rc if seq > self.stream.expected => {
                return self.handle_out_of_order(seq, packet, ops)
            }
            Transport::Rc if seq < self.stream.expected => {
                return self.handle_duplicate(seq, packet, ops)
            }
            Transport::Rc => {}
            // UC abandons a message that lacks a packet, and takes the PSN of the next FIRST or
            // ONLY packet as the expected one (IBTA).
            Transport::Uc if packet.opcode.position.first => {
                (self.stream.expected, self.stream.message) = (seq, None)
            }
            Transport::Uc if seq == self.stream.expected => {}
            Transport::Uc => {
                let (psn, expected) = (seq.psn(), self.psn());
                self.explain_drop(packet, Reason::LostPacket { psn, expected }, ops);
                return Err(Counter::DropUnreliable);
            }
            // A datagram with the wrong Q_Key is dropped silently (IBTA 9.6.1.4.1).
            Transport::Ud if packet.header.qkey == self.attributes.qkey => {}
            Transport::Ud => {
                let qkey = packet.header.qkey;
                self.explain_drop(packet, Reason::Qkey { qkey }, ops);
                return Err(Counter::DropQkey);
            }
        }
        match self.execute(packet, ops) {
            Ok(packets) => {
                let stream = &mut self.stream;
                (stream.expected, stream.rnr_nak_sent) = (stream.expected.plus(packets), false);
                if transport == Transport::Rc {
                    stream.history.record(seq, packets, packet);
                }
                if !stream.gap.is_closed() {
                    // By our own convention, a selective retransmission has AckReq set. If a packet
                    // that we have NAKed comes without it, the peer is going back N and will
                    // retransmit the queued packets too. They must not be acknowledged before that,
                    // or the C driver skips a message: see `history`. The rule applies to every
                    // peer.
                    //
                    // A peer may also go back N from a packet that has AckReq. The queue is then
                    // executed and acknowledged, and its retransmissions are duplicates.
                    let going_back = stream.gap.is_declared_lost() && !packet.header.ack_request;
                    if going_back || history::may_start_renumbering(packet) {
                        ops.discard_out_of_order();
                    }
                    // With AckReq this is probably a retransmission rather than the late original,
                    // so a duplicate of it would not prove reordering.
                    if stream.gap.is_declared_lost() && packet.header.ack_request {
                        stream.gap.forget_loss();
                    }
                    stream.gap.close(ops.now());
                }
                Ok(Verdict::Done)
            }
            Err(Halt::Again) => Ok(Verdict::Again),
            Err(Halt::NoReceive) => self.handle_no_receive(packet, ops),
            Err(Halt::ResponderError(error, reason)) => {
                self.handle_error(seq, self.rejection(packet), error, reason, ops)
            }
        }
    }

    /// Handles a request beyond the expected PSN. The IBTA's responder drops it; we queue it, so
    /// that only the missing packets need be retransmitted.
    fn handle_out_of_order(
        &mut self,
        seq: Seq,
        packet: &Packet<'_>,
        ops: &mut impl ResponderOps,
    ) -> Result<Verdict, Counter> {
        if self.stream.rnr_nak_sent {
            return Err(Counter::DropOutOfOrder);
        }
        ops.count(Counter::OutOfOrderPackets);
        if self.stream.gap.is_closed() {
            self.stream.gap.open(ops.now());
        }
        if seq.since(self.stream.expected) < MAX_WINDOW {
            return Ok(Verdict::OutOfOrder(seq));
        }
        if self.stream.expected == self.stream.start {
            self.explain_first_psn(packet, ops);
        }
        Err(Counter::DropOutOfOrder)
    }

    /// Handles a request before the expected PSN. A duplicate SEND or WRITE is acknowledged, but
    /// not executed again (IBTA C9-105).
    fn handle_duplicate(
        &mut self,
        seq: Seq,
        packet: &Packet<'_>,
        ops: &mut impl ResponderOps,
    ) -> Result<Verdict, Counter> {
        if self.stream.history.contradicts(seq, packet) {
            ops.count(Counter::DuplicateMismatch);
            let reason = Reason::ChangedDuplicate { psn: seq.psn() };
            return self.handle_error(
                seq,
                self.rejection(packet),
                ResponderError::Invalid,
                reason,
                ops,
            );
        }
        if seq < self.stream.start {
            self.explain_first_psn(packet, ops);
        }
        self.stream.gap.handle_duplicate(seq);
        ops.count(Counter::DuplicateRequest);
        if !matches!(packet.opcode.kind, PacketKind::Send | PacketKind::Write) {
            return self.replay(seq, packet, ops);
        }
        let stream = &mut self.stream;
        let going_back = core::mem::replace(&mut stream.after_duplicate, seq.plus(1)) == seq;
        if !packet.header.ack_request || stream.history.forbids_ack(seq) {
            return Ok(Verdict::Done);
        }
        if going_back {
            // Acknowledge no more than this duplicate, whoever the peer is. The C driver skips a
            // message if it gets an ACK for packets that it is about to retransmit: see `history`.
            stream.ack = stream.ack.max(Some(seq));
        } else if stream.gap.is_declared_lost() && ops.first_out_of_order().is_some() {
            // The peer is probing, so our NAK for the gap was probably lost.
            self.send_ack_or_nak(self.stream.expected, Syndrome::PsnSeqError, ops);
        } else {
            stream.ack = Some(stream.last_send_or_write.max(seq));
        }
        Ok(Verdict::Done)
    }
}
