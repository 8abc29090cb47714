// SPDX-License-Identifier: GPL-2.0

//! The sets of counters that `rdma statistic qp` binds QPs to, and a QP's way of counting.

use kernel::{
    prelude::*,
    sync::{
        atomic::Relaxed,
        rcu,
        Arc, //
    },
};
use rdma_kernel::rdma::counters::Operations;
use roce::fault::Counter;

use crate::{
    counters::Counters,
    device::{
        Device,
        Link, //
    },
    qp::{
        self,
        Qp, //
    },
    trace,
    Rxe, //
};

/// The number of the set of a QP that is bound to none.
pub(crate) const UNBOUND: u32 = 0;

pub(crate) struct CounterSet {
    device: Arc<Device>,
    counters: Arc<Counters>,
    number: u32,
}

impl Operations<Rxe> for CounterSet {
    fn create(link: &Link) -> Result<Self> {
        let sets = &link.device.counter_sets;
        let set = Self {
            device: link.device.clone(),
            counters: Arc::new(Counters::new()?, GFP_KERNEL_ACCOUNT)?,
            number: sets.reserve(UNBOUND + 1..=u32::MAX)?,
        };
        sets.publish(set.number, set.counters.clone())?;
        Ok(set)
    }

    fn number(&self) -> u32 {
        self.number
    }

    fn counter(&self, index: usize) -> u64 {
        self.counters.total(index)
    }

    fn bind(set: Option<&Self>, handle: &qp::Handle) {
        let number = set.map_or(UNBOUND, Self::number);
        handle.qp.counter_set.store(number, Relaxed);
    }
}

impl Drop for CounterSet {
    fn drop(&mut self) {
        self.device.counter_sets.remove(self.number);
    }
}

impl Qp {
    /// Adds `amount` to a counter of the QP's set or, if it has none, of its port. Any context.
    #[inline(always)]
    pub(crate) fn count(&self, counter: Counter, amount: u64) {
        trace::counted(&self.number, counter, amount);
        match self.counter_set.load(Relaxed) {
            UNBOUND => self.device.counters.add(counter, amount),
            set => self.count_in(set, counter, amount),
        }
    }

    #[cold]
    fn count_in(&self, set: u32, counter: Counter, amount: u64) {
        let device = &self.device;
        match device.counter_sets.get(set, &rcu::read_lock()) {
            Some(counters) => {
                counters.add(counter, amount);
                device.counted_in_sets.add(counter, amount);
            }
            None => device.counters.add(counter, amount),
        }
    }
}
