// SPDX-License-Identifier: GPL-2.0

//! Receiving on a UDP port in one network namespace.
//!
//! UDP tunnel sockets own the port. But UDP segments a GRO batch before it calls such a socket's
//! `encap_rcv`, which loses the gain of batching. So a netfilter hook, last on `NF_INET_LOCAL_IN`,
//! steals batches whole, and also single datagrams that need no checksum verification. It accepts
//! every other packet, which then reaches the socket. Both run in the receive softirq.

use core::{
    mem::ManuallyDrop,
    ptr::{
        self,
        NonNull, //
    },
};

use kernel::{
    error::to_result,
    prelude::*,
    sync::{
        rcu,
        Arc, //
    },
    types::Opaque,
};
use rdma_sys as sys;

use crate::compat::casts;

use super::{
    datagrams::NOT_GSO,
    flow::{
        UdpHeader,
        UDP, //
    },
    skb::Skb,
    Arrival,
    Datagrams,
    Flow,
    NetDevice,
    NetDeviceId,
    Receiver, //
};

/// The private data of the hooks and the sockets, which all namespaces share.
pub(super) struct ListenerShared {
    port: u16,
    receiver: Arc<dyn Receiver>,
    hooks: Opaque<[sys::nf_hook_ops; 2]>,
}

// SAFETY: Netfilter only reads the hooks, and the receiver is `Send`.
unsafe impl Send for ListenerShared {}
// SAFETY: As above, and the receiver is `Sync`.
unsafe impl Sync for ListenerShared {}

impl ListenerShared {
    pub(super) fn new(port: u16, receiver: Arc<dyn Receiver>) -> Result<Pin<KBox<Self>>> {
        let hooks = Opaque::zeroed();
        let shared = KBox::pin(
            Self {
                port,
                receiver,
                hooks,
            },
            GFP_KERNEL,
        )?;
        let hooks = [
            casts::u32_into_u8::<{ sys::NFPROTO_IPV4 }>(),
            casts::u32_into_u8::<{ sys::NFPROTO_IPV6 }>(),
        ]
        .map(|pf| sys::nf_hook_ops {
            hook: Some(local_in_hook),
            priv_: shared.as_private(),
            pf,
            hooknum: sys::NF_INET_LOCAL_IN,
            priority: c_int::MAX,
            ..Default::default()
        });
        // SAFETY: Nobody else has `shared` yet.
        unsafe { shared.hooks.get().write(hooks) };
        Ok(shared)
    }

    fn as_private(&self) -> *mut c_void {
        ptr::from_ref(self).cast_mut().cast()
    }

    fn deliver(&self, datagrams: Datagrams, rcu: &rcu::Guard) {
        let skb = datagrams.skb().as_raw();
        // The receiver may queue the skb for long. So drop its references to its route, conntrack
        // entry, IPsec state and sending socket, which would keep an interface or a namespace from
        // going away.
        // SAFETY: The skb is ours.
        unsafe { sys::rdma_helper_skb_dst_drop(skb) };
        // SAFETY: As above.
        unsafe { sys::rdma_helper_nf_reset_ct(skb) };
        // SAFETY: As above.
        unsafe { sys::rdma_helper_skb_ext_reset(skb) };
        // SAFETY: As above.
        unsafe { sys::rdma_helper_skb_orphan(skb) };
        self.receiver.receive(datagrams, rcu);
    }
}

/// A bound tunnel socket.
///
/// # Invariants
///
/// The pointer is the `sock` of a kernel socket that `self` owns.
struct TunnelSocket(*mut sys::sock);

impl TunnelSocket {
    /// # Safety
    ///
    /// As for [`Listener::new`].
    unsafe fn new(net: *mut sys::net, ipv6: bool, shared: &ListenerShared) -> Result<Self> {
        let mut address = sys::udp_port_cfg {
            family: if ipv6 {
                casts::u32_into_u8::<{ sys::AF_INET6 }>()
            } else {
                casts::u32_into_u8::<{ sys::AF_INET }>()
            },
            local_udp_port: shared.port.to_be(),
            // `use_udp6_rx_checksums` stays 0, since RoCE senders leave checksums out even on IPv6.
            ..Default::default()
        };
        address.set_ipv6_v6only(ipv6.into());
        let create = if ipv6 {
            sys::udp_sock_create6
        } else {
            sys::udp_sock_create4
        };
        let mut socket = ptr::null_mut();
        // SAFETY: The namespace is alive, and outlives the socket.
        to_result(unsafe { create(net, &mut address, &mut socket) })?;
        // SAFETY: The socket was just made.
        let sock = unsafe { (*socket).sk };
        let mut tunnel = sys::udp_tunnel_sock_cfg {
            sk_user_data: shared.as_private(),
            encap_type: 1,
            encap_rcv: Some(encap_rcv),
            ..Default::default()
        };
        // SAFETY: It is a UDP socket, and `shared` outlives the calls of `encap_rcv`.
        unsafe { sys::setup_udp_tunnel_sock(net, sock, &mut tunnel) };
        // SAFETY: It is a UDP socket.
        unsafe { sys::rdma_helper_udp_enable_gro(sock) };
        // INVARIANT: Made above.
        Ok(Self(sock))
    }
}

impl Drop for TunnelSocket {
    fn drop(&mut self) {
        // SAFETY: `self` owns the socket.
        unsafe { sys::udp_tunnel_sock_release(self.0) };
    }
}

/// The sockets and hooks of one namespace. Dropping them may sleep.
///
/// # Invariants
///
/// `hooks` are registered in `net`, and both outlive `self`.
pub(super) struct Listener {
    net: *mut sys::net,
    hooks: *const sys::nf_hook_ops,
    _sockets: (TunnelSocket, Option<TunnelSocket>),
}

// SAFETY: Any thread may release sockets and hooks.
unsafe impl Send for Listener {}

impl Listener {
    /// Starts to listen. May sleep.
    ///
    /// # Safety
    ///
    /// The result must be dropped before `net` has finished exiting, and a grace period before
    /// `shared` is freed or moved.
    pub(super) unsafe fn new(net: *mut sys::net, shared: &ListenerShared) -> Result<Self> {
        // SAFETY: Guaranteed by the caller.
        let open = |ipv6| unsafe { TunnelSocket::new(net, ipv6, shared) };
        // SAFETY: The function has no preconditions.
        let ipv6 = unsafe { sys::rdma_helper_ipv6_mod_enabled() };
        let sockets = (open(false)?, ipv6.then(|| open(true)).transpose()?);
        let hooks = shared.hooks.get().cast_const().cast();
        // SAFETY: There are two hooks, and the caller keeps them and `net` alive.
        to_result(unsafe { sys::nf_register_net_hooks(net, hooks, 2) })?;
        // INVARIANT: Registered above.
        Ok(Self {
            net,
            hooks,
            _sockets: sockets,
        })
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        // SAFETY: By the invariant.
        unsafe { sys::nf_unregister_net_hooks(self.net, self.hooks, 2) };
    }
}

/// # Safety
///
/// `skb` must be on the receive path, in the RCU section in which it arrived.
unsafe fn arrival(skb: &Skb, rcu: &rcu::Guard) -> Arrival {
    // SAFETY: The skb is valid.
    let device = unsafe { sys::rdma_helper_skb_dev(skb.as_raw()) };
    // SAFETY: On the receive path the skb has an interface, which RCU keeps alive.
    let device = unsafe { NetDevice::from_raw(device) };
    let interface = device.id(rcu);
    if device.is_loopback() {
        return Arrival::Loopback(interface.namespace);
    }
    // SAFETY: The interface is alive.
    if !unsafe { sys::rdma_helper_netif_is_l3_master(device.as_raw()) } {
        return Arrival::Network(interface);
    }
    // A VRF makes itself the skb's interface, and leaves the real one in the control block.
    // SAFETY: The control block still starts with that of IP.
    let index = unsafe { sys::rdma_helper_ipcb_iif(skb.as_raw()) };
    Arrival::Network(NetDeviceId { index, ..interface })
}

/// # Safety
///
/// Only UDP may call this, as the `encap_rcv` of a [`TunnelSocket`].
unsafe extern "C" fn encap_rcv(sock: *mut sys::sock, skb: *mut sys::sk_buff) -> c_int {
    let rcu = rcu::read_lock();
    // SAFETY: UDP hands over an skb that is not shared.
    let skb = unsafe { Skb::from_raw(NonNull::new_unchecked(skb)) };
    // SAFETY: The socket is valid under RCU.
    let shared = unsafe { sys::rdma_helper_sk_user_data(sock) }.cast::<ListenerShared>();
    // SAFETY: The user data is null or a `ListenerShared`, which outlives this RCU section.
    let Some(shared) = (unsafe { shared.as_ref() }) else {
        return 0;
    };
    // SAFETY: The skb is on the receive path.
    let arrival = unsafe { arrival(&skb, &rcu) };
    // SAFETY: The skb is valid.
    let network = unsafe { sys::rdma_helper_skb_network_offset(skb.as_raw()) };
    // The data starts at the UDP header, so the IP header's offset is negative. One below -128
    // means that there are extension headers. With zero instead, the headers that are kept lack the
    // IP header, so `Datagrams::flow` rejects the packet, as it would have anyway.
    let network = i8::try_from(network).unwrap_or(0);
    // SAFETY: UDP has made the headers linear, and the data starts at the UDP header.
    let in_place = |skb| unsafe { Datagrams::new(skb, network, 8, NOT_GSO, arrival) };
    let datagrams = in_place(skb).or_else(|skb| {
        // SAFETY: The skb is ours. If this fails, `Datagrams::new` fails again below.
        unsafe { sys::rdma_helper_skb_linearize(skb.as_raw()) };
        in_place(skb)
    });
    match datagrams {
        Ok(datagrams) => shared.deliver(datagrams, &rcu),
        Err(_) => shared.receiver.out_of_memory(arrival, &rcu),
    }
    0
}

/// # Safety
///
/// Only netfilter may call this, as one of [`ListenerShared::hooks`].
unsafe extern "C" fn local_in_hook(
    shared: *mut c_void,
    skb: *mut sys::sk_buff,
    state: *const sys::nf_hook_state,
) -> c_uint {
    // SAFETY: The private data is a `ListenerShared`, which outlives this RCU section.
    let shared = unsafe { &*shared.cast::<ListenerShared>() };
    // SAFETY: The skb is not shared, and is ours until the verdict gives it back.
    let skb = ManuallyDrop::new(unsafe { Skb::from_raw(NonNull::new_unchecked(skb)) });
    // SAFETY: Netfilter passes a valid state.
    let ipv4 = u32::from(unsafe { (*state).pf }) == sys::NFPROTO_IPV4;
    let Some((header_len, udp)) = pull_headers(&skb, ipv4, shared.port) else {
        return sys::NF_ACCEPT;
    };
    // UDP delivers a packet with the `L3SLAVE` flag only to sockets that are bound to its VRF, and
    // such a socket could not share the port with ours. So clear the flag. The receiver tells VRFs
    // apart by the interface.
    // SAFETY: The skb is ours, and its control block is that of this family.
    unsafe {
        match ipv4 {
            true => sys::rdma_helper_ipcb_clear_l3slave(skb.as_raw()),
            false => sys::rdma_helper_ip6cb_clear_l3slave(skb.as_raw()),
        }
    };
    let Some(size) = stealable_size(&skb, ipv4, header_len, &udp) else {
        return sys::NF_ACCEPT;
    };
    let rcu = rcu::read_lock();
    // An ipvlan in L3S mode routes a packet into its own namespace, but runs the hooks of its
    // parent's, where `skb->dev` is still the parent. Leave such a packet to the socket, which sees
    // the right interface.
    // SAFETY: The skb is routed, and this is an RCU section.
    let routed_to = unsafe { sys::rdma_helper_skb_dst_dev_net_rcu(skb.as_raw()) };
    // SAFETY: Netfilter passes a valid state.
    if routed_to != unsafe { (*state).net } {
        return sys::NF_ACCEPT;
    }
    // SAFETY: The skb is on the receive path.
    let arrival = unsafe { arrival(&skb, &rcu) };
    // SAFETY: `pull_headers` made the first `header_len` bytes of the data linear.
    match unsafe { Datagrams::new(ManuallyDrop::into_inner(skb), 0, header_len, size, arrival) } {
        Ok(datagrams) => {
            shared.deliver(datagrams, &rcu);
            sys::NF_STOLEN
        }
        Err(skb) => {
            skb.into_raw();
            sys::NF_ACCEPT
        }
    }
}

/// Makes the IP and UDP headers linear, and returns their size and the UDP header, if the packet is
/// for `port` and has no IP options or extension headers.
#[inline]
fn pull_headers(skb: &Skb, ipv4: bool, port: u16) -> Option<(u8, UdpHeader)> {
    let (size, protocol_at) = if ipv4 { (28u8, 9) } else { (48, 6) };
    // For both IP versions, the data still starts at the IP header when the input hooks run.
    // SAFETY: The skb is valid.
    let at_start = unsafe { sys::rdma_helper_skb_network_offset(skb.as_raw()) } == 0;
    if !at_start || skb.linear().get(protocol_at) != Some(&UDP) {
        return None;
    }
    // SAFETY: The skb is ours, and no borrow of its data is alive.
    unsafe { sys::rdma_helper_pskb_may_pull(skb.as_raw(), size.into()) }.then_some(())?;
    let bytes = skb.linear().get(..size.into())?;
    let (_, udp) = UdpHeader::split(bytes)?;
    (udp.destination.get() == port && Flow::has_no_ipv4_options(bytes)).then_some((size, udp))
}

/// Returns the `gso_size`, or [`NOT_GSO`] for a single datagram, if the hook may steal `skb`
/// without skipping a check that UDP would make. `header_len` is the size of its IP and UDP
/// headers.
#[inline]
fn stealable_size(skb: &Skb, ipv4: bool, header_len: u8, udp: &UdpHeader) -> Option<u16> {
    // SAFETY: The skb is valid, and these fields do not change while it is ours.
    let (size, kind) = unsafe { ((*skb.shared_info()).gso_size, (*skb.shared_info()).gso_type) };
    // The members of a fragment-list batch keep headers of their own.
    if size != 0
        && kind as i32 & (sys::SKB_GSO_UDP_L4 | sys::SKB_GSO_FRAGLIST) != sys::SKB_GSO_UDP_L4
    {
        return None;
    }
    let whole = usize::from(udp.length.get())
        .wrapping_add(header_len.into())
        .wrapping_sub(size_of::<UdpHeader>());
    // SAFETY: The skb is valid.
    let verified = || unsafe { sys::rdma_helper_skb_csum_unnecessary(skb.as_raw()) };
    // A single datagram can skip UDP if its length is right and its checksum is absent or verified.
    let needs_no_udp_checks =
        || whole == skb.fields().len as usize && (udp.checksum.get() == 0 || verified());
    if size == 0 && !needs_no_udp_checks() {
        return None;
    }
    // Conntrack confirms a new flow in a hook of the same priority, which may run after this one.
    // Stealing the packet would lose the entry.
    // SAFETY: The skb is valid.
    if unsafe { sys::rdma_helper_nf_ct_unconfirmed(skb.as_raw()) } {
        return None;
    }
    let family = match ipv4 {
        true => casts::u32_into_u16::<{ sys::AF_INET }>(),
        false => casts::u32_into_u16::<{ sys::AF_INET6 }>(),
    };
    // SAFETY: The skb is a routed packet of this family.
    let allowed = unsafe { sys::rdma_helper_xfrm_accepts(skb.as_raw(), family) };
    allowed.then_some(if size == 0 { NOT_GSO } else { size })
}
