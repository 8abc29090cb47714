// SPDX-License-Identifier: GPL-2.0

//! Counters, with a copy for each CPU. Any context.

use kernel::{
    cpu::{
        self,
        CpuId, //
    },
    prelude::*,
    sync::atomic::{
        Atomic,
        Relaxed, //
    },
};
use roce::fault::Counter;

use crate::fifo;

#[repr(align(64))]
struct Row([Atomic<u64>; Counter::NAMES.len()]);

pub(crate) struct Counters(KVVec<Row>);

impl Counters {
    /// May sleep.
    pub(crate) fn new() -> Result<Self> {
        let row = || Ok(Row(core::array::from_fn(|_| Atomic::new(0))));
        fifo::array(cpu::nr_cpu_ids() as usize, row).map(Self)
    }

    #[inline]
    pub(crate) fn add(&self, counter: Counter, amount: u64) {
        let row = self.0.get(CpuId::current().as_u32() as usize);
        if let Some(value) = row.and_then(|row| row.0.get(counter as usize)) {
            value.add(amount, Relaxed);
        }
    }

    /// Returns the total of the counter at `index` in [`Counter::NAMES`].
    pub(crate) fn total(&self, index: usize) -> u64 {
        let values = self.0.iter().filter_map(|row| row.0.get(index));
        values.fold(0, |total, value| total.wrapping_add(value.load(Relaxed)))
    }
}

/// Fills in an attribute of the performance management class, from which ib_core makes the
/// port's `counters` folder. Returns whether it is one that we have.
pub(crate) fn performance(get: impl Fn(Counter) -> u64, attribute: u16, data: &mut [u8]) -> bool {
    const CLASS_PORT_INFO: u16 = 0x01;
    const PORT_COUNTERS: u16 = 0x12;
    const PORT_COUNTERS_EXTENDED: u16 = 0x1d;
    /// The capability of 64-bit counters, without those that tell unicast from multicast.
    const EXTENDED_WIDTH: u16 = 1 << 10;

    let mut put = |offset: usize, size: usize, value: u64| {
        let most =
            u64::MAX.wrapping_shr(64u32.wrapping_sub(size.wrapping_mul(8).try_into().unwrap_or(0)));
        let places = data
            .get_mut(offset..offset.wrapping_add(size))
            .unwrap_or_default()
            .iter_mut()
            .rev();
        places
            .zip(value.min(most).to_le_bytes())
            .for_each(|(place, byte)| *place = byte);
    };
    // Data is counted in words.
    let traffic = [
        get(Counter::SentBytes) / 4,
        get(Counter::ReceivedBytes) / 4,
        get(Counter::SentPackets),
        get(Counter::ReceivedPackets),
    ];
    match attribute {
        CLASS_PORT_INFO => put(0, 4, 0x0101 << 16 | u64::from(EXTENDED_WIDTH)),
        PORT_COUNTERS => {
            put(7, 1, get(Counter::LinkDowned));
            put(8, 2, get(Counter::DropIcrc));
            put(14, 2, get(Counter::SendError));
            [24, 28, 32, 36]
                .into_iter()
                .zip(traffic)
                .for_each(|(offset, value)| put(offset, 4, value));
        }
        PORT_COUNTERS_EXTENDED => {
            [8, 16, 24, 32]
                .into_iter()
                .zip(traffic)
                .for_each(|(offset, value)| put(offset, 8, value));
        }
        _ => return false,
    }
    true
}
