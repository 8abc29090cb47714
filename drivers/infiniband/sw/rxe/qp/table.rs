// SPDX-License-Identifier: GPL-2.0

//! The tables in which packets find their QP, and the allocation of QP numbers (QPNs).
//!
//! They are read in any context, under RCU. Changing them may sleep.

use kernel::{
    prelude::*,
    sync::{
        atomic::{
            Atomic,
            Relaxed, //
        },
        Arc, //
    },
    time::hrtimer::HrTimer,
    workqueue::{
        new_work,
        Work, //
    },
};
use rdma_kernel::{
    refusal::Refusal,
    sync::Table, //
};
use roce::qp::Qpn;

use super::{
    inject::{
        Outages,
        OUTAGE_WORK, //
    },
    mcast::Groups,
    sweep::Sweep,
    Qp,
};
use crate::device::{
    limits::{
        Object,
        ObjectQuota, //
    },
    Device,
    Globals,
    MadFilter, //
};

/// The range of ordinary QPNs. Those below are kept for management, as the C driver keeps them.
const FIRST_QPN: u32 = 16;
const LAST_QPN: u32 = Qpn::MULTICAST.get() - 1;

/// The QPs of all devices. QPNs are unique among them, so a packet needs only one look-up.
#[pin_data]
pub(crate) struct QpTable {
    pub(crate) globals: Arc<Globals>,
    #[pin]
    pub(super) qps: Table<Arc<Qp>>,
    next_qpn: Atomic<u32>,
    /// By the same numbers as [`Globals::devices`].
    #[pin]
    pub(crate) devices: Table<Arc<DeviceQps>>,
    #[pin]
    pub(super) sweep: Sweep,
    #[pin]
    pub(super) sweep_timer: HrTimer<Self>,
    #[pin]
    pub(super) sweep_work: Work<Self>,
    #[pin]
    pub(super) outages: Outages,
    #[pin]
    pub(super) outage_work: Work<Self, OUTAGE_WORK>,
}

impl QpTable {
    pub(crate) fn new(globals: Arc<Globals>) -> Result<Arc<Self>> {
        let table = pin_init!(Self {
            globals,
            qps <- Table::new(),
            next_qpn: Atomic::new(0),
            devices <- Table::new(),
            sweep <- Sweep::new(),
            sweep_timer <- HrTimer::new(),
            sweep_work <- new_work!("QpTable::sweep_work"),
            outages <- Outages::new(),
            outage_work <- new_work!("QpTable::outage_work"),
        });
        Arc::pin_init(table, GFP_KERNEL)
    }

    /// QPNs are given out cyclically, so that late packets for an old QP rarely meet a new one.
    fn reserve(&self) -> Result<u32> {
        let next = self.next_qpn.load(Relaxed).max(FIRST_QPN);
        let number = self
            .qps
            .reserve(next..=LAST_QPN)
            .or_else(|_| self.qps.reserve(FIRST_QPN..=LAST_QPN))?;
        self.next_qpn.store(number.wrapping_add(1), Relaxed);
        Ok(number)
    }
}

/// The QPs of one device that a QPN alone does not find: its GSI QP, and multicast members.
#[pin_data]
pub(crate) struct DeviceQps {
    pub(crate) device: Arc<Device>,
    pub(crate) table: Arc<QpTable>,
    /// Holds only QP 1, which every device has.
    #[pin]
    pub(super) gsi: Table<Arc<Qp>>,
    pub(super) mad_filter: MadFilter,
    #[pin]
    pub(super) groups: Groups,
}

impl DeviceQps {
    pub(crate) fn new(device: Arc<Device>, table: Arc<QpTable>) -> Result<Arc<Self>> {
        let qps = pin_init!(Self {
            device,
            table,
            gsi <- Table::new(),
            mad_filter: MadFilter::new(),
            groups <- Groups::new(),
        });
        Arc::pin_init(qps, GFP_KERNEL)
    }
}

/// Owns a QPN. Once it is dropped, no more packets find the QP.
pub(super) struct QpnOwner {
    pub(super) qpn: Qpn,
    pub(super) device_qps: Arc<DeviceQps>,
    _quota: ObjectQuota,
}

impl QpnOwner {
    /// Reserves QPN 1 for a `gsi` QP, and any other for the rest.
    pub(super) fn reserve(
        device_qps: &Arc<DeviceQps>,
        gsi: bool,
        user: bool,
    ) -> Result<Self, Refusal> {
        let _quota = ObjectQuota::take(&device_qps.device, Object::Qp, user)?;
        let number = match gsi {
            true => device_qps.gsi.reserve(Qpn::GSI.get()..=Qpn::GSI.get())?,
            false => device_qps.table.reserve()?,
        };
        Ok(Self {
            qpn: Qpn::new(number),
            device_qps: device_qps.clone(),
            _quota,
        })
    }

    /// Lets packets find `qp`.
    pub(super) fn publish(&self, qp: Arc<Qp>) -> Result {
        self.table().publish(self.qpn.get(), qp)
    }

    fn table(&self) -> &Table<Arc<Qp>> {
        match self.qpn {
            Qpn::GSI => &self.device_qps.gsi,
            _ => &self.device_qps.table.qps,
        }
    }
}

impl Drop for QpnOwner {
    fn drop(&mut self) {
        self.table().remove(self.qpn.get());
    }
}
