// SPDX-License-Identifier: GPL-2.0

//! Memory regions.

use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma_kernel::rdma::{
    dma::{
        DmaMr,
        FastRegRanges,
        Scatterlist, //
    },
    mr::{
        Operations,
        UserMemory, //
    },
};
use roce::{
    access::{
        Access,
        Key,
        KeyAttributes, //
    },
    key::KeyType,
};

use super::{
    pd::Pd,
    Rxe, //
};
use crate::{
    device::limits::{
        Object,
        ObjectQuota,
        LIMITS, //
    },
    mem::{
        Backing,
        KeyOwner,
        StagedPages, //
    },
};

pub(crate) struct Mr {
    owner: KeyOwner,
    /// Only an MR from `ib_alloc_mr` has this.
    staged: Option<Arc<StagedPages>>,
}

impl Mr {
    fn new(
        pd: &Pd,
        key_type: KeyType,
        backing: Backing,
        start: u64,
        length: u64,
        access: Access,
    ) -> Result<Self> {
        let quota = ObjectQuota::take(pd.device(), Object::Mr)?;
        let attributes = KeyAttributes {
            key: Key(0),
            pd_id: pd.id,
            access,
            start,
            length,
        };
        Ok(Self {
            owner: KeyOwner::new(&pd.keys, quota, key_type, attributes, backing)?,
            staged: None,
        })
    }

    /// Returns the pages for its next fast registration, if it can have one. Any context.
    pub(super) fn staged(&self) -> Result<Arc<StagedPages>> {
        self.staged.clone().ok_or(EINVAL)
    }
}

impl Operations<Rxe> for Mr {
    fn reg_user_mr(
        pd: &Pd,
        memory: UserMemory,
        iova: u64,
        length: u64,
        access: u32,
    ) -> Result<Self> {
        if Access(access).allows(Access::FLUSH_PERSISTENT) {
            // Nothing here writes caches back to persistent memory.
            return Err(EOPNOTSUPP);
        }
        let backing = match memory {
            UserMemory::Umem(memory) => Backing::Umem(memory),
            UserMemory::OnDemand(memory) => Backing::OnDemand(memory),
        };
        let start = if Access(access).allows(Access::ZERO_BASED) {
            0
        } else {
            iova
        };
        start.checked_add(length.saturating_sub(1)).ok_or(EINVAL)?;
        Self::new(pd, KeyType::UserMr, backing, start, length, Access(access))
    }

    fn get_dma_mr(pd: &Pd, memory: DmaMr, access: u32) -> Result<Self> {
        Self::new(
            pd,
            KeyType::DmaMr,
            Backing::Dma(memory),
            0,
            u64::MAX,
            Access(access),
        )
    }

    fn alloc_mr(pd: &Pd, max_num_sg: u32) -> Result<Self> {
        if max_num_sg > LIMITS.max_fast_reg_page_list_len {
            return Err(EINVAL);
        }
        let backing = Backing::FastReg(FastRegRanges::new(max_num_sg)?);
        let mut mr = Self::new(pd, KeyType::FastMr, backing, 0, 0, Access::NONE)?;
        mr.staged = Some(StagedPages::new(&mr.owner, max_num_sg)?);
        Ok(mr)
    }

    fn key(&self) -> u32 {
        self.owner.key.0
    }

    fn map_mr_sg(&self, list: Scatterlist<'_>) -> Result {
        self.staged.as_ref().ok_or(EINVAL)?.map(list);
        Ok(())
    }

    fn dereg_mr(&self) -> Result {
        self.owner.forbid_windows()
    }
}
