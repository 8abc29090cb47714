// SPDX-License-Identifier: GPL-2.0

//! A responder that drops all requests that are out of order. It panics at a request that no
//! correct peer sends.

use std::{
    collections::VecDeque,
    ops::Range, //
};

use roce::{
    access::RemoteAddr,
    fault::{
        Event,
        Status,
        Syndrome, //
    },
    ops::{
        QpOps,
        ResponderOps, //
    },
    psn::Seq,
    qp::{
        State,
        Transport, //
    },
    wire::{
        Header,
        ImmOrIethKind,
        Opcode,
        Outgoing,
        Packet,
        PacketKind,
        Position, //
    },
    wqe::{
        Atomic,
        ImmOrIeth,
        Received, //
    },
};

use super::{
    Model,
    Settings, //
};
use crate::{
    Frame,
    SimOps, //
};

/// The syndrome of a NIC's ACKs, which has a credit count.
const CREDITS: u8 = 0x0e;

/// The responses to a READ that have yet to leave.
struct Reading {
    seq: Seq,
    target: RemoteAddr,
    left: u32,
    first: bool,
}

/// A responder resource: what is kept of a READ, an atomic or a FLUSH, in case a duplicate comes.
struct Resource {
    psns: Range<Seq>,
    request: Header,
    /// The C driver ignores a duplicate READ that starts below this address.
    floor: u64,
    original: u64,
}

pub(super) struct Responder {
    settings: Settings,
    expected: Seq,
    msn: u32,
    /// Whether it has sent a NAK, and drops out-of-order packets without another.
    silent: bool,
    /// The first header of the message that has begun, and how much of that has been placed.
    message: Option<(PacketKind, Header, u32)>,
    reading: Option<Reading>,
    resources: VecDeque<Resource>,
    /// The PSN with which a duplicate is acknowledged.
    last_acked: Seq,
    /// Whether the last RETH of a new request had a length of zero.
    last_empty: bool,
}

impl Responder {
    pub(super) fn new(settings: Settings) -> Self {
        Self {
            settings,
            expected: settings.start,
            msn: 0,
            silent: false,
            message: None,
            reading: None,
            resources: VecDeque::new(),
            last_acked: settings.start,
            last_empty: false,
        }
    }

    fn is_c_driver(&self) -> bool {
        self.settings.model == Model::CDriver
    }

    /// Takes requests until it has sent a packet.
    pub(super) fn step(&mut self, rx_queue: &mut VecDeque<Frame>, ops: &mut SimOps) {
        let before = ops.tx_queue.len();
        while ops.tx_queue.len() == before {
            if let Some(reading) = self.reading.take() {
                return self.read(reading, ops);
            }
            let Some(frame) = rx_queue.pop_front() else {
                return;
            };
            let packet = Packet::parse(&frame.bytes, 0).expect("the core emits valid packets");
            let seq = packet.header.psn.near(self.expected);
            if seq < self.expected {
                self.handle_duplicate(seq, &packet, ops);
            } else if seq == self.expected {
                self.silent = false;
                self.execute(&packet, ops);
            } else if !std::mem::replace(&mut self.silent, true) {
                self.acknowledge(self.expected, Syndrome::PsnSeqError, ops);
            }
        }
    }

    fn packet(
        &self,
        kind: PacketKind,
        position: Position,
        seq: Seq,
        syndrome: Syndrome,
    ) -> Outgoing {
        let counts = syndrome == Syndrome::Ack && !self.is_c_driver();
        Outgoing {
            opcode: Opcode::find(Transport::Rc, kind, position, ImmOrIethKind::None)
                .expect("it exists"),
            header: Header {
                qpn: self.settings.attributes.peer,
                psn: seq.psn(),
                migreq_clear: self.is_c_driver(),
                syndrome: if counts { CREDITS } else { syndrome.emit() },
                msn: self.msn,
                ..Header::default()
            },
            payload: 0,
            count: 1,
        }
    }

    fn acknowledge(&self, seq: Seq, syndrome: Syndrome, ops: &mut SimOps) {
        let packet = self.packet(PacketKind::Ack, Position::ONLY, seq, syndrome);
        assert_eq!(ops.transmit_control(&packet), Ok(()));
    }

    /// Responds to an atomic or a FLUSH.
    fn respond(&self, kind: PacketKind, seq: Seq, original: u64, ops: &mut SimOps) {
        let response = match kind {
            PacketKind::FetchAdd | PacketKind::CompareSwap => PacketKind::AtomicAck,
            _ => PacketKind::ReadResponse,
        };
        let mut packet = self.packet(response, Position::ONLY, seq, Syndrome::Ack);
        packet.header.value = original;
        assert_eq!(ops.transmit_control(&packet), Ok(()));
    }

    fn read(&mut self, reading: Reading, ops: &mut SimOps) {
        let size = reading.left.min(self.settings.attributes.mtu.bytes());
        let position = Position {
            first: reading.first,
            last: size == reading.left,
        };
        let mut packet = self.packet(
            PacketKind::ReadResponse,
            position,
            reading.seq,
            Syndrome::Ack,
        );
        packet.payload = size;
        assert_eq!(ops.transmit_response(&packet, reading.target), Ok(1));
        self.reading = (!position.last).then(|| Reading {
            seq: reading.seq.plus(1),
            target: reading.target.plus(size),
            left: reading.left - size,
            first: false,
        });
    }

    fn execute(&mut self, packet: &Packet<'_>, ops: &mut SimOps) {
        let (opcode, header, seq) = (packet.opcode, packet.header, self.expected);
        assert_eq!(opcode.position.first, self.message.is_none());
        let takes_receive = match opcode.kind {
            PacketKind::Send => opcode.position.first,
            _ => opcode.imm_or_ieth_kind == ImmOrIethKind::Immediate,
        };
        if takes_receive && ops.next_recv_wqe(0).is_none() {
            // The C driver follows this with a sequence NAK for the next packet.
            self.silent = !self.is_c_driver();
            let syndrome = Syndrome::RnrNak(self.settings.attributes.rnr_timer);
            return self.acknowledge(seq, syndrome, ops);
        }
        self.msn += u32::from(opcode.position.last);
        let has_reth = !matches!(
            opcode.kind,
            PacketKind::Send | PacketKind::FetchAdd | PacketKind::CompareSwap
        );
        if has_reth && opcode.position.first {
            self.last_empty = header.length == 0;
        }
        let packets = match opcode.kind {
            PacketKind::Send | PacketKind::Write => self.place(packet, ops),
            _ => self.execute_rd_atomic(packet, ops),
        };
        self.expected = seq.plus(packets);
        if opcode.kind != PacketKind::Read || !self.is_c_driver() {
            self.last_acked = seq.plus(packets - 1);
        }
    }

    /// Executes a packet of a SEND or WRITE, and returns how many PSNs it takes.
    fn place(&mut self, packet: &Packet<'_>, ops: &mut SimOps) -> u32 {
        let (opcode, imm_or_ieth) = (packet.opcode, packet.header.imm_or_ieth);
        let (kind, first, offset) = self.message.unwrap_or((opcode.kind, packet.header, 0));
        let (length, last) = (offset + packet.length(), opcode.position.last);
        assert_eq!(kind, opcode.kind);
        assert!(last || packet.length() == self.settings.attributes.mtu.bytes());
        if kind == PacketKind::Send {
            ResponderOps::scatter(ops, offset, packet.payload).expect("it fits");
        } else {
            assert_eq!(last, length == first.length);
            let target = first.target.plus(offset);
            assert!(length == 0 || ops.write(target, packet.payload).is_ok());
        }
        self.message = (!last).then_some((kind, first, length));
        if last && (kind == PacketKind::Send || imm_or_ieth != ImmOrIeth::None) {
            let received = Received {
                length,
                is_write_with_imm: kind == PacketKind::Write,
                imm_or_ieth,
                ..Received::failed(Status::Success)
            };
            ResponderOps::complete(ops, &received);
        }
        if packet.header.ack_request {
            self.acknowledge(self.expected, Syndrome::Ack, ops);
        }
        1
    }

    /// Executes a READ, an atomic or a FLUSH, and returns how many PSNs it takes.
    fn execute_rd_atomic(&mut self, packet: &Packet<'_>, ops: &mut SimOps) -> u32 {
        let (kind, mut request, seq) = (packet.opcode.kind, packet.header, self.expected);
        let atomic = match kind {
            PacketKind::FetchAdd => Some(Atomic::FetchAdd(request.value)),
            PacketKind::CompareSwap => Some(Atomic::CompareSwap {
                compare: request.compare,
                swap: request.value,
            }),
            PacketKind::AtomicWrite => Some(Atomic::Write(u64::from_ne_bytes(
                packet.payload.read(0).expect("eight bytes"),
            ))),
            _ => None,
        };
        let original = atomic.map_or(0, |atomic| {
            ops.atomic(request.target, atomic).expect("it is open")
        });
        let mut packets = 1;
        if kind == PacketKind::Read {
            packets = self.settings.attributes.mtu.packets(request.length);
            self.begin_read(seq, &request, true);
        } else {
            self.respond(kind, seq, original, ops);
        }
        // The C driver does not keep the key of an empty READ.
        if request.length == 0 {
            request.target.key.0 = 0;
        }
        if self.resources.len() == self.settings.depth() {
            self.resources.pop_front();
        }
        self.resources.push_back(Resource {
            psns: seq..seq.plus(packets),
            request,
            floor: request.target.address,
            original,
        });
        packets
    }

    fn begin_read(&mut self, seq: Seq, request: &Header, first: bool) {
        self.reading = Some(Reading {
            seq,
            target: request.target,
            left: request.length,
            first,
        });
    }

    fn handle_duplicate(&mut self, seq: Seq, packet: &Packet<'_>, ops: &mut SimOps) {
        let (kind, header, c_driver) = (packet.opcode.kind, &packet.header, self.is_c_driver());
        if matches!(kind, PacketKind::Send | PacketKind::Write) {
            if c_driver || header.ack_request {
                self.acknowledge(self.last_acked, Syndrome::Ack, ops);
            }
            return;
        }
        let mut resources = self.resources.iter_mut();
        let Some(resource) = resources.find(|resource| resource.psns.contains(&seq)) else {
            return;
        };
        if kind != PacketKind::Read {
            let original = resource.original;
            return self.respond(kind, seq, original, ops);
        }
        let packets = self.settings.attributes.mtu.packets(header.length);
        assert!(seq.plus(packets) <= resource.psns.end, "a READ has grown");
        let from_start = seq == resource.psns.start;
        if !c_driver {
            return self.begin_read(seq, header, true);
        }
        let (target, key) = (header.target, resource.request.target.key);
        if target.address < resource.floor || target.key != key {
            return;
        }
        resource.floor = target.address;
        // The C driver decides by the RETH of the last new request whether this duplicate needs an
        // MR.
        if from_start && self.last_empty != (header.length == 0) {
            self.acknowledge(seq, Syndrome::FatalNak(Status::RemoteAccess), ops);
            ops.raise(Event::AccessError);
            return ops.enter(State::Error);
        }
        self.begin_read(seq, header, from_start);
    }
}
