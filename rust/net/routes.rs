// SPDX-License-Identifier: GPL-2.0

//! Routes that are looked up once for each flow. Any context, unless noted.
//!
//! A route must be released before its namespace goes, which a sender may outlive. So the
//! [`RouteCache`] of the interface holds the references. Each sender only remembers, in its
//! [`RouteHints`], which of those routes its flow takes. Using a hint writes no shared memory.

use core::{
    net::Ipv6Addr,
    ptr::NonNull, //
};

use kernel::{
    error::from_err_ptr,
    prelude::*,
    sync::{
        aref::ARef,
        atomic::{
            Atomic,
            Full,
            Relaxed, //
        },
        rcu,
    },
};
use rdma_sys as sys;

use crate::compat::{
    new_spinlock_irq,
    SpinLockIrq,
    EAFNOSUPPORT,
    ENETUNREACH, //
};

use super::{
    Flow,
    NetDevice, //
};

/// The routes that a cache holds. Flows with one next hop share a route, but each CPU gets its own.
const SLOTS: usize = 256;
/// How many slots a route may take one of. With so many, routes hardly push each other out until
/// half of all slots are in use.
const WAYS: usize = 8;
/// The hints of a sender that has many peers.
const MANY_HINTS: usize = 32;

/// The last serial number that any cache has given out.
static LAST_SERIAL: Atomic<u64> = Atomic::new(0);

/// All that the choice of a route can depend on, besides the interface.
#[derive(PartialEq, Eq)]
struct RouteKey {
    addresses: (Ipv6Addr, Ipv6Addr),
    ports: (u16, u16),
    info: u32,
}

/// # Invariants
///
/// The pointer owns a reference.
struct Route(NonNull<sys::dst_entry>);

// SAFETY: Any thread may release a route.
unsafe impl Send for Route {}

impl Drop for Route {
    fn drop(&mut self) {
        // SAFETY: `self` owns a reference.
        unsafe { sys::dst_release(self.0.as_ptr()) };
    }
}

/// # Invariants
///
/// `route` is the one that a cache held in `slot` when it gave out `serial`.
struct Hint {
    key: RouteKey,
    route: NonNull<sys::dst_entry>,
    slot: usize,
    serial: u64,
    /// The cookie with which `dst_check` validates an IPv6 route.
    cookie: u32,
}

// SAFETY: It owns nothing, and any thread may use a route.
unsafe impl Send for Hint {}

/// The routes that one sender's flows have taken, by their destination.
pub(super) struct RouteHints(KVec<Option<Hint>>);

impl RouteHints {
    /// May sleep.
    pub(super) fn new(many_peers: bool) -> Result<Self> {
        let count = if many_peers { MANY_HINTS } else { 1 };
        let mut hints = KVec::with_capacity(count, GFP_KERNEL_ACCOUNT)?;
        for _ in 0..count {
            hints.push_within_capacity(None).map_err(|_| ENOMEM)?;
        }
        Ok(Self(hints))
    }

    #[inline]
    fn of(&mut self, flow: &Flow) -> Option<&mut Option<Hint>> {
        let [.., last] = flow.destination.octets();
        let index = usize::from(last) & self.0.len().wrapping_sub(1);
        self.0.get_mut(index)
    }
}

/// # Invariants
///
/// Each serial number is zero, or was given out for the route that is in the same slot.
#[pin_data]
struct Slots {
    serials: [Atomic<u64>; SLOTS],
    #[pin]
    routes: SpinLockIrq<[Option<Route>; SLOTS]>,
}

/// Returns the slots that `route` may take, by the kernel's multiplicative hash of its address.
fn slots_for(route: NonNull<sys::dst_entry>) -> impl Iterator<Item = usize> {
    const GOLDEN_RATIO: usize = 0x61c8_8646_80b5_83eb;
    const SHIFT: u32 = usize::BITS - SLOTS.ilog2();
    let first = route.addr().get().wrapping_mul(GOLDEN_RATIO) >> SHIFT;
    (0..WAYS).map(move |way| first.wrapping_add(way) % SLOTS)
}

/// An interface, and the routes through it that are in use.
///
/// It holds references that block the removal of the interface and its namespace. So the owner must
/// drop it at `NETDEV_UNREGISTER`, which a move to another namespace also sends.
pub struct RouteCache {
    slots: Pin<KBox<Slots>>,
    device: ARef<NetDevice>,
    /// Keeps the namespace of the routes from being freed before them, even if `device` has moved
    /// out of it.
    loopback: ARef<NetDevice>,
}

impl RouteCache {
    /// May sleep.
    pub fn new(device: &NetDevice) -> Result<Self> {
        let slots = pin_init!(Slots {
            serials <- pin_init::init_array_from_fn(|_| Atomic::new(0)),
            routes <- new_spinlock_irq!([const { None }; SLOTS]),
        });
        Ok(Self {
            slots: KBox::pin_init(slots, GFP_KERNEL)?,
            device: device.into(),
            loopback: device.loopback()?,
        })
    }

    /// Returns the interface.
    #[inline]
    pub fn device(&self) -> &NetDevice {
        &self.device
    }

    /// Returns the namespace and the route for `flow`. RCU keeps both alive.
    #[inline]
    pub(super) fn get(
        &self,
        flow: &Flow,
        hints: &mut RouteHints,
        rcu: &rcu::Guard,
    ) -> Result<(*mut sys::net, *mut sys::dst_entry)> {
        let net = self.loopback.net(rcu);
        if net != self.device.net(rcu) {
            return Err(ENODEV);
        }
        let key = RouteKey {
            addresses: (flow.source, flow.destination),
            ports: (flow.source_port, flow.destination_port),
            info: flow.flow_info(),
        };
        let hint = hints.of(flow).ok_or(EINVAL)?;
        let route = match hint {
            Some(hint) if hint.key == key && self.is_current(hint, rcu) => hint.route,
            _ => {
                // SAFETY: `net` was found under `rcu`.
                let found = unsafe { self.find(net, flow, key, rcu) }?;
                hint.insert(found).route
            }
        };
        Ok((net, route.as_ptr()))
    }

    /// Returns whether this cache still holds the route of `hint`, and that is not obsolete.
    #[inline]
    fn is_current(&self, hint: &Hint, _rcu: &rcu::Guard) -> bool {
        let serial = self.slots.serials.get(hint.slot);
        serial.is_some_and(|serial| serial.load(Relaxed) == hint.serial)
            // SAFETY: The cache held the route within this RCU section, and a route is freed only a
            // grace period after its last reference.
            && !unsafe { sys::rdma_helper_dst_check(hint.route.as_ptr(), hint.cookie) }.is_null()
    }

    /// Looks up the route of `flow`, and holds it, if need be in place of another.
    ///
    /// # Safety
    ///
    /// `net` must have been found under `rcu`.
    #[cold]
    unsafe fn find(
        &self,
        net: *mut sys::net,
        flow: &Flow,
        key: RouteKey,
        rcu: &rcu::Guard,
    ) -> Result<Hint> {
        // SAFETY: Guaranteed by the caller.
        let route = unsafe { look_up(net, self.device.id(rcu).index, flow) }?;
        let route = NonNull::new(route).ok_or(ENETUNREACH)?;
        // INVARIANT: The look-up took a reference.
        let mut other = Some(Route(route));
        let cookie = match flow.ipv4() {
            Some(_) => 0,
            // SAFETY: The route is held, and is an IPv6 one.
            None => unsafe { sys::rdma_helper_rt6_get_cookie(route.as_ptr()) },
        };
        let mut routes = self.slots.routes.lock();
        let holding = |wanted| {
            let held = |slot: usize| routes.get(slot)?.as_ref().map(|held| held.0);
            slots_for(route).find(|slot| held(*slot) == wanted)
        };
        let slot = match holding(Some(route)) {
            Some(slot) => slot,
            None => {
                let serial = LAST_SERIAL.fetch_add(1, Relaxed).wrapping_add(1);
                // Taking the slots in turn soon pushes out the routes that are obsolete.
                let victim = || slots_for(route).nth(usize::try_from(serial).ok()? % WAYS);
                let slot = holding(None).or_else(victim).ok_or(EINVAL)?;
                // INVARIANT: The old number goes before the old route is released.
                self.slots
                    .serials
                    .get(slot)
                    .ok_or(EINVAL)?
                    .xchg(serial, Full);
                core::mem::swap(routes.get_mut(slot).ok_or(EINVAL)?, &mut other);
                slot
            }
        };
        // INVARIANT: The slot has this route.
        Ok(Hint {
            key,
            route,
            slot,
            serial: self.slots.serials.get(slot).ok_or(EINVAL)?.load(Relaxed),
            cookie,
        })
    }
}

pub(super) fn in6_addr(address: Ipv6Addr) -> sys::in6_addr {
    let mut raw = sys::in6_addr::default();
    raw.in6_u.u6_addr8 = address.octets();
    raw
}

/// Returns a counted route for `flow`.
///
/// # Safety
///
/// The caller must be in the RCU section in which it found `net`.
#[cold]
unsafe fn look_up(net: *mut sys::net, index: c_int, flow: &Flow) -> Result<*mut sys::dst_entry> {
    let (from, to) = (flow.source_port.to_be(), flow.destination_port.to_be());
    from_err_ptr(match flow.ipv4() {
        Some((source, destination)) => {
            let (source, destination) =
                (u32::from_ne_bytes(source), u32::from_ne_bytes(destination));
            // SAFETY: `net` is valid under RCU.
            unsafe {
                sys::rdma_helper_route4(
                    net,
                    index,
                    source,
                    destination,
                    from,
                    to,
                    flow.traffic_class,
                )
            }
        }
        // SAFETY: The function has no preconditions.
        None if unsafe { sys::rdma_helper_ipv6_mod_enabled() } => {
            let (source, destination) = (in6_addr(flow.source), in6_addr(flow.destination));
            let info = flow.flow_info().to_be();
            // SAFETY: `net` is valid under RCU, and IPv6 is set up.
            unsafe { sys::rdma_helper_route6(net, index, &source, &destination, from, to, info) }
        }
        None => return Err(EAFNOSUPPORT),
    })
}
