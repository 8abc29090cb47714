// SPDX-License-Identifier: GPL-2.0

//! Workarounds for two bugs of the C driver's requester, and the record of recent PSNs that they
//! need. Those in this file apply only to a peer that clears MigReq, as the C driver does. The two
//! rules in `sequence` that hold back ACKs from a peer that goes back N apply to every peer.
//!
//! **Renumbering.** If the ACK of a message's last packet reaches the C driver while it is
//! retransmitting that message, it moves past the message without completing it
//! (`rxe_completer()`). Should it go back once more (`req_retry()`), it sends a spurious
//! zero-length packet for that WQE, which takes the next PSN. After a message at PSNs 10 and 11
//! that packet has 12, and all later packets have PSNs that are one higher than before. Taken at
//! face value, those would be delivered twice. A second ACK makes it complete the message, so such
//! an ACK is sent twice. In case one is lost, each duplicate request is compared with the original:
//! one that differs shows the renumbering, and stops the QP.
//!
//! **An ACK among READ responses.** The C driver takes any ACK for the end of the READ responses
//! that it is receiving, and fails at the next of them (`check_ack()`). So it gets no ACK for a
//! duplicate that precedes a READ of several packets.

use crate::{
    psn::Seq,
    wire::{
        Opcode,
        Packet,
        PacketKind, //
    },
};

/// The C driver sends up to 129 PSNs that are not acknowledged. This is the next power of two.
const DEPTH: u32 = 256;
/// The bits that an RC opcode takes.
const OPCODE_BITS: u32 = 5;
/// A [`Shape`] has the payload size in the 11 bits above the opcode. Zero is kept apart, and other
/// sizes are stored modulo this.
const SIZES: u32 = (1 << (u16::BITS - OPCODE_BITS)) - 1;

/// The opcode and the payload size of a packet. The payload itself is not compared, since the
/// peer's buffer may have changed before a retransmission.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Shape(u16);

impl Shape {
    fn new(code: u8, length: u32) -> Self {
        let size = length
            .checked_sub(1)
            .map_or(0, |rest| (rest % SIZES).wrapping_add(1));
        Self(u16::try_from(size << OPCODE_BITS).unwrap_or(0) | u16::from(code))
    }

    fn of(packet: &Packet<'_>) -> Self {
        Self::new(packet.opcode.code, packet.length())
    }

    /// Returns the shape of the PSNs that can follow `packet` without being recorded. These are the
    /// MIDDLE packets of its message, which take the fast path, or the later PSNs of a READ, from
    /// which the peer may retransmit that READ.
    fn after(packet: &Packet<'_>) -> Self {
        let opcode = packet.opcode;
        // The MIDDLE opcode is the FIRST opcode plus one.
        let step = opcode.kind != PacketKind::Read && opcode.position.first;
        Self::new(opcode.code.wrapping_add(step.into()), packet.length())
    }

    fn opcode(self) -> Option<&'static Opcode> {
        Opcode::parse((self.0 % (1 << OPCODE_BITS)) as u8)
    }
}

pub(super) struct History {
    /// The first PSN that was recorded, and the one after the last.
    known: Option<(Seq, Seq)>,
    /// The shape of all PSNs after the last that was recorded.
    unrecorded_shape: Shape,
    shapes: [Shape; DEPTH as usize],
    /// The PSN of the last READ that has several response packets.
    long_read: Option<Seq>,
}

impl Default for History {
    fn default() -> Self {
        Self {
            known: None,
            unrecorded_shape: Shape::default(),
            shapes: [Shape::default(); DEPTH as usize],
            long_read: None,
        }
    }
}

/// Returns whether `packet` could be the empty message with which the C driver starts renumbering.
/// Packets in the out-of-order queue would then have the old PSNs.
pub(super) fn may_start_renumbering(packet: &Packet<'_>) -> bool {
    packet.header.migreq_clear
        && matches!(packet.opcode.kind, PacketKind::Send | PacketKind::Write)
        && packet.payload.is_empty()
}

fn index(seq: Seq) -> usize {
    (seq.psn().get() % DEPTH) as usize
}

impl History {
    /// Records that `packet` was executed at `seq`, and takes up `psns`. MIDDLE packets may be left
    /// out.
    #[inline]
    pub(super) fn record(&mut self, seq: Seq, psns: u32, packet: &Packet<'_>) {
        if packet.header.migreq_clear {
            self.long_read = (psns > 1).then_some(seq).or(self.long_read);
            self.append(seq, packet);
        } else {
            self.known = None;
        }
    }

    fn append(&mut self, seq: Seq, packet: &Packet<'_>) {
        let (start, end) = self.known.unwrap_or((seq, seq));
        for skipped in 0..seq.since(end).min(DEPTH) {
            self.set(end.plus(skipped), self.unrecorded_shape);
        }
        self.set(seq, Shape::of(packet));
        (self.known, self.unrecorded_shape) = (Some((start, seq.plus(1))), Shape::after(packet));
    }

    fn set(&mut self, seq: Seq, shape: Shape) {
        if let Some(entry) = self.shapes.get_mut(index(seq)) {
            *entry = shape;
        }
    }

    /// Returns the shape of the original request at `seq`, which must be before the expected PSN.
    #[inline]
    fn get(&self, seq: Seq) -> Option<Shape> {
        let (start, end) = self.known?;
        if seq >= end {
            return Some(self.unrecorded_shape);
        }
        let kept = seq >= start && end.since(seq) <= DEPTH;
        self.shapes.get(index(seq)).copied().filter(|_| kept)
    }

    /// Returns whether the duplicate `packet` is known to differ from the original at `seq`.
    pub(super) fn contradicts(&self, seq: Seq, packet: &Packet<'_>) -> bool {
        self.get(seq)
            .is_some_and(|original| original != Shape::of(packet))
    }

    /// Returns whether an ACK of `seq` could arrive among the responses to a later READ. The peer
    /// goes on to repeat that READ, and its responses acknowledge `seq`.
    pub(super) fn forbids_ack(&self, seq: Seq) -> bool {
        self.known.is_some() && self.long_read > Some(seq)
    }

    /// Returns whether an ACK of `seq` must be sent twice: it ends a message of several packets.
    #[inline]
    pub(super) fn needs_two_acks(&self, seq: Seq) -> bool {
        self.get(seq)
            .and_then(Shape::opcode)
            .is_some_and(|opcode| opcode.position.last && !opcode.position.first)
    }
}
