// SPDX-License-Identifier: GPL-2.0

//! Multicast groups, and the QPs that are attached to them.

use core::{
    iter,
    net::Ipv6Addr, //
};

use kernel::{
    new_mutex,
    prelude::*,
    rbtree::{
        RBTree,
        RBTreeNode, //
    },
    sync::{
        Arc,
        Mutex, //
    },
};
use rdma_kernel::{
    compat::{
        new_spinlock_irq,
        SpinLockIrq, //
    },
    net::{
        Membership,
        NetDevice, //
    },
    refusal::Refusal,
    refuse,
};
use roce::qp::Qpn;

use super::Qp;
use crate::device::limits::LIMITS;

struct Group {
    members: u32,
    /// Keeps the interface in the IP multicast group.
    _membership: Membership,
}

#[pin_data]
pub(super) struct Groups {
    /// The groups, and how many there are. `members` changes only while this is held too.
    #[pin]
    groups: Mutex<(RBTree<Ipv6Addr, Group>, u32)>,
    /// The receive path reads this, and so cannot use the mutex.
    #[pin]
    members: SpinLockIrq<RBTree<(Ipv6Addr, Qpn), Arc<Qp>>>,
}

impl Groups {
    pub(super) fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            groups <- new_mutex!((RBTree::new(), 0)),
            members <- new_spinlock_irq!(RBTree::new()),
        })
    }

    /// May sleep. Attaching twice is the same as attaching once.
    pub(super) fn attach(
        &self,
        address: Ipv6Addr,
        qp: &Arc<Qp>,
        netdev: &NetDevice,
    ) -> Result<(), Refusal> {
        let (groups, count) = &mut *self.groups.lock();
        if self.members.lock().get(&(address, qp.number)).is_some() {
            return Ok(());
        }
        let member = RBTreeNode::new((address, qp.number), qp.clone(), GFP_KERNEL_ACCOUNT)?;
        match groups.get_mut(&address) {
            Some(group) if group.members < LIMITS.max_mcast_qp_attach => {
                group.members = group.members.wrapping_add(1)
            }
            None if *count < LIMITS.max_mcast_grp => {
                let group = Group {
                    members: 1,
                    _membership: Membership::join(netdev, address)?,
                };
                groups.try_create_and_insert(address, group, GFP_KERNEL_ACCOUNT)?;
                *count = count.wrapping_add(1);
            }
            _ => {
                return Err(refuse!(
                    ENOMEM,
                    "mcast_limit",
                    "a device has up to {groups} groups, each of {qps} QPs",
                    groups = LIMITS.max_mcast_grp,
                    qps = LIMITS.max_mcast_qp_attach,
                ))
            }
        }
        self.members.lock().insert(member);
        Ok(())
    }

    /// May sleep.
    pub(super) fn detach(&self, address: Ipv6Addr, qpn: Qpn) -> Result<(), Refusal> {
        let (groups, count) = &mut *self.groups.lock();
        self.members.lock().remove(&(address, qpn)).ok_or_else(|| {
            refuse!(
                EINVAL,
                "mcast_gid",
                "the QP is not attached to {address}",
                address
            )
        })?;
        let group = groups.get_mut(&address).ok_or_else(Refusal::bug)?;
        group.members = group.members.saturating_sub(1);
        if group.members == 0 {
            groups.remove(&address);
            *count = count.saturating_sub(1);
        }
        Ok(())
    }

    /// Takes a QP out of the groups that its consumer has not left. May sleep.
    pub(super) fn detach_all(&self, qpn: Qpn) {
        let next = || {
            self.groups
                .lock()
                .0
                .keys()
                .copied()
                .find(|address| self.members.lock().get(&(*address, qpn)).is_some())
        };
        while next().is_some_and(|address| self.detach(address, qpn).is_ok()) {}
    }

    /// Returns the members of a group, without holding a lock between them. Any context.
    pub(super) fn members(&self, address: Ipv6Addr) -> impl Iterator<Item = Arc<Qp>> + '_ {
        let mut from = Qpn::new(0);
        iter::from_fn(move || {
            let qp = self.member(address, from)?;
            from = Qpn::new(qp.number.get().wrapping_add(1));
            Some(qp)
        })
    }

    /// Returns the member of a group with the lowest number that is at least `from`.
    fn member(&self, address: Ipv6Addr, from: Qpn) -> Option<Arc<Qp>> {
        let members = self.members.lock();
        let cursor = members.cursor_lower_bound(&(address, from))?;
        let ((group, _), qp) = cursor.current();
        (*group == address).then(|| qp.clone())
    }
}
