// SPDX-License-Identifier: GPL-2.0

//! A device's port: its addresses, its MTU and its link state.

use core::net::Ipv6Addr;

use kernel::{
    prelude::*,
    rbtree::RBTree,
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
        Claim,
        Interface,
        NetDevice,
        Routes,
        Tunnel, //
    },
    rdma::{
        ah::Address,
        port::{
            Attributes,
            Operations, //
        },
    },
    sync::Table,
};
use roce::{
    fault::Counter,
    qp::Mtu,
    wire::MAX_OVERHEAD, //
};

use crate::{
    counters,
    device::Link,
    qp::Qp, //
};

/// An entry of the GID table.
pub(crate) struct Source {
    pub(crate) address: Ipv6Addr,
    pub(crate) routes: Routes,
    pub(crate) interface: Interface,
    pub(crate) vlan: Option<u16>,
}

impl Source {
    /// Returns whether a packet that came this way may be for this address.
    #[inline]
    pub(crate) fn hears(&self, arrival: Arrival) -> bool {
        match arrival {
            Arrival::Network(interface) | Arrival::Direct(interface) => interface == self.interface,
            Arrival::Loopback(namespace) => namespace == self.interface.namespace,
        }
    }
}

/// Any context may read it.
#[pin_data]
pub(crate) struct Port {
    #[pin]
    sources: Table<Source>,
    netdev_mtu: Atomic<u32>,
    up: Atomic<bool>,
}

impl Port {
    pub(crate) fn new() -> impl PinInit<Self> {
        pin_init!(Self { sources <- Table::new(), netdev_mtu: Atomic::new(0), up: Atomic::new(false) })
    }

    #[inline]
    pub(crate) fn mtu(&self) -> Mtu {
        Mtu::fitting(self.netdev_mtu.load(Relaxed).saturating_sub(MAX_OVERHEAD))
    }

    /// Returns our end of `path`, unless that address has gone.
    #[inline]
    pub(crate) fn source<'a>(&'a self, path: &Address, rcu: &'a rcu::Guard) -> Option<&'a Source> {
        self.sources
            .get(path.source_index.into(), rcu)
            .filter(|source| source.address == path.source)
    }

    /// Returns an address that hears `arrival` and, if one is given, is `address`.
    pub(crate) fn listener<'a>(
        &'a self,
        address: Option<Ipv6Addr>,
        arrival: Arrival,
        rcu: &'a rcu::Guard,
    ) -> Option<&'a Source> {
        self.sources.values(rcu).find(|source| {
            source.hears(arrival) && address.is_none_or(|address| address == source.address)
        })
    }
}

/// Keeps the UDP port open wherever the device has an address.
pub(crate) struct Claims {
    /// In the namespace of its interface, until that goes.
    home: Option<(u64, Claim)>,
    /// For the GIDs of interfaces above it that are in other namespaces.
    abroad: RBTree<u16, Claim>,
}

impl Claims {
    pub(crate) fn new(tunnel: &Tunnel, netdev: &NetDevice) -> Result<Self> {
        let namespace = netdev.interface(&rcu::read_lock()).namespace;
        Ok(Self {
            home: Some((namespace, tunnel.claim(netdev)?)),
            abroad: RBTree::new(),
        })
    }
}

impl Operations for Link {
    fn attributes(&self) -> Attributes {
        let count = |counter| self.device.total(counter).try_into().unwrap_or(u32::MAX);
        Attributes {
            mtu: self.device.port.mtu().code(),
            bad_pkeys: count(Counter::DropPkey),
            bad_qkeys: count(Counter::DropQkey),
        }
    }

    fn link_changed(&self, netdev: &NetDevice) {
        let (port, up) = (&self.device.port, netdev.is_up());
        port.netdev_mtu.store(netdev.mtu(), Relaxed);
        if port.up.xchg(up, Relaxed) && !up {
            self.device.counters.add(Counter::LinkDowned, 1);
        }
    }

    fn link_gone(&self) {
        self.claims.lock().home = None;
        Qp::stop_orphans(&self.device);
    }

    fn add_gid(&self, index: u16, address: Ipv6Addr, netdev: &NetDevice) -> Result {
        let interface = netdev.interface(&rcu::read_lock());
        let routes = Routes::new(netdev)?;
        let mut claims = self.claims.lock();
        if claims
            .home
            .as_ref()
            .is_some_and(|(home, _)| *home != interface.namespace)
        {
            claims
                .abroad
                .try_create_and_insert(index, self.tunnel.claim(netdev)?, GFP_KERNEL)?;
        }
        let source = Source {
            address,
            routes,
            interface,
            vlan: netdev.vlan(),
        };
        self.device
            .port
            .sources
            .publish(index.into(), source)
            .inspect_err(|_| drop(claims.abroad.remove(&index)))
    }

    fn remove_gid(&self, index: u16) {
        self.device.port.sources.remove(index.into());
        self.claims.lock().abroad.remove(&index);
    }

    fn performance(&self, attribute: u16, data: &mut [u8; 192]) -> bool {
        counters::performance(|counter| self.device.total(counter), attribute, data)
    }
}
