// SPDX-License-Identifier: GPL-2.0

//! Changing which addresses ib_core lists in a device's GID table. Process context.
//!
//! A device is named by its interface. Nothing happens if that has no registered device.

use rdma_sys as sys;

use super::{
    link::with_device,
    port,
    Driver, //
};
use crate::net::NetDevice;

/// Removes the addresses of `upper` from the device of `netdev`, and returns whether there is one.
/// Takes the lock of its table, under which ib_core calls `add_gid` and `remove_gid`.
pub fn remove<D: Driver>(netdev: &NetDevice, upper: &NetDevice) -> bool {
    with_device::<D, _>(netdev, |device| {
        // SAFETY: The device is registered and has that port, and the interface is alive.
        unsafe { sys::roce_del_all_netdev_gids(device, port::NUMBER, upper.as_raw()) }
    })
    .is_some()
}

/// Gives the device of `netdev` the addresses that it lacks, of that interface and of all above it.
/// Takes the RTNL.
pub fn rescan<D: Driver>(netdev: &NetDevice) {
    // SAFETY: The device is registered and has that port.
    with_device::<D, _>(netdev, |device| unsafe {
        sys::rdma_roce_rescan_port(device, port::NUMBER)
    });
}
