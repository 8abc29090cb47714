// SPDX-License-Identifier: GPL-2.0

//! Mixed operations against each model, in both roles at once.

use std::{
    collections::BTreeMap,
    panic, //
};

use sim::foreign::{
    self,
    Model,
    Outcome, //
};

/// Runs `seeds` seeds, and returns and prints those that the peer's own faults have cut short.
fn survey(seeds: u64, trial: fn(u64) -> Outcome) -> BTreeMap<Outcome, Vec<u64>> {
    let (mut outcomes, mut failed) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
    for seed in 0..seeds {
        match panic::catch_unwind(|| trial(seed)) {
            Ok(Outcome::Verified) => {}
            Ok(outcome) => outcomes.entry(outcome).or_default().push(seed),
            Err(_) => failed.push(seed),
        }
    }
    for (outcome, seeds) in &outcomes {
        println!("{outcome:?}: {} seeds, {seeds:?}", seeds.len());
    }
    assert_eq!(failed, [], "these seeds failed");
    outcomes
}

fn with_the_c_driver(seeds: u64) {
    let outcomes = survey(seeds, |seed| foreign::trial(Model::CDriver, seed));
    // With single ACKs it is 3% of the seeds. With two copies, one must be lost besides.
    assert!(outcomes.values().flatten().count() as u64 <= seeds / 200);
}

fn with_a_nic(seeds: u64) {
    assert!(survey(seeds, |seed| foreign::trial(Model::Nic, seed)).is_empty());
}

#[test]
fn two_thousand_seeds_with_the_c_driver() {
    with_the_c_driver(2000);
}

#[test]
fn two_thousand_seeds_with_a_nic() {
    with_a_nic(2000);
}

#[test]
fn with_single_acks_the_c_driver_renumbers_and_is_refused() {
    let outcomes = survey(2000, foreign::trial_with_single_acks);
    assert!(outcomes.contains_key(&Outcome::ShiftRefused));
}

#[test]
#[ignore = "takes minutes"]
fn a_hundred_thousand_seeds_with_the_c_driver() {
    with_the_c_driver(100_000);
}

#[test]
#[ignore = "takes minutes"]
fn a_hundred_thousand_seeds_with_a_nic() {
    with_a_nic(100_000);
}
