// SPDX-License-Identifier: GPL-2.0

//! Posts, packets, timeouts and changes of state in any order, on two connected QPs.
//!
//! The input controls the network, and may forge packets. After its last step the network is
//! perfect, and both ends must come to rest with every request completed.

mod keys;
mod ledger;
mod side;
mod steps;

use roce::{
    access::{
        Access,
        PdId, //
    },
    key::QpIdentity,
    psn::Psn,
    qp::{
        State,
        Transport, //
    },
    time::{
        earliest,
        Time,
        MICROSECOND,
        SECOND, //
    },
    wire::{
        self,
        Half,
        Header,
        Opcode,
        Outgoing, //
    },
    wqe::ImmOrIeth,
    SavedAtomicResult,
};
use sim::{
    Frame,
    Gro,
    MALFORMED,
    QP, //
};

use self::{
    ledger::{
        Ledger,
        NOWHERE, //
    },
    side::{
        Side,
        QKEY, //
    },
    steps::{
        Forgery,
        ImmOrIethChoice,
        Post,
        Setup,
        Size,
        Step,
        Verb, //
    },
};
use crate::script::Script;

const MAX_RECEIVES: usize = 32;
/// On a perfect network all is at rest within this many rounds.
const MAX_ROUNDS: usize = 10_000;

struct Connection {
    sides: [Side; 2],
    ledgers: [Ledger; 2],
    now: Time,
    psn: Psn,
    /// No packet has been forged, and no QP reset or restricted.
    honest: bool,
    /// No packet has been lost, damaged, duplicated or overtaken.
    orderly: bool,
}

fn forge(forgery: &Forgery, side: &Side) -> Option<Frame> {
    let opcode = Opcode::parse(forgery.opcode)?;
    let expected = match opcode.half() {
        Half::Requester => side.end.requester.unacked_psn(),
        Half::Responder => side.end.responder.psn(),
    };
    let distance = i32::from(forgery.distance.0) << (forgery.distance.1.unwrap_or(0) % 24);
    let (target, mtu) = (
        side.keys.target(forgery.remote_choice),
        side.attributes.mtu.bytes(),
    );
    let payload = forgery.payload.map_or(mtu, |size| side.bytes(size) as u32);
    let packet = Outgoing {
        opcode,
        header: Header {
            psn: Psn::new(expected.get().wrapping_add_signed(distance)),
            ack_request: forgery.ack_request,
            qkey: QKEY,
            flush: forgery.flush,
            target,
            length: side.bytes(forgery.length) as u32,
            syndrome: forgery.syndrome,
            imm_or_ieth: ImmOrIeth::Invalidate(target.key),
            ..Header::default()
        },
        payload: payload.min(2 * mtu),
        count: 1,
    };
    let mut bytes = vec![0x5a; packet.size()];
    packet.emit(0, &mut bytes)?;
    Some(Frame::new(bytes))
}

impl Connection {
    /// Runs both ends, and puts what they send on the wire.
    fn run(&mut self) {
        for from in [0, 1] {
            self.sides[from].run(self.now);
            let sent = std::mem::take(&mut self.sides[from].end.ops.tx_queue);
            self.sides[1 - from]
                .wire
                .extend(sent.into_iter().map(Frame::new));
        }
    }

    fn deliver(&mut self, to: usize, count: usize) {
        let side = &mut self.sides[to];
        for frame in side.wire.drain(..count.min(side.wire.len())) {
            if wire::peek(&frame.bytes).is_ok() {
                side.end.receive(frame);
            }
        }
    }

    /// Moves the clock to the next deadline, and returns whether there is one.
    fn time_out(&mut self) -> bool {
        let deadline = earliest(self.sides[0].end.deadline(), self.sides[1].end.deadline());
        self.now = self.now.max(deadline.unwrap_or_default());
        deadline.is_some()
    }

    /// Delivers all packets after `delay`, or else waits. Returns whether anything happened.
    fn flow(&mut self, delay: u64) -> bool {
        if self.sides.iter().any(|side| !side.wire.is_empty()) {
            self.now = self.now.plus(delay);
            self.deliver(0, usize::MAX);
            self.deliver(1, usize::MAX);
        } else if !self.time_out() {
            return false;
        }
        self.run();
        true
    }

    fn post(&mut self, at: usize, post: &Post) {
        let [a, b] = &mut self.sides;
        let (near, far) = if at == 0 { (a, b) } else { (b, a) };
        self.ledgers[at].post(post, near, far);
    }

    fn post_receives(&mut self, at: usize, size: usize, count: usize) {
        let side = &mut self.sides[at];
        for _ in 0..count.min(MAX_RECEIVES.saturating_sub(side.receives.len())) {
            let buffer = side.end.ops.allocate(size.min(side.longest()));
            side.post_receive(buffer);
        }
    }

    fn chat(&mut self, first: usize, count: usize) {
        let post = Post {
            verb: Verb::Write(ImmOrIethChoice::None),
            size: Size::Bytes(1),
            remote_choice: None,
            fence: false,
            solicited: false,
            bad_buffer: false,
        };
        for turn in first..first + count {
            self.now = self.now.plus(MICROSECOND);
            self.post(turn % 2, &post);
            self.run();
            self.deliver(1 - turn % 2, usize::MAX);
            self.run();
        }
    }

    fn step(&mut self, at: usize, step: &Step) {
        let side = &mut self.sides[at];
        self.orderly &= !matches!(
            step,
            Step::Drop(_) | Step::Damage(_) | Step::Duplicate(_) | Step::Delay(_)
        );
        self.honest &= !matches!(step, Step::Tamper(..) | Step::Forge(_) | Step::Restrict(..));
        match *step {
            Step::Post(ref post) => self.post(at, post),
            Step::PostMany(ref post, count) => (0..count % 80).for_each(|_| self.post(at, post)),
            Step::PostReceives(size, count) => {
                let size = side.bytes(size);
                self.post_receives(at, size, usize::from(count % 8) + 1);
            }
            Step::PostBadReceive(true) => side.post_receive(MALFORMED),
            Step::PostBadReceive(false) => side.post_receive(NOWHERE..NOWHERE + side.longest()),
            Step::Deliver(count) => self.deliver(at, usize::from(count) + 1),
            Step::Drop(index) => drop(side.wire.remove(index.into())),
            Step::Duplicate(index) => side.wire.extend(side.wire.get(index.into()).cloned()),
            Step::Delay(index) => {
                let late = side.wire.remove(index.into());
                side.wire.extend(late);
            }
            Step::Mark(index) => {
                if let Some(frame) = side.wire.get_mut(index.into()) {
                    frame.marked = true;
                }
            }
            Step::Damage(index) => {
                if let Some(frame) = side.wire.get_mut(index.into()) {
                    frame.damaged = true;
                }
            }
            Step::Gro(packets, constant_id, cut_every) => {
                side.end.gro = Gro {
                    max_packets: usize::from(packets % 64) + 1,
                    constant_id,
                    cut_every: cut_every % 8,
                };
            }
            Step::Tamper(index, offset, bits) => {
                let frame = side.wire.get_mut(index.into());
                if let Some(byte) = frame.and_then(|it| it.bytes.get_mut(usize::from(offset % 48)))
                {
                    *byte ^= bits;
                }
            }
            Step::Forge(ref forgery) => {
                if let Some(frame) = forge(forgery, side) {
                    side.wire.push_front(frame);
                    self.deliver(at, 1);
                }
            }
            Step::Wait(power) => self.now = self.now.plus(1 << (power % 36)),
            Step::Timeout => drop(self.time_out()),
            Step::Flow(rounds, power) => {
                for _ in 0..=rounds % 32 {
                    self.flow(1 << (power % 28));
                }
            }
            Step::Chat(count) => self.chat(at, usize::from(count % 64)),
            Step::Modify(choice, tuning) => {
                let state = side.transitions()[usize::from(choice) % 4];
                self.honest &= state != State::Reset;
                side.modify(state, Some(tuning), self.psn);
            }
            Step::Restrict(rights, depth) => {
                side.attributes.access = Access(rights.into());
                side.attributes.qkey = QKEY ^ u32::from(depth >> 7);
                if side.state() == State::Init || side.transitions()[1] == side.state() {
                    let saved = vec![SavedAtomicResult::default(); usize::from(depth % 8)];
                    side.end.responder.set_atomic_results(saved);
                }
                side.modify(side.state(), None, self.psn);
            }
            Step::ChangeKey(change, size, user) => {
                let (pd_id, serial) =
                    [(QP.pd_id, QP.serial), (QP.pd_id, 1), (PdId(1), 2)][usize::from(user) % 3];
                let local = side.keys.local(change, side.bytes(size));
                side.end
                    .ops
                    .keys
                    .execute(QpIdentity { pd_id, serial }, local);
            }
            Step::Throttle(again_chance, ooo_limit) => {
                side.end.ops.again_chance = f64::from(again_chance) / 256.0;
                side.end.ops.ooo_limit = ooo_limit.into();
            }
        }
    }

    /// Lets both ends finish, with receives for whatever they send.
    fn settle(&mut self) {
        for side in &mut self.sides {
            side.end.ops.again_chance = 0.0;
        }
        self.run();
        for _ in 0..MAX_ROUNDS {
            for at in [0, 1] {
                let side = &self.sides[at];
                if side.state().receives() && side.end.ops.receives.is_empty() {
                    let size = self.ledgers[1 - at].longest() + 40;
                    self.post_receives(at, size, 2);
                }
            }
            if !self.flow(10 * MICROSECOND) {
                return;
            }
        }
        panic!("the connection never comes to rest");
    }

    fn finish(mut self) {
        self.settle();
        let heard = self.sides.iter().all(|side| side.state().receives());
        for side in &self.sides {
            // Without a timeout, one lost packet may leave a request waiting for good.
            let ends = side.attributes.timeout != 0
                || side.attributes.transport != Transport::Rc
                || self.honest && self.orderly && heard;
            let stuck = match side.state() {
                State::Reset | State::Init | State::Rtr => false,
                State::SendDrain => ends && side.end.requester.is_busy(),
                State::Rts => ends && !side.requests.is_empty(),
                State::SendError | State::Error => !side.requests.is_empty(),
            };
            assert!(!stuck, "a request is stuck in {:?}", side.state());
        }
        for side in &mut self.sides {
            side.modify(State::Error, None, self.psn);
            side.run(self.now);
            assert!(side.requests.is_empty(), "a request was not flushed");
            let shared = side.attributes.shared_receives;
            let left = if shared {
                side.end.ops.receives.len()
            } else {
                0
            };
            assert_eq!(side.receives.len(), left, "a receive was not flushed");
        }
        if self.honest {
            self.ledgers[0].verify(&self.sides[0], &self.sides[1]);
            self.ledgers[1].verify(&self.sides[1], &self.sides[0]);
        }
    }
}

pub fn check(data: &[u8]) {
    let mut script = Script::new(data);
    let setup: Setup = script.take();
    let mut connection = Connection {
        sides: [0, 1].map(|seed| Side::new(&setup, seed)),
        ledgers: Default::default(),
        now: Time(SECOND),
        psn: Psn::new(setup.psn),
        honest: true,
        orderly: true,
    };
    for (flags, step) in script.steps::<(u8, Step)>() {
        connection.step(usize::from(flags & 1), &step);
        // Sometimes several things wait for one run.
        if flags & 6 != 6 {
            connection.run();
        }
    }
    connection.finish();
}
