// SPDX-License-Identifier: GPL-2.0

//! A ring as its process sees it, with the offsets of `rdma/rdma_user_rxe.h`.

use arbitrary::Arbitrary;
use kernel::sync::Arc;
use rdma_kernel::{
    rdma::{
        udata::Udata,
        wr::Buffers, //
    },
    shared::{
        SharedMemory,
        RACING, //
    },
};
use zerocopy::IntoBytes;

pub(super) const PRODUCER: usize = 128;
pub(super) const CONSUMER: usize = 256;
const SLOTS: usize = 384;

/// What a process can do to any ring.
#[derive(Arbitrary, Debug)]
pub(super) enum Abuse {
    /// Overwrites the slot size, the mask or an index.
    Header(u8, u32),
    /// Overwrites a word of a slot.
    Slot(u8, u8, u32),
}

/// A number that is more often small than chance would have it.
#[derive(Arbitrary, Clone, Copy, Debug)]
pub(super) enum Number {
    Small(u8),
    Any(u32),
}

impl Number {
    pub(super) fn bytes(self) -> [u8; 4] {
        match self {
            Self::Small(small) => u32::from(small).to_ne_bytes(),
            Self::Any(any) => any.to_ne_bytes(),
        }
    }
}

pub(super) fn word(bytes: &[u8], offset: usize) -> u32 {
    u32::from_ne_bytes(*bytes[offset..].first_chunk().expect("it is in the slot"))
}

pub(super) fn long(bytes: &[u8], offset: usize) -> u64 {
    u64::from_ne_bytes(*bytes[offset..].first_chunk().expect("it is in the slot"))
}

/// Returns the size of what some SGEs name.
pub(super) fn total(sges: &[u8]) -> u64 {
    sges.chunks(16).map(|sge| u64::from(word(sge, 8))).sum()
}

/// Returns the driver's copy of SGEs or inline data, in which no address may count as the kernel's.
pub(super) fn contents(buffers: &Buffers) -> &[u8] {
    assert!((0..buffers.sges().len()).all(|index| buffers
        .local_dma_slice(index, &mut Default::default())
        .is_none()));
    buffers.inline().unwrap_or(buffers.sges().as_bytes())
}

pub(super) struct Process {
    memory: Arc<SharedMemory>,
    /// The geometry, as it was published.
    size: usize,
    pub(super) mask: u32,
    /// Where the driver's index is, and what it must be whatever has been written there.
    place: usize,
    pub(super) driver: u32,
}

impl Process {
    /// Maps the newest ring, which must hold `entries` entries of `size` bytes.
    pub(super) fn map(udata: &Udata, place: usize, entries: u32, size: usize) -> Self {
        let memory: Arc<SharedMemory> = udata.map();
        let mut header = [0; 8];
        memory.slice().read(&mut header);
        let process = Self {
            memory,
            size: 1 << word(&header, 0),
            mask: word(&header, 4),
            place,
            driver: 0,
        };
        assert!(process.mask >= entries && process.size >= size);
        assert!(process.start(process.mask) + process.size <= process.memory.slice().size());
        process
    }

    fn start(&self, index: u32) -> usize {
        SLOTS + (index & self.mask) as usize * self.size
    }

    fn read(&self, offset: usize, size: usize) -> Vec<u8> {
        let mut bytes = vec![0; size];
        let slice = self.memory.slice().skip(offset).expect("it is mapped");
        slice.read(&mut bytes);
        bytes
    }

    fn write(&self, offset: usize, bytes: &[u8]) {
        let slice = self.memory.slice().skip(offset).expect("it is mapped");
        slice.write(bytes);
    }

    pub(super) fn slot(&self, index: u32) -> Vec<u8> {
        self.read(self.start(index), self.size)
    }

    fn own(&self) -> u32 {
        word(&self.read(PRODUCER + CONSUMER - self.place, 4), 0)
    }

    /// Moves the process's index on by one.
    pub(super) fn step(&self) {
        let next = self.own().wrapping_add(1) & self.mask;
        self.write(PRODUCER + CONSUMER - self.place, &next.to_ne_bytes());
    }

    /// Writes `fields` at their offsets in the next slot, as far as they fit, and posts it.
    pub(super) fn post(&self, fields: &[(usize, &[u8])]) {
        for (offset, bytes) in fields {
            let size = bytes.len().min(self.size - offset);
            self.write(self.start(self.own()) + offset, &bytes[..size]);
        }
        self.step();
    }

    pub(super) fn abuse(&self, abuse: Abuse) {
        let (offset, value) = match abuse {
            Abuse::Header(field, value) => {
                ([PRODUCER, CONSUMER, 0, 4][usize::from(field) % 4], value)
            }
            Abuse::Slot(index, word, value) => {
                let offset = usize::from(word) * 4 % self.size;
                (self.start(index.into()) + offset, value)
            }
        };
        self.write(offset, &value.to_ne_bytes());
    }

    /// Returns the indices of the entries that have been produced and not consumed.
    pub(super) fn pending(&self) -> impl ExactSizeIterator<Item = u32> + use<'_> {
        let (first, end) = match self.place {
            PRODUCER => (self.own(), self.driver),
            _ => (self.driver, self.own()),
        };
        (0..end.wrapping_sub(first) & self.mask).map(move |ahead| first.wrapping_add(ahead))
    }

    /// Runs the driver, which must change no more than to write `entry` and move on by `count`.
    pub(super) fn expect<T>(
        &mut self,
        count: Option<u32>,
        entry: &[u8],
        driver: impl FnOnce() -> T,
    ) -> T {
        let size = self.memory.slice().size();
        let mut due = self.read(0, size);
        due[self.start(self.driver)..][..entry.len()].copy_from_slice(entry);
        if let Some(count) = count {
            self.driver = (self.driver + count) & self.mask;
            due[self.place..][..4].copy_from_slice(&self.driver.to_ne_bytes());
        }
        let result = driver();
        assert!(self.read(0, size) == due, "the ring is not as it should be");
        result
    }

    /// Runs the driver, while each byte of the slot at `index` changes once it has been read.
    pub(super) fn race<T>(
        &mut self,
        count: Option<u32>,
        index: u32,
        driver: impl FnOnce() -> T,
    ) -> T {
        let (memory, start, slot) = (self.memory.clone(), self.start(index), self.slot(index));
        self.expect(count, &[], || {
            RACING.set(true);
            let result = driver();
            RACING.set(false);
            memory
                .slice()
                .skip(start)
                .and_then(|slice| slice.write(&slot));
            result
        })
    }

    /// Changes over to the ring that has replaced this one, which must have the same entries.
    pub(super) fn resize(&mut self, mut new: Self) {
        if self.place == PRODUCER {
            new.driver = self.pending().len() as u32;
        }
        assert_eq!(word(&new.read(new.place, 4), 0), new.driver);
        let moved = new.pending().map(|index| new.slot(index));
        assert!(moved.eq(self.pending().map(|index| self.slot(index))));
        *self = new;
    }
}
