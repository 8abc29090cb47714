// SPDX-License-Identifier: GPL-2.0

//! One holder at a time, no work lost, and no waiter left asleep.

use loom::{
    cell::Cell,
    sync::atomic::{
        AtomicU32,
        Ordering::Relaxed, //
    },
};

use crate::{
    explore, join, spawn,
    sync::{
        run_lock::RunLock,
        Arc, //
    },
};

/// Half of a QP. Its inbox orders nothing, so all order must come from the turn.
struct Half {
    inbox: [AtomicU32; 3],
    done: RunLock<Cell<u32>>,
}

impl Half {
    fn new() -> Arc<Self> {
        let half = Self {
            inbox: Default::default(),
            done: RunLock::new(Cell::new(0)),
        };
        assert!(half.done.try_lock().is_some());
        Arc::new(half, 0).expect("there is memory")
    }

    /// As `Station::run`.
    fn run(&self) {
        while let Some(turn) = self.done.try_lock() {
            let work = self.inbox.iter().map(|work| work.load(Relaxed));
            turn.set(work.fold(turn.get(), |done, work| done | work));
            if !turn.unlock() {
                return;
            }
        }
    }

    fn post(&self, index: usize) {
        self.inbox[index].store(1 << index, Relaxed);
        self.run();
    }

    /// As `Qp::pause`.
    fn pause(&self, mark: u32) {
        let mut turn = self.done.lock();
        let done = &mut *turn;
        done.set(done.get() | mark);
        if turn.unlock() {
            self.run();
        }
    }

    fn done(&self) -> u32 {
        self.done.try_lock().expect("the turn is free").get()
    }
}

#[test]
fn no_work_of_three_runners_is_lost() {
    explore(2, || {
        let half = Half::new();
        let others = [1, 2].map(|index| spawn(&half, move |half| half.post(index)));
        half.post(0);
        join(others);
        assert_eq!(half.done(), 0b111);
    });
}

#[test]
fn a_note_passes_to_a_waiter() {
    explore(2, || {
        let half = Half::new();
        let others = [0, 1].map(|index| spawn(&half, move |half| half.post(index)));
        half.pause(0b100);
        join(others);
        assert_eq!(half.done(), 0b111);
    });
}

#[test]
fn two_waiters_both_get_the_turn() {
    explore(2, || {
        let half = Half::new();
        let others = [0b10, 0b100].map(|mark| spawn(&half, move |half| half.pause(mark)));
        half.post(0);
        join(others);
        assert_eq!(half.done(), 0b111);
    });
}
