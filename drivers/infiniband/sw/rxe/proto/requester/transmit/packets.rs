// SPDX-License-Identifier: GPL-2.0

//! Building the packets of each kind of send WQE.

use core::ops::DerefMut;

use super::{
    Entry,
    Requester,
    Slot,
    Stop, //
    TransmitPass,
};
use crate::{
    access::Key,
    fault::Status,
    ops::RequesterOps,
    qp::{
        Transport,
        MAX_RD_ATOMIC, //
    },
    wire::{
        Header,
        ImmOrIethKind,
        Opcode,
        Outgoing,
        PacketKind,
        Position, //
    },
    wqe::{
        Atomic,
        ImmOrIeth,
        Operation, //
    },
};

/// AckReq is set at least this often, in bytes.
const MAX_ACK_INTERVAL: u32 = 256 << 10;
/// A Q_Key with this bit set in a WQE stands for the QP's own Q_Key (IBTA 10.2.5).
const OWN_QKEY: u32 = 1 << 31;

impl<W: 'static, S: DerefMut<Target = [Slot<W>]>> Requester<S> {
    /// Returns how many packets are sent for each that has AckReq set.
    #[inline]
    fn ack_interval(&self, pass: &TransmitPass) -> u32 {
        let window = self.congestion.cubic.window();
        // A packet without AckReq takes up room in the congestion window until the next one with
        // AckReq is acknowledged, and pacing delays that one. Where no standing queue keeps the
        // link busy meanwhile this costs throughput, so AckReq is set more often.
        match pass.spacing != 0 && self.congestion.rtt.shows_no_queue() {
            true => window / 8,
            false => window / 2,
        }
    }

    /// Sends packets of a SEND or WRITE.
    #[inline]
    pub(super) fn send_data(
        &mut self,
        entry: &Entry,
        pass: &TransmitPass,
        ops: &mut impl RequesterOps<W>,
    ) -> Result<(), Stop> {
        let (request, attributes) = (&entry.request, self.attributes);
        let mut header = Header {
            qpn: attributes.peer,
            length: request.length,
            ..Header::default()
        };
        let kind = match request.operation {
            Operation::Send(imm_or_ieth) => {
                header.imm_or_ieth = imm_or_ieth;
                PacketKind::Send
            }
            Operation::Write(target, imm_or_ieth) => {
                (header.target, header.imm_or_ieth) = (target, imm_or_ieth);
                PacketKind::Write
            }
            Operation::Datagram {
                imm_or_ieth,
                qpn,
                qkey,
            } => {
                (header.imm_or_ieth, header.qpn, header.source) =
                    (imm_or_ieth, qpn, attributes.qpn);
                header.qkey = if qkey & OWN_QKEY == 0 {
                    qkey
                } else {
                    attributes.qkey
                };
                PacketKind::Send
            }
            _ => return Err(Stop::Fail(Status::LocalOperation)),
        };
        let imm_or_ieth_kind = match header.imm_or_ieth {
            ImmOrIeth::None => ImmOrIethKind::None,
            ImmOrIeth::Immediate(_) => ImmOrIethKind::Immediate,
            ImmOrIeth::Invalidate(_) => ImmOrIethKind::Invalidate,
        };
        // Only a message that consumes a receive WQE can be solicited (IBTA).
        let solicits = request.solicited
            && (kind == PacketKind::Send || imm_or_ieth_kind != ImmOrIethKind::None);
        let opcode = |first, last| {
            let imm_or_ieth_kind = if last {
                imm_or_ieth_kind
            } else {
                ImmOrIethKind::None
            };
            Opcode::find(
                attributes.transport,
                kind,
                Position { first, last },
                imm_or_ieth_kind,
            )
            .ok_or(Stop::Fail(Status::LocalOperation))
        };

        let reliable = attributes.transport == Transport::Rc;
        let mut stop = self
            .recovery
            .selective_end()
            .unwrap_or(entry.end())
            .min(entry.end());
        let limited = reliable && self.cwnd_room() < stop.since(self.progress.next);
        if limited {
            stop = self.progress.next.plus(self.cwnd_room());
        }
        let mtu = attributes.mtu;
        let interval = match self.recovery.selective_end() {
            // Each packet of a selective retransmission has AckReq set, by which our responder
            // tells it from going back N.
            Some(_) => 0,
            None => self.ack_interval(pass).min(mtu.packets(MAX_ACK_INTERVAL)),
        };
        let mut packet = Outgoing {
            opcode: opcode(true, true)?,
            header,
            payload: 0,
            count: 1,
        };
        while self.progress.next < stop {
            if !self.congestion.pacer.admits(pass.now) {
                if limited {
                    self.note_cwnd_limited();
                }
                return Err(Stop::Wait);
            }
            let seq = self.progress.next;
            let offset = mtu.payload_of(seq.since(entry.first));
            let (left, last) = (
                request.length.wrapping_sub(offset),
                seq.plus(1) == entry.end(),
            );
            packet.opcode = opcode(offset == 0, last)?;
            packet.payload = left.min(mtu.bytes());

            let cost = self
                .congestion
                .rate
                .cost(packet.size(), &attributes)
                .max(pass.spacing);

            // How many packets can leave before one that must have AckReq set.
            let since_request = seq.since(self.progress.ack_requested);
            let mut without_ack = if reliable {
                interval.saturating_sub(since_request)
            } else {
                u32::MAX
            };
            // The last packet that can be sent now has AckReq set. At the end of a message it is
            // omitted if another WQE follows, until about a quarter of the WQE slots hold messages
            // that await an AckReq. That estimate takes them all to be of this one's size.
            let slots_to_spare =
                since_request < entry.packets.saturating_mul(self.wqes.capacity() / 4);
            if !(last && reliable && slots_to_spare && self.next_wqe_can_follow(ops)) {
                without_ack = without_ack.min(stop.since(seq.plus(1)));
            }
            let burst = without_ack.min(self.congestion.pacer.allowance(cost, pass.now));
            packet.count = if offset == 0 || last { 1 } else { burst.max(1) };
            packet.header.psn = seq.psn();
            packet.header.solicited = last && solicits;
            packet.header.ack_request = reliable && without_ack == 0;

            let count = ops.transmit_request(&packet, self.current_wqe()?, offset)?;
            self.congestion
                .pacer
                .charge(cost.saturating_mul(count.into()), pass.now);
            self.congestion.rate.record(packet.size(), count);
            if last && reliable {
                self.progress.ackreq_omitted_at = Some(seq);
            }
            self.advance(count, packet.header.ack_request, pass.now);
        }
        if limited {
            self.note_cwnd_limited();
            return Err(Stop::Wait);
        }
        Ok(())
    }

    /// Sends one READ, atomic or FLUSH request packet. A long READ is split, so that its responses
    /// fit the congestion window.
    pub(super) fn send_rd_atomic(
        &mut self,
        entry: &Entry,
        pass: &TransmitPass,
        ops: &mut impl RequesterOps<W>,
    ) -> Result<(), Stop> {
        let (seq, mtu) = (self.progress.next, self.attributes.mtu);
        let depth = self.attributes.max_rd_atomic.clamp(1, MAX_RD_ATOMIC);
        let retransmit_end = self
            .rd_atomics
            .end_of(seq)
            .filter(|_| seq < self.progress.first_unsent);
        let end = retransmit_end.unwrap_or_else(|| {
            // Ask for half a window at a time, so that one half is requested while the other
            // arrives.
            let part = self
                .congestion
                .cubic
                .window()
                .wrapping_shr((depth > 1).into());
            // A smaller part now is better than a window that stays half empty.
            let part = part.min(self.cwnd_room()).max(part / 2);
            entry.end().min(seq.plus(part.max(1)))
        });
        let packets = end.since(seq);
        if retransmit_end.is_none() && self.rd_atomics.count() >= depth {
            return Err(Stop::Wait);
        }
        if seq != self.progress.acked && packets > self.cwnd_room() {
            self.note_cwnd_limited();
            return Err(Stop::Wait);
        }
        if !self.congestion.pacer.admits(pass.now) {
            return Err(Stop::Wait);
        }

        let mut header = Header {
            qpn: self.attributes.peer,
            psn: seq.psn(),
            ack_request: true,
            ..Header::default()
        };
        let kind = match entry.request.operation {
            Operation::Read(target) => {
                let offset = mtu.payload_of(seq.since(entry.first));
                header.target = target.plus(offset);
                header.length = entry
                    .request
                    .length
                    .wrapping_sub(offset)
                    .min(mtu.payload_of(packets));
                // The R_Key of a zero-length READ is not checked (IBTA C9-88). The C driver saves
                // zero in its place, and ignores a duplicate that has any other key
                // (`duplicate_request()`).
                if header.length == 0 && retransmit_end.is_some() && !self.peer_sets_migreq {
                    header.target.key = Key(0);
                }
                PacketKind::Read
            }
            Operation::Flush {
                target,
                placement,
                level,
            } => {
                (header.target, header.length) = (target, entry.request.length);
                header.flush = (level << 4) | placement;
                PacketKind::Flush
            }
            Operation::Atomic(target, atomic) => {
                let kind;
                (kind, header.value, header.compare) = match atomic {
                    Atomic::CompareSwap { compare, swap } => {
                        (PacketKind::CompareSwap, swap, compare)
                    }
                    Atomic::FetchAdd(add) => (PacketKind::FetchAdd, add, 0),
                    Atomic::Write(value) => (PacketKind::AtomicWrite, value, 0),
                };
                (header.target, header.length) = (target, 8);
                kind
            }
            _ => return Err(Stop::Fail(Status::LocalOperation)),
        };
        let packet =
            Outgoing::header_only(kind, header).ok_or(Stop::Fail(Status::LocalOperation))?;
        ops.transmit_request(&packet, self.current_wqe()?, 0)?;
        let cost = self.congestion.rate.cost(packet.size(), &self.attributes);
        self.congestion.pacer.charge(
            pass.spacing.saturating_mul(packets.into()).max(cost),
            pass.now,
        );
        if retransmit_end.is_none() {
            self.rd_atomics.push(end, &entry.request);
        }
        self.advance(packets, true, pass.now);
        if end < entry.end() {
            self.note_cwnd_limited();
        }
        Ok(())
    }
}
