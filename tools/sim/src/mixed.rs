// SPDX-License-Identifier: GPL-2.0

//! Random operations in both directions of one RC connection, on a random network, all checked.

use std::ops::Range;

use fastrand::Rng;
use roce::{
    access::{
        Key,
        RemoteAddr, //
    },
    fault::Status,
    qp::{
        Attributes,
        Mtu,
        Transport, //
    },
    time::{
        MICROSECOND,
        MILLISECOND,
        SECOND, //
    },
    wqe::{
        Atomic,
        ImmOrIeth,
        Local,
        Operation, //
    },
};

use crate::{
    Endpoint,
    Gro,
    LinkModel,
    World,
    KEY, //
};

/// What must hold once a request has completed. Ranges are in the requester's memory, then in the
/// responder's.
enum Check {
    /// Both ranges have the same bytes.
    Same(Range<usize>, Range<usize>),
    /// A word of the requester has this value.
    Holds(Range<usize>, u64),
    /// A word of the responder has this value.
    RemoteHolds(Range<usize>, u64),
    /// The result of a READ of [`crate::SimOps::ticking`], whose words say when they were read.
    Ticks(Range<usize>),
}

/// One direction's requests, and what must come of them.
#[derive(Default)]
pub(crate) struct Plan {
    requests: usize,
    /// Each with the number of the request that it waits for.
    checks: Vec<(usize, Check)>,
    /// The receive buffers, each with the length and the ImmDt or IETH of the message that it will
    /// get.
    pub(crate) receives: Vec<(Range<usize>, u32, ImmOrIeth)>,
    /// How many bytes the SENDs and WRITEs carry.
    placed: usize,
}

impl Check {
    /// Returns whether it holds, as far as it can be judged alone.
    fn holds(&self, near: &[u8], far: &[u8]) -> bool {
        match self {
            Self::Same(local, remote) => near[local.clone()] == far[remote.clone()],
            Self::Holds(local, value) => near[local.clone()] == value.to_ne_bytes(),
            Self::RemoteHolds(remote, value) => far[remote.clone()] == value.to_ne_bytes(),
            // The buffer began with random bytes, so a large word is one that the READ left out.
            Self::Ticks(local) => words(&near[local.clone()]).all(|tick| tick < 1 << 32),
        }
    }
}

fn words(bytes: &[u8]) -> impl Iterator<Item = u64> + '_ {
    let word = |word: &[u8]| u64::from_ne_bytes(word.try_into().expect("eight bytes"));
    bytes.chunks(8).map(word)
}

fn at(range: &Range<usize>) -> RemoteAddr {
    RemoteAddr {
        key: KEY,
        address: range.start as u64,
    }
}

/// Posts random requests. ATOMIC_WRITE, FLUSH and local operations are among them if `extensions`.
pub(crate) fn plan(
    rng: &mut Rng,
    mtu: usize,
    extensions: bool,
    near: &mut Endpoint,
    far: &mut Endpoint,
) -> Plan {
    let mut plan = Plan {
        requests: rng.usize(1..60),
        ..Plan::default()
    };
    let (counter, mut count) = (far.ops.allocate(8), 0);
    far.ops.memory[counter.clone()].fill(0);
    far.ops.ticking = far.ops.allocate(6 * mtu);
    for number in 0..plan.requests {
        let size = match rng.u8(..10) {
            0 => 0,
            1 => mtu * rng.usize(1..4),
            2 => rng.usize(..40 * mtu),
            _ => rng.usize(..3 * mtu),
        };
        let immediate = if rng.bool() {
            ImmOrIeth::Immediate(rng.u32(..).to_ne_bytes())
        } else {
            ImmOrIeth::None
        };
        let (mut local, remote) = (near.ops.allocate(size), far.ops.allocate(size));
        let same = Check::Same(local.clone(), remote.clone());
        let (operation, check) = match rng.u8(..if extensions { 12 } else { 10 }) {
            0..=2 => {
                let imm_or_ieth = if rng.u8(..4) == 0 {
                    ImmOrIeth::Invalidate(far.ops.keys.insert_fast_mr(Key(rng.u32(..))))
                } else {
                    immediate
                };
                plan.receives.push((remote, size as u32, imm_or_ieth));
                plan.placed += size;
                (Operation::Send(imm_or_ieth), Some(same))
            }
            3..=4 => {
                plan.receives
                    .extend((immediate != ImmOrIeth::None).then_some((
                        0..0,
                        size as u32,
                        immediate,
                    )));
                plan.placed += size;
                (Operation::Write(at(&remote), immediate), Some(same))
            }
            5..=6 => (Operation::Read(at(&remote)), Some(same)),
            7..=8 => {
                local = near.ops.allocate(8 * rng.usize(1..=6 * mtu / 8));
                (
                    Operation::Read(at(&far.ops.ticking)),
                    Some(Check::Ticks(local.clone())),
                )
            }
            9 => {
                local = near.ops.allocate(8);
                count += 1;
                let atomic = if rng.bool() {
                    Atomic::FetchAdd(1)
                } else {
                    Atomic::CompareSwap {
                        compare: count - 1,
                        swap: count,
                    }
                };
                (
                    Operation::Atomic(at(&counter), atomic),
                    Some(Check::Holds(local.clone(), count - 1)),
                )
            }
            10 => {
                let (word, value) = (far.ops.allocate(8), rng.u64(..));
                local = near.ops.allocate(8);
                (
                    Operation::Atomic(at(&word), Atomic::Write(value)),
                    Some(Check::RemoteHolds(word, value)),
                )
            }
            _ if rng.bool() => {
                let key = near.ops.keys.insert_fast_mr(Key(0));
                (Operation::Local(Local::Invalidate(key)), None)
            }
            _ => (
                Operation::Flush {
                    target: at(&remote),
                    placement: 1,
                    level: 0,
                },
                None,
            ),
        };
        plan.checks.extend(check.map(|check| (number, check)));
        near.post(operation, local, rng.u8(..10) == 0);
    }
    plan.checks
        .push((plan.requests - 1, Check::RemoteHolds(counter, count)));
    plan
}

/// Panics unless all of `plan` has succeeded with the right data.
///
/// If the network is `ordered`, a later READ must not return older data than an earlier one. A
/// network that reorders can swap a replayed response with the original, and no requester can tell.
pub(crate) fn verify(plan: &Plan, near: &Endpoint, far: &Endpoint, ordered: bool) {
    let (near, far) = (&near.ops, &far.ops);
    let statuses: Vec<_> = near.sent.iter().map(|(_, status)| *status).collect();
    assert_eq!(statuses, vec![Status::Success; plan.requests]);
    assert!(
        near.sent.is_sorted_by_key(|(wqe, _)| wqe.buffer),
        "completions are out of order"
    );
    let received: Vec<_> = far
        .received
        .iter()
        .map(|(buffer, got)| (buffer.clone(), got.length, got.imm_or_ieth))
        .collect();
    assert_eq!(received, plan.receives);
    assert_eq!(far.placed, plan.placed, "some bytes were placed twice");
    let mut ticks = Vec::new();
    for (number, check) in &plan.checks {
        let holds = check.holds(&near.memory, &far.memory);
        assert!(holds, "request {number} has the wrong data");
        if let Check::Ticks(local) = check {
            let mut read: Vec<_> = words(&near.memory[local.clone()]).collect();
            // The bytes of one READ may be fetched in any order.
            read.sort_unstable();
            ticks.extend(read);
        }
    }
    assert!(
        !ordered || ticks.is_sorted(),
        "a later READ returned older data"
    );
}

/// Returns whether all that has succeeded at either end is right, in a trial that was cut short.
pub(crate) fn successes_are_right(plan: &Plan, near: &Endpoint, far: &Endpoint) -> bool {
    let (near, far) = (&near.ops, &far.ops);
    let successes = far
        .received
        .iter()
        .filter(|(_, got)| got.status == Status::Success);
    let received: Vec<_> = successes
        .map(|(buffer, got)| (buffer.clone(), got.length, got.imm_or_ieth))
        .collect();
    let is_due = |(number, check): &&(usize, Check)| {
        let filled = |remote| received.iter().any(|(buffer, ..)| buffer == remote);
        near.sent.get(*number).map(|(_, status)| *status) == Some(Status::Success)
            || matches!(check, Check::Same(_, remote) if filled(remote))
    };
    let mut due = plan.checks.iter().filter(is_due);
    plan.receives.starts_with(&received)
        && due.all(|(_, check)| check.holds(&near.memory, &far.memory))
}

/// Runs the scenario that `seed` stands for, and panics if anything is wrong.
pub fn trial(seed: u64) {
    let mut rng = Rng::with_seed(seed);
    let mut chance = |most: f64| if rng.bool() { rng.f64() * most } else { 0.0 };
    let (loss, duplication, reordering, again_chance) =
        (chance(0.05), chance(0.05), chance(0.2), chance(0.05));
    let delay = [5 * MICROSECOND, 100 * MICROSECOND, 2 * MILLISECOND][rng.usize(..3)];
    let mut world = World::new(
        seed,
        LinkModel {
            delay,
            loss,
            duplication,
            reordering,
            bottleneck: None,
        },
    );
    let attributes = Attributes {
        mtu: Mtu::fitting(rng.u32(256..2048)),
        max_rd_atomic: [1, 2, 16, 128][rng.usize(..4)],
        rnr_timer: rng.u8(1..14),
        ..World::attributes(Transport::Rc)
    };
    // Half of the trials cross the point where PSNs wrap.
    let psn = if rng.bool() {
        rng.u32(..)
    } else {
        rng.u32(..100).wrapping_neg()
    };
    let [a, b] = world.connect(attributes, psn);
    for end in [&mut *a, &mut *b] {
        end.ops.again_chance = again_chance;
        end.ops.ooo_limit = [0, 3, usize::MAX, usize::MAX][rng.usize(..4)];
        end.gro = Gro {
            max_packets: [1, 3, 64][rng.usize(..3)],
            constant_id: rng.bool(),
            cut_every: [0, 1, 2, 7][rng.usize(..4)],
        };
    }
    let mtu = attributes.mtu.bytes() as usize;
    let plans = [
        plan(&mut rng, mtu, true, a, b),
        plan(&mut rng, mtu, true, b, a),
    ];

    // Receives are posted in a few lots, so that some messages get RNR NAKs.
    let mut waiting =
        [&plans[1], &plans[0]].map(|plan| plan.receives.iter().map(|(buffer, ..)| buffer.clone()));
    for lot in (0..rng.usize(1..4)).rev() {
        for (end, waiting) in world.connections[0].iter_mut().zip(&mut waiting) {
            end.ops.receives.extend(waiting.take(if lot == 0 {
                usize::MAX
            } else {
                rng.usize(..10)
            }));
        }
        world.run(if lot == 0 {
            60 * SECOND
        } else {
            rng.u64(..20 * delay)
        });
    }
    let [a, b] = &world.connections[0];
    verify(&plans[0], a, b, reordering == 0.0);
    verify(&plans[1], b, a, reordering == 0.0);
}
