// SPDX-License-Identifier: GPL-2.0

//! Asking whether a packet would have to wait for ARP or neighbour discovery. Needs interrupts on.

use core::ptr::NonNull;

use rdma_sys as sys;

use super::{
    routes::in6_addr,
    Flow, //
};

/// Returns the bytes that are queued on the next hop's unresolved neighbour entry, or `None` if
/// there is no such entry.
///
/// # Safety
///
/// `route` must be alive, and be the route of `flow`.
pub(super) unsafe fn backlog(route: *mut sys::dst_entry, flow: &Flow) -> Option<u32> {
    let address = in6_addr(flow.destination);
    // An IPv4 address is the last word of its mapped form.
    let start = if flow.ipv4().is_some() { 3 } else { 0 };
    let key = (&raw const address).cast::<u32>().wrapping_add(start);
    // SAFETY: The route is alive, and `key` is an address of its family.
    let neighbour = unsafe { sys::rdma_helper_dst_neigh_lookup(route, key.cast()) };
    let neighbour = NonNull::new(neighbour)?.as_ptr();
    // SAFETY: The look-up took a reference.
    let valid = unsafe { sys::rdma_helper_neigh_is_valid(neighbour) };
    // SAFETY: As above.
    let backlog = (!valid).then(|| unsafe { sys::rdma_helper_neigh_queued_bytes(neighbour) });
    // SAFETY: As above.
    unsafe { sys::rdma_helper_neigh_release(neighbour) };
    backlog
}
