// SPDX-License-Identifier: GPL-2.0

//! What the fuzz targets do with an input. Each `check` panics if a property does not hold.

#![forbid(unsafe_code)]

extern crate standin as kernel;
extern crate standin as rdma_kernel;

pub mod packets;
pub mod rings;
mod script;
pub mod sequences;
mod surroundings;

#[path = "../../../drivers/infiniband/sw/rxe"]
#[allow(
    dead_code,
    clippy::option_map_unit_fn,
    reason = "only a part of the driver is here, and it follows the kernel's lints"
)]
mod driver {
    pub(crate) mod abi;
    pub(crate) mod array;
    pub(crate) mod queue {
        pub(crate) mod coalescer;
        pub(crate) mod fifo;
        pub(crate) mod ring;
        pub(crate) mod rq;
        pub(crate) mod sq;
    }
}

// The driver's files look for each other at the root.
use driver::*;
use surroundings::*;

#[cfg(test)]
mod tests {
    /// Keeps a target in step with the code that it checks, without libFuzzer.
    fn on_random_inputs(check: fn(&[u8]), count: u64) {
        for seed in 0..count {
            let mut rng = fastrand::Rng::with_seed(seed);
            // Small values make sense more often.
            let data: Vec<_> = (0..rng.usize(..1024))
                .map(|_| [0, 0xff, rng.u8(..16), rng.u8(..)][rng.usize(..4)])
                .collect();
            let passed = std::panic::catch_unwind(|| check(&data)).is_ok();
            assert!(passed, "seed {seed} failed");
        }
    }

    #[test]
    fn random_packets() {
        on_random_inputs(super::packets::check, 20_000);
    }

    #[test]
    fn random_rings() {
        on_random_inputs(super::rings::check, 2_000);
    }

    #[test]
    fn random_sequences() {
        on_random_inputs(super::sequences::check, 2_000);
    }
}
