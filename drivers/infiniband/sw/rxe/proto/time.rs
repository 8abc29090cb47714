// SPDX-License-Identifier: GPL-2.0

//! Points in time, and the IBTA's codes for durations. Durations are in nanoseconds.

/// One microsecond.
pub const MICROSECOND: u64 = 1_000;
/// One millisecond.
pub const MILLISECOND: u64 = 1_000_000;
/// One second.
pub const SECOND: u64 = 1_000_000_000;

/// The shortest ACK timeout that is used, as a code: 16.8 ms. Smaller codes are raised to this,
/// because a software peer can pause for that long.
pub const MIN_ACK_TIMEOUT: u8 = 12;

/// Nanoseconds on a monotonic clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(pub u64);

impl Time {
    /// Returns the time `duration` later.
    #[inline]
    pub fn plus(self, duration: u64) -> Self {
        Self(self.0.saturating_add(duration))
    }

    /// Returns how long it is after `earlier`, or zero if it is not.
    #[inline]
    pub fn since(self, earlier: Self) -> u64 {
        self.0.saturating_sub(earlier.0)
    }
}

/// Returns the earlier of two deadlines.
#[inline]
pub fn earliest(a: Option<Time>, b: Option<Time>) -> Option<Time> {
    match (a, b) {
        (Some(a), Some(b)) => Some(a.min(b)),
        _ => a.or(b),
    }
}

/// Returns the local ACK timeout, which is 4.096 µs × 2^`code`. Code zero means no timeout (IBTA).
#[inline]
pub fn ack_timeout(code: u8) -> Option<u64> {
    (code != 0).then(|| 4096u64.wrapping_shl((code & 31).max(MIN_ACK_TIMEOUT).into()))
}

/// Returns the wait that an RNR NAK with `code` asks for. This computes the IBTA's table, which is
/// also in `enum ib_rnr_timeout`: from 10 µs for code 1 to 655.36 ms for code 0.
pub fn rnr_wait(code: u8) -> u64 {
    let (base, doublings) = match code & 31 {
        0 => (10, 16),
        1 => (10, 0),
        code if code & 1 == 0 => (10, code >> 1),
        code => (15, code >> 1),
    };
    MICROSECOND
        .wrapping_mul(base)
        .wrapping_shl(doublings.into())
}
