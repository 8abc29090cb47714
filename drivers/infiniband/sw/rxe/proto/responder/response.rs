// SPDX-License-Identifier: GPL-2.0

//! Sending ACKs, NAKs and responses, and replaying the response to a duplicate request.

use core::ops::DerefMut;

use super::{
    execute::Halt,
    Responder,
    SavedAtomicResult, //
};
use crate::{
    access::RemoteAddr,
    counter::Counter,
    fault::{
        ResponderError,
        Syndrome, //
    },
    machine::Verdict,
    ops::{
        OpError,
        ResponderOps, //
    },
    psn::Seq,
    qp::Transport,
    reason::Reason,
    wire::{
        Ack,
        Header,
        ImmOrIethKind,
        Opcode,
        Outgoing,
        Packet,
        PacketKind,
        Position, //
    },
};

/// What remains of the responses to a READ.
#[derive(Clone, Copy)]
pub(super) struct ReadResponses {
    pub(super) seq: Seq,
    target: RemoteAddr,
    left: u32,
    first: bool,
    /// Whether the request is a duplicate.
    duplicate: bool,
}

/// A response that has yet to leave.
#[derive(Clone, Copy)]
pub(super) enum Response {
    Read(ReadResponses),
    /// The PSN of a compare-and-swap or fetch-and-add, and the original value of its word.
    AtomicAck(Seq, u64),
}

impl Response {
    pub(super) fn read(seq: Seq, request: &Header, duplicate: bool) -> Self {
        Self::Read(ReadResponses {
            seq,
            target: request.target,
            left: request.length,
            first: true,
            duplicate,
        })
    }

    /// Returns the response to a FLUSH or ATOMIC_WRITE: a zero-length READ response (IBTA annex
    /// A19).
    pub(super) fn empty(seq: Seq) -> Self {
        Self::read(seq, &Header::default(), false)
    }
}

impl<S: DerefMut<Target = [SavedAtomicResult]>> Responder<S> {
    #[inline]
    fn header(&self, seq: Seq, syndrome: Syndrome) -> Header {
        Header {
            qpn: self.attributes.peer,
            psn: seq.psn(),
            syndrome: syndrome.emit(),
            msn: self.stream.msn,
            ..Header::default()
        }
    }

    /// Sends an ACK or a NAK. If the ops cannot send it, it is treated like one that the network
    /// lost.
    pub(super) fn send_ack_or_nak(
        &mut self,
        seq: Seq,
        syndrome: Syndrome,
        ops: &mut impl ResponderOps,
    ) {
        self.stream.ack = None;
        ops.withdraw_ack();
        if let Some(packet) = Outgoing::header_only(PacketKind::Ack, self.header(seq, syndrome)) {
            let _ = ops.transmit_control(&packet);
            if syndrome == Syndrome::Ack && self.stream.history.needs_two_acks(seq) {
                let _ = ops.transmit_control(&packet);
            }
        }
    }

    /// Ensures that the ACK of the message that `packet` ends leaves before any request that the
    /// consumer posts on seeing its completion. Programs expect their send to complete before the
    /// reply to it arrives, as it does on a NIC.
    #[inline]
    pub(super) fn ack_before_completion(
        &mut self,
        packet: &Packet<'_>,
        ops: &mut impl ResponderOps,
    ) {
        let ack = Ack::new(self.stream.expected.psn(), self.stream.msn.wrapping_add(1));
        if !packet.header.migreq_clear {
            return ops.share_ack(ack);
        }
        // For the C driver the ACK cannot be left to our requester, which would send it only once,
        // and perhaps among READ responses: see `history`.
        if let Some(ack) = ack.packet(self.attributes.peer) {
            let _ = ops.transmit_control(&ack);
            if !packet.opcode.position.first {
                let _ = ops.transmit_control(&ack);
            }
        }
        ops.send_batch();
        self.stream.acknowledged = true;
    }

    /// Sends as much of the pending response as it can, and returns whether none is left.
    #[inline]
    pub(super) fn send_response(&mut self, ops: &mut impl ResponderOps) -> bool {
        if let Some(response) = self.stream.response {
            self.stream.response = match response {
                _ if !ops.state().receives() => None,
                Response::Read(data) => self.send_read_responses(data, ops).map(Response::Read),
                Response::AtomicAck(seq, value) => {
                    let header = Header {
                        value,
                        ..self.header(seq, Syndrome::Ack)
                    };
                    if let Some(packet) = Outgoing::header_only(PacketKind::AtomicAck, header) {
                        let _ = ops.transmit_control(&packet);
                    }
                    None
                }
            };
            if self.stream.response.is_none() {
                ops.withdraw_ack();
            }
        }
        self.stream.response.is_none()
    }

    /// Sends READ responses, and returns what remains.
    fn send_read_responses(
        &mut self,
        mut data: ReadResponses,
        ops: &mut impl ResponderOps,
    ) -> Option<ReadResponses> {
        let (now, mtu) = (ops.now(), self.attributes.mtu.bytes());
        if ops.take_cnp() {
            self.stream.rate.handle_cnp();
        }
        self.stream.rate.poll(now);
        let opcode = |first, last| {
            Opcode::find(
                Transport::Rc,
                PacketKind::ReadResponse,
                Position { first, last },
                ImmOrIethKind::None,
            )
        };
        let header = self.header(data.seq, Syndrome::Ack);
        let mut packet = Outgoing {
            opcode: opcode(true, true)?,
            header,
            payload: 0,
            count: 1,
        };
        while self.stream.pacer.admits(now) {
            packet.payload = data.left.min(mtu);
            let last = data.left <= mtu;
            packet.opcode = opcode(data.first, last)?;
            packet.header.psn = data.seq.psn();
            let cost = self.stream.rate.cost(packet.size(), &self.attributes);
            let middle_packets = self.attributes.mtu.packets(data.left).saturating_sub(1);
            packet.count = if data.first {
                1
            } else {
                middle_packets
                    .min(self.stream.pacer.allowance(cost, now))
                    .max(1)
            };
            let count = match ops.transmit_response(&packet, data.target) {
                Ok(count) => count,
                Err(OpError::Again) => break,
                Err(OpError::BadAccess) => {
                    self.nak_read(
                        data.seq,
                        ResponderError::Access,
                        Reason::BadMemory,
                        data.duplicate,
                        ops,
                    );
                    return None;
                }
            };
            self.stream
                .pacer
                .charge(cost.saturating_mul(count.into()), now);
            self.stream.rate.record(packet.size(), count);
            if last {
                return None;
            }
            let bytes = self.attributes.mtu.payload_of(count);
            (data.seq, data.target) = (data.seq.plus(count), data.target.plus(bytes));
            (data.left, data.first) = (data.left.wrapping_sub(bytes), false);
        }
        Some(data)
    }

    /// Replays the response to a duplicate request (IBTA). A READ reads memory again. A
    /// compare-and-swap or fetch-and-add gets its saved result, and a FLUSH or ATOMIC_WRITE only
    /// its empty response.
    ///
    /// A READ that runs beyond the expected PSN cannot be part of one that was executed, and an
    /// atomic whose result is gone cannot be answered. Both are dropped silently, as in the C
    /// driver (`duplicate_request()`).
    pub(super) fn replay(
        &mut self,
        seq: Seq,
        packet: &Packet<'_>,
        ops: &mut impl ResponderOps,
    ) -> Result<Verdict, Counter> {
        let header = &packet.header;
        self.stream.response = Some(match packet.opcode.kind {
            PacketKind::Read
                if seq.plus(self.attributes.mtu.packets(header.length)) > self.stream.expected =>
            {
                return Err(Counter::DropStale);
            }
            PacketKind::Read => match self.check_read(header, ops) {
                Ok(()) => Response::read(seq, header, true),
                Err(Halt::ResponderError(error, reason)) => {
                    self.nak_read(seq, error, reason, true, ops);
                    return Ok(Verdict::Done);
                }
                Err(Halt::Again | Halt::NoReceive) => return Ok(Verdict::Again),
            },
            PacketKind::Flush | PacketKind::AtomicWrite => Response::empty(seq),
            _ => {
                let mut results = self.atomic_results.iter().filter_map(|saved| saved.0);
                let (_, value) = results
                    .find(|(atomic, _)| *atomic == seq)
                    .ok_or(Counter::DropStale)?;
                Response::AtomicAck(seq, value)
            }
        });
        Ok(Verdict::Done)
    }
}
