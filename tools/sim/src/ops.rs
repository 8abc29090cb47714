// SPDX-License-Identifier: GPL-2.0

//! The simulator's ops: the memory and the queues of one QP, with checks on how the core uses them.

use std::{
    cell::Cell,
    collections::{
        BTreeMap,
        VecDeque, //
    },
    ops::Range,
};

use fastrand::Rng;
use roce::{
    access::{
        Access,
        Key,
        RemoteAddr, //
    },
    counter::Counter,
    fault::{
        Event,
        Status,
        Syndrome, //
    },
    ops::{
        OpError,
        PayloadSink,
        QpOps,
        RequesterOps,
        ResponderOps,
        WriteCursor, //
    },
    psn::{
        Psn,
        Seq, //
    },
    qp::State,
    reason::{
        Reason,
        Rejection, //
    },
    rx::RxOps,
    time::Time,
    wire::{
        Ack,
        ExpectedMiddles,
        Half,
        Outgoing,
        Packet,
        Pieces, //
    },
    wqe::{
        Atomic,
        Local,
        Operation,
        Received,
        Request, //
    },
};

use crate::{
    gro::{
        Reader,
        RxBatch, //
    },
    joined,
    keys::{
        KeyEvent,
        KeyTable,
        MemoryAccess,
        QP, //
    },
};

/// Stands for a malformed receive WQE.
pub const MALFORMED: Range<usize> = usize::MAX..usize::MAX;

/// How many WQEs a requester can have outstanding.
pub(crate) const SLOTS: usize = 64;

/// A send WQE, with the offset of its buffer in the memory.
#[derive(Clone, Copy, Debug)]
pub struct SendWqe {
    /// How many requests were posted before it.
    pub id: usize,
    pub request: Request,
    pub buffer: usize,
}

/// The simulator's part of a requester's slot.
#[derive(Default)]
pub struct WqeSlot {
    wqe: Option<SendWqe>,
    /// Whether its local operation has been executed.
    executed: Cell<bool>,
    /// The status that has been explained for it.
    explained: Cell<Option<Status>>,
}

/// What the core calls in place of the driver.
pub struct SimOps {
    pub state: State,
    pub memory: Vec<u8>,
    pub keys: KeyTable,
    /// Each time that the peer reads here, the words that it reads are first set to a higher
    /// number. So the data of a READ shows when it was read.
    pub ticking: Range<usize>,
    pub sends: VecDeque<SendWqe>,
    pub receives: VecDeque<Range<usize>>,
    pub sent: Vec<(SendWqe, Status)>,
    pub received: Vec<(Range<usize>, Received)>,
    pub events: Vec<Event>,
    /// How many bytes the peer's SENDs and WRITEs have placed.
    pub placed: usize,
    /// How many packets have taken the fast path.
    pub fast_path_packets: usize,
    /// How many packets each half's out-of-order queue may have. With none, the peer must go back
    /// N.
    pub ooo_limit: usize,
    /// The chance that an op returns [`OpError::Again`].
    pub again_chance: f64,
    /// The NAKs still to be injected, each for the request that starts at its PSN.
    pub injected_naks: Vec<(Psn, Syndrome)>,
    counters: [u64; Counter::NAMES.len()],
    ticks: u64,
    /// The size of the last write to a receive buffer.
    last_scattered: usize,
    /// The ID after that of the last send WQE that was fetched, now and at the last reset.
    fetched: usize,
    fetched_at_reset: usize,
    /// The payloads that the fast path has written and not yet reported.
    copied: Vec<Vec<u8>>,
    receive: Option<Range<usize>>,
    /// The last that the responder has explained.
    rejection: Option<Rejection>,
    congested: bool,
    ack: Option<Ack>,
    rng: Rng,
    pub(crate) now: Time,
    pub(crate) half: Half,
    pub(crate) ooo_queues: [BTreeMap<Seq, RxBatch>; 2],
    /// The packets that have been sent and not collected.
    pub tx_queue: Vec<Vec<u8>>,
    /// Whether both halves must run again soon.
    pub(crate) rerun: bool,
}

impl SimOps {
    pub(crate) fn new(rng: Rng) -> Self {
        Self {
            state: State::Rts,
            memory: Vec::new(),
            keys: KeyTable::default(),
            ticking: 0..0,
            sends: VecDeque::new(),
            receives: VecDeque::new(),
            sent: Vec::new(),
            received: Vec::new(),
            events: Vec::new(),
            placed: 0,
            fast_path_packets: 0,
            ooo_limit: usize::MAX,
            again_chance: 0.0,
            injected_naks: Vec::new(),
            counters: [0; Counter::NAMES.len()],
            ticks: 0,
            last_scattered: 0,
            fetched: 0,
            fetched_at_reset: 0,
            copied: Vec::new(),
            receive: None,
            rejection: None,
            congested: false,
            ack: None,
            rng,
            now: Time(0),
            half: Half::Requester,
            ooo_queues: Default::default(),
            tx_queue: Vec::new(),
            rerun: false,
        }
    }

    /// Adds `size` random bytes to the memory, aligned for atomics.
    pub fn allocate(&mut self, size: usize) -> Range<usize> {
        let start = self.memory.len();
        self.memory.resize(start + size.next_multiple_of(8), 0);
        self.rng.fill(&mut self.memory[start..]);
        start..start + size
    }

    pub fn counter(&self, counter: Counter) -> u64 {
        self.counters[counter as usize]
    }

    /// Forgets the requests, the current receive and the packets, as a reset does.
    pub(crate) fn forget(&mut self) {
        self.sends.clear();
        (self.fetched_at_reset, self.receive, self.ack) = (self.fetched, None, None);
        self.ooo_queues = Default::default();
    }

    /// Takes the packet at `expected` from the out-of-order queue, and frees those before it.
    pub(crate) fn take_out_of_order(&mut self, expected: Seq) -> Option<RxBatch> {
        let queue = &mut self.ooo_queues[self.half as usize];
        while let Some(entry) = queue.first_entry().filter(|entry| *entry.key() < expected) {
            entry.remove();
        }
        queue.remove(&expected)
    }

    /// Sends packet number `index` of `packet`, with the memory at `from` as its payload.
    fn emit(&mut self, packet: &Outgoing, index: u32, from: Range<usize>) {
        // Whatever the core does not write would show.
        let mut bytes = vec![0xee; packet.size()];
        packet
            .emit(index, &mut bytes)
            .expect("the size is right")
            .copy_from_slice(&self.memory[from]);
        self.tx_queue.push(bytes);
    }

    /// Sends as many of the packets as it can. `locate` finds the payload at an offset from the
    /// first one's.
    fn transmit(
        &mut self,
        packet: &Outgoing,
        locate: impl Fn(&mut Self, u32) -> Result<Range<usize>, OpError>,
    ) -> Result<u32, OpError> {
        let mut send = |index: u32| {
            self.maybe_again()?;
            let from = match packet.payload {
                0 => 0..0,
                size => locate(self, index * size)?,
            };
            self.emit(packet, index, from);
            Ok(())
        };
        send(0)?;
        Ok(1 + (1..packet.count)
            .take_while(|index| send(*index).is_ok())
            .count() as u32)
    }

    /// Fails with the chance `again_chance`.
    fn maybe_again(&mut self) -> Result<(), OpError> {
        let refuses = self.rng.f64() < self.again_chance;
        self.rerun |= refuses;
        if refuses {
            Err(OpError::Again)
        } else {
            Ok(())
        }
    }

    fn open(
        &self,
        target: RemoteAddr,
        length: usize,
        access: Access,
    ) -> Result<Range<usize>, OpError> {
        self.keys
            .check(target, length, access, self.memory.len())
            .ok_or(OpError::BadAccess)
    }

    fn record_access(
        &mut self,
        target: RemoteAddr,
        length: usize,
        access: Access,
    ) -> Result<Range<usize>, OpError> {
        let range = self.open(target, length, access)?;
        self.keys.record(KeyEvent::Access(MemoryAccess {
            target,
            range: range.clone(),
            access,
        }));
        Ok(range)
    }

    /// Returns `length` bytes at `offset` in `buffer`, which the core must never overrun.
    fn part(
        &self,
        buffer: Range<usize>,
        offset: u32,
        length: usize,
    ) -> Result<Range<usize>, OpError> {
        assert!(
            offset as usize + length <= buffer.len(),
            "a buffer is overrun"
        );
        let start = buffer.start + offset as usize;
        (start + length <= self.memory.len())
            .then_some(start..start + length)
            .ok_or(OpError::BadAccess)
    }

    fn buffer(&self, slot: &WqeSlot, offset: u32, length: usize) -> Result<Range<usize>, OpError> {
        let wqe = slot.wqe.expect("the slot is in use");
        let end = wqe.buffer + wqe.request.length as usize;
        self.part(wqe.buffer..end, offset, length)
    }
}

impl QpOps for SimOps {
    fn now(&self) -> Time {
        self.now
    }

    fn state(&self) -> State {
        self.state
    }

    fn enter(&mut self, state: State) {
        (self.state, self.rerun) = (state, true);
    }

    fn raise(&mut self, event: Event) {
        if matches!(event, Event::RequestError | Event::AccessError) {
            assert!(self.rejection.take().is_some(), "a failure has no reason");
        }
        self.events.push(event);
    }

    fn count(&mut self, counter: Counter) {
        self.counters[counter as usize] += 1;
    }

    fn has_faults(&self) -> bool {
        !self.injected_naks.is_empty()
    }

    fn injected_nak(&mut self, seq: Seq) -> Option<Syndrome> {
        let naks = &mut self.injected_naks;
        let index = naks.iter().position(|(psn, _)| *psn == seq.psn())?;
        Some(naks.remove(index).1)
    }

    fn transmit_control(&mut self, packet: &Outgoing) -> Result<(), OpError> {
        assert_eq!((packet.payload, packet.count), (0, 1));
        self.emit(packet, 0, 0..0);
        Ok(())
    }

    fn first_out_of_order(&self) -> Option<Seq> {
        self.ooo_queues[self.half as usize].keys().next().copied()
    }

    fn discard_out_of_order(&mut self) {
        self.ooo_queues[self.half as usize].clear();
    }
}

impl RxOps<Reader<'_>> for SimOps {
    fn crc(state: u32, bytes: &[u8]) -> u32 {
        crate::crc(state, bytes)
    }

    fn queue_out_of_order(&mut self, seq: Seq, reader: &mut Reader<'_>, index: u16) -> bool {
        let queue = &mut self.ooo_queues[self.half as usize];
        let fits = queue.len() < self.ooo_limit && !queue.contains_key(&seq);
        if fits {
            queue.insert(seq, reader.batch.single(index));
        }
        fits
    }

    fn note_packet(&mut self, reader: &Reader<'_>, _: &Packet<'_>, _: u16, size: usize) {
        let frame = &reader.batch.frames[reader.next - 1];
        assert!(!frame.damaged && frame.bytes.len() == size);
    }

    /// Checks that the fast path took only such packets as it may, and what the parser would have.
    fn note_fast_path(&mut self, reader: &Reader<'_>, middles: &ExpectedMiddles, count: u16) {
        let frames = &reader.batch.frames[reader.next - usize::from(count)..reader.next];
        assert_eq!(self.copied.len(), frames.len());
        self.fast_path_packets += frames.len();
        for (back, (frame, data)) in (1..).zip(frames.iter().zip(self.copied.drain(..)).rev()) {
            let packet = Packet::parse(&frame.bytes, 0).expect("the packet is valid");
            let (header, position) = (packet.header, packet.opcode.position);
            assert!(
                !(frame.damaged
                    || frame.marked
                    || header.ack_request
                    || position.first
                    || position.last)
            );
            assert_eq!(Psn::new(header.psn.get() + back), middles.next().psn());
            assert!(joined(packet.payload) == data);
        }
    }
}

/// Gives `write` each payload of the fast path, with its offset from the first.
struct Cursor<'a, F> {
    ops: &'a mut SimOps,
    written: u32,
    write: F,
}

impl<F: Fn(&mut SimOps, u32, Pieces<'_>) -> Result<(), OpError>> WriteCursor for Cursor<'_, F> {
    fn crc(&self, state: u32, bytes: &[u8]) -> u32 {
        crate::crc(state, bytes)
    }

    fn write(&mut self, data: Pieces<'_>) -> Result<(), OpError> {
        (self.write)(self.ops, self.written, data)?;
        self.written += data.len() as u32;
        self.ops.copied.push(joined(data));
        Ok(())
    }
}

impl RequesterOps<WqeSlot> for SimOps {
    fn next_send_wqe(&mut self, slot: &mut WqeSlot) -> Option<Request> {
        let wqe = self.sends.pop_front()?;
        // A reset leaves its WQEs in their slots.
        let old = slot.wqe.replace(wqe);
        assert!(
            old.is_none_or(|old| old.id < self.fetched_at_reset),
            "the slot is in use"
        );
        self.fetched = wqe.id + 1;
        slot.executed.set(false);
        slot.explained.set(None);
        Some(wqe.request)
    }

    fn transmit_request(
        &mut self,
        packet: &Outgoing,
        slot: &WqeSlot,
        offset: u32,
    ) -> Result<u32, OpError> {
        self.transmit(packet, |ops, skipped| {
            ops.buffer(slot, offset + skipped, packet.payload as usize)
        })
    }

    fn scatter(&mut self, slot: &WqeSlot, offset: u32, data: Pieces<'_>) -> Result<(), OpError> {
        self.maybe_again()?;
        let to = self.buffer(slot, offset, data.len())?;
        self.memory[to].copy_from_slice(&joined(data));
        Ok(())
    }

    fn write_cursor<'a>(&'a mut self, slot: &'a WqeSlot, offset: u32) -> Option<impl WriteCursor> {
        let write = move |ops: &mut Self, written: u32, data: Pieces<'_>| {
            RequesterOps::scatter(ops, slot, offset + written, data)
        };
        Some(Cursor {
            ops: self,
            written: 0,
            write,
        })
    }

    fn execute(&mut self, slot: &WqeSlot, local: &Local) -> Result<(), OpError> {
        self.maybe_again()?;
        let wqe = slot.wqe.expect("the slot is in use");
        assert_eq!(wqe.request.operation, Operation::Local(*local));
        assert!(!slot.executed.replace(true));
        self.keys
            .execute(QP, *local)
            .then_some(())
            .ok_or(OpError::BadAccess)
    }

    fn complete(&mut self, slot: &mut WqeSlot, request: &Request, status: Status) {
        let local = matches!(request.operation, Operation::Local(_));
        assert!(slot.executed.get() || !local || status != Status::Success);
        if !matches!(status, Status::Success | Status::Flushed) {
            assert_eq!(
                slot.explained.get(),
                Some(status),
                "a failure has no reason"
            );
        }
        self.sent
            .push((slot.wqe.take().expect("the slot is in use"), status));
    }

    fn explain(&mut self, slot: &WqeSlot, _: &Request, status: Option<Status>, _: Reason) {
        slot.explained.set(status.or(slot.explained.get()));
    }

    fn take_ack(&mut self) -> Option<Ack> {
        self.ack.take()
    }

    fn random(&mut self) -> u8 {
        self.rng.u8(..)
    }

    fn forward_cnp(&mut self) {
        self.congested = true;
    }
}

impl ResponderOps for SimOps {
    fn next_recv_wqe(&mut self, min_size: u32) -> Option<Result<u32, Status>> {
        let buffer = self.receives.front()?;
        let size = (*buffer != MALFORMED).then_some(buffer.len() as u32);
        assert_eq!(self.receive, None, "a receive is lost");
        if size.is_none_or(|size| size >= min_size) {
            self.receive = self.receives.pop_front();
        }
        Some(size.ok_or(Status::LocalOperation))
    }

    fn scatter(&mut self, offset: u32, data: Pieces<'_>) -> Result<(), OpError> {
        self.maybe_again()?;
        let buffer = self.receive.clone().expect("there is a receive");
        let to = self.part(buffer, offset, data.len())?;
        self.memory[to].copy_from_slice(&joined(data));
        self.placed += data.len();
        self.last_scattered = data.len();
        Ok(())
    }

    fn network_header(&self) -> [u8; 40] {
        [0; 40]
    }

    fn complete(&mut self, received: &Received) {
        let buffer = self.receive.take().expect("there is a receive");
        if !matches!(received.status, Status::Success | Status::Flushed) {
            let explained = self.rejection.take().and_then(|last| last.receive);
            assert_eq!(explained, Some(received.status), "a failure has no reason");
        }
        self.received.push((buffer, *received));
    }

    fn check(
        &mut self,
        target: RemoteAddr,
        length: Option<u32>,
        access: Access,
    ) -> Result<(), OpError> {
        self.maybe_again()?;
        self.open(target, length.unwrap_or(0) as usize, access)
            .map(drop)
    }

    fn write(&mut self, target: RemoteAddr, data: Pieces<'_>) -> Result<(), OpError> {
        self.maybe_again()?;
        let to = self.record_access(target, data.len(), Access::REMOTE_WRITE)?;
        self.memory[to].copy_from_slice(&joined(data));
        self.placed += data.len();
        Ok(())
    }

    fn write_cursor(&mut self, sink: PayloadSink) -> Option<impl WriteCursor> {
        if let PayloadSink::Memory(target, length) = sink {
            self.open(target, length, Access::REMOTE_WRITE).ok()?;
        }
        let write = move |ops: &mut Self, written: u32, data: Pieces<'_>| match sink {
            PayloadSink::Receive(offset) => ResponderOps::scatter(ops, offset + written, data),
            PayloadSink::Memory(target, length) => {
                assert!(
                    written as usize + data.len() <= length,
                    "the cursor is overrun"
                );
                ops.write(target.plus(written), data)
            }
        };
        Some(Cursor {
            ops: self,
            written: 0,
            write,
        })
    }

    fn transmit_response(&mut self, packet: &Outgoing, target: RemoteAddr) -> Result<u32, OpError> {
        self.transmit(packet, |ops, skipped| {
            let from = ops.record_access(
                target.plus(skipped),
                packet.payload as usize,
                Access::REMOTE_READ,
            )?;
            if ops.ticking.contains(&from.start) {
                ops.ticks += 1;
                for word in ops.memory[from.clone()].chunks_mut(8) {
                    word.copy_from_slice(&ops.ticks.to_ne_bytes());
                }
            }
            Ok(from)
        })
    }

    fn atomic(&mut self, target: RemoteAddr, atomic: Atomic) -> Result<u64, OpError> {
        self.maybe_again()?;
        let access = match atomic {
            Atomic::Write(_) => Access::REMOTE_WRITE,
            _ => Access::REMOTE_ATOMIC,
        };
        assert_eq!(target.address % 8, 0);
        let place = self.record_access(target, 8, access)?;
        let word = &mut self.memory[place];
        let old = u64::from_ne_bytes(word.try_into().expect("eight bytes"));
        let new = match atomic {
            Atomic::CompareSwap { compare, swap } if compare == old => swap,
            Atomic::CompareSwap { .. } => old,
            Atomic::FetchAdd(add) => old.wrapping_add(add),
            Atomic::Write(value) => value,
        };
        word.copy_from_slice(&new.to_ne_bytes());
        Ok(old)
    }

    fn invalidate(&mut self, key: Key) -> Result<(), OpError> {
        // The payload of this packet has been placed, and is rightly placed again at the retry.
        self.maybe_again()
            .inspect_err(|_| self.placed -= self.last_scattered)?;
        self.keys
            .invalidate_for_peer(key)
            .then_some(())
            .ok_or(OpError::BadAccess)
    }

    fn explain(&mut self, rejection: Rejection, _: Reason) {
        self.rejection = Some(rejection);
    }

    fn share_ack(&mut self, ack: Ack) {
        self.ack = Some(ack);
    }

    fn withdraw_ack(&mut self) {
        self.ack = None;
    }

    fn take_cnp(&mut self) -> bool {
        std::mem::take(&mut self.congested)
    }
}
