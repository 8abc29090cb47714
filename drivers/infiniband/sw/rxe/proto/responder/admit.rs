// SPDX-License-Identifier: GPL-2.0

//! Deciding whether a request is the next one, and what a fault in it leads to.

use core::ops::DerefMut;

use super::{
    execute::Halt,
    history,
    Responder,
    ResponderResource, //
};
use crate::{
    fault::{
        Counter,
        Event,
        Fault,
        Report,
        Syndrome, //
    },
    ops::{
        ResponderOps,
        Verdict, //
    },
    psn::Seq,
    qp::{
        State,
        Transport,
        MAX_WINDOW, //
    },
    wire::{
        Half,
        Kind,
        Packet, //
    },
    wqe::Received,
};

impl<S: DerefMut<Target = [ResponderResource]>> Responder<S> {
    /// Takes a packet from the QP's peer. [`Self::poll`] must follow a run of these.
    #[inline]
    pub fn handle_packet(&mut self, packet: &Packet<'_>, ops: &mut impl ResponderOps) -> Verdict {
        self.admit(packet, ops).unwrap_or_else(|reason| {
            ops.count(reason);
            Verdict::Done
        })
    }

    #[inline]
    fn admit(
        &mut self,
        packet: &Packet<'_>,
        ops: &mut impl ResponderOps,
    ) -> Result<Verdict, Counter> {
        let transport = self.attributes.transport;
        if packet.opcode.transport != Some(transport) || packet.opcode.half() != Half::Responder {
            return Err(Counter::DropTransport);
        }
        self.supersede(packet);
        if !self.send_reply(ops) {
            self.stream.stalled = true;
            return Ok(Verdict::Again);
        }
        let state = ops.state();
        if !state.receives() {
            return Err(Counter::DropState);
        }
        if state == State::Rtr
            && transport != Transport::Ud
            && !core::mem::replace(&mut self.stream.established, true)
        {
            ops.raise(Event::Established);
        }
        if packet.congested {
            self.stream.notifier.handle_mark(ops);
        }
        let seq = packet.header.psn.near(self.stream.expected);
        match transport {
            Transport::Rc if seq > self.stream.expected => return self.handle_early(seq, ops),
            Transport::Rc if seq < self.stream.expected => {
                return self.handle_duplicate(seq, packet, ops)
            }
            Transport::Rc => {}
            // A message with a gap is abandoned, and the next one is taken wherever it begins.
            Transport::Uc if packet.opcode.position.first => {
                (self.stream.expected, self.stream.message) = (seq, None)
            }
            Transport::Uc if seq == self.stream.expected => {}
            Transport::Uc => return Err(Counter::DropUnreliable),
            Transport::Ud if packet.header.qkey == self.attributes.qkey => {}
            Transport::Ud => return Err(Counter::DropQkey),
        }
        match self.execute(packet, ops) {
            Ok(packets) => {
                let stream = &mut self.stream;
                (stream.expected, stream.not_ready) = (stream.expected.plus(packets), false);
                if transport == Transport::Rc {
                    stream.history.record(seq, packets, packet);
                }
                if !stream.gap.is_closed() {
                    // A repair asks for an ACK, so this peer is going back N. It will send the
                    // rest again, and the C driver loses its place if that is acknowledged first.
                    let going_back = stream.gap.is_reported() && !packet.header.ack_request;
                    if going_back || history::may_begin_shift(packet) {
                        ops.discard_out_of_order();
                    }
                    // Few originals ask for an ACK, and every repair and probe does.
                    if stream.gap.is_reported() && packet.header.ack_request {
                        stream.gap.forget_report();
                    }
                    stream.gap.close(ops.now());
                }
                Ok(Verdict::Done)
            }
            Err(Halt::Again) => Ok(Verdict::Again),
            Err(Halt::NotReady) => self.handle_not_ready(ops),
            Err(Halt::Fault(fault)) => self.handle_fault(seq, fault, ops),
        }
    }

    fn handle_early(&mut self, seq: Seq, ops: &mut impl ResponderOps) -> Result<Verdict, Counter> {
        if self.stream.not_ready {
            return Err(Counter::DropEarly);
        }
        ops.count(Counter::OutOfSequence);
        if self.stream.gap.is_closed() {
            self.stream.gap.open(ops.now());
        }
        match seq.since(self.stream.expected) < MAX_WINDOW {
            true => Ok(Verdict::Hold(seq)),
            false => Err(Counter::DropEarly),
        }
    }

    fn handle_duplicate(
        &mut self,
        seq: Seq,
        packet: &Packet<'_>,
        ops: &mut impl ResponderOps,
    ) -> Result<Verdict, Counter> {
        if self.stream.history.contradicts(seq, packet) {
            ops.count(Counter::DuplicateMismatch);
            return self.handle_fault(seq, Fault::Invalid, ops);
        }
        self.stream.gap.handle_duplicate(seq);
        ops.count(Counter::DuplicateRequest);
        if !matches!(packet.opcode.kind, Kind::Send | Kind::Write) {
            return self.repeat(seq, packet, ops);
        }
        let stream = &mut self.stream;
        let going_back = core::mem::replace(&mut stream.after_duplicate, seq.plus(1)) == seq;
        if !packet.header.ack_request || stream.history.forbids_ack(seq) {
            return Ok(Verdict::Done);
        }
        if going_back {
            // The C driver loses its place if it is told of packets that it is about to resend.
            stream.ack = stream.ack.max(Some(seq));
        } else if stream.gap.is_reported() && ops.first_out_of_order().is_some() {
            // The peer has not heard of the hole.
            self.acknowledge(self.stream.expected, Syndrome::PsnSeqError, ops);
        } else {
            stream.ack = Some(stream.last_plain.max(seq));
        }
        Ok(Verdict::Done)
    }

    fn handle_not_ready(&mut self, ops: &mut impl ResponderOps) -> Result<Verdict, Counter> {
        if self.attributes.transport != Transport::Rc {
            self.stream.message = None;
            return Err(Counter::DropNoReceive);
        }
        ops.count(Counter::SentRnr);
        ops.discard_out_of_order();
        self.stream.not_ready = true;
        self.stream.gap.close(ops.now());
        self.acknowledge(
            self.stream.expected,
            Syndrome::RnrNak(self.attributes.rnr_timer),
            ops,
        );
        Ok(Verdict::Done)
    }

    /// Only a fault of our own stops an unreliable QP, which anyone could otherwise do.
    pub(super) fn handle_fault(
        &mut self,
        seq: Seq,
        fault: Fault,
        ops: &mut impl ResponderOps,
    ) -> Result<Verdict, Counter> {
        let (syndrome, report) = fault.reports();
        let reliable = self.attributes.transport == Transport::Rc;
        match fault {
            Fault::Access | Fault::AccessWithReceive => ops.count(Counter::ResponderAccessError),
            Fault::Invalid | Fault::ShortReceive => ops.count(Counter::ResponderInvalidRequest),
            Fault::BadReceive(_) => {}
        }
        self.stream.message = None;
        if reliable || matches!(fault, Fault::BadReceive(_)) {
            ops.enter(State::Error);
        }
        match report {
            Report::Receive(status) => {
                self.stream.receive = None;
                ops.complete(&Received::failed(status));
            }
            Report::Event(event) if reliable => ops.raise(event),
            Report::Event(_) => return Err(Counter::DropUnreliable),
        }
        if reliable {
            self.acknowledge(seq, syndrome, ops);
        }
        Ok(Verdict::Done)
    }
}
