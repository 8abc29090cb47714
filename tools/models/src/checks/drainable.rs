// SPDX-License-Identifier: GPL-2.0

//! No reference overlaps or outlives a drain, and no task that drains is left asleep.

use loom::cell::Cell;

use crate::{
    explore,
    join,
    spawn,
    sync::{
        drainable::Drainable,
        Arc, //
    }, //
};

/// What a key gives access to. It is zero while the key is invalid.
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

fn key_counted_by_cpu() -> Key {
    let key = Drainable::new_per_cpu(Region(Cell::new(1)), true).expect("there is memory");
    let key = Arc::new(key, 0).expect("there is memory");
    assert_eq!(copy(&key), Some(1));
    key
}

fn copy(key: &Key) -> Option<u32> {
    let value = Drainable::try_get(key)?.0.get();
    assert_ne!(value, 0, "an invalid key gave a reference");
    Some(value)
}

fn reader(key: &Key) {
    copy(key);
}

fn add(key: &Key) {
    let guard = key.drain();
    guard.0.set(guard.0.get() + 1);
}

fn revoke_beside_readers(key: Key) {
    let readers = [spawn(&key, reader), spawn(&key, reader)];
    let mut guard = key.drain();
    let region = &mut *guard;
    region.0.set(0);
    guard.live = false;
    drop(guard);
    join(readers);
    assert_eq!(copy(&key), None);
}

#[test]
fn no_reference_outlives_a_drain() {
    explore(3, || revoke_beside_readers(key(1)));
    explore(2, || revoke_beside_readers(key_counted_by_cpu()));
}

fn add_twice_beside_a_reader(key: Key) {
    let others = [spawn(&key, reader), spawn(&key, add)];
    add(&key);
    join(others);
    assert_eq!(copy(&key), Some(3));
}

#[test]
fn two_drains_exclude_each_other_and_leave_it_live() {
    explore(2, || add_twice_beside_a_reader(key(1)));
    explore(2, || add_twice_beside_a_reader(key_counted_by_cpu()));
}

#[test]
fn try_drain_does_not_overlook_a_reference_that_a_cpu_counts() {
    explore(0, || {
        let key = key_counted_by_cpu();
        let _reference = Drainable::try_get(&key);
        assert!(key.try_drain().is_none());
    });
}

#[test]
fn try_drain_succeeds_only_alone() {
    explore(2, || {
        let key = key(1);
        let others = [spawn(&key, reader), spawn(&key, add)];
        let tried = key.try_drain().map(|it| it.0.set(it.0.get() + 1));
        join(others);
        assert_eq!(copy(&key), Some(2 + u32::from(tried.is_some())));
    });
}

#[test]
fn a_reference_sees_what_was_written_before_it_became_live() {
    explore(4, || {
        let key = key(0);
        let other = spawn(&key, reader);
        let mut guard = key.try_drain().expect("an invalid key has no references");
        guard.0.set(1);
        guard.live = true;
        drop(guard);
        join([other]);
        assert_eq!(copy(&key), Some(1));
    });
}
