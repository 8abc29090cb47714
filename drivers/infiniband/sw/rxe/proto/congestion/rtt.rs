// SPDX-License-Identifier: GPL-2.0

//! The round-trip time, estimated as in RFC 6298 from one packet at a time.

use crate::{
    psn::Seq,
    time::{
        Time,
        MILLISECOND, //
    },
};

#[derive(Clone, Copy)]
struct Timed {
    seq: Seq,
    sent_at: Time,
    /// Whether it is a retransmission of a packet that the peer reported missing.
    retransmitted: bool,
}

#[derive(Default)]
pub(crate) struct Rtt {
    /// The packet whose ACK or response is being timed.
    timed: Option<Timed>,
    /// Zero until the first sample.
    pub(crate) smoothed: u64,
    variation: u64,
    /// The lowest sample, or zero before the first. It rises only when the path seems to have
    /// changed: to a sample that follows a backoff and is above the computed RTO.
    pub(crate) min_rtt: u64,
    /// The backed-off RTO, which holds until the next sample (Karn's algorithm, RFC 6298). Zero if
    /// there is none.
    backed_off_rto: u64,
}

impl Rtt {
    /// Returns the time within which the samples predict a response (RFC 6298's RTO, but at least
    /// two round trips), or zero without any.
    #[inline]
    pub(crate) fn computed_rto(&self) -> u64 {
        let margin = self.variation.saturating_mul(4).max(self.smoothed);
        self.smoothed.saturating_add(margin)
    }

    /// Returns the retransmission timeout (RTO), before which no timer should go off.
    #[inline]
    pub(crate) fn rto(&self) -> u64 {
        self.computed_rto().max(self.backed_off_rto)
    }

    /// Returns whether the path is long, and its round trip within a 16th of the least. On a short
    /// path, scheduling delays at the two ends would hide a queue.
    pub(crate) fn shows_no_queue(&self) -> bool {
        self.min_rtt > MILLISECOND && self.smoothed.saturating_sub(self.min_rtt) < self.min_rtt / 16
    }

    /// Sets the backed-off RTO, in place of any earlier one. It holds until the next sample.
    pub(crate) fn set_backed_off_rto(&mut self, rto: u64) {
        self.backed_off_rto = rto;
    }

    /// Starts timing a packet that asks for a response and is sent for the first time.
    #[inline]
    pub(crate) fn start(&mut self, seq: Seq, sent_at: Time) {
        let retransmitted = false;
        self.timed.get_or_insert(Timed {
            seq,
            sent_at,
            retransmitted,
        });
    }

    /// Starts timing a packet that is retransmitted because the peer lacks it. The response is to
    /// the retransmission unless the original was merely late, so this is done only while there is
    /// no valid sample. On a path that loses a packet in every window, there would otherwise never
    /// be one.
    pub(crate) fn start_retransmit(&mut self, seq: Seq, sent_at: Time) {
        if self.smoothed == 0 || self.backed_off_rto != 0 {
            let retransmitted = true;
            self.timed.get_or_insert(Timed {
                seq,
                sent_at,
                retransmitted,
            });
        }
    }

    /// Gives up the sample, since the response could be to either transmission of a retransmitted
    /// packet (Karn's algorithm).
    pub(crate) fn cancel(&mut self) {
        self.timed = None;
    }

    /// Notes that everything before `acked` has been acknowledged.
    #[inline]
    pub(crate) fn handle_ack(&mut self, acked: Seq, now: Time) {
        let Some(timed) = self.timed.take_if(|timed| timed.seq < acked) else {
            return;
        };
        let sample = now.since(timed.sent_at).max(1);
        let new_path =
            core::mem::take(&mut self.backed_off_rto) != 0 && sample > self.computed_rto();
        if !timed.retransmitted && (sample < self.min_rtt || self.min_rtt == 0 || new_path) {
            self.min_rtt = sample;
        }
        if self.smoothed == 0 {
            (self.smoothed, self.variation) = (sample, sample / 2);
            return;
        }
        let error = self.smoothed.abs_diff(sample);
        self.variation = self.variation.saturating_mul(3).saturating_add(error) / 4;
        self.smoothed = self.smoothed.saturating_mul(7).saturating_add(sample) / 8;
    }
}
