// SPDX-License-Identifier: GPL-2.0

//! How a NIC's requester handles an ACK or a response, by the IBTA: each acknowledges all before
//! it, and one that passes a missing response is an implied NAK.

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

use super::Requester;
use crate::SimOps;

impl Requester {
    pub(super) fn handle_as_nic(&mut self, seq: Seq, packet: &Packet<'_>, ops: &mut SimOps) {
        if seq < self.acked {
            return;
        }
        let (before, plain) = (self.acked, packet.opcode.kind == PacketKind::Ack);
        let syndrome = Syndrome::parse(packet.header.syndrome).expect("the syndrome is valid");
        let executed = seq.plus((plain && syndrome == Syndrome::Ack).into());
        self.acknowledge(executed, ops);
        let missing = self.acked < executed;
        if !plain && !missing {
            match self.place(packet, ops) {
                Ok(false) => {}
                Ok(true) => self.complete(Status::Success, ops),
                Err(status) => return self.complete(status, ops),
            }
            self.acked = seq.plus(1);
        }
        if self.acked > before {
            (self.retries, self.timeout_at) = (0, None);
        }
        // What is acknowledged is not sent again.
        if self.next < self.acked {
            self.go_back();
        }
        match syndrome {
            Syndrome::FatalNak(status) => self.complete(status, ops),
            _ if missing => self.retry_once(ops),
            Syndrome::Ack => {}
            Syndrome::PsnSeqError => self.retry_once(ops),
            Syndrome::RnrNak(code) => {
                self.retries = 0;
                self.rnr_until = Some(ops.now.plus(time::rnr_wait(code)));
            }
        }
    }

    /// Completes the SENDs and WRITEs before `executed`, up to the first missing response.
    fn acknowledge(&mut self, executed: Seq, ops: &mut SimOps) {
        while self.acked < executed {
            let entry = &self.entries[self.oldest];
            let (_, last) = entry.span.expect("only what was sent is acknowledged");
            if entry.is_rd_atomic() {
                return;
            }
            self.acked = executed.min(last.plus(1));
            if self.acked > last {
                self.complete(Status::Success, ops);
            }
        }
    }
}
