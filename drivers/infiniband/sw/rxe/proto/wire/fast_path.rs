// SPDX-License-Identifier: GPL-2.0

//! Recognising the MIDDLE packets of a message, which differ only in their PSN and their payload.
//!
//! They are nearly all of a bulk transfer, so they are compared with what is expected, not parsed.

use super::{
    ImmOrIethKind,
    Opcode,
    PacketKind,
    Pieces,
    Position,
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

/// The bits of a BTH's first word that must be as expected: all but the solicited bit and MigReq.
const SIGNIFICANT: u32 = 0xff3f_ffff;

/// In-order MIDDLE packets that need no ACK or completion, so that only their payload must be
/// copied.
#[derive(Clone, Copy, Debug)]
pub struct ExpectedMiddles {
    first_word: u32,
    next: Seq,
    end: Seq,
    size: usize,
}

impl ExpectedMiddles {
    /// Stands for `count` packets from the PSN `next` on, if there are any.
    #[inline]
    pub(crate) fn new(
        transport: Transport,
        kind: PacketKind,
        mtu: Mtu,
        next: Seq,
        count: u32,
    ) -> Option<Self> {
        let middle = Position {
            first: false,
            last: false,
        };
        let opcode =
            Opcode::find(transport, kind, middle, ImmOrIethKind::None).filter(|_| count != 0)?;
        Some(Self {
            first_word: (u32::from(opcode.code) << 24) | u32::from(DEFAULT_PKEY),
            next,
            end: next.plus(count),
            size: mtu.bytes() as usize,
        })
    }

    /// Returns the size of the payloads of those that remain.
    #[inline]
    pub fn remaining_len(&self) -> usize {
        self.size.wrapping_mul(self.end.since(self.next) as usize)
    }

    /// Returns the payload of `packet`, if it is the next of them and has AckReq clear. Its QP
    /// number and its ICRC are not checked.
    #[inline(always)]
    pub fn payload_if_next<'a>(&self, packet: Pieces<'a>) -> Option<Pieces<'a>> {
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

    /// Returns the size of each payload: the path MTU.
    pub fn payload_len(&self) -> usize {
        self.size
    }

    /// Notes that the payload of the next one has been copied.
    #[inline(always)]
    pub fn advance(&mut self) {
        self.next = self.next.plus(1);
    }

    /// Returns the PSN of the next one.
    #[inline]
    pub fn next(&self) -> Seq {
        self.next
    }
}
