// SPDX-License-Identifier: GPL-2.0

//! A value with short-lived references that can be drained, so that it can be changed or revoked.
//!
//! It is like a reader-writer lock whose readers fail instead of waiting, or a `percpu_ref` that
//! can be killed and revived.

use core::{
    cell::UnsafeCell,
    ops::{
        Deref,
        DerefMut, //
    },
};

use kernel::sync::Arc;

use super::word::Word;

/// New references are allowed.
const LIVE: i32 = 1;
/// A [`DrainGuard`] exists, or [`Drainable::drain`] is waiting for the references to be dropped.
const DRAINING: i32 = 2;
/// The remaining bits count the references.
const REF: i32 = 4;
const REFS: i32 = !(LIVE | DRAINING);

/// A value that can be read without ever waiting, for as long as it is live.
///
/// # Invariants
///
/// `state` counts each [`DrainableRef`]. A [`DrainGuard`] exists only while `DRAINING` is set and
/// that count is zero, and there is at most one. Only those two reach `value`.
pub struct Drainable<T> {
    state: Word,
    value: UnsafeCell<T>,
}

// SAFETY: As for a reader-writer lock: references share the value, and a `DrainGuard` has it alone.
unsafe impl<T: Send + Sync> Sync for Drainable<T> {}

impl<T> Drainable<T> {
    /// Creates one, which gives out references only if it is `live`.
    pub const fn new(value: T, live: bool) -> Self {
        // INVARIANT: There is no reference or guard yet.
        Self {
            state: Word::new(if live { LIVE } else { 0 }),
            value: UnsafeCell::new(value),
        }
    }

    /// Returns a reference, unless the value is not live or is being drained. Any context.
    #[inline]
    pub fn try_get(this: &Arc<Self>) -> Option<DrainableRef<T>> {
        this.state
            .update(|state| state.checked_add(REF).filter(|_| state & !REFS == LIVE))?;
        // INVARIANT: The reference was just counted.
        Some(DrainableRef(this.clone()))
    }

    /// Returns exclusive access, if there is no reference and no other guard. Any context.
    pub fn try_drain(&self) -> Option<DrainGuard<'_, T>> {
        let old = self
            .state
            .update(|state| (state & !LIVE == 0).then_some(DRAINING))?;
        // INVARIANT: This call set `DRAINING`, while there was no reference.
        Some(self.guard(old))
    }

    /// Refuses new references, sleeps until the existing ones are dropped, and returns exclusive
    /// access.
    pub fn drain(&self) -> DrainGuard<'_, T> {
        let begin = |state| (state & DRAINING == 0).then_some(state & REFS | DRAINING);
        let old = loop {
            match self.state.update(begin) {
                Some(old) => break old,
                None => self.state.wait_until_clear(DRAINING),
            }
        };
        // `wait_until_clear` is no memory barrier, so read the state with a fully ordered `cmpxchg`
        // of the same value. The caller's accesses then come after those of the last reference.
        let emptied = |state| (state & REFS == 0).then_some(state);
        while self.state.update(emptied).is_none() {
            self.state.wait_until_clear(REFS);
        }
        // INVARIANT: This call set `DRAINING`, and no reference is left.
        self.guard(old)
    }

    fn guard(&self, old: i32) -> DrainGuard<'_, T> {
        DrainGuard {
            drainable: self,
            live: old & LIVE != 0,
        }
    }
}

/// Shared access to the value behind a [`Drainable`].
pub struct DrainableRef<T>(Arc<Drainable<T>>);

impl<T> DrainableRef<T> {
    /// Returns whether `this` refers to `drainable`.
    #[inline]
    pub fn is_of(this: &Self, drainable: &Arc<Drainable<T>>) -> bool {
        Arc::ptr_eq(&this.0, drainable)
    }
}

impl<T> Deref for DrainableRef<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: While this reference is counted, nothing changes the value.
        unsafe { &*self.0.value.get() }
    }
}

impl<T> Drop for DrainableRef<T> {
    #[inline]
    fn drop(&mut self) {
        let state = &self.0.state;
        if state.update(|state| Some(state.wrapping_sub(REF))) == Some(DRAINING | REF) {
            state.wake();
        }
    }
}

/// Exclusive access to the value behind a [`Drainable`].
pub struct DrainGuard<'a, T> {
    drainable: &'a Drainable<T>,
    /// Whether references are allowed once this guard is dropped. It starts as what held before the
    /// drain.
    pub live: bool,
}

impl<T> Deref for DrainGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: Only this guard reaches the value.
        unsafe { &*self.drainable.value.get() }
    }
}

impl<T> DerefMut for DrainGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: Only this guard reaches the value.
        unsafe { &mut *self.drainable.value.get() }
    }
}

impl<T> Drop for DrainGuard<'_, T> {
    fn drop(&mut self) {
        let state = if self.live { LIVE } else { 0 };
        self.drainable.state.update(|_| Some(state));
        self.drainable.state.wake();
    }
}
