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
        Mutex, //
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
use crate::net::NetDevice;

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

/// The state of the only [`Registration`]. It is global because `newlink` has no context argument.
static CURRENT: Atomic<*const c_void> = Atomic::new(ptr::null());

/// Makes a driver's link type available. Dropping it removes all the driver's devices.
///
/// # Invariants
///
/// `CURRENT` points at the state, whose link operations and notifiers are registered.
pub struct Registration<D: Driver>(Pin<KBox<State<D>>>);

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
        Ok(Self(state))
    }
}

impl<D: Driver> Drop for Registration<D> {
    fn drop(&mut self) {
        // SAFETY: The operations are registered. The call waits for `new_link` to return.
        unsafe { sys::rdma_link_unregister(self.0.link.get()) };
        // SAFETY: Our devices have `dealloc_driver`, and no more can be added.
        unsafe { sys::ib_unregister_driver(D::ID) };
        // SAFETY: The notifier is registered.
        unsafe { sys::unregister_netdevice_notifier(self.0.notifier.get()) };
        // SAFETY: As above.
        unsafe { sys::unregister_inetaddr_notifier(self.0.ipv4_notifier.get()) };
        // SAFETY: As above.
        unsafe { sys::unregister_inet6addr_notifier(self.0.ipv6_notifier.get()) };
        CURRENT.store(ptr::null(), Release);
    }
}

/// Calls `with` on the device of `netdev` that has `D`'s ID, which stays registered meanwhile.
pub(super) fn with_device<D: Driver, T>(
    netdev: &NetDevice,
    with: impl FnOnce(*mut sys::ib_device) -> T,
) -> Option<T> {
    // SAFETY: The interface is alive.
    let raw = unsafe { sys::ib_device_get_by_netdev(netdev.as_raw(), D::ID) };
    if raw.is_null() {
        return None;
    }
    let result = with(raw);
    // SAFETY: The reference was taken above.
    unsafe { sys::ib_device_put(raw) };
    Some(result)
}

/// Calls `with` on the device of `netdev`, if it has one of ours.
fn find<D: Driver>(netdev: &NetDevice, with: impl FnOnce(*mut sys::ib_device, &D::Device)) -> bool {
    // SAFETY: The callers are callbacks, which run only while `CURRENT` points at the state.
    let module = unsafe { &*CURRENT.load(Acquire).cast::<State<D>>() }.module;
    let if_ours = |raw: *mut sys::ib_device| {
        // Another driver may use the same ID.
        // SAFETY: The device is registered, and its owner is constant.
        let ours = unsafe { (*raw).ops.owner } == module.as_ptr().cast();
        if ours {
            // SAFETY: The device is registered, and it is this module's.
            with(raw, unsafe { device::state::<D>(raw) });
        }
        ours
    };
    with_device::<D, _>(netdev, if_ours).unwrap_or(false)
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
        if find::<D>(netdev, |_, _| ()) {
            return Err(EEXIST);
        }
        let device = state.driver.new_link(netdev)?;
        // SAFETY: The name is a C string, and the registration's tables outlive its devices.
        unsafe { device::register::<D>(device, name, netdev, state.module, &state.tables) }?;
        find::<D>(netdev, |_, device| {
            // The notifier cannot find an unregistered device, so it may have missed a change.
            device.netdev_changed(netdev);
            device.registered();
        });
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
    match u32::try_from(event) {
        Ok(sys::NETDEV_UNREGISTER) => find::<D>(netdev, |raw, device| {
            device.netdev_unregistering();
            // SAFETY: The device is registered and has `dealloc_driver`.
            unsafe { sys::ib_unregister_device_queued(raw) };
        }),
        Ok(sys::NETDEV_UP | sys::NETDEV_DOWN | sys::NETDEV_CHANGE | sys::NETDEV_CHANGEMTU) => {
            find::<D>(netdev, |raw, device| {
                device.netdev_changed(netdev);
                // ib_core reports the port state too, but not for bonds. It ignores a repeated
                // state, so no event is doubled.
                // SAFETY: Both are alive, and notifiers may sleep.
                unsafe { sys::ib_dispatch_port_state_event(raw, netdev.as_raw()) };
            })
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
    address_event::<D>(event, unsafe { NetDevice::from_raw(netdev) })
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
    address_event::<D>(event, unsafe { NetDevice::from_raw(netdev) })
}

/// Tells the driver of a new address on an interface that is not Ethernet, such as WireGuard or
/// TUN. ib_core's `addr_event` makes no GID for those. Any context.
fn address_event<D: Driver>(event: c_ulong, netdev: &NetDevice) -> c_int {
    if u32::try_from(event) == Ok(sys::NETDEV_UP) && !netdev.is_ethernet() {
        find::<D>(netdev, |_, device| device.gid_rescan_needed());
    }
    sys::NOTIFY_DONE as c_int
}
