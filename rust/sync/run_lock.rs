// SPDX-License-Identifier: GPL-2.0

//! One runner at a time, where a latecomer leaves a note and never waits.

use core::{
    cell::UnsafeCell,
    mem::ManuallyDrop,
    ops::{
        Deref,
        DerefMut, //
    },
};

use super::word::Word;

const HELD: i32 = 1;
/// Somebody found the turn taken, so its work has yet to be looked at.
const NOTE: i32 = 2;
/// The remaining bits count the tasks that sleep in [`RunLock::lock`].
const WAITER: i32 = 4;

/// A value that whoever has work for it may run, in any context.
///
/// Nobody spins for a turn, so its holder may sleep or be interrupted by another contender.
///
/// # Invariants
///
/// `HELD` is set exactly while a [`RunLockGuard`] exists, and only that guard reaches `value`.
pub struct RunLock<T> {
    state: Word,
    value: UnsafeCell<T>,
}

// SAFETY: One thread at a time reaches the value, and every hand-over is fully ordered.
unsafe impl<T: Send> Sync for RunLock<T> {}

impl<T> RunLock<T> {
    /// Creates a free turn.
    pub const fn new(value: T) -> Self {
        // INVARIANT: There is no guard yet.
        Self {
            state: Word::new(0),
            value: UnsafeCell::new(value),
        }
    }

    /// Takes the turn or, if it is held or waited for, leaves a note. Any context.
    ///
    /// Whoever reads the note sees all that the caller wrote before.
    #[inline]
    pub fn try_lock(&self) -> Option<RunLockGuard<'_, T>> {
        let free = |state| state & !NOTE == 0;
        let old = self
            .state
            .update(|state| Some(if free(state) { HELD } else { state | NOTE }))?;
        // INVARIANT: This call set `HELD`.
        free(old).then(|| RunLockGuard(self))
    }

    /// Sleeps until the turn is free and takes it, ahead of any runner.
    pub fn lock(&self) -> RunLockGuard<'_, T> {
        self.state.update(|state| Some(state.wrapping_add(WAITER)));
        let take = |state: i32| (state & HELD == 0).then_some(state.wrapping_sub(WAITER) | HELD);
        while self.state.update(take).is_none() {
            self.state.wait_until_clear(HELD);
        }
        // INVARIANT: This call set `HELD`.
        RunLockGuard(self)
    }

    #[inline]
    fn unlock(&self) -> bool {
        let old = self.state.update(|state| Some(state & !HELD)).unwrap_or(0);
        if old >= WAITER {
            self.state.wake();
            return false;
        }
        old & NOTE != 0
    }
}

/// The right to run a [`RunLock`]. Dropping it gives the turn up without reading the note.
pub struct RunLockGuard<'a, T>(&'a RunLock<T>);

// SAFETY: A shared guard gives only `&T`. This narrows the automatic `T: Send`.
unsafe impl<T: Sync> Sync for RunLockGuard<'_, T> {}

impl<T> RunLockGuard<'_, T> {
    /// Gives the turn up, and returns whether the caller must see to another run. If a task is
    /// waiting, the note passes to it. Any context.
    #[inline]
    #[must_use = "work is lost if the note is ignored"]
    pub fn unlock(self) -> bool {
        ManuallyDrop::new(self).0.unlock()
    }
}

impl<T> Deref for RunLockGuard<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: Only this guard reaches the value.
        unsafe { &*self.0.value.get() }
    }
}

impl<T> DerefMut for RunLockGuard<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: Only this guard reaches the value.
        unsafe { &mut *self.0.value.get() }
    }
}

impl<T> Drop for RunLockGuard<'_, T> {
    fn drop(&mut self) {
        self.0.unlock();
    }
}
