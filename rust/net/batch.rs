// SPDX-License-Identifier: GPL-2.0

//! Building a batch of datagrams to send. Any context; nothing here waits for memory.

use core::{
    ptr::NonNull,
    slice, //
};

use kernel::{
    alloc::AllocError,
    page::PAGE_SIZE,
    prelude::*, //
};
use rdma_sys as sys;

use super::{
    flow::{
        Ipv6Header,
        UdpHeader, //
    },
    skb::Skb,
    Arrival,
    Datagrams,
    Flow,
    Interface, //
};

const HEADERS: usize = size_of::<(Ipv6Header, UdpHeader)>();
#[expect(clippy::cast_possible_truncation, reason = "a few hundred bytes")]
const HEADROOM: u16 = (sys::RDMA_HELPER_LINK_HEADROOM + HEADERS) as u16;
/// Keeps a batch, with its IP and link headers, under the 64 KiB that interfaces segment.
const MAX_PAYLOAD: usize = u16::MAX as usize - HEADROOM as usize;
/// The most that the page allocator hands out cheaply.
const MAX_CHUNK: usize = 32 * 1024;

/// Zeroed, contiguous pages that are being filled with whole datagrams.
///
/// # Invariants
///
/// `page` owns `size` initialised bytes at `start` that nobody else uses, and `used <= size`.
struct Chunk {
    page: NonNull<sys::page>,
    start: *mut u8,
    size: usize,
    used: usize,
}

impl Chunk {
    fn new(wanted: usize) -> Option<Self> {
        let size = wanted.max(PAGE_SIZE).checked_next_power_of_two()?;
        let order = (size / PAGE_SIZE).trailing_zeros();
        // SAFETY: These flags suit any context, and an order that is too large fails quietly.
        let page = NonNull::new(unsafe {
            sys::rdma_helper_alloc_pages(sys::RDMA_HELPER_GFP_PAGES, order)
        })?;
        // SAFETY: The page is ours, and not in high memory.
        let start = unsafe { sys::rdma_helper_page_address(page.as_ptr()) }.cast();
        // INVARIANT: The flags ask for zeroed pages.
        Some(Self {
            page,
            start,
            size,
            used: 0,
        })
    }

    #[inline]
    fn room(&mut self) -> &mut [u8] {
        let start = self.start.wrapping_add(self.used);
        // SAFETY: By the invariant, these bytes are initialised and ours alone.
        unsafe { slice::from_raw_parts_mut(start, self.size.wrapping_sub(self.used)) }
    }
}

impl Drop for Chunk {
    fn drop(&mut self) {
        // SAFETY: `self` owns a reference.
        unsafe { sys::rdma_helper_put_page(self.page.as_ptr()) };
    }
}

/// Datagrams laid end to end.
///
/// A lone datagram lies in the buffer's linear data. Others lie in page fragments, which the stack
/// can split without copying, and none straddles two, so a local receiver reads them in place.
///
/// # Invariants
///
/// `skb` has `HEADROOM` bytes before its data. `chunks` counts its fragments and `chunk`, and is at
/// most `MAX_SKB_FRAGS`. `bytes` counts the data of both, and is at most `MAX_PAYLOAD`.
#[derive(Default)]
pub struct Batch {
    skb: Option<Skb>,
    chunk: Option<Chunk>,
    chunks: u32,
    /// The size of the first datagram.
    size: usize,
    count: u16,
    bytes: usize,
    /// Whether a shorter datagram, or a limit, has ended the batch.
    ended: bool,
}

impl Batch {
    /// Returns the number of datagrams.
    #[inline]
    pub fn count(&self) -> u16 {
        self.count
    }

    /// Returns the size of all payloads.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Returns whether a datagram of `len` bytes can follow those that are there.
    #[inline]
    pub fn accepts(&self, len: usize) -> bool {
        (self.count == 0 || len <= self.size)
            && !self.ended
            && len != 0
            && self.bytes.saturating_add(len) <= MAX_PAYLOAD
    }

    /// Lends `len` bytes to `fill`, and adds them as a datagram if it succeeds. `ahead` is a guess
    /// at how many bytes will follow.
    ///
    /// Fails if memory is short or the batch does not [accept](Self::accepts) the datagram.
    #[inline]
    pub fn push<E>(
        &mut self,
        len: usize,
        ahead: usize,
        fill: impl FnOnce(&mut [u8]) -> Result<(), E>,
    ) -> Result<Result<(), E>, AllocError> {
        if !self.accepts(len) {
            return Err(AllocError);
        }
        let linear = self.skb.is_none() && ahead == 0;
        if let Err(error) = fill(self.lend(len, ahead, linear).ok_or(AllocError)?) {
            if self.count == 0 {
                *self = Self::default();
            }
            return Ok(Err(error));
        }
        if let Some(chunk) = &mut self.chunk {
            // INVARIANT: `lend` found that much room.
            chunk.used = chunk.used.wrapping_add(len);
        }
        self.size = self.size.max(len);
        self.count = self.count.wrapping_add(1);
        self.bytes = self.bytes.wrapping_add(len);
        self.ended = len < self.size
            || u32::from(self.count) == sys::UDP_MAX_SEGMENTS
            || self.chunks == sys::MAX_SKB_FRAGS;
        Ok(Ok(()))
    }

    #[inline]
    fn lend(&mut self, len: usize, ahead: usize, linear: bool) -> Option<&mut [u8]> {
        if linear {
            let room = u16::try_from(len).ok()?;
            let skb = self.skb.insert(Skb::new(HEADROOM, room)?);
            // SAFETY: The buffer is new and has that much room.
            let start = unsafe { sys::skb_put(skb.as_raw(), room.into()) }.cast::<u8>();
            // SAFETY: As above.
            unsafe { start.write_bytes(0, len) };
            // SAFETY: The bytes are initialised, and borrowed with `self`.
            return Some(unsafe { slice::from_raw_parts_mut(start, len) });
        }
        if self
            .chunk
            .as_mut()
            .is_none_or(|chunk| chunk.room().len() < len)
        {
            self.grow(len, ahead)?;
        }
        self.chunk.as_mut()?.room().get_mut(..len)
    }

    /// Starts a chunk with room for at least `len` bytes.
    fn grow(&mut self, len: usize, ahead: usize) -> Option<()> {
        if self.chunks >= sys::MAX_SKB_FRAGS {
            return None;
        }
        if self.skb.is_none() {
            self.skb = Some(Skb::new(HEADROOM, 0)?);
        }
        // An eighth more allows for the headers of what is ahead. Growing with the batch keeps a
        // run of small datagrams from using up the fragments.
        let expected = len
            .saturating_add(ahead)
            .saturating_add(ahead / 8)
            .max(self.bytes);
        let wanted = expected
            .min(MAX_PAYLOAD.saturating_sub(self.bytes))
            .min(MAX_CHUNK);
        let chunk = Chunk::new(wanted.max(len)).or_else(|| Chunk::new(len))?;
        self.attach_chunk();
        // INVARIANT: There was a fragment to spare.
        self.chunks = self.chunks.wrapping_add(1);
        self.chunk = Some(chunk);
        Some(())
    }

    fn attach_chunk(&mut self) {
        let (Some(skb), Some(chunk)) = (&self.skb, self.chunk.take()) else {
            return;
        };
        if let (Ok(used @ 1..), Ok(size)) = (chunk.used.try_into(), chunk.size.try_into()) {
            let page = core::mem::ManuallyDrop::new(chunk).page.as_ptr();
            // SAFETY: A fragment is free for each chunk, and takes over the page's reference.
            unsafe { sys::rdma_helper_skb_add_frag(skb.as_raw(), page, used, size) };
        }
    }

    /// Returns the size of the longest datagram.
    #[inline]
    pub(super) fn size(&self) -> usize {
        self.size
    }

    /// Returns the batch as one IP packet of `flow`, marked for segmentation if it needs that.
    ///
    /// A lone datagram gets no UDP checksum. Segmentation always computes one.
    pub(super) fn finish(mut self, flow: &Flow) -> Option<Skb> {
        self.attach_chunk();
        let skb = self.skb.take().filter(|_| self.count != 0)?;
        let payload = u16::try_from(self.bytes).ok()?;
        let length = payload.checked_add(8)?;
        let mut udp = flow.udp_header(payload);
        if self.count > 1 {
            udp.checksum.set(flow.pseudo_sum(length));
        }
        // SAFETY: The headroom has space for a UDP header.
        unsafe { prepend(&skb, udp.as_bytes()) };
        // SAFETY: The buffer is valid.
        unsafe { sys::rdma_helper_skb_reset_transport_header(skb.as_raw()) };
        if self.count > 1 {
            // SAFETY: The buffer is valid, and the call checks the offsets.
            unsafe { sys::skb_partial_csum_set(skb.as_raw(), 0, 6) }.then_some(())?;
            // SAFETY: The buffer has no clone, so its shared part is ours alone.
            let info = unsafe { &mut *skb.shared_info() };
            info.gso_size = self.size.try_into().ok()?;
            info.gso_segs = self.count;
            info.gso_type = sys::SKB_GSO_UDP_L4 as u32;
        }
        match flow.ipv4_header(length) {
            // SAFETY: The headroom has space for either IP header too.
            Some(header) => unsafe { prepend(&skb, header.as_bytes()) },
            // SAFETY: As above.
            None => unsafe { prepend(&skb, flow.ipv6_header(length).as_bytes()) },
        }
        // SAFETY: The buffer is valid.
        unsafe { sys::rdma_helper_skb_reset_network_header(skb.as_raw()) };
        Some(skb)
    }

    /// Turns the batch into datagrams of `flow` that have just arrived on `interface`.
    pub fn loop_back(self, flow: &Flow, interface: Interface) -> Option<Datagrams> {
        let (size, payload) = (
            self.size.try_into().ok()?,
            flow.header_size().try_into().ok()?,
        );
        // SAFETY: `finish` put that many bytes of headers at the start of the linear data.
        unsafe {
            Datagrams::new(
                self.finish(flow)?,
                0,
                payload,
                size,
                Arrival::Direct(interface),
            )
        }
        .ok()
    }
}

/// # Safety
///
/// `skb` must have no clone, and `header.len()` bytes of headroom.
#[inline]
unsafe fn prepend(skb: &Skb, header: &[u8]) {
    #[expect(clippy::cast_possible_truncation, reason = "it fits the headroom")]
    // SAFETY: Guaranteed by the caller.
    let start = unsafe { sys::skb_push(skb.as_raw(), header.len() as u32) };
    // SAFETY: `skb_push` made that much room.
    unsafe { core::ptr::copy_nonoverlapping(header.as_ptr(), start.cast(), header.len()) };
}
