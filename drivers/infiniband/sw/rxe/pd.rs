// SPDX-License-Identifier: GPL-2.0

//! Protection domains.

use kernel::{
    new_mutex,
    prelude::*,
    sync::{
        atomic::Relaxed,
        Arc,
        Mutex, //
    },
};
use rdma_kernel::rdma::{
    pd::{
        Advice,
        Operations, //
    },
    wr::Sge,
};
use roce::access::PdId;

use crate::{
    device::{
        Device,
        Link, //
    },
    limits::{
        Object,
        Ticket, //
    },
    mr,
    placement::Preferences,
    Rxe, //
};

pub(crate) struct Pd {
    pub(crate) pd_id: PdId,
    pub(crate) preferences: Pin<KBox<Mutex<Preferences>>>,
    ticket: Ticket,
}

impl Pd {
    pub(crate) fn device(&self) -> &Arc<Device> {
        &self.ticket.device
    }
}

impl Operations<Rxe> for Pd {
    fn create(link: &Link) -> Result<Self> {
        let ticket = Ticket::take(&link.device, Object::Pd)?;
        Ok(Self {
            pd_id: PdId(link.device.serial.fetch_add(1, Relaxed)),
            preferences: KBox::pin_init(new_mutex!(Preferences::default()), GFP_KERNEL_ACCOUNT)?,
            ticket,
        })
    }

    fn advise(&self, advice: Advice, ranges: &[Sge], wait: bool) -> Result {
        ranges
            .iter()
            .try_for_each(|range| mr::prefetch(self, range, advice, wait))
    }
}
