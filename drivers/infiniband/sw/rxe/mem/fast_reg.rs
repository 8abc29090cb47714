// SPDX-License-Identifier: GPL-2.0

//! Fast registration, with which a kernel consumer gives an MR its pages through the send queue.
//!
//! `ib_map_mr_sg` stages a page list, and a later `IB_WR_REG_MR` request makes it the MR's.

use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma_kernel::{
    compat::{
        new_spinlock_irq,
        SpinLockIrq, //
    },
    rdma::dma::{
        FastRegRanges,
        Scatterlist, //
    },
};

use super::{
    keys::KeyEntry,
    KeyOwner, //
};

/// The pages that the next fast registration of an MR will give it.
#[pin_data]
pub(crate) struct StagedPages {
    pub(super) entry: KeyEntry,
    #[pin]
    pub(super) pages: SpinLockIrq<FastRegRanges>,
}

impl StagedPages {
    /// Makes room for `count` contiguous ranges of the MR that `owner` owns. May sleep.
    pub(crate) fn new(owner: &KeyOwner, count: u32) -> Result<Arc<Self>> {
        let (entry, pages) = (owner.entry.clone(), FastRegRanges::new(count)?);
        let staged = pin_init!(Self { entry, pages <- new_spinlock_irq!(pages) });
        Arc::pin_init(staged, GFP_KERNEL)
    }

    /// Any context.
    pub(crate) fn map(&self, list: Scatterlist<'_>) {
        self.pages.lock().fill(list);
    }
}
