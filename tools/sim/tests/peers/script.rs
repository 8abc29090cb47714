// SPDX-License-Identifier: GPL-2.0

//! A responder of ours, and a peer whose every packet the test chooses.

use fastrand::Rng;
use roce::{
    psn::Psn,
    qp::Transport,
    time::{
        Time,
        SECOND, //
    },
    wire::{
        Header,
        Opcode,
        Outgoing,
        Packet, //
    },
};
use sim::{
    Endpoint,
    Frame,
    World, //
};

pub const MTU: u32 = 1024;
pub const SEND_FIRST: u8 = 0x00;
pub const SEND_MIDDLE: u8 = 0x01;
pub const SEND_LAST: u8 = 0x02;
pub const SEND_ONLY: u8 = 0x04;
pub const WRITE_ONLY: u8 = 0x0a;
pub const READ: u8 = 0x0c;

pub struct Script {
    pub end: Endpoint,
    pub now: Time,
    /// Whether the peer clears MigReq.
    pub migreq_clear: bool,
    /// Whether its packets arrive with a wrong ICRC.
    pub damaged: bool,
}

impl Script {
    pub fn new(migreq_clear: bool) -> Self {
        let attributes = World::attributes(Transport::Rc);
        let mut end = Endpoint::new(attributes, Psn::new(0), Rng::with_seed(0));
        let buffer = end.ops.allocate(1 << 20);
        end.ops.receives.extend(vec![buffer; 1000]);
        Self {
            end,
            now: Time(SECOND),
            migreq_clear,
            damaged: false,
        }
    }

    /// Has a packet arrive. It carries `size` bytes or, if it is a READ, asks for them.
    pub fn arrive(&mut self, psn: u32, code: u8, size: u32) {
        let opcode = Opcode::parse(code).unwrap();
        let mut header = Header {
            psn: Psn::new(psn),
            migreq_clear: self.migreq_clear,
            ack_request: opcode.position.last,
            length: size,
            ..Header::default()
        };
        header.target.key = sim::KEY;
        let packet = Outgoing {
            opcode,
            header,
            payload: if code == READ { 0 } else { size },
            count: 1,
        };
        let mut bytes = vec![0; packet.size()];
        packet.emit(0, &mut bytes).unwrap();
        self.end.receive(Frame {
            damaged: self.damaged,
            ..Frame::new(bytes)
        });
    }

    /// Has a SEND of `packets` full packets arrive, which must be several.
    pub fn send(&mut self, psn: u32, packets: u32) {
        self.arrive(psn, SEND_FIRST, MTU);
        (1..packets - 1).for_each(|index| self.arrive(psn + index, SEND_MIDDLE, MTU));
        self.arrive(psn + packets - 1, SEND_LAST, MTU);
    }

    /// Runs the responder once, and returns the PSNs of what it sends.
    pub fn responses(&mut self) -> Vec<u32> {
        self.end.run(self.now);
        let psn = |bytes: Vec<u8>| Packet::parse(&bytes, 0).unwrap().header.psn.get();
        self.end.ops.tx_queue.drain(..).map(psn).collect()
    }
}
