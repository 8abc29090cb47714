// SPDX-License-Identifier: GPL-2.0

//! A direct-mapped cache of the routes out of one interface. Any context, unless noted.

use core::{
    net::Ipv6Addr,
    ptr::NonNull, //
};

use kernel::{
    error::from_err_ptr,
    new_spinlock_irq,
    prelude::*,
    sync::{
        aref::ARef,
        rcu,
        SpinLockIrq, //
    },
};
use rdma_sys as sys;

use super::{
    Flow,
    NetDevice, //
};

/// The number of routes that are cached.
const SLOTS: usize = 32;

/// All that the choice of a route can depend on.
#[derive(PartialEq, Eq)]
struct RouteKey {
    addresses: (Ipv6Addr, Ipv6Addr),
    ports: (u16, u16),
    info: u32,
}

/// # Invariants
///
/// `entry` owns a reference.
struct Route {
    key: RouteKey,
    entry: NonNull<sys::dst_entry>,
    /// The cookie with which `dst_check` validates an IPv6 route.
    cookie: u32,
}

// SAFETY: Any thread may use and release a route.
unsafe impl Send for Route {}

impl Drop for Route {
    fn drop(&mut self) {
        // SAFETY: `self` owns a reference.
        unsafe { sys::dst_release(self.entry.as_ptr()) };
    }
}

#[pin_data]
#[repr(align(64))]
struct Slot {
    #[pin]
    route: SpinLockIrq<Option<Route>>,
}

/// An interface, and the cached routes through it.
///
/// It holds references that block the removal of the interface and its namespace. So the owner must
/// drop it at `NETDEV_UNREGISTER`, which a move to another namespace also sends.
pub struct RouteCache {
    slots: Pin<KBox<[Slot; SLOTS]>>,
    device: ARef<NetDevice>,
    /// Keeps the namespace of the routes from being freed before them, even if `device` has moved
    /// out of it.
    loopback: ARef<NetDevice>,
}

impl RouteCache {
    /// May sleep.
    pub fn new(device: &NetDevice) -> Result<Self> {
        let slots = pin_init::pin_init_array_from_fn(
            |_| pin_init!(Slot { route <- new_spinlock_irq!(None) }),
        );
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

    /// Returns the namespace, which RCU keeps alive, and a counted route for `flow`.
    #[inline]
    pub(super) fn get(
        &self,
        flow: &Flow,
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
        let [.., last] = flow.destination.octets();
        let slot = &self
            .slots
            .get(usize::from(flow.source_port ^ u16::from(last)) % SLOTS)
            .ok_or(EINVAL)?
            .route;
        if let Some(route) = Option::as_ref(&slot.lock()).filter(|route| route.key == key) {
            // SAFETY: The route is held.
            if !unsafe { sys::rdma_helper_dst_check(route.entry.as_ptr(), route.cookie) }.is_null()
            {
                // SAFETY: As above.
                return Ok((net, unsafe {
                    sys::rdma_helper_dst_clone(route.entry.as_ptr())
                }));
            }
        }
        let index = self.device.id(rcu).index;
        // SAFETY: `net` was found under `rcu`.
        let entry = NonNull::new(unsafe { look_up(net, index, flow) }?).ok_or(ENETUNREACH)?;
        let cookie = match flow.ipv4() {
            Some(_) => 0,
            // SAFETY: The route is held, and is an IPv6 one.
            None => unsafe { sys::rdma_helper_rt6_get_cookie(entry.as_ptr()) },
        };
        // SAFETY: The route is held.
        let counted = unsafe { sys::rdma_helper_dst_clone(entry.as_ptr()) };
        // INVARIANT: The look-up took a reference.
        *slot.lock() = Some(Route { key, entry, cookie });
        Ok((net, counted))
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
