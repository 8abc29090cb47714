// SPDX-License-Identifier: GPL-2.0

//! No pass overlaps or outlives a closing, and nobody who closes is left asleep.

use loom::cell::Cell;

use crate::{
    explore, join, spawn,
    sync::{
        drainable::Drainable,
        Arc, //
    },
};

/// What a key opens, which is zero while it must open nothing.
struct Region(Cell<u32>);

// SAFETY: loom fails the model at any race.
unsafe impl Sync for Region {}

type Key = Arc<Drainable<Region>>;

fn key(value: u32) -> Key {
    let key =
        Arc::new(Drainable::new(Region(Cell::new(value)), value != 0), 0).expect("there is memory");
    assert_eq!(copy(&key).is_some(), value != 0);
    key
}

fn copy(key: &Key) -> Option<u32> {
    let value = Drainable::try_get(key)?.0.get();
    assert_ne!(value, 0, "a closed gate gave a pass");
    Some(value)
}

fn reader(key: &Key) {
    copy(key);
}

fn add(key: &Key) {
    let closed = key.drain();
    closed.0.set(closed.0.get() + 1);
}

#[test]
fn no_pass_outlives_a_closing() {
    explore(3, || {
        let key = key(1);
        let readers = [spawn(&key, reader), spawn(&key, reader)];
        let mut closed = key.drain();
        let region = &mut *closed;
        region.0.set(0);
        closed.live = false;
        drop(closed);
        join(readers);
        assert_eq!(copy(&key), None);
    });
}

#[test]
fn two_who_close_take_turns_and_leave_it_open() {
    explore(2, || {
        let key = key(1);
        let others = [spawn(&key, reader), spawn(&key, add)];
        add(&key);
        join(others);
        assert_eq!(copy(&key), Some(3));
    });
}

#[test]
fn a_try_to_close_succeeds_only_alone() {
    explore(2, || {
        let key = key(1);
        let others = [spawn(&key, reader), spawn(&key, add)];
        let tried = key.try_drain().map(|it| it.0.set(it.0.get() + 1));
        join(others);
        assert_eq!(copy(&key), Some(2 + u32::from(tried.is_some())));
    });
}

#[test]
fn a_pass_sees_what_was_written_before_the_opening() {
    explore(4, || {
        let key = key(0);
        let other = spawn(&key, reader);
        let mut closed = key.try_drain().expect("a closed gate has no passes");
        closed.0.set(1);
        closed.live = true;
        drop(closed);
        join([other]);
        assert_eq!(copy(&key), Some(1));
    });
}
