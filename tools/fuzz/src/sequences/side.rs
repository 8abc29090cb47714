// SPDX-License-Identifier: GPL-2.0

//! One end of the connection, and what must hold there whatever its peer does.

use std::{
    collections::VecDeque,
    ops::Range, //
};

use fastrand::Rng;
use roce::{
    access::Access,
    fault::Status,
    psn::Psn,
    qp::{
        Attributes,
        Mtu,
        Qpn,
        State,
        Transport, //
    },
    time::Time,
    wire::{
        Half,
        Packet, //
    },
    wqe::{
        ImmOrIeth,
        Request, //
    },
    SavedAtomicResult,
};
use sim::{
    Endpoint,
    Frame,
    KeyEvent, //
};

use super::{
    keys::Keys,
    steps::{
        Setup,
        Size,
        Tuning, //
    },
};

pub(super) const QKEY: u32 = 0x1111;
/// The size of the longest valid message, in packets.
const LONGEST: usize = 40;

/// The worst that a send completion has reported since the QP entered RTS.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    Working,
    Flushing,
    Failed,
}

pub(super) struct Side {
    pub(super) end: Endpoint,
    pub(super) attributes: Attributes,
    pub(super) keys: Keys,
    /// The packets on their way here.
    pub(super) wire: VecDeque<Frame>,
    /// Memory that no valid request changes, and a word in which valid atomics count.
    pub(super) constant: Range<usize>,
    pub(super) counter: Range<usize>,
    /// The numbers of the requests, and the buffers of the receives, that have yet to complete.
    pub(super) requests: Range<usize>,
    pub(super) receives: VecDeque<Range<usize>>,
    /// Every right that the QP has had. A message that has begun keeps those it began with.
    rights: Access,
    stage: Stage,
}

fn tune(attributes: &mut Attributes, tuning: Tuning) {
    attributes.timeout = (tuning.timeout ^ 14) % 32;
    attributes.retries = 7 - tuning.retries % 8;
    attributes.rnr_retries = 7 - tuning.retries / 8 % 8;
    attributes.rnr_timer = tuning.rnr_timer % 32;
    attributes.max_rd_atomic = [16, 0, 1, 2, 128][usize::from(tuning.max_rd_atomic) % 5];
    attributes.static_rate = if tuning.static_rate { 2500 } else { 0 };
}

impl Side {
    pub(super) fn new(setup: &Setup, seed: u64) -> Self {
        let transports = [Transport::Rc, Transport::Uc, Transport::Rc, Transport::Ud];
        let mut attributes = Attributes {
            mtu: Mtu::from_code(setup.mtu.into()).unwrap_or(Mtu::MIN),
            shared_receives: setup.shared_receives,
            qkey: QKEY,
            access: Access::REMOTE.with(Access::FLUSH_PERSISTENT),
            ..Attributes::new(transports[usize::from(setup.transport) % 4], Qpn::new(16))
        };
        tune(&mut attributes, setup.tuning);
        let mut end = Endpoint::new(attributes, Psn::new(setup.psn), Rng::with_seed(seed));
        end.responder
            .set_atomic_results(vec![SavedAtomicResult::default(); 128]);
        let (ops, mtu) = (&mut end.ops, attributes.mtu.bytes() as usize);
        ops.keys.log = Some(Vec::new());
        let (constant, counter) = (ops.allocate((LONGEST + 1) * mtu), ops.allocate(8));
        ops.memory[counter.clone()].fill(0);
        Self {
            keys: Keys::new(&setup.keys, 5 * mtu, ops),
            end,
            attributes,
            wire: VecDeque::new(),
            constant,
            counter,
            requests: 0..0,
            receives: VecDeque::new(),
            rights: attributes.access,
            stage: Stage::Working,
        }
    }

    pub(super) fn state(&self) -> State {
        self.end.ops.state
    }

    pub(super) fn longest(&self) -> usize {
        LONGEST * self.attributes.mtu.bytes() as usize
    }

    pub(super) fn bytes(&self, size: Size) -> usize {
        match size {
            Size::Bytes(bytes) => bytes.into(),
            Size::Packets(packets, more) => {
                let full = self
                    .attributes
                    .mtu
                    .payload_of(u32::from(packets) % LONGEST as u32);
                full.saturating_add_signed(more.into()) as usize
            }
            Size::Any(bytes) => bytes as usize,
        }
    }

    pub(super) fn post(&mut self, request: Request, buffer: usize) {
        self.end.post_request(request, buffer);
        self.requests.end += 1;
    }

    pub(super) fn post_receive(&mut self, buffer: Range<usize>) {
        self.receives.push_back(buffer.clone());
        self.end.ops.receives.push_back(buffer);
        if self.state() == State::Error {
            self.end.wake(Half::Responder);
        }
    }

    /// Returns the states that the IBTA lets the QP move to.
    pub(super) fn transitions(&self) -> [State; 4] {
        use State::*;
        let [first, second] = match self.state() {
            Reset => [Init, Init],
            Init => [Rtr, Init],
            Rtr | SendError => [Rts, Rts],
            SendDrain if self.end.requester.is_busy() => [Rts, Rts],
            Rts | SendDrain => [Rts, SendDrain],
            Error => [Reset, Reset],
        };
        [
            first,
            second,
            Reset,
            if self.state() == Reset { Init } else { Error },
        ]
    }

    pub(super) fn modify(&mut self, state: State, tuning: Option<Tuning>, psn: Psn) {
        let tunable = matches!(
            (self.state(), state),
            (State::Rtr, State::Rts) | (State::SendDrain, State::SendDrain)
        );
        if let Some(tuning) = tuning.filter(|_| tunable) {
            tune(&mut self.attributes, tuning);
        }
        self.end.modify(state, self.attributes, psn);
        self.rights = self.rights.with(self.attributes.access);
        if state == State::Reset {
            self.requests.start = self.requests.end;
            self.receives = self.end.ops.receives.clone();
            self.rights = self.attributes.access;
        }
        if state == State::Rts {
            self.stage = Stage::Working;
            self.end.wake(Half::Requester);
        }
    }

    /// Runs what is due, and checks what came of it.
    pub(super) fn run(&mut self, now: Time) {
        let (before, ops) = (self.state(), &self.end.ops);
        let (sent, received, quiet) = (ops.sent.len(), ops.received.len(), ops.tx_queue.len());
        self.end.run(now);
        let (ops, mut invalidated) = (&mut self.end.ops, Vec::new());

        for event in ops.keys.log.iter_mut().flat_map(std::mem::take) {
            if let KeyEvent::Access(used) = &event {
                assert!(before.receives(), "memory was used in {before:?}");
                assert!(self.rights.allows(used.access), "the QP forbids {used:?}");
            }
            if let KeyEvent::RemoteInvalidate(key, true) = event {
                invalidated.push(key);
            }
            self.keys.verify(&event);
        }
        for (wqe, status) in &ops.sent[sent..] {
            assert_eq!(Some(wqe.id), self.requests.next(), "out of order");
            // Requests whose responses are lost may be flushed ahead of the one that was refused.
            let stage = match status {
                Status::Success => Stage::Working,
                Status::Flushed => self.stage.max(Stage::Flushing),
                _ => Stage::Failed,
            };
            let again = self.stage == Stage::Failed && *status != Status::Flushed;
            assert!(stage >= self.stage && !again, "{status:?} after a failure");
            self.stage = stage;
            assert!(*status == Status::Success || !ops.state.sends());
        }
        for (buffer, got) in &ops.received[received..] {
            assert_eq!(Some(buffer), self.receives.pop_front().as_ref());
            assert!(got.is_write_with_imm || got.length as usize <= buffer.len());
            if let ImmOrIeth::Invalidate(key) = got.imm_or_ieth {
                assert!(invalidated.contains(&key), "{key:?} is still valid");
            }
        }
        for bytes in &ops.tx_queue[quiet..] {
            let packet = Packet::parse(bytes, 0).expect("the core emits valid packets");
            assert!(packet.payload.len() <= self.attributes.mtu.bytes() as usize);
            let request = packet.opcode.half() == Half::Responder;
            assert!(!request || before.sends(), "a request left in {before:?}");
        }
    }
}
