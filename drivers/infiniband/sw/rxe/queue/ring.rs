// SPDX-License-Identifier: GPL-2.0

//! A ring of entries that is mapped into userspace, which may overwrite any of it at any time.
//!
//! So the ring's size and the driver's index are kept here, and only copied to the shared header.
//! Userspace's index is masked each time that it is loaded. Creating and dropping a ring may sleep;
//! the rest suits any context.

use kernel::{
    prelude::*,
    sync::{
        atomic::{
            Acquire,
            Atomic,
            Release, //
        },
        Arc, //
    },
};
use rdma_kernel::{
    cpu::Node,
    rdma::udata::{
        MmapEntry,
        Udata, //
    },
    refusal::Refusal,
    refuse, require,
    shared::SharedMemory,
    shared_slice::SharedSlice,
};

use crate::abi::{
    ring::{
        CONSUMER,
        PRODUCER,
        SLOTS, //
    },
    MmapInfo, //
};

const CACHE_LINE: usize = 64;

/// Checks that a queue which holds `count` entries can be resized to `capacity`.
pub(super) fn check_resize(count: u32, capacity: u32) -> Result<(), Refusal> {
    require!(
        count <= capacity,
        EINVAL,
        "resize",
        "the queue holds {count} entries, which do not fit in {capacity}",
        count,
        capacity,
    );
    Ok(())
}

/// Which end of a ring the driver is: the producer of a CQ, or the consumer of a work queue.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum End {
    Producer,
    Consumer,
}

pub(crate) struct Ring {
    memory: Arc<SharedMemory>,
    mmap_entry: MmapEntry,
    end: End,
    /// The number of slots less one, and the base-2 logarithm of a slot's size.
    mask: u32,
    shift: u32,
    /// The driver's index: the next slot that it writes or reads.
    own: u32,
}

impl Ring {
    /// Creates a ring for at least `entries` entries of `size` bytes, on `node` if it can.
    pub(crate) fn new(
        end: End,
        entries: u32,
        size: usize,
        node: Option<Node>,
        udata: &Udata,
    ) -> Result<Self, Refusal> {
        // One slot stays unused, to tell a full ring from an empty one. No two share a cache line.
        let too_large = || {
            refuse!(
                EINVAL,
                "size_limit",
                "a ring of {entries} such entries takes 4 GiB or more",
                entries
            )
        };
        let slots = entries
            .checked_add(1)
            .and_then(u32::checked_next_power_of_two);
        let size = size.max(CACHE_LINE).checked_next_power_of_two();
        let (slots, size) = slots.zip(size).ok_or_else(too_large)?;
        let bytes = size.saturating_mul(slots as usize).saturating_add(SLOTS);
        u32::try_from(bytes).map_err(|_| too_large())?;
        let memory = Arc::new(SharedMemory::new(bytes, node)?, GFP_KERNEL_ACCOUNT)?;
        let (shift, mask) = (size.trailing_zeros(), slots.wrapping_sub(1));
        memory.slice().write([shift, mask].as_bytes());
        Ok(Self {
            mmap_entry: udata.insert_mmap_entry(memory.clone())?,
            memory,
            end,
            mask,
            shift,
            own: 0,
        })
    }

    pub(crate) fn mmap_info(&self) -> MmapInfo {
        let size = self.memory.slice().size().try_into().unwrap_or(0);
        MmapInfo {
            offset: self.mmap_entry.offset(),
            size,
            reserved: 0,
        }
    }

    pub(crate) fn memory(&self) -> &SharedMemory {
        &self.memory
    }

    /// Returns the NUMA node that has all of it, if one does.
    pub(crate) fn node(&self) -> Option<Node> {
        self.memory.node()
    }

    pub(crate) fn capacity(&self) -> u32 {
        self.mask
    }

    #[inline(always)]
    fn index(&self, offset: usize) -> Option<&Atomic<u32>> {
        self.memory.slice().skip(offset)?.atomic_u32()
    }

    /// Returns the index of userspace's end.
    #[inline]
    pub(crate) fn theirs(&self) -> u32 {
        let index = match self.end {
            End::Producer => self.index(CONSUMER),
            End::Consumer => self.index(PRODUCER),
        };
        index.map_or(0, |index| index.load(Acquire)) & self.mask
    }

    #[inline]
    fn publish(&self, offset: usize, value: u32) {
        if let Some(index) = self.index(offset) {
            index.store(value & self.mask, Release);
        }
    }

    /// Returns how many entries have been produced and not consumed.
    #[inline]
    pub(crate) fn pending(&self) -> u32 {
        let distance = match self.end {
            End::Producer => self.own.wrapping_sub(self.theirs()),
            End::Consumer => self.theirs().wrapping_sub(self.own),
        };
        distance & self.mask
    }

    /// Returns the memory from the start of the slot that is `ahead` of the driver's index.
    #[inline]
    pub(crate) fn slot(&self, ahead: u32) -> Option<SharedSlice<'_>> {
        slot(
            &self.memory,
            self.own.wrapping_add(ahead) & self.mask,
            self.shift,
        )
    }

    /// Moves the driver's index on, which hands `count` slots to userspace.
    #[inline]
    pub(crate) fn advance(&mut self, count: u32) {
        self.own = self.own.wrapping_add(count) & self.mask;
        self.publish(
            if self.end == End::Producer {
                PRODUCER
            } else {
                CONSUMER
            },
            self.own,
        );
    }

    /// Notes which entries are pending, so that they can be copied without the owner's lock.
    pub(crate) fn snapshot(&self) -> Snapshot {
        let count = self.pending();
        Snapshot {
            memory: self.memory.clone(),
            mask: self.mask,
            shift: self.shift,
            first: match self.end {
                End::Producer => self.own.wrapping_sub(count),
                End::Consumer => self.own,
            },
            count,
        }
    }

    /// Swaps this ring for `new`, whose first slots become the entries of `snapshot`, less those
    /// that we have consumed since. Returns the memory of `new`.
    ///
    /// The provider does not touch a ring while it is being resized, but the driver goes on. As the
    /// producer it swaps first and copies the old entries afterwards. As the consumer it copies
    /// first and swaps afterwards. Either way no lock is held during the copy.
    pub(crate) fn swap(
        &mut self,
        new: &mut Self,
        snapshot: &Snapshot,
    ) -> Result<Arc<SharedMemory>, Refusal> {
        check_resize(snapshot.count, new.mask)?;
        new.publish(PRODUCER, snapshot.count);
        new.advance(match self.end {
            End::Producer => snapshot.count,
            End::Consumer => {
                (self.own.wrapping_sub(snapshot.first) & self.mask).min(snapshot.count)
            }
        });
        core::mem::swap(self, new);
        Ok(self.memory.clone())
    }
}

/// The entries that a ring had at one time. Dropping it may sleep.
pub(crate) struct Snapshot {
    memory: Arc<SharedMemory>,
    mask: u32,
    shift: u32,
    first: u32,
    pub(crate) count: u32,
}

impl Snapshot {
    /// Copies them to the first slots of a ring with slots of the same size. The time grows with
    /// their number, so interrupts must be on.
    pub(crate) fn copy_to(&self, memory: &SharedMemory) {
        let mut line = [0; CACHE_LINE];
        for entry in 0..self.count {
            let index = self.first.wrapping_add(entry) & self.mask;
            let (from, to) = (
                slot(&self.memory, index, self.shift),
                slot(memory, entry, self.shift),
            );
            for part in 0..1usize.wrapping_shl(self.shift) / CACHE_LINE {
                let offset = part.wrapping_mul(CACHE_LINE);
                from.and_then(|from| from.skip(offset))
                    .map(|from| from.read(&mut line));
                to.and_then(|to| to.skip(offset)?.write(&line));
            }
        }
    }
}

#[inline(always)]
fn slot(memory: &SharedMemory, index: u32, shift: u32) -> Option<SharedSlice<'_>> {
    memory
        .slice()
        .skip((index as usize).wrapping_shl(shift).wrapping_add(SLOTS))
}
