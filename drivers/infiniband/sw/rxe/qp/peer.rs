// SPDX-License-Identifier: GPL-2.0

//! Finding the other end of a connection, if that is on this machine too. Any context.

use core::net::Ipv6Addr;

use kernel::sync::{
    rcu,
    Arc, //
};
use roce::qp::Qpn;

use super::Qp;

/// What a connected QP sends to.
#[derive(Clone, Copy)]
pub(super) struct Peer {
    pub(super) qpn: Qpn,
    pub(super) address: Ipv6Addr,
}

impl Qp {
    pub(super) fn peer(&self) -> Option<Peer> {
        *self.peer.lock()
    }

    fn is(&self, peer: Peer, rcu: &rcu::Guard) -> bool {
        self.number == peer.qpn && self.device.port.gids.has(peer.address, rcu)
    }

    /// Returns the QP that it sends to, if that is of this driver.
    pub(super) fn local_peer<'a>(&'a self, rcu: &'a rcu::Guard) -> Option<&'a Arc<Self>> {
        let peer = self.peer()?;
        let found = self.table.qps.get(peer.qpn.get(), rcu);
        found.filter(|found| found.is(peer, rcu))
    }

    /// Like [`Self::local_peer`], but only if that QP sends to this one too.
    pub(super) fn partner<'a>(&'a self, rcu: &'a rcu::Guard) -> Option<&'a Arc<Self>> {
        let is_mutual = |other: &&Arc<Self>| other.peer().is_some_and(|back| self.is(back, rcu));
        self.local_peer(rcu).filter(is_mutual)
    }
}
