// SPDX-License-Identifier: GPL-2.0

//! How long a sender waits: for an answer, and after an RNR NAK.
//!
//! Two timers run while packets are unanswered. The *probe timer* follows the round trip, as QUIC's
//! does (RFC 9002, section 6.2), and has the oldest packet sent again. The *ACK timeout* is the
//! specification's, and decides when to give up. Both double while the peer is silent. Every wait
//! but the first has jitter, so that QPs which lost packets together do not resend together.

use crate::{
    congestion::Rtt,
    qp::Attributes,
    time::{
        self,
        Time,
        MICROSECOND,
        MILLISECOND,
        SECOND, //
    },
};

/// Programs that give the highest retry count mean "do not give up easily": the C driver takes it
/// for no limit.
const MOST_RETRIES: u8 = 7;
/// The most that backing off adds to the time until a dead peer is reported. Storage waits for that
/// report before it fails over.
const MAX_ADDED: u64 = 10 * SECOND;
/// The share of that for each timeout, with a smaller count.
const MAX_ADDED_TO_ONE: u64 = MAX_ADDED / 7;
/// The probe timer stops doubling at this fraction of the time until the sender gives up. So about
/// this many copies must be lost in a row to end a connection.
const COPIES: u64 = 64;
/// The least wait before a probe. It is long on a clean path, to keep the timer quiet, and short
/// for [`LOSSY_FOR`] after a loss.
const CLEAN_PROBE_WAIT: u64 = 10 * MILLISECOND;
const LOSSY_PROBE_WAIT: u64 = 100 * MICROSECOND;
const LOSSY_FOR: u64 = SECOND;
/// RNR waits double up to this, which is less than the clock tick that the C driver waits for.
const RNR_DOUBLES_UNTIL: u64 = 2 * MILLISECOND;
/// Beyond that they are this fraction of the time waited so far, which is thus the most by which
/// they delay a message...
const RNR_FRACTION: u64 = 16;
/// ...up to a wait at which even thousands of QPs cost little.
const MAX_RNR_BACKOFF: u64 = 100 * MILLISECOND;

/// Takes up to a quarter off `wait`, as much as the random number `jitter` says.
#[inline]
fn shorten(wait: u64, jitter: u8) -> u64 {
    wait.saturating_sub((wait / 1024).saturating_mul(jitter.into()))
}

#[inline]
fn doubled(wait: u64, times: u8) -> u64 {
    wait.saturating_mul(1u64.wrapping_shl(times.min(32).into()))
}

/// Returns how long to wait after an RNR NAK with `code`, `waited` after the first for a packet.
pub(super) fn rnr_wait(code: u8, waited: u64, jitter: u8) -> u64 {
    let backoff = (waited / RNR_FRACTION)
        .min(MAX_RNR_BACKOFF)
        .max(waited.min(RNR_DOUBLES_UNTIL));
    time::rnr_wait(code).max(shorten(backoff, jitter))
}

/// Returns the longest silence that a QP outlives, or `None` if it has no timeout.
#[inline]
fn patience(attributes: &Attributes, rtt: &Rtt) -> Option<u64> {
    let waits = u64::from(attributes.retries).saturating_add(1);
    let plain = time::ack_timeout(attributes.timeout)?.saturating_mul(waits);
    // The specification lets a timeout take up to four times its value.
    let added = match attributes.retries < MOST_RETRIES {
        true => plain.saturating_mul(3).max(rtt.measured_limit()),
        false => MAX_ADDED,
    };
    Some(plain.saturating_add(added.min(MAX_ADDED)))
}

/// The state of both timers since the last progress.
#[derive(Default)]
struct Backoff {
    timeouts: u8,
    /// How long the earlier ACK timeouts took, and what backing off adds to the present one.
    spent: u64,
    added: u64,
    /// How often either timer has gone off.
    expiries: u8,
    jitter: u8,
}

/// The probe timer and the ACK timeout.
#[derive(Default)]
pub(super) struct Timers {
    /// Since when the oldest packet has waited, and when something last left or was answered.
    waiting_since: Option<Time>,
    quiet_since: Time,
    lossy_until: Time,
    backoff: Backoff,
}

impl Timers {
    #[inline]
    pub(super) fn waiting_since(&self) -> Option<Time> {
        self.waiting_since
    }

    /// Returns how often a timer has gone off since the peer was last heard.
    pub(super) fn expiries(&self) -> u8 {
        self.backoff.expiries
    }

    /// Notes that no answer is due.
    #[inline]
    pub(super) fn stop(&mut self) {
        self.waiting_since = None;
    }

    #[inline]
    pub(super) fn handle_sent(&mut self, now: Time) {
        self.quiet_since = now;
        self.waiting_since.get_or_insert(now);
    }

    pub(super) fn handle_loss(&mut self, now: Time) {
        self.lossy_until = now.plus(LOSSY_FOR);
    }

    /// Starts both timers afresh, since the peer has answered the oldest packet.
    #[inline]
    pub(super) fn handle_answer(&mut self, now: Time, attributes: &Attributes, rtt: &mut Rtt) {
        if core::mem::take(&mut self.backoff).expiries != 0 {
            // Karn's rule: the answer may be to any copy, so it is no sample, and the backoff has
            // to last until there is one.
            let since_copy = now.since(self.quiet_since);
            let least = if since_copy <= rtt.measured_limit() {
                // It is on time for the last copy, so the others were probably lost.
                self.handle_loss(now);
                0
            } else {
                // The round trip has grown, to this if the last copy was answered and else to more.
                since_copy.saturating_mul(3).min(MAX_ADDED)
            };
            let ceiling = patience(attributes, rtt).unwrap_or(0) / COPIES;
            let doubled = self
                .first_probe_wait(attributes, rtt)
                .saturating_mul(2)
                .min(ceiling);
            rtt.assume(doubled.max(least));
        }
        (self.waiting_since, self.quiet_since) = (Some(now), now);
    }

    #[inline]
    fn first_probe_wait(&self, attributes: &Attributes, rtt: &Rtt) -> u64 {
        let least = if rtt.smoothed == 0 {
            // The timeout is the only hint at how slow the peer is.
            CLEAN_PROBE_WAIT.max(time::ack_timeout(attributes.timeout).unwrap_or(0) / COPIES)
        } else if self.quiet_since < self.lossy_until {
            LOSSY_PROBE_WAIT
        } else {
            CLEAN_PROBE_WAIT
        };
        rtt.limit().max(least)
    }

    /// Returns when the oldest packet is to be sent again.
    #[inline]
    pub(super) fn probe_deadline(&self, attributes: &Attributes, rtt: &Rtt) -> Option<Time> {
        time::ack_timeout(attributes.timeout)?;
        let first = self.first_probe_wait(attributes, rtt);
        let wait = match self.backoff.expiries {
            0 => first,
            expiries => {
                let wait = doubled(first, expiries).min(patience(attributes, rtt)? / COPIES);
                // The jitter must not take the wait below the round trip, nor vanish there.
                let least = first.saturating_add(first / 3);
                shorten(wait.max(least), self.backoff.jitter)
            }
        };
        Some(self.quiet_since.plus(wait))
    }

    pub(super) fn handle_probe(&mut self, jitter: u8) {
        let backoff = &mut self.backoff;
        (backoff.expiries, backoff.jitter) = (backoff.expiries.saturating_add(1), jitter);
    }

    /// Returns when the present ACK timeout ends.
    #[inline]
    pub(super) fn ack_deadline(&self, attributes: &Attributes, rtt: &Rtt) -> Option<Time> {
        let wait = time::ack_timeout(attributes.timeout)?
            .saturating_add(self.backoff.added)
            .max(rtt.limit());
        let total = self.backoff.spent.saturating_add(wait);
        Some(
            self.waiting_since?
                .plus(total.min(patience(attributes, rtt)?)),
        )
    }

    /// Begins the next ACK timeout. Returns false if the sender must give up instead.
    pub(super) fn handle_timeout(
        &mut self,
        now: Time,
        attributes: &Attributes,
        rtt: &Rtt,
        jitter: u8,
    ) -> bool {
        let (Some(since), Some(due)) = (self.waiting_since, self.ack_deadline(attributes, rtt))
        else {
            return true;
        };
        let (backoff, spent) = (&mut self.backoff, due.since(since));
        if backoff.timeouts >= attributes.retries || Some(spent) >= patience(attributes, rtt) {
            return false;
        }
        backoff.timeouts = backoff.timeouts.saturating_add(1);
        let timeout = time::ack_timeout(attributes.timeout).unwrap_or(0);
        let added = match attributes.retries < MOST_RETRIES {
            // Twice the timeout, and then four times.
            true => doubled(timeout, backoff.timeouts.min(2))
                .saturating_sub(timeout)
                .min(MAX_ADDED_TO_ONE),
            // Seven doublings that add up to just under the limit, whatever the timeout.
            false => doubled(MAX_ADDED / 256, backoff.timeouts),
        };
        (backoff.added, backoff.spent) = (shorten(added, jitter), spent);
        // Time for which this machine was held up is not the peer's fault.
        self.waiting_since = Some(since.plus(now.since(due)));
        self.handle_probe(jitter);
        true
    }
}
