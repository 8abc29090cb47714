// SPDX-License-Identifier: GPL-2.0

//! Requests that are not executed: what the peer and the consumer are told, and why.

use core::ops::DerefMut;

use super::{
    Responder,
    SavedAtomicResult, //
};
use crate::{
    counter::Counter,
    fault::{
        LocalNotice,
        ResponderError,
        Syndrome, //
    },
    machine::Verdict,
    ops::ResponderOps,
    psn::Seq,
    qp::{
        State,
        Transport, //
    },
    reason::{
        Reason,
        Rejection, //
    },
    wire::{
        Packet,
        PacketKind, //
    },
    wqe::Received,
};

impl<S: DerefMut<Target = [SavedAtomicResult]>> Responder<S> {
    /// Returns a rejection of `packet` of which nobody is told.
    #[inline]
    pub(super) fn rejection(&self, packet: &Packet<'_>) -> Rejection {
        Rejection {
            kind: packet.opcode.kind,
            source: match packet.opcode.transport {
                Some(Transport::Ud) => packet.header.source,
                _ => self.attributes.peer,
            },
            nak: None,
            receive: None,
        }
    }

    #[inline]
    pub(super) fn explain_drop(
        &self,
        packet: &Packet<'_>,
        reason: Reason,
        ops: &mut impl ResponderOps,
    ) {
        ops.explain(self.rejection(packet), reason);
    }

    /// Explains a packet whose PSN shows that the two ends have not agreed on the first.
    #[inline]
    pub(super) fn explain_first_psn(&self, packet: &Packet<'_>, ops: &mut impl ResponderOps) {
        let (psn, expected) = (packet.header.psn, self.stream.start.psn());
        self.explain_drop(packet, Reason::FirstPsn { psn, expected }, ops);
    }

    /// Handles a request that needs a receive WQE and finds none. RC sends an RNR NAK, and UC and
    /// UD drop the message (IBTA).
    pub(super) fn handle_no_receive(
        &mut self,
        packet: &Packet<'_>,
        ops: &mut impl ResponderOps,
    ) -> Result<Verdict, Counter> {
        if self.attributes.transport != Transport::Rc {
            self.stream.message = None;
            self.explain_drop(packet, Reason::NoReceive, ops);
            return Err(Counter::DropNoReceive);
        }
        ops.count(Counter::SentRnr);
        ops.discard_out_of_order();
        self.stream.rnr_nak_sent = true;
        self.stream.gap.close(ops.now());
        self.send_ack_or_nak(
            self.stream.expected,
            Syndrome::RnrNak(self.attributes.rnr_timer),
            ops,
        );
        Ok(Verdict::Done)
    }

    /// Handles a request that cannot be executed. An RC QP sends a NAK and enters the error state
    /// (IBTA).
    ///
    /// A UC or UD QP sends no NAK. As in the C driver, it enters the error state only for its
    /// consumer's mistake, [`ResponderError::BadReceive`]: otherwise anyone who can send it a
    /// packet could stop it. On UC a receive that is merely too short fails just that WQE, by our
    /// own choice.
    #[cold]
    pub(super) fn handle_error(
        &mut self,
        seq: Seq,
        mut rejection: Rejection,
        error: ResponderError,
        reason: Reason,
        ops: &mut impl ResponderOps,
    ) -> Result<Verdict, Counter> {
        let (nak, notice) = error.nak_and_notice();
        let reliable = self.attributes.transport == Transport::Rc;
        match error {
            ResponderError::Access | ResponderError::AccessWithReceive => {
                ops.count(Counter::ResponderAccessError)
            }
            ResponderError::Invalid | ResponderError::ShortReceive => {
                ops.count(Counter::ResponderInvalidRequest)
            }
            ResponderError::BadReceive(_) | ResponderError::Internal => {}
        }
        self.stream.message = None;
        if reliable || matches!(error, ResponderError::BadReceive(_)) {
            ops.enter(State::Error);
        }
        rejection.nak = reliable.then_some(nak);
        if let LocalNotice::Receive(status) = notice {
            rejection.receive = Some(status);
        }
        // First, so that a consumer which sees the failure finds its reason.
        ops.explain(rejection, reason);
        match notice {
            LocalNotice::Receive(status) => {
                self.stream.recv_wqe_size = None;
                ops.complete(&Received::failed(status));
            }
            LocalNotice::Event(event) if reliable => ops.raise(event),
            LocalNotice::Event(_) => return Err(Counter::DropUnreliable),
        }
        if reliable {
            self.send_ack_or_nak(seq, Syndrome::FatalNak(nak), ops);
        }
        Ok(Verdict::Done)
    }

    /// Sends a NAK for a READ that fails its checks.
    ///
    /// For a duplicate the QP stays out of the error state, which is our own exception to the rule
    /// for fatal NAKs. A stale duplicate may name memory that the consumer has rightly deregistered
    /// since. The requester drops the NAK unless that PSN is still outstanding.
    #[cold]
    pub(super) fn nak_read(
        &mut self,
        seq: Seq,
        error: ResponderError,
        reason: Reason,
        duplicate: bool,
        ops: &mut impl ResponderOps,
    ) {
        let (nak, _) = error.nak_and_notice();
        let rejection = Rejection {
            kind: PacketKind::Read,
            source: self.attributes.peer,
            nak: Some(nak),
            receive: None,
        };
        if duplicate {
            ops.explain(rejection, reason);
            self.send_ack_or_nak(seq, Syndrome::FatalNak(nak), ops);
        } else {
            let _ = self.handle_error(seq, rejection, error, reason, ops);
        }
    }
}
