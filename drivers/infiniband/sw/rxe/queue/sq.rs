// SPDX-License-Identifier: GPL-2.0

//! A send queue, from which the requester fetches copies of WQEs.

mod kernel;
mod user;

use ::kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma_kernel::{
    cpu::Node,
    rdma::{
        ah::AddressVector,
        qp::QpCap,
        udata::Udata,
        wr::{
            Buffers,
            QueueCap,
            Sge, //
        },
    },
    refusal::Refusal,
};
use roce::{
    access::PdId,
    qp::Transport,
    wqe::{
        Malformed,
        Operation,
        Request, //
    },
};

pub(crate) use self::kernel::KernelSq;
use super::{
    coalescer::Unfetched,
    ring::{
        End,
        Ring, //
    },
};
use crate::{
    abi,
    device::Device,
    mem::StagedPages, //
};

/// The most WQEs that a QP works on at once. The others wait in the queue.
const MAX_OUTSTANDING: u32 = 128;

/// The attributes of the QP that decide what its WQEs mean. They never change.
#[derive(Clone, Copy)]
pub(crate) struct SqParams {
    pub(crate) transport: Transport,
    pub(crate) pd_id: PdId,
    pub(crate) signal_all: bool,
}

/// An operand of a WQE that only the driver understands: a UD WQE's address vector, or the pages of
/// a fast registration.
pub(crate) enum Operand {
    None,
    Datagram(AddressVector),
    Register(Arc<StagedPages>),
}

/// The driver's part of a send WQE. From its fetch to its completion it is in a [`roce::Slot`],
/// beside the [`Request`].
pub(crate) struct SendWqe {
    pub(crate) id: u64,
    pub(crate) buffers: Buffers,
    /// Allocated only for UD QPs and those of kernel consumers. No other has such an operand.
    operand: Option<KBox<Operand>>,
}

impl SendWqe {
    /// Allocates room for `size` bytes of SGEs or inline data, and for an operand if
    /// `with_operand`.
    fn new(size: u32, with_operand: bool) -> Result<Self> {
        let operand = with_operand.then(|| KBox::new(Operand::None, GFP_KERNEL_ACCOUNT));
        Ok(Self {
            id: 0,
            buffers: Buffers::new(size.try_into()?)?,
            operand: operand.transpose()?,
        })
    }

    #[inline]
    pub(crate) fn operand(&self) -> &Operand {
        self.operand.as_deref().unwrap_or(&Operand::None)
    }

    #[inline]
    fn set_operand(&mut self, operand: Operand) {
        if let Some(room) = self.operand.as_deref_mut() {
            *room = operand;
        }
    }
}

enum SqStorage {
    /// A WQE keeps its slot in the ring until it completes, so that userspace sees a full queue
    /// when it has as many outstanding as it may. `taken` counts the slots that have been fetched.
    User {
        ring: Ring,
        taken: u32,
    },
    Kernel(Arc<KernelSq>),
}

/// Only the requester's task uses it. Creating and dropping it may sleep.
pub(crate) struct SendQueue {
    store: SqStorage,
    /// How many WQEs the requester works on at once.
    max_outstanding: u32,
    /// The room in each WQE for SGEs or inline data, in bytes.
    size: u32,
    params: SqParams,
}

impl SendQueue {
    /// Creates a queue that holds at least `capacity`, and raises that to what it does hold. The
    /// caller has checked it against the limits.
    pub(crate) fn new(
        params: SqParams,
        capacity: &mut QpCap,
        node: Option<Node>,
        udata: Option<&Udata>,
    ) -> Result<Self, Refusal> {
        // SGEs and inline data share their space.
        const SGE: u32 = 16;
        static_assert!(size_of::<Sge>() == SGE as usize);
        let sges = capacity.send.sges.max(capacity.inline.div_ceil(SGE)).max(1);
        let (size, asked) = (sges.wrapping_mul(SGE), capacity.send.entries);
        let (entries, store) = match udata {
            Some(udata) => {
                let ring = Ring::new(
                    End::Consumer,
                    asked,
                    abi::SendEntry::DATA.wrapping_add(size as usize),
                    node,
                    udata,
                )?;
                (ring.capacity(), SqStorage::User { ring, taken: 0 })
            }
            None => (asked, SqStorage::Kernel(KernelSq::new(asked, size)?)),
        };
        let max_outstanding = asked
            .min(MAX_OUTSTANDING)
            .checked_next_power_of_two()
            .ok_or_else(Refusal::bug)?;
        (capacity.send, capacity.inline) = (QueueCap { entries, sges }, size);
        Ok(Self {
            store,
            max_outstanding,
            size,
            params,
        })
    }

    /// Returns how many WQEs can be outstanding, which is a power of two.
    pub(crate) fn max_outstanding(&self) -> usize {
        self.max_outstanding as usize
    }

    /// Allocates a WQE that [`Self::fetch`] can fill. May sleep.
    pub(crate) fn new_wqe(&self) -> Result<SendWqe> {
        let kernel = matches!(self.store, SqStorage::Kernel(_));
        SendWqe::new(self.size, kernel || self.params.transport == Transport::Ud)
    }

    pub(crate) fn ring(&self) -> Option<&Ring> {
        match &self.store {
            SqStorage::User { ring, .. } => Some(ring),
            SqStorage::Kernel(_) => None,
        }
    }

    /// Returns where a kernel consumer posts.
    pub(crate) fn kernel_sq(&self) -> Option<Arc<KernelSq>> {
        match &self.store {
            SqStorage::User { .. } => None,
            SqStorage::Kernel(posted) => Some(posted.clone()),
        }
    }

    /// Returns what userspace has posted and the requester has yet to fetch.
    #[inline]
    pub(crate) fn unfetched(&self) -> Unfetched {
        let SqStorage::User { ring, taken } = &self.store else {
            return Unfetched::default();
        };
        let pending = ring.pending();
        let newest = ring.slot(pending.wrapping_sub(1));
        let (signaled, length) = newest.and_then(user::peek).unwrap_or_default();
        Unfetched {
            waiting: pending.saturating_sub(*taken),
            capacity: ring.capacity(),
            signaled,
            length,
        }
    }

    /// Returns how many WQEs have been posted and not fetched.
    pub(crate) fn waiting(&self) -> u32 {
        match &self.store {
            SqStorage::User { .. } => self.unfetched().waiting,
            SqStorage::Kernel(posted) => posted.pending(),
        }
    }

    /// Copies the next WQE to `wqe`, and returns what it asks for.
    #[inline]
    pub(crate) fn fetch(&mut self, wqe: &mut SendWqe, device: &Device) -> Option<Request> {
        let mut request = match &mut self.store {
            SqStorage::User { ring, taken } => {
                let entry = ring.slot(*taken).filter(|_| *taken < ring.pending())?;
                *taken = taken.wrapping_add(1);
                user::parse(entry, wqe, &self.params, device).unwrap_or_else(Request::invalid)
            }
            SqStorage::Kernel(posted) => posted.take(wqe)?,
        };
        request.signaled |= self.params.signal_all;
        if matches!(request.operation, Operation::Datagram { .. }) {
            let (length, mtu) = (request.length, device.port.mtu());
            if length > mtu.bytes() {
                return Some(Request::invalid(Malformed::Datagram { length, mtu }));
            }
        }
        Some(request)
    }

    /// Frees the room in the queue that `wqe`, the oldest WQE, has taken up.
    #[inline]
    pub(crate) fn retire(&mut self, wqe: &mut SendWqe) {
        wqe.set_operand(Operand::None);
        if let SqStorage::User { ring, taken } = &mut self.store {
            *taken = taken.saturating_sub(1);
            ring.advance(1);
        }
    }

    /// Discards all WQEs, without completions.
    pub(crate) fn clear(&mut self) {
        match &mut self.store {
            SqStorage::User { ring, taken } => {
                *taken = 0;
                ring.advance(ring.pending());
            }
            SqStorage::Kernel(posted) => posted.clear(),
        }
    }
}

impl Drop for SendQueue {
    fn drop(&mut self) {
        if let SqStorage::Kernel(posted) = &self.store {
            posted.close();
        }
    }
}
