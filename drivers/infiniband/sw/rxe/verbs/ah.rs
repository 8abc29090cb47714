// SPDX-License-Identifier: GPL-2.0

//! Address handles. A WQE gets its own copy of the address, so destroying a handle never waits.

use kernel::prelude::*;
use rdma_kernel::{
    rdma::{
        ah::{
            AddressVector,
            Operations, //
        },
        udata::Udata,
    },
    refusal::Refusal,
};

use super::{
    pd::Pd,
    Rxe, //
};
use crate::{
    abi,
    device::limits::{
        Object,
        ObjectQuota, //
    },
    net::path::check_address,
};

pub(crate) struct Ah {
    address: AddressVector,
    /// For a handle of userspace, its index in the device's table. WQEs name it by that.
    number: Option<u32>,
    quota: ObjectQuota,
}

impl Operations<Rxe> for Ah {
    fn create(pd: &Pd, address: AddressVector, udata: Option<&Udata>) -> Result<Self, Refusal> {
        let mut ah = Self {
            address: check_address(address)?,
            number: None,
            quota: pd.quota_for(Object::Ah)?,
        };
        if let Some(udata) = udata {
            // To the provider, zero means that there is no number.
            let number = *ah.number.insert(pd.device().ahs.reserve(1..=u32::MAX)?);
            udata.respond(&abi::CreateAh {
                number,
                reserved: 0,
            })?;
            pd.device().ahs.publish(number, (pd.id, ah.address))?;
        }
        Ok(ah)
    }

    fn address(&self) -> &AddressVector {
        &self.address
    }
}

impl Drop for Ah {
    fn drop(&mut self) {
        if let Some(number) = self.number {
            self.quota.device.ahs.remove(number);
        }
    }
}
