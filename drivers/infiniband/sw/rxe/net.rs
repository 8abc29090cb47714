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

/// Computes the ICRCs of one flow's packets.
#[derive(Default)]
pub(crate) struct Checker(Seed);

impl Checker {
    #[inline]
    fn seed(&mut self, flow: &Flow, size: usize) -> &Seed {
        if self.0.size() != size {
            let envelope = Envelope {
                source: flow.source,
                destination: flow.destination,
                source_port: flow.source_port,
                fragment: flow.fragment,
            };
            self.0 = envelope.seed(size, crc32_le);
        }
        &self.0
    }

    /// Fills in the ICRC of the packet at `index` in a batch of `flow`.
    #[inline]
    fn seal(&mut self, flow: &Flow, index: u16, packet: &mut [u8]) {
        self.seed(flow, packet.len())
            .seal(flow.id.wrapping_add(index), packet, crc32_le);
    }

    /// Checks the ICRC of the packet at `index` in a batch of `flow`.
    #[inline]
    pub(crate) fn verify(&mut self, flow: &Flow, index: u16, packet: &[u8]) -> bool {
        self.seed(flow, packet.len())
            .verify(flow.id.wrapping_add(index), packet, crc32_le)
    }
}
