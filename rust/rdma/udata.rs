// SPDX-License-Identifier: GPL-2.0

//! The driver-specific request and response of a userspace command, `struct ib_udata`.

use kernel::{
    error::to_result,
    prelude::*,
    sync::Arc, //
};
use rdma_sys as sys;
use zerocopy::Immutable;

pub use super::mmap::MmapEntry;
use crate::{
    refusal::Refusal,
    require,
    shared::SharedMemory, //
};

/// The driver-specific part of a userspace command. Its methods may sleep.
#[repr(transparent)]
pub struct Udata(kernel::types::Opaque<sys::ib_udata>);

impl Udata {
    /// # Safety
    ///
    /// `udata` must be null, or belong for `'a` to a command of this thread on a device of ours.
    pub(super) unsafe fn from_raw<'a>(udata: *mut sys::ib_udata) -> Option<&'a Self> {
        // SAFETY: `Self` is transparent, and the caller guarantees the rest.
        unsafe { udata.cast::<Self>().as_ref() }
    }

    /// Reads a request, which may be followed only by zeros.
    pub fn request<T: FromBytes>(&self) -> Result<T, Refusal> {
        let (mut request, size) = (T::new_zeroed(), size_of::<T>());
        // SAFETY: The call writes `size` bytes, and any bytes are a `T`.
        to_result(unsafe {
            sys::_ib_copy_validate_udata_in(self.0.get(), (&raw mut request).cast(), size, size)
        })?;
        Ok(request)
    }

    /// Writes a response, or fails with `EINVAL` if userspace left too little room.
    pub fn respond<T: IntoBytes + Immutable>(&self, response: &T) -> Result<(), Refusal> {
        let bytes = response.as_bytes();
        // SAFETY: The command is under way.
        let room = unsafe { (*self.0.get()).outlen };
        require!(
            room >= bytes.len(),
            EINVAL,
            "provider",
            "the provider has left {room} bytes for a response of {size}",
            room,
            size = bytes.len(),
        );
        // SAFETY: The call reads that many bytes.
        to_result(unsafe {
            sys::_ib_respond_udata(self.0.get(), bytes.as_ptr().cast(), bytes.len())
        })?;
        Ok(())
    }

    /// Lets the caller's ucontext `mmap` `memory`, for as long as the result exists.
    pub fn insert_mmap_entry(&self, memory: Arc<SharedMemory>) -> Result<MmapEntry, Refusal> {
        // SAFETY: A userspace udata is part of its command's bundle.
        let ucontext = unsafe { sys::rdma_helper_udata_context(self.0.get()) };
        if ucontext.is_null() {
            return Err(Refusal::bug());
        }
        // SAFETY: The ucontext is ours, and outlives the command.
        Ok(unsafe { MmapEntry::insert(ucontext, memory) }?)
    }
}
