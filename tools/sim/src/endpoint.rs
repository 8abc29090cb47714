// SPDX-License-Identifier: GPL-2.0

//! One QP, driven as the driver drives it.

use std::{
    collections::VecDeque,
    ops::Range, //
};

use fastrand::Rng;
use roce::{
    fault::Counter,
    ops::{
        QpOps,
        Verdict, //
    },
    psn::Psn,
    qp::{
        Attributes,
        State, //
    },
    time::{
        earliest,
        Time,
        MICROSECOND, //
    },
    wire::{
        self,
        Half,
        Packet,
        Pieces, //
    },
    wqe::{
        Operation,
        Request, //
    },
    Requester,
    Responder,
    ResponderResource,
    Slot, //
};

use crate::{
    cut,
    foreign::Peer,
    joined,
    link::Frame,
    ops::{
        SendWqe,
        SimOps,
        SLOTS, //
    },
};

pub struct Endpoint {
    pub ops: SimOps,
    pub requester: Requester<Vec<Slot>>,
    pub responder: Responder<Vec<ResponderResource>>,
    /// Runs in place of those two, if it is set.
    pub foreign: Option<Peer>,
    /// Until then nothing runs, and packets wait.
    pub stalled_until: Time,
    /// All that has arrived. Kept only once it is set.
    pub arrivals: Option<Vec<Frame>>,
    rx_queues: [VecDeque<Frame>; 2],
    /// When each half must run next.
    deadlines: [Option<Time>; 2],
    posted: usize,
}

impl Endpoint {
    pub fn new(attributes: Attributes, psn: Psn, rng: Rng) -> Self {
        let mut requester = Requester::new(attributes, vec![Slot::default(); SLOTS]);
        let mut responder = Responder::new(
            attributes,
            vec![ResponderResource::default(); ResponderResource::places(attributes.max_rd_atomic)],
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
            rx_queues: Default::default(),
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
        self.rx_queues[half as usize].push_back(frame);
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
        if let Some(peer) = &mut self.foreign {
            return peer.run(half, &mut self.rx_queues[half as usize], &mut self.ops);
        }
        self.feed(half);
        match half {
            Half::Requester => self.requester.poll(&mut self.ops),
            Half::Responder => self.responder.poll(&mut self.ops),
        }
    }

    fn feed(&mut self, half: Half) {
        let (ops, rx_queue) = (&mut self.ops, &mut self.rx_queues[half as usize]);
        loop {
            let expected = match half {
                Half::Requester => self.requester.expected(),
                Half::Responder => self.responder.expected(),
            };
            let ooo_queues = &mut ops.ooo_queues[half as usize];
            while ooo_queues
                .first_entry()
                .filter(|entry| *entry.key() < expected)
                .map(|entry| entry.remove())
                .is_some()
            {}
            let Some(frame) = ooo_queues
                .remove(&expected)
                .or_else(|| rx_queue.pop_front())
            else {
                return;
            };
            let middles = match half {
                Half::Requester => self.requester.middles(ops),
                Half::Responder => self.responder.middles(ops),
            };
            // Every other packet comes in pieces, at places that move with the low byte of its PSN.
            let number = usize::from(frame.bytes[11]);
            let (first, rest) = cut(&frame.bytes, [number * 5, number]);
            let bytes = match number % 2 {
                0 => Pieces::from(&frame.bytes),
                _ => Pieces::new(first, &rest),
            };
            let packet = Packet::parse(bytes, if frame.marked { 3 } else { 2 })
                .expect("the core emits valid packets");
            if let Some((mut middles, sink)) = middles.filter(|_| !frame.marked) {
                if middles.data(bytes).is_some_and(|data| {
                    assert!(
                        joined(data) == joined(packet.payload) && data.len() <= middles.bytes()
                    );
                    ops.place(sink, data).is_ok()
                }) {
                    middles.advance();
                    match half {
                        Half::Requester => self.requester.handle_middles(&middles),
                        Half::Responder => self.responder.handle_middles(&middles),
                    }
                    continue;
                }
            }
            let verdict = match half {
                Half::Requester => self.requester.handle_packet(&packet, ops),
                Half::Responder => self.responder.handle_packet(&packet, ops),
            };
            let ooo_queues = &mut ops.ooo_queues[half as usize];
            match verdict {
                Verdict::Again => {
                    rx_queue.push_front(frame);
                    let reply = self.responder.replying();
                    let supersedes = |frame: &Frame| {
                        let packet = Packet::parse(&frame.bytes, 0).ok();
                        reply
                            .zip(packet)
                            .is_some_and(|(reply, packet)| reply.is_superseded_by(&packet))
                    };
                    let Some(index) = rx_queue.iter().position(supersedes) else {
                        return;
                    };
                    rx_queue
                        .drain(..index)
                        .for_each(|_| ops.count(Counter::DropSuperseded));
                }
                Verdict::Hold(seq) if ooo_queues.len() < ops.ooo_limit => {
                    ooo_queues.entry(seq).or_insert(frame);
                }
                Verdict::Hold(_) | Verdict::Done => {}
            }
        }
    }
}
