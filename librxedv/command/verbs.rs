// SPDX-License-Identifier: GPL-2.0

//! Asking libibverbs and librxedv about the devices.

use std::{
    ffi::{
        c_int,
        CStr, //
    },
    io,
    ptr,
    slice, //
};

use rxedv::{
    exports,
    sys, //
};

/// What is known of one device of our driver.
pub struct Facts {
    pub firmware: String,
    pub atomic_cap: sys::ibv_atomic_cap,
    pub pci_atomics: sys::ibv_pci_atomic_caps,
    pub engines: Vec<usize>,
}

/// A device. The list that it came from is never freed.
pub struct Device(*mut sys::ibv_device);

fn check(status: c_int) -> io::Result<()> {
    match status {
        0 => Ok(()),
        error => Err(io::Error::from_raw_os_error(error)),
    }
}

impl Device {
    pub fn all() -> io::Result<Vec<Self>> {
        let mut count = 0;
        // SAFETY: The count is a valid place.
        let list = unsafe { sys::ibv_get_device_list(&mut count) };
        if list.is_null() {
            let error = io::Error::last_os_error();
            // A kernel that has not loaded its RDMA core has no devices.
            return match error.raw_os_error() == Some(sys::ENOSYS as c_int) {
                true => Ok(Vec::new()),
                false => Err(error),
            };
        }
        // SAFETY: The list has that many devices.
        let devices = unsafe { slice::from_raw_parts(list, count as usize) };
        Ok(devices.iter().copied().map(Self).collect())
    }

    pub fn name(&self) -> String {
        // SAFETY: The device is alive, and so is the C string that is its name.
        let name = unsafe { CStr::from_ptr(sys::ibv_get_device_name(self.0)) };
        name.to_string_lossy().into_owned()
    }

    pub fn facts(&self) -> io::Result<Facts> {
        // SAFETY: The device is alive.
        let context = unsafe { sys::ibv_open_device(self.0) };
        if context.is_null() {
            return Err(io::Error::last_os_error());
        }
        let mut attributes = sys::ibv_device_attr_ex::default();
        let (mut mask, size) = (sys::cpu_set_t::default(), size_of_val(&attributes));
        // SAFETY: The context is open until the last call, and the places are valid.
        let statuses = unsafe {
            [
                exports::_rxedv_query_device_ex(context, ptr::null(), &mut attributes, size),
                exports::rxedv_ctx_get_engine_mask(context, &mut mask),
                sys::ibv_close_device(context),
            ]
        };
        statuses.into_iter().try_for_each(check)?;
        // SAFETY: The provider has written a C string there.
        let firmware = unsafe { CStr::from_ptr(attributes.orig_attr.fw_ver.as_ptr()) };
        let has = |cpu: &usize| (mask.__bits[cpu / 64] >> (cpu % 64)) & 1 != 0;
        Ok(Facts {
            firmware: firmware.to_string_lossy().into_owned(),
            atomic_cap: attributes.orig_attr.atomic_cap,
            pci_atomics: attributes.pci_atomic_caps,
            engines: (0..64 * mask.__bits.len()).filter(has).collect(),
        })
    }
}
