// SPDX-License-Identifier: GPL-2.0

//! One QP, driven as the driver drives it.

use std::{
    collections::VecDeque,
    ops::Range, //
};

use fastrand::Rng;
use roce::{
    counter::Counter,
    ops::QpOps,
    psn::Psn,
    qp::{
        Attributes,
        State, //
    },
    rx,
    time::{
        earliest,
        Time,
        MICROSECOND, //
    },
    wire::{
        self,
        Half,
        IpIdTracker, //
    },
    wqe::{
        Operation,
        Request, //
    },
    ReadInProgress,
    Requester,
    Responder,
    SavedAtomicResult,
    Slot,
    StateMachine, //
};

use crate::{
    crc,
    foreign::Peer,
    gro::{
        Gro,
        RxBatch, //
    },
    link::Frame,
    ops::{
        SendWqe,
        SimOps,
        WqeSlot,
        SLOTS, //
    },
};

pub struct Endpoint {
    pub ops: SimOps,
    pub requester: Requester<Vec<Slot<WqeSlot>>>,
    pub responder: Responder<Vec<SavedAtomicResult>>,
    /// Runs in place of those two, if it is set.
    pub foreign: Option<Peer>,
    /// Until then nothing runs, and packets wait.
    pub stalled_until: Time,
    /// All that has arrived. Kept only once it is set.
    pub arrivals: Option<Vec<Frame>>,
    pub gro: Gro,
    rx_queues: [VecDeque<RxBatch>; 2],
    /// What a foreign peer has instead.
    foreign_queues: [VecDeque<Frame>; 2],
    ip_ids: [IpIdTracker; 2],
    /// When each half must run next.
    deadlines: [Option<Time>; 2],
    posted: usize,
}

impl Endpoint {
    pub fn new(attributes: Attributes, psn: Psn, rng: Rng) -> Self {
        let mut requester = Requester::new(
            attributes,
            (0..SLOTS).map(|_| Slot::new(WqeSlot::default())).collect(),
        );
        let mut responder = Responder::new(
            attributes,
            vec![
                SavedAtomicResult::default();
                SavedAtomicResult::count_for(attributes.max_rd_atomic)
            ],
        );
        requester.restart(psn);
        responder.restart(psn);
        Self {
            ops: SimOps::new(rng),
            requester,
            responder,
            foreign: None,
            stalled_until: Time(0),
            arrivals: None,
            gro: Gro::default(),
            rx_queues: Default::default(),
            foreign_queues: Default::default(),
            ip_ids: Default::default(),
            deadlines: [None; 2],
            posted: 0,
        }
    }

    /// Posts a request, and rings the doorbell.
    pub fn post(&mut self, operation: Operation, buffer: Range<usize>, fence: bool) {
        let request = Request {
            operation,
            length: buffer.len() as u32,
            signaled: true,
            solicited: false,
            fence,
        };
        self.post_request(request, buffer.start);
    }

    /// Posts any request, with its buffer at `buffer`, and rings the doorbell.
    pub fn post_request(&mut self, request: Request, buffer: usize) {
        self.ops.sends.push_back(SendWqe {
            id: self.posted,
            request,
            buffer,
        });
        self.posted += 1;
        self.wake(Half::Requester);
    }

    /// Moves the QP to `state`. A half that starts does so from `psn`.
    pub fn modify(&mut self, state: State, attributes: Attributes, psn: Psn) {
        self.requester.configure(attributes);
        self.responder.configure(attributes);
        let old = std::mem::replace(&mut self.ops.state, state);
        match (old, state) {
            (_, State::Reset) => {
                self.requester.restart(psn);
                self.responder.restart(psn);
                self.ops.forget();
                if !attributes.shared_receives {
                    self.ops.receives.clear();
                }
                self.rx_queues = Default::default();
            }
            (State::Init, State::Rtr) => self.responder.restart(psn),
            (State::Rtr, State::Rts) => self.requester.restart(psn),
            (State::Rts, State::SendDrain) => self.requester.announce_drain(true),
            _ => {}
        }
        if old == State::SendDrain || matches!(state, State::SendDrain | State::Error) {
            self.deadlines = [Some(Time(0)); 2];
        }
    }

    /// Has `half` run at the next step.
    pub fn wake(&mut self, half: Half) {
        self.deadlines[half as usize] = Some(Time(0));
    }

    pub fn deadline(&self) -> Option<Time> {
        earliest(self.deadlines[0], self.deadlines[1]).map(|time| time.max(self.stalled_until))
    }

    pub fn receive(&mut self, frame: Frame) {
        let (_, half) = wire::peek(&frame.bytes).expect("the core emits valid packets");
        if let Some(arrivals) = &mut self.arrivals {
            arrivals.push(frame.clone());
        }
        match self.foreign {
            Some(_) => self.foreign_queues[half as usize].push_back(frame),
            None => self.gro.push(&mut self.rx_queues[half as usize], frame),
        }
        self.wake(half);
    }

    /// Runs only the halves that are due, so that a deadline which the core forgets shows.
    pub fn run(&mut self, now: Time) {
        if now < self.stalled_until {
            return;
        }
        self.ops.now = now;
        for half in [Half::Responder, Half::Requester] {
            if self.deadlines[half as usize].is_some_and(|deadline| deadline <= now) {
                self.ops.half = half;
                let deadline = self.run_half(half);
                assert!(
                    deadline.is_none_or(|deadline| deadline > now),
                    "{half:?} would spin"
                );
                self.deadlines[half as usize] = deadline;
            }
        }
        if std::mem::take(&mut self.ops.rerun) {
            self.deadlines = self
                .deadlines
                .map(|deadline| earliest(deadline, Some(now.plus(MICROSECOND))));
        }
    }

    fn run_half(&mut self, half: Half) -> Option<Time> {
        let (index, ops) = (half as usize, &mut self.ops);
        let (queue, ids) = (&mut self.rx_queues[index], &mut self.ip_ids[index]);
        match (&mut self.foreign, half) {
            (Some(peer), _) => peer.run(half, &mut self.foreign_queues[index], ops),
            (None, Half::Requester) => run(&mut self.requester, ops, queue, ids),
            (None, Half::Responder) => run(&mut self.responder, ops, queue, ids),
        }
    }
}

/// One run of a half: gives `machine` its packets until one must wait, and then polls it.
fn run(
    machine: &mut impl StateMachine<SimOps>,
    ops: &mut SimOps,
    queue: &mut VecDeque<RxBatch>,
    ids: &mut IpIdTracker,
) -> Option<Time> {
    loop {
        let requeued = ops.take_out_of_order(machine.expected());
        let checked = requeued.is_some();
        let Some(mut batch) = requeued.or_else(|| queue.pop_front()) else {
            break;
        };
        let tally = rx::receive(
            machine,
            ops,
            &mut batch.reader(),
            &batch.header(checked),
            ids,
        );
        let Some(index) = tally.stopped_at else {
            continue;
        };
        batch.skip(index);
        queue.push_front(batch);
        if machine
            .read_in_progress()
            .is_none_or(|read| !drop_superseded(read, ops, queue, *ids))
        {
            break;
        }
    }
    machine.poll(ops)
}

/// Looks for a packet that supersedes `read`. If there is one, drops all before it.
fn drop_superseded(
    read: ReadInProgress,
    ops: &mut SimOps,
    queue: &mut VecDeque<RxBatch>,
    ids: IpIdTracker,
) -> bool {
    let found = queue.iter().enumerate().find_map(|(batches, batch)| {
        let index =
            rx::find_superseding(read, &mut batch.reader(), &batch.header(false), ids, crc)?;
        Some((batches, index))
    });
    let Some((batches, index)) = found else {
        return false;
    };
    let dropped: usize = queue.drain(..batches).map(|batch| batch.frames.len()).sum();
    assert!(!queue[0].frames[usize::from(index)].damaged);
    queue[0].skip(index);
    (0..dropped + usize::from(index)).for_each(|_| ops.count(Counter::DropSuperseded));
    true
}
