// SPDX-License-Identifier: GPL-2.0

//! The driver's own files in a device's sysfs directory.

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
        SysfsAttr, //
    },
    Driver, //
};

/// A sysfs attribute, and its index in [`Operations::SYSFS_ATTRS`].
#[repr(C)]
struct File {
    attribute: sys::device_attribute,
    index: usize,
}

/// A `struct attribute_group`, with the allocations that it points into. They never change or move.
pub(super) struct Files {
    _files: KVec<Opaque<File>>,
    _list: KVec<*mut sys::attribute>,
    group: KBox<sys::attribute_group>,
}

impl Files {
    pub(super) fn new<D: Driver>() -> Result<Self> {
        let file = |name: &'static CStr, mode, show, index| {
            let mut attribute = sys::device_attribute::default();
            (attribute.attr.name, attribute.attr.mode) = (name.as_char_ptr(), mode);
            attribute.__bindgen_anon_1.show = Some(show);
            // SAFETY: The attribute is valid.
            unsafe { sys::rdma_helper_sysfs_attr_init(&mut attribute.attr) };
            File { attribute, index }
        };
        // The list ends with a null.
        let count = D::Device::SYSFS_ATTRS.len().saturating_add(1);
        let mut files = KVec::with_capacity(count, GFP_KERNEL)?;
        for (index, attr) in D::Device::SYSFS_ATTRS.iter().enumerate() {
            let file = match attr {
                SysfsAttr::NetdevName { name } => file(name, 0o444, show_netdev_name, index),
                SysfsAttr::Bool { name, .. } => {
                    let mut file = file(name, 0o644, show_bool::<D>, index);
                    file.attribute.__bindgen_anon_2.store = Some(store_bool::<D>);
                    file
                }
            };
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
unsafe extern "C" fn show_netdev_name(
    dev: *mut sys::device,
    _: *mut sys::device_attribute,
    out: *mut c_char,
) -> isize {
    // SAFETY: `dev` is embedded in an `ib_device`, which is alive during the call.
    let device = unsafe { sys::rdma_helper_device_to_ibdev(dev) };
    from_result(|| {
        // SAFETY: As above.
        let netdev = unsafe { device::netdev(device) }.map_err(|refusal| refusal.error)?;
        // SAFETY: The interface is held.
        let name = unsafe { &raw const (*netdev.as_raw()).name };
        // SAFETY: `out` is a sysfs buffer. The precision bounds a name that is being changed.
        Ok(unsafe { sys::sysfs_emit(out, c"%.15s\n".as_char_ptr(), name) } as isize)
    })
}

/// Returns the boolean of `file`, and its words.
///
/// # Safety
///
/// `dev` must be embedded in a device of `D` that stays alive for `'a`, and `file` one of
/// [`Files`].
unsafe fn bool_of<'a, D: Driver>(
    dev: *mut sys::device,
    file: *mut sys::device_attribute,
) -> Result<(&'a Atomic<bool>, Option<[&'static CStr; 2]>)> {
    // SAFETY: The attribute is the start of a `File`, whose index never changes.
    let index = unsafe { (*file.cast::<File>()).index };
    let Some(SysfsAttr::Bool { value, words, .. }) = D::Device::SYSFS_ATTRS.get(index) else {
        return Err(EINVAL);
    };
    // SAFETY: Guaranteed by the caller.
    let device = unsafe { sys::rdma_helper_device_to_ibdev(dev) };
    // SAFETY: As above.
    Ok((value(unsafe { device::state::<D>(device) }), *words))
}

/// # Safety
///
/// Only sysfs may call this, for a file of [`Files`].
unsafe extern "C" fn show_bool<D: Driver>(
    dev: *mut sys::device,
    file: *mut sys::device_attribute,
    out: *mut c_char,
) -> isize {
    from_result(|| {
        // SAFETY: sysfs keeps the device during the call.
        let (value, words) = unsafe { bool_of::<D>(dev, file) }?;
        let [off, on] = words.unwrap_or([c"0", c"1"]);
        let word = if value.load(Relaxed) { on } else { off };
        // SAFETY: `out` is a sysfs buffer, and the argument suits the format.
        Ok(unsafe { sys::sysfs_emit(out, c"%s\n".as_char_ptr(), word.as_char_ptr()) } as isize)
    })
}

/// # Safety
///
/// Only sysfs may call this, for a file of [`Files`].
unsafe extern "C" fn store_bool<D: Driver>(
    dev: *mut sys::device,
    file: *mut sys::device_attribute,
    text: *const c_char,
    size: usize,
) -> isize {
    from_result(|| {
        // SAFETY: sysfs keeps the device during the call.
        let (value, words) = unsafe { bool_of::<D>(dev, file) }?;
        let mut on = false;
        if let Some(words) = words {
            // SAFETY: sysfs passes that many bytes.
            let text = unsafe { core::slice::from_raw_parts(text.cast::<u8>(), size) };
            let typed = || text.trim_ascii().iter().map(u8::to_ascii_lowercase);
            let is = |word: &CStr| {
                let letters = word.to_bytes_with_nul().iter().copied();
                typed().eq(letters.take_while(|letter| *letter != 0))
            };
            on = match words.map(is) {
                [false, false] => return Err(EINVAL),
                [_, on] => on,
            };
        } else {
            // SAFETY: sysfs passes a C string.
            to_result(unsafe { sys::kstrtobool(text, &mut on) })?;
        }
        value.store(on, Relaxed);
        Ok(size.try_into()?)
    })
}
