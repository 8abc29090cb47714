// SPDX-License-Identifier: GPL-2.0

//! Letting an ACK travel with the QP's own next request, as TCP does in an interactive exchange.
//!
//! An ACK waits only after the QP's owner has promptly answered many requests in a row. Each time
//! that one waits in vain, it takes four times as many.

use crate::{
    psn::Seq,
    time::{
        Time,
        MICROSECOND,
        MILLISECOND, //
    },
};

/// An answer that leaves within this time is prompt.
const PROMPT: u64 = 100 * MICROSECOND;
/// The longest that an ACK waits.
const PATIENCE: u64 = MILLISECOND;
const FIRST_THRESHOLD: u16 = 16;

pub(super) struct Courier {
    /// When the last request that wanted an ACK ended.
    asked: Time,
    streak: u16,
    threshold: u16,
    /// What the ACK that was left with the sender names.
    pub(super) waiting: Option<Seq>,
}

impl Default for Courier {
    fn default() -> Self {
        Self {
            asked: Time(0),
            streak: 0,
            threshold: FIRST_THRESHOLD,
            waiting: None,
        }
    }
}

impl Courier {
    /// Returns whether the ACK for a request that has just ended may wait, if the QP last sent a
    /// request of its own at `spoke`.
    #[inline]
    pub(super) fn may_wait(&mut self, now: Time, spoke: Time) -> bool {
        let prompt = spoke > self.asked && spoke.since(self.asked) <= PROMPT;
        self.streak = if prompt {
            self.streak.saturating_add(1)
        } else {
            0
        };
        self.asked = now;
        self.streak >= self.threshold
    }

    #[inline]
    pub(super) fn deadline(&self) -> Option<Time> {
        self.waiting.map(|_| self.asked.plus(PATIENCE))
    }

    pub(super) fn handle_miss(&mut self) {
        (self.streak, self.threshold) = (0, self.threshold.saturating_mul(4));
    }
}
