// SPDX-License-Identifier: GPL-2.0

//! Keeping each address in the GID table of the one device that it belongs to.
//!
//! ib_core gives a device the addresses of its interface and of all upper interfaces, such as the
//! macvlans of containers. rdma_cm then takes the oldest device that has an address, which would be
//! the host's even where the container has a device of its own. So a device gives up the addresses
//! that a device on an upper interface has, for as long as that device exists.
//!
//! ib_core calls the driver with the GID table locked, so a work item makes the changes.

use core::marker::PhantomData;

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
        new_work,
        Work,
        WorkItem, //
    },
};
use rdma_kernel::{
    net::NetDevice,
    rdma::{
        gids,
        Driver, //
    },
};

use super::{
    limits::LIMITS,
    Device,
    Globals, //
};

/// What the work item needs to know of a device.
#[pin_data]
pub(crate) struct GidUpdateState {
    /// The device's interface, until that or the device goes. Process context.
    #[pin]
    netdev: SpinLock<Option<ARef<NetDevice>>>,
    /// Whether the GID table may lack addresses that it should have.
    incomplete: Atomic<bool>,
}

impl GidUpdateState {
    pub(super) fn new(netdev: &NetDevice) -> impl PinInit<Self> {
        let netdev = Some(ARef::from(netdev));
        pin_init!(Self {
            netdev <- new_spinlock!(netdev),
            incomplete: Atomic::new(false),
        })
    }

    /// Gives up the reference to the interface, and returns it if it was still held.
    pub(crate) fn release_netdev(&self) -> Option<ARef<NetDevice>> {
        self.netdev.lock().take()
    }

    pub(super) fn netdev(&self) -> Option<ARef<NetDevice>> {
        self.netdev.lock().clone()
    }
}

/// The work item that updates the GID tables of all devices of the driver `D`.
#[pin_data]
pub(crate) struct GidUpdater<D: Driver> {
    globals: Arc<Globals>,
    #[pin]
    work: Work<Self>,
    driver: PhantomData<fn(D)>,
}

impl<D: Driver> GidUpdater<D> {
    /// May sleep.
    pub(crate) fn new(globals: Arc<Globals>) -> Result<Arc<Self>> {
        let updater = pin_init!(Self {
            globals,
            work <- new_work!("GidUpdater::work"),
            driver: PhantomData,
        });
        Arc::pin_init(updater, GFP_KERNEL)
    }

    /// Has every table checked for addresses that belong to another device. Any context.
    pub(crate) fn schedule(this: &Arc<Self>) {
        this.globals.workqueues.queue_blocking(this.clone());
    }

    /// Also has ib_core add the addresses that `device` lacks. Any context.
    pub(crate) fn schedule_rescan(this: &Arc<Self>, device: &Device) {
        device.port.gid_update.incomplete.store(true, Relaxed);
        Self::schedule(this);
    }

    /// Returns the addresses of a device that is being deleted to the devices on lower interfaces.
    pub(crate) fn give_back(this: &Arc<Self>, device: &Device) {
        // An interface that is being unregistered takes its addresses with it.
        let Some(upper) = device.port.gid_update.release_netdev() else {
            return;
        };
        let rcu = rcu::read_lock();
        for other in this.globals.devices.values(&rcu) {
            let netdev = other.port.gid_update.netdev();
            if netdev.is_some_and(|netdev| netdev.is_below(&upper, &rcu)) {
                Self::schedule_rescan(this, other);
            }
        }
    }

    /// Brings the table of `device` up to date. May sleep.
    fn update(device: &Device) {
        let Some(netdev) = device.port.gid_update.netdev() else {
            return;
        };
        if device.port.gid_update.incomplete.xchg(false, Full) {
            gids::rescan::<D>(&netdev);
        }
        // Each round removes an entry, and an entry that is added meanwhile queues the work again.
        for _ in 0..LIMITS.gid_tbl_len {
            match owned_by_upper_device(device, &netdev) {
                Some(upper) if gids::remove::<D>(&netdev, &upper) => {}
                _ => break,
            }
        }
    }
}

/// Returns an interface whose addresses are both in `device`, which is on `netdev`, and in a device
/// on an upper interface.
fn owned_by_upper_device(device: &Device, netdev: &NetDevice) -> Option<ARef<NetDevice>> {
    let (port, rcu) = (&device.port, rcu::read_lock());
    let inherited = || {
        let entries = port.gids.iter(&rcu);
        entries.filter(|entry| entry.interface != port.interface)
    };
    inherited().next()?;
    for other in device.globals.devices.values(&rcu) {
        let upper = other.port.gid_update.netdev();
        if !upper.is_some_and(|upper| netdev.is_below(&upper, &rcu)) {
            continue;
        }
        for theirs in other.port.gids.iter(&rcu) {
            if inherited().any(|ours| ours.interface == theirs.interface) {
                return Some(theirs.routes.device().into());
            }
        }
    }
    None
}

impl_has_work! { impl{D: Driver} HasWork<Self> for GidUpdater<D> { self.work } }

impl<D: Driver> WorkItem for GidUpdater<D> {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        // An update sleeps, so the RCU lock is taken anew for each device.
        let next = |from| {
            let rcu = rcu::read_lock();
            let (number, device) = this.globals.devices.first_from(from, &rcu)?;
            Some((number, device.clone()))
        };
        let mut from = Some(0);
        while let Some((number, device)) = from.and_then(next) {
            Self::update(&device);
            from = number.checked_add(1);
        }
    }
}
