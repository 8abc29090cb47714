// SPDX-License-Identifier: GPL-2.0

//! Taking acknowledgements, responses and congestion notifications.

use core::ops::DerefMut;

use super::{
    Sender,
    Slot, //
};
use crate::{
    fault::{
        Counter,
        Status,
        Syndrome, //
    },
    host::{
        Refusal,
        SenderHost,
        Sink,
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

impl<S: DerefMut<Target = [Slot]>> Sender<S> {
    /// Takes a packet from the QP's peer. [`Self::poll`] must follow a run of these.
    #[inline]
    pub fn handle_packet(&mut self, packet: &Packet<'_>, host: &mut impl SenderHost) -> Verdict {
        self.admit(packet, host).unwrap_or_else(|reason| {
            host.count(reason);
            Verdict::Done
        })
    }

    #[inline]
    fn admit(
        &mut self,
        packet: &Packet<'_>,
        host: &mut impl SenderHost,
    ) -> Result<Verdict, Counter> {
        let kind = packet.opcode.kind;
        if kind == Kind::Cnp {
            self.handle_cnp(host);
            return Ok(Verdict::Done);
        }
        if self.attributes.transport != Transport::Rc || packet.opcode.half() != Half::Sender {
            return Err(Counter::DropTransport);
        }
        if !host.state().sends() {
            return Err(Counter::DropState);
        }
        if packet.congested && kind == Kind::ReadResponse {
            self.notifier.handle_mark(host);
            self.slow_down();
        }
        let seq = packet.header.psn.near(self.progress.acked);
        if !(self.progress.acked..self.progress.sent).contains(&seq) {
            if kind != Kind::Ack {
                self.gap.handle_duplicate(seq);
            }
            self.handle_stale(seq);
            return Err(Counter::DropStale);
        }
        self.peer_sets_migreq = !packet.header.unmigrated;
        match (kind, Syndrome::parse(packet.header.syndrome)) {
            (Kind::Ack, Some(syndrome)) => self.handle_ack(seq, syndrome, host),
            (_, Some(Syndrome::Ack)) => return self.handle_response(seq, packet, host),
            _ => return Err(Counter::DropOpcode),
        }
        Ok(Verdict::Done)
    }

    /// Returns the READ responses that are due and need no more than to be placed, and where.
    #[inline]
    pub fn middles(&self, host: &impl SenderHost) -> Option<(Middles, Sink)> {
        let (next, mtu) = (self.progress.acked, self.attributes.mtu);
        let (slot, oldest) = self
            .window
            .oldest()
            .filter(|_| self.gap.is_closed() && host.state().sends())?;
        let end = self
            .reads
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
            Sink::Request {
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

    fn handle_cnp(&mut self, host: &mut impl SenderHost) {
        host.count(Counter::CnpHandled);
        if self.attributes.transport != Transport::Rc {
            return self.governor.rate.handle_cnp();
        }
        host.share_congestion();
        self.slow_down();
    }

    /// Cuts the window for a congestion mark, once in a round trip.
    fn slow_down(&mut self) {
        let governor = &mut self.governor;
        if self.progress.acked >= governor.reduced_until {
            self.recovery.forget_undo();
            governor.cubic.reduce(governor.severity.tighten());
            governor.reduced_until = self.progress.sent.plus(1);
            governor.round_until = governor.reduced_until;
        }
    }

    #[inline]
    fn handle_ack(&mut self, seq: Seq, syndrome: Syndrome, host: &mut impl SenderHost) {
        let executed = if syndrome == Syndrome::Ack {
            seq.plus(1)
        } else {
            seq
        };
        self.acknowledge(executed, host);
        match syndrome {
            _ if !host.state().sends() => {}
            Syndrome::Refused(status) => self.fail(seq, status, host),
            // The responses to an earlier request are missing, which is dealt with first.
            _ if self.progress.acked < executed => {
                if !self.is_replaying() {
                    self.gap.open(host.now());
                }
            }
            Syndrome::Ack => {}
            Syndrome::Sequence => self.handle_sequence_nak(host),
            Syndrome::NotReady(code) => self.handle_rnr_nak(code, host),
        }
    }

    /// Notes that the peer has carried out all before `executed`, and completes what that allows.
    #[inline]
    fn acknowledge(&mut self, executed: Seq, host: &mut impl SenderHost) {
        let progress = &mut self.progress;
        progress.executed = progress.executed.max(executed);
        let mut limit = progress.executed;
        if self.reads.count() != 0 {
            let earlier = self
                .window
                .iter()
                .take_while(|(_, slot)| slot.first < limit);
            let mut open = earlier.filter(|(_, slot)| slot.end() > progress.acked);
            if let Some((_, slot)) = open.find(|(_, slot)| slot.request.operation.is_answered()) {
                limit = slot.first;
            }
        }
        progress.acked = progress.acked.max(limit);
        self.retire(host);
    }

    #[inline]
    fn handle_response(
        &mut self,
        seq: Seq,
        packet: &Packet<'_>,
        host: &mut impl SenderHost,
    ) -> Result<Verdict, Counter> {
        if seq != self.progress.acked {
            self.acknowledge(seq, host);
        }
        if seq != self.progress.acked {
            return self.handle_early_response(seq, host);
        }
        let (index, slot) = self.window.oldest().ok_or(Counter::DropStale)?;
        let (mtu, end) = (self.attributes.mtu, slot.end());
        let offset = mtu.span(seq.since(slot.first));
        // A resumed READ may begin again with any position in its opcode, so only sizes count.
        let due = slot.request.length.wrapping_sub(offset).min(mtu.bytes());
        let placed = match (slot.request.operation, packet.opcode.kind) {
            (Operation::Read(_), Kind::ReadResponse) if packet.length() == due => {
                Some(host.scatter(index, offset, packet.payload))
            }
            (Operation::Read(_), Kind::ReadResponse) => {
                host.count(Counter::MtuMismatch);
                None
            }
            (Operation::Flush { .. } | Operation::Atomic(_, Atomic::Write(_)), kind) => {
                (kind == Kind::ReadResponse && packet.payload.is_empty()).then_some(Ok(()))
            }
            (Operation::Atomic(..), Kind::AtomicAck) => {
                Some(host.scatter(index, 0, (&packet.header.value.to_ne_bytes()).into()))
            }
            _ => None,
        };
        match placed {
            None => self.fail(seq, Status::BadResponse, host),
            Some(Err(Refusal::Fault)) => self.fail(seq, Status::LocalProtection, host),
            Some(Err(Refusal::Later)) => return Ok(Verdict::Later),
            Some(Ok(())) => {
                self.progress.acked = seq.plus(1);
                self.reads.handle_response(seq.plus(1));
                if !self.gap.is_closed() {
                    self.gap.close(host.now());
                }
                if seq.plus(1) == end {
                    self.acknowledge(end, host);
                }
            }
        }
        Ok(Verdict::Done)
    }

    /// A replay reads memory afresh, so nothing may be kept that could be older than what the
    /// replay will bring before it.
    fn handle_early_response(
        &mut self,
        seq: Seq,
        host: &mut impl SenderHost,
    ) -> Result<Verdict, Counter> {
        host.count(Counter::OutOfSequence);
        if !self.is_replaying() {
            self.gap.open(host.now());
            return Ok(Verdict::Hold(seq));
        }
        if self.replay_has_begun() {
            self.gap.open(host.now());
        }
        Err(Counter::DropEarly)
    }

    /// Draws the conclusions from all that was acknowledged since the last poll.
    #[inline]
    pub(super) fn digest_progress(&mut self, now: Time, host: &mut impl SenderHost) {
        let acked = self.progress.acked;
        let before = core::mem::replace(&mut self.polled, acked);
        if acked == before || self.attributes.transport != Transport::Rc {
            return;
        }
        if self.progress.next < acked {
            self.progress.next = acked;
            self.window.seek(acked);
        }
        self.governor.rtt.handle_ack(acked, now);
        self.handle_progress(now);
        let governor = &mut self.governor;
        if before < governor.limited_until && before >= governor.reduced_until {
            let (packets, rtt) = (acked.since(before), &governor.rtt);
            governor
                .cubic
                .grow(packets, now, rtt.smoothed, rtt.shows_no_queue());
        }
        if acked > governor.round_until {
            governor.severity.relax();
            governor.round_until = self.progress.sent;
        }
        self.pause_at_random(now, host);
        let missing = acked < self.progress.executed && host.first_held() != Some(acked);
        if missing && !self.is_replaying() {
            self.gap.open(now);
        }
    }
}
