// SPDX-License-Identifier: GPL-2.0

//! Between the QPs and the network stack.

pub(crate) mod rx;
pub(crate) mod tx;

use kernel::prelude::*;
use rdma_kernel::{
    crc32::crc32_le,
    net::{
        Flow,
        Payload,
        Payloads,
        PieceList, //
    },
};
use roce::wire::{
    Envelope,
    Pieces,
    Seed,
    MAX_HEADERS, //
};

static_assert!(Payload::HEAD >= MAX_HEADERS);

/// Returns the next of `payloads`, as the protocol core takes it.
#[inline(always)]
pub(crate) fn peek<'a, 'b>(
    payloads: &Payloads<'a>,
    list: &'b mut PieceList<'a>,
) -> Option<Pieces<'b>> {
    let Payload { first, rest } = payloads.peek(list)?;
    Some(Pieces::new(first, rest))
}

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
