// SPDX-License-Identifier: GPL-2.0

//! Turning requests into packets, as far as the window, the pacer and the host allow.

use core::ops::DerefMut;

use super::{
    Sender,
    Slot, //
};
use crate::{
    congestion::Pacer,
    fault::Status,
    host::{
        Refusal,
        SenderHost,
        Source, //
    },
    qp::{
        State,
        Transport,
        MAX_READS, //
    },
    time::Time,
    wire::{
        Header,
        Kind,
        Opcode,
        Outgoing,
        Position,
        Trailer, //
    },
    wqe::{
        Atomic,
        Extra,
        Local,
        Operation, //
    },
};

/// An ACK is asked for at least this often, in bytes.
const MAX_ACK_INTERVAL: u32 = 256 << 10;
/// A Q_Key with this bit in a request stands for the QP's own.
const OWN_QKEY: u32 = 1 << 31;

/// Why a request goes no further.
enum Stop {
    Wait,
    Fail(Status),
}

impl From<Refusal> for Stop {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Later => Self::Wait,
            Refusal::Fault => Self::Fail(Status::LocalProtection),
        }
    }
}

/// What stays the same throughout one round of sending.
struct Round {
    now: Time,
    /// The time between packets that the window asks for.
    spacing: u64,
}

impl<S: DerefMut<Target = [Slot]>> Sender<S> {
    pub(super) fn transmit(&mut self, now: Time, host: &mut impl SenderHost) {
        let governor = &mut self.governor;
        governor.pacer.stop_waiting();
        governor.rate.poll(now);
        if self.recovery.is_paused() {
            return;
        }
        // On a short path the bucket would never run dry.
        let long = governor.rtt.least > Pacer::BURST;
        let spacing = if long {
            governor.cubic.spacing(governor.rtt.least)
        } else {
            0
        };
        let (round, mut sent) = (Round { now, spacing }, false);
        loop {
            self.end_repair();
            let before = self.progress.next;
            let outcome = self.send_current(&round, host);
            sent |= self.progress.next != before;
            if self.attributes.transport != Transport::Rc {
                self.progress.acked = self.progress.next;
            }
            if let Err(Stop::Fail(status)) = outcome {
                self.window.fail_current(status);
            }
            self.retire(host);
            if outcome.is_err() && !self.ask_again(host) {
                break;
            }
        }
        if sent && self.attributes.transport == Transport::Rc {
            let now = host.now();
            self.recovery.handle_sent(now);
            host.note_request(now);
            if let Some(ack) = host
                .swap_ack(None)
                .and_then(|ack| ack.packet(self.attributes.peer))
            {
                let _ = host.transmit(&ack, Source::Control);
            }
        }
    }

    /// Goes back to a packet that asked for no ACK, if the request that was to ask will not leave.
    #[inline]
    fn ask_again(&mut self, host: &impl SenderHost) -> bool {
        let stuck = |(_, slot): (_, &Slot)| {
            slot.failure.is_some()
                || host.state() == State::SendDrain && !self.window.current_has_begun()
        };
        let Some(seq) = self
            .progress
            .unasked
            .filter(|_| self.window.current().is_some_and(stuck))
        else {
            return false;
        };
        self.progress.unasked = None;
        if seq >= self.progress.acked {
            self.progress.next = seq;
            self.window.seek(seq);
        }
        seq >= self.progress.acked
    }

    /// Returns whether the next request can leave at once, so that one ACK can serve both.
    #[inline]
    fn is_followed(&mut self, host: &mut impl SenderHost) -> bool {
        if self.room() < 2 || self.recovery.repair_end().is_some() || host.state() != State::Rts {
            return false;
        }
        if self.window.following().is_none() {
            self.fetch(host);
        }
        self.window.following().is_some_and(|slot| {
            let plain = matches!(
                slot.request.operation,
                Operation::Send(_) | Operation::Write(..)
            );
            plain && slot.failure.is_none() && !slot.request.fence
        })
    }

    #[inline]
    fn fetch(&mut self, host: &mut impl SenderHost) -> Option<()> {
        let request = host.fetch(self.window.vacancy()?)?;
        let packets = self.attributes.mtu.packets(request.length);
        let failure = match request.operation {
            Operation::Datagram { .. } if packets > 1 => Some(Status::LocalLength),
            _ => request.flaw(self.attributes.transport),
        };
        let packets = match request.operation {
            _ if failure.is_some() => 0,
            Operation::Local(_) => 0,
            Operation::Atomic(..) | Operation::Flush { .. } => 1,
            _ => packets,
        };
        let first = self.progress.assigned;
        self.progress.assigned = first.plus(packets);
        self.window.push(Slot {
            request,
            first,
            packets,
            failure,
        });
        Some(())
    }

    /// Sends some of the request under the cursor. Success means that there may be more to do.
    #[inline]
    fn send_current(&mut self, round: &Round, host: &mut impl SenderHost) -> Result<(), Stop> {
        let fresh = !self.window.current_has_begun();
        if !host.state().sends() || fresh && host.state() != State::Rts {
            return Err(Stop::Wait);
        }
        if self.window.current().is_none() {
            self.fetch(host).ok_or(Stop::Wait)?;
        }
        let (index, &slot) = self.window.current().ok_or(Stop::Wait)?;
        if slot.failure.is_some() || fresh && slot.request.fence && self.reads.count() != 0 {
            return Err(Stop::Wait);
        }
        match slot.request.operation {
            Operation::Local(local) if fresh => self.execute(index, &slot, local, host)?,
            Operation::Local(_) => {}
            operation if operation.is_answered() => {
                self.send_question(index, &slot, round, host)?
            }
            _ => self.send_data(index, &slot, round, host)?,
        }
        if self.progress.next >= slot.end() {
            self.window.step();
        }
        Ok(())
    }

    fn execute(
        &self,
        index: usize,
        slot: &Slot,
        local: Local,
        host: &mut impl SenderHost,
    ) -> Result<(), Stop> {
        // An earlier READ may still have to write through the key that is to go.
        let reading = local == Local::Invalidate && self.reads.count() != 0;
        if reading || slot.request.fence && self.window.has_begun() {
            return Err(Stop::Wait);
        }
        host.execute(index)
            .map_err(|refusal| match (refusal, local) {
                (Refusal::Later, _) => Stop::Wait,
                (Refusal::Fault, Local::Bind) => Stop::Fail(Status::Bind),
                (Refusal::Fault, _) => Stop::Fail(Status::LocalOperation),
            })
    }

    /// Returns how many more packets the window has room for.
    #[inline]
    fn room(&self) -> u32 {
        let in_flight = self.progress.next.since(self.progress.acked);
        self.governor.cubic.window().saturating_sub(in_flight)
    }

    #[inline]
    fn note_limited(&mut self) {
        self.governor.limited_until = self.progress.next;
    }

    /// Moves past `packets` positions, for which a packet has just left.
    #[inline]
    fn advance(&mut self, packets: u32, asked: bool, now: Time) {
        let progress = &mut self.progress;
        if asked {
            (progress.asked, progress.unasked) = (progress.next, None);
            if progress.next == progress.sent {
                self.governor.rtt.start(progress.next, now);
            }
        }
        progress.next = progress.next.plus(packets);
        progress.sent = progress.sent.max(progress.next);
        self.window.begin_current();
    }

    /// Sends packets of a SEND or WRITE.
    #[inline]
    fn send_data(
        &mut self,
        index: usize,
        slot: &Slot,
        round: &Round,
        host: &mut impl SenderHost,
    ) -> Result<(), Stop> {
        let (request, attributes) = (&slot.request, self.attributes);
        let mut header = Header {
            qpn: attributes.peer,
            length: request.length,
            ..Header::default()
        };
        let kind = match request.operation {
            Operation::Send(extra) => {
                header.extra = extra;
                Kind::Send
            }
            Operation::Write(target, extra) => {
                (header.target, header.extra) = (target, extra);
                Kind::Write
            }
            Operation::Datagram { extra, qpn, qkey } => {
                (header.extra, header.qpn, header.source) = (extra, qpn, attributes.qpn);
                header.qkey = if qkey & OWN_QKEY == 0 {
                    qkey
                } else {
                    attributes.qkey
                };
                Kind::Send
            }
            _ => return Err(Stop::Fail(Status::LocalOperation)),
        };
        let trailer = match header.extra {
            Extra::None => Trailer::None,
            Extra::Immediate(_) => Trailer::Immediate,
            Extra::Invalidate(_) => Trailer::Invalidate,
        };
        let solicits = request.solicited && (kind == Kind::Send || trailer != Trailer::None);
        let opcode = |first, last| {
            let trailer = if last { trailer } else { Trailer::None };
            Opcode::find(
                attributes.transport,
                kind,
                Position { first, last },
                trailer,
            )
            .ok_or(Stop::Fail(Status::LocalOperation))
        };

        let reliable = attributes.transport == Transport::Rc;
        let mut stop = self
            .recovery
            .repair_end()
            .unwrap_or(slot.end())
            .min(slot.end());
        let limited = reliable && self.room() < stop.since(self.progress.next);
        if limited {
            stop = self.progress.next.plus(self.room());
        }
        let mtu = attributes.mtu;
        let interval = match self.recovery.repair_end() {
            // By this the peer tells a repair from going back N.
            Some(_) => 0,
            None => (self.governor.cubic.window() / 2).min(mtu.packets(MAX_ACK_INTERVAL)),
        };
        let mut packet = Outgoing {
            opcode: opcode(true, true)?,
            header,
            payload: 0,
            count: 1,
        };
        while self.progress.next < stop {
            if !self.governor.pacer.admits(round.now) {
                if limited {
                    self.note_limited();
                }
                return Err(Stop::Wait);
            }
            let seq = self.progress.next;
            let offset = mtu.span(seq.since(slot.first));
            let (left, last) = (
                request.length.wrapping_sub(offset),
                seq.plus(1) == slot.end(),
            );
            packet.opcode = opcode(offset == 0, last)?;
            packet.payload = left.min(mtu.bytes());

            let cost = self
                .governor
                .rate
                .cost(packet.size(), &attributes)
                .max(round.spacing);

            // How many packets can leave before one that must ask for an ACK.
            let unasked = seq.since(self.progress.asked);
            let mut quiet = if reliable {
                interval.saturating_sub(unasked)
            } else {
                u32::MAX
            };
            let few = unasked < slot.packets.saturating_mul(self.window.capacity() / 4);
            if !(last && reliable && few && self.is_followed(host)) {
                quiet = quiet.min(stop.since(seq.plus(1)));
            }
            let run = quiet.min(self.governor.pacer.allowance(cost, round.now));
            packet.count = if offset == 0 || last { 1 } else { run.max(1) };
            packet.header.psn = seq.psn();
            packet.header.solicited = last && solicits;
            packet.header.ack_request = reliable && quiet == 0;

            let count = host.transmit(
                &packet,
                Source::Request {
                    slot: index,
                    offset,
                },
            )?;
            self.governor
                .pacer
                .charge(cost.saturating_mul(count.into()), round.now);
            self.governor.rate.record(packet.size(), count);
            if last && reliable {
                self.progress.unasked = Some(seq);
            }
            self.advance(count, packet.header.ack_request, round.now);
        }
        if limited {
            self.note_limited();
            return Err(Stop::Wait);
        }
        Ok(())
    }

    /// Sends one packet of a request that is answered by more than an ACK.
    fn send_question(
        &mut self,
        index: usize,
        slot: &Slot,
        round: &Round,
        host: &mut impl SenderHost,
    ) -> Result<(), Stop> {
        let (seq, mtu) = (self.progress.next, self.attributes.mtu);
        let depth = self.attributes.max_reads.clamp(1, MAX_READS);
        let repeat = self.reads.end_of(seq).filter(|_| seq < self.progress.sent);
        let end = repeat.unwrap_or_else(|| {
            // With two parts to a window, one is asked for while the other arrives.
            let part = self
                .governor
                .cubic
                .window()
                .wrapping_shr((depth > 1).into());
            slot.end().min(seq.plus(part))
        });
        let packets = end.since(seq);
        if repeat.is_none() && self.reads.count() >= depth {
            return Err(Stop::Wait);
        }
        if seq != self.progress.acked && packets > self.room() {
            self.note_limited();
            return Err(Stop::Wait);
        }
        if !self.governor.pacer.admits(round.now) {
            return Err(Stop::Wait);
        }

        let mut header = Header {
            qpn: self.attributes.peer,
            psn: seq.psn(),
            ack_request: true,
            ..Header::default()
        };
        let kind = match slot.request.operation {
            Operation::Read(target) => {
                let offset = mtu.span(seq.since(slot.first));
                header.target = target.plus(offset);
                header.length = slot
                    .request
                    .length
                    .wrapping_sub(offset)
                    .min(mtu.span(packets));
                Kind::Read
            }
            Operation::Flush {
                target,
                placement,
                level,
            } => {
                (header.target, header.length) = (target, slot.request.length);
                header.flush = (level << 4) | placement;
                Kind::Flush
            }
            Operation::Atomic(target, atomic) => {
                let kind;
                (kind, header.value, header.compare) = match atomic {
                    Atomic::CompareSwap { compare, swap } => (Kind::CompareSwap, swap, compare),
                    Atomic::FetchAdd(add) => (Kind::FetchAdd, add, 0),
                    Atomic::Write(value) => (Kind::AtomicWrite, value, 0),
                };
                (header.target, header.length) = (target, 8);
                kind
            }
            _ => return Err(Stop::Fail(Status::LocalOperation)),
        };
        let packet = Outgoing::bare(kind, header).ok_or(Stop::Fail(Status::LocalOperation))?;
        host.transmit(
            &packet,
            Source::Request {
                slot: index,
                offset: 0,
            },
        )?;
        let cost = self.governor.rate.cost(packet.size(), &self.attributes);
        self.governor.pacer.charge(
            round.spacing.saturating_mul(packets.into()).max(cost),
            round.now,
        );
        if repeat.is_none() {
            self.reads.push(end);
        }
        self.advance(packets, true, round.now);
        if end < slot.end() {
            self.note_limited();
        }
        Ok(())
    }
}
