// SPDX-License-Identifier: GPL-2.0

//! Pages for outgoing datagrams, used again once the stack has let go of them. Any context.
//!
//! Fresh pages would have to be cleared, which costs a tenth of a bulk transfer.

use core::{
    ptr::NonNull,
    slice, //
};

use kernel::{
    cpu::{
        self,
        CpuId, //
    },
    new_spinlock_irq,
    page::PAGE_SIZE,
    prelude::*,
    sync::{
        atomic::Full,
        barrier::smp_mb,
        SpinLockIrq, //
    },
};
use rdma_sys as sys;

use super::skb::Skb;

/// The most that the page allocator hands out cheaply.
const CHUNK: usize = 32 * 1024;
/// A chunk with less room is not worth a fragment.
const WORTHWHILE: usize = CHUNK / 4;
/// How many chunks each CPU keeps.
const SHELF: usize = 16;

/// Contiguous pages that are filled with whole datagrams, from front to back.
///
/// # Invariants
///
/// `page` is a reference to `size` initialised bytes at `start`, and `given <= used <= size`.
/// Other references are only used for the first `given` bytes.
pub(super) struct Chunk {
    page: NonNull<sys::page>,
    start: *mut u8,
    size: usize,
    given: usize,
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
            sys::rdma_helper_alloc_pages(sys::RDMA_HELPER_GFP_PAGES, order)
        })?;
        // SAFETY: The page is ours, and not in high memory.
        let start = unsafe { sys::rdma_helper_page_address(page.as_ptr()) }.cast();
        // INVARIANT: The flags ask for zeroed pages.
        Some(Self {
            page,
            start,
            size,
            given: 0,
            used: 0,
        })
    }

    #[inline]
    pub(super) fn room(&self) -> usize {
        self.size.wrapping_sub(self.used)
    }

    /// Lends the next `len` bytes, if it has them, to `fill`, and keeps them if that succeeds.
    #[inline(always)]
    pub(super) fn append<E>(
        &mut self,
        len: usize,
        fill: impl FnOnce(&mut [u8]) -> Result<(), E>,
    ) -> Option<Result<(), E>> {
        // SAFETY: By the invariant, these bytes are initialised and ours alone.
        let room =
            unsafe { slice::from_raw_parts_mut(self.start.wrapping_add(self.used), self.room()) };
        // INVARIANT: There was that much room.
        Some(fill(room.get_mut(..len)?).map(|()| self.used = self.used.wrapping_add(len)))
    }

    /// Starts from the front again if nobody else has the pages.
    #[inline]
    fn recycle(&mut self) {
        // SAFETY: The page is alive.
        if self.used != 0 && unsafe { sys::rdma_helper_page_ref_count(self.page.as_ptr()) } == 1 {
            // Orders our writes after the reads of whoever dropped the last other reference.
            smp_mb(Full);
            // INVARIANT: There is no other reference.
            (self.given, self.used) = (0, 0);
        }
    }

    /// Adds what has been appended to `skb`.
    ///
    /// # Safety
    ///
    /// `skb` must have no clone, and a fragment to spare.
    pub(super) unsafe fn attach(&mut self, skb: &Skb) {
        if let (Ok(offset), Ok(len @ 1..)) = (
            self.given.try_into(),
            self.used.wrapping_sub(self.given).try_into(),
        ) {
            // SAFETY: The page is alive.
            unsafe { sys::rdma_helper_get_page(self.page.as_ptr()) };
            // SAFETY: The fragment takes over the new reference, and the caller guarantees the rest.
            unsafe { sys::rdma_helper_skb_add_frag(skb.as_raw(), self.page.as_ptr(), offset, len) };
            // INVARIANT: Those bytes are the buffer's from now on.
            self.given = self.used;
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
struct Shelf {
    chunks: [Option<Chunk>; SHELF],
    /// The next place to clear when none is free.
    victim: usize,
}

/// The chunks that each CPU has used last: at most 512 KiB for each.
pub struct Pool(KVec<Pin<KBox<SpinLockIrq<Shelf>>>>);

impl Pool {
    /// Creates an empty pool. May sleep.
    pub fn new() -> Result<Self> {
        let mut shelves = KVec::with_capacity(cpu::nr_cpu_ids() as usize, GFP_KERNEL)?;
        for _ in 0..cpu::nr_cpu_ids() {
            let shelf = KBox::pin_init(new_spinlock_irq!(Shelf::default()), GFP_KERNEL)?;
            shelves.push_within_capacity(shelf)?;
        }
        Ok(Self(shelves))
    }

    fn shelf(&self) -> Option<&SpinLockIrq<Shelf>> {
        self.0
            .get(CpuId::current().as_u32() as usize)
            .map(|shelf| &**shelf)
    }

    /// Returns a chunk with room for at least `len` bytes.
    pub(super) fn take(&self, len: usize) -> Option<Chunk> {
        let suits = |chunk: &mut Chunk| {
            chunk.recycle();
            chunk.room() >= len.max(WORTHWHILE)
        };
        let kept = self
            .shelf()?
            .lock()
            .chunks
            .iter_mut()
            .find_map(|place| place.take_if(suits));
        kept.or_else(|| Chunk::new(len.max(CHUNK)))
            .or_else(|| Chunk::new(len))
    }

    /// Keeps `chunk`, whose data has been attached, for later.
    pub(super) fn give(&self, chunk: Chunk) {
        let Some(shelf) = self.shelf().filter(|_| chunk.size >= CHUNK) else {
            return;
        };
        let shelf = &mut *shelf.lock();
        let index = shelf
            .chunks
            .iter()
            .position(Option::is_none)
            .unwrap_or_else(|| {
                shelf.victim = shelf.victim.wrapping_add(1) % SHELF;
                shelf.victim
            });
        if let Some(place) = shelf.chunks.get_mut(index) {
            *place = Some(chunk);
        }
    }
}
