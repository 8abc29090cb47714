// SPDX-License-Identifier: GPL-2.0

//! A queue of receives, whether a QP's own or a shared one. Posting and taking suit any context.

use kernel::{
    new_spinlock_irq,
    prelude::*,
    sync::{
        Arc,
        SpinLockIrq, //
    },
};
use rdma_kernel::{
    cpu::Node,
    rdma::{
        srq::{
            Capacity,
            Events, //
        },
        udata::Udata,
        wr::{
            Buffers,
            SgList,
            Sge, //
        },
    },
};
use roce::{
    access::PdId,
    fault::Status, //
};
use zerocopy::FromZeros;

use crate::{
    abi::{
        Mapping,
        ReceiveEntry, //
    },
    fifo::{
        Fifo,
        Resizable, //
    },
    limits,
    ring::{
        Ring,
        Role, //
    },
};

/// A receive that has left its queue.
pub(crate) struct Receive {
    pub(crate) id: u64,
    pub(crate) buffers: Buffers,
}

pub(crate) enum Store {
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

impl Store {
    /// May sleep.
    pub(crate) fn new(
        capacity: Capacity,
        node: Option<Node>,
        udata: Option<&Udata>,
    ) -> Result<Self> {
        limits::check_queue(capacity)?;
        let size = sge_bytes(capacity.sges).saturating_add(size_of::<ReceiveEntry>());
        Ok(match udata {
            Some(udata) => Self::User(Ring::new(
                Role::Consumer,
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

    pub(crate) fn mapping(&self) -> Mapping {
        self.ring().map(Ring::mapping).unwrap_or_default()
    }

    /// Returns how many receives it has, and how many it can have.
    #[inline]
    fn load(&self) -> (u32, u32) {
        match self {
            Self::Gone => (0, 0),
            Self::User(ring) => (ring.pending(), ring.capacity()),
            Self::Kernel(fifo) => (fifo.pending(), fifo.capacity()),
        }
    }
}

struct Queue {
    store: Store,
    /// An event is due once fewer than this are left.
    limit: u32,
}

#[pin_data]
pub(crate) struct Receives {
    #[pin]
    queue: SpinLockIrq<Queue>,
    /// The domain of its buffers.
    pub(crate) pd_id: PdId,
    pub(crate) sges: u32,
    /// Set for a shared queue.
    events: Option<Events>,
}

impl Receives {
    /// May sleep. The owner must call [`Self::close`].
    pub(crate) fn new(
        store: Store,
        pd_id: PdId,
        sges: u32,
        events: Option<Events>,
    ) -> Result<Arc<Self>> {
        let init = pin_init!(Self { queue <- new_spinlock_irq!(Queue { store, limit: 0 }), pd_id, sges, events });
        Arc::pin_init(init, GFP_KERNEL_ACCOUNT)
    }

    pub(crate) fn is_shared(&self) -> bool {
        self.events.is_some()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.queue.lock().store.load().0 == 0
    }

    /// Returns a place that [`Self::take`] can fill. May sleep.
    pub(crate) fn new_receive(&self) -> Result<Receive> {
        Ok(Receive {
            id: 0,
            buffers: buffers(self.sges)?,
        })
    }

    /// Returns its size and its limit.
    pub(crate) fn query(&self) -> (Capacity, u32) {
        let queue = self.queue.lock();
        (
            Capacity {
                entries: queue.store.load().1,
                sges: self.sges,
            },
            queue.limit,
        )
    }

    pub(crate) fn post(&self, sg_list: SgList<'_>) -> Result {
        match &mut self.queue.lock().store {
            Store::Kernel(fifo) => fifo.push(|buffers| sg_list.store(buffers)),
            _ => Err(EINVAL),
        }
    }

    /// Moves the oldest receive to `receive`, and returns its size or what is wrong with it. One
    /// whose size is below `least` stays in the queue.
    #[inline]
    pub(crate) fn take(&self, receive: &mut Receive, least: u32) -> Option<Result<u32, Status>> {
        let size = |buffers: &Buffers| buffers.length().try_into().unwrap_or(u32::MAX);
        let too_short = |buffers: &Buffers| {
            (least != 0)
                .then(|| size(buffers))
                .filter(|size| *size < least)
        };
        let mut queue = self.queue.lock();
        let sound = match &mut queue.store {
            Store::Gone => return None,
            Store::User(ring) => {
                let slot = ring.slot(0).filter(|_| ring.pending() != 0)?;
                let mut entry = ReceiveEntry::new_zeroed();
                slot.read(entry.as_mut_bytes());
                receive.id = entry.id;
                let room = receive.buffers.refill(sge_bytes(entry.sges), false);
                let sound = room.map(|room| {
                    slot.skip(size_of::<ReceiveEntry>())
                        .map(|sges| sges.read(room))
                });
                if let Some(size) = sound.and_then(|_| too_short(&receive.buffers)) {
                    return Some(Ok(size));
                }
                ring.advance(1);
                sound.is_some()
            }
            Store::Kernel(fifo) => {
                if let Some(size) = too_short(fifo.oldest()?) {
                    return Some(Ok(size));
                }
                core::mem::swap(fifo.pop()?, &mut receive.buffers);
                true
            }
        };
        if queue.limit != 0 && queue.store.load().0 < queue.limit {
            queue.limit = 0;
            drop(queue);
            self.events.as_ref().map(Events::limit_reached);
        }
        Some(
            sound
                .then(|| size(&receive.buffers))
                .ok_or(Status::LocalOperation),
        )
    }

    /// Moves the receives to `store`, if there is one, and sets the limit, or does neither. May
    /// sleep. Interrupts are never off for more than a batch of receives.
    pub(crate) fn modify(&self, mut store: Option<Store>, limit: Option<u32>) -> Result {
        let mut snapshot = None;
        if let Some(Store::User(new)) = &store {
            snapshot = self.queue.lock().store.ring().map(Ring::snapshot);
            snapshot.as_ref().ok_or(EINVAL)?.copy_to(new.memory());
        }
        {
            let mut queue = self.queue.lock();
            let limit = limit.unwrap_or(queue.limit);
            if limit > store.as_ref().unwrap_or(&queue.store).load().1 {
                return Err(EINVAL);
            }
            match (&mut queue.store, &mut store, &snapshot) {
                (_, None, _) => {}
                (Store::User(ring), Some(Store::User(new)), Some(snapshot)) => {
                    ring.swap(new, snapshot)?;
                }
                (Store::Kernel(fifo), Some(Store::Kernel(new)), _) => fifo.begin_resize(new)?,
                _ => return Err(EINVAL),
            }
            queue.limit = limit;
        }
        let (mut moving, mut spent) = (matches!(store, Some(Store::Kernel(_))), None);
        while moving {
            moving = match &mut self.queue.lock().store {
                Store::Kernel(fifo) => fifo.continue_resize(&mut spent),
                _ => false,
            };
        }
        Ok(())
    }

    /// Forgets all receives.
    pub(crate) fn clear(&self) {
        match &mut self.queue.lock().store {
            Store::Gone => {}
            Store::User(ring) => ring.advance(ring.pending()),
            Store::Kernel(fifo) => fifo.clear(),
        }
    }

    /// Frees all that may sleep to be freed.
    pub(crate) fn close(&self) {
        let store = core::mem::replace(&mut self.queue.lock().store, Store::Gone);
        drop(store);
    }
}
