// SPDX-License-Identifier: GPL-2.0

//! Keeping each address in the GID table of the device that it belongs to.
//!
//! ib_core gives a device the addresses of its interface and of all above that, such as the macvlans
//! of containers. rdma_cm then takes the oldest device that has an address, which would be the
//! parent's even where the container has one of its own. So a device gives up the addresses that a
//! device above it has, for as long as that exists.
//!
//! ib_core calls the driver with the table locked, so a worker makes the changes.

use kernel::{
    new_spinlock,
    prelude::*,
    sync::{
        aref::ARef,
        atomic::{
            Atomic,
            Full,
            Relaxed, //
        },
        rcu,
        Arc,
        SpinLock, //
    },
    workqueue::{
        impl_has_work,
        WorkItem, //
    },
};
use rdma_kernel::{
    net::NetDevice,
    rdma::gids, //
};

use crate::{
    device::Device,
    limits::LIMITS,
    Rxe,
    Shared, //
};

/// What the worker needs to know of a device.
#[pin_data]
pub(super) struct Ownership {
    /// Its interface, until that or the device goes. Process context.
    #[pin]
    netdev: SpinLock<Option<ARef<NetDevice>>>,
    /// Whether its table may lack addresses that it should have.
    incomplete: Atomic<bool>,
}

impl Ownership {
    pub(super) fn new(netdev: &NetDevice) -> impl PinInit<Self> {
        let netdev = Some(ARef::from(netdev));
        pin_init!(Self {
            netdev <- new_spinlock!(netdev),
            incomplete: Atomic::new(false),
        })
    }

    /// Lets go of the interface, and returns it if it was still held.
    pub(super) fn release(&self) -> Option<ARef<NetDevice>> {
        self.netdev.lock().take()
    }

    fn netdev(&self) -> Option<ARef<NetDevice>> {
        self.netdev.lock().clone()
    }
}

/// Has the worker look at every table. Any context.
pub(super) fn review(shared: &Arc<Shared>) {
    shared.engines.page::<_, 0>(shared.clone());
}

/// Has the worker add the addresses that `device` lacks. Any context.
pub(super) fn complete(device: &Device) {
    device.port.ownership.incomplete.store(true, Relaxed);
    review(&device.shared);
}

/// Returns the addresses of a device that is being deleted to the devices below it.
pub(crate) fn give_back(device: &Device) {
    // An interface that is being unregistered takes its addresses with it.
    let Some(upper) = device.port.ownership.release() else {
        return;
    };
    let rcu = rcu::read_lock();
    for other in device.shared.devices.values(&rcu) {
        let netdev = other.port.ownership.netdev();
        if netdev.is_some_and(|netdev| netdev.is_below(&upper, &rcu)) {
            complete(other);
        }
    }
}

/// Returns an interface with addresses both in `device`, which is on `netdev`, and in one above it.
fn contested(device: &Device, netdev: &NetDevice) -> Option<ARef<NetDevice>> {
    let (port, rcu) = (&device.port, rcu::read_lock());
    let inherited = || {
        let sources = port.sources.iter(&rcu);
        sources.filter(|source| source.interface != port.interface)
    };
    inherited().next()?;
    for other in device.shared.devices.values(&rcu) {
        let upper = other.port.ownership.netdev();
        if !upper.is_some_and(|upper| netdev.is_below(&upper, &rcu)) {
            continue;
        }
        for theirs in other.port.sources.iter(&rcu) {
            if inherited().any(|ours| ours.interface == theirs.interface) {
                return Some(theirs.routes.device().into());
            }
        }
    }
    None
}

/// Brings the table of `device` up to date. May sleep.
fn update(device: &Device) {
    let Some(netdev) = device.port.ownership.netdev() else {
        return;
    };
    if device.port.ownership.incomplete.xchg(false, Full) {
        gids::rescan::<Rxe>(&netdev);
    }
    // Each round removes an entry, and whatever is added meanwhile queues the worker again.
    for _ in 0..LIMITS.gids {
        match contested(device, &netdev) {
            Some(upper) if gids::remove::<Rxe>(&netdev, &upper) => {}
            _ => break,
        }
    }
}

impl_has_work! { impl HasWork<Self> for Shared { self.gid_work } }

impl WorkItem for Shared {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        let next = |from| {
            let rcu = rcu::read_lock();
            let (number, device) = this.devices.first_from(from, &rcu)?;
            Some((number, device.clone()))
        };
        let mut from = Some(0);
        while let Some((number, device)) = from.and_then(next) {
            update(&device);
            from = number.checked_add(1);
        }
    }
}
