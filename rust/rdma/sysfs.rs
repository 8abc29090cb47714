// SPDX-License-Identifier: GPL-2.0

//! The files in a device's sysfs folder: `parent`, which names its interface, and the switches.

use core::ptr;

use kernel::{
    error::{
        from_result,
        to_result, //
    },
    prelude::*,
    sync::atomic::{
        Atomic,
        Relaxed, //
    },
    types::Opaque,
};
use rdma_sys as sys;

use super::{
    device::{
        self,
        Operations, //
    },
    Driver, //
};

/// A sysfs attribute, and its index in [`Operations::SWITCHES`] if it is a switch.
#[repr(C)]
struct File {
    attribute: sys::device_attribute,
    switch: Option<usize>,
}

/// A `struct attribute_group`, with the allocations that it points into. They never change or move.
pub(super) struct Files {
    _files: KVec<Opaque<File>>,
    _list: KVec<*mut sys::attribute>,
    group: KBox<sys::attribute_group>,
}

impl Files {
    pub(super) fn new<D: Driver>() -> Result<Self> {
        let file = |name: &'static CStr, mode, show, switch| {
            let mut attribute = sys::device_attribute::default();
            (attribute.attr.name, attribute.attr.mode) = (name.as_char_ptr(), mode);
            attribute.__bindgen_anon_1.show = Some(show);
            // SAFETY: The attribute is valid.
            unsafe { sys::rdma_helper_sysfs_attr_init(&mut attribute.attr) };
            File { attribute, switch }
        };
        // There is also `parent`, and the list ends with a null.
        let count = D::Device::SWITCHES.len().saturating_add(2);
        let mut files = KVec::with_capacity(count, GFP_KERNEL)?;
        files.push_within_capacity(Opaque::new(file(c"parent", 0o444, show_parent, None)))?;
        for (index, switch) in D::Device::SWITCHES.iter().enumerate() {
            let mut file = file(switch.name, 0o644, show_switch::<D>, Some(index));
            file.attribute.__bindgen_anon_2.store = Some(store_switch::<D>);
            files.push_within_capacity(Opaque::new(file))?;
        }

        let mut list = KVec::with_capacity(count, GFP_KERNEL)?;
        for file in &files {
            // A `File` starts with its `struct attribute`.
            list.push_within_capacity(file.get().cast())?;
        }
        list.push_within_capacity(ptr::null_mut())?;
        let mut group = KBox::new(sys::attribute_group::default(), GFP_KERNEL)?;
        group.__bindgen_anon_2.attrs = list.as_mut_ptr();
        Ok(Self {
            _files: files,
            _list: list,
            group,
        })
    }

    /// Returns the value for `ib_device_ops.device_group`, which is valid as long as `self`.
    pub(super) fn group(&self) -> *const sys::attribute_group {
        &raw const *self.group
    }
}

/// # Safety
///
/// Only sysfs may call this, for a file of [`Files`].
unsafe extern "C" fn show_parent(
    folder: *mut sys::device,
    _: *mut sys::device_attribute,
    out: *mut c_char,
) -> isize {
    // SAFETY: The folder is that of an RDMA device, which is alive during the call.
    let device = unsafe { sys::rdma_helper_device_to_ibdev(folder) };
    from_result(|| {
        // SAFETY: As above.
        let netdev = unsafe { device::netdev(device) }?;
        // SAFETY: The interface is held.
        let name = unsafe { &raw const (*netdev.as_raw()).name };
        // SAFETY: `out` is a sysfs buffer. The precision bounds a name that is being changed.
        Ok(unsafe { sys::sysfs_emit(out, c"%.15s\n".as_char_ptr(), name) } as isize)
    })
}

/// # Safety
///
/// `folder` must be that of a device of `D` that stays alive for `'a`, and `file` one of [`Files`].
unsafe fn switch<'a, D: Driver>(
    folder: *mut sys::device,
    file: *mut sys::device_attribute,
) -> Result<&'a Atomic<bool>> {
    // SAFETY: The attribute is the start of a `File`, whose switch never changes.
    let index = unsafe { (*file.cast::<File>()).switch }.ok_or(EINVAL)?;
    let switch = D::Device::SWITCHES.get(index).ok_or(EINVAL)?;
    // SAFETY: Guaranteed by the caller.
    let device = unsafe { sys::rdma_helper_device_to_ibdev(folder) };
    // SAFETY: As above.
    Ok((switch.value)(unsafe { device::state::<D>(device) }))
}

/// # Safety
///
/// Only sysfs may call this, for a file of [`Files`].
unsafe extern "C" fn show_switch<D: Driver>(
    folder: *mut sys::device,
    file: *mut sys::device_attribute,
    out: *mut c_char,
) -> isize {
    from_result(|| {
        // SAFETY: sysfs keeps the device during the call.
        let on = unsafe { switch::<D>(folder, file) }?.load(Relaxed);
        // SAFETY: `out` is a sysfs buffer, and the argument suits the format.
        Ok(unsafe { sys::sysfs_emit(out, c"%d\n".as_char_ptr(), c_int::from(on)) } as isize)
    })
}

/// # Safety
///
/// Only sysfs may call this, for a file of [`Files`].
unsafe extern "C" fn store_switch<D: Driver>(
    folder: *mut sys::device,
    file: *mut sys::device_attribute,
    text: *const c_char,
    size: usize,
) -> isize {
    from_result(|| {
        let mut on = false;
        // SAFETY: sysfs passes a C string.
        to_result(unsafe { sys::kstrtobool(text, &mut on) })?;
        // SAFETY: sysfs keeps the device during the call.
        unsafe { switch::<D>(folder, file) }?.store(on, Relaxed);
        Ok(size.try_into()?)
    })
}
