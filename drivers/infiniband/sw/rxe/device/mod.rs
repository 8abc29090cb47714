// SPDX-License-Identifier: GPL-2.0

//! What all objects of a device share: its port, addresses, limits and counters.
//!
//! A device's keys are in [`crate::mem`] and its QPs in [`crate::qp`], which build on this.

pub(crate) mod capabilities;
mod counters;
pub(crate) mod gid_ownership;
mod gid_table;
pub(crate) mod limits;
mod mad_filter;
pub(crate) mod pma;
mod port;
mod udp_claims;

use kernel::{
    prelude::*,
    sync::{
        atomic::{
            Atomic,
            Relaxed, //
        },
        rcu,
        Arc, //
    },
};
use rdma_kernel::{
    net::{
        NetDevice,
        Pool, //
    },
    rdma::{
        ah::AddressVector,
        device::{
            self,
            Event, //
        },
        Driver,
    },
    refusal::Refusal,
    require,
    sync::Table,
};
use roce::access::PdId;

use self::{
    counters::DeviceCounters,
    limits::ObjectCounts,
    port::Port, //
};
pub(crate) use self::{
    counters::{
        CounterSet,
        QpCounters, //
    },
    gid_table::GidEntry,
    mad_filter::MadFilter,
    udp_claims::UdpClaims,
};
use crate::{
    failures::FailureLog,
    inject::Rules,
    sched::Workqueues, //
};

/// What all devices share. There is one for each load of the module.
#[pin_data]
pub(crate) struct Globals {
    /// The pages in which outgoing packets are built.
    pub(crate) tx_pool: Pool,
    #[pin]
    pub(crate) devices: Table<Arc<Device>>,
    #[pin]
    pub(crate) workqueues: Workqueues,
    /// A rule can strike the peer of its QP, which may be on another device.
    #[pin]
    pub(crate) rules: Rules,
    next_device_id: Atomic<u64>,
}

impl Globals {
    /// May sleep.
    pub(crate) fn new() -> Result<Arc<Self>> {
        let globals = try_pin_init!(Self {
            tx_pool: Pool::new()?,
            devices <- Table::new(),
            workqueues <- Workqueues::new(),
            rules <- Rules::new(),
            next_device_id: Atomic::new(0),
        });
        Arc::pin_init(globals, GFP_KERNEL)
    }
}

/// The state of an RDMA device. Timers and work items can keep it alive after ib_core's device has
/// gone, so it may be dropped in any context.
#[pin_data]
pub(crate) struct Device {
    pub(crate) globals: Arc<Globals>,
    /// No other device has had it since the module was loaded.
    pub(crate) id: u64,
    #[pin]
    pub(crate) port: Port,
    #[pin]
    pub(crate) counters: DeviceCounters,
    #[pin]
    pub(crate) failures: FailureLog,
    /// Whether an injected fatal error lasts.
    pub(crate) failed: Atomic<bool>,
    /// [`device::raise`] for this driver.
    raise: fn(&NetDevice, Event),
    /// The sysfs files of these names; see `Documentation/tuning.rst`.
    pub(crate) tx_batching: Atomic<bool>,
    pub(crate) doorbell_batching: Atomic<bool>,
    /// Whether the sysfs file `loopback` says `wire`.
    pub(crate) wire_loopback: Atomic<bool>,
    /// The address handles of userspace, each with its PD, by the number that WQEs name them by.
    #[pin]
    pub(crate) ahs: Table<(PdId, AddressVector)>,
    /// The memory in the out-of-order queues of all its QPs.
    pub(crate) ooo_bytes: Atomic<usize>,
    object_counts: ObjectCounts,
    next_serial: Atomic<u64>,
}

impl Device {
    /// Creates a device on `netdev`. May sleep.
    pub(crate) fn new<D: Driver>(globals: &Arc<Globals>, netdev: &NetDevice) -> Result<Arc<Self>> {
        let device = try_pin_init!(Self {
            globals: globals.clone(),
            id: globals.next_device_id.fetch_add(1, Relaxed),
            port <- Port::new(netdev),
            counters <- DeviceCounters::new(),
            failures <- FailureLog::new(),
            failed: Atomic::new(false),
            raise: device::raise::<D>,
            tx_batching: Atomic::new(true),
            doorbell_batching: Atomic::new(true),
            wire_loopback: Atomic::new(false),
            ahs <- Table::new(),
            ooo_bytes: Atomic::new(0),
            object_counts: ObjectCounts::new(),
            next_serial: Atomic::new(0),
        });
        Arc::pin_init(device, GFP_KERNEL)
    }

    /// Returns a number that this device never gives out again, to identify a PD or a QP.
    pub(crate) fn new_serial(&self) -> u64 {
        self.next_serial.fetch_add(1, Relaxed)
    }

    /// Tells every consumer of the device of `event`. Process context.
    pub(crate) fn raise(&self, event: Event) {
        if let Some(netdev) = self.port.gid_update.netdev() {
            (self.raise)(&netdev, event);
        }
    }

    /// Refuses a verb while an injected fatal error lasts.
    pub(crate) fn check_working(&self) -> Result<(), Refusal> {
        require!(
            !self.failed.load(Relaxed),
            EIO,
            "injected",
            "the device has an injected fatal error, until its rule is cleared",
        );
        Ok(())
    }

    /// Returns the GID entry of the source of `address`, unless the interface has lost that GID.
    #[inline]
    pub(crate) fn source_gid<'a>(
        &'a self,
        address: &AddressVector,
        rcu: &'a rcu::Guard,
    ) -> Option<&'a GidEntry> {
        let entry = self.port.gids.get(address, rcu);
        entry.or_else(|| self.moved_source_gid(address, rcu))
    }

    /// Looks for that GID at another index, or in the device that has taken it over.
    #[inline(never)]
    fn moved_source_gid<'a>(
        &'a self,
        address: &AddressVector,
        rcu: &'a rcu::Guard,
    ) -> Option<&'a GidEntry> {
        let old = self.port.gids.record(address, rcu)?;
        let search = |device: &'a Self| device.port.gids.successor(old, rcu);
        let mut others = self.globals.devices.values(rcu);
        search(self).or_else(|| others.find_map(|other| search(other)))
    }
}
