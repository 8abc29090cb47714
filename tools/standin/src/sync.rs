// SPDX-License-Identifier: GPL-2.0

//! `kernel::sync` for a single thread.

use std::{
    cell::{
        RefCell,
        RefMut, //
    },
    ops::Deref,
    sync::Arc as Counted,
};

use pinned_init::PinInit;

use crate::{
    alloc::AllocError,
    prelude::Result, //
};

#[path = "../../../rust/sync"]
mod real {
    pub mod drainable;
    #[path = "../../tools/standin/src/per_cpu.rs"]
    mod per_cpu;
    mod word;
}

pub use real::drainable::{
    Drainable,
    DrainableRef, //
};

pub struct Arc<T>(Counted<T>);

impl<T> Arc<T> {
    pub fn new(value: T, _: u32) -> Result<Self, AllocError> {
        Ok(Self(Counted::new(value)))
    }

    pub fn ptr_eq(this: &Self, other: &Self) -> bool {
        Counted::ptr_eq(&this.0, &other.0)
    }

    pub fn pin_init(init: impl PinInit<T>, _: u32) -> Result<Self> {
        let mut place = Counted::<T>::new_uninit();
        let slot = Counted::get_mut(&mut place)
            .expect("it is new")
            .as_mut_ptr();
        // SAFETY: The slot is valid, and an `Arc` never moves its value.
        let Ok(()) = unsafe { init.__pinned_init(slot) };
        // SAFETY: It has just been initialised.
        Ok(Self(unsafe { place.assume_init() }))
    }
}

impl<T> Clone for Arc<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Deref for Arc<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

/// Panics where the real one would deadlock.
pub struct SpinLockIrq<T>(pub RefCell<T>);

impl<T> SpinLockIrq<T> {
    pub fn lock(&self) -> RefMut<'_, T> {
        self.0.borrow_mut()
    }
}

#[macro_export]
macro_rules! new_spinlock_irq {
    ($value:expr) => {
        $crate::sync::SpinLockIrq(::std::cell::RefCell::new($value))
    };
}

pub mod atomic {
    use std::{
        cell::Cell,
        sync::atomic::Ordering, //
    };

    pub use Ordering::{
        Acquire,
        Relaxed,
        Release,
        SeqCst as Full, //
    };

    #[repr(transparent)]
    pub struct Atomic<T>(Cell<T>);

    impl<T: Copy> Atomic<T> {
        pub const fn new(value: T) -> Self {
            Self(Cell::new(value))
        }

        pub fn as_ptr(&self) -> *mut T {
            self.0.as_ptr()
        }

        /// # Safety
        ///
        /// `word` must be aligned, and valid for `'a`.
        pub unsafe fn from_ptr<'a>(word: *mut T) -> &'a Self {
            // SAFETY: The layouts agree, and the caller guarantees the rest.
            unsafe { &*word.cast() }
        }

        pub fn load(&self, _: Ordering) -> T {
            self.0.get()
        }

        pub fn store(&self, value: T, _: Ordering) {
            self.0.set(value);
        }

        pub fn cmpxchg(&self, old: T, new: T, _: Ordering) -> Result<T, T>
        where
            T: PartialEq,
        {
            match self.0.get() {
                found if found == old => Ok(self.0.replace(new)),
                found => Err(found),
            }
        }
    }

    impl Atomic<u64> {
        pub fn fetch_add(&self, amount: u64, _: Ordering) -> u64 {
            self.0.replace(self.0.get() + amount)
        }
    }
}

pub mod rcu {
    pub struct Guard;

    pub fn read_lock() -> Guard {
        Guard
    }
}
