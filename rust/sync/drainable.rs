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
    ptr::{
        self,
        NonNull, //
    },
};

use kernel::{
    prelude::*,
    sync::Arc, //
};

use super::{
    per_cpu::PerCpuWords,
    word::Word, //
};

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
/// Each [`DrainableRef`] is counted in one of `per_cpu` or, without those, in `state`. A
/// [`DrainGuard`] exists only while all of these have `DRAINING` set and count none, and there is
/// at most one. Only those two reach `value`.
pub struct Drainable<T> {
    state: Word,
    per_cpu: Option<PerCpuWords>,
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
            per_cpu: None,
            value: UnsafeCell::new(value),
        }
    }

    /// Creates one that counts its references by CPU, so that those on different CPUs write to no
    /// shared cache line. A drain must then visit every CPU, and [`Self::try_drain`] always fails.
    /// May sleep.
    pub fn new_per_cpu(value: T, live: bool) -> Result<Self> {
        let mut this = Self::new(value, live);
        this.per_cpu = Some(PerCpuWords::new()?);
        this.reopen(live);
        Ok(this)
    }

    /// Returns all words that may count references, with `state` last.
    fn words(&self) -> impl Iterator<Item = &Word> {
        let per_cpu = self.per_cpu.iter().flat_map(PerCpuWords::iter);
        Iterator::chain(per_cpu, [&self.state])
    }

    /// Returns a reference, unless the value is not live or is being drained. Any context.
    #[inline]
    pub fn try_get(this: &Arc<Self>) -> Option<DrainableRef<T>> {
        let word = this
            .per_cpu
            .as_ref()
            .map_or(&this.state, PerCpuWords::current);
        word.update(|state| state.checked_add(REF).filter(|_| state & !REFS == LIVE))?;
        // INVARIANT: The reference was just counted, and an `Arc` does not move its value.
        Some(DrainableRef {
            drainable: NonNull::from(&**this),
            word: word.into(),
        })
    }

    /// Returns exclusive access, if there is no reference and no other guard. Any context.
    pub fn try_drain(&self) -> Option<DrainGuard<'_, T>> {
        let old = self
            .state
            .update(|state| (state & !LIVE == 0 && self.per_cpu.is_none()).then_some(DRAINING))?;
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
        self.wait_for_references();
        // INVARIANT: This call set `DRAINING`, and no reference is left.
        self.guard(old)
    }

    /// Sets `DRAINING` in the words that count references, and sleeps until they count none.
    fn wait_for_references(&self) {
        for word in self.words() {
            word.update(|state| (state & DRAINING == 0).then_some(state & REFS | DRAINING));
        }
        // `wait_until_clear` is no memory barrier, so read the state with a fully ordered `cmpxchg`
        // of the same value. The caller's accesses then come after those of the last reference.
        let emptied = |state| (state & REFS == 0).then_some(state);
        for word in self.words() {
            while word.update(emptied).is_none() {
                word.wait_until_clear(REFS);
            }
        }
    }

    /// Ends a drain. There must be no reference.
    fn reopen(&self, live: bool) {
        // `state` comes last, since it lets the next drain begin.
        for word in self.words() {
            word.update(|_| Some(if live { LIVE } else { 0 }));
        }
    }

    fn guard(&self, old: i32) -> DrainGuard<'_, T> {
        DrainGuard {
            drainable: self,
            live: old & LIVE != 0,
        }
    }
}

/// If references are left this sleeps, so an owner that may not sleep must drain it beforehand.
impl<T> Drop for Drainable<T> {
    fn drop(&mut self) {
        self.wait_for_references();
    }
}

/// Shared access to the value behind a [`Drainable`].
///
/// # Invariants
///
/// It is counted in `word`, which is of `drainable`. That waits for it before it is freed.
pub struct DrainableRef<T> {
    drainable: NonNull<Drainable<T>>,
    word: NonNull<Word>,
}

// SAFETY: It gives only `&T`, and any thread may change the count.
unsafe impl<T: Sync> Send for DrainableRef<T> {}
// SAFETY: As above.
unsafe impl<T: Sync> Sync for DrainableRef<T> {}

impl<T> DrainableRef<T> {
    /// Returns whether `this` refers to `drainable`.
    #[inline]
    pub fn is_of(this: &Self, drainable: &Arc<Drainable<T>>) -> bool {
        ptr::eq(this.drainable.as_ptr(), &**drainable)
    }
}

impl<T> Deref for DrainableRef<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: By the invariant.
        let value = unsafe { &(*self.drainable.as_ptr()).value };
        // SAFETY: While this reference is counted, nothing changes the value.
        unsafe { &*value.get() }
    }
}

impl<T> Drop for DrainableRef<T> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: By the invariant. The word is not touched after the update.
        let old = unsafe { self.word.as_ref() }.update(|state| Some(state.wrapping_sub(REF)));
        if old == Some(DRAINING | REF) {
            Word::wake_at(self.word.as_ptr());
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
        self.drainable.reopen(self.live);
        self.drainable.state.wake();
    }
}
