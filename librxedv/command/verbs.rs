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

use anyhow::{
    bail,
    Context,
    Result, //
};
use rxedv::{
    exports,
    sys,
    Driver, //
};

/// What is known of one device of our driver.
pub struct Facts {
    pub firmware: String,
    pub atomic_cap: sys::ibv_atomic_cap,
    pub pci_atomics: sys::ibv_pci_atomic_caps,
    pub engines: Vec<usize>,
}

/// An open device of our driver. It stays open until the command ends.
pub struct Device {
    pub name: String,
    pub driver: Driver,
    context: *mut sys::ibv_context,
}

#[link(name = "ibverbs")]
extern "C" {}

fn check(status: c_int) -> io::Result<()> {
    match status {
        0 => Ok(()),
        error => Err(io::Error::from_raw_os_error(error)),
    }
}

/// Returns all RDMA devices with their names. Their list is never freed.
fn list() -> io::Result<Vec<(String, *mut sys::ibv_device)>> {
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
    let named = devices.iter().map(|&device| {
        // SAFETY: The device is alive, and so is the C string that is its name.
        let name = unsafe { CStr::from_ptr(sys::ibv_get_device_name(device)) };
        (name.to_string_lossy().into_owned(), device)
    });
    Ok(named.collect())
}

impl Device {
    /// Opens the one that is `wanted`, or else all. Finding none is an error unless `none_will_do`.
    pub fn open_all(wanted: Option<&str>, none_will_do: bool) -> Result<Vec<Self>> {
        let devices = list().context("cannot list the devices")?;
        let names: Vec<_> = devices.iter().map(|(name, _)| name.as_str()).collect();
        let known = match names.is_empty() {
            true => "there are no RDMA devices".to_owned(),
            false => format!("the known devices are {}", names.join(", ")),
        };
        // `rdma link` shows a device with its port.
        let wanted = wanted.map(|name| name.trim().trim_end_matches("/1"));
        let mut opened = Vec::new();
        for (name, device) in devices {
            if wanted.is_some_and(|wanted| wanted != name) {
                continue;
            }
            // SAFETY: The device is alive.
            let context = unsafe { sys::ibv_open_device(device) };
            // SAFETY: A context that is not null is open.
            let driver = match unsafe { context.as_ref() } {
                Some(context) => Driver::new(context.cmd_fd).map_err(io::Error::from_raw_os_error),
                None => Err(io::Error::last_os_error()),
            };
            match driver {
                Ok(driver) => opened.push(Self {
                    name,
                    driver,
                    context,
                }),
                Err(error) if error.raw_os_error() != Some(sys::EOPNOTSUPP as c_int) => {
                    bail!("cannot query {name}: {error}")
                }
                Err(_) if wanted.is_some() => {
                    bail!("{name} is not a device of the Rust rxe driver")
                }
                Err(_) => {}
            }
        }
        match wanted {
            _ if !opened.is_empty() => Ok(opened),
            Some(name) => bail!("no device is called {name}; {known}"),
            None if none_will_do => Ok(opened),
            None => bail!("no device is of the Rust rxe driver; {known}"),
        }
    }

    pub fn facts(&self) -> io::Result<Facts> {
        let context = self.context;
        let mut attributes = sys::ibv_device_attr_ex::default();
        let (mut mask, size) = (sys::cpu_set_t::default(), size_of_val(&attributes));
        // SAFETY: The context is open, and the places are valid.
        let statuses = unsafe {
            [
                exports::_rxedv_query_device_ex(context, ptr::null(), &mut attributes, size),
                exports::rxedv_ctx_get_engine_mask(context, &mut mask),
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
