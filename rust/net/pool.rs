// SPDX-License-Identifier: GPL-2.0

//! A per-CPU cache of pages for outgoing datagrams, which are reused once the stack has dropped its
//! references. Any context, unless noted.
//!
//! Fresh pages would have to be zeroed before safe code may see them, which costs a tenth of a bulk
//! transfer's time.

use core::{
    ptr::NonNull,
    slice, //
};

use kernel::{
    bindings,
    cpu::{
        self,
        CpuId, //
    },
    page::PAGE_SIZE,
    prelude::*,
};
use rdma_sys as sys;

use crate::compat::{
    new_spinlock_irq,
    smp_mb,
    SpinLockIrq, //
};

use super::skb::Skb;

/// The size of a chunk: with 4 KiB pages, the order `PAGE_ALLOC_COSTLY_ORDER`.
const CHUNK: usize = 32 * 1024;
/// A chunk with less room is passed over, because each use takes one of an skb's few fragments.
const MIN_ROOM: usize = CHUNK / 4;
/// How many chunks each CPU keeps.
const CHUNKS_PER_CPU: usize = 16;

/// Contiguous pages that are filled with whole datagrams, from front to back.
///
/// # Invariants
///
/// `page` is a reference to `size` initialised bytes at `start`, and `attached <= used <= size`.
/// The skbs that hold the page read only its first `attached` bytes.
pub(super) struct Chunk {
    page: NonNull<sys::page>,
    start: *mut u8,
    size: usize,
    attached: usize,
    used: usize,
}

// SAFETY: Pages belong to no thread.
unsafe impl Send for Chunk {}

impl Chunk {
    fn new(wanted: usize) -> Option<Self> {
        let size = wanted.max(PAGE_SIZE).checked_next_power_of_two()?;
        let order = (size / PAGE_SIZE).trailing_zeros();
        // SAFETY: These flags suit any context, and an order that is too large fails quietly.
        let page = NonNull::new(unsafe {
            bindings::alloc_pages(sys::RDMA_HELPER_GFP_PAGES, order).cast::<sys::page>()
        })?;
        // SAFETY: The page is ours, and not in high memory.
        let start = unsafe { sys::rdma_helper_page_address(page.as_ptr()) }.cast();
        // INVARIANT: The flags ask for zeroed pages.
        Some(Self {
            page,
            start,
            size,
            attached: 0,
            used: 0,
        })
    }

    #[inline]
    pub(super) fn room(&self) -> usize {
        self.size.wrapping_sub(self.used)
    }

    /// Calls `fill` on the next `len` bytes, if there is room. Keeps as many of them as it returns.
    #[inline(always)]
    pub(super) fn append(&mut self, len: usize, fill: impl FnOnce(&mut [u8]) -> usize) {
        // SAFETY: By the invariant, these bytes are initialised and ours alone.
        let room =
            unsafe { slice::from_raw_parts_mut(self.start.wrapping_add(self.used), self.room()) };
        if let Some(bytes) = room.get_mut(..len) {
            // INVARIANT: There was that much room.
            self.used = self.used.wrapping_add(fill(bytes).min(len));
        }
    }

    /// Starts from the front again if nobody else has the pages.
    #[inline]
    fn recycle(&mut self) {
        // SAFETY: The page is alive.
        if self.used != 0 && unsafe { sys::rdma_helper_page_ref_count(self.page.as_ptr()) } == 1 {
            // Orders our writes after the reads of whoever dropped the last other reference.
            smp_mb();
            // INVARIANT: There is no other reference.
            (self.attached, self.used) = (0, 0);
        }
    }

    /// Adds the bytes appended since the last call to `skb`, as a page fragment.
    ///
    /// # Safety
    ///
    /// `skb` must have no clone, and a fragment to spare.
    pub(super) unsafe fn attach(&mut self, skb: &Skb) {
        if let (Ok(offset), Ok(len @ 1..)) = (
            self.attached.try_into(),
            self.used.wrapping_sub(self.attached).try_into(),
        ) {
            // SAFETY: The page is alive.
            unsafe { sys::rdma_helper_get_page(self.page.as_ptr()) };
            // SAFETY: The fragment takes over the new reference, and the caller guarantees the
            // rest.
            unsafe { sys::rdma_helper_skb_add_frag(skb.as_raw(), self.page.as_ptr(), offset, len) };
            // INVARIANT: Those bytes are the skb's from now on.
            self.attached = self.used;
        }
    }
}

impl Drop for Chunk {
    fn drop(&mut self) {
        // SAFETY: `self` owns a reference.
        unsafe { sys::rdma_helper_put_page(self.page.as_ptr()) };
    }
}

#[derive(Default)]
#[repr(align(64))]
struct CpuCache {
    chunks: [Option<Chunk>; CHUNKS_PER_CPU],
    /// The slot whose chunk was last evicted, when all were full.
    victim: usize,
}

/// The chunks that each CPU has used last: at most `CHUNKS_PER_CPU` for each.
pub struct Pool(KVec<Pin<KBox<SpinLockIrq<CpuCache>>>>);

impl Pool {
    /// Creates an empty pool. May sleep.
    pub fn new() -> Result<Self> {
        let mut caches = KVec::with_capacity(cpu::nr_cpu_ids() as usize, GFP_KERNEL)?;
        for _ in 0..cpu::nr_cpu_ids() {
            let cache = KBox::pin_init(new_spinlock_irq!(CpuCache::default()), GFP_KERNEL)?;
            caches.push_within_capacity(cache)?;
        }
        Ok(Self(caches))
    }

    fn cache(&self) -> Option<&SpinLockIrq<CpuCache>> {
        self.0
            .get(CpuId::current().as_u32() as usize)
            .map(|cache| &**cache)
    }

    /// Returns a chunk with room for at least `len` bytes.
    pub(super) fn take(&self, len: usize) -> Option<Chunk> {
        let suits = |chunk: &mut Chunk| {
            chunk.recycle();
            chunk.room() >= len.max(MIN_ROOM)
        };
        let kept = self
            .cache()?
            .lock()
            .chunks
            .iter_mut()
            .find_map(|slot| slot.take_if(suits));
        kept.or_else(|| Chunk::new(len.max(CHUNK)))
            .or_else(|| Chunk::new(len))
    }

    /// Returns `chunk`, whose data has been attached, to this CPU's cache.
    pub(super) fn put(&self, chunk: Chunk) {
        let Some(cache) = self.cache().filter(|_| chunk.size >= CHUNK) else {
            return;
        };
        let cache = &mut *cache.lock();
        let index = cache
            .chunks
            .iter()
            .position(Option::is_none)
            .unwrap_or_else(|| {
                cache.victim = cache.victim.wrapping_add(1) % CHUNKS_PER_CPU;
                cache.victim
            });
        if let Some(slot) = cache.chunks.get_mut(index) {
            *slot = Some(chunk);
        }
    }
}
