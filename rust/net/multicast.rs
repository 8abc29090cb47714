// SPDX-License-Identifier: GPL-2.0

//! Membership of an IP multicast group. Process context; joining and leaving sleep.

use core::net::Ipv6Addr;

use kernel::{
    alloc::AllocError,
    error::to_result,
    prelude::*,
    sync::aref::ARef,
    types::ScopeGuard, //
};
use rdma_sys as sys;

use super::{
    routes::in6_addr,
    NetDevice, //
};
use crate::{
    refusal::Refusal,
    refuse,
    require, //
};

/// Keeps an interface in a group, which the stack announces through IGMP or MLD.
pub struct Membership {
    device: ARef<NetDevice>,
    group: Ipv6Addr,
}

impl Membership {
    /// Joins `group`, where an IPv4 group is given in its mapped form.
    pub fn join(device: &NetDevice, group: Ipv6Addr) -> Result<Self, Refusal> {
        require!(
            group.to_canonical().is_multicast(),
            EINVAL,
            "mcast_gid",
            "the GID {group} is no multicast address",
            group,
        );
        change(device, group, true)?;
        let device = device.into();
        Ok(Self { device, group })
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        // This fails only if the interface has lost its groups already.
        let _ = change(&self.device, self.group, false);
    }
}

fn change(device: &NetDevice, group: Ipv6Addr, join: bool) -> Result<(), Refusal> {
    // SAFETY: The function has no preconditions.
    unsafe { sys::rtnl_lock() };
    // SAFETY: Locked above.
    let _rtnl = ScopeGuard::new(|| unsafe { sys::rtnl_unlock() });
    let Some(group) = group.to_ipv4_mapped() else {
        let change = if join {
            sys::ipv6_dev_mc_inc
        } else {
            sys::ipv6_dev_mc_dec
        };
        // SAFETY: The interface is alive. Without IPv6 on it, the call fails.
        let changed = to_result(unsafe { change(device.as_raw(), &in6_addr(group)) });
        return changed.map_err(|error| match error == ENOMEM {
            true => error.into(),
            false => refuse!(error, "mcast_gid", "the interface has no IPv6"),
        });
    };
    // SAFETY: The interface is alive, and the RTNL is held.
    let inet = unsafe { sys::rdma_helper_in_dev_get_rtnl(device.as_raw()) };
    require!(
        !inet.is_null(),
        ENODEV,
        "mcast_gid",
        "the interface has no IPv4"
    );
    let group = u32::from_ne_bytes(group.octets());
    if !join {
        // SAFETY: The RTNL is held, which keeps `inet` alive.
        unsafe { sys::rdma_helper_ip_mc_dec_group(inet, group) };
        return Ok(());
    }
    // SAFETY: As above.
    unsafe { sys::ip_mc_inc_group(inet, group) };
    // `ip_mc_inc_group` returns nothing, even if it could not allocate. So look for the group in
    // the interface's list.
    // SAFETY: The list changes only under the RTNL.
    let mut entry = unsafe { (*inet).mc_list };
    while !entry.is_null() {
        // SAFETY: The entry is on that list, and its address is constant.
        if unsafe { (*entry).multiaddr } == group {
            return Ok(());
        }
        // SAFETY: As above.
        entry = unsafe { (*entry).__bindgen_anon_1.next };
    }
    Err(AllocError.into())
}
