// SPDX-License-Identifier: GPL-2.0

//! Recording why a QP's requests fail, with what the protocol core cannot know. Any context.

use kernel::{
    prelude::*,
    sync::rcu, //
};
use rdma_kernel::compat::ENOBUFS;
use roce::{
    ops::QpOps,
    qp::State,
    reason::Reason,
    time::{
        Time,
        SECOND, //
    },
};

use super::{
    task_context::{
        self,
        Role,
        TaskContext, //
    },
    Qp,
};
use crate::{
    failures::What,
    net::tx::SendFailure, //
};

/// What leaves a QP working can happen for each packet, so a task records it only this often.
const REPEAT_AFTER: u64 = SECOND;

/// The last rules that a task has recorded while its QP kept working, each with its time. There is
/// room for several, as one mistake often breaks two rules in turn.
#[derive(Default)]
pub(super) struct Throttle([(&'static str, Time); 3]);

impl Throttle {
    fn admits(&mut self, rule: &'static str, now: Time) -> bool {
        let is_recent =
            |(name, time): &(&str, Time)| !name.is_empty() && now.since(*time) < REPEAT_AFTER;
        if self
            .0
            .iter()
            .any(|entry| is_recent(entry) && entry.0 == rule)
        {
            return false;
        }
        let free = self.0.iter_mut().find(|entry| !is_recent(entry));
        free.map(|entry| *entry = (rule, now)).is_some()
    }
}

impl Qp {
    #[cold]
    pub(super) fn record(&self, what: What) {
        let failures = &self.device.failures;
        failures.record(self.owner.clone(), Some(self.number), what);
    }
}

impl<R: Role> TaskContext<'_, R> {
    /// Records `what`, unless it is a mere repetition that fails no WQE.
    #[cold]
    pub(super) fn record(&mut self, what: What) {
        let is_final = what.completion().is_some() || self.failing;
        let now = self.now();
        if is_final || self.throttle.admits(what.rule(), now) {
            self.qp.record(what);
        }
    }

    /// Returns a more exact reason than the protocol core's, if there is one.
    #[cold]
    pub(super) fn refine(&mut self, reason: Reason) -> Reason {
        match reason {
            Reason::BadMemory => self.memory.denial.take(),
            Reason::NeverAnswered { .. } | Reason::NoAnswer { .. } => self.diagnose_silence(),
            _ => None,
        }
        .unwrap_or(reason)
    }

    /// Looks at a silent peer, if that is on this machine.
    fn diagnose_silence(&self) -> Option<Reason> {
        let (qp, rcu) = (self.qp, rcu::read_lock());
        let peer = qp.peer()?;
        let Some(local) = qp.local_peer(&rcu) else {
            let is_own = qp.device.port.gids.has(peer.address, &rcu);
            return match qp.has_packet_faults() {
                true => Some(Reason::InjectedLoss { peer: peer.qpn }),
                false => is_own.then_some(Reason::NoPeer { peer: peer.qpn }),
            };
        };
        let user_of = |qp: &Qp| qp.owner.as_ref().map(|owner| owner.user);
        let (peer, state) = (peer.qpn, task_context::protocol_state(local.state()));
        let is_visible = user_of(local) == user_of(qp);
        if is_visible && !state.receives() {
            return Some(Reason::PeerNotReady { peer, state });
        }
        let injected = qp.has_packet_faults() || is_visible && local.has_packet_faults();
        injected.then_some(Reason::InjectedLoss { peer })
    }

    /// Records why the IP stack has not taken this run's packets.
    #[cold]
    pub(super) fn explain_unsent(&mut self, failure: SendFailure) {
        let reason = match failure {
            SendFailure::NoSourceGid => Reason::NoSourceGid,
            // A full queue is the ordinary sign of congestion.
            SendFailure::Stack(error) if error == ENOBUFS || error == ENOMEM => return,
            SendFailure::Stack(error) if error == EMSGSIZE => Reason::TooLargeForRoute {
                mtu: self.qp.device.port.mtu().bytes(),
            },
            SendFailure::Stack(error) => Reason::NoRoute {
                errno: error.to_errno().wrapping_neg(),
            },
        };
        if self.state() != State::Error {
            self.record(What::Other("packets cannot be sent", reason));
        }
    }
}
