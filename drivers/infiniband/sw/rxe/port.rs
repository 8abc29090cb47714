// SPDX-License-Identifier: GPL-2.0

//! A device's port: its addresses, its MTU and its link state.

pub(crate) mod ownership;
mod source;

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
        Claim,
        Interface,
        NetDevice,
        Tunnel, //
    },
    rdma::{
        ah::Address,
        port::{
            Attributes,
            Operations, //
        },
    },
};
use roce::{
    fault::Counter,
    qp::Mtu,
    wire::MAX_OVERHEAD, //
};

use self::{
    ownership::Ownership,
    source::{
        Source,
        Sources, //
    },
};
use crate::{
    counters,
    device::{
        Device,
        Link, //
    },
    qp::Qp, //
};

/// Any context may read it.
#[pin_data]
pub(crate) struct Port {
    /// The interface that the device was added to.
    pub(crate) interface: Interface,
    #[pin]
    pub(crate) sources: Sources,
    #[pin]
    ownership: Ownership,
    netdev_mtu: Atomic<u32>,
    up: Atomic<bool>,
}

impl Port {
    pub(crate) fn new(netdev: &NetDevice) -> impl PinInit<Self> + '_ {
        let interface = netdev.interface(&rcu::read_lock());
        pin_init!(Self {
            interface,
            sources <- Sources::new(),
            ownership <- Ownership::new(netdev),
            netdev_mtu: Atomic::new(0),
            up: Atomic::new(false),
        })
    }

    #[inline]
    pub(crate) fn mtu(&self) -> Mtu {
        Mtu::fitting(self.netdev_mtu.load(Relaxed).saturating_sub(MAX_OVERHEAD))
    }
}

impl Device {
    /// Returns our end of `path`, unless that address has gone.
    #[inline]
    pub(crate) fn source<'a>(&'a self, path: &Address, rcu: &'a rcu::Guard) -> Option<&'a Source> {
        let source = self.port.sources.get(path, rcu);
        source.or_else(|| self.moved_source(path, rcu))
    }

    /// Finds our end of `path` at another index, or in the device that has taken the address over.
    #[inline(never)]
    fn moved_source<'a>(&'a self, path: &Address, rcu: &'a rcu::Guard) -> Option<&'a Source> {
        let old = self.port.sources.assignment(path, rcu)?;
        let search = |device: &'a Self| device.port.sources.successor(old, rcu);
        search(self).or_else(|| {
            self.shared
                .devices
                .values(rcu)
                .find_map(|other| search(other))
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

    fn registered(&self) {
        ownership::review(&self.device.shared);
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
        self.device.port.ownership.release();
        Qp::stop_orphans(&self.device);
    }

    fn address_missed(&self) {
        ownership::complete(&self.device);
    }

    fn add_gid(&self, index: u16, address: Ipv6Addr, netdev: &NetDevice) -> Result {
        let source = Source::new(index, address, netdev)?;
        let mut claims = self.claims.lock();
        if claims
            .home
            .as_ref()
            .is_some_and(|(home, _)| *home != source.interface.namespace)
        {
            claims
                .abroad
                .try_create_and_insert(index, self.tunnel.claim(netdev)?, GFP_KERNEL)?;
        }
        let added = self.device.port.sources.add(source);
        added.inspect_err(|_| drop(claims.abroad.remove(&index)))?;
        ownership::review(&self.device.shared);
        Ok(())
    }

    fn remove_gid(&self, index: u16) {
        self.device.port.sources.remove(index);
        self.claims.lock().abroad.remove(&index);
    }

    fn performance(&self, attribute: u16, data: &mut [u8; 192]) -> bool {
        counters::performance(|counter| self.device.total(counter), attribute, data)
    }
}
