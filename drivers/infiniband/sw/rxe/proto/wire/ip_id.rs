// SPDX-License-Identifier: GPL-2.0

//! Recovering the IPv4 ID that a packet was sent with, which its ICRC covers.
//!
//! GRO merges packets whose IDs rise by one, and also packets whose IDs are all the same. It keeps
//! only the first IP header, and for UDP no record of which case it saw. If the stack segments the
//! batch again, it gives the packets rising IDs in either case. So only the ICRC can tell the ID.
//!
//! At most three IDs are tried, which lets through three in 2^32 damaged packets instead of one.

use super::{
    Crc,
    Pieces,
    Seed, //
};

/// What is known of a received packet's IPv4 ID.
#[derive(Clone, Copy, Debug)]
pub struct IpIdHint {
    /// The ID in the IPv4 header of its batch.
    pub id: u16,
    /// Its index in that batch.
    pub index: u16,
}

impl IpIdHint {
    /// Returns the same for the packet that is `count` later in the batch.
    #[inline(always)]
    pub fn plus(self, count: u16) -> Self {
        Self {
            index: self.index.wrapping_add(count),
            ..self
        }
    }

    /// Returns the packet's ID, assuming that the peer's IDs rise.
    #[inline(always)]
    pub fn rising_id(self) -> u16 {
        self.id.wrapping_add(self.index)
    }
}

/// How the peer has chosen its IPv4 IDs so far, so that the first ID tried is nearly always right.
#[derive(Clone, Copy, Debug, Default)]
pub struct IpIdTracker {
    /// The ID of the last intact packet.
    last: u16,
    /// Whether the peer gives every packet the same ID.
    constant: bool,
}

impl IpIdTracker {
    /// Returns the ID that `packet` was sent with, if it is intact.
    #[inline(always)]
    pub fn verify(
        &mut self,
        seed: Seed,
        hint: IpIdHint,
        packet: Pieces<'_>,
        crc: impl Crc,
    ) -> Option<u16> {
        let guess = if self.constant {
            self.last
        } else {
            hint.rising_id()
        };
        self.last = if seed.verify(guess, packet, &crc) {
            guess
        } else {
            self.search(seed, hint, guess, packet, crc)?
        };
        Some(self.last)
    }

    /// Tries the IDs other than `tried`, and learns from the one that fits.
    #[cold]
    #[inline(never)]
    fn search(
        &mut self,
        seed: Seed,
        hint: IpIdHint,
        tried: u16,
        packet: Pieces<'_>,
        crc: impl Crc,
    ) -> Option<u16> {
        let rising = hint.rising_id();
        // Two candidates are for a peer with a constant ID. The header's ID fits if we have not
        // seen the batch's first packet, because it was damaged or for another QP. The last good ID
        // fits if the stack has segmented the batch and so changed the IDs in the headers.
        let candidates = [
            Some(rising),
            Some(hint.id).filter(|id| *id != rising),
            Some(self.last).filter(|id| *id != rising && *id != hint.id),
        ];
        let id = candidates
            .into_iter()
            .flatten()
            .find(|id| seed.covers_id() && *id != tried && seed.verify(*id, packet, &crc))?;
        self.constant = id != rising;
        Some(id)
    }
}
