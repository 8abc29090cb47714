// SPDX-License-Identifier: GPL-2.0

//! Spreading packets over time, with few timers.

use crate::time::{
    Time,
    MILLISECOND, //
};

/// A token bucket, counted in time.
#[derive(Default)]
pub(crate) struct Pacer {
    /// When the packets sent so far would have finished leaving at the paced rate.
    ready: Time,
    /// When the next burst may begin.
    resume: Time,
    waiting: bool,
}

impl Pacer {
    /// The size of the bucket, in nanoseconds: how much unused time can be spent in one burst.
    pub(crate) const BUCKET_TIME: u64 = MILLISECOND;

    /// Returns whether a packet may leave. If not, there is a [`Self::deadline`].
    #[inline]
    pub(crate) fn admits(&mut self, now: Time) -> bool {
        if now < self.ready {
            // Wait for longer than one packet needs, so that several can leave as one batch.
            self.resume = self.resume.max(self.ready.plus(Self::BUCKET_TIME / 2));
        }
        self.waiting = now < self.resume;
        !self.waiting
    }

    /// Returns how many packets that each take `cost` can leave at once.
    #[inline]
    pub(crate) fn allowance(&self, cost: u64, now: Time) -> u32 {
        let packets = now
            .since(self.ready)
            .min(Self::BUCKET_TIME)
            .checked_div(cost);
        packets
            .and_then(|packets| packets.try_into().ok())
            .unwrap_or(u32::MAX)
    }

    /// Takes `cost`, the time that some packets need at the paced rate, out of the bucket.
    #[inline]
    pub(crate) fn charge(&mut self, cost: u64, now: Time) {
        if cost != 0 {
            self.ready = self
                .ready
                .max(Time(now.0.saturating_sub(Self::BUCKET_TIME)))
                .plus(cost);
        }
    }

    /// Lets no packet leave before `until`. Does nothing if the pacer is already holding back a
    /// packet, so that further calls cannot put that off again and again.
    pub(crate) fn delay_until(&mut self, until: Time) {
        if !self.waiting {
            self.resume = self.resume.max(until);
        }
    }

    /// Clears the deadline, until [`Self::admits`] refuses a packet again.
    #[inline]
    pub(crate) fn stop_waiting(&mut self) {
        self.waiting = false;
    }

    /// Returns when to try again.
    #[inline]
    pub(crate) fn deadline(&self) -> Option<Time> {
        self.waiting.then_some(self.resume)
    }
}
