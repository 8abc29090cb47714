// SPDX-License-Identifier: GPL-2.0

//! The round-trip time, estimated as in RFC 6298 from one packet at a time.

use crate::{
    psn::Seq,
    time::Time, //
};

#[derive(Default)]
pub(crate) struct Rtt {
    /// The packet whose answer is being timed, and when it left.
    timed: Option<(Seq, Time)>,
    /// Zero until the first sample.
    pub(crate) smoothed: u64,
    pub(crate) variation: u64,
    pub(crate) least: u64,
}

impl Rtt {
    /// Notes a packet that is sent for the first time and will be answered at once.
    #[inline]
    pub(crate) fn start(&mut self, seq: Seq, now: Time) {
        self.timed.get_or_insert((seq, now));
    }

    /// Gives up the sample, since the answer could be to either copy of a resent packet.
    pub(crate) fn cancel(&mut self) {
        self.timed = None;
    }

    /// Notes that everything before `acked` has been answered.
    #[inline]
    pub(crate) fn handle_ack(&mut self, acked: Seq, now: Time) {
        let Some((_, sent)) = self.timed.take_if(|(seq, _)| *seq < acked) else {
            return;
        };
        let sample = now.since(sent).max(1);
        if self.smoothed == 0 {
            (self.smoothed, self.variation, self.least) = (sample, sample / 2, sample);
            return;
        }
        let error = self.smoothed.abs_diff(sample);
        self.variation = self.variation.saturating_mul(3).saturating_add(error) / 4;
        self.smoothed = self.smoothed.saturating_mul(7).saturating_add(sample) / 8;
        self.least = self.least.min(sample);
    }
}
