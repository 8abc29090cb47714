// SPDX-License-Identifier: GPL-2.0

//! An atomic word of flags and counts that a task can sleep on.

use kernel::sync::atomic::{
    Atomic,
    Full,
    Relaxed, //
};
use rdma_sys as sys;

/// The state of a [`super::Drainable`] or a [`super::RunLock`].
#[repr(transparent)]
pub(super) struct Word(Atomic<i32>);

impl Word {
    pub(super) const fn new(value: i32) -> Self {
        Self(Atomic::new(value))
    }

    /// Replaces the value with what `change` makes of it, fully ordered, and returns the old one.
    /// Changes nothing once `change` returns `None`.
    #[inline]
    pub(super) fn update(&self, change: impl Fn(i32) -> Option<i32>) -> Option<i32> {
        let mut old = self.0.load(Relaxed);
        loop {
            match self.0.cmpxchg(old, change(old)?, Full) {
                Ok(_) => return Some(old),
                Err(now) => old = now,
            }
        }
    }

    /// Sleeps in `wait_var_event` until no bit of `mask` is set. Implies no memory barrier.
    pub(super) fn wait_until_clear(&self, mask: i32) {
        // SAFETY: `Atomic<i32>` has the layout of `atomic_t`, and lives throughout the call.
        unsafe { sys::rdma_helper_wait_until_clear(self.0.as_ptr().cast(), mask) };
    }

    /// Wakes the sleepers. Call it after an [`Self::update`], which is the barrier that
    /// `wake_up_var` needs.
    pub(super) fn wake(&self) {
        Self::wake_at(self);
    }

    /// As [`Self::wake`], for a word that its last update may have let somebody free.
    pub(super) fn wake_at(word: *const Self) {
        // SAFETY: The address only selects a wait queue.
        unsafe { sys::rdma_helper_wake_waiters(word.cast_mut().cast()) };
    }
}
