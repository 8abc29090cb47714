// SPDX-License-Identifier: GPL-2.0

//! Sending batches through the IP stack, with a bound on what waits in its queues.
//!
//! The bound is a socket's send buffer, and not a destructor of our own. GSO passes only
//! `sock_wfree` on to the segments, and a destructor in this module could be called after it is
//! unloaded.

use core::ptr::{
    self,
    NonNull, //
};

use kernel::{
    cpu::CpuId,
    error::to_result,
    prelude::*,
    sync::{
        atomic::{
            Acquire,
            Atomic,
            Relaxed,
            Release, //
        },
        rcu, Arc,
    },
    types::Opaque,
};
use rdma_sys as sys;

use crate::compat::{
    smp_mb,
    ENOBUFS, //
};

use super::{
    neighbour,
    routes::RouteHints,
    skb::Skb,
    Batch,
    Flow,
    RouteCache, //
};

/// The memory that one socket's packets may take up in queues before its writers wait.
const SEND_BUFFER: c_int = 512 * 1024;

/// An unbound UDP socket that is used only for its send buffer accounting, `sk_wmem_alloc`.
/// Dropping it may sleep.
///
/// # Invariants
///
/// The pointer owns a kernel socket.
struct WmemSocket(NonNull<sys::socket>);

// SAFETY: A socket may be released by any thread.
unsafe impl Send for WmemSocket {}
// SAFETY: Its accounting is atomic, and its wait queue has a lock.
unsafe impl Sync for WmemSocket {}

impl WmemSocket {
    fn new() -> Result<Self> {
        let mut socket = ptr::null_mut();
        let (family, kind) = (sys::AF_INET as c_int, sys::SOCK_DGRAM as c_int);
        // SAFETY: The initial namespace lives for ever. Which one the socket has is irrelevant,
        // since a packet is sent in the namespace of its route.
        to_result(unsafe {
            sys::sock_create_kern(&raw mut sys::init_net, family, kind, 0, &mut socket)
        })?;
        // INVARIANT: Just created.
        let wmem = Self(NonNull::new(socket).ok_or(ENOMEM)?);
        // SAFETY: Nobody else has the socket yet.
        unsafe { (*wmem.sock()).sk_sndbuf = SEND_BUFFER };
        // A bound UDP socket has this flag too. It saves `sock_wfree` two barriers for each packet.
        // SAFETY: As above.
        unsafe { sys::rdma_helper_sock_set_rcu_free(wmem.sock()) };
        Ok(wmem)
    }

    #[inline]
    fn sock(&self) -> *mut sys::sock {
        // SAFETY: The socket is alive, and the field is constant until it is released.
        unsafe { (*self.0.as_ptr()).sk }
    }

    /// Returns the memory of the packets that have not left the host yet.
    #[inline]
    fn charged(&self) -> c_int {
        // SAFETY: The socket is alive.
        unsafe { sys::rdma_helper_sk_wmem_alloc_get(self.sock()) }
    }
}

impl Drop for WmemSocket {
    fn drop(&mut self) {
        // SAFETY: `self` owns the socket. Packets in flight keep what they need of it.
        unsafe { sys::sock_release(self.0.as_ptr()) };
    }
}

/// Limits one sender's packets in the qdisc and NIC queues. Dropping it may sleep.
pub struct TxQueueLimit {
    socket: WmemSocket,
    /// With many peers, packets that wait for ARP or neighbour discovery are charged here, so that
    /// a dead peer cannot fill `socket`.
    unresolved: Option<WmemSocket>,
    /// The low 32 bits are the CPU whose transmit queue is in use. The high 32 bits count packets,
    /// so that a `cmpxchg` of the CPU fails if a packet has used the old one meanwhile.
    sender_cpu: Atomic<u64>,
}

impl TxQueueLimit {
    /// Creates one for a single peer, or for `many_peers`, none of which may hold up the others.
    /// May sleep.
    pub fn new(many_peers: bool) -> Result<Self> {
        Ok(Self {
            socket: WmemSocket::new()?,
            unresolved: many_peers.then(WmemSocket::new).transpose()?,
            sender_cpu: Atomic::new(CpuId::current().as_u32().into()),
        })
    }

    fn wait_queue(&self) -> *mut sys::wait_queue_head {
        // SAFETY: The socket is alive.
        unsafe { &raw mut (*self.socket.0.as_ptr()).wq.wait }
    }

    #[inline]
    fn is_full(&self) -> bool {
        self.socket.charged() >= SEND_BUFFER
    }

    /// Returns the socket to charge for a packet of `flow`, or `None` if it must be dropped.
    ///
    /// # Safety
    ///
    /// `route` must be alive, and be the route of `flow`.
    #[inline]
    unsafe fn socket_for(&self, route: *mut sys::dst_entry, flow: &Flow) -> Option<&WmemSocket> {
        // While `socket` is empty, skip the neighbour look-up: a single batch cannot fill it, even
        // if it has to wait.
        let busy = |_: &&WmemSocket| self.socket.charged() != 0;
        let Some(unresolved) = self.unresolved.as_ref().filter(busy) else {
            return Some(&self.socket);
        };
        // SAFETY: Guaranteed by the caller.
        let limit = match unsafe { neighbour::backlog(route, flow) } {
            None => return Some(&self.socket),
            // The first packet to a neighbour starts its resolution, so it may use a reserve beyond
            // the send buffer.
            Some(0) => 2 * SEND_BUFFER,
            // A neighbour may queue only as much as is still free, so dead neighbours always leave
            // room for a new one.
            Some(backlog) => SEND_BUFFER.saturating_sub_unsigned(backlog),
        };
        (unresolved.charged() < limit).then_some(unresolved)
    }

    /// Charges `skb` to `socket`, and sees to it that it cannot overtake an earlier packet.
    ///
    /// XPS chooses a transmit queue by the sending CPU, and one sender runs on many CPUs. So every
    /// packet gets the same `skb->sender_cpu`, which changes only when no other packet is queued.
    /// TCP's `ooo_okay` follows the same rule.
    #[inline]
    fn charge(&self, socket: &WmemSocket, skb: &Skb) {
        const PACKET: u64 = 1 << 32;
        let cpu_of = |word: u64| (word & 0xffff_ffff) as u32;
        let (seen, here) = (self.sender_cpu.load(Acquire), CpuId::current().as_u32());
        // SAFETY: Both are valid.
        unsafe { sys::skb_set_owner_w(skb.as_raw(), socket.sock()) };
        if cpu_of(seen) != here && self.holds_only(skb) {
            let moved = (seen & !(PACKET - 1)) | u64::from(here);
            // This fails if another writer's packet has taken the old CPU meanwhile.
            let _ = self.sender_cpu.cmpxchg(seen, moved, Relaxed);
        }
        let cpu = cpu_of(self.sender_cpu.fetch_add(PACKET, Release));
        // SAFETY: The skb is ours, and the stack checks the number.
        unsafe { sys::rdma_helper_skb_set_sender_cpu(skb.as_raw(), cpu) };
    }

    /// Returns whether `skb`, which has been charged, is the only packet that is still queued.
    fn holds_only(&self, skb: &Skb) -> bool {
        let unresolved = self.unresolved.as_ref().map_or(0, WmemSocket::charged);
        let queued = self.socket.charged().wrapping_add(unresolved);
        queued.unsigned_abs() == skb.fields().truesize
    }
}

/// Is called when the [`TxQueueLimit`] of a [`Writer`] has room again.
pub trait Wake: Send + Sync + 'static {
    /// Runs with interrupts off, and must not use the writer.
    fn wake(&self);
}

#[repr(C)]
struct Waiter<W> {
    entry: Opaque<sys::wait_queue_entry>,
    waker: W,
}

/// One user of a [`TxQueueLimit`].
///
/// # Invariants
///
/// `waiter.entry` is on the socket's wait queue exactly if `waiting` is set.
pub struct Writer<W: Wake> {
    limit: Arc<TxQueueLimit>,
    waiter: Pin<KBox<Waiter<W>>>,
    waiting: bool,
    routes: RouteHints,
}

// SAFETY: The entry is used only under the wait queue's lock, and `W` is `Send`.
unsafe impl<W: Wake> Send for Writer<W> {}

impl<W: Wake> Writer<W> {
    /// Creates a writer. May sleep.
    pub fn new(limit: Arc<TxQueueLimit>, waker: W) -> Result<Self> {
        let entry = Opaque::new(sys::wait_queue_entry {
            func: Some(Self::woken),
            ..Default::default()
        });
        // INVARIANT: The entry is on no queue.
        Ok(Self {
            routes: RouteHints::new(limit.unresolved.is_some())?,
            limit,
            waiter: KBox::pin(Waiter { entry, waker }, GFP_KERNEL_ACCOUNT)?,
            waiting: false,
        })
    }

    /// Returns whether there is room to send. If not, [`Wake::wake`] is called once there is.
    #[inline]
    pub fn has_room(&mut self) -> bool {
        if self.limit.is_full() {
            if !core::mem::replace(&mut self.waiting, true) {
                // SAFETY: The entry is pinned and on no queue, and `drop` takes it off.
                unsafe { sys::add_wait_queue(self.limit.wait_queue(), self.entry()) };
            }
            // Pairs with the barrier in `sock_wfree`: it sees the entry, or we see the room.
            smp_mb();
            if self.limit.is_full() {
                return false;
            }
        }
        self.stop_waiting();
        true
    }

    #[inline]
    fn entry(&self) -> *mut sys::wait_queue_entry {
        ptr::from_ref::<Waiter<W>>(&self.waiter).cast_mut().cast()
    }

    #[inline]
    fn stop_waiting(&mut self) {
        if core::mem::take(&mut self.waiting) {
            // SAFETY: The entry is on this queue, whose lock also waits out a call of `woken`.
            unsafe { sys::remove_wait_queue(self.limit.wait_queue(), self.entry()) };
        }
    }

    /// # Safety
    ///
    /// `entry` must be that of a live `Waiter<W>`.
    unsafe extern "C" fn woken(
        entry: *mut sys::wait_queue_entry,
        _: c_uint,
        _: c_int,
        _: *mut c_void,
    ) -> c_int {
        // SAFETY: The entry is the waiter's first field.
        unsafe { &*entry.cast::<Waiter<W>>() }.waker.wake();
        0
    }

    /// Routes and sends `batch`, which then accepts no more. The stack may still drop it. A single
    /// datagram gets a UDP checksum only if `checksum` is set.
    ///
    /// Needs interrupts on. A local receiver's softirq may run within the call.
    pub fn send(
        &mut self,
        batch: &mut Batch<'_>,
        flow: &Flow,
        checksum: bool,
        routes: &RouteCache,
        rcu: &rcu::Guard,
    ) -> Result {
        let longest = batch.gso_size().saturating_add(flow.header_size());
        let skb = batch.finish(flow, checksum).ok_or(EINVAL)?;
        let (net, route) = routes.get(flow, &mut self.routes, rcu)?;
        // SAFETY: The skb has no route yet. The stack takes a reference if the skb outlives this
        // RCU section.
        unsafe { sys::rdma_helper_skb_dst_set_noref(skb.as_raw(), route) };
        // SAFETY: RCU keeps the route alive.
        if longest > unsafe { sys::rdma_helper_dst_mtu(route) } as usize {
            return Err(EMSGSIZE);
        }
        // SAFETY: RCU keeps the route alive.
        let socket = unsafe { self.limit.socket_for(route, flow) }.ok_or(ENOBUFS)?;
        self.limit.charge(socket, &skb);
        let (sock, skb) = (socket.sock(), skb.into_raw().as_ptr());
        let code = match flow.ipv4() {
            // SAFETY: The skb is a routed IPv4 packet, and the call consumes it.
            Some(_) => unsafe { sys::ip_local_out(net, sock, skb) },
            // SAFETY: The skb is a routed IPv6 packet, and the call consumes it.
            None => unsafe { sys::ip6_local_out(net, sock, skb) },
        };
        to_result(code)?;
        // Of the `NET_XMIT` codes for a failure, only `NET_XMIT_CN` leaves the packet queued.
        match code.unsigned_abs() {
            sys::NET_XMIT_SUCCESS | sys::NET_XMIT_CN => Ok(()),
            _ => Err(ENOBUFS),
        }
    }
}

impl<W: Wake> Drop for Writer<W> {
    fn drop(&mut self) {
        self.stop_waiting();
    }
}
