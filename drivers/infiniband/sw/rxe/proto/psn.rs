// SPDX-License-Identifier: GPL-2.0

//! Packet sequence numbers, as the wire carries them and as the machines count them.

const MASK: u32 = 0xff_ffff;

/// A 24-bit packet sequence number. It wraps, so it has no order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Psn(u32);

impl Psn {
    /// Takes the low 24 bits of `value`.
    #[inline]
    pub const fn new(value: u32) -> Self {
        Self(value & MASK)
    }

    /// Returns the number.
    #[inline]
    pub const fn get(self) -> u32 {
        self.0
    }

    /// Returns the position with this PSN that is at most 2^23 from `reference`.
    #[inline]
    pub fn near(self, reference: Seq) -> Seq {
        let distance = (self.0.wrapping_sub(reference.psn().0) << 8) as i32 >> 8;
        Seq(reference.0.wrapping_add_signed(distance.into()))
    }
}

/// A position in a QP's stream of packets: a PSN that does not wrap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Seq(u64);

impl Seq {
    /// Returns the position of a stream's first packet, which leaves room for those before it.
    pub fn start(psn: Psn) -> Self {
        Self((1 << 24) | u64::from(psn.0))
    }

    /// Returns the PSN that stands for it on the wire.
    #[inline]
    pub fn psn(self) -> Psn {
        Psn((self.0 & 0xff_ffff) as u32)
    }

    /// Returns the position `packets` later.
    #[inline]
    pub fn plus(self, packets: u32) -> Self {
        Self(self.0.wrapping_add(packets.into()))
    }

    /// Returns how many packets it is past `earlier`, or zero if it is not.
    #[inline]
    pub fn since(self, earlier: Self) -> u32 {
        u32::try_from(self.0.saturating_sub(earlier.0)).unwrap_or(u32::MAX)
    }
}

impl Default for Seq {
    fn default() -> Self {
        Self::start(Psn(0))
    }
}
