// SPDX-License-Identifier: GPL-2.0

//! A device: the tables that its objects and its packets share, and its tie to an interface.

use kernel::{
    new_mutex,
    prelude::*,
    sync::{
        atomic::Atomic,
        Arc,
        Mutex, //
    },
};
use rdma_kernel::{
    net::{
        NetDevice,
        Tunnel, //
    },
    rdma::{
        ah::Address,
        device::{
            Limits,
            Operations,
            Switch, //
        },
        port::Operations as _,
    },
    sync::Table,
};
use roce::{
    access::PdId,
    fault::Counter, //
};

use crate::{
    counters::Counters,
    limits::{
        Census,
        LIMITS, //
    },
    mad::Screen,
    mcast::Groups,
    port::{
        ownership,
        Claims,
        Port, //
    },
    qp::Qp,
    region::Keys,
    Rxe,
    Shared, //
};

/// What outlives a device for as long as anything refers to it. Any context may drop it.
#[pin_data]
pub(crate) struct Device {
    pub(crate) shared: Arc<Shared>,
    #[pin]
    pub(crate) port: Port,
    /// What was not counted in a set, the sets that exist, and what all sets have ever counted.
    pub(crate) counters: Counters,
    #[pin]
    pub(crate) counter_sets: Table<Arc<Counters>>,
    pub(crate) counted_in_sets: Counters,
    pub(crate) tx_batching: Atomic<bool>,
    pub(crate) doorbell_batching: Atomic<bool>,
    #[pin]
    pub(crate) keys: Keys,
    /// The address handles of processes, whose requests name them by number.
    #[pin]
    pub(crate) addresses: Table<(PdId, Address)>,
    /// Holds only QP 1, which each device has.
    #[pin]
    pub(crate) gsi: Table<Arc<Qp>>,
    pub(crate) mads: Screen,
    #[pin]
    pub(crate) groups: Groups,
    pub(crate) census: Census,
    /// The source of numbers that are never reused, for domains and QPs.
    pub(crate) serial: Atomic<u64>,
    /// The memory in early packets that its QPs hold.
    pub(crate) held_bytes: Atomic<usize>,
}

impl Device {
    /// Returns the port's total of `counter`.
    pub(crate) fn total(&self, counter: Counter) -> u64 {
        let index = counter as usize;
        self.counters
            .total(index)
            .wrapping_add(self.counted_in_sets.total(index))
    }
}

/// What ib_core holds of a device.
pub(crate) struct Link {
    pub(crate) device: Arc<Device>,
    pub(crate) tunnel: Arc<Tunnel>,
    pub(crate) claims: Pin<KBox<Mutex<Claims>>>,
    number: u32,
}

impl Link {
    pub(crate) fn new(driver: &Rxe, netdev: &NetDevice) -> Result<Self> {
        let device = try_pin_init!(Device {
            shared: driver.shared.clone(),
            port <- Port::new(netdev),
            counters: Counters::new()?,
            counter_sets <- Table::new(),
            counted_in_sets: Counters::new()?,
            tx_batching: Atomic::new(true),
            doorbell_batching: Atomic::new(true),
            keys <- Keys::new(),
            addresses <- Table::new(),
            gsi <- Table::new(),
            mads: Screen::new(),
            groups <- Groups::new(),
            census: Census::new(),
            serial: Atomic::new(0),
            held_bytes: Atomic::new(0),
        });
        let link = Self {
            device: Arc::pin_init(device, GFP_KERNEL)?,
            tunnel: driver.tunnel.clone(),
            claims: KBox::pin_init(new_mutex!(Claims::new(&driver.tunnel, netdev)?), GFP_KERNEL)?,
            number: driver.shared.devices.reserve(0..=u32::MAX)?,
        };
        link.link_changed(netdev);
        driver
            .shared
            .devices
            .publish(link.number, link.device.clone())?;
        Ok(link)
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.device.shared.devices.remove(self.number);
        ownership::give_back(&self.device);
    }
}

impl Operations for Link {
    const LIMITS: Limits = LIMITS;
    const DESCRIPTION: &'static CStr = c"rxe";
    const FIRMWARE: (&'static CStr, [u16; 3]) = (c"rust", [0, 1, 0]);
    const COUNTERS: &'static [&'static CStr] = Counter::NAMES;

    fn counter(&self, index: usize) -> u64 {
        self.device.counters.total(index)
    }

    fn switch(&self, switch: Switch) -> &Atomic<bool> {
        match switch {
            Switch::TxBatching => &self.device.tx_batching,
            Switch::DoorbellBatching => &self.device.doorbell_batching,
        }
    }
}
