// SPDX-License-Identifier: GPL-2.0

//! The sets of counters that `rdma statistic qp` binds QPs to.

use kernel::prelude::*;
use rdma_kernel::rdma::counters::Operations;

use super::{
    device::RxeDevice,
    Rxe, //
};
use crate::{
    device::CounterSet,
    qp::QpHandle, //
};

impl Operations<Rxe> for CounterSet {
    fn create(rxe: &RxeDevice) -> Result<Self> {
        Self::new(&rxe.device)
    }

    fn number(&self) -> u32 {
        self.number
    }

    fn counter(&self, index: usize) -> u64 {
        self.values.get(index)
    }

    fn bind(set: Option<&Self>, handle: &QpHandle) {
        handle.qp.counters.bind(set);
    }
}
