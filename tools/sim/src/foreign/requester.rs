// SPDX-License-Identifier: GPL-2.0

//! A requester that goes back N. How it handles ACKs and responses depends on the model.

mod c_driver;
mod nic;

use std::collections::VecDeque;

use roce::{
    fault::Status,
    psn::Seq,
    qp::{
        State,
        Transport, //
    },
    time::{
        self,
        Time, //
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
        Operation, //
    },
};

use super::{
    Model,
    Settings, //
};
use crate::{
    Frame,
    SendWqe,
    SimOps, //
};

/// How far a request has come since the requester last went back.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Waiting,
    Leaving,
    Left,
}

struct Entry {
    wqe: SendWqe,
    phase: Phase,
    /// Its first and last PSN, once it has begun.
    span: Option<(Seq, Seq)>,
    /// How many of its bytes have left or, for a READ, have arrived.
    offset: u32,
}

impl Entry {
    fn is_rd_atomic(&self) -> bool {
        self.wqe.request.operation.is_rd_atomic()
    }
}

pub(super) struct Requester {
    settings: Settings,
    entries: Vec<Entry>,
    /// The oldest entry that has not completed, and the one to send from.
    oldest: usize,
    current: usize,
    /// The oldest PSN that is not acknowledged, and the next to send.
    acked: Seq,
    next: Seq,
    /// How many packets have been sent since one had AckReq set.
    since_ack_request: u32,
    timeout_at: Option<Time>,
    rnr_until: Option<Time>,
    must_go_back: bool,
    /// How often it has gone back since the last progress.
    retries: u8,
    /// Whether the last response that it took was not the last of its READ.
    within_read: bool,
    /// Whether it has given a request other PSNs than the first time.
    pub(super) renumbered: bool,
    /// Whether it misses the second of two equal packets that arrive together.
    pub(super) misses_copies: bool,
}

impl Requester {
    pub(super) fn new(settings: Settings) -> Self {
        Self {
            settings,
            entries: Vec::new(),
            oldest: 0,
            current: 0,
            acked: settings.start,
            next: settings.start,
            since_ack_request: 0,
            timeout_at: None,
            rnr_until: None,
            must_go_back: false,
            retries: 0,
            within_read: false,
            renumbered: false,
            misses_copies: false,
        }
    }

    pub(super) fn deadline(&self) -> Option<Time> {
        self.rnr_until.or(self.timeout_at)
    }

    /// Handles the ACKs and responses that have come, and sends at most one packet.
    pub(super) fn step(&mut self, rx_queue: &mut VecDeque<Frame>, ops: &mut SimOps) {
        let (now, model) = (ops.now, self.settings.model);
        self.entries.extend(ops.sends.drain(..).map(|wqe| Entry {
            wqe,
            phase: Phase::Waiting,
            span: None,
            offset: 0,
        }));
        // The C driver's timer runs from the last time that it did anything.
        if model == Model::CDriver && !rx_queue.is_empty() {
            self.timeout_at = None;
        }
        while !self.must_go_back && ops.state != State::Error {
            let Some(frame) = rx_queue.pop_front() else {
                break;
            };
            if self.misses_copies
                && rx_queue
                    .front()
                    .is_some_and(|next| next.bytes == frame.bytes)
            {
                rx_queue.pop_front();
            }
            let packet = Packet::parse(&frame.bytes, 0).expect("the core emits valid packets");
            let seq = packet.header.psn.near(self.acked);
            match model {
                Model::CDriver => self.handle_as_c_driver(seq, &packet, ops),
                Model::Nic => self.handle_as_nic(seq, &packet, ops),
            }
        }
        if self.rnr_until.take_if(|until| *until <= now).is_some() {
            (self.must_go_back, self.timeout_at) = (true, None);
        } else if self.timeout_at.take_if(|at| *at <= now).is_some() && self.rnr_until.is_none() {
            self.retry(ops);
        }
        if ops.state == State::Error {
            (self.timeout_at, self.rnr_until) = (None, None);
            return;
        }
        // The C driver goes on with new packets during an RNR wait.
        let paused = self.rnr_until.is_some() && (self.must_go_back || model == Model::Nic);
        if !paused {
            if std::mem::take(&mut self.must_go_back) {
                self.go_back();
            }
            if self.transmit(ops) && model == Model::CDriver {
                self.timeout_at = None;
            }
        }
        let timeout = time::ack_timeout(self.settings.attributes.timeout);
        self.timeout_at = self
            .timeout_at
            .or(timeout.map(|timeout| now.plus(timeout)))
            .filter(|_| self.next > self.acked);
    }

    /// Uses up a retry. The C driver's never run out.
    fn retry(&mut self, ops: &mut SimOps) {
        if self.settings.model == Model::Nic && self.retries >= self.settings.attributes.retries {
            return self.complete(Status::RetryExceeded, ops);
        }
        if self.next > self.acked {
            (self.must_go_back, self.retries) = (true, self.retries.saturating_add(1));
            self.timeout_at = None;
        }
    }

    /// Goes back for a sign of loss, unless it has done so since the last progress.
    fn retry_once(&mut self, ops: &mut SimOps) {
        if self.retries == 0 {
            self.retry(ops);
        }
    }

    fn go_back(&mut self) {
        (self.current, self.next) = (self.oldest, self.acked);
        let (mtu, model) = (self.settings.attributes.mtu, self.settings.model);
        for (index, entry) in self.entries[self.oldest..].iter_mut().enumerate() {
            let waited = std::mem::replace(&mut entry.phase, Phase::Waiting) == Phase::Waiting;
            let Some((first, _)) = entry.span.filter(|_| !entry.is_rd_atomic()) else {
                continue;
            };
            let resumes = index == 0 && (model == Model::Nic || !waited);
            let skipped = if resumes { self.acked.since(first) } else { 0 };
            entry.offset = mtu.payload_of(skipped).min(entry.wqe.request.length);
        }
    }

    fn complete(&mut self, status: Status, ops: &mut SimOps) {
        ops.sent.push((self.entries[self.oldest].wqe, status));
        self.oldest += 1;
        if status != Status::Success {
            ops.state = State::Error;
        }
    }

    /// Places a response to the oldest request, and returns whether that lacks nothing more.
    fn place(&mut self, packet: &Packet<'_>, ops: &mut SimOps) -> Result<bool, Status> {
        let (entry, word) = (
            &mut self.entries[self.oldest],
            packet.header.value.to_ne_bytes(),
        );
        let request = entry.wqe.request;
        let data = match (request.operation, packet.opcode.kind) {
            (Operation::Read(_), PacketKind::ReadResponse) => crate::joined(packet.payload),
            (Operation::Atomic(..), PacketKind::AtomicAck) => word.to_vec(),
            _ => return Err(Status::BadResponse),
        };
        let left = request.length - entry.offset;
        let due = left.min(self.settings.attributes.mtu.bytes());
        if data.len() != due as usize || packet.opcode.position.last != (due == left) {
            return Err(Status::BadResponse);
        }
        ops.memory[entry.wqe.buffer + entry.offset as usize..][..data.len()].copy_from_slice(&data);
        entry.offset += due;
        Ok(due == left)
    }

    fn may_send(&self) -> bool {
        let Some(entry) = self.entries.get(self.current) else {
            return false;
        };
        let earlier = &self.entries[self.oldest.min(self.current)..self.current];
        let reads = earlier.iter().filter(|entry| entry.is_rd_atomic()).count();
        let window = match self.settings.model {
            Model::CDriver => 128,
            Model::Nic => u32::MAX,
        };
        let fenced = entry.wqe.request.fence && reads != 0;
        let too_deep = entry.is_rd_atomic() && reads >= self.settings.depth();
        self.next.since(self.acked) <= window && !fenced && !too_deep
    }

    /// Sends the next packet, and returns whether there was one.
    fn transmit(&mut self, ops: &mut SimOps) -> bool {
        if !self.may_send() {
            return false;
        }
        let (attributes, entry) = (self.settings.attributes, &mut self.entries[self.current]);
        let (request, mtu, rd_atomic) = (entry.wqe.request, attributes.mtu, entry.is_rd_atomic());
        let left = request.length - entry.offset;
        // If all of a message is acknowledged and yet not completed, the C driver begins it anew as
        // an empty message. That is how it comes to renumber its requests.
        let position = Position {
            first: rd_atomic || entry.offset == 0 || left == 0,
            last: rd_atomic || left <= mtu.bytes(),
        };
        if position.first {
            let last = self.next.plus(mtu.packets(left) - 1);
            self.renumbered |= entry.span.is_some_and(|(_, old)| old != last);
            entry.span = Some((self.next, last));
        }
        let c_driver = self.settings.model == Model::CDriver;
        let mut header = Header {
            qpn: attributes.peer,
            psn: self.next.psn(),
            migreq_clear: c_driver,
            ack_request: position.last || c_driver && self.since_ack_request >= 65,
            length: left,
            ..Header::default()
        };
        let kind = describe(request.operation, entry.offset, &mut header);
        let imm_or_ieth_kind = match header.imm_or_ieth {
            ImmOrIeth::Immediate(_) if position.last => ImmOrIethKind::Immediate,
            ImmOrIeth::Invalidate(_) if position.last => ImmOrIethKind::Invalidate,
            _ => ImmOrIethKind::None,
        };
        let packet = Outgoing {
            opcode: Opcode::find(Transport::Rc, kind, position, imm_or_ieth_kind)
                .expect("it exists"),
            header,
            payload: if rd_atomic { 0 } else { left.min(mtu.bytes()) },
            count: 1,
        };
        let mut bytes = vec![0; packet.size()];
        let data = &ops.memory[entry.wqe.buffer + entry.offset as usize..];
        let payload = packet.emit(0, &mut bytes).expect("the size is right");
        payload.copy_from_slice(&data[..packet.payload as usize]);
        ops.tx_queue.push(bytes);

        self.since_ack_request = if header.ack_request {
            0
        } else {
            self.since_ack_request + 1
        };
        self.next = self
            .next
            .plus(if rd_atomic { mtu.packets(left) } else { 1 });
        entry.offset += packet.payload;
        entry.phase = if position.last {
            Phase::Left
        } else {
            Phase::Leaving
        };
        self.current += usize::from(position.last);
        true
    }
}

/// Puts the arguments of `operation` in `header`. A READ is resumed at `offset`.
fn describe(operation: Operation, offset: u32, header: &mut Header) -> PacketKind {
    match operation {
        Operation::Send(imm_or_ieth) => {
            header.imm_or_ieth = imm_or_ieth;
            PacketKind::Send
        }
        Operation::Write(target, imm_or_ieth) => {
            (header.target, header.imm_or_ieth) = (target, imm_or_ieth);
            PacketKind::Write
        }
        Operation::Read(target) => {
            header.target = target.plus(offset);
            PacketKind::Read
        }
        Operation::Atomic(target, Atomic::FetchAdd(add)) => {
            (header.target, header.value) = (target, add);
            PacketKind::FetchAdd
        }
        Operation::Atomic(target, Atomic::CompareSwap { compare, swap }) => {
            (header.target, header.compare, header.value) = (target, compare, swap);
            PacketKind::CompareSwap
        }
        _ => panic!("a foreign requester has no {operation:?}"),
    }
}
