// SPDX-License-Identifier: GPL-2.0

//! Creating, querying and deleting a device.

use kernel::{
    new_mutex,
    prelude::*,
    sync::{
        Arc,
        Mutex, //
    },
};
use rdma_kernel::{
    net::NetDevice,
    process::Process,
    rdma::{
        device::{
            Capabilities,
            Limits,
            Operations,
            SysfsAttr, //
        },
        Verb,
    },
    refusal::Refusal,
};
use roce::{
    counter::Counter,
    qp::Qpn, //
};

use super::Rxe;
use crate::{
    device::{
        capabilities::CAPABILITIES,
        gid_ownership::GidUpdater,
        limits::LIMITS,
        Device,
        UdpClaims, //
    },
    failures::What,
    mem::KeyTable,
    qp::DeviceQps,
};

/// The driver's part of a `struct ib_device`: the device, with what the higher layers keep for it.
pub(crate) struct RxeDevice {
    pub(super) device: Arc<Device>,
    pub(super) keys: Arc<KeyTable>,
    pub(super) qps: Arc<DeviceQps>,
    pub(super) udp_claims: Pin<KBox<Mutex<UdpClaims>>>,
    pub(super) gid_updater: Arc<GidUpdater<Rxe>>,
    /// Its index in the driver's tables of devices.
    number: u32,
}

impl RxeDevice {
    pub(super) fn new(driver: &Rxe, netdev: &NetDevice) -> Result<Self> {
        let (table, globals) = (&driver.qp_table, &driver.qp_table.globals);
        let device = Device::new::<Rxe>(globals, netdev)?;
        device.port.update(netdev);
        let claims = UdpClaims::new(&driver.tunnel, netdev)?;
        let rxe = Self {
            keys: KeyTable::new()?,
            qps: DeviceQps::new(device.clone(), table.clone())?,
            udp_claims: KBox::pin_init(new_mutex!(claims), GFP_KERNEL)?,
            gid_updater: driver.gid_updater.clone(),
            number: globals.devices.reserve(0..=u32::MAX)?,
            device,
        };
        globals.devices.publish(rxe.number, rxe.device.clone())?;
        table.devices.publish(rxe.number, rxe.qps.clone())?;
        Ok(rxe)
    }
}

impl Drop for RxeDevice {
    fn drop(&mut self) {
        self.qps.table.devices.remove(self.number);
        self.qps.clear_rules(|_| true);
        // Last, since this frees the number.
        self.device.globals.devices.remove(self.number);
        GidUpdater::give_back(&self.gid_updater, &self.device);
    }
}

impl Operations for RxeDevice {
    const LIMITS: Limits = LIMITS;
    const CAPABILITIES: Capabilities = CAPABILITIES;
    const DESCRIPTION: &'static CStr = c"rxe";
    const FIRMWARE: (&'static CStr, [u16; 3]) = (c"rust", [1, 1, 0]);
    const COUNTERS: &'static [&'static CStr] = Counter::NAMES;
    const SYSFS_ATTRS: &'static [SysfsAttr<Self>] = &[
        SysfsAttr::NetdevName { name: c"parent" },
        SysfsAttr::Bool {
            name: c"tx_batching",
            value: |rxe| &rxe.device.tx_batching,
            words: None,
        },
        SysfsAttr::Bool {
            name: c"doorbell_batching",
            value: |rxe| &rxe.device.doorbell_batching,
            words: None,
        },
        SysfsAttr::Bool {
            name: c"loopback",
            value: |rxe| &rxe.device.wire_loopback,
            words: Some([c"direct", c"wire"]),
        },
    ];

    fn counter(&self, index: usize) -> u64 {
        self.device.counters.port.get(index)
    }

    fn refused(&self, verb: Verb, refusal: Refusal) {
        let owner = verb.user.then(Process::current).flatten();
        let what = What::Verb(verb.name, refusal);
        self.device
            .failures
            .record(owner, verb.qpn.map(Qpn::new), what);
    }
}
