// SPDX-License-Identifier: GPL-2.0

//! A driver's own netlink attributes of an object (`RDMA_NLDEV_ATTR_DRIVER`), which `rdma -dd
//! resource show` prints.

use kernel::{
    error::to_result,
    prelude::*, //
};
use rdma_sys as sys;

/// A list of named values, within a netlink message.
///
/// # Invariants
///
/// The message is being filled by this thread.
pub struct DriverAttrs(*mut sys::sk_buff);

impl DriverAttrs {
    /// Adds what `fill` lists to `message`. On failure ib_core cancels the object's whole
    /// entry, so the nest need not be closed.
    ///
    /// # Safety
    ///
    /// `message` must be a netlink message that this thread is filling.
    pub(super) unsafe fn add_to(
        message: *mut sys::sk_buff,
        fill: impl FnOnce(&mut Self) -> Result,
    ) -> Result {
        // SAFETY: Guaranteed by the caller.
        let start = unsafe { sys::rdma_helper_start_driver_attrs(message) };
        if start.is_null() {
            return Err(EMSGSIZE);
        }
        // INVARIANT: Guaranteed by the caller.
        fill(&mut Self(message))?;
        // SAFETY: `start` is in this message.
        unsafe { sys::rdma_helper_nla_nest_end(message, start) };
        Ok(())
    }

    /// Adds a number.
    pub fn number(&mut self, name: &CStr, value: impl Into<u64>) -> Result {
        // SAFETY: The message is ours to fill, and the name is copied.
        to_result(unsafe { sys::rdma_nl_put_driver_u64(self.0, name.as_char_ptr(), value.into()) })
    }

    /// Adds a string.
    pub fn text(&mut self, name: &CStr, value: &CStr) -> Result {
        let (name, value) = (name.as_char_ptr(), value.as_char_ptr());
        // SAFETY: The message is ours to fill, and both strings are copied.
        to_result(unsafe { sys::rdma_nl_put_driver_string(self.0, name, value) })
    }
}
