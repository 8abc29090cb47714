// SPDX-License-Identifier: GPL-2.0

//! The congestion window, in packets: CUBIC (RFC 9438).

use crate::{
    qp::MAX_WINDOW,
    time::{
        Time,
        MILLISECOND, //
    },
};

const INITIAL: u32 = 16;
/// A loss that the peer reports leaves at least this window. With less, too few packets would
/// follow the next loss for the peer to notice and report it.
const MIN: u32 = 4;
/// A window up to this is not paced. It is less than TCP hands to a NIC at once, and spreading it
/// would only delay the few messages that fit in it.
const LARGEST_BURST: u32 = 32;
/// Up to this window, a loss in slow start with no sign of a queue keeps 0.9 instead of half. Slow
/// start can fill a queue before any sample shows it, but this is no more than the C driver's fixed
/// window puts on every path.
const HARMLESS_OVERSHOOT: u32 = 128;
/// The constant C of RFC 9438, 0.4 packets per second cubed, as milliseconds cubed per packet.
const MS_CUBED_PER_PACKET: u64 = 2_500_000_000;
/// One packet, in the fixed-point form that has 16 bits of fraction.
const ONE: u64 = 1 << 16;
/// What the Reno-friendly estimate of RFC 9438 gains in a round trip: 3 (1 - 0.7) / (1 + 0.7).
const RENO_GAIN: u64 = ONE * 9 / 17;
/// It gains more while there is no queue, as in TCP-Illinois (Liu et al., 2006). Under random loss
/// the window is proportional to the square root of the gain, so this makes it 2.4 times that of
/// [`RENO_GAIN`]. A factor of 1.4 makes up for packets of 1024 bytes against TCP's 1448. The rest
/// is for the round trip that a READ loses with each lost response.
const NO_QUEUE_GAIN: u64 = 3 * ONE;
/// How many 1024ths of the window a loss leaves: see [`Cubic::handle_loss`].
const BETA: u32 = 717;
const BETA_SLOW_START: u32 = 512;
const BETA_NO_QUEUE: u32 = 922;

/// The curve that the window follows between two reductions.
struct Epoch {
    start: Time,
    /// When the curve is back at the peak, in milliseconds from the start.
    plateau: u64,
    /// The window that Reno would have, in units of 1 / [`ONE`] packets.
    reno: u64,
    /// Growth that has not yet added up to a packet, times the window.
    credit: u64,
}

pub(crate) struct Cubic {
    window: u32,
    /// The slow start threshold.
    threshold: u32,
    /// The window before the last reduction: W_max in RFC 9438.
    peak: u32,
    epoch: Option<Epoch>,
}

/// The state before a timeout, in case that proves spurious.
#[derive(Clone, Copy)]
pub(crate) struct Checkpoint {
    window: u32,
    threshold: u32,
    peak: u32,
}

impl Default for Cubic {
    fn default() -> Self {
        Self {
            window: INITIAL,
            threshold: MAX_WINDOW,
            peak: 0,
            epoch: None,
        }
    }
}

impl Cubic {
    #[inline]
    pub(crate) fn window(&self) -> u32 {
        self.window
    }

    /// Returns whether a reported loss would leave the window as it is.
    #[inline]
    pub(crate) fn is_smallest(&self) -> bool {
        self.window <= MIN
    }

    /// Returns the time between packets that paces at 2 windows per `rtt` in slow start, and 1.25
    /// after it. Linux's TCP has 2 and 1.2. Zero means no pacing.
    #[inline]
    pub(crate) fn spacing(&self, rtt: u64) -> u64 {
        if self.window <= LARGEST_BURST {
            return 0;
        }
        let quarter_windows_per_rtt = if self.window < self.threshold { 8 } else { 5 };
        rtt.saturating_mul(4)
            .checked_div(u64::from(self.window).wrapping_mul(quarter_windows_per_rtt))
            .unwrap_or(0)
    }

    /// Grows for `packets` that were acknowledged while the window was the limit.
    pub(crate) fn grow(&mut self, packets: u32, now: Time, rtt: u64, no_queue: bool) {
        if self.window < self.threshold {
            self.window = self.window.saturating_add(packets).min(self.threshold);
            return;
        }
        let (window, packets) = (u64::from(self.window), u64::from(packets));
        self.peak = if self.epoch.is_none() {
            self.peak.max(self.window)
        } else {
            self.peak
        };
        let peak = u64::from(self.peak);
        let epoch = self.epoch.get_or_insert_with(|| Epoch {
            start: now,
            plateau: cube_root(
                peak.saturating_sub(window)
                    .saturating_mul(MS_CUBED_PER_PACKET),
            ),
            reno: window.saturating_mul(ONE),
            credit: 0,
        });
        let elapsed = now.plus(rtt).since(epoch.start) / MILLISECOND;
        let change = elapsed.abs_diff(epoch.plateau).saturating_pow(3) / MS_CUBED_PER_PACKET;
        let target = match elapsed < epoch.plateau {
            true => peak.saturating_sub(change),
            false => peak.saturating_add(change),
        };
        let share = |total: u64| total.checked_div(window).unwrap_or(0);
        let wanted = target.saturating_sub(window).min(window / 2);
        epoch.credit = epoch.credit.saturating_add(wanted.saturating_mul(packets));
        let gain = if no_queue { NO_QUEUE_GAIN } else { RENO_GAIN };
        epoch.reno = epoch
            .reno
            .saturating_add(share(packets.saturating_mul(gain)));
        let grown = window
            .saturating_add(share(epoch.credit))
            .max(epoch.reno / ONE);
        epoch.credit = epoch.credit.checked_rem(window).unwrap_or(0);
        self.window = u32::try_from(grown).unwrap_or(MAX_WINDOW).min(MAX_WINDOW);
    }

    /// Reduces the window for a loss. The first case that applies decides how much is kept:
    ///
    /// - Half in slow start, which overshoots by up to twice, if the round trip shows a queue or
    ///   the window is above [`HARMLESS_OVERSHOOT`].
    /// - 0.9 if it shows no queue, since the loss is then probably not congestion, as in TCP Veno
    ///   (Fu and Liew, 2003).
    /// - Otherwise 0.7 (RFC 9438).
    pub(crate) fn handle_loss(&mut self, no_queue: bool) {
        self.reduce(match self.window < self.threshold {
            true if !no_queue || self.window > HARMLESS_OVERSHOOT => BETA_SLOW_START,
            _ if no_queue => BETA_NO_QUEUE,
            _ => BETA,
        });
    }

    /// Keeps `keep` 1024ths of the window.
    pub(crate) fn reduce(&mut self, keep: u32) {
        let kept = self.window.saturating_mul(keep) / 1024;
        // Fast convergence (RFC 9438): a flow whose peak is falling makes room for others sooner.
        self.peak = match self.window < self.peak {
            true => self.window.saturating_add(kept) / 2,
            false => self.window,
        };
        self.threshold = kept.max(MIN);
        self.window = self.window.min(self.threshold);
        self.epoch = None;
    }

    /// Slow-starts again from the initial window, up to the present one. This is for after an RNR
    /// wait, when no ACKs are on their way that would spread a full window over the round trip.
    pub(crate) fn restart(&mut self) {
        self.start_slowly(self.window.min(INITIAL));
    }

    /// Slow-starts from a single packet, as TCP does after a retransmission timeout (RFC 5681).
    pub(crate) fn collapse(&mut self) {
        self.start_slowly(1);
    }

    fn start_slowly(&mut self, window: u32) {
        self.threshold = self.threshold.max(self.window);
        (self.window, self.epoch) = (window, None);
    }

    pub(crate) fn checkpoint(&self) -> Checkpoint {
        Checkpoint {
            window: self.window,
            threshold: self.threshold,
            peak: self.peak,
        }
    }

    /// Takes back all reductions since `checkpoint`.
    pub(crate) fn undo(&mut self, checkpoint: Checkpoint) {
        self.window = self.window.max(checkpoint.window);
        (self.threshold, self.peak) = (checkpoint.threshold, checkpoint.peak);
        self.epoch = None;
    }
}

fn cube_root(value: u64) -> u64 {
    (0..21).rev().fold(0, |root: u64, bit| {
        let tried = root | 1u64.wrapping_shl(bit);
        if tried.saturating_pow(3) <= value {
            tried
        } else {
            root
        }
    })
}
