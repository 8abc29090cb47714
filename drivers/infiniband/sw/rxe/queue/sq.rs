// SPDX-License-Identifier: GPL-2.0

//! A send queue, and the driver's copies of the WQEs that have been fetched and not yet completed.

mod kernel;
mod user;

use ::kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma_kernel::{
    cpu::Node,
    rdma::{
        ah::Address,
        qp::Capacity,
        srq,
        udata::Udata,
        wr::{
            Buffers,
            Sge, //
        },
    },
};
use roce::{
    access::PdId,
    qp::Transport,
    wqe::Request, //
};

pub(crate) use self::kernel::KernelSq;
use super::{
    coalescer::Load,
    ring::{
        End,
        Ring, //
    },
};
use crate::{
    abi, array,
    device::{
        limits::{
            self,
            MAX_INLINE, //
        },
        Device,
    },
    mem::StagedPages,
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

/// What a request needs besides its buffers, and that the transport does not look at.
pub(crate) enum Detail {
    None,
    Datagram(Address),
    Register(Arc<StagedPages>),
}

/// The driver's copy of a send WQE.
pub(crate) struct SendWqe {
    pub(crate) id: u64,
    pub(crate) buffers: Buffers,
}

impl SendWqe {
    fn new(size: u32) -> Result<Self> {
        Ok(Self {
            id: 0,
            buffers: Buffers::new(size.try_into()?)?,
        })
    }
}

enum Store {
    /// A WQE keeps its slot in the ring until it completes, so that userspace sees a full queue when
    /// it has as many outstanding as it may. `taken` counts the slots that have been fetched.
    User {
        ring: Ring,
        taken: u32,
    },
    Kernel(Arc<KernelSq>),
}

/// Only the requester's task uses it. Creating and dropping it may sleep.
pub(crate) struct SendQueue {
    store: Store,
    wqes: KVVec<SendWqe>,
    /// Those of the last two requests that were fetched, since no others have yet to begin.
    details: [Detail; 2],
    params: SqParams,
}

impl SendQueue {
    /// Creates a queue that holds at least `capacity`, and raises that to what it does hold.
    pub(crate) fn new(
        params: SqParams,
        capacity: &mut Capacity,
        node: Option<Node>,
        udata: Option<&Udata>,
    ) -> Result<Self> {
        limits::check_queue(capacity.send)?;
        if capacity.inline > MAX_INLINE {
            return Err(EINVAL);
        }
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
                (ring.capacity(), Store::User { ring, taken: 0 })
            }
            None => (asked, Store::Kernel(KernelSq::new(asked, size)?)),
        };
        let slots = asked
            .min(MAX_OUTSTANDING)
            .checked_next_power_of_two()
            .ok_or(EINVAL)?;
        (capacity.send, capacity.inline) = (srq::Capacity { entries, sges }, size);
        Ok(Self {
            store,
            wqes: array::new(slots as usize, || SendWqe::new(size))?,
            details: [Detail::None, Detail::None],
            params,
        })
    }

    pub(crate) fn slots(&self) -> usize {
        self.wqes.len()
    }

    pub(crate) fn ring(&self) -> Option<&Ring> {
        match &self.store {
            Store::User { ring, .. } => Some(ring),
            Store::Kernel(_) => None,
        }
    }

    /// Returns where a kernel consumer posts.
    pub(crate) fn kernel_sq(&self) -> Option<Arc<KernelSq>> {
        match &self.store {
            Store::User { .. } => None,
            Store::Kernel(posted) => Some(posted.clone()),
        }
    }

    /// Returns what userspace has posted and the requester has yet to fetch.
    #[inline]
    pub(crate) fn load(&self) -> Load {
        let Store::User { ring, taken } = &self.store else {
            return Load::default();
        };
        let pending = ring.pending();
        let newest = ring.slot(pending.wrapping_sub(1));
        let (signaled, length) = newest.and_then(user::peek).unwrap_or_default();
        Load {
            waiting: pending.saturating_sub(*taken),
            capacity: ring.capacity(),
            signaled,
            length,
        }
    }

    /// Copies the next request to `slot`.
    #[inline]
    pub(crate) fn fetch(&mut self, slot: usize, device: &Device) -> Option<Request> {
        let (work, detail) = (self.wqes.get_mut(slot)?, self.details.get_mut(slot % 2)?);
        let mut request = match &mut self.store {
            Store::User { ring, taken } => {
                let entry = ring.slot(*taken).filter(|_| *taken < ring.pending())?;
                *taken = taken.wrapping_add(1);
                user::parse(entry, work, detail, &self.params, device)
                    .unwrap_or_else(Request::invalid)
            }
            Store::Kernel(posted) => posted.take(work, detail)?,
        };
        request.signaled |= self.params.signal_all;
        if matches!(detail, Detail::Datagram(_)) && request.length > device.port.mtu().bytes() {
            return Some(Request::invalid(roce::fault::Status::LocalLength));
        }
        Some(request)
    }

    #[inline]
    pub(crate) fn work(&self, slot: usize) -> Option<&SendWqe> {
        self.wqes.get(slot)
    }

    /// Returns the detail of the request in `slot`, which has not begun or is a datagram.
    #[inline]
    pub(crate) fn detail(&self, slot: usize) -> &Detail {
        self.details.get(slot % 2).unwrap_or(&Detail::None)
    }

    /// Frees the place of the oldest request, which is in `slot`, and returns that.
    #[inline]
    pub(crate) fn retire(&mut self, slot: usize) -> Option<&mut SendWqe> {
        if let Store::User { ring, taken } = &mut self.store {
            *taken = taken.saturating_sub(1);
            ring.advance(1);
        }
        self.wqes.get_mut(slot)
    }

    /// Discards all WQEs, without completions.
    pub(crate) fn clear(&mut self) {
        match &mut self.store {
            Store::User { ring, taken } => {
                *taken = 0;
                ring.advance(ring.pending());
            }
            Store::Kernel(posted) => posted.clear(),
        }
    }
}

impl Drop for SendQueue {
    fn drop(&mut self) {
        if let Store::Kernel(posted) = &self.store {
            posted.close();
        }
    }
}
