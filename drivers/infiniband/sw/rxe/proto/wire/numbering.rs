// SPDX-License-Identifier: GPL-2.0

//! Recovering the IPv4 ID that a packet was sent with, which its ICRC covers.
//!
//! GRO merges packets whose IDs rise by one, and also packets whose IDs are all the same. It keeps
//! only the first header, and for UDP no record of which it saw. If the stack splits the batch
//! again, it numbers the pieces upward in either case. So only the ICRC can tell.
//!
//! At most three IDs are tried, which lets through three in 2^32 damaged packets instead of one.

use super::{
    Crc,
    Pieces,
    Seed, //
};

/// Where a packet was found.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    /// The ID in the IPv4 header that it came under.
    pub id: u16,
    /// How many packets came before it under that header.
    pub index: u16,
}

impl Place {
    /// Returns the place that is `count` packets later.
    #[inline(always)]
    pub fn plus(self, count: u16) -> Self {
        Self {
            index: self.index.wrapping_add(count),
            ..self
        }
    }

    /// Returns the packet's ID if the sender's IDs rise.
    #[inline(always)]
    pub fn rising_id(self) -> u16 {
        self.id.wrapping_add(self.index)
    }
}

/// How the sender has numbered its packets so far, so that the first ID tried is nearly always right.
#[derive(Clone, Copy, Debug, Default)]
pub struct Numbering {
    /// The ID of the last intact packet.
    last: u16,
    constant: bool,
}

impl Numbering {
    /// Returns the ID that `packet` was sent with, if it is intact.
    #[inline(always)]
    pub fn verify(
        &mut self,
        seed: Seed,
        place: Place,
        packet: Pieces<'_>,
        crc: impl Crc,
    ) -> Option<u16> {
        let guess = if self.constant {
            self.last
        } else {
            place.rising_id()
        };
        self.last = if seed.verify(guess, packet, &crc) {
            guess
        } else {
            self.search(seed, place, guess, packet, crc)?
        };
        Some(self.last)
    }

    /// Tries the IDs other than `tried`, and learns from the one that fits.
    #[cold]
    #[inline(never)]
    fn search(
        &mut self,
        seed: Seed,
        place: Place,
        tried: u16,
        packet: Pieces<'_>,
        crc: impl Crc,
    ) -> Option<u16> {
        let rising = place.rising_id();
        // The header's own ID serves a batch whose first packet was damaged or for another QP, and
        // the last ID serves the pieces of a batch that was split again.
        let candidates = [
            Some(rising),
            Some(place.id).filter(|id| *id != rising),
            Some(self.last).filter(|id| *id != rising && *id != place.id),
        ];
        let id = candidates
            .into_iter()
            .flatten()
            .find(|id| seed.covers_id() && *id != tried && seed.verify(*id, packet, &crc))?;
        self.constant = id != rising;
        Some(id)
    }
}
