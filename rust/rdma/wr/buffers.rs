// SPDX-License-Identifier: GPL-2.0

//! Buffers that hold what any request points to.
//!
//! With virtual DMA a consumer's address is a kernel pointer. Only a [`Buffers`] that was filled
//! from its request gives access to that memory, and giving up the [`Cookie`], without which there
//! is no completion, ends that access. That the consumer keeps the memory alive until then is
//! trusted, as it is by every driver. So is that the driver stops using the buffers of a refused
//! post or a destroyed QP, and gives each cookie to its own QP's CQ. All of this works in any
//! context.

use core::slice;

use kernel::prelude::*;
use rdma_sys as sys;
use zerocopy_derive::{
    Immutable,
    KnownLayout, //
};

use crate::shared_slice::SharedSlice;

/// The local key with which a kernel consumer names memory by its address alone.
pub const DMA_KEY: u32 = 1;

/// A scatter/gather element.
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

/// What a kernel consumer knows its request by.
pub struct Cookie(u64);

impl Cookie {
    pub(crate) fn into_raw(self) -> u64 {
        self.0
    }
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
/// While `cookie` is set and `inline` is not, `used` bytes hold the SGEs of that kernel request.
pub struct Buffers {
    room: Room,
    cookie: Option<Cookie>,
    used: u16,
    inline: bool,
}

impl Buffers {
    /// Allocates room for `size` bytes of either. May sleep.
    pub fn new(size: u16) -> Result<Self> {
        let room = if usize::from(size) == size_of::<Sge>() {
            Room::One(Default::default())
        } else {
            Room::More(KVec::from_elem(0, size.into(), GFP_KERNEL_ACCOUNT)?)
        };
        Ok(Self {
            room,
            cookie: None,
            used: 0,
            inline: false,
        })
    }

    /// Forgets the last request, and lends `size` bytes for a process's SGEs or `inline` data.
    #[inline]
    pub fn refill(&mut self, size: usize, inline: bool) -> Option<&mut [u8]> {
        (self.cookie, self.used, self.inline) = (None, 0, inline);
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
        // There are too few of them for the sum to wrap.
        let add = |sum: u64, sge: &Sge| sum.wrapping_add(sge.length.into());
        if self.inline {
            self.used.into()
        } else {
            self.sges().iter().fold(0, add)
        }
    }

    /// Returns the memory of the SGE at `index`, if a kernel consumer gave it with [`DMA_KEY`].
    #[inline]
    pub fn direct(&self, index: usize) -> Option<SharedSlice<'_>> {
        self.cookie.as_ref()?;
        let sge = self.sges().get(index).filter(|sge| sge.key == DMA_KEY)?;
        let start = usize::try_from(sge.address).ok()? as *mut u8;
        // SAFETY: The consumer has mapped the memory for this request, which has not completed.
        Some(unsafe { SharedSlice::new(start, sge.length as usize, true) })
    }

    /// Ends the request, and returns its cookie if it was a kernel consumer's.
    #[inline]
    pub fn finish(&mut self) -> Option<Cookie> {
        self.used = 0;
        self.cookie.take()
    }
}

/// The buffers of a request that is being posted.
pub struct SgList<'a> {
    pub(super) id: u64,
    pub(super) sges: &'a [Sge],
    pub(super) inline: bool,
}

impl SgList<'_> {
    /// Stores the SGEs or, for an inline send, the data. Fails if `buffers` has too little room.
    #[inline]
    pub fn store(self, buffers: &mut Buffers) -> Result {
        if self.inline {
            let size = self
                .sges
                .iter()
                .fold(0usize, |sum, sge| sum.saturating_add(sge.length as usize));
            let mut room = buffers.refill(size, true).ok_or(EINVAL)?;
            for sge in self.sges {
                // SAFETY: The addresses of an inline send are pointers, valid during the post.
                let data = unsafe {
                    SharedSlice::new(
                        usize::try_from(sge.address)? as *mut u8,
                        sge.length as usize,
                        false,
                    )
                };
                let copied = data.read(room);
                room = room.get_mut(copied..).ok_or(EINVAL)?;
            }
        } else {
            let room = buffers
                .refill(size_of_val(self.sges), false)
                .ok_or(EINVAL)?;
            self.sges.write_to(room).map_err(|_| EINVAL)?;
        }
        // INVARIANT: They were just copied from this request.
        buffers.cookie = Some(Cookie(self.id));
        Ok(())
    }
}
