// SPDX-License-Identifier: GPL-2.0

//! The memory and the queues around one QP.

use std::{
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
    fault::{
        Counter,
        Event,
        Status, //
    },
    ops::{
        OpError,
        PayloadSink,
        PayloadSource,
        QpOps,
        RequesterOps,
        ResponderOps, //
    },
    psn::Seq,
    qp::State,
    time::Time,
    wire::{
        Ack,
        Half,
        Outgoing,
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
    joined,
    keys::{
        KeyEvent,
        KeyTable,
        MemoryAccess,
        QP, //
    },
    link::Frame,
};

/// Stands for a receive whose entry makes no sense.
pub const MALFORMED: Range<usize> = usize::MAX..usize::MAX;

pub(crate) const SLOTS: usize = 64;

/// A send request, and the offset of its buffer.
#[derive(Clone, Copy, Debug)]
pub struct SendWqe {
    /// How many requests were posted before it.
    pub id: usize,
    pub request: Request,
    pub buffer: usize,
}

/// What the core calls in place of the driver.
pub struct SimOps {
    pub state: State,
    pub memory: Vec<u8>,
    pub keys: KeyTable,
    /// Each time that the peer reads here, all its words are set to a higher number first.
    pub ticking: Range<usize>,
    pub sends: VecDeque<SendWqe>,
    pub receives: VecDeque<Range<usize>>,
    pub sent: Vec<(SendWqe, Status)>,
    pub received: Vec<(Range<usize>, Received)>,
    pub events: Vec<Event>,
    /// How many bytes the peer's SENDs and WRITEs have placed.
    pub placed: usize,
    /// How many early packets each half may hold. With none, it only goes back N.
    pub ooo_limit: usize,
    /// The chance that it puts a request of the core off.
    pub again_chance: f64,
    counters: [u64; Counter::NAMES.len()],
    ticks: u64,
    window: [Option<SendWqe>; SLOTS],
    /// The last request fetched to an even slot and to an odd one. The driver keeps the arguments
    /// of a datagram or a local operation only for these.
    detailed: [usize; 2],
    /// Whether the local operation in each slot has been carried out.
    executed: [bool; SLOTS],
    receive: Option<Range<usize>>,
    congested: bool,
    ack: Option<Ack>,
    rng: Rng,
    pub(crate) now: Time,
    pub(crate) half: Half,
    pub(crate) ooo_queues: [BTreeMap<Seq, Frame>; 2],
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
            ooo_limit: usize::MAX,
            again_chance: 0.0,
            counters: [0; Counter::NAMES.len()],
            ticks: 0,
            window: [None; SLOTS],
            detailed: [0; 2],
            executed: [false; SLOTS],
            receive: None,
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
        (self.window, self.receive, self.ack) = ([None; SLOTS], None, None);
        self.ooo_queues = Default::default();
    }

    fn transmit_one(
        &mut self,
        packet: &Outgoing,
        index: u32,
        source: PayloadSource,
    ) -> Result<(), OpError> {
        let length = packet.payload as usize;
        if !matches!(source, PayloadSource::Control) {
            self.maybe_again()?;
        }
        let from = match source {
            PayloadSource::Request { slot, offset } if length != 0 => {
                self.buffer(slot, offset, length)?
            }
            PayloadSource::Memory(target) if length != 0 => {
                self.record_access(target, length, Access::REMOTE_READ)?
            }
            _ => 0..0,
        };
        if matches!(source, PayloadSource::Memory(_))
            && length != 0
            && self.ticking.contains(&from.start)
        {
            self.ticks += 1;
            for word in self.memory[from.clone()].chunks_mut(8) {
                word.copy_from_slice(&self.ticks.to_ne_bytes());
            }
        }
        // Whatever the core does not write would show.
        let mut bytes = vec![0xee; packet.size()];
        packet
            .emit(index, &mut bytes)
            .expect("the size is right")
            .copy_from_slice(&self.memory[from]);
        self.tx_queue.push(bytes);
        Ok(())
    }

    /// Places the data of a middle packet.
    pub(crate) fn place(&mut self, sink: PayloadSink, data: Pieces<'_>) -> Result<(), OpError> {
        match sink {
            PayloadSink::Receive(offset) => ResponderOps::scatter(self, offset, data),
            PayloadSink::Memory(target) => self.write(target, data),
            PayloadSink::Request { slot, offset } => {
                RequesterOps::scatter(self, slot, offset, data)
            }
        }
    }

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
            .ok_or(OpError::Fault)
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
            .ok_or(OpError::Fault)
    }

    fn buffer(&self, slot: usize, offset: u32, length: usize) -> Result<Range<usize>, OpError> {
        let wqe = self.window[slot].expect("the slot is in use");
        if let Operation::Datagram { .. } | Operation::Local(_) = wqe.request.operation {
            assert_eq!(self.detailed[slot % 2], wqe.id, "its arguments are gone");
        }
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
        self.events.push(event);
    }

    fn count(&mut self, counter: Counter) {
        self.counters[counter as usize] += 1;
    }

    fn transmit(&mut self, packet: &Outgoing, source: PayloadSource) -> Result<u32, OpError> {
        self.transmit_one(packet, 0, source)?;
        let more = (1..packet.count).take_while(|index| {
            let skipped = index * packet.payload;
            let source = match source {
                PayloadSource::Request { slot, offset } => PayloadSource::Request {
                    slot,
                    offset: offset + skipped,
                },
                PayloadSource::Memory(target) => PayloadSource::Memory(target.plus(skipped)),
                PayloadSource::Control => source,
            };
            self.transmit_one(packet, *index, source).is_ok()
        });
        Ok(1 + more.count() as u32)
    }

    fn first_out_of_order(&self) -> Option<Seq> {
        self.ooo_queues[self.half as usize].keys().next().copied()
    }

    fn discard_out_of_order(&mut self) {
        self.ooo_queues[self.half as usize].clear();
    }
}

impl RequesterOps for SimOps {
    fn fetch(&mut self, slot: usize) -> Option<Request> {
        let wqe = self.sends.pop_front()?;
        assert!(self.window[slot].replace(wqe).is_none());
        (self.executed[slot], self.detailed[slot % 2]) = (false, wqe.id);
        Some(wqe.request)
    }

    fn scatter(&mut self, slot: usize, offset: u32, data: Pieces<'_>) -> Result<(), OpError> {
        self.maybe_again()?;
        let to = self.buffer(slot, offset, data.len())?;
        self.memory[to].copy_from_slice(&joined(data));
        Ok(())
    }

    fn execute(&mut self, slot: usize, local: &Local) -> Result<(), OpError> {
        self.maybe_again()?;
        assert!(!std::mem::replace(&mut self.executed[slot], true));
        self.keys
            .execute(QP, *local)
            .then_some(())
            .ok_or(OpError::Fault)
    }

    fn complete(&mut self, slot: usize, request: &Request, status: Status) {
        let local = matches!(request.operation, Operation::Local(_));
        assert!(self.executed[slot] || !local || status != Status::Success);
        self.sent.push((
            self.window[slot].take().expect("the slot is in use"),
            status,
        ));
    }

    fn take_ack(&mut self) -> Option<Ack> {
        self.ack.take()
    }

    fn random(&mut self) -> u8 {
        self.rng.u8(..)
    }

    fn share_congestion(&mut self) {
        self.congested = true;
    }
}

impl ResponderOps for SimOps {
    fn fetch(&mut self, least: u32) -> Option<Result<u32, Status>> {
        let buffer = self.receives.front()?;
        let size = (*buffer != MALFORMED).then_some(buffer.len() as u32);
        assert_eq!(self.receive, None, "a receive is lost");
        if size.is_none_or(|size| size >= least) {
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
        Ok(())
    }

    fn network_header(&self) -> [u8; 40] {
        [0; 40]
    }

    fn complete(&mut self, received: &Received) {
        let buffer = self.receive.take().expect("there is a receive");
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
        self.maybe_again()?;
        self.keys
            .invalidate_for_peer(key)
            .then_some(())
            .ok_or(OpError::Fault)
    }

    fn share_ack(&mut self, ack: Ack) {
        self.ack = Some(ack);
    }

    fn withdraw_ack(&mut self) {
        self.ack = None;
    }

    fn take_congestion(&mut self) -> bool {
        std::mem::take(&mut self.congested)
    }
}
