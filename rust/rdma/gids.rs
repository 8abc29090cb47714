// SPDX-License-Identifier: GPL-2.0

//! Changing which addresses ib_core lists in a device's GID table. Process context.
//!
//! These functions find the RDMA device by its network interface, and do nothing if that has none
//! of ours.

use rdma_sys as sys;

use super::{
    link::with_device,
    port,
    Driver, //
};
use crate::net::NetDevice;

/// Removes the GIDs of the interface `upper` from the device on `netdev`, and returns whether there
/// is such a device. Takes the GID table's mutex, under which ib_core calls `add_gid` and
/// `del_gid`.
pub fn remove<D: Driver>(netdev: &NetDevice, upper: &NetDevice) -> bool {
    with_device::<D, _>(netdev, |device| {
        // SAFETY: The device is registered and has that port, and the interface is alive.
        unsafe { sys::roce_del_all_netdev_gids(device, port::NUMBER, upper.as_raw()) }
    })
    .is_some()
}

/// Adds the missing GIDs to the device on `netdev`, for the addresses of that interface and of all
/// that are stacked on it. Takes the RTNL.
pub fn rescan<D: Driver>(netdev: &NetDevice) {
    // SAFETY: The device is registered and has that port.
    with_device::<D, _>(netdev, |device| unsafe {
        sys::rdma_roce_rescan_port(device, port::NUMBER)
    });
}
