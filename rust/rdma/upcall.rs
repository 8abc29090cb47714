// SPDX-License-Identifier: GPL-2.0

//! The way back from the driver's state to an object of ib_core, which ends before that is freed.

use core::ptr;

use kernel::{
    new_spinlock_irq,
    prelude::*,
    sync::{
        atomic::{
            Atomic,
            Relaxed, //
        },
        Arc,
        SpinLockIrq, //
    },
};
use rdma_sys as sys;

/// # Invariants
///
/// `object` is null or alive, and changes only under `calls`.
#[pin_data]
pub(super) struct Upcall {
    object: Atomic<*mut c_void>,
    #[pin]
    calls: SpinLockIrq<()>,
}

/// An event handler of a consumer.
pub(super) type Handler = Option<unsafe extern "C" fn(*mut sys::ib_event, *mut c_void)>;

impl Upcall {
    /// Calls are made only while the returned [`Owner`] exists.
    ///
    /// # Safety
    ///
    /// `object` must outlive the owner.
    pub(super) unsafe fn new<C>(object: *mut C) -> Result<(Owner, Arc<Self>)> {
        // INVARIANT: Guaranteed by the caller.
        let init = pin_init!(Self {
            object: Atomic::new(object.cast()),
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

    /// Returns the object's address, or null once it has gone. It may go at any time.
    #[inline]
    pub(super) fn peek<C>(&self) -> *mut C {
        self.object.load(Relaxed).cast()
    }
}

/// Ends the calls of an [`Upcall`] when it is dropped.
pub(super) struct Owner(Arc<Upcall>);

impl Owner {
    /// Waits for a call that is running, and allows no more.
    pub(super) fn revoke(&self) {
        let _calls = self.0.calls.lock();
        self.0.object.store(ptr::null_mut(), Relaxed);
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        self.revoke();
    }
}

/// # Safety
///
/// `handler` and `context` must belong to `object`, a live CQ, QP or SRQ of `device`.
pub(super) unsafe fn raise<C>(
    device: *mut sys::ib_device,
    object: *mut C,
    handler: Handler,
    context: *mut c_void,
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
        // SAFETY: Guaranteed by the caller. A handler takes any context.
        unsafe { handler(&mut event, context) };
    }
}
