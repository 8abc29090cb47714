// SPDX-License-Identifier: GPL-2.0

//! Keeping UDP port 4791 open in each network namespace where a device has an address.
//!
//! The port is open in a namespace for as long as any device holds a [`Claim`] there. Process
//! context.

use kernel::{
    prelude::*,
    rbtree::RBTree,
    sync::{
        rcu,
        Arc, //
    },
};
use rdma_kernel::net::{
    Claim,
    NetDevice,
    Tunnel, //
};

/// The claims of one device.
pub(crate) struct UdpClaims {
    tunnel: Arc<Tunnel>,
    /// The namespace of the device's interface and the claim there, until the interface goes.
    own: Option<(u64, Claim)>,
    /// By GID index, for addresses in other namespaces, such as that of a container's macvlan.
    foreign: RBTree<u16, Claim>,
}

impl UdpClaims {
    pub(crate) fn new(tunnel: &Arc<Tunnel>, netdev: &NetDevice) -> Result<Self> {
        let namespace = netdev.id(&rcu::read_lock()).namespace;
        Ok(Self {
            tunnel: tunnel.clone(),
            own: Some((namespace, tunnel.claim(netdev)?)),
            foreign: RBTree::new(),
        })
    }

    /// Opens the port for the GID at `index`, if its `netdev` is in another namespace.
    pub(crate) fn add_gid(&mut self, index: u16, netdev: &NetDevice) -> Result {
        let namespace = netdev.id(&rcu::read_lock()).namespace;
        if self.own.as_ref().is_some_and(|(own, _)| *own != namespace) {
            let claim = self.tunnel.claim(netdev)?;
            self.foreign
                .try_create_and_insert(index, claim, GFP_KERNEL)?;
        }
        Ok(())
    }

    pub(crate) fn del_gid(&mut self, index: u16) {
        self.foreign.remove(&index);
    }

    /// Gives up the claim for the device's own interface, which is being unregistered.
    pub(crate) fn remove_own(&mut self) {
        self.own = None;
    }
}
