// SPDX-License-Identifier: GPL-2.0

//! The memory of one ring, with a shadow through which loom sees each access.

use std::cell::RefCell;

use loom::cell::UnsafeCell;

use crate::{
    atomic::{
        Atomic,
        Relaxed, //
    },
    cpu::Node,
    prelude::Result,
    shared_slice::SharedSlice,
};

/// Each index and each slot has a cache line to itself.
const LINE: usize = 64;

struct Shadow {
    bytes: Vec<u64>,
    lines: Vec<(UnsafeCell<()>, Atomic<u32>)>,
}

thread_local! {
    /// All the threads of a model run on one of the host.
    static RING: RefCell<Option<Shadow>> = const { RefCell::new(None) };
}

pub struct SharedMemory {
    start: usize,
    size: usize,
}

impl SharedMemory {
    pub fn new(size: usize, _: Option<Node>) -> Result<Self> {
        let line = |_| {
            let word = Atomic::new(0);
            word.load(Relaxed);
            (UnsafeCell::new(()), word)
        };
        let mut shadow = Shadow {
            bytes: vec![0; size.div_ceil(8)],
            lines: (0..size.div_ceil(LINE)).map(line).collect(),
        };
        let start = shadow.bytes.as_mut_ptr() as usize;
        assert!(RING.replace(Some(shadow)).is_none());
        Ok(Self { start, size })
    }

    pub fn node(&self) -> Option<Node> {
        None
    }

    pub fn slice(&self) -> SharedSlice<'_> {
        // SAFETY: The shadow keeps the bytes until `self` is dropped.
        unsafe { SharedSlice::new(self.start as *mut u8, self.size, true) }
    }
}

impl Drop for SharedMemory {
    fn drop(&mut self) {
        RING.take();
    }
}

/// Calls `work` on the line that `address` is in, if that is in the ring.
fn line<T>(address: usize, work: impl FnOnce(&(UnsafeCell<()>, Atomic<u32>)) -> T) -> Option<T> {
    RING.with_borrow(|shadow| {
        let shadow = shadow.as_ref()?;
        let offset = address.checked_sub(shadow.bytes.as_ptr() as usize)?;
        shadow.lines.get(offset / LINE).map(work)
    })
}

pub fn word(address: usize) -> *const Atomic<u32> {
    line(address, |(_, word)| &raw const *word).expect("it is in the ring")
}

/// # Safety
///
/// Both sides must be valid for `len` bytes.
pub unsafe fn memcpy(to: *mut u8, from: *const u8, len: usize) {
    assert!(len <= LINE);
    let read = line(from as usize, |(cell, _)| cell.with(|_| ()));
    let written = line(to as usize, |(cell, _)| cell.with_mut(|_| ()));
    assert!(read.xor(written).is_some());
    // SAFETY: Guaranteed by the caller.
    unsafe { to.copy_from_nonoverlapping(from, len) };
}
