// SPDX-License-Identifier: GPL-2.0

//! The rules of all devices, and the limits on their number.
//!
//! They are read in any context, under RCU. Changing them may sleep.

use kernel::{
    new_mutex,
    prelude::*,
    sync::{
        atomic::{
            Atomic,
            Full,
            Relaxed, //
        },
        rcu,
        Arc,
        Mutex, //
    },
};
use rdma_kernel::{
    refusal::Refusal,
    require,
    sync::Table, //
};

use super::Rule;
use crate::array;

/// The most rules there can be. A QP looks through all of them when one is added for it.
const MAX_RULES: usize = 256;
/// How many of those all users without `CAP_NET_ADMIN` can have together, and one of them alone.
const MAX_UNPRIVILEGED: usize = 192;
const MAX_PER_USER: usize = 32;

#[pin_data]
pub(crate) struct Rules {
    /// By their IDs, which rise.
    #[pin]
    table: Table<Arc<Rule>>,
    count: Atomic<u32>,
    /// The last ID. Whoever changes the table holds this.
    #[pin]
    last_id: Mutex<u32>,
}

impl Rules {
    pub(crate) fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            table <- Table::new(),
            count: Atomic::new(0),
            last_id <- new_mutex!(0),
        })
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.count.load(Relaxed) == 0
    }

    /// Returns those that are not over.
    pub(crate) fn active<'a>(&'a self, rcu: &'a rcu::Guard) -> impl Iterator<Item = &'a Arc<Rule>> {
        self.table.values(rcu).filter(|rule| !rule.is_over())
    }

    /// Returns the first rule after the one with `id` that is `wanted`, and its own ID.
    pub(crate) fn next(
        &self,
        mut id: u32,
        wanted: impl Fn(&Rule) -> bool,
    ) -> Option<(u32, Arc<Rule>)> {
        let rcu = rcu::read_lock();
        loop {
            let rule;
            (id, rule) = self.table.first_from(id.checked_add(1)?, &rcu)?;
            if wanted(rule) {
                return Some((id, rule.clone()));
            }
        }
    }

    /// Adds all of `new`, which have one author, or none of them.
    pub(crate) fn add(&self, new: &[Arc<Rule>]) -> Result<(), Refusal> {
        let mut last_id = self.last_id.lock();
        if self.check_room(new).is_err() {
            // Rules that are over stay only to be listed.
            self.remove_locked(Rule::is_over);
            self.check_room(new)?;
        }
        // The IDs start again after two billion rules, which only disturbs the order of a list.
        let mut id = if *last_id > u32::MAX / 2 { 0 } else { *last_id };
        let mut reserved = KVec::with_capacity(new.len(), GFP_KERNEL)?;
        let added = new.iter().try_for_each(|rule| {
            id = self.table.reserve(id.wrapping_add(1)..=u32::MAX)?;
            reserved.push_within_capacity(id)?;
            self.count.fetch_add(1, Full);
            self.table.publish(id, rule.clone())
        });
        if added.is_err() {
            new.iter().for_each(|rule| rule.end());
            reserved.iter().for_each(|id| self.remove_id(*id));
        }
        *last_id = id;
        Ok(added?)
    }

    fn check_room(&self, new: &[Arc<Rule>]) -> Result<(), Refusal> {
        let user_of = |rule: &Rule| rule.author.as_ref().map(|author| author.user);
        let rcu = rcu::read_lock();
        let fits = |most: usize, counts: &dyn Fn(&Rule) -> bool| {
            let old = self.table.values(&rcu).filter(|rule| counts(rule));
            array::count(old).saturating_add(new.len()) <= most
        };
        let user = new.first().and_then(|rule| user_of(rule));
        require!(
            fits(MAX_RULES, &|_| true)
                && (user.is_none()
                    || fits(MAX_UNPRIVILEGED, &|rule| rule.author.is_some())
                        && fits(MAX_PER_USER, &|rule| user_of(rule) == user)),
            ENOSPC,
            "rule_limit",
            "there can be {all} rules, of which {most} for one user without CAP_NET_ADMIN",
            all = MAX_RULES,
            most = MAX_PER_USER,
        );
        Ok(())
    }

    /// Ends and removes the rules that are `unwanted`.
    pub(crate) fn remove(&self, unwanted: impl Fn(&Rule) -> bool) {
        let _last_id = self.last_id.lock();
        self.remove_locked(unwanted);
    }

    fn remove_locked(&self, unwanted: impl Fn(&Rule) -> bool) {
        let mut from = 0;
        while let Some((id, rule)) = self.next(from, &unwanted) {
            rule.end();
            self.remove_id(id);
            from = id;
        }
    }

    fn remove_id(&self, id: u32) {
        self.table.remove(id);
        self.count.fetch_sub(1, Relaxed);
    }
}
