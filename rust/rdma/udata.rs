// SPDX-License-Identifier: GPL-2.0

//! What passes between the driver and its provider: private parts of commands, and mappings.

use kernel::{
    error::to_result,
    mm::virt::VmaNew,
    new_mutex,
    page::PAGE_SIZE,
    prelude::*,
    rbtree::RBTree,
    sync::{
        Arc,
        Mutex, //
    },
};
use rdma_sys as sys;
use zerocopy::Immutable;

use super::object::{
    errno,
    Object, //
};
use crate::shared::SharedMemory;

/// The memory that a context may map, by its offset in pages, and the next offset.
type Offers = Mutex<(RBTree<usize, Arc<SharedMemory>>, usize)>;
type Context = Object<sys::ib_ucontext, Arc<Offers>>;

/// The private part of a userspace command. Its methods may sleep.
#[repr(transparent)]
pub struct Udata(kernel::types::Opaque<sys::ib_udata>);

impl Udata {
    /// # Safety
    ///
    /// `udata` must be null, or belong for `'a` to a command of this task on a device of ours.
    pub(super) unsafe fn from_raw<'a>(udata: *mut sys::ib_udata) -> Option<&'a Self> {
        // SAFETY: `Self` is transparent, and the caller guarantees the rest.
        unsafe { udata.cast::<Self>().as_ref() }
    }

    /// Reads a request, which may be followed only by zeros.
    pub fn request<T: FromBytes>(&self) -> Result<T> {
        let (mut request, size) = (T::new_zeroed(), size_of::<T>());
        // SAFETY: The call writes `size` bytes, and any bytes are a `T`.
        to_result(unsafe {
            sys::_ib_copy_validate_udata_in(self.0.get(), (&raw mut request).cast(), size, size)
        })?;
        Ok(request)
    }

    /// Writes a response, or fails with `EINVAL` if the process left too little room.
    pub fn respond<T: IntoBytes + Immutable>(&self, response: &T) -> Result {
        let bytes = response.as_bytes();
        // SAFETY: The command is under way.
        if unsafe { (*self.0.get()).outlen } < bytes.len() {
            return Err(EINVAL);
        }
        // SAFETY: The call reads that many bytes.
        to_result(unsafe {
            sys::_ib_respond_udata(self.0.get(), bytes.as_ptr().cast(), bytes.len())
        })
    }

    /// Lets the calling context map `memory`.
    pub fn offer(&self, memory: Arc<SharedMemory>) -> Result<MmapEntry> {
        // SAFETY: A userspace udata is part of its command's bundle.
        let context = unsafe { sys::rdma_helper_udata_context(self.0.get()) };
        if context.is_null() {
            return Err(EINVAL);
        }
        // SAFETY: The context is ours, and outlives the command.
        let offers = unsafe { Context::get(context) }.clone();
        let mut guard = offers.lock();
        let (page, pages) = (guard.1, memory.slice().size() / PAGE_SIZE);
        let next = page
            .checked_add(pages)
            .filter(|next| *next < isize::MAX as usize / PAGE_SIZE);
        guard.1 = next.ok_or(ENOMEM)?;
        guard
            .0
            .try_create_and_insert(page, memory, GFP_KERNEL_ACCOUNT)?;
        drop(guard);
        Ok(MmapEntry { offers, page })
    }
}

/// Keeps memory open to `mmap`. Dropping it may sleep, and leaves existing mappings alone.
pub struct MmapEntry {
    offers: Arc<Offers>,
    page: usize,
}

impl MmapEntry {
    /// Returns the offset at which to map.
    pub fn offset(&self) -> u64 {
        self.page.wrapping_mul(PAGE_SIZE) as u64
    }
}

impl Drop for MmapEntry {
    fn drop(&mut self) {
        self.offers.lock().0.remove(&self.page);
    }
}

pub(super) fn install(ops: &mut sys::ib_device_ops) {
    ops.size_ib_ucontext = Context::SIZE;
    ops.alloc_ucontext = Some(alloc);
    ops.dealloc_ucontext = Some(dealloc);
    ops.disassociate_ucontext = Some(disassociate);
    ops.mmap = Some(mmap);
}

/// # Safety
///
/// Only ib_core may call this, as `alloc_ucontext`.
unsafe extern "C" fn alloc(context: *mut sys::ib_ucontext, _: *mut sys::ib_udata) -> c_int {
    errno(|| {
        let offers = Arc::pin_init(new_mutex!((RBTree::new(), 1)), GFP_KERNEL_ACCOUNT)?;
        // SAFETY: ib_core allocated the size that `install` gave it.
        unsafe { Context::fill(context, offers) };
        Ok(())
    })
}

/// # Safety
///
/// Only ib_core may call this, as `dealloc_ucontext`.
unsafe extern "C" fn dealloc(context: *mut sys::ib_ucontext) {
    // SAFETY: This is the last call on a context that `alloc` filled.
    drop(unsafe { Context::take(context) });
}

/// Mappings hold only ordinary pages, so a device can go while they remain.
extern "C" fn disassociate(_: *mut sys::ib_ucontext) {}

/// # Safety
///
/// Only ib_core may call this, as `mmap`.
unsafe extern "C" fn mmap(context: *mut sys::ib_ucontext, vma: *mut sys::vm_area_struct) -> c_int {
    errno(|| {
        // SAFETY: ib_core passes a live context.
        let offers = unsafe { Context::get(context) };
        // SAFETY: The area is being set up by this task.
        let page = unsafe { (*vma).vm_pgoff };
        let memory = offers.lock().0.get(&page).cloned().ok_or(EINVAL)?;
        // SAFETY: As above.
        memory.map(unsafe { VmaNew::from_raw(vma.cast()) })
    })
}
