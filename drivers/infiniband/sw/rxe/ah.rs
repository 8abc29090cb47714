// SPDX-License-Identifier: GPL-2.0

//! Address handles. A sender copies the address out, so destroying one never waits.

use core::net::{
    Ipv4Addr,
    Ipv6Addr, //
};

use kernel::prelude::*;
use rdma_kernel::rdma::{
    ah::{
        Address,
        Operations, //
    },
    udata::Udata,
};

use crate::{
    abi,
    limits::{
        Object,
        Ticket, //
    },
    pd::Pd,
    Rxe, //
};

/// Returns the IP address that a GID stands for. Some programs name an IPv4 multicast group by
/// giving its mapped form a multicast prefix.
pub(crate) fn canonical(gid: Ipv6Addr) -> Ipv6Addr {
    match gid.octets() {
        [0xff, _, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, a @ 224..=239, b, c, d] => {
            Ipv4Addr::new(a, b, c, d).to_ipv6_mapped()
        }
        _ => gid,
    }
}

/// Checks that both ends of `address` have the same IP version.
pub(crate) fn check(mut address: Address) -> Result<Address> {
    address.destination = canonical(address.destination);
    let ipv4 = |address: Ipv6Addr| address.to_ipv4_mapped().is_some();
    (ipv4(address.source) == ipv4(address.destination))
        .then_some(address)
        .ok_or(EINVAL)
}

pub(crate) struct Ah {
    address: Address,
    /// Its place in the device's table, if it is a process's.
    number: Option<u32>,
    ticket: Ticket,
}

impl Operations<Rxe> for Ah {
    fn create(pd: &Pd, address: Address, udata: Option<&Udata>) -> Result<Self> {
        let mut ah = Self {
            address: check(address)?,
            number: None,
            ticket: Ticket::take(pd.device(), Object::Ah)?,
        };
        if let Some(udata) = udata {
            // To the provider, zero means that there is no number.
            let number = *ah
                .number
                .insert(pd.device().addresses.reserve(1..=u32::MAX)?);
            udata.respond(&abi::CreateAh {
                number,
                reserved: 0,
            })?;
            pd.device()
                .addresses
                .publish(number, (pd.pd_id, ah.address))?;
        }
        Ok(ah)
    }

    fn address(&self) -> &Address {
        &self.address
    }
}

impl Drop for Ah {
    fn drop(&mut self) {
        if let Some(number) = self.number {
            self.ticket.device.addresses.remove(number);
        }
    }
}
