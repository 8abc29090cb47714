// SPDX-License-Identifier: GPL-2.0

//! The port of a device: querying it, its GID table, and the events of its network interface.

use core::net::Ipv6Addr;

use kernel::{
    prelude::*,
    sync::atomic::Relaxed, //
};
use rdma_kernel::{
    net::NetDevice,
    rdma::port::{
        Attributes,
        Operations, //
    },
};
use roce::counter::Counter;

use super::device::RxeDevice;
use crate::device::{
    gid_ownership::GidUpdater,
    pma,
    GidEntry, //
};

impl Operations for RxeDevice {
    fn attributes(&self) -> Attributes {
        let counters = &self.device.counters;
        let count = |counter| counters.total(counter).try_into().unwrap_or(u32::MAX);
        Attributes {
            mtu: self.device.port.mtu().code(),
            forced_down: self.device.port.forced_down.load(Relaxed),
            bad_pkeys: count(Counter::DropPkey),
            bad_qkeys: count(Counter::DropQkey),
        }
    }

    fn registered(&self) {
        GidUpdater::schedule(&self.gid_updater);
    }

    fn netdev_changed(&self, netdev: &NetDevice) {
        if self.device.port.update(netdev) {
            self.device.counters.port.add(Counter::LinkDowned, 1);
        }
    }

    fn netdev_unregistering(&self) {
        self.udp_claims.lock().remove_own();
        self.device.port.gid_update.release_netdev();
        self.qps.fail_kernel_qps();
    }

    fn gid_rescan_needed(&self) {
        GidUpdater::schedule_rescan(&self.gid_updater, &self.device);
    }

    fn add_gid(&self, index: u16, address: Ipv6Addr, netdev: &NetDevice) -> Result {
        let entry = GidEntry::new(index, address, netdev)?;
        let mut claims = self.udp_claims.lock();
        claims.add_gid(index, netdev)?;
        let added = self.device.port.gids.add(entry);
        added.inspect_err(|_| claims.del_gid(index))?;
        GidUpdater::schedule(&self.gid_updater);
        Ok(())
    }

    fn del_gid(&self, index: u16) {
        self.device.port.gids.remove(index);
        self.udp_claims.lock().del_gid(index);
    }

    fn get_pma_attribute(&self, attribute: u16, data: &mut [u8; 192]) -> bool {
        pma::get(&self.device.counters, attribute, data)
    }
}
