// SPDX-License-Identifier: GPL-2.0

//! What differs between the supported series of Linux. No other Rust code may depend on the series.
//!
//! Where a few lines work on every series, they are used on all. For the rest, `Kbuild` probes the
//! kernel and sets a `has_` flag, since distributions backport features. The C side is
//! `helpers/compat.h`.

#[cfg(has_network_errors)]
pub use kernel::error::code::{
    EAFNOSUPPORT,
    ENETUNREACH,
    ENOBUFS,
    EOPNOTSUPP, //
};
#[cfg(has_spinlock_irq)]
pub use kernel::{
    interrupt::local_interrupt_disable,
    new_spinlock_irq,
    sync::SpinLockIrq, //
};
use rdma_sys as sys;

#[cfg(not(has_network_errors))]
pub use self::errors::*;
#[cfg(not(has_spinlock_irq))]
pub use {
    self::interrupts::*,
    crate::new_spinlock_irq, //
};

/// Orders all memory accesses before it against all after it, as other CPUs see them.
#[inline]
pub fn smp_mb() {
    // SAFETY: It has no requirements.
    unsafe { kernel::bindings::smp_mb() };
}

/// Like [`smp_mb`], for writes only.
#[inline]
pub fn smp_wmb() {
    // SAFETY: It has no requirements.
    unsafe { kernel::bindings::smp_wmb() };
}

/// Sleeps until every RCU reader that has begun has ended.
pub fn synchronize_rcu() {
    // SAFETY: It has no requirements.
    unsafe { sys::synchronize_rcu() };
}

/// Sleeps until every RCU callback that is queued has run.
pub fn rcu_barrier() {
    // SAFETY: It has no requirements.
    unsafe { sys::rcu_barrier() };
}

/// Converts a limit for `ib_device_attr`, whose fields are signed in Linux 7.2. One that is too
/// large for them becomes their largest value.
pub(crate) fn device_limit<T: TryFrom<u32> + Default>(limit: u32) -> T {
    T::try_from(limit.min(i32::MAX.unsigned_abs())).unwrap_or_default()
}

/// Conversions that lose nothing. The build fails where one would.
#[expect(clippy::cast_possible_truncation, reason = "each asserts that it fits")]
pub mod casts {
    /// Narrows a constant.
    pub const fn u32_into_u8<const N: u32>() -> u8 {
        const { assert!(N <= u8::MAX as u32) };
        N as u8
    }

    /// Narrows a constant.
    pub const fn u32_into_u16<const N: u32>() -> u16 {
        const { assert!(N <= u16::MAX as u32) };
        N as u16
    }

    /// Converts an address or a length from userspace.
    pub const fn u64_as_usize(value: u64) -> usize {
        const { assert!(usize::BITS >= u64::BITS) };
        value as usize
    }
}

#[cfg(not(has_network_errors))]
#[expect(missing_docs, reason = "the names of errno(3)")]
mod errors {
    use kernel::{
        bindings,
        error::Error, //
    };

    const fn error<const ERRNO: u32>() -> Error {
        const { assert!(ERRNO > 0 && ERRNO <= bindings::MAX_ERRNO) };
        // SAFETY: In the kernels that lack these codes, an `Error` is nothing but a negated errno,
        // and this one is in range.
        unsafe { core::mem::transmute::<i32, Error>((ERRNO as i32).wrapping_neg()) }
    }

    pub const EAFNOSUPPORT: Error = error::<{ bindings::EAFNOSUPPORT }>();
    pub const ENETUNREACH: Error = error::<{ bindings::ENETUNREACH }>();
    pub const ENOBUFS: Error = error::<{ bindings::ENOBUFS }>();
    pub const EOPNOTSUPP: Error = error::<{ bindings::EOPNOTSUPP }>();
}

/// Guards can be dropped in any order, so none can keep the state of interrupts as
/// `spin_lock_irqsave` does. Each CPU counts its guards instead, and the last restores that state.
#[cfg(not(has_spinlock_irq))]
mod interrupts {
    use kernel::{
        bindings,
        ffi::c_char,
        sync::lock::{
            spinlock::SpinLockBackend,
            Backend,
            Lock, //
        },
        types::NotThreadSafe,
    };
    use rdma_sys as sys;

    /// Keeps this CPU's interrupts off.
    ///
    /// # Invariants
    ///
    /// It is counted in this CPU's `rdma_interrupts`.
    pub struct LocalInterruptDisabled(NotThreadSafe);

    /// Turns this CPU's interrupts off until the result is dropped.
    #[inline]
    pub fn local_interrupt_disable() -> LocalInterruptDisabled {
        // SAFETY: With interrupts off, nothing else uses this CPU's variable.
        let (flags, state) = unsafe {
            let flags = sys::rdma_helper_local_irq_save();
            (flags, &mut *sys::rdma_helper_interrupts())
        };
        if state.guards == 0 {
            state.flags = flags;
        }
        // INVARIANT: It is counted here.
        state.guards = state.guards.wrapping_add(1);
        LocalInterruptDisabled(NotThreadSafe)
    }

    impl Drop for LocalInterruptDisabled {
        #[inline]
        fn drop(&mut self) {
            // SAFETY: Interrupts are still off, so nothing else uses this CPU's variable.
            let state = unsafe { &mut *sys::rdma_helper_interrupts() };
            state.guards = state.guards.wrapping_sub(1);
            if state.guards == 0 {
                // SAFETY: The first guard saved these flags on this CPU.
                unsafe { sys::rdma_helper_local_irq_restore(state.flags) };
            }
        }
    }

    /// A spinlock that is held with interrupts off, except on a real-time kernel.
    pub type SpinLockIrq<T> = Lock<T, SpinLockIrqBackend>;

    /// Creates the initialiser of a [`SpinLockIrq`], with a lock class of its own.
    #[macro_export]
    macro_rules! new_spinlock_irq {
        ($value:expr) => {
            $crate::compat::SpinLockIrq::new(
                $value,
                ::kernel::optional_name!(),
                ::kernel::static_lock_class!(),
            )
        };
    }

    /// The backend of [`SpinLockIrq`].
    pub struct SpinLockIrqBackend;

    /// A real-time kernel's spinlocks sleep, and its interrupt handlers are threads.
    const HOLDS_INTERRUPTS_OFF: bool = !cfg!(CONFIG_PREEMPT_RT);

    // SAFETY: `SpinLockBackend` does the locking. `relock` is the default, which calls `lock`.
    unsafe impl Backend for SpinLockIrqBackend {
        type State = bindings::spinlock_t;
        type GuardState = ();

        unsafe fn init(
            lock: *mut Self::State,
            name: *const c_char,
            key: *mut bindings::lock_class_key,
        ) {
            // SAFETY: The requirements are the same.
            unsafe { SpinLockBackend::init(lock, name, key) };
        }

        #[inline]
        unsafe fn lock(lock: *mut Self::State) {
            // `unlock` takes the guard up again.
            core::mem::forget(HOLDS_INTERRUPTS_OFF.then(local_interrupt_disable));
            // SAFETY: The requirements are the same.
            unsafe { SpinLockBackend::lock(lock) }
        }

        #[inline]
        unsafe fn try_lock(lock: *mut Self::State) -> Option<()> {
            let interrupts = HOLDS_INTERRUPTS_OFF.then(local_interrupt_disable);
            // SAFETY: The requirements are the same.
            unsafe { SpinLockBackend::try_lock(lock) }.map(|()| core::mem::forget(interrupts))
        }

        #[inline]
        unsafe fn unlock(lock: *mut Self::State, (): &()) {
            // SAFETY: The requirements are the same.
            unsafe { SpinLockBackend::unlock(lock, &()) };
            if HOLDS_INTERRUPTS_OFF {
                // INVARIANT: Taking the lock has left one counted.
                drop(LocalInterruptDisabled(NotThreadSafe));
            }
        }

        unsafe fn assert_is_held(lock: *mut Self::State) {
            // SAFETY: The requirements are the same.
            unsafe { SpinLockBackend::assert_is_held(lock) };
        }
    }
}
