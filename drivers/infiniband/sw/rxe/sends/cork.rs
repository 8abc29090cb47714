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

/// A burst is held back from this many doorbells on, or from its first if the last was twice that.
const BURST: u32 = 8;
/// The most requests that are held back.
const MOST: u32 = 64;
/// Waits are measured in the cost of one doorbell, which is taken to be at most this.
const MAX_COST: u64 = 25 * MICROSECOND;

pub(crate) struct Cork {
    /// The least time that a doorbell has taken.
    cost: u64,
    /// When the last doorbell ended.
    last: Time,
    /// The doorbells in this burst, and in the one before.
    streak: u32,
    previous: u32,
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
            since: None,
        }
    }
}

impl Cork {
    /// Returns until when a doorbell may be held back, with `waiting` of the `capacity` of the send
    /// queue in use. `engaged` tells whether the process has waited for something since the last.
    #[inline]
    pub(crate) fn hold(
        &mut self,
        now: Time,
        (waiting, capacity): (u32, u32),
        engaged: impl FnOnce() -> bool,
    ) -> Option<Time> {
        if now.since(self.last) > self.cost || engaged() {
            self.previous = core::mem::take(&mut self.streak);
        }
        (self.streak, self.last) = (self.streak.saturating_add(1), now);
        if self.streak < BURST && self.previous < 2 * BURST || waiting >= MOST.min(capacity / 2) {
            return None;
        }
        let since = if waiting > 1 {
            *self.since.get_or_insert(now)
        } else {
            *self.since.insert(now)
        };
        // A doorbell ends the wait more cheaply than the timer does.
        (now.since(since) < self.cost.wrapping_mul(4))
            .then(|| since.plus(self.cost.wrapping_mul(6)))
    }

    /// Notes a doorbell that was not held back, and returns whether earlier ones were.
    #[inline]
    pub(crate) fn release(&mut self) -> bool {
        self.since.take().is_some()
    }

    /// Notes the end of that doorbell.
    #[inline]
    pub(crate) fn finish(&mut self, now: Time) {
        self.cost = self.cost.min(now.since(self.last).max(MICROSECOND));
        self.last = now;
    }
}
