// SPDX-License-Identifier: GPL-2.0

//! Running the halves of a QP: inline where that is allowed, and otherwise on an engine.
//!
//! Whoever has work for a half tries to take its turn. The loser leaves a note and goes on.

use kernel::{
    prelude::*,
    sync::{
        atomic::Relaxed,
        Arc, //
    },
    time::hrtimer::ArcHrTimerHandle,
    workqueue::{
        impl_has_work,
        WorkItem, //
    },
};
use rdma_kernel::{
    net::{
        Datagrams,
        Socket,
        Writer, //
    },
    random,
    sync::{
        RunLock,
        RunLockGuard, //
    },
    time, workqueue,
};
use roce::{
    fault::Counter,
    time::Time,
    wire::{
        Half,
        Numbering, //
    },
};

use super::{
    alarm::{
        Alarm,
        Waker, //
    },
    backlog::Backlog,
    held::Held,
    inbox::Inbox,
    ops::{
        Role,
        Run, //
    },
    requester::Sending,
    responder::Responding,
    Qp, //
};
use crate::{
    engine,
    net::{
        tx::{
            Outlet,
            Path, //
        },
        Seeds, //
    },
};

/// The identifiers of a QP's work items.
pub(super) const REQUESTER: u64 = 0;
pub(super) const RESPONDER: u64 = 1;
pub(super) const PAGER: u64 = 2;
pub(super) const RNR_RETRY: u64 = 3;
pub(super) const CATCH_UP: u64 = 4;

/// After so many page faults for one half, the other half and other QPs get their share.
const MAX_FAULTS: u32 = 16;

/// Where a half is run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Context {
    /// By the arrival of a packet, within this many other runs. It may not sleep.
    Packet(u8),
    /// Within a verb.
    Doorbell,
    Engine,
    Pager,
}

impl Context {
    pub(crate) const SOFTIRQ: Self = Self::Packet(0);

    /// Returns the context of a half that this one sends to directly.
    pub(crate) fn nested(self) -> Self {
        match self {
            Self::Packet(depth) => Self::Packet(depth.saturating_add(1)),
            _ => Self::Packet(1),
        }
    }

    /// Returns how many bytes a half may move before it gives way. QPs can be chained, so the
    /// depth is limited for the sake of the stack.
    pub(super) fn budget(self) -> usize {
        match self {
            Self::Packet(0..=2) => 256 << 10,
            Self::Packet(_) => 0,
            Self::Doorbell | Self::Engine | Self::Pager => 1 << 20,
        }
    }
}

/// All that belongs to whoever has the turn of a half.
pub(super) struct Runner<R: Role> {
    pub(super) machine: R::Machine,
    pub(super) queue: R::Queue,
    /// The way to the peer of a connected QP.
    pub(super) path: Option<Path>,
    pub(super) outlet: Outlet<Waker>,
    pub(super) backlog: Backlog,
    pub(super) held: Held,
    pub(super) seeds: Seeds,
    pub(super) numbering: Numbering,
    pub(super) alarm: Alarm,
    /// Whether the half rests until the pager has taken a page fault for it.
    pub(super) awaits_page: bool,
    /// The timer of a sender whose doorbells are held back.
    pub(super) hold: Option<ArcHrTimerHandle<Qp>>,
}

impl<R: Role> Runner<R> {
    /// May sleep.
    pub(super) fn new(
        qp: &Arc<Qp>,
        machine: R::Machine,
        queue: R::Queue,
        socket: Arc<Socket>,
    ) -> Result<KBox<Self>> {
        let [low, high, ..] = random::next_u32().to_ne_bytes();
        let writer = Writer::new(socket, Waker(qp.clone(), R::HALF))?;
        let runner = Self {
            machine,
            queue,
            path: None,
            outlet: Outlet {
                writer,
                next_id: u16::from_ne_bytes([low, high]),
                seeds: Seeds::default(),
            },
            backlog: Backlog::default(),
            held: Held::new(qp.device.clone()),
            seeds: Seeds::default(),
            numbering: Numbering::default(),
            alarm: Alarm::new(Waker(qp.clone(), R::HALF))?,
            awaits_page: false,
            hold: None,
        };
        Ok(KBox::new(runner, GFP_KERNEL_ACCOUNT)?)
    }

    pub(super) fn forget_packets(&mut self, station: &Station<R>) {
        drop(station.inbox.take());
        self.backlog = Backlog::default();
        self.held.clear();
        self.awaits_page = false;
    }
}

/// One half of a QP.
#[pin_data]
pub(super) struct Station<R: Role> {
    /// Empty before the QP is complete and once it is destroyed. The runner refers to the QP.
    turn: RunLock<Option<KBox<Runner<R>>>>,
    #[pin]
    pub(super) inbox: Inbox,
}

impl<R: Role> Station<R> {
    pub(super) fn new() -> impl PinInit<Self> {
        pin_init!(Self { turn: RunLock::new(None), inbox <- Inbox::new() })
    }

    /// May sleep.
    pub(super) fn open(&self, runner: KBox<Runner<R>>) {
        *self.turn.lock() = Some(runner);
        self.inbox.set_open(true);
    }

    /// Waits for a run that is under way, and allows no more.
    pub(super) fn close(&self) {
        self.inbox.set_open(false);
        drop(self.inbox.take());
        let runner = self.turn.lock().take();
        drop(runner);
    }

    /// Runs the half until it has nothing to do or has spent its budget.
    #[inline]
    fn run(&self, qp: &Arc<Qp>, context: Context) {
        self.run_with(qp, context, context.budget());
    }

    /// Like [`Self::run`], with `first` in place of the first run. That is given the budget, and
    /// returns what is left.
    #[inline]
    pub(super) fn run_after(
        &self,
        qp: &Arc<Qp>,
        context: Context,
        first: impl FnOnce(&mut Runner<R>, usize) -> usize,
    ) {
        let Some(mut turn) = self.turn.try_lock() else {
            return;
        };
        let mut budget = context.budget();
        if let Some(runner) = &mut *turn {
            budget = first(runner, budget);
        }
        if turn.unlock() || budget == 0 {
            self.run_with(qp, context, budget);
        }
    }

    pub(super) fn run_with(&self, qp: &Arc<Qp>, context: Context, mut budget: usize) {
        while budget != 0 {
            let Some(mut turn) = self.turn.try_lock() else {
                return;
            };
            if let Some(runner) = &mut *turn {
                budget = Run::go(qp, self, runner, context, budget);
            }
            if !turn.unlock() && budget != 0 {
                return;
            }
        }
        if R::HALF == Half::Requester {
            qp.count(Counter::Deferred, 1);
        }
        Qp::schedule(qp, R::HALF);
    }

    fn has_packets(&self, runner: &Runner<R>) -> bool {
        !runner.backlog.is_empty() || !self.inbox.is_empty()
    }

    /// Waits for a run that is under way, and returns whether that has left packets.
    fn is_behind(&self, qp: &Arc<Qp>) -> bool {
        let turn = self.turn.lock();
        let behind = turn
            .as_deref()
            .is_some_and(|runner| self.has_packets(runner));
        Self::resume(qp, turn);
        behind
    }

    /// Waits for a run that is under way, and runs the half once more if that has left packets.
    fn catch_up(&self, qp: &Arc<Qp>, context: Context) {
        let mut turn = self.turn.lock();
        let spent = turn.as_deref_mut().is_some_and(|runner| {
            self.has_packets(runner) && Run::go(qp, self, runner, context, context.budget()) == 0
        });
        if turn.unlock() || spent {
            Qp::schedule(qp, R::HALF);
        }
    }

    /// Runs the half on the pager, and takes the page faults that it needs between the runs.
    fn page(&self, qp: &Arc<Qp>) {
        for _ in 0..MAX_FAULTS {
            // A note would not do: no other runner ends the wait for a page.
            let (mut turn, context) = (self.turn.lock(), Context::Pager);
            let mut budget = context.budget();
            if let Some(runner) = &mut *turn {
                budget = Run::go(qp, self, runner, context, budget);
            }
            qp.faults.forget_failure();
            if turn.unlock() || budget == 0 {
                self.run_with(qp, context, budget);
            }
            if !qp.faults.is_wanted() {
                return;
            }
            qp.faults.serve(|| qp.join_sweep());
        }
        // The failure is this half's, and it will find it again.
        qp.faults.forget_failure();
        Qp::schedule_pager(qp);
    }

    /// Returns whether the half is idle, and waits for its peer to have a receive.
    fn peer_is_not_ready(&self, qp: &Arc<Qp>) -> bool {
        let Some(turn) = self.turn.try_lock() else {
            return false;
        };
        let waits = turn
            .as_deref()
            .is_some_and(|runner| R::peer_is_not_ready(&runner.machine));
        Self::resume(qp, turn);
        waits
    }

    fn resume(qp: &Arc<Qp>, turn: RunLockGuard<'_, Option<KBox<Runner<R>>>>) {
        if turn.unlock() {
            Qp::schedule(qp, R::HALF);
        }
    }
}

impl Qp {
    /// Has an engine run `half`. Any context.
    #[inline]
    pub(super) fn schedule(this: &Arc<Self>, half: Half) {
        let (engines, engine) = (&this.device.shared.engines, this.placement.engine);
        match half {
            Half::Requester => engines.run::<_, REQUESTER>(engine, this.clone()),
            Half::Responder => engines.run::<_, RESPONDER>(engine, this.clone()),
        }
    }

    /// Has the sender run when that does not hold up the process that is to post a receive.
    pub(super) fn schedule_rnr_retry(this: &Arc<Self>) {
        let engines = &this.device.shared.engines;
        match this.placement.engine {
            // Its owner has said which CPU is to do this QP's work.
            Some(_) => Self::schedule(this, Half::Requester),
            None => engines.retry::<_, RNR_RETRY>(this.clone()),
        }
    }

    pub(super) fn schedule_pager(this: &Arc<Self>) {
        this.device.shared.engines.page::<_, PAGER>(this.clone());
    }

    /// Has `half` run where it may wait for the users of a key. Those of a process's key may be
    /// copying on-demand memory, and so be waiting for the lock of a page.
    pub(super) fn schedule_patient(this: &Arc<Self>, half: Half) {
        match this.user {
            true => Self::schedule_pager(this),
            false => Self::schedule(this, half),
        }
    }

    #[inline]
    pub(crate) fn is_patient(&self, context: Context) -> bool {
        context == Context::Pager || context == Context::Engine && !self.user
    }

    /// Queues `datagrams` for `half`, and runs that in `context` or else on an engine.
    #[inline]
    pub(crate) fn receive(
        this: &Arc<Self>,
        half: Half,
        datagrams: Datagrams,
        context: Option<Context>,
    ) {
        let inbox = match half {
            Half::Requester => &this.requester.inbox,
            Half::Responder => {
                this.heard.store(true, Relaxed);
                &this.responder.inbox
            }
        };
        if let Err(datagrams) = inbox.push(datagrams) {
            return this.count(Counter::DropBacklog, datagrams.number().into());
        }
        // Completions on two CQs have no order, so there the halves stay independent.
        if half == Half::Requester && Arc::ptr_eq(&this.send_cq, &this.receive_cq) {
            this.precedence.note_arrival();
        }
        match (context, half) {
            (None, _) => Self::schedule(this, half),
            (Some(context), Half::Requester) => this.requester.run(this, context),
            (Some(context), Half::Responder) => this.responder.run(this, context),
        }
    }

    /// Has both halves take the packets that have arrived by now. For a verb.
    pub(super) fn catch_up(this: &Arc<Self>) {
        if this.user {
            Self::catch_up_in(this, Context::Doorbell);
        } else if this.requester.is_behind(this) || this.responder.is_behind(this) {
            // A run calls the consumer's handlers, which ib_core forbids within its verb.
            let engines = &this.device.shared.engines;
            engines.run::<_, CATCH_UP>(this.placement.engine, this.clone());
            workqueue::flush(&this.catch_up_work);
        }
    }

    fn catch_up_in(this: &Arc<Self>, context: Context) {
        // The responder may be waiting for the sender.
        this.requester.catch_up(this, context);
        this.responder.catch_up(this, context);
    }

    /// Waits until neither half is running, and keeps them so during `work`.
    pub(super) fn pause<T>(
        this: &Arc<Self>,
        work: impl FnOnce(&mut Runner<Sending>, &mut Runner<Responding>) -> T,
    ) -> Option<T> {
        let (mut requester, mut responder) =
            (this.requester.turn.lock(), this.responder.turn.lock());
        let result = requester
            .as_deref_mut()
            .zip(responder.as_deref_mut())
            .map(|(requester, responder)| work(requester, responder));
        Station::resume(this, responder);
        Station::resume(this, requester);
        result
    }
}

impl_has_work! {
    impl HasWork<Self, REQUESTER> for Qp { self.requester_work }
    impl HasWork<Self, RESPONDER> for Qp { self.responder_work }
    impl HasWork<Self, PAGER> for Qp { self.pager_work }
    impl HasWork<Self, RNR_RETRY> for Qp { self.rnr_work }
    impl HasWork<Self, CATCH_UP> for Qp { self.catch_up_work }
}

impl WorkItem<REQUESTER> for Qp {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        this.requester.run(&this, Context::Engine);
    }
}

impl WorkItem<RESPONDER> for Qp {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        this.responder.run(&this, Context::Engine);
    }
}

impl WorkItem<RNR_RETRY> for Qp {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        let began = Time(time::now());
        this.requester.run(&this, Context::Engine);
        let again = this.requester.peer_is_not_ready(&this);
        drop(this);
        if again {
            engine::rest_after_retry(Time(time::now()).since(began));
        }
    }
}

impl WorkItem<CATCH_UP> for Qp {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        Self::catch_up_in(&this, Context::Engine);
    }
}

impl WorkItem<PAGER> for Qp {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        this.responder.page(&this);
        this.requester.page(&this);
    }
}
