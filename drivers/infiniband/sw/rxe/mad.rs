// SPDX-License-Identifier: GPL-2.0

//! Which management datagrams reach ib_core, through QP 1. Any context.
//!
//! Anyone can send them, and ib_core is not ready for that. It never posts a receive again that
//! was too short, takes a short datagram for a whole one, and logs several faults without a limit.

use kernel::sync::atomic::{
    Atomic,
    Relaxed, //
};
use rdma_kernel::time;
use roce::{
    fault::Counter,
    wire::{
        Packet,
        Pieces, //
    },
};

const SIZE: usize = 256;
const BASE_VERSION: u8 = 1;
/// The class and the method of all that the connection manager sends.
const CONNECTION: (u8, u8) = (0x07, 0x03);

/// Of the other datagrams, so many pass at once, and then one in each period of nanoseconds.
const BURST: u64 = 32;
const PERIOD: u64 = 250_000_000;

pub(crate) struct Screen {
    /// When the whole burst will be allowed again.
    rested: Atomic<u64>,
}

impl Screen {
    pub(crate) fn new() -> Self {
        Self {
            rested: Atomic::new(0),
        }
    }

    /// Checks a UDP payload for QP 1.
    pub(crate) fn admit(&self, bytes: Pieces<'_>) -> Result<(), Counter> {
        let mad = Packet::parse(bytes, 0)?.payload;
        let start = mad.read(0).filter(|_| mad.len() == SIZE);
        match start.ok_or(Counter::DropLength)? {
            [BASE_VERSION, class, _, method] if (class, method) == CONNECTION => Ok(()),
            [BASE_VERSION, ..] => self.ration(),
            _ => Err(Counter::DropVersion),
        }
    }

    /// CPUs that race here may let one more pass each.
    fn ration(&self) -> Result<(), Counter> {
        let now = time::now();
        let rested = self.rested.load(Relaxed).max(now).saturating_add(PERIOD);
        if rested.saturating_sub(now) > BURST * PERIOD {
            return Err(Counter::DropBacklog);
        }
        self.rested.store(rested, Relaxed);
        Ok(())
    }
}
