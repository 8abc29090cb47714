// SPDX-License-Identifier: GPL-2.0

//! Protection domains.

use kernel::{
    new_mutex,
    prelude::*,
    sync::{
        Arc,
        Mutex, //
    },
    task::Kuid,
};
use rdma_kernel::{
    rdma::{
        pd::{
            Advice,
            Operations, //
        },
        wr::Sge,
    },
    refusal::Refusal,
};
use roce::access::PdId;

use super::{
    device::RxeDevice,
    Rxe, //
};
use crate::{
    device::{
        limits::{
            Object,
            ObjectQuota, //
        },
        Device,
    },
    mem::{
        self,
        KeyTable, //
    },
    qp::DeviceQps,
    sched::affinity::Preferences,
};

pub(crate) struct Pd {
    pub(super) id: PdId,
    /// Who has allocated it, unless that is a kernel consumer.
    pub(super) user: Option<Kuid>,
    /// The device's tables, in which the objects of this PD are entered.
    pub(super) keys: Arc<KeyTable>,
    pub(super) qps: Arc<DeviceQps>,
    pub(super) preferences: Pin<KBox<Mutex<Preferences>>>,
    quota: ObjectQuota,
}

impl Pd {
    pub(super) fn device(&self) -> &Arc<Device> {
        &self.quota.device
    }

    /// Counts a new `object` in it against the device's limit.
    pub(super) fn quota_for(&self, object: Object) -> Result<ObjectQuota, Refusal> {
        ObjectQuota::take(self.device(), object, self.user.is_some())
    }
}

impl Operations<Rxe> for Pd {
    fn create(rxe: &RxeDevice, user: bool) -> Result<Self, Refusal> {
        let quota = ObjectQuota::take(&rxe.device, Object::Pd, user)?;
        Ok(Self {
            id: PdId(rxe.device.new_serial()),
            user: user.then(Kuid::current_euid),
            keys: rxe.keys.clone(),
            qps: rxe.qps.clone(),
            preferences: KBox::pin_init(new_mutex!(Preferences::default()), GFP_KERNEL_ACCOUNT)?,
            quota,
        })
    }

    fn advise_mr(&self, advice: Advice, ranges: &[Sge], wait: bool) -> Result<(), Refusal> {
        ranges
            .iter()
            .try_for_each(|range| mem::prefetch(&self.keys, self.id, range, advice, wait))
    }
}
