// SPDX-License-Identifier: GPL-2.0

//! Reading received payloads where the NIC has put them. Any context.
//!
//! A frame that is larger than the NIC's buffers lies in several. Its payload is then given as a
//! list of pieces.

use super::skb::{
    Pieces,
    Skb, //
};

/// The most pieces of a payload that is read in place. The smallest buffers in common use have 1.5
/// KiB. 4 KiB of data with their headers fill three, or four if they start within one. Eight leaves
/// a margin for buffers of half that size.
pub(super) const MAX_PIECES: usize = 8;

/// The UDP payload of one datagram.
#[derive(Clone, Copy, Default)]
pub struct Payload<'a> {
    /// Its start: all of it, or at least [`Self::HEAD`] bytes.
    pub first: &'a [u8],
    /// The pieces that follow.
    pub rest: &'a [&'a [u8]],
}

impl Payload<'_> {
    /// This many bytes at the start are always contiguous, so that headers can be parsed.
    pub const HEAD: usize = 64;
}

/// Where [`Payloads::peek`] lists the pieces of a payload that has several.
///
/// It is large and seldom used, so it is not a part of [`Payloads`], which is moved about.
#[derive(Default)]
pub struct PieceList<'a>(Option<Scattered<'a>>);

/// A payload that is in several pieces.
struct Scattered<'a> {
    /// A copy of the payload's start, if its first piece is shorter than this.
    head: [u8; Payload::HEAD],
    /// The pieces after the first, or after `head`.
    rest: [&'a [u8]; MAX_PIECES - 1],
}

/// A cursor over the payloads of [`super::Datagrams`].
pub struct Payloads<'a> {
    /// What is left of the piece in which the next payload starts. Empty only at the end.
    piece: &'a [u8],
    pieces: Pieces<'a>,
    gso_size: usize,
    left: u16,
    /// Whether any payload spans several pieces.
    scattered: bool,
}

impl<'a> Payloads<'a> {
    /// Starts at the first of `count` payloads of `gso_size` bytes, `skip` bytes into `skb`.
    #[inline(always)]
    pub(super) fn new(
        skb: &'a Skb,
        skip: usize,
        gso_size: usize,
        count: u16,
        scattered: bool,
    ) -> Self {
        let mut payloads = Self {
            piece: &[],
            pieces: skb.later_pieces(),
            gso_size,
            left: count,
            scattered,
        };
        match skb.linear().get(skip..).filter(|rest| !rest.is_empty()) {
            Some(rest) => payloads.piece = rest,
            None => payloads.seek(skip.saturating_sub(skb.linear().len())),
        }
        payloads
    }

    /// Moves to the byte at `skip` in the pieces that remain.
    fn seek(&mut self, mut skip: usize) {
        self.piece = self
            .pieces
            .find_map(|piece| {
                let rest = piece.get(skip..).filter(|rest| !rest.is_empty());
                skip = skip.saturating_sub(piece.len());
                rest
            })
            .unwrap_or(&[]);
    }

    /// Returns the next payload without advancing. An empty datagram has none.
    #[inline(always)]
    pub fn peek<'b>(&self, list: &'b mut PieceList<'a>) -> Option<Payload<'b>> {
        match self.peek_whole() {
            Some(first) => Some(Payload { first, rest: &[] }),
            None if self.left != 0 && self.scattered => self.gather(list),
            None => None,
        }
    }

    /// Like [`Self::peek`], but returns `None` if the payload may be in several pieces.
    #[inline(always)]
    pub fn peek_whole(&self) -> Option<&'a [u8]> {
        let last = || (!self.scattered).then_some(self.piece);
        let payload = self.piece.get(..self.gso_size).or_else(last)?;
        (self.left != 0 && !payload.is_empty()).then_some(payload)
    }

    /// Lists the pieces of the next payload, which starts with all of `self.piece`. If that piece
    /// is shorter than [`Payload::HEAD`], the start of the payload is copied to make it contiguous.
    #[inline(never)]
    fn gather<'b>(&self, list: &'b mut PieceList<'a>) -> Option<Payload<'b>> {
        let Scattered { head, rest } = list.0.get_or_insert(Scattered {
            head: [0; Payload::HEAD],
            rest: [&[]; MAX_PIECES - 1],
        });
        let short = self.piece.len() < Payload::HEAD;
        let mut unfilled = head.iter_mut();
        let mut fill_head = |piece: &'a [u8]| {
            let taken = if short { unfilled.len() } else { 0 };
            let (start, remainder) = piece.split_at_checked(taken).unwrap_or((piece, &[]));
            for (from, to) in start.iter().zip(&mut unfilled) {
                *to = *from;
            }
            remainder
        };
        fill_head(self.piece);
        let (mut pieces, mut count) = (self.pieces.clone(), 0usize);
        let mut missing = self.gso_size.saturating_sub(self.piece.len());
        while let Some(piece) = (missing != 0).then(|| pieces.next()).flatten() {
            let piece = piece.get(..missing).unwrap_or(piece);
            missing = missing.saturating_sub(piece.len());
            let piece = fill_head(piece);
            if !piece.is_empty() {
                *rest.get_mut(count)? = piece;
                count = count.wrapping_add(1);
            }
        }
        let copied = Payload::HEAD.saturating_sub(unfilled.len());
        let first = if short {
            head.get(..copied)?
        } else {
            self.piece
        };
        let rest = rest.get(..count)?;
        (!first.is_empty()).then_some(Payload { first, rest })
    }

    /// Moves past the next payload.
    #[inline(always)]
    pub fn advance(&mut self) {
        self.left = self.left.saturating_sub(1);
        match self
            .piece
            .get(self.gso_size..)
            .filter(|rest| !rest.is_empty())
        {
            Some(rest) => self.piece = rest,
            None if self.left != 0 => self.seek(self.gso_size.saturating_sub(self.piece.len())),
            None => {}
        }
    }
}
