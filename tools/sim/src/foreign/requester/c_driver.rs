// SPDX-License-Identifier: GPL-2.0

//! What the C driver makes of an answer.
//!
//! It holds each against its oldest request alone, and against how far that has come since it last
//! went back. So it can learn that all of a message has arrived, and yet not complete it.

use roce::{
    fault::{
        Status,
        Syndrome, //
    },
    psn::Seq,
    time,
    wire::{
        Kind,
        Packet, //
    },
};

use super::{
    Phase,
    Requester, //
};
use crate::Machine;

impl Requester {
    /// Returns whether all of its oldest request is acknowledged, and that has not completed.
    /// With nothing more to send it has no timer, and so stays.
    pub(in crate::foreign) fn has_lost_its_place(&self) -> bool {
        let span = self.entries.get(self.oldest).and_then(|entry| entry.span);
        span.is_some_and(|(_, last)| last < self.acked)
    }

    pub(super) fn answer_as_c_driver(
        &mut self,
        seq: Seq,
        packet: &Packet<'_>,
        machine: &mut Machine,
    ) {
        while let Some(entry) = self.entries.get(self.oldest) {
            let Some((first, last)) = entry.span.filter(|_| entry.phase != Phase::Waiting) else {
                return;
            };
            let (answered, left) = (entry.is_answered(), entry.phase == Phase::Left);
            if seq > last && left && !answered {
                (self.acked, self.retries) = (self.acked.max(last.plus(1)), 0);
                self.complete(Status::Success, machine);
                continue;
            }
            let plain = packet.opcode.kind == Kind::Ack;
            if seq > last {
                if left {
                    self.retry_once(machine);
                }
            } else if seq == last && seq < self.acked {
                self.complete(Status::Success, machine);
            } else if seq == self.acked || seq > self.acked && !answered {
                match plain {
                    true => self.take_ack(seq, left && seq == last, packet, machine),
                    false => self.take_response(seq == first, packet, machine),
                }
            } else if seq < self.acked && plain && self.within_read {
                self.take_ack(seq, false, packet, machine);
            }
            return;
        }
    }

    /// A plain ACK ends any READ's run of responses, and can complete a READ without its data.
    fn take_ack(&mut self, seq: Seq, ends: bool, packet: &Packet<'_>, machine: &mut Machine) {
        match Syndrome::parse(packet.header.syndrome).expect("the syndrome is valid") {
            Syndrome::Ack => {
                self.acked = self.acked.max(seq.plus(1));
                (self.retries, self.within_read) = (0, false);
                if ends {
                    self.complete(Status::Success, machine);
                }
            }
            Syndrome::PsnSeqError => {
                self.acked = self.acked.max(seq);
                self.retry_once(machine);
            }
            Syndrome::RnrNak(code) => self.rnr_until = Some(machine.now.plus(time::rnr_wait(code))),
            Syndrome::Refused(status) => self.complete(status, machine),
        }
    }

    /// Within a READ, responses may begin again only where it has last asked them to.
    fn take_response(&mut self, asked_here: bool, packet: &Packet<'_>, machine: &mut Machine) {
        let in_order = match packet.opcode.position.first {
            true => !self.within_read || asked_here,
            false => self.within_read,
        };
        match self.place(packet, machine) {
            Ok(whole) if in_order => {
                (self.acked, self.retries, self.within_read) = (self.acked.plus(1), 0, !whole);
                if whole {
                    self.complete(Status::Success, machine);
                }
            }
            _ => self.complete(Status::BadResponse, machine),
        }
    }
}
