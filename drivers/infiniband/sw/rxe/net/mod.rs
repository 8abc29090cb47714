// SPDX-License-Identifier: GPL-2.0

//! The driver's side of the IP stack: addressing, the ICRC's view of IP headers, and transmitting.
//!
//! Finding the QP for a packet that has arrived is the job of [`crate::qp`].

pub(crate) mod path;
mod seed_cache;
pub(crate) mod tx;

use kernel::prelude::*;
use rdma_kernel::net::{
    Payload,
    Payloads,
    PieceList, //
};
use roce::wire::{
    Pieces,
    MAX_HEADERS, //
};

pub(crate) use self::seed_cache::SeedCache;

// The core parses a packet's headers from its first piece alone.
static_assert!(Payload::HEAD >= MAX_HEADERS);

/// Returns the next UDP payload of a batch, in the form that the protocol core takes.
#[inline(always)]
pub(crate) fn peek<'a, 'b>(
    payloads: &Payloads<'a>,
    list: &'b mut PieceList<'a>,
) -> Option<Pieces<'b>> {
    let Payload { first, rest } = payloads.peek(list)?;
    Some(Pieces::new(first, rest))
}
