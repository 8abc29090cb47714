// SPDX-License-Identifier: GPL-2.0

//! Network interfaces. Any context.

use core::{
    iter,
    ptr::NonNull, //
};

use kernel::{
    prelude::*,
    sync::{
        aref::{
            ARef,
            AlwaysRefCounted, //
        },
        rcu, //
    },
    types::Opaque,
};
use rdma_sys as sys;

/// A counted reference to a network namespace, `struct net`.
///
/// # Invariants
///
/// The pointer owns a reference.
pub(crate) struct HeldNet(*mut sys::net);

impl HeldNet {
    pub(crate) fn as_raw(&self) -> *mut sys::net {
        self.0
    }
}

impl Drop for HeldNet {
    fn drop(&mut self) {
        // SAFETY: `self` owns a reference.
        unsafe { sys::rdma_helper_put_net(self.0) };
    }
}

/// Identifies a network interface without holding a reference to it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct NetDeviceId {
    /// The cookie of its network namespace, which is never reused.
    pub namespace: u64,
    /// Its index in that namespace.
    pub index: i32,
}

/// A `struct net_device`. Unregistering the interface waits until all references are dropped.
#[repr(transparent)]
pub struct NetDevice(Opaque<sys::net_device>);

// SAFETY: Its reference count is thread-safe.
unsafe impl Send for NetDevice {}
// SAFETY: The methods only read, in ways that allow concurrent changes.
unsafe impl Sync for NetDevice {}

// SAFETY: The network stack does not free an interface that `dev_hold` has counted.
unsafe impl AlwaysRefCounted for NetDevice {
    fn inc_ref(&self) {
        // SAFETY: The interface is alive.
        unsafe { sys::rdma_helper_dev_hold(self.as_raw()) };
    }

    unsafe fn dec_ref(this: NonNull<Self>) {
        // SAFETY: The caller gives up a reference.
        unsafe { sys::rdma_helper_dev_put(this.as_ptr().cast()) };
    }
}

impl NetDevice {
    /// # Safety
    ///
    /// `device` must stay valid for `'a`.
    #[inline]
    pub(crate) unsafe fn from_raw<'a>(device: *mut sys::net_device) -> &'a Self {
        // SAFETY: `Self` is transparent, and the caller guarantees the lifetime.
        unsafe { &*device.cast() }
    }

    #[inline]
    pub(crate) fn as_raw(&self) -> *mut sys::net_device {
        self.0.get()
    }

    /// Returns its namespace, which is valid while the read-side section lasts.
    #[inline]
    pub(super) fn net(&self, _rcu: &rcu::Guard) -> *mut sys::net {
        // SAFETY: The interface is alive.
        unsafe { sys::rdma_helper_dev_net(self.as_raw()) }
    }

    /// Returns its namespace with a reference, unless that is exiting.
    pub(crate) fn hold_net(&self) -> Result<HeldNet> {
        // SAFETY: The namespace is valid under RCU.
        let net = unsafe { sys::rdma_helper_maybe_get_net(self.net(&rcu::read_lock())) };
        // INVARIANT: The reference was taken above.
        (!net.is_null()).then(|| HeldNet(net)).ok_or(ENODEV)
    }

    /// Returns the loopback interface of its namespace. The namespace cannot be freed while that is
    /// held, but unlike a reference to the namespace it does not keep it from exiting.
    pub(super) fn loopback(&self) -> Result<ARef<Self>> {
        let net = self.hold_net()?;
        // SAFETY: The namespace is held.
        let loopback = unsafe { (*net.as_raw()).loopback_dev };
        // SAFETY: A namespace keeps its loopback interface for as long as it is held.
        Ok(unsafe { Self::from_raw(loopback) }.into())
    }

    /// Returns its namespace and index, both of which change if it is moved.
    #[inline]
    pub fn id(&self, rcu: &rcu::Guard) -> NetDeviceId {
        NetDeviceId {
            // SAFETY: The namespace is valid under RCU, and its cookie never changes.
            namespace: unsafe { (*self.net(rcu)).net_cookie },
            // SAFETY: The interface is alive, and the field is written with `WRITE_ONCE`.
            index: unsafe { (&raw const (*self.as_raw()).ifindex).read_volatile() },
        }
    }

    /// Returns the largest IP packet that it carries.
    pub fn mtu(&self) -> u32 {
        // SAFETY: The interface is alive, and the field is written with `WRITE_ONCE`.
        unsafe { (&raw const (*self.as_raw()).mtu).read_volatile() }
    }

    /// Returns whether it is running and has a carrier.
    pub fn is_up(&self) -> bool {
        // SAFETY: The interface is alive.
        unsafe { sys::rdma_helper_netif_is_up(self.as_raw()) }
    }

    /// Returns whether it is the loopback interface of its namespace.
    #[inline]
    pub fn is_loopback(&self) -> bool {
        // SAFETY: The interface is alive, and this flag never changes.
        unsafe { (&raw const (*self.as_raw()).flags).read_volatile() & sys::IFF_LOOPBACK != 0 }
    }

    /// Returns whether its driver can say how fast the link is.
    pub(crate) fn reports_speed(&self) -> bool {
        // SAFETY: The interface is alive, and its operations are constant.
        unsafe { (*self.as_raw()).ethtool_ops.as_ref() }
            .is_some_and(|operations| operations.get_link_ksettings.is_some())
    }

    /// Returns its VLAN ID, if it is a VLAN interface.
    pub fn vlan(&self) -> Option<u16> {
        // SAFETY: The interface is alive.
        u16::try_from(unsafe { sys::rdma_helper_vlan_id(self.as_raw()) }).ok()
    }

    /// Returns whether it is an Ethernet interface, real or virtual.
    pub(crate) fn is_ethernet(&self) -> bool {
        // SAFETY: The interface is alive. Any value of the field is valid.
        let kind = unsafe { (&raw const (*self.as_raw()).type_).read_volatile() };
        u32::from(kind) == sys::ARPHRD_ETHER
    }

    /// Returns the interface index of its VRF, which is its own if it is a VRF device.
    pub fn vrf(&self, _rcu: &rcu::Guard) -> Option<i32> {
        // SAFETY: The interface is alive, and RCU keeps its master so.
        let index = unsafe { sys::rdma_helper_l3mdev_master_ifindex_rcu(self.as_raw()) };
        (index != 0).then_some(index)
    }

    /// Returns the interface with `id`, if that is in the same namespace as this one.
    pub fn find<'a>(&self, id: NetDeviceId, rcu: &'a rcu::Guard) -> Option<&'a Self> {
        let net = self.net(rcu);
        // SAFETY: The namespace is valid under RCU, and its cookie never changes.
        if unsafe { (*net).net_cookie } != id.namespace {
            return None;
        }
        // SAFETY: As above.
        let found = NonNull::new(unsafe { sys::dev_get_by_index_rcu(net, id.index) })?;
        // SAFETY: An interface that was found in it is valid under RCU too.
        Some(unsafe { Self::from_raw(found.as_ptr()) })
    }

    /// Returns whether `upper` is stacked on it, directly or not.
    pub fn is_below(&self, upper: &Self, _rcu: &rcu::Guard) -> bool {
        // SAFETY: Both are alive, and this is an RCU section.
        unsafe { sys::netdev_has_upper_dev_all_rcu(self.as_raw(), upper.as_raw()) }
    }

    /// Returns this interface, and then each lower one that it is stacked on. Below a bond or a
    /// bridge it follows only the first slave.
    pub fn self_and_lowers<'a>(&'a self, _rcu: &'a rcu::Guard) -> impl Iterator<Item = &'a Self> {
        let below = |upper: &&'a Self| {
            // SAFETY: The interface is alive.
            let mut position = unsafe { &raw mut (*upper.as_raw()).adj_list.lower };
            // SAFETY: A walk starts at the head of that list, which RCU protects.
            let lower = unsafe { sys::netdev_next_lower_dev_rcu(upper.as_raw(), &mut position) };
            // SAFETY: RCU keeps an interface on that list alive.
            Some(unsafe { Self::from_raw(NonNull::new(lower)?.as_ptr()) })
        };
        // `take` would link to a panic routine.
        let depths = (0..sys::MAX_NEST_DEV).zip(iter::successors(Some(self), below));
        depths.map(|(_, device)| device)
    }

    /// Returns its Ethernet address, if it has one.
    pub fn mac(&self) -> Option<[u8; 6]> {
        // SAFETY: The interface is alive.
        let (len, address) = unsafe { ((*self.as_raw()).addr_len, (*self.as_raw()).dev_addr) };
        // SAFETY: `dev_addr` has `addr_len` bytes for as long as the interface lives.
        (len == 6).then(|| unsafe { address.cast::<[u8; 6]>().read_volatile() })
    }
}
