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
    left: Time,
    /// Whether it is a retransmission of a packet that the peer reported missing.
    copy: bool,
}

#[derive(Default)]
pub(crate) struct Rtt {
    /// The packet whose ACK or response is being timed.
    timed: Option<Timed>,
    /// Zero until the first sample.
    pub(crate) smoothed: u64,
    variation: u64,
    pub(crate) least: u64,
    /// The backed-off timeout, which holds until the next sample (Karn's algorithm, RFC 6298). Zero
    /// if there is none.
    assumed: u64,
}

impl Rtt {
    /// Returns the time within which the samples predict a response (RFC 6298's RTO, but at least
    /// two round trips), or zero without any.
    #[inline]
    pub(crate) fn measured_limit(&self) -> u64 {
        let margin = self.variation.saturating_mul(4).max(self.smoothed);
        self.smoothed.saturating_add(margin)
    }

    /// Returns the time before which no timer should go off.
    #[inline]
    pub(crate) fn limit(&self) -> u64 {
        self.measured_limit().max(self.assumed)
    }

    /// Returns whether the path is long, and its round trip within a 16th of the least. On a short
    /// path, scheduling delays at the two ends would hide a queue.
    pub(crate) fn shows_no_queue(&self) -> bool {
        self.least > MILLISECOND && self.smoothed.saturating_sub(self.least) < self.least / 16
    }

    /// Raises [`Self::limit`] until the next sample.
    pub(crate) fn assume(&mut self, limit: u64) {
        self.assumed = limit;
    }

    /// Starts timing a packet that asks for a response and is sent for the first time.
    #[inline]
    pub(crate) fn start(&mut self, seq: Seq, left: Time) {
        let copy = false;
        self.timed.get_or_insert(Timed { seq, left, copy });
    }

    /// Starts timing a packet that is retransmitted because the peer lacks it. The response is to
    /// this copy unless the original was merely late, so this is done only while there is no valid
    /// sample. On a path that loses a packet in every window, there would otherwise never be one.
    pub(crate) fn start_copy(&mut self, seq: Seq, left: Time) {
        if self.smoothed == 0 || self.assumed != 0 {
            let copy = true;
            self.timed.get_or_insert(Timed { seq, left, copy });
        }
    }

    /// Gives up the sample, since the response could be to either copy of a retransmitted packet
    /// (Karn's algorithm).
    pub(crate) fn cancel(&mut self) {
        self.timed = None;
    }

    /// Notes that everything before `acked` has been acknowledged.
    #[inline]
    pub(crate) fn handle_ack(&mut self, acked: Seq, now: Time) {
        let Some(timed) = self.timed.take_if(|timed| timed.seq < acked) else {
            return;
        };
        let sample = now.since(timed.left).max(1);
        let new_path = core::mem::take(&mut self.assumed) != 0 && sample > self.measured_limit();
        if !timed.copy && (sample < self.least || self.least == 0 || new_path) {
            self.least = sample;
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
