// SPDX-License-Identifier: GPL-2.0

//! Entries cross a ring whole, once and in order, and no slot is reused while it is being read.
//!
//! Neither side waits. Each tries several times, and the rest crosses once both have stopped.

use zerocopy::IntoBytes;

use crate::{
    atomic::{
        Acquire,
        Atomic,
        Relaxed,
        Release, //
    },
    driver::queue::ring::{
        End, //
        Ring,
    },
    explore,
    rdma::udata::Udata,
    shared::SharedMemory,
    shared_slice::SharedSlice,
    sync::Arc,
};

const PRODUCER: usize = 128;
const CONSUMER: usize = 256;
const SLOTS: usize = 384;
/// The ring has two slots, so each is used twice.
const MASK: u32 = 1;
const ENTRIES: u32 = 4;

trait Party {
    fn produce(&mut self, value: u32) -> bool;
    fn consume(&mut self) -> Option<u32>;
}

fn read(slot: SharedSlice<'_>) -> u32 {
    let mut value = 0;
    slot.read(u32::as_mut_bytes(&mut value));
    value
}

/// As `Cq::push` and `Receives::take`.
impl Party for Ring {
    fn produce(&mut self, value: u32) -> bool {
        let free = self.slot(0).filter(|_| self.pending() != self.capacity());
        let stored = free.and_then(|slot| slot.write(value.as_bytes()));
        stored.map(|_| self.advance(1)).is_some()
    }

    fn consume(&mut self) -> Option<u32> {
        let value = read(self.slot(0).filter(|_| self.pending() != 0)?);
        self.advance(1);
        Some(value)
    }
}

/// rdma-core's provider, which acquires the driver's index and releases its own.
struct Provider(Arc<SharedMemory>);

impl Provider {
    fn at(&self, offset: usize) -> SharedSlice<'_> {
        self.0.slice().skip(offset).expect("it is mapped")
    }

    fn index(&self, offset: usize) -> &Atomic<u32> {
        self.at(offset).atomic_u32().expect("it is aligned")
    }

    fn slot(&self, index: u32) -> SharedSlice<'_> {
        self.at(SLOTS + 64 * index as usize)
    }
}

impl Party for Provider {
    fn produce(&mut self, value: u32) -> bool {
        let own = self.index(PRODUCER).load(Relaxed);
        let free = (own + 1) & MASK != self.index(CONSUMER).load(Acquire);
        if free {
            self.slot(own).write(value.as_bytes());
            self.index(PRODUCER).store((own + 1) & MASK, Release);
        }
        free
    }

    fn consume(&mut self) -> Option<u32> {
        let own = self.index(CONSUMER).load(Relaxed);
        (own != self.index(PRODUCER).load(Acquire)).then(|| {
            let value = read(self.slot(own));
            self.index(CONSUMER).store((own + 1) & MASK, Release);
            value
        })
    }
}

fn ends(end: End) -> (Ring, Provider) {
    let udata = Udata::default();
    let ring = Ring::new(end, MASK, size_of::<u32>(), None, &udata).expect("it is small");
    assert_eq!(ring.capacity(), MASK);
    (ring, Provider(udata.map()))
}

fn cross(mut producer: impl Party + Send + 'static, mut consumer: impl Party) {
    let producing = loom::thread::spawn(move || {
        let mut sent = 0;
        for _ in 0..ENTRIES {
            sent += u32::from(producer.produce(sent + 1));
        }
        sent
    });
    let mut received: Vec<_> = (0..ENTRIES).filter_map(|_| consumer.consume()).collect();
    let sent = producing.join().expect("it does not panic");
    received.extend(consumer.consume());
    assert_eq!(received, Vec::from_iter(1..=sent));
    assert!(sent != 0 && consumer.consume().is_none());
}

#[test]
fn the_driver_takes_what_userspace_posts() {
    explore(8, || {
        let (ring, provider) = ends(End::Consumer);
        cross(provider, ring);
    });
}

#[test]
fn userspace_takes_what_the_driver_completes() {
    explore(8, || {
        let (ring, provider) = ends(End::Producer);
        cross(ring, provider);
    });
}
