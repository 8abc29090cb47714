// SPDX-License-Identifier: GPL-2.0

//! `rdma link add`, and the notifiers that follow the network interfaces of the devices.

use core::ptr;

use kernel::{
    error::to_result,
    new_mutex,
    prelude::*,
    sync::{
        atomic::{
            Acquire,
            Atomic,
            Full,
            Release, //
        },
        Mutex,
    },
    types::Opaque,
};
use rdma_sys as sys;

use super::{
    device::{
        self,
        Tables, //
    },
    object::errno,
    port::Operations,
    Driver, //
};
use crate::{
    compat::rcu_barrier,
    net::NetDevice, //
};

#[pin_data]
struct State<D> {
    driver: D,
    module: &'static ThisModule,
    tables: Tables<D>,
    /// Keeps two devices from being added to one interface at once.
    #[pin]
    adding: Mutex<()>,
    #[pin]
    link: Opaque<sys::rdma_link_ops>,
    #[pin]
    notifier: Opaque<sys::notifier_block>,
    #[pin]
    ipv4_notifier: Opaque<sys::notifier_block>,
    #[pin]
    ipv6_notifier: Opaque<sys::notifier_block>,
}

/// The state of the only [`Registration`]. It is global because `newlink` has no argument for
/// private data.
static CURRENT: Atomic<*const c_void> = Atomic::new(ptr::null());

/// The `struct module` that this crate is linked into, once a driver has been registered. It is
/// only compared.
static OWNER: Atomic<*const c_void> = Atomic::new(ptr::null());

/// Waits for the pending RCU callbacks when it is dropped.
struct RcuBarrier;

impl Drop for RcuBarrier {
    fn drop(&mut self) {
        rcu_barrier();
    }
}

/// Makes a driver's link type available. Dropping it removes all the driver's devices, drops the
/// driver, and then waits for the RCU callbacks that those have queued.
///
/// # Invariants
///
/// `CURRENT` points at the state, whose link operations and notifiers are registered.
pub struct Registration<D: Driver> {
    state: Pin<KBox<State<D>>>,
    _barrier: RcuBarrier,
}

// SAFETY: Only C code uses the C structures, under its own locks, and `D` is `Send`.
unsafe impl<D: Driver> Send for Registration<D> {}
// SAFETY: A shared registration gives access to nothing.
unsafe impl<D: Driver> Sync for Registration<D> {}

impl<D: Driver> Registration<D> {
    /// Registers `driver`. There can be one registration at a time. May sleep.
    pub fn new(driver: D, module: &'static ThisModule) -> Result<Self> {
        let tables = Tables::new()?;
        let block = |notifier_call| {
            Opaque::new(sys::notifier_block {
                notifier_call,
                ..Default::default()
            })
        };
        let init = pin_init!(State {
            driver,
            module,
            tables,
            adding <- new_mutex!(()),
            link: Opaque::new(sys::rdma_link_ops {
                type_: D::LINK_TYPE.as_char_ptr(),
                newlink: Some(new_link::<D>),
                ..Default::default()
            }),
            notifier: block(Some(notify::<D>)),
            ipv4_notifier: block(Some(notify_ipv4::<D>)),
            ipv6_notifier: block(Some(notify_ipv6::<D>)),
        });
        let state = KBox::pin_init(init, GFP_KERNEL)?;
        let address = ptr::from_ref::<State<D>>(&state).cast();
        CURRENT
            .cmpxchg(ptr::null(), address, Full)
            .map_err(|_| EBUSY)?;
        OWNER.store(module.as_ptr().cast_const().cast(), Release);
        // SAFETY: The block is pinned, and `drop` unregisters it.
        to_result(unsafe { sys::register_netdevice_notifier(state.notifier.get()) })
            .inspect_err(|_| CURRENT.store(ptr::null(), Release))?;
        // These two fail only for a block that is registered already.
        // SAFETY: As above.
        unsafe { sys::register_inetaddr_notifier(state.ipv4_notifier.get()) };
        // SAFETY: As above.
        unsafe { sys::register_inet6addr_notifier(state.ipv6_notifier.get()) };
        // SAFETY: As above.
        unsafe { sys::rdma_link_register(state.link.get()) };
        // INVARIANT: Established above.
        Ok(Self {
            state,
            _barrier: RcuBarrier,
        })
    }
}

impl<D: Driver> Drop for Registration<D> {
    fn drop(&mut self) {
        // SAFETY: The operations are registered. The call waits for `new_link` to return.
        unsafe { sys::rdma_link_unregister(self.state.link.get()) };
        // SAFETY: Our devices have `dealloc_driver`, and no more can be added.
        unsafe { sys::ib_unregister_driver(D::ID) };
        // SAFETY: The notifier is registered.
        unsafe { sys::unregister_netdevice_notifier(self.state.notifier.get()) };
        // SAFETY: As above.
        unsafe { sys::unregister_inetaddr_notifier(self.state.ipv4_notifier.get()) };
        // SAFETY: As above.
        unsafe { sys::unregister_inet6addr_notifier(self.state.ipv6_notifier.get()) };
        CURRENT.store(ptr::null(), Release);
    }
}

/// Calls `with` on the device of `netdev` that has `D`'s ID and is this module's, which stays
/// registered meanwhile.
pub(super) fn with_device<D: Driver, T>(
    netdev: &NetDevice,
    with: impl FnOnce(*mut sys::ib_device) -> T,
) -> Option<T> {
    // SAFETY: The interface is alive.
    let raw = unsafe { sys::ib_device_get_by_netdev(netdev.as_raw(), D::ID) };
    if raw.is_null() {
        return None;
    }
    // SAFETY: The device is registered, and its owner is constant.
    let owner = unsafe { (*raw).ops.owner }.cast_const().cast();
    // Another driver may have the same ID.
    let result = (owner == OWNER.load(Acquire)).then(|| with(raw));
    // SAFETY: The reference was taken above.
    unsafe { sys::ib_device_put(raw) };
    result
}

/// Calls `with` on the device of `netdev`, if it has one of ours.
///
/// # Safety
///
/// `D` must be the driver that is registered.
unsafe fn find<D: Driver>(
    netdev: &NetDevice,
    with: impl FnOnce(*mut sys::ib_device, &D::Device),
) -> bool {
    // SAFETY: The device is registered, and it is this module's, whose driver is `D`.
    with_device::<D, _>(netdev, |raw| with(raw, unsafe { device::state::<D>(raw) })).is_some()
}

/// # Safety
///
/// Only ib_core may call this, as `newlink`.
unsafe extern "C" fn new_link<D: Driver>(
    name: *const c_char,
    netdev: *mut sys::net_device,
) -> c_int {
    errno(|| {
        // SAFETY: `CURRENT` points at the state for as long as this callback is registered.
        let state = unsafe { &*CURRENT.load(Acquire).cast::<State<D>>() };
        // SAFETY: ib_core holds the interface during the call.
        let netdev = unsafe { NetDevice::from_raw(netdev) };
        // ib_core gives the addresses of a VLAN only to a device below it
        // (`is_eth_port_of_netdev_filter`), so a device on the VLAN itself would have none.
        if netdev.vlan().is_some() {
            return Err(EPERM);
        }
        let _adding = state.adding.lock();
        // SAFETY: This is a callback of `D`.
        if unsafe { find::<D>(netdev, |_, _| ()) } {
            return Err(EEXIST);
        }
        let device = state.driver.new_link(netdev)?;
        // SAFETY: The name is a C string, and the registration's tables outlive its devices.
        unsafe { device::register::<D>(device, name, netdev, state.module, &state.tables) }?;
        let announce = |_, device: &D::Device| {
            // The notifier cannot find an unregistered device, so it may have missed a change.
            device.netdev_changed(netdev);
            device.registered();
        };
        // SAFETY: This is a callback of `D`.
        unsafe { find::<D>(netdev, announce) };
        Ok(())
    })
}

/// # Safety
///
/// Only the network stack may call this, as the notifier of a [`Registration`].
unsafe extern "C" fn notify<D: Driver>(
    _: *mut sys::notifier_block,
    event: c_ulong,
    info: *mut c_void,
) -> c_int {
    // SAFETY: Each netdev notification has this information, and a live interface.
    let netdev = unsafe { NetDevice::from_raw((*info.cast::<sys::netdev_notifier_info>()).dev) };
    let unregistering = |raw, device: &D::Device| {
        device.netdev_unregistering();
        // SAFETY: The device is registered and has `dealloc_driver`.
        unsafe { sys::ib_unregister_device_queued(raw) };
    };
    let changed = |raw, device: &D::Device| {
        device.netdev_changed(netdev);
        // ib_core reports the port state too, but not for bonds. It ignores a repeated state, so no
        // event is doubled.
        // SAFETY: Both are alive, and notifiers may sleep.
        unsafe { sys::ib_dispatch_port_state_event(raw, netdev.as_raw()) };
    };
    match u32::try_from(event) {
        // SAFETY: This is a callback of `D`.
        Ok(sys::NETDEV_UNREGISTER) => unsafe { find::<D>(netdev, unregistering) },
        Ok(sys::NETDEV_UP | sys::NETDEV_DOWN | sys::NETDEV_CHANGE | sys::NETDEV_CHANGEMTU) => {
            // SAFETY: As above.
            unsafe { find::<D>(netdev, changed) }
        }
        _ => false,
    };
    sys::NOTIFY_DONE as c_int
}

/// # Safety
///
/// Only IPv4 may call this, as an address notifier of a [`Registration`].
unsafe extern "C" fn notify_ipv4<D: Driver>(
    _: *mut sys::notifier_block,
    event: c_ulong,
    address: *mut c_void,
) -> c_int {
    // SAFETY: Each notification has a live address, which holds its interface's IPv4 state.
    let inet = unsafe { (*address.cast::<sys::in_ifaddr>()).ifa_dev };
    // SAFETY: That holds the interface.
    let netdev = unsafe { (*inet).dev };
    // SAFETY: As above.
    let netdev = unsafe { NetDevice::from_raw(netdev) };
    // SAFETY: This is a callback of `D`.
    unsafe { address_event::<D>(event, netdev) }
}

/// # Safety
///
/// Only IPv6 may call this, as an address notifier of a [`Registration`].
unsafe extern "C" fn notify_ipv6<D: Driver>(
    _: *mut sys::notifier_block,
    event: c_ulong,
    address: *mut c_void,
) -> c_int {
    // SAFETY: Each notification has a live address, which holds its interface's IPv6 state.
    let inet = unsafe { (*address.cast::<sys::inet6_ifaddr>()).idev };
    // SAFETY: That holds the interface.
    let netdev = unsafe { (*inet).dev };
    // SAFETY: As above.
    let netdev = unsafe { NetDevice::from_raw(netdev) };
    // SAFETY: This is a callback of `D`.
    unsafe { address_event::<D>(event, netdev) }
}

/// Tells the driver of a new address on an interface that is not Ethernet, such as WireGuard or
/// TUN. ib_core's `addr_event` makes no GID for those. Any context.
///
/// # Safety
///
/// As for [`find`].
unsafe fn address_event<D: Driver>(event: c_ulong, netdev: &NetDevice) -> c_int {
    if u32::try_from(event) == Ok(sys::NETDEV_UP) && !netdev.is_ethernet() {
        // SAFETY: Guaranteed by the caller.
        unsafe { find::<D>(netdev, |_, device| device.gid_rescan_needed()) };
    }
    sys::NOTIFY_DONE as c_int
}
