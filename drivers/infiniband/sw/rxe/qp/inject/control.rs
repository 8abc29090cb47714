// SPDX-License-Identifier: GPL-2.0

//! Putting rules into effect, and taking them away. May sleep.

use kernel::{
    prelude::*,
    sync::{
        rcu,
        Arc, //
    },
};
use rdma_kernel::{
    rdma::qp::{
        Event,
        State, //
    },
    refusal::Refusal,
};
use roce::{
    qp::Qpn,
    reason::Reason, //
};

use crate::{
    failures::What,
    inject::{
        Kind,
        Rule,
        Target,
        When, //
    },
    qp::{
        error::Cause,
        DeviceQps,
        Qp,
        QpTable, //
    },
};

impl QpTable {
    /// Returns whether the process or the QP of `rule` still exists. Nothing tells the driver that
    /// a process has gone, so a rule without its target is hidden, and removed with the next
    /// change.
    pub(crate) fn has_target(&self, rule: &Rule) -> bool {
        match &rule.target {
            Target::Device | Target::Qp(Qpn::GSI, _) => true,
            Target::Process(pid) => pid.is_alive(),
            Target::Qp(qpn, _) => {
                let rcu = rcu::read_lock();
                self.qps
                    .get(qpn.get(), &rcu)
                    .is_some_and(|qp| rule.covers(qp.as_candidate()))
            }
        }
    }
}

impl Qp {
    /// Moves it to the error state because of an injected fault, and returns whether that was news.
    pub(super) fn fail(this: &Arc<Self>) -> bool {
        // The run lock keeps `modify_qp` from overwriting the state.
        let failed = this.requester.with_state(this, |_| {
            let works = !matches!(this.state(), State::Reset | State::Error);
            if works {
                this.cause.note(Cause::Injected);
                this.record(What::Other("the QP has failed", Reason::Injected));
            }
            works && Self::enter_error(this, State::Error)
        });
        failed == Some(true)
    }
}

impl DeviceQps {
    /// Returns the device's QP with `number`.
    pub(crate) fn find(&self, number: u32) -> Option<Arc<Qp>> {
        let rcu = rcu::read_lock();
        let found = self
            .gsi
            .get(number, &rcu)
            .or(self.table.qps.get(number, &rcu));
        found
            .filter(|qp| Arc::ptr_eq(&qp.device, &self.device))
            .cloned()
    }

    /// Calls `work` on each of the device's QPs, outside RCU.
    pub(super) fn for_each(&self, mut work: impl FnMut(&Arc<Qp>)) {
        let next = |from| {
            let rcu = rcu::read_lock();
            let found = self
                .gsi
                .first_from(from, &rcu)
                .or(self.table.qps.first_from(from, &rcu));
            found.map(|(number, qp)| (number, qp.clone()))
        };
        let mut from = 0;
        while let Some((number, qp)) = next(from) {
            if Arc::ptr_eq(&qp.device, &self.device) {
                work(&qp);
            }
            from = number.wrapping_add(1);
        }
    }

    /// Adds all of `rules`, which are for this device and have one target, or none of them.
    pub(crate) fn add_rules(&self, rules: &[Arc<Rule>]) -> Result<(), Refusal> {
        let table = &self.device.globals.rules;
        table.remove(|rule| !self.table.has_target(rule));
        table.add(rules)?;
        for rule in rules.iter().filter(|rule| rule.when == When::AtOnce) {
            rule.strikes(&mut rule.new_stream());
        }
        let apply = |qp: &Arc<Qp>| {
            let covering = || rules.iter().filter(|rule| rule.covers(qp.as_candidate()));
            if covering().any(|rule| !rule.is_over()) {
                qp.mark_with_peer();
            }
            let fails =
                covering().any(|rule| rule.kind == Kind::QpFatal && rule.when == When::AtOnce);
            if fails && Qp::fail(qp) {
                qp.ib_qp.raise(Event::Fatal);
            }
        };
        match rules.first().map(|rule| &rule.target) {
            Some(Target::Qp(qpn, _)) => self.find(qpn.get()).iter().for_each(apply),
            _ => self.for_each(apply),
        }
        if rules.iter().any(|rule| rule.kind.is_outage()) {
            QpTable::update_outages(&self.table);
        }
        Ok(())
    }

    /// Removes the device's rules that are `unwanted`.
    pub(crate) fn clear_rules(&self, unwanted: impl Fn(&Rule) -> bool) {
        let is_unwanted = |rule: &Rule| rule.device == self.device.id && unwanted(rule);
        let table = &self.device.globals.rules;
        table.remove(|rule| is_unwanted(rule) || !self.table.has_target(rule));
        QpTable::update_outages(&self.table);
    }
}
