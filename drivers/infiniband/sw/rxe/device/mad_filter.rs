// SPDX-License-Identifier: GPL-2.0

//! Which management datagrams (MADs) reach ib_core through the GSI QP, QP 1. Any context.
//!
//! On Ethernet any host can send them, and ib_core does not expect bad ones. It loses a receive
//! buffer for good to each MAD that is too long, takes a short MAD for a whole one, and logs
//! several errors without a rate limit.

use kernel::sync::atomic::{
    Atomic,
    Relaxed, //
};
use rdma_kernel::time;
use roce::{
    counter::Counter,
    wire::{
        Packet,
        Pieces, //
    },
};

/// Every MAD has this size.
const SIZE: usize = 256;
const BASE_VERSION: u8 = 1;
/// The management class and the method of every MAD of the connection manager. Those all pass.
const CONNECTION: (u8, u8) = (0x07, 0x03);

/// Other MADs pass through a token bucket of this size, which gains a token every `PERIOD`
/// nanoseconds. RoCE has no use for them, so the rate only has to keep ib_core's log short.
const BURST: u64 = 32;
const PERIOD: u64 = 250_000_000;

pub(crate) struct MadFilter {
    /// The time at which the token bucket will be full again.
    full_at: Atomic<u64>,
}

impl MadFilter {
    pub(crate) fn new() -> Self {
        Self {
            full_at: Atomic::new(0),
        }
    }

    /// Checks a packet for QP 1, from its BTH on. The error is the counter for the drop.
    pub(crate) fn admit(&self, bytes: Pieces<'_>) -> Result<(), Counter> {
        let mad = Packet::parse(bytes, 0)?.payload;
        let start = mad.read(0).filter(|_| mad.len() == SIZE);
        match start.ok_or(Counter::DropLength)? {
            [BASE_VERSION, class, _, method] if (class, method) == CONNECTION => Ok(()),
            [BASE_VERSION, ..] => self.rate_limit(),
            _ => Err(Counter::DropVersion),
        }
    }

    /// Takes a token. CPUs that race here may each let one more MAD pass, which does no harm.
    fn rate_limit(&self) -> Result<(), Counter> {
        let now = time::now();
        let full_at = self.full_at.load(Relaxed).max(now).saturating_add(PERIOD);
        if full_at.saturating_sub(now) > BURST * PERIOD {
            return Err(Counter::DropBacklog);
        }
        self.full_at.store(full_at, Relaxed);
        Ok(())
    }
}
