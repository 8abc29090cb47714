// SPDX-License-Identifier: GPL-2.0

//! Copying the payloads of many packets in a row, a page at a time and with the next prefetched.
//!
//! This runs in a [`Simd`] section, so it takes no lock and only stops at whatever is wrong. The
//! packet is then copied again through a [`Cursor`], which knows what to do about it.

use kernel::page::PAGE_SIZE;
use rdma_kernel::{
    shared_slice::SharedSlice,
    simd::{
        Prefetch,
        Simd, //
    },
};
use roce::{
    ops::{
        OpError,
        WriteCursor, //
    },
    wire::Pieces,
};

use super::cursor::Cursor;
use crate::net::tx::Source;

/// What a [`Cursor`] has yet to pass, as a series of contiguous pieces.
pub(crate) struct Stream<'a> {
    /// It stands after `next`.
    cursor: Cursor<'a>,
    write: bool,
    /// What is left of the current piece, and the piece after it.
    current: Option<SharedSlice<'a>>,
    next: Option<SharedSlice<'a>>,
    /// How many bytes of the current piece have been taken.
    taken: usize,
}

impl<'a> Stream<'a> {
    #[inline]
    fn new(cursor: Cursor<'a>, write: bool) -> Self {
        let mut stream = Self {
            cursor,
            write,
            current: None,
            next: None,
            taken: 0,
        };
        stream.advance();
        stream
    }

    /// Moves on to the next piece, and looks up the one after it.
    ///
    /// The CPU's own prefetching ends at each page boundary. So no piece is longer than a page, and
    /// each copy prefetches the same part of the next piece.
    #[inline(never)]
    fn advance(&mut self) {
        let after = self.cursor.next_slice(PAGE_SIZE, self.write);
        (self.current, self.taken) = (core::mem::replace(&mut self.next, after), 0);
    }
}

impl Source for Stream<'_> {
    #[inline(always)]
    fn take(&mut self, len: usize) -> Option<(SharedSlice<'_>, Prefetch)> {
        if self.current.is_none() {
            self.advance();
        }
        let current = self.current?;
        let piece = current.limit(len);
        let ahead = match &self.next {
            Some(next) => Prefetch::at(next, self.taken),
            None => Prefetch::at(&piece, 0),
        };
        self.current = current.skip(len);
        self.taken = self.taken.wrapping_add(len);
        Some((piece, ahead))
    }
}

impl<'a> Cursor<'a> {
    /// Returns the payloads for packets to send.
    #[inline]
    pub(crate) fn source(self) -> impl Source + 'a {
        Stream::new(self, false)
    }

    /// Returns what the receive fast path writes to. It holds a [`Simd`] section.
    #[inline]
    pub(crate) fn sink(self) -> impl WriteCursor + 'a {
        Sink(Stream::new(self, true), Simd::begin())
    }
}

struct Sink<'a>(Stream<'a>, Simd);

impl Sink<'_> {
    #[inline(always)]
    fn write_contiguous(&mut self, mut data: &[u8]) -> Option<()> {
        while !data.is_empty() {
            let (piece, ahead) = self.0.take(data.len())?;
            data = self.1.write(piece, data, ahead)?;
        }
        Some(())
    }
}

impl WriteCursor for Sink<'_> {
    #[inline(always)]
    fn write(&mut self, data: Pieces<'_>) -> Result<(), OpError> {
        let written = match data.contiguous() {
            Some(bytes) => self.write_contiguous(bytes),
            None => data
                .iter()
                .try_for_each(|bytes| self.write_contiguous(bytes)),
        };
        written.ok_or(OpError::Again)
    }

    #[inline(always)]
    fn crc(&self, state: u32, bytes: &[u8]) -> u32 {
        self.1.crc32(state, bytes)
    }
}
