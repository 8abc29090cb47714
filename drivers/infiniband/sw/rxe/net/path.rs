// SPDX-License-Identifier: GPL-2.0

//! Where a QP's packets go. Any context.

use core::net::{
    Ipv4Addr,
    Ipv6Addr, //
};

use kernel::prelude::*;
use rdma_kernel::{
    rdma::ah::AddressVector,
    refusal::Refusal,
    require, //
};
use roce::qp::Qpn;

/// An address vector, and the UDP source port to use with it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Path {
    pub(crate) address: AddressVector,
    pub(crate) source_port: u16,
}

impl Path {
    /// Returns the path from the `local` QP to the `remote` one at `address`. Their numbers decide
    /// the source port, so that switches and NICs can spread QPs over their links and queues.
    #[inline]
    pub(crate) fn new(address: AddressVector, local: Qpn, remote: Qpn) -> Self {
        Self {
            address,
            source_port: address.source_port(local.get(), remote.get()),
        }
    }
}

/// Returns the IP address that a GID stands for.
///
/// An IPv4 multicast group is `::ffff:224.1.2.3`, but some programs write `ff0e::ffff:224.1.2.3`,
/// since that looks like a multicast GID. Both name the same group.
pub(crate) fn canonical_gid(gid: Ipv6Addr) -> Ipv6Addr {
    match gid.octets() {
        [0xff, _, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, a @ 224..=239, b, c, d] => {
            Ipv4Addr::new(a, b, c, d).to_ipv6_mapped()
        }
        _ => gid,
    }
}

/// Returns `address` with a canonical destination, if both its ends have the same IP version.
pub(crate) fn check_address(mut address: AddressVector) -> Result<AddressVector, Refusal> {
    address.destination = canonical_gid(address.destination);
    let ipv4 = |address: Ipv6Addr| address.to_ipv4_mapped().is_some();
    require!(
        ipv4(address.source) == ipv4(address.destination),
        EINVAL,
        "ip_version",
        "the dgid {destination} is of another IP version than {source}, which has the sgid_index \
         {index}",
        destination = address.destination,
        source = address.source,
        index = address.source_index,
    );
    Ok(address)
}
