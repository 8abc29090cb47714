// SPDX-License-Identifier: GPL-2.0

//! Fast registration, with which a kernel consumer gives an MR its pages through the send queue.
//!
//! `ib_map_mr_sg` stages a page list, and a later `IB_WR_REG_MR` request makes it the MR's.

use kernel::{
    new_spinlock_irq,
    prelude::*,
    sync::{
        Arc,
        SpinLockIrq, //
    },
};
use rdma_kernel::{
    rdma::dma::{
        PageList,
        Scatterlist, //
    },
    sync::Drainable,
};
use roce::{
    access::{
        Access,
        Key,
        MrRights, //
    },
    ops::OpError,
};

use super::{
    keys::KeyEntry,
    Backing,
    KeyOwner,
    MemoryAccess, //
};

/// The pages that the next fast registration of an MR will give it.
#[pin_data]
pub(crate) struct StagedPages {
    entry: KeyEntry,
    #[pin]
    pages: SpinLockIrq<PageList>,
}

impl StagedPages {
    /// Makes room for `count` contiguous ranges of the MR that `owner` owns. May sleep.
    pub(crate) fn new(owner: &KeyOwner, count: u32) -> Result<Arc<Self>> {
        let (entry, pages) = (owner.entry.clone(), PageList::new(count)?);
        let staged = pin_init!(Self { entry, pages <- new_spinlock_irq!(pages) });
        Arc::pin_init(staged, GFP_KERNEL)
    }

    /// Any context.
    pub(crate) fn map(&self, list: Scatterlist<'_>) {
        self.pages.lock().fill(list);
    }
}

/// The arguments of an `IB_WR_REG_MR` request.
pub(crate) struct FastReg {
    pub(crate) staged: Arc<StagedPages>,
    pub(crate) key: Key,
    pub(crate) access: Access,
    pub(crate) start: u64,
    pub(crate) length: u64,
}

impl FastReg {
    /// Makes the MR valid, if it is in the QP's PD and is not valid yet.
    pub(crate) fn execute(&self, memory: &mut MemoryAccess<'_>) -> Result<(), OpError> {
        if Drainable::try_get(&self.staged.entry).is_some() {
            return Err(OpError::Fault);
        }
        let pd_id = memory.scope.pd_id;
        let mut region = memory.drain(&self.staged.entry)?;
        let (old, valid) = (region.rights, region.live);
        let Backing::FastReg(pages) = &mut region.backing else {
            return Err(OpError::Fault);
        };
        if valid || old.pd_id != pd_id || old.key.index() != self.key.index() {
            return Err(OpError::Fault);
        }
        pages.assign(&self.staged.pages.lock());
        let length = self.length.min(pages.size());
        let start = if self.access.allows(Access::ZERO_BASED) {
            0
        } else {
            self.start
        };
        region.rights = MrRights {
            key: self.key,
            pd_id,
            access: self.access,
            start,
            length,
        };
        region.live = true;
        Ok(())
    }
}
