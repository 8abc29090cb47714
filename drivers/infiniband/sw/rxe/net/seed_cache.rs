// SPDX-License-Identifier: GPL-2.0

//! Reusing the part of the ICRC that is the same for all packets of a flow. Any context.

use rdma_kernel::{
    crc32::crc32_le,
    net::Flow, //
};
use roce::wire::{
    FlowHeaders,
    Seed, //
};

/// The CRC over the IP and UDP header fields of the last flow, from which the ICRC of each of its
/// packets is continued. A connected QP has only one flow in each direction.
#[derive(Default)]
pub(crate) struct SeedCache(Option<(FlowHeaders, Seed)>);

impl SeedCache {
    #[inline]
    pub(crate) fn get(&mut self, flow: &Flow) -> Seed {
        let flow_headers = FlowHeaders {
            source: flow.source,
            destination: flow.destination,
            source_port: flow.source_port,
            fragment: flow.fragment,
        };
        match &self.0 {
            Some((known, seed)) if *known == flow_headers => *seed,
            _ => self.0.insert((flow_headers, flow_headers.seed(crc32_le))).1,
        }
    }
}
