// SPDX-License-Identifier: GPL-2.0

//! Packet sequence numbers: [`Psn`] as the BTH carries them, and [`Seq`] as the state machines
//! count them.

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

    /// Extends this PSN to the [`Seq`] that is nearest to `reference`. So the 2^23 PSNs before the
    /// expected one are duplicates, as the IBTA has it.
    #[inline]
    pub fn near(self, reference: Seq) -> Seq {
        let distance = (self.0.wrapping_sub(reference.psn().0) << 8) as i32 >> 8;
        Seq(reference.0.wrapping_add_signed(distance.into()))
    }
}

/// A PSN that is extended to 64 bits, so that it never wraps and can be compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Seq(u64);

impl Seq {
    /// Extends the initial PSN of a connection. The result is at least 2^24, so that [`Psn::near`]
    /// does not underflow for an earlier PSN.
    pub fn start(psn: Psn) -> Self {
        Self((1 << 24) | u64::from(psn.0))
    }

    /// Returns the low 24 bits, which go in the BTH.
    #[inline]
    pub fn psn(self) -> Psn {
        Psn((self.0 & 0xff_ffff) as u32)
    }

    /// Returns the sequence number `packets` later.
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
