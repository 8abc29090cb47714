// SPDX-License-Identifier: GPL-2.0

//! Interrupting a kernel thread's killable sleep, such as a page fault that never resolves.
//!
//! The thread is sent a `SIGKILL` that it has allowed with `allow_kernel_signal`. That makes the
//! sleep fail, and does not end the thread.

use kernel::{
    current,
    sync::aref::ARef,
    task::Task,
    types::NotThreadSafe, //
};
use rdma_sys as sys;

/// While this exists, a [`Killer`] can make the killable sleeps of the calling kernel thread fail.
/// Signals from userspace stay ignored.
pub struct Killable(NotThreadSafe);

impl Killable {
    /// Returns `None` in a userspace task, which a `SIGKILL` would really kill.
    pub fn new() -> Option<(Self, Killer)> {
        let task = current!();
        task.mm().is_none().then(|| {
            // SAFETY: The call only changes how the calling thread takes the signal.
            unsafe { sys::rdma_helper_allow_kernel_sigkill() };
            (Self(NotThreadSafe), Killer(ARef::from(&**task)))
        })
    }
}

impl Drop for Killable {
    fn drop(&mut self) {
        // SAFETY: As above. It also discards the signal, if that has been sent.
        unsafe { sys::rdma_helper_disallow_sigkill() };
    }
}

/// Sends the signal to the thread of a [`Killable`]. Drop it before that `Killable`, or it could
/// interrupt the thread's next work item.
pub struct Killer(ARef<Task>);

impl Killer {
    /// Interrupts the thread's killable sleep, and every later one until the [`Killable`] is
    /// dropped. Any context.
    pub fn kill(&self) {
        // SAFETY: `self` holds a reference to the task.
        unsafe { sys::rdma_helper_send_sigkill(self.0.as_ptr().cast()) };
    }
}
