// SPDX-License-Identifier: GPL-2.0

//! Completion queues. Completions are added and polled in any context.

use kernel::{
    cpu::CpuId,
    impl_has_hr_timer,
    prelude::*,
    sync::{
        Arc,
        ArcBorrow, //
    },
    time::{
        hrtimer::{
            ArcHrTimerHandle,
            HrTimer,
            HrTimerCallback,
            HrTimerCallbackContext,
            HrTimerPointer,
            HrTimerRestart,
            RelativeHardMode, //
        },
        Delta, Monotonic,
    },
    workqueue::{
        impl_has_work,
        new_work,
        Work,
        WorkItem, //
    },
};
use rdma_kernel::{
    compat::{
        new_spinlock_irq,
        SpinLockIrq, //
    },
    cpu,
    rdma::{
        cq::{
            Completion,
            Entry,
            Events,
            Init, //
        },
        qp,
        udata::Udata,
        wr::FinishedWr,
    },
    refusal::Refusal,
};
use roce::qp::Qpn;

use super::{
    fifo::{
        self,
        Fifo, //
    },
    ring::{
        check_resize,
        End,
        Ring, //
    },
};
use crate::{
    abi,
    device::Globals, //
};

/// Where the completions are.
enum CqStorage {
    /// The CQ has been destroyed.
    Gone,
    User(Ring),
    Kernel(Fifo<Option<Entry>>),
}

impl CqStorage {
    fn is_empty(&self) -> bool {
        match self {
            Self::Gone => true,
            Self::User(ring) => ring.pending() == 0,
            Self::Kernel(fifo) => fifo.pending() == 0,
        }
    }
}

/// Which completions cause a notification (`ibv_req_notify_cq`). Each includes those before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Armed {
    No,
    ForSolicited,
    ForAny,
}

/// CQ moderation: a notification waits until `count` completions have come, or `microseconds` have
/// passed since the first of them.
#[derive(Default)]
struct Moderation {
    count: u16,
    microseconds: u16,
    /// The completions for which a notification is waiting.
    held: u16,
    timer: Option<ArcHrTimerHandle<Cq>>,
}

struct Queue {
    store: CqStorage,
    armed: Armed,
    /// Whether a notification waits for the work item.
    due: bool,
    overflowed: bool,
    moderation: Moderation,
}

/// What became of a completion.
#[derive(Clone, Copy, PartialEq, Eq)]
#[must_use]
pub(crate) enum Outcome {
    /// It is stored, and no notification is due.
    Quiet,
    /// It is stored, and the caller must call [`Cq::notify`]. One call can serve several
    /// completions.
    Notify,
    /// It is lost, and its QP must move to the error state.
    Overflow,
}

#[pin_data]
pub(crate) struct Cq {
    #[pin]
    queue: SpinLockIrq<Queue>,
    events: Events,
    ignore_overrun: bool,
    /// The CPU of a kernel consumer's completion vector.
    cpu: Option<CpuId>,
    globals: Arc<Globals>,
    #[pin]
    work: Work<Self>,
    #[pin]
    timer: HrTimer<Self>,
}

impl Cq {
    /// Creates a CQ, and returns it with its capacity. The owner must call [`Self::close`]. May
    /// sleep.
    pub(crate) fn new(
        globals: Arc<Globals>,
        init: Init,
        events: Events,
        udata: Option<&Udata>,
    ) -> Result<(Arc<Self>, u32), Refusal> {
        let (capacity, store) = match udata {
            Some(udata) => new_ring(init.entries, udata)
                .map(|ring| (ring.capacity(), CqStorage::User(ring)))?,
            None => (
                init.entries,
                CqStorage::Kernel(Fifo::new(init.entries, || Ok(None))?),
            ),
        };
        let queue = Queue {
            store,
            armed: Armed::No,
            due: false,
            overflowed: false,
            moderation: Moderation::default(),
        };
        let cq = pin_init!(Self {
            queue <- new_spinlock_irq!(queue),
            events,
            ignore_overrun: init.ignore_overrun,
            cpu: udata.is_none().then(|| cpu::spread(init.vector)).flatten(),
            globals,
            work <- new_work!("Cq::work"),
            timer <- HrTimer::new(),
        });
        Ok((Arc::pin_init(cq, GFP_KERNEL_ACCOUNT)?, capacity))
    }

    /// Adds the completion of a work request, which userspace knows by `id` and a kernel consumer
    /// by `wr`. Likewise userspace is told the `qpn`, and a kernel consumer the `qp` itself.
    #[inline]
    pub(crate) fn push(
        this: &Arc<Self>,
        (qpn, qp): (Qpn, &qp::IbQpRef),
        (id, wr): (u64, Option<FinishedWr>),
        completion: Completion,
        solicited: bool,
    ) -> Outcome {
        let mut queue = this.queue.lock();
        let stored = match &mut queue.store {
            CqStorage::Gone => true,
            CqStorage::User(ring) => {
                let free = ring.slot(0).filter(|_| ring.pending() != ring.capacity());
                let stored =
                    free.and_then(|slot| slot.write(ring_entry(id, qpn, &completion).as_bytes()));
                stored.map(|_| ring.advance(1)).is_some()
            }
            CqStorage::Kernel(fifo) => {
                let entry = wr.map(|wr| Entry {
                    wr,
                    qp: qp.clone(),
                    completion,
                });
                fifo.push(|place| {
                    *place = entry;
                    Ok(())
                })
                .is_ok()
            }
        };
        if !stored && !this.ignore_overrun {
            drop(queue);
            return this.overflow();
        }
        // A failure counts as solicited.
        let needed = match solicited || completion.status != 0 {
            true => Armed::ForSolicited,
            false => Armed::ForAny,
        };
        if queue.armed < needed {
            return Outcome::Quiet;
        }
        let moderation = &mut queue.moderation;
        moderation.held = moderation.held.saturating_add(1);
        if moderation.held < moderation.count {
            if moderation.held == 1 {
                // The old handle goes first, since dropping it later would cancel the new timer.
                moderation.timer = None;
                moderation.timer = Some(
                    this.clone()
                        .start(Delta::from_micros(moderation.microseconds.into())),
                );
            }
            return Outcome::Quiet;
        }
        (queue.armed, queue.moderation.held) = (Armed::No, 0);
        Outcome::Notify
    }

    /// Deals with a completion that is lost because the CQ is full.
    #[cold]
    pub(crate) fn overflow(&self) -> Outcome {
        if self.ignore_overrun {
            return Outcome::Quiet;
        }
        let first = !core::mem::replace(&mut self.queue.lock().overflowed, true);
        if first {
            self.events.overflow();
        }
        Outcome::Overflow
    }

    pub(crate) fn capacity(&self) -> u32 {
        match &self.queue.lock().store {
            CqStorage::Gone => 0,
            CqStorage::User(ring) => ring.capacity(),
            CqStorage::Kernel(fifo) => fifo.capacity(),
        }
    }

    /// Returns whether userspace has polled all completions, at least one of them since the last
    /// call. The caller keeps the consumer index between calls in `seen`.
    #[inline]
    pub(crate) fn is_polled_empty(&self, seen: &mut u32) -> bool {
        match &self.queue.lock().store {
            CqStorage::User(ring) => {
                core::mem::replace(seen, ring.theirs()) != *seen && ring.pending() == 0
            }
            _ => false,
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.queue.lock().store.is_empty()
    }

    /// Calls the completion handler, or has it called on the CPU of the completion vector.
    pub(crate) fn notify(this: &Arc<Self>) {
        if this.cpu.is_none_or(|cpu| cpu == CpuId::current()) {
            return this.events.notify();
        }
        this.queue.lock().due = true;
        this.globals
            .workqueues
            .queue_notification(this.cpu, this.clone());
    }

    /// Moves the completions of userspace to a new ring, and returns its capacity. May sleep.
    pub(crate) fn resize(&self, entries: u32, udata: &Udata) -> Result<u32, Refusal> {
        let mut other = new_ring(entries, udata)?;
        let (capacity, snapshot, memory);
        {
            let CqStorage::User(ring) = &mut self.queue.lock().store else {
                return Err(Refusal::bug());
            };
            snapshot = ring.snapshot();
            check_resize(snapshot.count, entries)?;
            memory = ring.swap(&mut other, &snapshot)?;
            capacity = ring.capacity();
        }
        snapshot.copy_to(&memory);
        Ok(capacity)
    }

    pub(crate) fn moderate(&self, count: u16, microseconds: u16) {
        let moderation = &mut self.queue.lock().moderation;
        (moderation.count, moderation.microseconds) = (count, microseconds);
    }

    /// Gives a kernel consumer's completions to `take`, until that returns false or none are left.
    #[inline]
    pub(crate) fn poll(&self, mut take: impl FnMut(Entry) -> bool) {
        // `take` skips the completions of destroyed QPs, however many there are, so the lock is
        // dropped now and then.
        while let CqStorage::Kernel(fifo) = &mut self.queue.lock().store {
            for _ in 0..fifo::CHUNK {
                if !fifo
                    .pop()
                    .is_some_and(|entry| entry.take().is_none_or(&mut take))
                {
                    return;
                }
            }
        }
    }

    /// Asks for a notification, and returns whether there are completions already.
    #[inline]
    pub(crate) fn arm(&self, solicited_only: bool) -> bool {
        let mut queue = self.queue.lock();
        queue.armed = queue.armed.max(if solicited_only {
            Armed::ForSolicited
        } else {
            Armed::ForAny
        });
        !queue.store.is_empty()
    }

    /// Frees the completions and stops the timer. May sleep, which is why this is not left to the
    /// last reference.
    pub(crate) fn close(&self) {
        let mut queue = self.queue.lock();
        let parts = (
            core::mem::replace(&mut queue.store, CqStorage::Gone),
            core::mem::take(&mut queue.moderation),
        );
        drop(queue);
        drop(parts);
    }
}

/// Creates a ring, and tells the provider how to map it.
fn new_ring(entries: u32, udata: &Udata) -> Result<Ring, Refusal> {
    let size = size_of::<abi::Completion>();
    let ring = Ring::new(End::Producer, entries, size, None, udata)?;
    udata.respond(&ring.mmap_info())?;
    Ok(ring)
}

/// Returns the ring entry for a completion.
#[inline]
fn ring_entry(id: u64, qpn: Qpn, completion: &Completion) -> abi::Completion {
    let mut raw = abi::Completion {
        id,
        status: completion.status.into(),
        opcode: completion.opcode as u32,
        length: completion.length,
        qpn: qpn.get(),
        source_qpn: completion.src_qp,
        port: 1,
        ..Default::default()
    };
    if let Some(data) = completion.immediate {
        (raw.flags, raw.ex) = (abi::Completion::WITH_IMMEDIATE, data);
    }
    if let Some(key) = completion.invalidated {
        (raw.flags, raw.ex) = (abi::Completion::WITH_INVALIDATE, key.to_ne_bytes());
    }
    if let Some(grh) = completion.grh {
        raw.flags |= abi::Completion::GRH;
        raw.service_level = if grh.ipv4 {
            abi::Completion::SL_IPV4
        } else {
            abi::Completion::SL_IPV6
        };
    }
    raw
}

impl_has_work! { impl HasWork<Self> for Cq { self.work } }

impl WorkItem for Cq {
    type Pointer = Arc<Self>;

    /// Delivers a notification that was due on this CPU, or whose moderation period has ended.
    fn run(this: Arc<Self>) {
        let mut queue = this.queue.lock();
        let held = core::mem::take(&mut queue.moderation.held) != 0;
        if held {
            queue.armed = Armed::No;
        }
        if core::mem::take(&mut queue.due) || held {
            drop(queue);
            this.events.notify();
        }
    }
}

impl_has_hr_timer! {
    impl HasHrTimer<Self> for Cq { mode: RelativeHardMode<Monotonic>, field: self.timer }
}

impl HrTimerCallback for Cq {
    type Pointer<'a> = Arc<Self>;

    /// Must not take the queue's lock: cancelling the timer waits for this with that lock held.
    fn run(this: ArcBorrow<'_, Self>, _: HrTimerCallbackContext<'_, Self>) -> HrTimerRestart {
        this.globals
            .workqueues
            .queue_notification(this.cpu, Arc::from(this));
        HrTimerRestart::NoRestart
    }
}
