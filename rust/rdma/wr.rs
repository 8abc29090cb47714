// SPDX-License-Identifier: GPL-2.0

//! The work requests of kernel consumers. Any context, unless noted.
//!
//! Requests are read unaligned, because the iSER target keeps its own in a packed structure.

mod buffers;
mod queue;
mod request;

use core::cell::Cell;

pub use buffers::{
    Buffers,
    SgList,
    Sge, //
};
use kernel::{
    prelude::*,
    sync::{
        atomic::{
            Atomic,
            Relaxed, //
        },
        Arc, //
    },
};
pub use queue::FinishedWr;
pub(crate) use queue::WrTracker;
use rdma_sys as sys;
pub use request::{
    Operation,
    Remote,
    SendRequest, //
};

use super::{
    ah,
    mr,
    verb::Call,
    Driver, //
};
use crate::{
    refusal::Refusal,
    refuse,
    require, //
};

/// The size of a send queue, a receive queue or an SRQ.
#[derive(Clone, Copy, Default)]
pub struct QueueCap {
    /// The number of requests.
    pub entries: u32,
    /// The number of SGEs in each.
    pub sges: u32,
}

/// Creates the tracker of a queue, whose requests are `ordered` unless it is an SRQ. May sleep.
pub(super) fn new_queue<D: Driver>(ordered: bool) -> Result<Arc<WrTracker>> {
    static NEXT_ID: Atomic<u64> = Atomic::new(0);
    // SAFETY: A counter of 64 bits does not wrap.
    unsafe { WrTracker::new(NEXT_ID.fetch_add(1, Relaxed), ordered, D::LOCAL_DMA_LKEY) }
}

/// Runs `post` on one request. Ignores its error if it has stored the request, because a consumer
/// frees the buffers of a refused one.
#[inline]
pub(super) fn post_one(
    post: impl FnOnce(&Cell<bool>) -> Result<(), Refusal>,
) -> Result<(), Refusal> {
    let stored = Cell::new(false);
    post(&stored).or_else(|error| stored.get().then_some(()).ok_or(error))
}

/// Returns the refusal of requests in a uverbs command, whose addresses would be taken for kernel
/// pointers.
pub(super) fn no_kernel_queue() -> Refusal {
    refuse!(
        EINVAL,
        "no_queue",
        "the request is not in the ring of userspace, or is a receive for a QP that has an SRQ",
    )
}

#[inline]
fn sge_count(num_sge: c_int) -> Result<usize, Refusal> {
    let count = num_sge.try_into();
    count.map_err(|_| refuse!(EINVAL, "sges", "its num_sge is negative"))
}

impl<'a, D: Driver> SendRequest<'a, D> {
    /// # Safety
    ///
    /// `raw` must be a work request that a kernel consumer is posting to `queue`, of a QP of `D`,
    /// for as long as the result lives. `datagram` must say whether that is a UD or GSI QP, and
    /// `stored` must come from [`post_one`].
    #[inline]
    pub(super) unsafe fn parse(
        raw: *const sys::ib_send_wr,
        datagram: bool,
        queue: &'a Arc<WrTracker>,
        stored: &'a Cell<bool>,
    ) -> Result<Self, Refusal> {
        // SAFETY: Guaranteed by the caller.
        let head = unsafe { raw.read_unaligned() };
        // SAFETY: Both members are plain integers.
        let (wr_id, value) = unsafe { (head.__bindgen_anon_1.wr_id, head.ex.invalidate_rkey) };
        let with_data = matches!(
            head.opcode,
            sys::IB_WR_SEND_WITH_IMM | sys::IB_WR_RDMA_WRITE_WITH_IMM
        );
        let immediate = with_data.then(|| value.to_ne_bytes());
        let operation = match head.opcode {
            sys::IB_WR_SEND | sys::IB_WR_SEND_WITH_IMM if datagram => {
                // SAFETY: Such a request is the start of this structure.
                let ud = unsafe { raw.cast::<sys::ib_ud_wr>().read_unaligned() };
                require!(
                    !ud.ah.is_null(),
                    EINVAL,
                    "no_ah",
                    "the datagram has no address handle"
                );
                // SAFETY: `ud.ah` is an AH of this device, and is alive during the post.
                let ah = unsafe { ah::state::<D>(ud.ah) };
                Operation::UdSend {
                    immediate,
                    ah,
                    qpn: ud.remote_qpn,
                    qkey: ud.remote_qkey,
                }
            }
            sys::IB_WR_SEND | sys::IB_WR_SEND_WITH_IMM => Operation::Send { immediate },
            sys::IB_WR_SEND_WITH_INV => Operation::SendWithInvalidate { key: value },
            sys::IB_WR_RDMA_WRITE | sys::IB_WR_RDMA_WRITE_WITH_IMM | sys::IB_WR_RDMA_READ => {
                // SAFETY: Such a request is the start of this structure.
                let rdma = unsafe { raw.cast::<sys::ib_rdma_wr>().read_unaligned() };
                let remote = Remote {
                    address: rdma.remote_addr,
                    key: rdma.rkey,
                };
                match head.opcode {
                    sys::IB_WR_RDMA_READ => Operation::Read { remote },
                    _ => Operation::Write { remote, immediate },
                }
            }
            sys::IB_WR_ATOMIC_CMP_AND_SWP | sys::IB_WR_ATOMIC_FETCH_AND_ADD => {
                // SAFETY: Such a request is the start of this structure.
                let atomic = unsafe { raw.cast::<sys::ib_atomic_wr>().read_unaligned() };
                let remote = Remote {
                    address: atomic.remote_addr,
                    key: atomic.rkey,
                };
                match head.opcode {
                    sys::IB_WR_ATOMIC_FETCH_AND_ADD => Operation::FetchAdd {
                        remote,
                        add: atomic.compare_add,
                    },
                    _ => Operation::CompareSwap {
                        remote,
                        compare: atomic.compare_add,
                        swap: atomic.swap,
                    },
                }
            }
            sys::IB_WR_LOCAL_INV => Operation::LocalInv { key: value },
            sys::IB_WR_REG_MR => {
                // SAFETY: Such a request is the start of this structure.
                let register = unsafe { raw.cast::<sys::ib_reg_wr>().read_unaligned() };
                // SAFETY: `register.mr` is an MR of this device, and is alive during the post. The
                // consumer has set its range.
                let (iova, length) = unsafe { ((*register.mr).iova, (*register.mr).length) };
                // SAFETY: As above.
                let mr = unsafe { mr::state::<D>(register.mr) };
                Operation::RegMr {
                    mr,
                    key: register.key,
                    access_flags: register.access as u32,
                    iova,
                    length,
                }
            }
            opcode => {
                return Err(refuse!(
                    EINVAL,
                    "opcode",
                    "this device has no opcode {opcode}",
                    opcode
                ))
            }
        };
        let has = |flag| head.send_flags & flag != 0;
        let (inline, writable, count) = match operation {
            Operation::LocalInv { .. } | Operation::RegMr { .. } => (false, false, 0),
            Operation::Read { .. } | Operation::CompareSwap { .. } | Operation::FetchAdd { .. } => {
                (false, true, head.num_sge)
            }
            _ => (has(sys::IB_SEND_INLINE), false, head.num_sge),
        };
        // SAFETY: The request has that many.
        let sges = unsafe { Sge::list(head.sg_list, sge_count(count)?) };
        Ok(Self {
            operation,
            signaled: has(sys::IB_SEND_SIGNALED),
            solicited: has(sys::IB_SEND_SOLICITED),
            fence: has(sys::IB_SEND_FENCE),
            // INVARIANT: Guaranteed by the caller.
            sg_list: SgList {
                queue,
                stored,
                wr_id,
                sges,
                inline,
                writable,
            },
        })
    }
}

/// Gives `post` each of a chain of receives, until it fails.
///
/// # Safety
///
/// The arguments must be those of a call of `post_recv` or `post_srq_recv`. `queue` must be the
/// kernel consumer's queue that it posts to, if there is one.
#[inline]
pub(super) unsafe fn post_receives<D: Driver>(
    call: &Call<'_, D>,
    queue: Option<&Arc<WrTracker>>,
    mut next: *const sys::ib_recv_wr,
    failed: *mut *const sys::ib_recv_wr,
    post: impl Fn(SgList<'_>) -> Result<(), Refusal>,
) -> c_int {
    let result = call.run(|| {
        let queue = queue.ok_or_else(no_kernel_queue)?;
        while !next.is_null() {
            // SAFETY: The chain is valid during the call. This is a copy, since a request may be
            // freed as soon as it is queued, by the handler of its completion.
            let raw = unsafe { next.read_unaligned() };
            // SAFETY: The request has that many.
            let sges = unsafe { Sge::list(raw.sg_list, sge_count(raw.num_sge)?) };
            // SAFETY: Both members are plain integers.
            let wr_id = unsafe { raw.__bindgen_anon_1.wr_id };
            // INVARIANT: The request is being posted to `queue`, through `post_one`.
            post_one(|stored| {
                post(SgList {
                    queue,
                    stored,
                    wr_id,
                    sges,
                    inline: false,
                    writable: true,
                })
            })?;
            next = raw.next;
        }
        Ok(())
    });
    if result != 0 {
        // SAFETY: ib_core passes room for the pointer.
        unsafe { failed.write(next) };
    }
    result
}
