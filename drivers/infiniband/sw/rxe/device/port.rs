// SPDX-License-Identifier: GPL-2.0

//! A device's one port: its GID table, its MTU and its link state. Any context may read it.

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
use rdma_kernel::net::{
    NetDevice, //
    NetDeviceId,
};
use roce::{
    qp::Mtu,
    wire::MAX_OVERHEAD, //
};

use super::{
    gid_ownership::GidUpdateState,
    gid_table::GidTable, //
};

#[pin_data]
pub(crate) struct Port {
    /// The network interface that the device was added to.
    pub(crate) interface: NetDeviceId,
    #[pin]
    pub(crate) gids: GidTable,
    #[pin]
    pub(crate) gid_update: GidUpdateState,
    netdev_mtu: Atomic<u32>,
    up: Atomic<bool>,
    /// Whether an injected fault keeps it down.
    pub(crate) forced_down: Atomic<bool>,
}

impl Port {
    pub(super) fn new(netdev: &NetDevice) -> impl PinInit<Self> + '_ {
        let interface = netdev.id(&rcu::read_lock());
        pin_init!(Self {
            interface,
            gids <- GidTable::new(),
            gid_update <- GidUpdateState::new(netdev),
            netdev_mtu: Atomic::new(0),
            up: Atomic::new(false),
            forced_down: Atomic::new(false),
        })
    }

    /// Returns the active MTU: the largest path MTU whose packets fit the interface.
    #[inline]
    pub(crate) fn mtu(&self) -> Mtu {
        Mtu::fitting(self.netdev_mtu.load(Relaxed).saturating_sub(MAX_OVERHEAD))
    }

    /// Returns whether its interface is up.
    pub(crate) fn has_link(&self) -> bool {
        self.up.load(Relaxed)
    }

    /// Takes over the MTU and the link state of `netdev`, and returns whether the link went down.
    pub(crate) fn update(&self, netdev: &NetDevice) -> bool {
        let up = netdev.is_up();
        self.netdev_mtu.store(netdev.mtu(), Relaxed);
        self.up.xchg(up, Relaxed) && !up
    }
}
