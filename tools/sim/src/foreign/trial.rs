// SPDX-License-Identifier: GPL-2.0

//! Mixed operations between the core and a foreign peer, with loss and stalls.

use fastrand::Rng;
use roce::{
    counter::Counter,
    fault::Status,
    qp::{
        Attributes,
        Mtu,
        State,
        Transport, //
    },
    time::{
        MICROSECOND,
        MILLISECOND,
        SECOND, //
    },
};

use super::{
    witness,
    Model,
    Peer, //
};
use crate::{
    mixed::{
        self,
        Plan, //
    },
    Endpoint,
    LinkModel,
    World, //
};

/// How a trial has ended. All but the first are caused by the C driver's faults. A *shift* is its
/// renumbering of requests, which `responder/history.rs` in the core explains.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    /// All requests of both ends succeeded, with the right data.
    Verified,
    /// The peer waits for ever to complete a message that it knows has arrived.
    PeerHung,
    /// The peer renumbered its requests, and nothing wrong was delivered.
    ShiftHarmless,
    /// The same, and the core stopped the QP for it.
    ShiftRefused,
    /// The peer renumbered its requests, and something wrong was delivered before any packet
    /// arrived that could have shown it.
    ShiftUnseen,
}

/// A stall lasts from a little less than the ACK timeout to one and a half times that.
const SHORTEST_STALL: u64 = 60 * MILLISECOND;
const LONGEST_STALL: u64 = 100 * MILLISECOND;
/// With more, a requester could be right to give up.
const MAX_STALLS: u8 = 4;

/// Stops either end now and then.
struct Stalls {
    rng: Rng,
    /// The chance that a stall begins at a step of the simulation.
    chance: f64,
    left: u8,
}

impl Stalls {
    /// The worst stall ends while the peer is retransmitting, and is followed by another. So a
    /// stall may end early at any step, and another is likely for a while afterwards.
    fn step(&mut self, world: &mut World) {
        let (now, end) = (world.now, &mut world.connections[0][self.rng.usize(..2)]);
        if now < end.stalled_until {
            if end.stalled_until.since(now) <= LONGEST_STALL - SHORTEST_STALL && self.rng.bool() {
                end.stalled_until = now;
            }
            return;
        }
        let recent = now.since(end.stalled_until) < MILLISECOND;
        if self.left != 0 && self.rng.f64() < if recent { 0.3 } else { self.chance } {
            (end.stalled_until, self.left) = (now.plus(LONGEST_STALL), self.left - 1);
        }
    }
}

/// Runs the scenario that `seed` stands for, and panics if anything is wrong on our side.
pub fn trial(model: Model, seed: u64) -> Outcome {
    simulate(model, seed, false)
}

/// The same with a C driver that never gets the second copy of an ACK, and so often renumbers.
pub fn trial_with_single_acks(seed: u64) -> Outcome {
    simulate(Model::CDriver, seed, true)
}

fn simulate(model: Model, seed: u64, single_acks: bool) -> Outcome {
    let mut rng = Rng::with_seed(seed);
    let c_driver = model == Model::CDriver;
    let mut chance = |most: f64| if rng.bool() { rng.f64() * most } else { 0.0 };
    let (loss, again_chance, stalling) = (chance(0.05), chance(0.05), chance(0.02));
    // The C driver fails by itself if an old ACK turns up among READ responses.
    let disorder = if c_driver { 0.0 } else { chance(0.05) };
    let link_model = LinkModel {
        delay: [5 * MICROSECOND, 100 * MICROSECOND, 2 * MILLISECOND][rng.usize(..3)],
        loss,
        duplication: disorder,
        reordering: disorder,
        ..LinkModel::default()
    };
    let mut world = World::new(seed, link_model);
    let attributes = Attributes {
        mtu: Mtu::fitting(rng.u32(256..2048)),
        max_rd_atomic: [1, 3, 16, 128][rng.usize(..4)],
        rnr_timer: rng.u8(1..14),
        ..World::attributes(Transport::Rc)
    };
    let psn = [rng.u32(..), rng.u32(..100).wrapping_neg()][rng.usize(..2)];
    // A slow requester is often still retransmitting when a late ACK comes.
    let paces = [MICROSECOND, 20 * MICROSECOND, 500 * MICROSECOND];
    let pace = paces[if c_driver { rng.usize(..3) } else { 0 }];
    let [ours, theirs] = world.connect(attributes, psn);
    let peer = theirs
        .foreign
        .insert(Peer::new(model, attributes, psn, pace));
    peer.requester.misses_copies = single_acks;
    ours.ops.again_chance = again_chance;
    ours.arrivals = c_driver.then(Vec::new);

    let mtu = attributes.mtu.bytes() as usize;
    let plans = [
        mixed::plan(&mut rng, mtu, c_driver, ours, theirs),
        mixed::plan(&mut rng, mtu, false, theirs, ours),
    ];

    let mut stalls = Stalls {
        rng: rng.fork(),
        chance: stalling,
        left: MAX_STALLS,
    };
    // The second half of the receives may come late.
    for (late, duration) in [
        (false, rng.u64(..20 * link_model.delay)),
        (true, 60 * SECOND),
    ] {
        for (end, plan) in world.connections[0].iter_mut().zip(plans.iter().rev()) {
            let (first, second) = plan.receives.split_at(plan.receives.len() / 2);
            let lot = if late { second } else { first };
            let buffers = lot.iter().map(|(buffer, ..)| buffer.clone());
            end.ops.receives.extend(buffers);
        }
        world.run_until(duration, |world| {
            stalls.step(world);
            false
        });
    }
    let [ours, theirs] = &world.connections[0];
    judge(&plans, ours, theirs, disorder == 0.0)
}

fn judge(plans: &[Plan; 2], ours: &Endpoint, theirs: &Endpoint, ordered: bool) -> Outcome {
    let requester = &theirs.foreign.as_ref().expect("it is foreign").requester;
    let hung = requester.has_skipped_a_message();
    if !requester.renumbered && !hung {
        mixed::verify(&plans[0], ours, theirs, ordered);
        mixed::verify(&plans[1], theirs, ours, ordered);
        return Outcome::Verified;
    }
    assert!(mixed::successes_are_right(&plans[0], ours, theirs));
    let right = mixed::successes_are_right(&plans[1], theirs, ours);
    if !requester.renumbered {
        assert!(right);
        return Outcome::PeerHung;
    }
    let ops = &ours.ops;
    let arrivals = ours
        .arrivals
        .as_deref()
        .expect("only the C driver renumbers");
    if let Some(receives) = witness::receives_before_contradiction(arrivals) {
        let statuses = ops.received.iter().map(|(_, got)| got.status);
        let delivered = statuses.filter(|status| *status == Status::Success).count();
        assert_eq!(ops.state, State::Error, "a shift was overlooked");
        assert!(delivered <= receives, "a shift was seen too late");
    }
    match (right, ops.counter(Counter::DuplicateMismatch)) {
        (false, _) => Outcome::ShiftUnseen,
        (true, 0) => Outcome::ShiftHarmless,
        (true, _) => Outcome::ShiftRefused,
    }
}
