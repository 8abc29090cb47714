// SPDX-License-Identifier: GPL-2.0

//! Many short passes to read a value, and a way to wait them out and change it.

use core::{
    cell::UnsafeCell,
    ops::{
        Deref,
        DerefMut, //
    },
};

use kernel::sync::Arc;

use super::word::Word;

const LIVE: i32 = 1;
/// A [`DrainGuard`] guard exists, or is waiting for the passes to end.
const KEPT: i32 = 2;
/// The remaining bits count passes.
const PASS: i32 = 4;
const PASSES: i32 = !(LIVE | KEPT);

/// A value that can be read, while the gate is open, without ever waiting.
///
/// # Invariants
///
/// `state` counts each [`DrainableRef`]. A [`DrainGuard`] exists only while `KEPT` is set and that count is
/// zero, and there is at most one. Only those two reach `value`.
pub struct Drainable<T> {
    state: Word,
    value: UnsafeCell<T>,
}

// SAFETY: As for a reader-writer lock: passes share the value, and `DrainGuard` has it alone.
unsafe impl<T: Send + Sync> Sync for Drainable<T> {}

impl<T> Drainable<T> {
    /// Creates a gate.
    pub const fn new(value: T, live: bool) -> Self {
        // INVARIANT: There is no pass or guard yet.
        Self {
            state: Word::new(if live { LIVE } else { 0 }),
            value: UnsafeCell::new(value),
        }
    }

    /// Returns a pass if the gate is open. Any context.
    #[inline]
    pub fn try_get(this: &Arc<Self>) -> Option<DrainableRef<T>> {
        this.state
            .update(|state| state.checked_add(PASS).filter(|_| state & !PASSES == LIVE))?;
        // INVARIANT: The pass was just counted.
        Some(DrainableRef(this.clone()))
    }

    /// Takes the value if nobody is using it. Any context.
    pub fn try_drain(&self) -> Option<DrainGuard<'_, T>> {
        let old = self
            .state
            .update(|state| (state & !LIVE == 0).then_some(KEPT))?;
        // INVARIANT: This call set `KEPT`, with no pass out.
        Some(self.closed(old))
    }

    /// Refuses new passes, sleeps until those that are out have ended, and takes the value.
    pub fn drain(&self) -> DrainGuard<'_, T> {
        let keep = |state| (state & KEPT == 0).then_some(state & PASSES | KEPT);
        let old = loop {
            match self.state.update(keep) {
                Some(old) => break old,
                None => self.state.wait_until_clear(KEPT),
            }
        };
        // Rewriting the word orders this task after the last pass.
        let emptied = |state| (state & PASSES == 0).then_some(state);
        while self.state.update(emptied).is_none() {
            self.state.wait_until_clear(PASSES);
        }
        // INVARIANT: This call set `KEPT`, and the passes have ended.
        self.closed(old)
    }

    fn closed(&self, old: i32) -> DrainGuard<'_, T> {
        DrainGuard {
            gate: self,
            live: old & LIVE != 0,
        }
    }
}

/// Shared access to the value behind a [`Drainable`].
pub struct DrainableRef<T>(Arc<Drainable<T>>);

impl<T> Deref for DrainableRef<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: While this pass is counted, nothing changes the value.
        unsafe { &*self.0.value.get() }
    }
}

impl<T> Drop for DrainableRef<T> {
    #[inline]
    fn drop(&mut self) {
        let state = &self.0.state;
        if state.update(|state| Some(state.wrapping_sub(PASS))) == Some(KEPT | PASS) {
            state.wake();
        }
    }
}

/// Exclusive access to the value behind a [`Drainable`].
pub struct DrainGuard<'a, T> {
    gate: &'a Drainable<T>,
    /// Whether the gate is open once this guard is gone. At first, whether it was open before.
    pub live: bool,
}

impl<T> Deref for DrainGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: Only this guard reaches the value.
        unsafe { &*self.gate.value.get() }
    }
}

impl<T> DerefMut for DrainGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: Only this guard reaches the value.
        unsafe { &mut *self.gate.value.get() }
    }
}

impl<T> Drop for DrainGuard<'_, T> {
    fn drop(&mut self) {
        let state = if self.live { LIVE } else { 0 };
        self.gate.state.update(|_| Some(state));
        self.gate.state.wake();
    }
}
