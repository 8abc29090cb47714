// SPDX-License-Identifier: GPL-2.0

//! A lock that a contender never waits for: it sets a rerun flag, and the holder does its work.
//!
//! NAPI's `NAPI_STATE_SCHED` and `NAPI_STATE_MISSED` bits work in the same way.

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
/// The rerun flag: a `try_lock` has failed, so its caller's work is still to be done.
const RERUN: i32 = 2;
/// The remaining bits count the threads that sleep in [`RunLock::lock`].
const WAITER: i32 = 4;

/// Guards a state machine that is run by whichever context has work for it.
///
/// Nobody spins for the lock, so its holder may sleep, or be interrupted by a contender on the same
/// CPU.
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
    /// Creates an unlocked one.
    pub const fn new(value: T) -> Self {
        // INVARIANT: There is no guard yet.
        Self {
            state: Word::new(0),
            value: UnsafeCell::new(value),
        }
    }

    /// Takes the lock and clears the rerun flag. If the lock is held or waited for, sets that flag
    /// instead. Any context.
    ///
    /// Whoever finds the flag set also sees all that the caller wrote before this call.
    #[inline]
    pub fn try_lock(&self) -> Option<RunLockGuard<'_, T>> {
        let free = |state| state & !RERUN == 0;
        let old = self
            .state
            .update(|state| Some(if free(state) { HELD } else { state | RERUN }))?;
        // INVARIANT: This call set `HELD`.
        free(old).then(|| RunLockGuard(self))
    }

    /// Sleeps until the lock is free, and takes it. Meanwhile [`Self::try_lock`] fails, so a busy
    /// state machine cannot starve the caller.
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
        old & RERUN != 0
    }
}

/// Holds a [`RunLock`]. Dropping it unlocks without reading the rerun flag.
pub struct RunLockGuard<'a, T>(&'a RunLock<T>);

// SAFETY: A shared guard gives only `&T`. Without this impl the guard would be `Sync` whenever `T`
// is `Send`.
unsafe impl<T: Sync> Sync for RunLockGuard<'_, T> {}

impl<T> RunLockGuard<'_, T> {
    /// Unlocks, and returns whether the rerun flag is set, in which case the caller must run again
    /// or schedule a run. If a thread sleeps in [`RunLock::lock`], that thread inherits the flag
    /// and this returns false. Any context.
    #[inline]
    #[must_use = "work is lost if the rerun flag is ignored"]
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
