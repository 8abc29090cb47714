// SPDX-License-Identifier: GPL-2.0

//! Memory regions.

use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma_kernel::{
    compat::EOPNOTSUPP,
    rdma::{
        dma::{
            DmaMr,
            FastRegRanges,
            Scatterlist, //
        },
        mr::{
            Operations,
            UserMemory, //
        },
    },
    refusal::Refusal,
    refuse, require,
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
        self,
        Object,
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
    ) -> Result<Self, Refusal> {
        let quota = pd.quota_for(Object::Mr)?;
        let attributes = KeyAttributes {
            key: Key(0),
            pd_id: pd.id,
            access,
            start,
            length,
        };
        Ok(Self {
            owner: KeyOwner::new(&pd.keys, (quota, pd.user), key_type, attributes, backing)?,
            staged: None,
        })
    }

    /// Returns the pages for its next fast registration, if it can have one. Any context.
    pub(super) fn staged(&self) -> Result<&Arc<StagedPages>, Refusal> {
        let staged = self.staged.as_ref();
        staged.ok_or_else(|| refuse!(EINVAL, "fast_reg", "the MR is not from ib_alloc_mr"))
    }
}

impl Operations<Rxe> for Mr {
    fn reg_user_mr(
        pd: &Pd,
        memory: UserMemory,
        iova: u64,
        length: u64,
        access: u32,
    ) -> Result<Self, Refusal> {
        require!(
            !Access(access).allows(Access::FLUSH_PERSISTENT),
            EOPNOTSUPP,
            "access_flags",
            "this device has no IBV_ACCESS_FLUSH_PERSISTENT, as it writes no cache back",
        );
        let backing = match memory {
            UserMemory::Umem(memory) => Backing::Umem(memory),
            UserMemory::OnDemand(memory) => Backing::OnDemand(memory),
        };
        let start = if Access(access).allows(Access::ZERO_BASED) {
            0
        } else {
            iova
        };
        require!(
            start.checked_add(length.saturating_sub(1)).is_some(),
            EINVAL,
            "mr_range",
            "{length} bytes from the iova {start:#x} wrap around",
            length,
            start,
        );
        Self::new(pd, KeyType::UserMr, backing, start, length, Access(access))
    }

    fn get_dma_mr(pd: &Pd, memory: DmaMr, access: u32) -> Result<Self, Refusal> {
        Self::new(
            pd,
            KeyType::DmaMr,
            Backing::Dma(memory),
            0,
            u64::MAX,
            Access(access),
        )
    }

    fn alloc_mr(pd: &Pd, max_num_sg: u32) -> Result<Self, Refusal> {
        limits::check_size("max_num_sg", max_num_sg, LIMITS.max_fast_reg_page_list_len)?;
        let backing = Backing::FastReg(FastRegRanges::new(max_num_sg)?);
        let mut mr = Self::new(pd, KeyType::FastMr, backing, 0, 0, Access::NONE)?;
        mr.staged = Some(StagedPages::new(&mr.owner, max_num_sg)?);
        Ok(mr)
    }

    fn key(&self) -> u32 {
        self.owner.key.0
    }

    fn map_mr_sg(&self, list: Scatterlist<'_>) -> Result<(), Refusal> {
        self.staged()?.map(list);
        Ok(())
    }

    fn dereg_mr(&self) -> Result<(), Refusal> {
        self.owner.forbid_windows()
    }
}
