// SPDX-License-Identifier: GPL-2.0

//! How long the requester waits: for a response, and after an RNR NAK.
//!
//! Two retransmission timers run while packets are unacknowledged. The *probe timer* follows the
//! round trip, as QUIC's does (RFC 9002, section 6.2), and has the oldest packet retransmitted. The
//! *ACK timeout* is the IBTA's local ACK timeout, and decides with `retry_cnt` when to give up.
//! While the peer is silent the probe timer doubles, and the ACK timeout grows as
//! [`Timers::handle_timeout`] describes. Every wait but the first has jitter, so that QPs which
//! lost packets together do not retransmit together.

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

/// The highest `retry_cnt`. The C driver takes it for no limit, so programs that give it expect the
/// QP not to give up easily.
const MAX_RETRIES: u8 = 7;
/// The most that backing off adds to the time until a dead peer is reported. Storage waits for that
/// report before it fails over. It also bounds the RTO that is assumed after a late response.
const MAX_TOTAL_BACKOFF: u64 = 10 * SECOND;
/// The most that backing off adds to one ACK timeout, if `retry_cnt` is below the highest.
const MAX_BACKOFF_PER_TIMEOUT: u64 = MAX_TOTAL_BACKOFF / 7;
/// The probe timer doubles up to [`time_to_give_up`] divided by this. So about this many probes
/// must be lost in a row to end a connection.
const PROBES_BEFORE_FAILURE: u64 = 64;
/// The least wait before a probe. It is long on a clean path, to keep the timer quiet, and short
/// for [`LOSSY_FOR`] after a loss.
const CLEAN_PROBE_WAIT: u64 = 10 * MILLISECOND;
const LOSSY_PROBE_WAIT: u64 = 100 * MICROSECOND;
const LOSSY_FOR: u64 = SECOND;
/// The wait after an RNR NAK is at least what the NAK asks for, and backs off while NAKs keep
/// coming. First it doubles, up to this, which is less than the C driver's shortest RNR wait at
/// HZ=250: one jiffy, or 4 ms (`rnrnak_jiffies()`).
const RNR_DOUBLES_UNTIL: u64 = 2 * MILLISECOND;
/// Beyond that, it is the time waited so far divided by this. So backing off delays a message by at
/// most that fraction.
const RNR_FRACTION: u64 = 16;
/// The limit of that backoff. At this wait even thousands of retrying QPs cost little CPU time.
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

/// Returns how long to wait after an RNR NAK with `code`. `waited` is the time since this packet's
/// first RNR NAK.
pub(super) fn rnr_wait(code: u8, waited: u64, jitter: u8) -> u64 {
    let backoff = (waited / RNR_FRACTION)
        .min(MAX_RNR_BACKOFF)
        .max(waited.min(RNR_DOUBLES_UNTIL));
    time::rnr_wait(code).max(shorten(backoff, jitter))
}

/// Returns how long the peer may be silent before the QP fails, or `None` if it has no ACK timeout.
#[inline]
fn time_to_give_up(attributes: &Attributes, rtt: &Rtt) -> Option<u64> {
    let waits = u64::from(attributes.retries).saturating_add(1);
    let plain = time::ack_timeout(attributes.timeout)?.saturating_mul(waits);
    // The IBTA lets a timeout take up to four times its nominal value.
    let added = match attributes.retries < MAX_RETRIES {
        true => plain.saturating_mul(3).max(rtt.computed_rto()),
        false => MAX_TOTAL_BACKOFF,
    };
    Some(plain.saturating_add(added.min(MAX_TOTAL_BACKOFF)))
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
    /// Since when the oldest packet has waited for a response. The ACK timeout runs from here.
    waiting_since: Option<Time>,
    /// When a packet was last sent or acknowledged. The probe timer runs from here.
    last_activity: Time,
    lossy_until: Time,
    backoff: Backoff,
}

impl Timers {
    #[inline]
    pub(super) fn waiting_since(&self) -> Option<Time> {
        self.waiting_since
    }

    /// Returns how often a timer has gone off since the last progress or RNR NAK.
    pub(super) fn expiries(&self) -> u8 {
        self.backoff.expiries
    }

    /// Notes that no response is due.
    #[inline]
    pub(super) fn stop(&mut self) {
        self.waiting_since = None;
    }

    #[inline]
    pub(super) fn handle_sent(&mut self, now: Time) {
        self.last_activity = now;
        self.waiting_since.get_or_insert(now);
    }

    pub(super) fn handle_loss(&mut self, now: Time) {
        self.lossy_until = now.plus(LOSSY_FOR);
    }

    /// Restarts both timers, since the peer has responded to the oldest packet.
    #[inline]
    pub(super) fn restart(&mut self, now: Time, attributes: &Attributes, rtt: &mut Rtt) {
        if core::mem::take(&mut self.backoff).expiries != 0 {
            // Karn's algorithm (RFC 6298): the response may be to any transmission of the packet,
            // so it is no sample of the round trip, and the backoff has to last until there is one.
            let since_last_send = now.since(self.last_activity);
            let least = if since_last_send <= rtt.computed_rto() {
                // It is on time for the last transmission, so the others were probably lost.
                self.handle_loss(now);
                0
            } else {
                // The round trip has grown to at least `since_last_send`. Assume an RTO of three
                // times that, as RFC 6298 does from a first sample.
                since_last_send.saturating_mul(3).min(MAX_TOTAL_BACKOFF)
            };
            let ceiling = time_to_give_up(attributes, rtt).unwrap_or(0) / PROBES_BEFORE_FAILURE;
            let doubled = self
                .first_probe_wait(attributes, rtt)
                .saturating_mul(2)
                .min(ceiling);
            rtt.set_backed_off_rto(doubled.max(least));
        }
        (self.waiting_since, self.last_activity) = (Some(now), now);
    }

    #[inline]
    fn first_probe_wait(&self, attributes: &Attributes, rtt: &Rtt) -> u64 {
        let least = if rtt.smoothed == 0 {
            // The timeout is the only hint at how slow the peer is.
            CLEAN_PROBE_WAIT
                .max(time::ack_timeout(attributes.timeout).unwrap_or(0) / PROBES_BEFORE_FAILURE)
        } else if self.last_activity < self.lossy_until {
            LOSSY_PROBE_WAIT
        } else {
            CLEAN_PROBE_WAIT
        };
        rtt.rto().max(least)
    }

    /// Returns when the oldest packet is to be retransmitted as a probe.
    #[inline]
    pub(super) fn probe_deadline(&self, attributes: &Attributes, rtt: &Rtt) -> Option<Time> {
        time::ack_timeout(attributes.timeout)?;
        let first = self.first_probe_wait(attributes, rtt);
        let wait = match self.backoff.expiries {
            0 => first,
            expiries => {
                let wait = doubled(first, expiries)
                    .min(time_to_give_up(attributes, rtt)? / PROBES_BEFORE_FAILURE);
                // The jitter must not take the wait below the round trip, nor vanish there.
                let least = first.saturating_add(first / 3);
                shorten(wait.max(least), self.backoff.jitter)
            }
        };
        Some(self.last_activity.plus(wait))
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
            .max(rtt.rto());
        let total = self.backoff.spent.saturating_add(wait);
        Some(
            self.waiting_since?
                .plus(total.min(time_to_give_up(attributes, rtt)?)),
        )
    }

    /// Begins the next ACK timeout. Returns false if the retries are used up.
    ///
    /// With a `retry_cnt` below 7, the second timeout is twice as long as the first and all later
    /// ones four times. With 7, the second is 78 ms longer than the first, and that addition
    /// doubles each time.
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
        if backoff.timeouts >= attributes.retries || Some(spent) >= time_to_give_up(attributes, rtt)
        {
            return false;
        }
        backoff.timeouts = backoff.timeouts.saturating_add(1);
        let timeout = time::ack_timeout(attributes.timeout).unwrap_or(0);
        let added = match attributes.retries < MAX_RETRIES {
            // Twice the timeout, and then four times.
            true => doubled(timeout, backoff.timeouts.min(2))
                .saturating_sub(timeout)
                .min(MAX_BACKOFF_PER_TIMEOUT),
            // Seven doublings that add up to just under the limit, whatever the timeout.
            false => doubled(MAX_TOTAL_BACKOFF / 256, backoff.timeouts),
        };
        (backoff.added, backoff.spent) = (shorten(added, jitter), spent);
        // If this timer was served late, that delay is ours and must not count against the peer.
        self.waiting_since = Some(since.plus(now.since(due)));
        self.handle_probe(jitter);
        true
    }
}
