// SPDX-License-Identifier: GPL-2.0

//! Ending a worker's wait as `SIGKILL` ends a process's. The worker lives on.

use kernel::{
    current,
    sync::aref::ARef,
    task::Task,
    types::NotThreadSafe, //
};
use rdma_sys as sys;

/// While this exists, a [`Killer`] makes the killable waits of the calling kernel thread fail.
/// Signals from processes stay ignored.
pub struct Killable(NotThreadSafe);

impl Killable {
    /// Returns `None` in a process, whose signals are its own.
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

/// The other end of a [`Killable`]. It should go first, or it could meet the thread's next one.
pub struct Killer(ARef<Task>);

impl Killer {
    /// Ends the thread's present killable wait, and any later one. Any context.
    pub fn kill(&self) {
        // SAFETY: The task is held.
        unsafe { sys::rdma_helper_send_sigkill(self.0.as_ptr().cast()) };
    }
}
