// SPDX-License-Identifier: GPL-2.0

//! The files in a device's sysfs folder: `parent`, its interface's name, and the switches.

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
        Operations,
        Switch, //
    },
    Driver, //
};

/// An attribute, followed by the switch that it stands for, if it does.
#[repr(C)]
struct File {
    attribute: sys::device_attribute,
    switch: Option<Switch>,
}

pub(super) struct Files {
    files: Opaque<[File; 3]>,
    list: Opaque<[*mut sys::attribute; 4]>,
    group: Opaque<sys::attribute_group>,
}

impl Files {
    pub(super) fn new<D: Driver>() -> Result<Pin<KBox<Self>>> {
        let file = |name: &CStr, mode, show| {
            let mut file = sys::device_attribute::default();
            (file.attr.name, file.attr.mode) = (name.as_char_ptr(), mode);
            file.__bindgen_anon_1.show = Some(show);
            // SAFETY: The attribute is valid.
            unsafe { sys::rdma_helper_sysfs_attr_init(&mut file.attr) };
            File {
                attribute: file,
                switch: None,
            }
        };
        let switch = |name, switch| {
            let mut file = file(name, 0o644, show_switch::<D>);
            file.attribute.__bindgen_anon_2.store = Some(store_switch::<D>);
            file.switch = Some(switch);
            file
        };
        let files = Opaque::new([
            file(c"parent", 0o444, show_parent),
            switch(c"tx_batching", Switch::TxBatching),
            switch(c"doorbell_batching", Switch::DoorbellBatching),
        ]);
        let this = KBox::pin(
            Self {
                files,
                list: Opaque::zeroed(),
                group: Opaque::zeroed(),
            },
            GFP_KERNEL,
        )?;

        // Each file starts with its attribute.
        let nth = |index| this.files.get().cast::<File>().wrapping_add(index).cast();
        let mut group = sys::attribute_group::default();
        group.__bindgen_anon_2.attrs = this.list.get().cast();
        // SAFETY: Nobody else has the files yet.
        unsafe {
            this.list
                .get()
                .write([nth(0), nth(1), nth(2), ptr::null_mut()])
        };
        // SAFETY: As above.
        unsafe { this.group.get().write(group) };
        Ok(this)
    }

    pub(super) fn group(&self) -> *const sys::attribute_group {
        self.group.get()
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
    let switch = unsafe { (*file.cast::<File>()).switch }.ok_or(EINVAL)?;
    // SAFETY: Guaranteed by the caller.
    let device = unsafe { sys::rdma_helper_device_to_ibdev(folder) };
    // SAFETY: As above.
    Ok(unsafe { device::state::<D>(device) }.switch(switch))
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
