// SPDX-License-Identifier: GPL-2.0

//! Letting the requests of a process that posts in a hurry gather into batches.
//!
//! The provider rings the doorbell for every post, and a packet that leaves alone costs several
//! times as much as one in a batch. So once a process has posted many requests without a pause,
//! and without waiting for any of them, its doorbells are held back for a moment.

use roce::time::{
    Time,
    MICROSECOND, //
};

/// A burst is held back from this many doorbells on, or from its first if twice that are forecast.
const BURST: u32 = 8;
/// The most requests that are held back.
const MOST: u32 = 128;
/// Waits are measured in the cost of one doorbell, which is taken to be at most this.
const MAX_COST: u64 = 25 * MICROSECOND;

/// What a process has posted and the sender has yet to fetch.
#[derive(Default)]
pub(crate) struct Load {
    pub(crate) waiting: u32,
    pub(crate) capacity: u32,
    /// Whether the newest request asks for a completion.
    pub(crate) signaled: bool,
}

pub(crate) struct Cork {
    /// The time that the last doorbell which sent one request alone has taken.
    cost: u64,
    /// When the last doorbell ended.
    last: Time,
    /// The doorbells in this burst, and a forecast from those before.
    streak: u32,
    previous: u32,
    /// The doorbells since the last request that asked for a completion.
    silent: u32,
    /// When the first request that is held back was posted.
    since: Option<Time>,
}

impl Default for Cork {
    fn default() -> Self {
        Self {
            cost: MAX_COST,
            last: Time(0),
            streak: 0,
            previous: 0,
            silent: 0,
            since: None,
        }
    }
}

impl Cork {
    /// Returns until when a doorbell may be held back. `engaged` tells whether the process has
    /// waited for something since the last.
    #[inline]
    pub(crate) fn hold(
        &mut self,
        now: Time,
        load: &Load,
        engaged: impl FnOnce() -> bool,
    ) -> Option<Time> {
        // A shorter gap may be no more than the receiver's turn on this CPU.
        if now.since(self.last) > self.cost.wrapping_mul(4) || engaged() {
            // One short burst among long ones does not change the forecast.
            self.previous = core::mem::take(&mut self.streak).max(self.previous.min(4 * BURST) / 2);
        }
        (self.streak, self.last) = (self.streak.saturating_add(1), now);
        // A process that asks for few completions is going to wait for each of them.
        let awaited = load.signaled && self.silent >= BURST;
        self.silent = if load.signaled {
            0
        } else {
            self.silent.saturating_add(1)
        };
        let calm = self.streak < BURST && self.previous < 2 * BURST;
        if calm || awaited || load.waiting >= MOST.min(load.capacity / 2) {
            return None;
        }
        let since = if load.waiting > 1 {
            *self.since.get_or_insert(now)
        } else {
            *self.since.insert(now)
        };
        // A doorbell ends the wait more cheaply than the timer does.
        (now.since(since) < self.cost.wrapping_mul(16))
            .then(|| since.plus(self.cost.wrapping_mul(18)))
    }

    /// Notes a doorbell that was not held back, and returns whether earlier ones were.
    #[inline]
    pub(crate) fn release(&mut self) -> bool {
        self.since.take().is_some()
    }

    /// Notes the end of that doorbell, which had `waiting` requests to send.
    #[inline]
    pub(crate) fn finish(&mut self, now: Time, waiting: u32) {
        if waiting == 1 {
            self.cost = now.since(self.last).clamp(MICROSECOND, MAX_COST);
        }
        self.last = now;
    }
}
