// SPDX-License-Identifier: GPL-2.0

//! How the C driver's requester handles an ACK or a response.
//!
//! It compares the PSN only with its oldest WQE, and with how much of that it has sent since it
//! last went back. So it can learn that all of a message has arrived, and yet not complete it.

use roce::{
    fault::{
        Status,
        Syndrome, //
    },
    psn::Seq,
    time,
    wire::{
        Packet,
        PacketKind, //
    },
};

use super::{
    Phase,
    Requester, //
};
use crate::SimOps;

impl Requester {
    /// Returns whether all of its oldest WQE is acknowledged, and that has not completed. With
    /// nothing more to send it has no timer running, and so hangs.
    pub(in crate::foreign) fn has_skipped_a_message(&self) -> bool {
        let span = self.entries.get(self.oldest).and_then(|entry| entry.span);
        span.is_some_and(|(_, last)| last < self.acked)
    }

    pub(super) fn handle_as_c_driver(&mut self, seq: Seq, packet: &Packet<'_>, ops: &mut SimOps) {
        while let Some(entry) = self.entries.get(self.oldest) {
            let Some((first, last)) = entry.span.filter(|_| entry.phase != Phase::Waiting) else {
                return;
            };
            let (rd_atomic, left) = (entry.is_rd_atomic(), entry.phase == Phase::Left);
            if seq > last && left && !rd_atomic {
                (self.acked, self.retries) = (self.acked.max(last.plus(1)), 0);
                self.complete(Status::Success, ops);
                continue;
            }
            let plain = packet.opcode.kind == PacketKind::Ack;
            if seq > last {
                if left {
                    self.retry_once(ops);
                }
            } else if seq == last && seq < self.acked {
                self.complete(Status::Success, ops);
            } else if seq == self.acked || seq > self.acked && !rd_atomic {
                match plain {
                    true => self.take_ack(seq, left && seq == last, packet, ops),
                    false => self.take_response(seq == first, packet, ops),
                }
            } else if seq < self.acked && plain && self.within_read {
                self.take_ack(seq, false, packet, ops);
            }
            return;
        }
    }

    /// Handles an ACK or a NAK. An ACK ends the responses of any READ in progress, and can complete
    /// a READ without its data.
    fn take_ack(&mut self, seq: Seq, ends: bool, packet: &Packet<'_>, ops: &mut SimOps) {
        match Syndrome::parse(packet.header.syndrome).expect("the syndrome is valid") {
            Syndrome::Ack => {
                self.acked = self.acked.max(seq.plus(1));
                (self.retries, self.within_read) = (0, false);
                if ends {
                    self.complete(Status::Success, ops);
                }
            }
            Syndrome::PsnSeqError => {
                self.acked = self.acked.max(seq);
                self.retry_once(ops);
            }
            Syndrome::RnrNak(code) => self.rnr_until = Some(ops.now.plus(time::rnr_wait(code))),
            Syndrome::FatalNak(status) => self.complete(status, ops),
        }
    }

    /// Handles a response. Within a READ, a FIRST response is accepted only at the PSN from which
    /// that READ was last requested.
    fn take_response(&mut self, asked_here: bool, packet: &Packet<'_>, ops: &mut SimOps) {
        let in_order = match packet.opcode.position.first {
            true => !self.within_read || asked_here,
            false => self.within_read,
        };
        match self.place(packet, ops) {
            Ok(whole) if in_order => {
                (self.acked, self.retries, self.within_read) = (self.acked.plus(1), 0, !whole);
                if whole {
                    self.complete(Status::Success, ops);
                }
            }
            _ => self.complete(Status::BadResponse, ops),
        }
    }
}
