// SPDX-License-Identifier: GPL-2.0

//! The SGEs or inline data of a work request, and access to the memory that they name. Any context,
//! unless noted.
//!
//! With virtual DMA, a kernel consumer's SGE holds a kernel pointer. As by every RDMA driver, the
//! consumer is trusted to keep that memory alive while the request is outstanding. The types keep
//! the driver within that time:
//!
//! - Only [`Buffers`] that were filled by [`SgList::store`] give access to the memory. Once that
//!   has succeeded the post does too, so a refused request is never accessible.
//! - There is no completion without a [`FinishedWr`], and [`Buffers::finish`] ends the access to
//!   get one.
//! - Each access borrows a [`DmaGuard`], and is refused if the request is from before a reset or
//!   the queue has been destroyed.

use core::{
    cell::Cell,
    mem::offset_of,
    slice, //
};

use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma_sys as sys;
use zerocopy_derive::{
    Immutable,
    KnownLayout, //
};

use super::queue::{
    FinishedWr, //
    WrTracker,
};
use crate::{
    rdma::dma::DmaGuard,
    refusal::Refusal,
    refuse,
    shared_slice::SharedSlice, //
};

/// A scatter/gather element, `struct ib_sge`.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C, packed)]
pub struct Sge {
    /// The first byte.
    pub address: u64,
    /// The number of bytes.
    pub length: u32,
    /// The local key.
    pub key: u32,
}

static_assert!(size_of::<Sge>() == size_of::<sys::ib_sge>());
static_assert!(offset_of!(Sge, length) == offset_of!(sys::ib_sge, length));
static_assert!(offset_of!(Sge, key) == offset_of!(sys::ib_sge, lkey));

impl Sge {
    /// # Safety
    ///
    /// `first` must point at `count` elements that nobody changes within `'a`.
    #[inline]
    pub(crate) unsafe fn list<'a>(first: *const sys::ib_sge, count: usize) -> &'a [Self] {
        match count {
            0 => &[],
            // SAFETY: The layouts agree, and the caller guarantees the rest.
            _ => unsafe { slice::from_raw_parts(first.cast(), count) },
        }
    }
}

#[inline]
fn total_length(sges: &[Sge]) -> u64 {
    // There are fewer than 2^32 of them, so the sum cannot wrap.
    let add = |sum: u64, sge: &Sge| sum.wrapping_add(sge.length.into());
    sges.iter().fold(0, add)
}

/// Most queues need room for one SGE, which is not worth an allocation.
enum Room {
    One([u8; size_of::<Sge>()]),
    More(KVec<u8>),
}

/// The SGEs or the inline data of one request, in memory that is allocated once.
///
/// # Invariants
///
/// While `accessible` is set, this is the only holder of request `number` of `queue`, whose
/// `wr_id` it has. Unless `inline` is set, `used` bytes are then that request's SGEs, and
/// `writable` says whether the device may write their memory.
pub struct Buffers {
    room: Room,
    /// It is kept after a request, so that the next one of the same queue need not clone the `Arc`
    /// again.
    queue: Option<Arc<WrTracker>>,
    number: u64,
    wr_id: u64,
    used: u16,
    inline: bool,
    writable: bool,
    accessible: bool,
}

impl Buffers {
    /// Allocates room for `size` bytes of SGEs or inline data. May sleep.
    pub fn new(size: u16) -> Result<Self> {
        let room = if usize::from(size) == size_of::<Sge>() {
            Room::One(Default::default())
        } else {
            Room::More(KVec::from_elem(0, size.into(), GFP_KERNEL_ACCOUNT)?)
        };
        Ok(Self {
            room,
            queue: None,
            number: 0,
            wr_id: 0,
            used: 0,
            inline: false,
            writable: false,
            accessible: false,
        })
    }

    /// Forgets the last request, and returns `size` bytes for SGEs or `inline` data from userspace.
    #[inline]
    pub fn reset_for(&mut self, size: usize, inline: bool) -> Option<&mut [u8]> {
        (self.accessible, self.used, self.inline) = (false, 0, inline);
        let bytes = match &mut self.room {
            Room::One(bytes) => bytes.get_mut(..size)?,
            Room::More(bytes) => bytes.get_mut(..size)?,
        };
        self.used = size.try_into().ok()?;
        Some(bytes)
    }

    #[inline]
    fn contents(&self) -> &[u8] {
        let bytes = match &self.room {
            Room::One(bytes) => bytes.as_slice(),
            Room::More(bytes) => bytes,
        };
        bytes.get(..self.used.into()).unwrap_or(&[])
    }

    /// Returns the data, if it is inline.
    #[inline]
    pub fn inline(&self) -> Option<&[u8]> {
        self.inline.then(|| self.contents())
    }

    /// Returns the SGEs.
    #[inline]
    pub fn sges(&self) -> &[Sge] {
        let sges = <[Sge]>::ref_from_bytes(self.contents()).ok();
        sges.filter(|_| !self.inline).unwrap_or(&[])
    }

    /// Returns the size of all the data.
    #[inline]
    pub fn length(&self) -> u64 {
        if self.inline {
            self.used.into()
        } else {
            total_length(self.sges())
        }
    }

    /// Returns the memory of the SGE at `index`, if a kernel consumer gave it with
    /// the local DMA L_Key and has not reset or destroyed the queue since.
    #[inline]
    pub fn local_dma_slice<'a>(
        &'a self,
        index: usize,
        guard: &'a mut DmaGuard,
    ) -> Option<SharedSlice<'a>> {
        let queue = self.queue.as_ref().filter(|_| self.accessible)?;
        let sge = self
            .sges()
            .get(index)
            .filter(|sge| sge.key == queue.local_dma_lkey)?;
        let start = usize::try_from(sge.address).ok()? as *mut u8;
        queue.hold(self.number, guard)?;
        // SAFETY: The consumer keeps the memory while the request is outstanding, which it is at
        // least until `finish`. That lasts for `'a`, since `finish` needs `&mut self` and a reset
        // or destruction waits for `guard`.
        Some(unsafe { SharedSlice::new(start, sge.length as usize, self.writable) })
    }

    /// Ends the access to the request's buffers. Returns what its completion needs, if it was a
    /// kernel consumer's.
    ///
    /// Every request of a QP's queue must be finished, signaled or not, and in the order of
    /// posting. If one is left out, the later ones get `None` until the QP is reset.
    #[inline]
    pub fn finish(&mut self) -> Option<FinishedWr> {
        let length = core::mem::take(&mut self.accessible).then(|| self.length());
        self.used = 0;
        let (queue, length) = (self.queue.as_ref()?, length?.try_into().unwrap_or(u32::MAX));
        // SAFETY: `self` was the only holder of the request, and is borrowed by no slice.
        unsafe { queue.finish(self.number, self.wr_id, length) }
    }
}

/// The scatter/gather list of a request that a kernel consumer is posting.
///
/// # Invariants
///
/// The fields describe a request that is being posted to `queue`. The post succeeds if `stored` is
/// set afterwards.
pub struct SgList<'a> {
    pub(crate) queue: &'a Arc<WrTracker>,
    pub(crate) stored: &'a Cell<bool>,
    pub(crate) wr_id: u64,
    pub(crate) sges: &'a [Sge],
    pub(crate) inline: bool,
    pub(crate) writable: bool,
}

impl SgList<'_> {
    /// Returns the size of all the data.
    #[inline]
    pub fn length(&self) -> u64 {
        total_length(self.sges)
    }

    /// Stores the SGEs or, for an inline send, the data. Fails if `buffers` has too little room.
    ///
    /// Success accepts the request: the post then succeeds, whatever the driver returns.
    #[inline]
    pub fn store(self, buffers: &mut Buffers) -> Result<(), Refusal> {
        if self.inline {
            let length = self.length();
            let room = length
                .try_into()
                .ok()
                .and_then(|size| buffers.reset_for(size, true));
            let mut room = room.ok_or_else(|| {
                refuse!(
                    EINVAL,
                    "inline",
                    "{length} bytes of inline data exceed the QP's max_inline_data",
                    length,
                )
            })?;
            for sge in self.sges {
                // SAFETY: The addresses of an inline send are pointers, valid during the post.
                let data = unsafe {
                    SharedSlice::new(
                        usize::try_from(sge.address).map_err(|_| Refusal::bug())? as *mut u8,
                        sge.length as usize,
                        false,
                    )
                };
                let copied = data.read(room);
                room = room.get_mut(copied..).ok_or_else(Refusal::bug)?;
            }
        } else {
            let room = buffers
                .reset_for(size_of_val(self.sges), false)
                .ok_or_else(|| {
                    refuse!(
                        EINVAL,
                        "sges",
                        "{count} SGEs are more than the queue was created for",
                        count = self.sges.len(),
                    )
                })?;
            self.sges.write_to(room).map_err(|_| Refusal::bug())?;
        }
        if !matches!(&buffers.queue, Some(queue) if Arc::ptr_eq(queue, self.queue)) {
            buffers.queue = Some(self.queue.clone());
        }
        // INVARIANT: The SGEs were just copied from this request, which `self` no longer holds.
        (buffers.number, buffers.wr_id) = (self.queue.post(), self.wr_id);
        (buffers.writable, buffers.accessible) = (self.writable, true);
        self.stored.set(true);
        Ok(())
    }
}
