// SPDX-License-Identifier: GPL-2.0

//! Completion queues. Completions are added and polled in any context.

use kernel::{
    cpu::CpuId,
    impl_has_hr_timer, new_spinlock_irq,
    prelude::*,
    sync::{
        Arc,
        ArcBorrow,
        SpinLockIrq, //
    },
    time::{
        hrtimer::{
            ArcHrTimerHandle,
            HrTimer,
            HrTimerCallback,
            HrTimerCallbackContext,
            HrTimerPointer,
            HrTimerRestart,
            RelativeMode, //
        },
        Delta,
        Monotonic, //
    },
    workqueue::{
        impl_has_work,
        new_work,
        Work,
        WorkItem, //
    },
};
use rdma_kernel::{
    cpu,
    rdma::{
        cq::{
            Completion,
            Entry,
            Events,
            Init,
            Operations, //
        },
        udata::Udata,
        wr::Cookie,
    },
};

use crate::{
    abi,
    device::Link,
    fifo::{
        self,
        Fifo, //
    },
    limits::{
        Object,
        Ticket,
        LIMITS, //
    },
    qp::Qp,
    ring::{
        Ring,
        Role, //
    },
    Rxe,
    Shared, //
};

enum Store {
    Gone,
    User(Ring),
    Kernel(Fifo<Option<Entry>>),
}

impl Store {
    fn is_empty(&self) -> bool {
        match self {
            Self::Gone => true,
            Self::User(ring) => ring.pending() == 0,
            Self::Kernel(fifo) => fifo.pending() == 0,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Armed {
    No,
    ForSolicited,
    ForAny,
}

/// Holds a notification back until several completions can share it.
#[derive(Default)]
struct Moderation {
    count: u16,
    microseconds: u16,
    held: u16,
    timer: Option<ArcHrTimerHandle<Cq>>,
}

struct Queue {
    store: Store,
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
    Quiet,
    /// The caller must call [`Cq::notify`], which can wait until it has added all that it has.
    Notify,
    /// It is lost, and its QP must stop.
    Overflow,
}

#[pin_data]
pub(crate) struct Cq {
    #[pin]
    queue: SpinLockIrq<Queue>,
    events: Events,
    ignore_overrun: bool,
    /// Where a kernel consumer is notified.
    cpu: Option<CpuId>,
    shared: Arc<Shared>,
    #[pin]
    work: Work<Self>,
    #[pin]
    timer: HrTimer<Self>,
}

impl Cq {
    /// Adds the completion of the request that a process knows by `id`, or the kernel by `cookie`.
    #[inline]
    pub(crate) fn push(
        this: &Arc<Self>,
        qp: &Qp,
        (id, cookie): (u64, Option<Cookie>),
        completion: Completion,
        solicited: bool,
    ) -> Outcome {
        let mut queue = this.queue.lock();
        let stored = match &mut queue.store {
            Store::Gone => true,
            Store::User(ring) => {
                let free = ring.slot(0).filter(|_| ring.pending() != ring.capacity());
                let stored = free.and_then(|slot| slot.write(emit(id, qp, &completion).as_bytes()));
                stored.map(|_| ring.advance(1)).is_some()
            }
            Store::Kernel(fifo) => {
                let entry = cookie.map(|cookie| Entry {
                    cookie,
                    qp: qp.events.clone(),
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
            let first = !core::mem::replace(&mut queue.overflowed, true);
            drop(queue);
            if first {
                this.events.overflow();
            }
            return Outcome::Overflow;
        }
        let urgent = solicited || completion.status != 0;
        if queue.armed
            < if urgent {
                Armed::ForSolicited
            } else {
                Armed::ForAny
            }
        {
            return Outcome::Quiet;
        }
        let moderation = &mut queue.moderation;
        moderation.held = moderation.held.saturating_add(1);
        if moderation.held < moderation.count {
            if moderation.held == 1 {
                // Dropping the old handle would cancel the new timer.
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

    /// Returns whether the process has taken all completions, and some since it was `seen` last.
    #[inline]
    pub(crate) fn has_caught_up(&self, seen: &mut u32) -> bool {
        match &self.queue.lock().store {
            Store::User(ring) => {
                core::mem::replace(seen, ring.theirs()) != *seen && ring.pending() == 0
            }
            _ => false,
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.queue.lock().store.is_empty()
    }

    pub(crate) fn notify(this: &Arc<Self>) {
        if this.cpu.is_none_or(|cpu| cpu == CpuId::current()) {
            return this.events.notify();
        }
        this.queue.lock().due = true;
        this.shared.engines.notify(this.cpu, this.clone());
    }
}

#[inline]
fn emit(id: u64, qp: &Qp, completion: &Completion) -> abi::Completion {
    let mut raw = abi::Completion {
        id,
        status: completion.status.into(),
        opcode: completion.opcode as u32,
        length: completion.length,
        qpn: qp.number.get(),
        source_qpn: completion.source,
        port: 1,
        ..Default::default()
    };
    if let Some(data) = completion.immediate {
        (raw.flags, raw.value) = (abi::Completion::WITH_IMMEDIATE, data);
    }
    if let Some(key) = completion.invalidated {
        (raw.flags, raw.value) = (abi::Completion::WITH_INVALIDATE, key.to_ne_bytes());
    }
    if let Some(network) = completion.network {
        raw.flags |= abi::Completion::GRH;
        raw.service_level = if network.ipv4 {
            abi::Completion::LEVEL_IPV4
        } else {
            abi::Completion::LEVEL_IPV6
        };
    }
    raw
}

impl_has_work! { impl HasWork<Self> for Cq { self.work } }

impl WorkItem for Cq {
    type Pointer = Arc<Self>;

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

impl_has_hr_timer! { impl HasHrTimer<Self> for Cq { mode: RelativeMode<Monotonic>, field: self.timer } }

impl HrTimerCallback for Cq {
    type Pointer<'a> = Arc<Self>;

    /// Takes no lock, since the timer is cancelled under the queue's.
    fn run(this: ArcBorrow<'_, Self>, _: HrTimerCallbackContext<'_, Self>) -> HrTimerRestart {
        this.shared.engines.notify(this.cpu, Arc::from(this));
        HrTimerRestart::NoRestart
    }
}

/// What ib_core holds of a CQ.
pub(crate) struct Handle {
    pub(crate) cq: Arc<Cq>,
    pub(crate) user: bool,
    _ticket: Ticket,
}

fn new_ring(entries: u32, udata: &Udata) -> Result<Ring> {
    let ring = Ring::new(
        Role::Producer,
        entries,
        size_of::<abi::Completion>(),
        None,
        udata,
    )?;
    udata.respond(&ring.mapping())?;
    Ok(ring)
}

fn check_size(entries: u32) -> Result {
    (1..=LIMITS.cq_entries)
        .contains(&entries)
        .then_some(())
        .ok_or(EINVAL)
}

impl Operations<Rxe> for Handle {
    fn create(
        link: &Link,
        init: Init,
        events: Events,
        udata: Option<&Udata>,
    ) -> Result<(Self, u32)> {
        check_size(init.entries)?;
        let _ticket = Ticket::take(&link.device, Object::Cq)?;
        let (capacity, store) = match udata {
            Some(udata) => {
                new_ring(init.entries, udata).map(|ring| (ring.capacity(), Store::User(ring)))?
            }
            None => (
                init.entries,
                Store::Kernel(Fifo::new(init.entries, || Ok(None))?),
            ),
        };
        let queue = Queue {
            store,
            armed: Armed::No,
            due: false,
            overflowed: false,
            moderation: Moderation::default(),
        };
        let cq = pin_init!(Cq {
            queue <- new_spinlock_irq!(queue),
            events,
            ignore_overrun: init.ignore_overrun,
            cpu: udata.is_none().then(|| cpu::spread(init.vector)).flatten(),
            shared: link.device.shared.clone(),
            work <- new_work!("Cq::work"),
            timer <- HrTimer::new(),
        });
        Ok((
            Self {
                cq: Arc::pin_init(cq, GFP_KERNEL_ACCOUNT)?,
                user: udata.is_some(),
                _ticket,
            },
            capacity,
        ))
    }

    fn resize(&self, entries: u32, udata: &Udata) -> Result<u32> {
        check_size(entries)?;
        let mut other = new_ring(entries, udata)?;
        let (capacity, snapshot, memory);
        {
            let Store::User(ring) = &mut self.cq.queue.lock().store else {
                return Err(EINVAL);
            };
            snapshot = ring.snapshot();
            if snapshot.count > entries {
                return Err(EINVAL);
            }
            memory = ring.swap(&mut other, &snapshot)?;
            capacity = ring.capacity();
        }
        snapshot.copy_to(&memory);
        Ok(capacity)
    }

    fn moderate(&self, count: u16, microseconds: u16) -> Result {
        let moderation = &mut self.cq.queue.lock().moderation;
        (moderation.count, moderation.microseconds) = (count, microseconds);
        Ok(())
    }

    fn poll(&self, mut take: impl FnMut(Entry) -> bool) {
        // The caller's room is no bound, since the entries of destroyed QPs take none.
        while let Store::Kernel(fifo) = &mut self.cq.queue.lock().store {
            for _ in 0..fifo::BATCH {
                if !fifo
                    .pop()
                    .is_some_and(|entry| entry.take().is_none_or(&mut take))
                {
                    return;
                }
            }
        }
    }

    fn arm(&self, solicited_only: bool) -> bool {
        let mut queue = self.cq.queue.lock();
        queue.armed = queue.armed.max(if solicited_only {
            Armed::ForSolicited
        } else {
            Armed::ForAny
        });
        !queue.store.is_empty()
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        let mut queue = self.cq.queue.lock();
        let parts = (
            core::mem::replace(&mut queue.store, Store::Gone),
            core::mem::take(&mut queue.moderation),
        );
        drop(queue);
        drop(parts);
    }
}
