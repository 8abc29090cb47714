// SPDX-License-Identifier: GPL-2.0

//! Whatever a driver does with a kernel consumer's request, it cannot touch the buffer or complete
//! the request once the consumer may have freed them.

use loom::cell::Cell;

use crate::{
    explore,
    join,
    rdma::{
        dma::DmaGuard,
        wr::{
            buffers::{
                Buffers,
                SgList,
                Sge, //
            },
            queue::WrTracker, //
        }, //
    },
    sync::Arc, //
};

const LOCAL_DMA_LKEY: u32 = 1;

/// Stands for the consumer's buffer, and says whether that is still allocated.
struct Memory(Cell<bool>);

// SAFETY: loom fails the model at any race.
unsafe impl Sync for Memory {}

fn memory() -> Arc<Memory> {
    Arc::new(Memory(Cell::new(true)), 0).expect("there is memory")
}

/// Passes one request through the queue, so that each atomic is used before there are threads.
fn queue(id: u64, ordered: bool) -> Arc<WrTracker> {
    // SAFETY: No model has two queues with one ID.
    let queue = unsafe { WrTracker::new(id, ordered, LOCAL_DMA_LKEY) }.expect("there is memory");
    let mut first = post(&queue, 0);
    assert!(first.local_dma_slice(0, &mut DmaGuard::default()).is_some());
    assert_eq!(complete(&queue, &mut first), Some(0));
    queue
}

fn post(queue: &Arc<WrTracker>, wr_id: u64) -> Buffers {
    let mut buffers = Buffers::new(16).expect("there is memory");
    let stored = std::cell::Cell::new(false);
    let list = SgList {
        queue,
        stored: &stored,
        wr_id,
        sges: &[Sge {
            address: 0x1000,
            length: 0,
            key: LOCAL_DMA_LKEY,
        }],
        inline: false,
        writable: false,
    };
    list.store(&mut buffers).expect("it has room");
    assert!(stored.get());
    buffers
}

/// Uses the request's buffer, and returns whether that was allowed.
fn copy(buffers: &Buffers, memory: &Memory) -> bool {
    let mut guard = DmaGuard::default();
    let slice = buffers.local_dma_slice(0, &mut guard);
    slice
        .map(|_| assert!(memory.0.get(), "it has been freed"))
        .is_some()
}

fn complete(queue: &WrTracker, buffers: &mut Buffers) -> Option<u64> {
    queue.take_wr_id(buffers.finish()?)
}

/// The consumer frees its buffer after `take_back`, while the driver copies and completes.
fn race_with(take_back: fn(&WrTracker)) {
    let (queue, memory) = (queue(1, true), memory());
    let (buffers, theirs) = (post(&queue, 1), memory.clone());
    let driver = loom::thread::spawn(move || {
        copy(&buffers, &theirs);
        copy(&buffers, &theirs);
    });
    take_back(&queue);
    memory.0.set(false);
    join([driver]);
}

#[test]
fn no_copy_outlives_a_reset() {
    explore(3, || race_with(WrTracker::reset));
}

#[test]
fn no_copy_outlives_a_destruction() {
    explore(3, || race_with(WrTracker::destroy));
}

#[test]
fn no_copy_of_an_unsignaled_request_outlives_a_later_completion() {
    explore(3, || {
        let (queue, memory) = (queue(1, true), memory());
        let (mut unsignaled, mut signaled) = (post(&queue, 1), post(&queue, 2));
        let theirs = memory.clone();
        let driver = loom::thread::spawn(move || {
            assert!(copy(&unsignaled, &theirs));
            unsignaled.finish();
            assert!(!copy(&unsignaled, &theirs));
        });
        if complete(&queue, &mut signaled).is_some() {
            memory.0.set(false);
        }
        join([driver]);
    });
}

#[test]
fn a_reset_takes_back_only_the_earlier_requests() {
    explore(0, || {
        let (queue, memory) = (queue(1, true), memory());
        let (finished, mut unfinished) = (post(&queue, 1).finish(), post(&queue, 2));
        queue.reset();
        let mut later = post(&queue, 3);
        assert!(!copy(&unfinished, &memory) && copy(&later, &memory));
        assert_eq!(queue.take_wr_id(finished.expect("it was the oldest")), None);
        assert_eq!(complete(&queue, &mut unfinished), None);
        assert_eq!(complete(&queue, &mut later), Some(3));
    });
}

#[test]
fn only_an_srq_completes_out_of_order() {
    explore(0, || {
        for (id, ordered) in [(1, true), (2, false)] {
            let queue = queue(id, ordered);
            let [first, second] = [1, 2].map(|id| post(&queue, id).finish().expect("in order"));
            assert_eq!(queue.take_wr_id(second), Some(2));
            assert_eq!(queue.take_wr_id(first), (!ordered).then_some(1));
        }
    });
}

#[test]
fn a_request_completes_once_and_only_on_its_own_queue() {
    explore(0, || {
        let (own, other) = (queue(1, false), queue(2, false));
        let mut buffers = post(&own, 1);
        assert_eq!(complete(&other, &mut buffers), None);
        assert_eq!(complete(&own, &mut buffers), None);
    });
}

#[test]
fn the_buffer_of_a_send_is_read_only() {
    explore(0, || {
        let (buffers, mut guard) = (post(&queue(1, true), 1), DmaGuard::default());
        let slice = buffers
            .local_dma_slice(0, &mut guard)
            .expect("it is outstanding");
        assert_eq!(slice.write(&[]), None);
    });
}

#[test]
fn an_sge_from_userspace_is_no_pointer() {
    explore(0, || {
        let mut buffers = post(&queue(1, true), 1);
        buffers.reset_for(16, false).expect("it has room");
        assert_eq!({ buffers.sges()[0].key }, LOCAL_DMA_LKEY);
        assert!(!copy(&buffers, &memory()) && buffers.finish().is_none());
    });
}
