// SPDX-License-Identifier: GPL-2.0

//! The memory of rings, with a check on every copy to or from it.

use std::{
    cell::{
        Cell,
        RefCell, //
    },
    ops::Range,
};

use crate::{
    cpu::Node,
    prelude::Result,
    shared_slice::SharedSlice, //
};

const PAGE: usize = 4096;

thread_local! {
    static LIVE: RefCell<Vec<Range<usize>>> = const { RefCell::new(Vec::new()) };
    /// While this is set, each byte of a ring changes as soon as the driver has read it, as if
    /// userspace raced with it.
    pub static RACING: Cell<bool> = const { Cell::new(false) };
}

pub struct SharedMemory(Box<[Cell<u64>]>);

impl SharedMemory {
    pub fn new(size: usize, _: Option<Node>) -> Result<Self> {
        let memory = Self(vec![Cell::new(0); size.next_multiple_of(PAGE) / 8].into());
        LIVE.with_borrow_mut(|live| live.push(memory.addresses()));
        Ok(memory)
    }

    fn addresses(&self) -> Range<usize> {
        let range = self.0.as_ptr_range();
        range.start as usize..range.end as usize
    }

    pub fn node(&self) -> Option<Node> {
        None
    }

    pub fn slice(&self) -> SharedSlice<'_> {
        // SAFETY: `self` owns that many bytes, in cells.
        unsafe { SharedSlice::new(self.0.as_ptr() as *mut u8, self.addresses().len(), true) }
    }
}

impl Drop for SharedMemory {
    fn drop(&mut self) {
        LIVE.with_borrow_mut(|live| live.retain(|range| *range != self.addresses()));
    }
}

/// # Safety
///
/// The side that is not shared memory must be valid for `len` bytes.
pub unsafe fn memcpy(to: *mut u8, from: *const u8, len: usize) {
    let is_shared = |start: usize| {
        let holds = |range: &Range<usize>| range.contains(&start) && start + len <= range.end;
        LIVE.with_borrow(|live| live.iter().any(holds))
    };
    let reads = is_shared(from as usize);
    assert!(reads || is_shared(to as usize), "a copy leaves its ring");
    // SAFETY: One side has just been checked, and the caller guarantees the other.
    unsafe { to.copy_from_nonoverlapping(from, len) };
    if reads && RACING.get() {
        // SAFETY: These bytes are in cells.
        (0..len).for_each(|offset| unsafe { *from.cast_mut().add(offset) ^= 0xff });
    }
}
