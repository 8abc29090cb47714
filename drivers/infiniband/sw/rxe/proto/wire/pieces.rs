// SPDX-License-Identifier: GPL-2.0

//! The bytes of a packet that has arrived, which may lie in several of a NIC's buffers.

/// Bytes in one piece or more. For a whole packet, the first piece must have its first
/// [`super::MAX_HEADERS`] bytes, or all of a shorter packet, so that the headers can be parsed.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pieces<'a> {
    first: &'a [u8],
    rest: &'a [&'a [u8]],
    /// How many bytes of `rest` belong to it. Any beyond those have been trimmed off.
    more: usize,
}

impl<'a, T: AsRef<[u8]> + ?Sized> From<&'a T> for Pieces<'a> {
    #[inline(always)]
    fn from(bytes: &'a T) -> Self {
        Self::new(bytes.as_ref(), &[])
    }
}

impl<'a> Pieces<'a> {
    /// Stands for `first`, followed by each of `rest`.
    #[inline(always)]
    pub fn new(first: &'a [u8], rest: &'a [&'a [u8]]) -> Self {
        let more = rest
            .iter()
            .fold(0usize, |sum, piece| sum.saturating_add(piece.len()));
        Self { first, rest, more }
    }

    /// Returns the number of bytes.
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.first.len().wrapping_add(self.more)
    }

    /// Returns whether there are no bytes.
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Returns the first piece.
    #[inline(always)]
    pub fn first(&self) -> &'a [u8] {
        self.first
    }

    /// Returns all the bytes, if they are in one piece.
    #[inline(always)]
    pub fn contiguous(&self) -> Option<&'a [u8]> {
        (self.more == 0).then_some(self.first)
    }

    /// Leaves out `head` bytes, which must be in the first piece, and the last `tail`.
    #[inline(always)]
    pub(super) fn trim(self, head: usize, tail: usize) -> Option<Self> {
        let end = self
            .first
            .len()
            .checked_sub(tail.saturating_sub(self.more))?;
        Some(Self {
            first: self.first.get(head..end)?,
            rest: self.rest,
            more: self.more.saturating_sub(tail),
        })
    }

    /// Returns the pieces in order. Some may be empty.
    #[inline(always)]
    pub fn iter(&self) -> impl Iterator<Item = &'a [u8]> {
        let (mut next, mut rest, mut more) = (Some(self.first), self.rest.iter(), self.more);
        core::iter::from_fn(move || {
            next.take().or_else(|| {
                let piece = (more != 0).then(|| rest.next())??;
                let piece = piece.get(..more).unwrap_or(piece);
                more = more.wrapping_sub(piece.len());
                Some(piece)
            })
        })
    }

    /// Returns the `N` bytes at `offset`, if there are as many.
    pub fn read<const N: usize>(&self, mut offset: usize) -> Option<[u8; N]> {
        let mut bytes = self.iter().flat_map(|piece| {
            let rest = piece.get(offset..).unwrap_or(&[]);
            offset = offset.saturating_sub(piece.len());
            rest
        });
        let mut out = [0; N];
        for byte in &mut out {
            *byte = *bytes.next()?;
        }
        Some(out)
    }
}
