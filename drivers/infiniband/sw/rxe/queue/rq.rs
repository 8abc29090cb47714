// SPDX-License-Identifier: GPL-2.0

//! A receive queue, whether a QP's own or a shared one (SRQ). WQEs are posted and taken in any
//! context.

use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma_kernel::{
    compat::{
        new_spinlock_irq,
        SpinLockIrq, //
    },
    cpu::Node,
    rdma::{
        srq::Events,
        udata::Udata,
        wr::{
            Buffers,
            QueueCap,
            SgList,
            Sge, //
        },
    },
    refusal::Refusal,
    require,
};
use roce::{
    access::PdId,
    fault::Status, //
};
use zerocopy::FromZeros;

use super::{
    fifo::{
        Fifo,
        Resizable, //
    },
    ring::{
        End,
        Ring, //
    },
};
use crate::abi::{
    MmapInfo,
    ReceiveEntry, //
};

/// The driver's copy of the receive WQE that the responder is filling.
pub(crate) struct RecvWqe {
    pub(crate) id: u64,
    pub(crate) buffers: Buffers,
}

/// Where the WQEs are.
pub(crate) enum RqStorage {
    /// The queue has been destroyed.
    Gone,
    User(Ring),
    Kernel(Resizable<Buffers>),
}

fn sge_bytes(sges: u32) -> usize {
    size_of::<Sge>().saturating_mul(sges as usize)
}

fn buffers(sges: u32) -> Result<Buffers> {
    Buffers::new(sge_bytes(sges).try_into()?)
}

impl RqStorage {
    /// The caller has checked `capacity` against the limits. May sleep.
    pub(crate) fn new(
        capacity: QueueCap,
        node: Option<Node>,
        udata: Option<&Udata>,
    ) -> Result<Self, Refusal> {
        let size = sge_bytes(capacity.sges).saturating_add(size_of::<ReceiveEntry>());
        Ok(match udata {
            Some(udata) => Self::User(Ring::new(
                End::Consumer,
                capacity.entries,
                size,
                node,
                udata,
            )?),
            None => Self::Kernel(Resizable::new(Fifo::new(capacity.entries, || {
                buffers(capacity.sges)
            })?)),
        })
    }

    pub(crate) fn ring(&self) -> Option<&Ring> {
        match self {
            Self::User(ring) => Some(ring),
            _ => None,
        }
    }

    pub(crate) fn mmap_info(&self) -> MmapInfo {
        self.ring().map(Ring::mmap_info).unwrap_or_default()
    }

    /// Returns how many WQEs it has, and how many it can have.
    #[inline]
    fn occupancy(&self) -> (u32, u32) {
        match self {
            Self::Gone => (0, 0),
            Self::User(ring) => (ring.pending(), ring.capacity()),
            Self::Kernel(fifo) => (fifo.pending(), fifo.capacity()),
        }
    }
}

struct Queue {
    store: RqStorage,
    /// The SRQ limit: an event is raised, once, when fewer WQEs than this are left. Zero for none.
    limit: u32,
}

#[pin_data]
pub(crate) struct RecvQueue {
    #[pin]
    queue: SpinLockIrq<Queue>,
    /// The PD of its buffers' keys.
    pub(crate) pd_id: PdId,
    /// The most SGEs in a WQE.
    pub(crate) sges: u32,
    /// Set for an SRQ.
    events: Option<Events>,
}

impl RecvQueue {
    /// May sleep. The owner must call [`Self::close`].
    pub(crate) fn new(
        store: RqStorage,
        pd_id: PdId,
        sges: u32,
        events: Option<Events>,
    ) -> Result<Arc<Self>> {
        let queue = Queue { store, limit: 0 };
        let init = pin_init!(Self { queue <- new_spinlock_irq!(queue), pd_id, sges, events });
        Arc::pin_init(init, GFP_KERNEL_ACCOUNT)
    }

    pub(crate) fn is_srq(&self) -> bool {
        self.events.is_some()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.queue.lock().store.occupancy().0 == 0
    }

    /// Allocates an empty WQE for [`Self::take`] to fill. May sleep.
    pub(crate) fn new_wqe(&self) -> Result<RecvWqe> {
        Ok(RecvWqe {
            id: 0,
            buffers: buffers(self.sges)?,
        })
    }

    /// Returns its size and its limit.
    pub(crate) fn query(&self) -> (QueueCap, u32) {
        let queue = self.queue.lock();
        (
            QueueCap {
                entries: queue.store.occupancy().1,
                sges: self.sges,
            },
            queue.limit,
        )
    }

    pub(crate) fn post(&self, sg_list: SgList<'_>) -> Result<(), Refusal> {
        match &mut self.queue.lock().store {
            RqStorage::Kernel(fifo) => fifo.push(|buffers| sg_list.store(buffers)),
            _ => Err(Refusal::bug()),
        }
    }

    /// Moves the oldest WQE to `receive`, and returns the size of its buffers or what is wrong with
    /// it. A WQE that is smaller than `min_size` stays in the queue, and only its size is returned:
    /// a UD packet that is too long for it must not use it up.
    #[inline]
    pub(crate) fn take(&self, receive: &mut RecvWqe, min_size: u32) -> Option<Result<u32, Status>> {
        let size = |buffers: &Buffers| buffers.length().try_into().unwrap_or(u32::MAX);
        let too_short = |buffers: &Buffers| {
            (min_size != 0)
                .then(|| size(buffers))
                .filter(|size| *size < min_size)
        };
        let mut queue = self.queue.lock();
        let well_formed = match &mut queue.store {
            RqStorage::Gone => return None,
            RqStorage::User(ring) => {
                let slot = ring.slot(0).filter(|_| ring.pending() != 0)?;
                let mut entry = ReceiveEntry::new_zeroed();
                slot.read(entry.as_mut_bytes());
                receive.id = entry.id;
                let room = receive.buffers.reset_for(sge_bytes(entry.sges), false);
                let well_formed = room.map(|room| {
                    slot.skip(size_of::<ReceiveEntry>())
                        .map(|sges| sges.read(room))
                });
                if let Some(size) = well_formed.and_then(|_| too_short(&receive.buffers)) {
                    return Some(Ok(size));
                }
                ring.advance(1);
                well_formed.is_some()
            }
            RqStorage::Kernel(fifo) => {
                if let Some(size) = too_short(fifo.oldest()?) {
                    return Some(Ok(size));
                }
                core::mem::swap(fifo.pop()?, &mut receive.buffers);
                true
            }
        };
        if queue.limit != 0 && queue.store.occupancy().0 < queue.limit {
            queue.limit = 0;
            drop(queue);
            self.events.as_ref().map(Events::limit_reached);
        }
        Some(
            well_formed
                .then(|| size(&receive.buffers))
                .ok_or(Status::LocalOperation),
        )
    }

    /// Resizes the queue by moving its WQEs to `store`, and sets the SRQ limit, as far as either is
    /// given. On an error nothing has changed. May sleep.
    pub(crate) fn modify(
        &self,
        mut store: Option<RqStorage>,
        limit: Option<u32>,
    ) -> Result<(), Refusal> {
        let mut snapshot = None;
        if let Some(RqStorage::User(new)) = &store {
            snapshot = self.queue.lock().store.ring().map(Ring::snapshot);
            snapshot
                .as_ref()
                .ok_or_else(Refusal::bug)?
                .copy_to(new.memory());
        }
        {
            let mut queue = self.queue.lock();
            let limit = limit.unwrap_or(queue.limit);
            let capacity = store.as_ref().unwrap_or(&queue.store).occupancy().1;
            require!(
                limit <= capacity,
                EINVAL,
                "srq_limit",
                "the srq_limit of {limit} exceeds the max_wr of {capacity}",
                limit,
                capacity,
            );
            match (&mut queue.store, &mut store, &snapshot) {
                (_, None, _) => {}
                (RqStorage::User(ring), Some(RqStorage::User(new)), Some(snapshot)) => {
                    ring.swap(new, snapshot)?;
                }
                (RqStorage::Kernel(fifo), Some(RqStorage::Kernel(new)), _) => {
                    fifo.begin_resize(new)?
                }
                _ => return Err(Refusal::bug()),
            }
            queue.limit = limit;
        }
        let (mut moving, mut spent) = (matches!(store, Some(RqStorage::Kernel(_))), None);
        while moving {
            moving = match &mut self.queue.lock().store {
                RqStorage::Kernel(fifo) => fifo.continue_resize(&mut spent),
                _ => false,
            };
        }
        Ok(())
    }

    /// Discards all WQEs, without completions.
    pub(crate) fn clear(&self) {
        match &mut self.queue.lock().store {
            RqStorage::Gone => {}
            RqStorage::User(ring) => ring.advance(ring.pending()),
            RqStorage::Kernel(fifo) => fifo.clear(),
        }
    }

    /// Frees the WQEs. May sleep, which is why this is not left to the last reference.
    pub(crate) fn close(&self) {
        let store = core::mem::replace(&mut self.queue.lock().store, RqStorage::Gone);
        drop(store);
    }
}
