// SPDX-License-Identifier: GPL-2.0

//! The kernel's atomics, `wait_var_event` and `wake_up_var`, with no more order than they promise.

use std::sync::OnceLock;

use loom::sync::{
    atomic::{
        fence,
        AtomicI64,
        AtomicUsize,
        Ordering, //
    },
    Condvar,
    Mutex, //
};
pub use Ordering::{
    Acquire,
    Relaxed,
    Release,
    SeqCst as Full, //
};

struct Tracked {
    value: AtomicI64,
    sleepers: AtomicUsize,
    queue: (Mutex<()>, Condvar),
}

/// loom cannot make its objects in a `const fn`, so the first use does. That must come before
/// other threads have the value, or loom reports a race.
pub struct Atomic<T> {
    initial: T,
    tracked: OnceLock<Tracked>,
}

impl<T> Atomic<T> {
    pub const fn new(initial: T) -> Self {
        Self {
            initial,
            tracked: OnceLock::new(),
        }
    }

    /// # Safety
    ///
    /// `word` must be in a ring that lives for `'a`.
    pub unsafe fn from_ptr<'a>(word: *mut T) -> &'a Self {
        assert_eq!(size_of::<T>(), size_of::<u32>());
        // SAFETY: `T` is `u32`, and the ring owns the atomic.
        unsafe { &*crate::shared::word(word as usize).cast() }
    }

    /// Only the two helpers below take the result.
    pub fn as_ptr(&self) -> *const Self {
        self
    }
}

impl<T: Copy + TryInto<i64> + TryFrom<i64>> Atomic<T> {
    fn tracked(&self) -> &Tracked {
        self.tracked.get_or_init(|| Tracked {
            value: AtomicI64::new(Self::widen(self.initial)),
            sleepers: AtomicUsize::new(0),
            queue: Default::default(),
        })
    }

    fn widen(value: T) -> i64 {
        value.try_into().ok().expect("the models use small values")
    }

    fn narrow(value: i64) -> T {
        T::try_from(value).ok().expect("it was stored as one")
    }

    pub fn load(&self, order: Ordering) -> T {
        Self::narrow(self.tracked().value.load(order))
    }

    pub fn store(&self, value: T, order: Ordering) {
        self.tracked().value.store(Self::widen(value), order);
    }

    pub fn fetch_add(&self, amount: T, order: Ordering) -> T {
        Self::narrow(self.tracked().value.fetch_add(Self::widen(amount), order))
    }

    /// Orders nothing if it fails.
    pub fn cmpxchg(&self, old: T, new: T, order: Ordering) -> Result<T, T> {
        let value = &self.tracked().value;
        let result = value.compare_exchange(Self::widen(old), Self::widen(new), order, Relaxed);
        // To loom, a sequentially consistent change only acquires and releases.
        if result.is_ok() && order == Full {
            fence(Full);
        }
        result.map(Self::narrow).map_err(Self::narrow)
    }
}

/// # Safety
///
/// `word` must be valid.
pub unsafe fn rdma_helper_wait_until_clear(word: *const Atomic<i32>, mask: i32) {
    // SAFETY: Guaranteed by the caller.
    let word = unsafe { &*word };
    let (tracked, is_set) = (word.tracked(), || word.load(Relaxed) & mask != 0);
    if !is_set() {
        return;
    }
    let mut lock = tracked.queue.0.lock().expect("nobody has panicked");
    tracked.sleepers.fetch_add(1, Relaxed);
    fence(Full);
    while is_set() {
        lock = tracked.queue.1.wait(lock).expect("nobody has panicked");
    }
    tracked.sleepers.fetch_sub(1, Relaxed);
}

/// Like the kernel, this looks for sleepers without a lock or a barrier.
///
/// # Safety
///
/// `word` must be valid.
pub unsafe fn rdma_helper_wake_waiters(word: *const Atomic<i32>) {
    // SAFETY: Guaranteed by the caller.
    let tracked = unsafe { &*word }.tracked();
    if tracked.sleepers.load(Relaxed) != 0 {
        let _lock = tracked.queue.0.lock();
        tracked.queue.1.notify_all();
    }
}
