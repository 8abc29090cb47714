// SPDX-License-Identifier: GPL-2.0

//! The middle packets of a message, which differ only in their PSN and their data.
//!
//! They are nearly all of a bulk transfer, so they are recognised by a comparison, not parsed.

use super::{
    Kind,
    Opcode,
    Pieces,
    Position,
    Trailer,
    BTH,
    ICRC, //
};
use crate::{
    psn::Seq,
    qp::{
        Mtu,
        Transport,
        DEFAULT_PKEY, //
    },
};

/// The bits of a BTH's first word that must be as expected: all but the solicited and migration bits.
const SIGNIFICANT: u32 = 0xff3f_ffff;

/// A run of middle packets that a machine would take without a word.
#[derive(Clone, Copy, Debug)]
pub struct Middles {
    first_word: u32,
    next: Seq,
    end: Seq,
    size: usize,
}

impl Middles {
    #[inline]
    pub(crate) fn new(
        transport: Transport,
        kind: Kind,
        mtu: Mtu,
        next: Seq,
        count: u32,
    ) -> Option<Self> {
        let middle = Position {
            first: false,
            last: false,
        };
        let opcode = Opcode::find(transport, kind, middle, Trailer::None).filter(|_| count != 0)?;
        Some(Self {
            first_word: (u32::from(opcode.code) << 24) | u32::from(DEFAULT_PKEY),
            next,
            end: next.plus(count),
            size: mtu.bytes() as usize,
        })
    }

    /// Returns the most data that the rest of them can bring.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.size.wrapping_mul(self.end.since(self.next) as usize)
    }

    /// Returns the data of a packet for this QP, if it is the next of them and asks for no ACK.
    /// Its ICRC is not checked.
    #[inline(always)]
    pub fn data<'a>(&self, packet: Pieces<'a>) -> Option<Pieces<'a>> {
        let &[a, b, c, d, .., w, x, y, z] = packet.first().first_chunk::<{ BTH as usize }>()?;
        let data = packet.trim(BTH.into(), ICRC)?;
        let fits = u32::from_be_bytes([a, b, c, d]) & SIGNIFICANT == self.first_word
            && u32::from_be_bytes([w, x, y, z]) == self.next.psn().get()
            && data.len() == self.size
            && self.next < self.end;
        fits.then_some(data)
    }

    /// Returns their opcode.
    pub fn opcode(&self) -> u8 {
        let [opcode, ..] = self.first_word.to_be_bytes();
        opcode
    }

    /// Returns the size of the data in each.
    pub fn payload(&self) -> usize {
        self.size
    }

    /// Notes that the data of the next one has been placed.
    #[inline(always)]
    pub fn advance(&mut self) {
        self.next = self.next.plus(1);
    }

    /// Returns the position of the next one.
    #[inline]
    pub fn next(&self) -> Seq {
        self.next
    }
}
