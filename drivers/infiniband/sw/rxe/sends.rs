// SPDX-License-Identifier: GPL-2.0

//! A send queue, and the private copies of the requests that have left it and not yet completed.

pub(crate) mod cork;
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
    access::Key,
    wqe::Request, //
};

use self::cork::{
    Cork,
    Load, //
};
pub(crate) use self::kernel::Posted;
use crate::{
    abi, fifo,
    limits::{
        self,
        MAX_INLINE, //
    },
    mr::Registration,
    qp::Qp,
    ring::{
        Ring,
        Role, //
    },
};

/// The most requests that a QP has under way.
const MAX_WINDOW: u32 = 128;

/// What a request needs besides its buffers, and that the transport does not look at.
pub(crate) enum Detail {
    None,
    Datagram(Address),
    Invalidate(Key),
    Bind(abi::BindArguments),
    Register(Registration),
}

/// Our side of a request.
pub(crate) struct Work {
    pub(crate) id: u64,
    pub(crate) buffers: Buffers,
}

impl Work {
    fn new(size: u32) -> Result<Self> {
        Ok(Self {
            id: 0,
            buffers: Buffers::new(size.try_into()?)?,
        })
    }
}

enum Source {
    /// A slot is handed back when its request completes. `taken` counts those that were copied.
    User {
        ring: Ring,
        taken: u32,
    },
    Kernel(Arc<Posted>),
}

/// Belongs to whoever has the sender's turn. Creating and dropping it may sleep.
pub(crate) struct Sends {
    source: Source,
    window: KVVec<Work>,
    /// Those of the last two requests that were fetched, since no others have yet to begin.
    details: [Detail; 2],
    pub(crate) cork: Cork,
    /// How far the process had come in its CQ at the last doorbell.
    pub(crate) collected: u32,
    /// The congestion window that was last traced.
    pub(crate) traced_window: u32,
}

impl Sends {
    /// Creates a queue that holds at least `capacity`, and raises that to what it does hold.
    pub(crate) fn new(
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
        let (entries, source) = match udata {
            Some(udata) => {
                let ring = Ring::new(
                    Role::Consumer,
                    asked,
                    abi::SendEntry::DATA.wrapping_add(size as usize),
                    node,
                    udata,
                )?;
                (ring.capacity(), Source::User { ring, taken: 0 })
            }
            None => (asked, Source::Kernel(Posted::new(asked, size)?)),
        };
        let slots = asked
            .min(MAX_WINDOW)
            .checked_next_power_of_two()
            .ok_or(EINVAL)?;
        (capacity.send, capacity.inline) = (srq::Capacity { entries, sges }, size);
        Ok(Self {
            source,
            window: fifo::array(slots as usize, || Work::new(size))?,
            details: [Detail::None, Detail::None],
            cork: Cork::default(),
            collected: 0,
            traced_window: 0,
        })
    }

    pub(crate) fn slots(&self) -> usize {
        self.window.len()
    }

    pub(crate) fn ring(&self) -> Option<&Ring> {
        match &self.source {
            Source::User { ring, .. } => Some(ring),
            Source::Kernel(_) => None,
        }
    }

    /// Returns where a kernel consumer posts.
    pub(crate) fn posted(&self) -> Option<Arc<Posted>> {
        match &self.source {
            Source::User { .. } => None,
            Source::Kernel(posted) => Some(posted.clone()),
        }
    }

    #[inline]
    pub(crate) fn load(&self) -> Load {
        let Source::User { ring, taken } = &self.source else {
            return Load::default();
        };
        let pending = ring.pending();
        let newest = ring.slot(pending.wrapping_sub(1));
        let (signaled, length) = newest.and_then(user::glance).unwrap_or_default();
        Load {
            waiting: pending.saturating_sub(*taken),
            capacity: ring.capacity(),
            signaled,
            length,
        }
    }

    /// Copies the next request to `slot`.
    #[inline]
    pub(crate) fn fetch(&mut self, slot: usize, qp: &Qp) -> Option<Request> {
        let (work, detail) = (self.window.get_mut(slot)?, self.details.get_mut(slot % 2)?);
        let mut request = match &mut self.source {
            Source::User { ring, taken } => {
                let entry = ring.slot(*taken).filter(|_| *taken < ring.pending())?;
                *taken = taken.wrapping_add(1);
                user::parse(entry, work, detail, qp).unwrap_or_else(Request::invalid)
            }
            Source::Kernel(posted) => posted.take(work, detail)?,
        };
        request.signaled |= qp.signal_all;
        if matches!(detail, Detail::Datagram(_)) && request.length > qp.device.port.mtu().bytes() {
            return Some(Request::invalid(roce::fault::Status::LocalLength));
        }
        Some(request)
    }

    #[inline]
    pub(crate) fn work(&self, slot: usize) -> Option<&Work> {
        self.window.get(slot)
    }

    /// Returns the detail of the request in `slot`, which has not begun or is a datagram.
    #[inline]
    pub(crate) fn detail(&self, slot: usize) -> &Detail {
        self.details.get(slot % 2).unwrap_or(&Detail::None)
    }

    /// Frees the place of the oldest request, which is in `slot`, and returns that.
    #[inline]
    pub(crate) fn retire(&mut self, slot: usize) -> Option<&mut Work> {
        if let Source::User { ring, taken } = &mut self.source {
            *taken = taken.saturating_sub(1);
            ring.advance(1);
        }
        self.window.get_mut(slot)
    }

    /// Forgets all requests.
    pub(crate) fn clear(&mut self) {
        match &mut self.source {
            Source::User { ring, taken } => {
                *taken = 0;
                ring.advance(ring.pending());
            }
            Source::Kernel(posted) => posted.clear(),
        }
    }
}

impl Drop for Sends {
    fn drop(&mut self) {
        if let Source::Kernel(posted) = &self.source {
            posted.close();
        }
    }
}
