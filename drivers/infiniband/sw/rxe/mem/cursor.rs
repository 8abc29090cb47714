// SPDX-License-Identifier: GPL-2.0

//! Copying to and from memory of any kind, once its key has been checked.

use rdma_kernel::{
    rdma::{
        dma::KernelMemory,
        odp::{
            MappedPages,
            OnDemand, //
        },
        umem::Umem,
    },
    shared_slice::SharedSlice,
};
use roce::{
    ops::OpError::{
        self,
        BadAccess, //
    },
    wire::Pieces,
};

use super::odp::Misses;

/// Memory to which access has been granted.
#[derive(Clone, Copy)]
pub(super) enum Mapping<'a> {
    /// A kernel consumer's buffer, named by its address and the local DMA key.
    LocalDmaLkey(SharedSlice<'a>),
    Umem(&'a Umem),
    /// A fast-registration MR or a DMA MR.
    KernelMr(KernelMemory<'a>),
    OnDemand {
        memory: &'a OnDemand,
        /// `None` while some of them are being invalidated.
        pages: Option<MappedPages<'a>>,
        misses: &'a Misses<'a>,
        /// The end of what is sure to be accessed, and so may be faulted in ahead.
        end: u64,
    },
}

impl<'a> Mapping<'a> {
    /// Returns the contiguous memory at `offset`, which may end at the next page boundary.
    #[inline(always)]
    fn slice(&self, offset: u64, write: bool) -> Option<SharedSlice<'a>> {
        match *self {
            Self::LocalDmaLkey(slice) => slice.skip(offset.try_into().ok()?),
            Self::Umem(memory) => memory.slice(offset),
            Self::KernelMr(memory) => memory.slice(offset),
            Self::OnDemand { pages, .. } => pages?.slice(offset, write),
        }
    }

    /// Calls `work` with that memory or, if it is on demand and has no translation, asks for one.
    #[inline(always)]
    pub(super) fn with_slice<R>(
        &self,
        offset: u64,
        write: bool,
        work: impl FnOnce(SharedSlice<'_>) -> Option<R>,
    ) -> Result<R, OpError> {
        match (self.slice(offset, write), self) {
            (Some(slice), _) => work(slice).ok_or(BadAccess),
            (
                None,
                Self::OnDemand {
                    memory,
                    misses,
                    end,
                    ..
                },
            ) => Err(misses.note(memory, offset..*end, write)),
            (None, _) => Err(BadAccess),
        }
    }

    #[inline(always)]
    pub(super) fn read(&self, mut offset: u64, mut out: &mut [u8]) -> Result<(), OpError> {
        while !out.is_empty() {
            let copied = self.with_slice(offset, false, |slice| {
                Some(slice.read(out)).filter(|copied| *copied != 0)
            })?;
            out = out.get_mut(copied..).ok_or(BadAccess)?;
            offset = offset.wrapping_add(copied as u64);
        }
        Ok(())
    }

    #[inline(always)]
    pub(super) fn write(&self, mut offset: u64, mut data: &[u8]) -> Result<(), OpError> {
        while !data.is_empty() {
            let copied = self.with_slice(offset, true, |slice| {
                slice.write(data).filter(|copied| *copied != 0)
            })?;
            data = data.get(copied..).ok_or(BadAccess)?;
            offset = offset.wrapping_add(copied as u64);
        }
        Ok(())
    }

    #[inline(never)]
    fn write_pieces(&self, mut offset: u64, data: Pieces<'_>) -> Result<(), OpError> {
        for piece in data.iter() {
            self.write(offset, piece)?;
            offset = offset.wrapping_add(piece.len() as u64);
        }
        Ok(())
    }
}

/// A position in a range whose key has been checked. Each copy moves it on.
#[derive(Clone, Copy)]
pub(crate) struct Cursor<'a> {
    pub(super) mapping: Mapping<'a>,
    pub(super) offset: u64,
    pub(super) left: usize,
}

impl<'a> Cursor<'a> {
    #[inline]
    pub(crate) fn left(&self) -> usize {
        self.left
    }

    #[inline(always)]
    fn step(&mut self, size: usize) -> Result<u64, OpError> {
        self.left = self.left.checked_sub(size).ok_or(BadAccess)?;
        let next = self.offset.wrapping_add(size as u64);
        Ok(core::mem::replace(&mut self.offset, next))
    }

    /// Passes and returns the next contiguous memory, of up to `len` bytes. Takes no lock.
    #[inline(always)]
    pub(super) fn next_slice(&mut self, len: usize, write: bool) -> Option<SharedSlice<'a>> {
        let slice = (self.left != 0).then(|| self.mapping.slice(self.offset, write))??;
        let slice = slice.limit(len.min(self.left));
        self.step(slice.size()).ok()?;
        (slice.size() != 0).then_some(slice)
    }

    #[inline(always)]
    pub(crate) fn read(&mut self, out: &mut [u8]) -> Result<(), OpError> {
        let offset = self.step(out.len())?;
        self.mapping.read(offset, out)
    }

    #[inline(always)]
    pub(crate) fn write(&mut self, data: Pieces<'_>) -> Result<(), OpError> {
        let offset = self.step(data.len())?;
        match data.contiguous() {
            Some(bytes) => self.mapping.write(offset, bytes),
            None => self.mapping.write_pieces(offset, data),
        }
    }
}
