// SPDX-License-Identifier: GPL-2.0

//! Building a batch of datagrams to send. Any context; nothing here waits for memory.

use core::slice;

use kernel::{
    alloc::AllocError,

    prelude::*, //
};
use rdma_sys as sys;

use super::{
    flow::{
        Ipv6Header,
        UdpHeader, //
    },
    pool::{
        Chunk,
        Pool, //
    },
    skb::Skb,
    Arrival,
    Datagrams,
    Flow,
    NetDeviceId, //
};

const HEADERS: usize = size_of::<(Ipv6Header, UdpHeader)>();
#[expect(clippy::cast_possible_truncation, reason = "a few hundred bytes")]
const HEADROOM: u16 = (sys::RDMA_HELPER_LINK_HEADROOM + HEADERS) as u16;
/// Keeps a batch, with its IP and link headers, under the 64 KiB that interfaces segment.
const MAX_PAYLOAD: usize = u16::MAX as usize - HEADROOM as usize;
/// A first datagram up to this size goes in the skb's linear data, which saves a page fragment.
const MAX_LINEAR: usize = 256;
/// Spare linear room after it, so that a very short datagram can follow without a page fragment.
/// RoCE's ACK, of 20 bytes, is one.
const LINEAR_EXTRA: usize = 32;

/// A UDP GSO packet that is being built: datagrams laid end to end.
///
/// All but small datagrams lie in page fragments, which the stack can segment without copying. No
/// datagram spans two fragments, so a local receiver can read each in place.
///
/// # Invariants
///
/// `skb` has `HEADROOM` bytes before its data. `tailroom` is at most the free room after its linear
/// data, and is zero once `chunks` is not. `chunks` counts its fragments and `chunk`, and is at
/// most `MAX_SKB_FRAGS`. `bytes` counts the data of both, and is at most `MAX_PAYLOAD`. Once
/// the skb has been taken, `max_next` is zero.
pub struct Batch<'a> {
    pool: &'a Pool,
    skb: Option<Skb>,
    chunk: Option<Chunk>,
    chunks: u32,
    tailroom: usize,
    /// The size of each datagram but the last, which may be shorter.
    gso_size: usize,
    count: u16,
    bytes: usize,
    /// The size of the longest datagram that may follow.
    max_next: usize,
}

impl<'a> Batch<'a> {
    /// Creates an empty batch.
    #[inline]
    pub fn new(pool: &'a Pool) -> Self {
        Self {
            pool,
            skb: None,
            chunk: None,
            chunks: 0,
            tailroom: 0,
            gso_size: 0,
            count: 0,
            bytes: 0,
            max_next: MAX_PAYLOAD,
        }
    }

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
        len.wrapping_sub(1) < self.max_next
    }

    /// Calls `fill` on room for at least one datagram of `len` bytes, and at most `wanted`. Adds as
    /// many datagrams as `fill` returns, and returns that number. It must write all their bytes,
    /// because the pages are recycled and may hold an earlier packet's data.
    ///
    /// Fails if memory is short or the batch does not [accept](Self::accepts) such a datagram.
    #[inline(always)]
    pub fn push(
        &mut self,
        len: usize,
        wanted: u32,
        fill: impl FnOnce(&mut [u8]) -> u16,
    ) -> Result<u16, AllocError> {
        if !self.accepts(len) {
            return Err(AllocError);
        }
        if self.chunk.as_ref().is_none_or(|chunk| chunk.room() < len) && self.tailroom < len {
            self.grow(len).ok_or(AllocError)?;
        }
        let most = if wanted > 1 {
            self.fitting(len, wanted)
        } else {
            1
        };
        let size = |count: u16| len.wrapping_mul(count.into());
        let mut filled = 0;
        let fill = |bytes: &mut [u8]| {
            filled = fill(bytes).min(most);
            size(filled)
        };
        match &mut self.chunk {
            Some(chunk) => chunk.append(size(most), fill),
            None => self.append_linear(len, fill).ok_or(AllocError)?,
        }
        if filled == 0 {
            return Ok(0);
        }
        self.gso_size = self.gso_size.max(len);
        self.count = self.count.wrapping_add(filled);
        self.bytes = self.bytes.wrapping_add(size(filled));
        let ended = len < self.gso_size
            || u32::from(self.count) == sys::UDP_MAX_SEGMENTS
            || self.chunks == sys::MAX_SKB_FRAGS;
        self.max_next = if ended {
            0
        } else {
            len.min(MAX_PAYLOAD.wrapping_sub(self.bytes))
        };
        Ok(filled)
    }

    /// Returns how many of `wanted` datagrams can be added at once, given that one can.
    #[inline]
    fn fitting(&self, len: usize, wanted: u32) -> u16 {
        let Some(chunk) = self.chunk.as_ref().filter(|_| len >= self.gso_size) else {
            return 1;
        };
        let room = chunk.room().min(MAX_PAYLOAD.wrapping_sub(self.bytes));
        let segments = sys::UDP_MAX_SEGMENTS.wrapping_sub(self.count.into());
        let count = room.checked_div(len).unwrap_or(1);
        count
            .min(wanted.min(segments) as usize)
            .try_into()
            .unwrap_or(1)
    }

    /// Calls `fill` on `len` bytes of linear data, and keeps them unless it returns zero.
    #[inline(always)]
    fn append_linear(&mut self, len: usize, fill: impl FnOnce(&mut [u8]) -> usize) -> Option<()> {
        let (skb, left, size) = (
            self.skb.as_ref()?,
            self.tailroom.checked_sub(len)?,
            len.try_into().ok()?,
        );
        let start = skb.fields().data.wrapping_add(self.bytes);
        // SAFETY: All the data so far is linear, and there is that much room after it.
        unsafe { start.write_bytes(0, len) };
        // SAFETY: The bytes are initialised, and nobody else has the skb.
        if fill(unsafe { slice::from_raw_parts_mut(start, len) }) != 0 {
            // SAFETY: There is that much room, and no fragment.
            unsafe { sys::skb_put(skb.as_raw(), size) };
            self.tailroom = left;
        }
        Some(())
    }

    /// Makes room for `len` bytes.
    fn grow(&mut self, len: usize) -> Option<()> {
        if self.skb.is_none() {
            let tailroom = if len <= MAX_LINEAR {
                len.wrapping_add(LINEAR_EXTRA)
            } else {
                0
            };
            self.skb = Some(Skb::new(HEADROOM, tailroom.try_into().ok()?)?);
            // INVARIANT: Just allocated with that much room.
            self.tailroom = tailroom;
            if tailroom != 0 {
                return Some(());
            }
        }
        let chunk = (self.chunks < sys::MAX_SKB_FRAGS).then(|| self.pool.take(len))??;
        self.attach_chunk();
        // INVARIANT: There was a fragment to spare.
        (self.chunks, self.tailroom) = (self.chunks.wrapping_add(1), 0);
        self.chunk = Some(chunk);
        Some(())
    }

    #[inline]
    fn attach_chunk(&mut self) {
        if let (Some(skb), Some(mut chunk)) = (&self.skb, self.chunk.take()) {
            // SAFETY: Nobody else has the skb, and a fragment is free for each chunk.
            unsafe { chunk.attach(skb) };
            self.pool.put(chunk);
        }
    }

    /// Returns the size of each datagram but the last, which may be shorter.
    #[inline]
    pub(super) fn gso_size(&self) -> usize {
        self.gso_size
    }

    /// Takes the datagrams as one IP packet of `flow`, marked for segmentation if it needs that.
    ///
    /// A single datagram gets a UDP checksum only if `checksum` is set. Segmentation always
    /// computes one.
    pub(super) fn finish(&mut self, flow: &Flow, checksum: bool) -> Option<Skb> {
        // INVARIANT: Nothing can be added any more.
        self.max_next = 0;
        self.attach_chunk();
        let skb = self.skb.take().filter(|_| self.count != 0)?;
        let payload_len = u16::try_from(self.bytes).ok()?;
        let length = payload_len.checked_add(8)?;
        let mut udp = flow.udp_header(payload_len);
        let checksum = checksum || self.count > 1;
        if checksum {
            udp.checksum.set(flow.pseudo_sum(length));
        }
        // SAFETY: The headroom has space for a UDP header.
        unsafe { prepend(&skb, udp.as_bytes()) };
        // SAFETY: The skb is valid.
        unsafe { sys::rdma_helper_skb_reset_transport_header(skb.as_raw()) };
        if checksum {
            // SAFETY: The skb is valid, and the call checks the offsets.
            unsafe { sys::skb_partial_csum_set(skb.as_raw(), 0, 6) }.then_some(())?;
        }
        if self.count > 1 {
            // SAFETY: The skb has no clone, so nobody else uses its `skb_shared_info`.
            let info = unsafe { &mut *skb.shared_info() };
            info.gso_size = self.gso_size.try_into().ok()?;
            info.gso_segs = self.count;
            info.gso_type = sys::SKB_GSO_UDP_L4 as u32;
        }
        match flow.ipv4_header(length) {
            // SAFETY: The headroom has space for either IP header too.
            Some(header) => unsafe { prepend(&skb, header.as_bytes()) },
            // SAFETY: As above.
            None => unsafe { prepend(&skb, flow.ipv6_header(length).as_bytes()) },
        }
        // SAFETY: The skb is valid.
        unsafe { sys::rdma_helper_skb_reset_network_header(skb.as_raw()) };
        Some(skb)
    }

    /// Takes the datagrams as received ones of `flow`, as if they had arrived on `interface`. This
    /// bypasses the network stack, and the batch accepts no more.
    pub fn take_local_datagrams(
        &mut self,
        flow: &Flow,
        interface: NetDeviceId,
    ) -> Option<Datagrams> {
        let (gso_size, payload_offset) = (
            self.gso_size.try_into().ok()?,
            flow.header_size().try_into().ok()?,
        );
        // SAFETY: `finish` put that many bytes of headers at the start of the linear data.
        unsafe {
            Datagrams::new(
                self.finish(flow, false)?,
                0,
                payload_offset,
                gso_size,
                Arrival::Local(interface),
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
