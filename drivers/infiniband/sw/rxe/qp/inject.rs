// SPDX-License-Identifier: GPL-2.0

//! Carrying out faults on demand in a QP. [`crate::inject`] has their rules.
//!
//! The data path only tests [`Faults::is_active`], which is false for a QP that no rule is for.
//! Whoever adds a rule *marks* its QPs. Each of those then attaches the rules that cover it, the
//! next time that it runs, and lets go of them once they are over. All this suits any context.

mod control;
mod delay_queue;
mod outage;
mod packets;
mod requests;

use kernel::{
    prelude::*,
    sync::{
        atomic::{
            Atomic,
            Relaxed, //
        },
        rcu, Arc,
    },
};
use rdma_kernel::compat::{
    new_spinlock_irq,
    smp_mb,
    SpinLockIrq, //
};
use roce::{
    qp::Transport,
    wire::Half, //
};

pub(super) use self::outage::{
    Outages,
    OUTAGE_WORK, //
};
use self::{
    delay_queue::DelayQueue,
    requests::RequestState, //
};
use super::Qp;
use crate::{
    array,
    inject::{
        Candidate,
        Fault,
        Kind,
        Rule,
        Stream,
        Target, //
    },
};

/// A rule, as it applies to one QP.
struct Attached {
    rule: Arc<Rule>,
    /// Whether it strikes what the QP sends, and what it receives. If a request goes to a QP of
    /// this driver, that one refuses it, so that both ends see what a real NAK gives them.
    sent: bool,
    received: bool,
    /// By [`slot`].
    streams: [Stream; 4],
}

/// Numbers the directions of the two halves, from 0 to 3.
fn slot(half: Half, received: bool) -> usize {
    ((half as usize) << 1) | usize::from(received)
}

impl Attached {
    /// Counts an occasion of `half`, and returns whether the fault strikes at it.
    fn strikes(&mut self, half: Half, received: bool) -> bool {
        let stream = self.streams.get_mut(slot(half, received));
        stream.is_some_and(|stream| self.rule.strikes(stream))
    }

    /// Like [`Self::strikes`], for something that has a direction.
    fn strikes_in(&mut self, half: Half, received: bool) -> bool {
        (if received { self.received } else { self.sent }) && self.strikes(half, received)
    }
}

/// What a QP keeps while faults are injected into it.
#[derive(Default)]
struct Injection {
    rules: KVec<Attached>,
    delayed: DelayQueue,
    requests: RequestState,
}

impl Injection {
    /// Attaches the rules that cover `qp` now. Those that it had keep their streams.
    fn attach(&mut self, qp: &Qp) -> Option<()> {
        let rcu = rcu::read_lock();
        let partner = qp.partner(&rcu).map(|partner| &**partner);
        let applying = || {
            let all = qp.device.globals.rules.active(&rcu);
            all.filter_map(|rule| Some((rule, qp.directions(rule, partner)?)))
        };
        let room = array::count(applying());
        let mut rules = KVec::with_capacity(room, GFP_ATOMIC | __GFP_NOWARN).ok()?;
        for (rule, (sent, received)) in applying() {
            let old = self.rules.iter().find(|old| Arc::ptr_eq(&old.rule, rule));
            let fresh = || core::array::from_fn(|_| rule.new_stream());
            let attached = Attached {
                rule: rule.clone(),
                sent,
                received,
                streams: old.map_or_else(fresh, |old| old.streams),
            };
            // This fails if a rule has been added meanwhile, and the QP then stays marked.
            rules.push_within_capacity(attached).ok()?;
        }
        self.rules = rules;
        Some(())
    }

    /// Returns the rules that are not over, and whose kind is `wanted`.
    fn rules_of(&mut self, wanted: impl Fn(Kind) -> bool) -> impl Iterator<Item = &mut Attached> {
        let rules = self.rules.iter_mut();
        rules.filter(move |attached| wanted(attached.rule.kind) && !attached.rule.is_over())
    }

    fn is_finished(&mut self) -> bool {
        self.rules_of(|_| true).next().is_none()
            && self.delayed.is_idle()
            && self.requests.is_idle()
    }
}

#[derive(Default)]
struct State {
    /// Whether the rules must be attached anew.
    marked: bool,
    injection: Option<KBox<Injection>>,
}

#[pin_data]
pub(super) struct Faults {
    /// Whether `state` is marked or has an injection. It changes only under that lock.
    active: Atomic<bool>,
    #[pin]
    state: SpinLockIrq<State>,
}

impl Faults {
    pub(super) fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            active: Atomic::new(false),
            state <- new_spinlock_irq!(State::default()),
        })
    }

    #[inline(always)]
    pub(super) fn is_active(&self) -> bool {
        self.active.load(Relaxed)
    }

    fn mark(&self) {
        let mut state = self.state.lock();
        state.marked = true;
        self.active.store(true, Relaxed);
    }
}

impl Qp {
    fn as_candidate(&self) -> Candidate<'_> {
        Candidate {
            device: self.device.id,
            owner: self.owner.as_ref(),
            qp: Some((self.number, self.memory.qp_serial)),
        }
    }

    /// Returns whether `rule` strikes what it sends and what it receives, if it applies at all.
    fn directions(&self, rule: &Rule, partner: Option<&Self>) -> Option<(bool, bool)> {
        let covered = rule.covers(self.as_candidate());
        let mut sent = covered && rule.selects(Fault::SENT);
        let mut received = covered && rule.selects(Fault::RECEIVED);
        let applies = match rule.kind {
            Kind::NoMemory => false,
            kind if kind.is_of_requests() => {
                let refuses = |qp: &Qp| rule.may_touch(qp.owner.as_ref());
                if let Some(partner) = partner {
                    sent &= !refuses(partner);
                    received |= rule.selects(Fault::SENT)
                        && rule.covers(partner.as_candidate())
                        && refuses(self);
                }
                self.transport == Transport::Rc && (sent || received)
            }
            _ => covered,
        };
        applies.then_some((sent, received))
    }

    pub(crate) fn as_target(&self) -> Target {
        Target::Qp(self.number, self.memory.qp_serial)
    }

    /// Marks it, and the peer that may have to refuse its requests.
    fn mark_with_peer(&self) {
        self.faults.mark();
        if let Some(partner) = self.partner(&rcu::read_lock()) {
            partner.faults.mark();
        }
    }

    /// Brings its faults up to date after `modify_qp`, which every QP passes before its first
    /// packet.
    pub(super) fn update_faults(&self) {
        if self.faults.is_active() {
            self.with_injection(|injection| injection.requests = RequestState::default());
        }
        // Pairs with the barrier of a new rule: this sees the rule, or its author the new peer.
        smp_mb();
        if !self.device.globals.rules.is_empty() {
            self.mark_with_peer();
        }
    }

    /// Calls `work` under the lock of its faults, if it has any. While memory is too short to
    /// attach a new rule, that rule has no effect.
    #[cold]
    fn with_injection<T>(&self, work: impl FnOnce(&mut Injection) -> T) -> Option<T> {
        let State { marked, injection } = &mut *self.faults.state.lock();
        if *marked {
            if injection.is_none() {
                *injection = KBox::new(Injection::default(), GFP_ATOMIC | __GFP_NOWARN).ok();
            }
            *marked = injection.as_deref_mut()?.attach(self).is_none();
        }
        let result = injection.as_deref_mut().map(work);
        injection.take_if(|injection| injection.is_finished());
        self.faults
            .active
            .store(*marked || injection.is_some(), Relaxed);
        result
    }
}
