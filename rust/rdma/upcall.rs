// SPDX-License-Identifier: GPL-2.0

//! Calls from the driver to the consumer of a CQ, QP or SRQ.
//!
//! The driver's state can outlive ib_core's object, and exists before the consumer has finished
//! setting that object up. So calls go through an [`Upcall`], which ignores them at those times.

use core::ptr;

use kernel::{
    prelude::*,
    sync::{
        atomic::{
            Atomic,
            Relaxed, //
        },
        Arc,
    },
};
use rdma_sys as sys;

use crate::compat::{
    new_spinlock_irq,
    SpinLockIrq, //
};

/// # Invariants
///
/// `object` is null or alive, and changes only under `calls`.
#[pin_data]
pub(super) struct Upcall<T = ()> {
    /// The work queues of a kernel consumer's QP or SRQ, or `()` for a CQ.
    pub(super) data: T,
    object: Atomic<*mut c_void>,
    #[pin]
    calls: SpinLockIrq<()>,
}

/// An event handler of a consumer.
pub(super) type Handler = Option<unsafe extern "C" fn(*mut sys::ib_event, *mut c_void)>;

impl<T> Upcall<T> {
    /// Calls are made only after [`Owner::enable`], and while that owner exists. May sleep.
    pub(super) fn new(data: T) -> Result<(Owner<T>, Arc<Self>)> {
        // INVARIANT: The object is null.
        let init = pin_init!(Self {
            data,
            object: Atomic::new(ptr::null_mut()),
            calls <- new_spinlock_irq!(()),
        });
        let upcall = Arc::pin_init(init, GFP_KERNEL_ACCOUNT)?;
        Ok((Owner(upcall.clone()), upcall))
    }

    /// Gives `call` the object if it is alive, with interrupts off and no other call running.
    #[inline]
    pub(super) fn with<C>(&self, call: impl FnOnce(*mut C)) {
        let _calls = self.calls.lock();
        let object = self.peek::<C>();
        if !object.is_null() {
            call(object);
        }
    }

    /// Returns the object's address, or null while calls are not allowed. It may go at any time.
    #[inline]
    pub(super) fn peek<C>(&self) -> *mut C {
        self.object.load(Relaxed).cast()
    }
}

/// Ends the calls of an [`Upcall`] when it is dropped.
pub(super) struct Owner<T = ()>(Arc<Upcall<T>>);

impl<T> Owner<T> {
    #[inline]
    pub(super) fn data(&self) -> &T {
        &self.0.data
    }

    /// Allows calls.
    ///
    /// # Safety
    ///
    /// `object` must outlive `self`, and be ready for calls to its handlers.
    pub(super) unsafe fn enable<C>(&self, object: *mut C) {
        if self.0.peek::<C>().is_null() {
            let _calls = self.0.calls.lock();
            // INVARIANT: Guaranteed by the caller.
            self.0.object.store(object.cast(), Relaxed);
        }
    }

    /// Waits for a call that is running, and allows none until the next [`Self::enable`].
    pub(super) fn revoke(&self) {
        let _calls = self.0.calls.lock();
        self.0.object.store(ptr::null_mut(), Relaxed);
    }
}

impl<T> Drop for Owner<T> {
    fn drop(&mut self) {
        self.revoke();
    }
}

/// # Safety
///
/// `handler` and `private` must belong to `object`, a live CQ, QP or SRQ of `device`.
pub(super) unsafe fn raise<C>(
    device: *mut sys::ib_device,
    object: *mut C,
    handler: Handler,
    private: *mut c_void,
    event: sys::ib_event_type,
) {
    let mut event = sys::ib_event {
        device,
        event,
        ..Default::default()
    };
    // All three are pointers in one union.
    event.element.qp = object.cast();
    if let Some(handler) = handler {
        // SAFETY: Guaranteed by the caller. A handler may be called in atomic context.
        unsafe { handler(&mut event, private) };
    }
}
