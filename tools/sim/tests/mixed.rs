// SPDX-License-Identifier: GPL-2.0

//! Mixed operations under loss, reordering, duplication and PSN wrap.

use std::{
    ops::Range,
    panic, //
};

fn try_seeds(seeds: Range<u64>) {
    let failed: Vec<_> = seeds
        .filter(|seed| panic::catch_unwind(|| sim::mixed::trial(*seed)).is_err())
        .take(5)
        .collect();
    assert_eq!(failed, [], "these seeds failed");
}

#[test]
fn three_thousand_seeds() {
    try_seeds(0..3000);
}

#[test]
#[ignore = "takes minutes"]
fn a_hundred_thousand_seeds() {
    try_seeds(0..100_000);
}
