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
    explore,
    join,
    spawn,
    sync::{
        run_lock::RunLock,
        Arc, //
    }, //
};

/// A QP's requester or responder. Its queue has no ordering, so all must come from the lock.
struct Task {
    queue: [AtomicU32; 3],
    done: RunLock<Cell<u32>>,
}

impl Task {
    fn new() -> Arc<Self> {
        let task = Self {
            queue: Default::default(),
            done: RunLock::new(Cell::new(0)),
        };
        assert!(task.done.try_lock().is_some());
        Arc::new(task, 0).expect("there is memory")
    }

    /// Runs as the driver does: again for as long as the rerun flag is set.
    fn run(&self) {
        while let Some(guard) = self.done.try_lock() {
            let work = self.queue.iter().map(|work| work.load(Relaxed));
            guard.set(work.fold(guard.get(), |done, work| done | work));
            if !guard.unlock() {
                return;
            }
        }
    }

    fn post(&self, index: usize) {
        self.queue[index].store(1 << index, Relaxed);
        self.run();
    }

    /// Takes the lock as `modify_qp` does, and then honours the rerun flag.
    fn pause(&self, mark: u32) {
        let mut guard = self.done.lock();
        let done = &mut *guard;
        done.set(done.get() | mark);
        if guard.unlock() {
            self.run();
        }
    }

    fn done(&self) -> u32 {
        self.done.try_lock().expect("the lock is free").get()
    }
}

#[test]
fn no_work_of_three_runners_is_lost() {
    explore(2, || {
        let task = Task::new();
        let others = [1, 2].map(|index| spawn(&task, move |task| task.post(index)));
        task.post(0);
        join(others);
        assert_eq!(task.done(), 0b111);
    });
}

#[test]
fn a_waiter_inherits_the_rerun_flag() {
    explore(2, || {
        let task = Task::new();
        let others = [0, 1].map(|index| spawn(&task, move |task| task.post(index)));
        task.pause(0b100);
        join(others);
        assert_eq!(task.done(), 0b111);
    });
}

#[test]
fn two_waiters_both_get_the_lock() {
    explore(2, || {
        let task = Task::new();
        let others = [0b10, 0b100].map(|mark| spawn(&task, move |task| task.pause(mark)));
        task.post(0);
        join(others);
        assert_eq!(task.done(), 0b111);
    });
}
