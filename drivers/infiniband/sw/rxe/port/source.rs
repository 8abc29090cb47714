// SPDX-License-Identifier: GPL-2.0

//! The entries of a GID table, and which packets each of them takes. Any context, unless noted.

use core::net::Ipv6Addr;

use kernel::{
    prelude::*,
    sync::{
        atomic::{
            Atomic,
            Relaxed, //
        },
        rcu, //
    },
};
use rdma_kernel::{
    net::{
        Arrival,
        Interface,
        NetDevice,
        Routes, //
    },
    rdma::ah::Address,
    sync::Table,
};

/// An entry of the GID table.
pub(crate) struct Source {
    pub(crate) address: Ipv6Addr,
    pub(crate) routes: Routes,
    pub(crate) interface: Interface,
    index: u16,
}

impl Source {
    /// May sleep.
    pub(super) fn new(index: u16, address: Ipv6Addr, netdev: &NetDevice) -> Result<Self> {
        let interface = netdev.interface(&rcu::read_lock());
        Ok(Self {
            address,
            routes: Routes::new(netdev)?,
            interface,
            index,
        })
    }

    /// Returns whether `arrival` is on the very interface that has this address.
    #[inline]
    pub(crate) fn is_on(&self, arrival: Arrival) -> bool {
        match arrival {
            Arrival::Network(interface) | Arrival::Direct(interface) => interface == self.interface,
            Arrival::Loopback(namespace) => {
                namespace == self.interface.namespace && self.routes.device().is_loopback()
            }
        }
    }

    /// Returns whether a packet that came this way may be for this address.
    #[inline]
    pub(crate) fn hears(&self, arrival: Arrival, rcu: &rcu::Guard) -> bool {
        self.is_on(arrival) || self.hears_elsewhere(arrival, rcu)
    }

    /// IP takes a packet on any interface, and by default each of them answers ARP for every
    /// address. So only what sets networks apart is checked: the namespace, the VRF, the VLAN and,
    /// for a link-local address, the link.
    #[inline(never)]
    fn hears_elsewhere(&self, arrival: Arrival, rcu: &rcu::Guard) -> bool {
        let (own, link_local) = (self.routes.device(), self.address.is_unicast_link_local());
        match arrival {
            // A VRF is its own loopback interface, except for link-local addresses.
            Arrival::Loopback(namespace) => {
                namespace == self.interface.namespace && (link_local || own.vrf(rcu).is_none())
            }
            Arrival::Network(interface) | Arrival::Direct(interface) => {
                let Some(other) = own.find(interface, rcu) else {
                    return false;
                };
                let vrf = own.vrf(rcu);
                let vlans = |netdev| NetDevice::stack(netdev, rcu).filter_map(NetDevice::vlan);
                // The VRF's own interface belongs to none of the VLANs in it.
                let on_vrf = vrf == Some(interface.index) || vrf == Some(self.interface.index);
                !link_local && other.vrf(rcu) == vrf && (on_vrf || vlans(own).eq(vlans(other)))
            }
        }
    }

    /// Returns the VLAN that a completion must name for ib_core to find this entry from it: that of
    /// the interface, or of the one right below (`rdma_read_gid_l2_fields`).
    pub(crate) fn vlan(&self, rcu: &rcu::Guard) -> Option<u16> {
        let mut stack = self.routes.device().stack(rcu);
        stack.next()?.vlan().or_else(|| stack.next()?.vlan())
    }
}

/// What an index of the GID table stands for, or last stood for.
pub(super) struct Assignment {
    address: Ipv6Addr,
    interface: Interface,
    /// The index at which that address was last found, to spare each packet a search.
    found_at: Atomic<u32>,
}

/// A device's GID table.
///
/// QPs and address handles name their address by its index. On a bond failover or a new MAC,
/// ib_core removes the addresses of the interface and adds them again. It does not reuse an index
/// while anything names it, so they come back at others, and the old index must lead to the new.
#[pin_data]
pub(crate) struct Sources {
    #[pin]
    current: Table<Source>,
    #[pin]
    assignments: Table<Assignment>,
}

impl Sources {
    pub(super) fn new() -> impl PinInit<Self> {
        pin_init!(Self { current <- Table::new(), assignments <- Table::new() })
    }

    /// May sleep.
    pub(super) fn add(&self, source: Source) -> Result {
        let index = source.index.into();
        let assignment = Assignment {
            address: source.address,
            interface: source.interface,
            found_at: Atomic::new(index),
        };
        self.assignments.publish(index, assignment)?;
        self.current.publish(index, source)
    }

    /// May sleep.
    pub(super) fn remove(&self, index: u16) {
        self.current.remove(index.into());
    }

    pub(crate) fn iter<'a>(&'a self, rcu: &'a rcu::Guard) -> impl Iterator<Item = &'a Source> {
        self.current.values(rcu)
    }

    /// Returns our end of `path`, if it is still at its index.
    #[inline]
    pub(super) fn get<'a>(&'a self, path: &Address, rcu: &'a rcu::Guard) -> Option<&'a Source> {
        self.current
            .get(path.source_index.into(), rcu)
            .filter(|source| source.address == path.source)
    }

    /// Returns what our end of `path` was when the path was made.
    pub(super) fn assignment<'a>(
        &'a self,
        path: &Address,
        rcu: &'a rcu::Guard,
    ) -> Option<&'a Assignment> {
        self.assignments
            .get(path.source_index.into(), rcu)
            .filter(|assignment| assignment.address == path.source)
    }

    /// Returns the entry with the address and the interface of `old`. The address alone would not
    /// do, since another VLAN or namespace may have it too.
    pub(super) fn successor<'a>(
        &'a self,
        old: &Assignment,
        rcu: &'a rcu::Guard,
    ) -> Option<&'a Source> {
        let same =
            |source: &&Source| source.address == old.address && source.interface == old.interface;
        let known = self.current.get(old.found_at.load(Relaxed), rcu);
        known.filter(same).or_else(|| {
            let source = self.iter(rcu).find(same)?;
            old.found_at.store(source.index.into(), Relaxed);
            Some(source)
        })
    }

    /// Returns the entries that may take a packet for the unicast `address` that came this way.
    pub(crate) fn listeners<'a>(
        &'a self,
        address: Ipv6Addr,
        arrival: Arrival,
        rcu: &'a rcu::Guard,
    ) -> impl Iterator<Item = &'a Source> {
        self.iter(rcu)
            .filter(move |source| source.address == address && source.hears(arrival, rcu))
    }

    /// Returns an entry of the interface of `arrival`. Multicast needs one, since each interface
    /// that has joined a group gets a copy of its own.
    pub(crate) fn on<'a>(&'a self, arrival: Arrival, rcu: &'a rcu::Guard) -> Option<&'a Source> {
        self.iter(rcu).find(|source| source.is_on(arrival))
    }
}
