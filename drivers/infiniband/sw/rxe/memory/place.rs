// SPDX-License-Identifier: GPL-2.0

//! Copying to and from memory of any kind, once its key has been checked.

use rdma_kernel::{
    rdma::odp::{
        OnDemand,
        Unavailable, //
    },
    shared_slice::SharedSlice,
};
use roce::{
    ops::OpError::{
        self,
        Fault, //
    },
    wire::Pieces,
};

use super::Faults;
use crate::region::Backing;

/// A place in memory that may be used.
pub(super) enum Place<'a> {
    Direct(SharedSlice<'a>),
    Region(&'a Backing),
    OnDemand {
        memory: &'a OnDemand,
        faults: &'a Faults,
        /// The end of what is sure to be used.
        end: u64,
    },
}

impl Place<'_> {
    /// Lends `work` some memory that starts at `offset`.
    #[inline(always)]
    pub(super) fn with_slice<R>(
        &self,
        offset: u64,
        write: bool,
        work: impl FnOnce(SharedSlice<'_>) -> Option<R>,
    ) -> Result<R, OpError> {
        let slice = match self {
            Self::Direct(slice) => usize::try_from(offset)
                .ok()
                .and_then(|offset| slice.skip(offset)),
            Self::Region(Backing::Umem(memory)) => memory.slice(offset),
            Self::Region(Backing::Fast(memory)) => memory.slice(offset),
            Self::Region(Backing::All(memory)) => memory.slice(offset),
            Self::OnDemand {
                memory,
                faults,
                end,
            } => {
                return match memory.with_slice(offset, write, work) {
                    Ok(result) => result.ok_or(Fault),
                    Err(Unavailable::NotYet) => Err(faults.want(memory, offset..*end, write)),
                    Err(Unavailable::Never) => Err(Fault),
                }
            }
            Self::Region(Backing::OnDemand(_) | Backing::Gone | Backing::Window(..)) => None,
        };
        slice.and_then(work).ok_or(Fault)
    }

    #[inline(always)]
    pub(super) fn read(&self, mut offset: u64, mut out: &mut [u8]) -> Result<(), OpError> {
        while !out.is_empty() {
            let copied = self.with_slice(offset, false, |slice| {
                Some(slice.read(out)).filter(|copied| *copied != 0)
            })?;
            out = out.get_mut(copied..).ok_or(Fault)?;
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
            data = data.get(copied..).ok_or(Fault)?;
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

/// Memory that has been checked once, to be copied piece by piece.
pub(crate) struct Cursor<'a> {
    pub(super) place: Place<'a>,
    pub(super) offset: u64,
    pub(super) left: usize,
}

impl Cursor<'_> {
    #[inline]
    pub(crate) fn left(&self) -> usize {
        self.left
    }

    #[inline(always)]
    fn step(&mut self, size: usize) -> Result<u64, OpError> {
        self.left = self.left.checked_sub(size).ok_or(Fault)?;
        let next = self.offset.wrapping_add(size as u64);
        Ok(core::mem::replace(&mut self.offset, next))
    }

    #[inline(always)]
    pub(crate) fn read(&mut self, out: &mut [u8]) -> Result<(), OpError> {
        let offset = self.step(out.len())?;
        self.place.read(offset, out)
    }

    #[inline(always)]
    pub(crate) fn write(&mut self, data: Pieces<'_>) -> Result<(), OpError> {
        let offset = self.step(data.len())?;
        match data.contiguous() {
            Some(bytes) => self.place.write(offset, bytes),
            None => self.place.write_pieces(offset, data),
        }
    }
}
