// SPDX-License-Identifier: GPL-2.0

//! Processes of userspace, as callers and as the owners of objects.

use core::ptr::NonNull;

use kernel::task::Kuid;
use rdma_sys as sys;

/// Returns whether the current task has a real-time or deadline scheduling policy.
#[inline]
pub fn is_real_time() -> bool {
    // SAFETY: The function has no preconditions.
    unsafe { sys::rdma_helper_current_is_real_time() }
}

/// A counted reference to the `struct pid` of a process. Unlike a number it is never reused, and it
/// means the same in every PID namespace. It may be dropped in any context.
///
/// # Invariants
///
/// The pointer owns a reference.
#[derive(PartialEq, Eq)]
pub struct Pid(NonNull<sys::pid>);

// SAFETY: Its reference count is atomic.
unsafe impl Send for Pid {}
// SAFETY: The methods only read, in ways that allow concurrent changes.
unsafe impl Sync for Pid {}

impl Pid {
    /// Returns the process with `number` in the caller's PID namespace.
    pub fn find(number: u32) -> Option<Self> {
        // SAFETY: The function takes any number.
        let found = unsafe { sys::find_get_pid(number.try_into().ok()?) };
        // INVARIANT: The call took a reference.
        NonNull::new(found).map(Self).filter(Self::is_alive)
    }

    /// Returns its number in the caller's PID namespace, if it has one there.
    pub fn number(&self) -> Option<u32> {
        // SAFETY: By the invariant.
        let number = unsafe { sys::pid_vnr(self.0.as_ptr()) };
        number.try_into().ok().filter(|number| *number != 0)
    }

    /// Returns whether the process exists, if only as a zombie. Any context.
    pub fn is_alive(&self) -> bool {
        // SAFETY: By the invariant.
        unsafe { sys::rdma_helper_pid_has_process(self.0.as_ptr()) }
    }
}

impl Clone for Pid {
    fn clone(&self) -> Self {
        // SAFETY: By the invariant.
        unsafe { sys::rdma_helper_get_pid(self.0.as_ptr()) };
        // INVARIANT: The reference was just taken.
        Self(self.0)
    }
}

impl Drop for Pid {
    fn drop(&mut self) {
        // SAFETY: `self` owns a reference.
        unsafe { sys::put_pid(self.0.as_ptr()) };
    }
}

/// A process, with the user and the name that it had at one time.
#[derive(Clone)]
pub struct Process {
    /// What identifies it.
    pub pid: Pid,
    /// Its effective user.
    pub user: Kuid,
    /// Its `comm`, padded with zeros.
    pub name: [u8; 16],
}

impl Process {
    /// Returns the calling one. Process context.
    pub fn current() -> Option<Self> {
        let mut name = [0; 16];
        // SAFETY: The function fills an array of that size.
        unsafe { sys::rdma_helper_get_process_name(&mut name) };
        Some(Self {
            // SAFETY: The function has no preconditions.
            // INVARIANT: It takes a reference.
            pid: Pid(NonNull::new(unsafe {
                sys::rdma_helper_get_current_process()
            })?),
            user: Kuid::current_euid(),
            name,
        })
    }

    /// Returns whether `other` is the same process, and has not become another user's.
    pub fn is(&self, other: &Self) -> bool {
        self.pid == other.pid && self.user == other.user
    }
}
