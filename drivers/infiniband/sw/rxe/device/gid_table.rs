// SPDX-License-Identifier: GPL-2.0

//! The driver's copy of a GID table, and which packets each entry accepts. Any context, unless
//! noted.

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
        NetDevice,
        NetDeviceId,
        RouteCache, //
    },
    rdma::ah::AddressVector,
    sync::Table,
};

/// An entry of the GID table: a local IP address, and the interface that has it.
pub(crate) struct GidEntry {
    pub(crate) address: Ipv6Addr,
    /// The cached routes from this address.
    pub(crate) routes: RouteCache,
    pub(crate) interface: NetDeviceId,
    index: u16,
}

impl GidEntry {
    /// May sleep.
    pub(crate) fn new(index: u16, address: Ipv6Addr, netdev: &NetDevice) -> Result<Self> {
        let interface = netdev.id(&rcu::read_lock());
        Ok(Self {
            address,
            routes: RouteCache::new(netdev)?,
            interface,
            index,
        })
    }

    /// Returns whether the packet arrived on the very interface that has this address.
    #[inline]
    pub(crate) fn is_on(&self, arrival: Arrival) -> bool {
        match arrival {
            Arrival::Network(interface) | Arrival::Local(interface) => interface == self.interface,
            Arrival::Loopback(namespace) => {
                namespace == self.interface.namespace && self.routes.device().is_loopback()
            }
        }
    }

    /// Returns whether a packet for this address is accepted where it has arrived.
    #[inline]
    pub(crate) fn accepts(&self, arrival: Arrival, rcu: &rcu::Guard) -> bool {
        self.is_on(arrival) || self.accepts_from_other_interface(arrival, rcu)
    }

    /// Linux accepts a packet for a local address on any interface (the weak host model), and by
    /// default each of them answers ARP for every address. So only what keeps networks apart is
    /// checked: the namespace, the VRF, the VLAN and, for a link-local address, the link.
    #[inline(never)]
    fn accepts_from_other_interface(&self, arrival: Arrival, rcu: &rcu::Guard) -> bool {
        let (own, link_local) = (self.routes.device(), self.address.is_unicast_link_local());
        match arrival {
            // Local traffic in a VRF arrives on the VRF's own interface, unless it is link-local.
            // So `lo` carries nothing else for an address in a VRF.
            Arrival::Loopback(namespace) => {
                namespace == self.interface.namespace && (link_local || own.vrf(rcu).is_none())
            }
            Arrival::Network(interface) | Arrival::Local(interface) => {
                let Some(other) = own.find(interface, rcu) else {
                    return false;
                };
                let vrf = own.vrf(rcu);
                let vlans =
                    |netdev| NetDevice::self_and_lowers(netdev, rcu).filter_map(NetDevice::vlan);
                // The VRF's own interface belongs to none of the VLANs in it.
                let on_vrf = vrf == Some(interface.index) || vrf == Some(self.interface.index);
                !link_local && other.vrf(rcu) == vrf && (on_vrf || vlans(own).eq(vlans(other)))
            }
        }
    }

    /// Returns the VLAN ID for a UD completion. ib_core finds the GID entry again by that ID, which
    /// it takes from the interface or its lower interface (`rdma_read_gid_l2_fields`).
    pub(crate) fn vlan(&self, rcu: &rcu::Guard) -> Option<u16> {
        let mut stack = self.routes.device().self_and_lowers(rcu);
        stack.next()?.vlan().or_else(|| stack.next()?.vlan())
    }
}

/// The address and the interface that a GID index has, or last had. It outlives the entry.
pub(super) struct IndexRecord {
    address: Ipv6Addr,
    interface: NetDeviceId,
    /// The index at which that address was last found, to spare each packet a search.
    found_at: Atomic<u32>,
}

/// A device's GID table.
///
/// QPs and address handles name their source GID by its index. On a bond failover or a new MAC,
/// ib_core removes the addresses of the interface and adds them again. It does not reuse an index
/// while anything names it, so they come back at other indices. The record of the old index then
/// leads to the new entry.
#[pin_data]
pub(crate) struct GidTable {
    #[pin]
    current: Table<GidEntry>,
    #[pin]
    records: Table<IndexRecord>,
}

impl GidTable {
    pub(super) fn new() -> impl PinInit<Self> {
        pin_init!(Self { current <- Table::new(), records <- Table::new() })
    }

    /// May sleep.
    pub(crate) fn add(&self, entry: GidEntry) -> Result {
        let index = entry.index.into();
        let record = IndexRecord {
            address: entry.address,
            interface: entry.interface,
            found_at: Atomic::new(index),
        };
        self.records.publish(index, record)?;
        self.current.publish(index, entry)
    }

    /// May sleep.
    pub(crate) fn remove(&self, index: u16) {
        self.current.remove(index.into());
    }

    pub(crate) fn iter<'a>(&'a self, rcu: &'a rcu::Guard) -> impl Iterator<Item = &'a GidEntry> {
        self.current.values(rcu)
    }

    pub(crate) fn has(&self, address: Ipv6Addr, rcu: &rcu::Guard) -> bool {
        self.iter(rcu).any(|entry| entry.address == address)
    }

    /// Returns the entry for the source of `address`, if that is still at its index.
    #[inline]
    pub(super) fn get<'a>(
        &'a self,
        address: &AddressVector,
        rcu: &'a rcu::Guard,
    ) -> Option<&'a GidEntry> {
        self.current
            .get(address.source_index.into(), rcu)
            .filter(|entry| entry.address == address.source)
    }

    /// Returns what the source index of `address` stood for when `address` was made.
    pub(super) fn record<'a>(
        &'a self,
        address: &AddressVector,
        rcu: &'a rcu::Guard,
    ) -> Option<&'a IndexRecord> {
        self.records
            .get(address.source_index.into(), rcu)
            .filter(|record| record.address == address.source)
    }

    /// Returns the entry with the address and the interface of `old`. The address alone would not
    /// do, since another VLAN or namespace may have it too.
    pub(super) fn successor<'a>(
        &'a self,
        old: &IndexRecord,
        rcu: &'a rcu::Guard,
    ) -> Option<&'a GidEntry> {
        let same =
            |entry: &&GidEntry| entry.address == old.address && entry.interface == old.interface;
        let known = self.current.get(old.found_at.load(Relaxed), rcu);
        known.filter(same).or_else(|| {
            let entry = self.iter(rcu).find(same)?;
            old.found_at.store(entry.index.into(), Relaxed);
            Some(entry)
        })
    }

    /// Returns the entries with the unicast `address` that accept a packet where it has arrived.
    pub(crate) fn accepting<'a>(
        &'a self,
        address: Ipv6Addr,
        arrival: Arrival,
        rcu: &'a rcu::Guard,
    ) -> impl Iterator<Item = &'a GidEntry> {
        self.iter(rcu)
            .filter(move |entry| entry.address == address && entry.accepts(arrival, rcu))
    }

    /// Returns any entry of the interface on which a packet has arrived. Multicast is accepted
    /// only there, since each interface that has joined a group gets its own copy of the packet.
    pub(crate) fn any_on<'a>(
        &'a self,
        arrival: Arrival,
        rcu: &'a rcu::Guard,
    ) -> Option<&'a GidEntry> {
        self.iter(rcu).find(|entry| entry.is_on(arrival))
    }
}
