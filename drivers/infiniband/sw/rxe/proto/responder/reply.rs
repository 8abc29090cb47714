// SPDX-License-Identifier: GPL-2.0

//! Sending acknowledgements and responses, and answering a request for the second time.

use core::ops::DerefMut;

use super::{
    execute::Halt,
    Responder,
    ResponderResource, //
};
use crate::{
    access::RemoteAddr,
    fault::{
        Counter,
        Fault,
        Syndrome, //
    },
    ops::{
        OpError,
        PayloadSource,
        ResponderOps,
        Verdict, //
    },
    psn::Seq,
    qp::Transport,
    wire::{
        Ack,
        Header,
        Kind,
        Opcode,
        Outgoing,
        Packet,
        Position,
        Trailer, //
    },
};

/// What remains of the responses to a READ.
#[derive(Clone, Copy)]
pub(super) struct Data {
    pub(super) seq: Seq,
    target: RemoteAddr,
    left: u32,
    first: bool,
    /// Whether the request is a duplicate.
    repeat: bool,
}

/// A response that has yet to leave.
#[derive(Clone, Copy)]
pub(super) enum Reply {
    Data(Data),
    /// What an atomic found.
    Original(Seq, u64),
}

impl Reply {
    pub(super) fn data(seq: Seq, request: &Header, repeat: bool) -> Self {
        Self::Data(Data {
            seq,
            target: request.target,
            left: request.length,
            first: true,
            repeat,
        })
    }

    pub(super) fn empty(seq: Seq) -> Self {
        Self::data(seq, &Header::default(), false)
    }
}

impl<S: DerefMut<Target = [ResponderResource]>> Responder<S> {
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

    /// Sends an ACK or a NAK. One that the host cannot send is as good as lost.
    pub(super) fn acknowledge(
        &mut self,
        seq: Seq,
        syndrome: Syndrome,
        ops: &mut impl ResponderOps,
    ) {
        self.stream.ack = None;
        ops.withdraw_ack();
        if let Some(packet) = Outgoing::bare(Kind::Ack, self.header(seq, syndrome)) {
            let _ = ops.transmit(&packet, PayloadSource::Control);
            if syndrome == Syndrome::Ack && self.stream.history.needs_two_acks(seq) {
                let _ = ops.transmit(&packet, PayloadSource::Control);
            }
        }
    }

    /// Sees to it that the ACK of the message that `packet` ends leaves before any answer to that.
    #[inline]
    pub(super) fn acknowledge_ahead(&mut self, packet: &Packet<'_>, ops: &mut impl ResponderOps) {
        let ack = Ack::new(self.stream.expected.psn(), self.stream.msn.wrapping_add(1));
        if !packet.header.unmigrated {
            return ops.share_ack(ack);
        }
        // The sender would send one copy, and perhaps among READ responses: see `history`.
        if let Some(ack) = ack.packet(self.attributes.peer) {
            let _ = ops.transmit(&ack, PayloadSource::Control);
            if !packet.opcode.position.first {
                let _ = ops.transmit(&ack, PayloadSource::Control);
            }
        }
        ops.flush();
        self.stream.acknowledged = true;
    }

    /// Goes on with the reply, and returns whether none is left.
    #[inline]
    pub(super) fn send_reply(&mut self, ops: &mut impl ResponderOps) -> bool {
        if let Some(reply) = self.stream.reply {
            self.stream.reply = match reply {
                _ if !ops.state().receives() => None,
                Reply::Data(data) => self.send_data(data, ops).map(Reply::Data),
                Reply::Original(seq, value) => {
                    let header = Header {
                        value,
                        ..self.header(seq, Syndrome::Ack)
                    };
                    if let Some(packet) = Outgoing::bare(Kind::AtomicAck, header) {
                        let _ = ops.transmit(&packet, PayloadSource::Control);
                    }
                    None
                }
            };
            if self.stream.reply.is_none() {
                ops.withdraw_ack();
            }
        }
        self.stream.reply.is_none()
    }

    /// Sends READ responses, and returns what remains.
    fn send_data(&mut self, mut data: Data, ops: &mut impl ResponderOps) -> Option<Data> {
        let (now, mtu) = (ops.now(), self.attributes.mtu.bytes());
        if ops.take_congestion() {
            self.stream.rate.handle_cnp();
        }
        self.stream.rate.poll(now);
        let opcode = |first, last| {
            Opcode::find(
                Transport::Rc,
                Kind::ReadResponse,
                Position { first, last },
                Trailer::None,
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
            let middles = self.attributes.mtu.packets(data.left).saturating_sub(1);
            packet.count = if data.first {
                1
            } else {
                middles.min(self.stream.pacer.allowance(cost, now)).max(1)
            };
            let count = match ops.transmit(&packet, PayloadSource::Memory(data.target)) {
                Ok(count) => count,
                Err(OpError::Again) => break,
                Err(OpError::Fault) => {
                    self.refuse_read(data.seq, Fault::Access, data.repeat, ops);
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
            let bytes = self.attributes.mtu.span(count);
            (data.seq, data.target) = (data.seq.plus(count), data.target.plus(bytes));
            (data.left, data.first) = (data.left.wrapping_sub(bytes), false);
        }
        Some(data)
    }

    /// A stale copy of a READ may name memory that has rightly gone since, so it must not stop
    /// the QP. Its NAK reaches a requester only if that still waits for the data.
    fn refuse_read(&mut self, seq: Seq, fault: Fault, repeat: bool, ops: &mut impl ResponderOps) {
        if repeat {
            self.acknowledge(seq, fault.reports().0, ops);
        } else {
            let _ = self.handle_fault(seq, fault, ops);
        }
    }

    /// Answers a duplicate. A READ is carried out again; nothing else is.
    pub(super) fn repeat(
        &mut self,
        seq: Seq,
        packet: &Packet<'_>,
        ops: &mut impl ResponderOps,
    ) -> Result<Verdict, Counter> {
        let header = &packet.header;
        self.stream.reply = Some(match packet.opcode.kind {
            Kind::Read
                if seq.plus(self.attributes.mtu.packets(header.length)) > self.stream.expected =>
            {
                return Err(Counter::DropStale);
            }
            Kind::Read => match self.check_read(header, ops) {
                Ok(()) => Reply::data(seq, header, true),
                Err(Halt::Fault(fault)) => {
                    self.refuse_read(seq, fault, true, ops);
                    return Ok(Verdict::Done);
                }
                Err(Halt::Again | Halt::NotReady) => return Ok(Verdict::Again),
            },
            Kind::Flush | Kind::AtomicWrite => Reply::empty(seq),
            _ => {
                let mut results = self.saved.iter().filter_map(|saved| saved.0);
                let (_, value) = results
                    .find(|(saved, _)| *saved == seq)
                    .ok_or(Counter::DropStale)?;
                Reply::Original(seq, value)
            }
        });
        Ok(Verdict::Done)
    }
}
