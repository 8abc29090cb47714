// SPDX-License-Identifier: GPL-2.0

//! ECN marks and congestion notification packets (CNPs), after DCQCN (Zhu et al., SIGCOMM 2015).
//!
//! The periods are longer than the paper's, since a software peer reacts in milliseconds.

use crate::{
    counter::Counter,
    ops::QpOps,
    qp::{
        Attributes,
        Transport, //
    },
    time::{
        Time,
        MICROSECOND,
        MILLISECOND, //
    },
    wire::{
        Header,
        Outgoing,
        PacketKind, //
    },
};

/// The least time between two CNPs of one half, as in DCQCN.
const CNP_INTERVAL: u64 = 50 * MICROSECOND;
/// A rate changes once in this time.
const PERIOD: u64 = 4 * MILLISECOND;
/// DCQCN's fast recovery: for this many periods without a CNP, the rate only returns toward what it
/// was before the cut. After them, that target grows too.
const RECOVERY_PERIODS: u64 = 5;
/// After this many periods without a CNP, the rate is no longer limited.
const CALM_PERIODS: u64 = 250;
/// 1 Mbit/s, in the unit of rates: bytes a millisecond.
const MBIT_PER_SECOND: u64 = 125;
/// The step of a rate's growth.
const STEP: u64 = MBIT_PER_SECOND;
/// At the lowest rate the largest packet takes half of the shortest ACK timeout.
const MIN_RATE: u64 = 4 * MBIT_PER_SECOND;
/// What Ethernet, IPv4 and UDP add to each packet.
const FRAMING: u64 = 46;

/// DCQCN's notification point, which answers ECN marks with CNPs.
#[derive(Default)]
pub(crate) struct NotificationPoint {
    owed: bool,
    next: Time,
}

impl NotificationPoint {
    pub(crate) fn handle_mark(&mut self, ops: &mut impl QpOps) {
        ops.count(Counter::EcnMarked);
        self.owed = true;
    }

    #[inline]
    pub(crate) fn is_owed(&self) -> bool {
        self.owed
    }

    #[inline]
    pub(crate) fn poll(&mut self, now: Time, attributes: &Attributes, ops: &mut impl QpOps) {
        // A CNP goes to the connected QP, and a UD QP has none.
        if !core::mem::take(&mut self.owed)
            || now < self.next
            || attributes.transport == Transport::Ud
        {
            return;
        }
        self.next = now.plus(CNP_INTERVAL);
        let cnp = Outgoing::header_only(
            PacketKind::Cnp,
            Header {
                qpn: attributes.peer,
                ..Header::default()
            },
        );
        if cnp.is_some_and(|cnp| ops.transmit_control(&cnp).is_ok()) {
            ops.count(Counter::CnpSent);
        }
    }
}

/// DCQCN's alpha, in 1024ths: a moving average of the share of periods that brought a CNP. Its
/// period is [`PERIOD`] for a [`Rate`], and a round trip for the congestion window.
pub(crate) struct Alpha(u32);

impl Default for Alpha {
    fn default() -> Self {
        Self(1024)
    }
}

impl Alpha {
    /// Ends a period with no CNP.
    #[inline]
    pub(crate) fn update_without_cnp(&mut self) {
        self.0 = self.0.saturating_mul(15) / 16;
    }

    /// Ends a period with a CNP, and returns how many 1024ths of its rate or window the QP keeps.
    pub(crate) fn update_with_cnp(&mut self) -> u32 {
        self.update_without_cnp();
        self.0 = self.0.saturating_add(64);
        1024u32.saturating_sub(self.0 / 2)
    }
}

/// DCQCN's reaction point, for traffic that has no congestion window. Rates are in bytes a
/// millisecond.
#[derive(Default)]
pub(crate) struct Rate {
    /// The rate in force, and the one before the last cut.
    limit: Option<(u64, u64)>,
    alpha: Alpha,
    /// When the present period began, and how many bytes have been sent in it.
    start: Time,
    bytes: u64,
    /// Whether a CNP has come in the present period.
    notified: bool,
    /// How many periods have passed since the last cut.
    calm: u64,
}

impl Rate {
    pub(crate) fn handle_cnp(&mut self) {
        self.notified = true;
    }

    /// Returns the time that a packet of `size` bytes takes under this and the static rate.
    #[inline]
    pub(crate) fn cost(&self, size: usize, attributes: &Attributes) -> u64 {
        let fixed = u64::from(attributes.static_rate).wrapping_mul(MBIT_PER_SECOND);
        let rate = match self.limit {
            Some((rate, _)) if fixed == 0 || rate < fixed => rate,
            _ => fixed,
        };
        (size as u64)
            .wrapping_add(FRAMING)
            .wrapping_mul(MILLISECOND)
            .checked_div(rate)
            .unwrap_or(0)
    }

    /// Notes that `count` packets of `size` bytes have left.
    #[inline]
    pub(crate) fn record(&mut self, size: usize, count: u32) {
        let bytes = (size as u64)
            .wrapping_add(FRAMING)
            .wrapping_mul(count.into());
        self.bytes = self.bytes.wrapping_add(bytes);
    }

    #[inline]
    pub(crate) fn poll(&mut self, now: Time) {
        if now.since(self.start) >= PERIOD {
            self.end_period(now.since(self.start));
            self.start = now;
        }
    }

    fn end_period(&mut self, elapsed: u64) {
        let sent = core::mem::take(&mut self.bytes).saturating_mul(MILLISECOND);
        // A QP that sent nothing was not the cause.
        if core::mem::take(&mut self.notified) && sent != 0 {
            let measured = sent.checked_div(elapsed).unwrap_or(0);
            let before = self.limit.map_or(measured, |(rate, _)| rate);
            let after = before.saturating_mul(self.alpha.update_with_cnp().into()) / 1024;
            // Cuts in consecutive periods are for the same congestion, so they keep the target of
            // the first.
            let target = self
                .limit
                .filter(|_| self.calm == 0)
                .map_or(before, |(_, target)| target);
            (self.limit, self.calm) = (Some((after.max(MIN_RATE), target.max(MIN_RATE))), 0);
        } else if let Some((rate, target)) = self.limit {
            self.alpha.update_without_cnp();
            self.calm = self.calm.saturating_add(elapsed / PERIOD);
            let growth = self
                .calm
                .saturating_sub(RECOVERY_PERIODS)
                .saturating_mul(STEP);
            let target = target.saturating_add(growth);
            self.limit = Some((rate.saturating_add(target) / 2, target));
            if self.calm >= CALM_PERIODS {
                *self = Self::default();
            }
        }
    }
}
