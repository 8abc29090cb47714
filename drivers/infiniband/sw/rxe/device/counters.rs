// SPDX-License-Identifier: GPL-2.0

//! Where a device's counters are kept. They are added to and read in any context.
//!
//! [`Counter`] lists them. A QP adds to its port's counters, unless `rdma statistic qp` has bound
//! it to a counter set.

use kernel::{
    cpu::{
        self,
        CpuId, //
    },
    prelude::*,
    sync::{
        atomic::{
            Atomic,
            Relaxed, //
        },
        rcu,
        Arc, //
    },
};
use rdma_kernel::sync::Table;
use roce::{
    counter::Counter,
    qp::Qpn, //
};

use super::Device;
use crate::{
    array,
    trace, //
};

/// The set number of a QP that is bound to no set.
const UNBOUND: u32 = 0;

/// One CPU's copy of every counter, in cache lines of its own.
#[repr(align(64))]
struct CpuCopy([Atomic<u64>; Counter::NAMES.len()]);

/// A value for every counter.
pub(crate) struct PerCpuCounters(KVVec<CpuCopy>);

impl PerCpuCounters {
    /// May sleep.
    fn new() -> Result<Self> {
        let copy = || Ok(CpuCopy(core::array::from_fn(|_| Atomic::new(0))));
        array::new(cpu::nr_cpu_ids() as usize, copy).map(Self)
    }

    #[inline]
    pub(crate) fn add(&self, counter: Counter, amount: u64) {
        let copy = self.0.get(CpuId::current().as_u32() as usize);
        if let Some(value) = copy.and_then(|copy| copy.0.get(counter as usize)) {
            value.add(amount, Relaxed);
        }
    }

    /// Returns the sum over all CPUs of the counter at `index` in [`Counter::NAMES`].
    pub(crate) fn get(&self, index: usize) -> u64 {
        let values = self.0.iter().filter_map(|copy| copy.0.get(index));
        values.fold(0, |total, value| total.wrapping_add(value.load(Relaxed)))
    }
}

#[pin_data]
pub(crate) struct DeviceCounters {
    /// All that is not counted in a set. ib_core itself adds the sets to this for `hw_counters`.
    pub(crate) port: PerCpuCounters,
    #[pin]
    sets: Table<Arc<PerCpuCounters>>,
    /// All that any set has ever counted, for the totals that ib_core does not add up.
    all_sets: PerCpuCounters,
}

impl DeviceCounters {
    pub(super) fn new() -> impl PinInit<Self, Error> {
        try_pin_init!(Self {
            port: PerCpuCounters::new()?,
            sets <- Table::new(),
            all_sets: PerCpuCounters::new()?,
        })
    }

    /// Returns the total of `counter` for the whole device.
    pub(crate) fn total(&self, counter: Counter) -> u64 {
        let index = counter as usize;
        self.port.get(index).wrapping_add(self.all_sets.get(index))
    }
}

/// Counters that QPs can be bound to: ib_core's `struct rdma_counter`.
pub(crate) struct CounterSet {
    device: Arc<Device>,
    pub(crate) values: Arc<PerCpuCounters>,
    pub(crate) number: u32,
}

impl CounterSet {
    /// May sleep.
    pub(crate) fn new(device: &Arc<Device>) -> Result<Self> {
        let sets = &device.counters.sets;
        let set = Self {
            device: device.clone(),
            values: Arc::new(PerCpuCounters::new()?, GFP_KERNEL_ACCOUNT)?,
            number: sets.reserve(UNBOUND + 1..=u32::MAX)?,
        };
        sets.publish(set.number, set.values.clone())?;
        Ok(set)
    }
}

impl Drop for CounterSet {
    fn drop(&mut self) {
        self.device.counters.sets.remove(self.number);
    }
}

/// Directs what one QP counts to its set or to its port.
pub(crate) struct QpCounters {
    device: Arc<Device>,
    /// For the tracepoint of dropped packets.
    qpn: Qpn,
    set: Atomic<u32>,
}

impl QpCounters {
    pub(crate) fn new(device: Arc<Device>, qpn: Qpn) -> Self {
        Self {
            device,
            qpn,
            set: Atomic::new(UNBOUND),
        }
    }

    /// Counts in `set` from now on, or else in the port.
    pub(crate) fn bind(&self, set: Option<&CounterSet>) {
        let number = set.map_or(UNBOUND, |set| set.number);
        self.set.store(number, Relaxed);
    }

    #[inline(always)]
    pub(crate) fn add(&self, counter: Counter, amount: u64) {
        trace::counted(&self.qpn, counter, amount);
        match self.set.load(Relaxed) {
            UNBOUND => self.device.counters.port.add(counter, amount),
            set => self.add_to_set(set, counter, amount),
        }
    }

    #[cold]
    fn add_to_set(&self, set: u32, counter: Counter, amount: u64) {
        let counters = &self.device.counters;
        match counters.sets.get(set, &rcu::read_lock()) {
            Some(values) => {
                values.add(counter, amount);
                counters.all_sets.add(counter, amount);
            }
            None => counters.port.add(counter, amount),
        }
    }
}
