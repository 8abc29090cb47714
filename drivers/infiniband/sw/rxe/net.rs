// SPDX-License-Identifier: GPL-2.0

//! Between the QPs and the network stack.

pub(crate) mod rx;
pub(crate) mod tx;

use rdma_kernel::{
    crc32::crc32_le,
    net::Flow, //
};
use roce::wire::{
    Envelope,
    Seed, //
};

/// Remembers what the ICRCs of the last flow have in common.
#[derive(Default)]
pub(crate) struct Seeds(Option<(Envelope, Seed)>);

impl Seeds {
    #[inline]
    pub(crate) fn get(&mut self, flow: &Flow) -> Seed {
        let envelope = Envelope {
            source: flow.source,
            destination: flow.destination,
            source_port: flow.source_port,
            fragment: flow.fragment,
        };
        match &self.0 {
            Some((known, seed)) if *known == envelope => *seed,
            _ => self.0.insert((envelope, envelope.seed(crc32_le))).1,
        }
    }
}
