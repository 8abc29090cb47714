// SPDX-License-Identifier: GPL-2.0

//! Memory regions.

use kernel::{
    new_spinlock_irq,
    prelude::*,
    sync::{
        atomic::Full,
        rcu,
        Arc,
        SpinLockIrq, //
    },
};
use rdma_kernel::{
    rdma::{
        dma::{
            DmaMr,
            Extents,
            Scatterlist, //
        },
        mr::{
            Operations,
            UserMemory, //
        },
        pd::Advice,
        wr::Sge,
    },
    sync::Drainable,
};
use roce::{
    access::{
        Access,
        Key,
        MrRights,
        PdId,
        RemoteAddr, //
    },
    ops::OpError,
};

use crate::{
    limits::{
        Object,
        Ticket,
        LIMITS, //
    },
    memory::Memory,
    pd::Pd,
    region::{
        Backing,
        Entry,
        Owner, //
    },
    Rxe, //
};

/// The memory that the next fast registration of a region will give it.
#[pin_data]
struct Staged {
    entry: Entry,
    #[pin]
    extents: SpinLockIrq<Extents>,
}

/// A request for fast registration.
pub(crate) struct Registration {
    staged: Arc<Staged>,
    key: Key,
    access: Access,
    start: u64,
    length: u64,
}

impl Registration {
    /// Makes the region valid, if it is one of `pd_id` and is not valid yet.
    pub(crate) fn execute(&self, pd_id: PdId, memory: &mut Memory<'_>) -> Result<(), OpError> {
        if Drainable::try_get(&self.staged.entry).is_some() {
            return Err(OpError::Fault);
        }
        let mut region = memory.close(&self.staged.entry)?;
        let (old, valid) = (region.rights, region.live);
        let Backing::Fast(extents) = &mut region.backing else {
            return Err(OpError::Fault);
        };
        if valid || old.pd_id != pd_id || old.key.index() != self.key.index() {
            return Err(OpError::Fault);
        }
        extents.assign(&self.staged.extents.lock());
        let length = self.length.min(extents.size());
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

pub(crate) struct Mr {
    owner: Owner,
    staged: Option<Arc<Staged>>,
}

impl Mr {
    fn new(pd: &Pd, backing: Backing, start: u64, length: u64, access: Access) -> Result<Self> {
        let rights = MrRights {
            key: Key(0),
            pd_id: pd.pd_id,
            access,
            start,
            length,
        };
        let valid = !matches!(backing, Backing::Fast(_));
        let owner = Owner::new(
            Ticket::take(pd.device(), Object::Mr)?,
            rights,
            backing,
            valid,
        )?;
        Ok(Self {
            owner,
            staged: None,
        })
    }

    /// Any context.
    pub(crate) fn registration(
        &self,
        key: Key,
        access: Access,
        start: u64,
        length: u64,
    ) -> Result<Registration> {
        Ok(Registration {
            staged: self.staged.clone().ok_or(EINVAL)?,
            key,
            access,
            start,
            length,
        })
    }
}

impl Operations<Rxe> for Mr {
    fn register(pd: &Pd, memory: UserMemory, start: u64, length: u64, access: u32) -> Result<Self> {
        let backing = match memory {
            UserMemory::Umem(memory) => Backing::Umem(memory),
            UserMemory::OnDemand(memory) => Backing::OnDemand(memory),
        };
        let start = if Access(access).allows(Access::ZERO_BASED) {
            0
        } else {
            start
        };
        start.checked_add(length.saturating_sub(1)).ok_or(EINVAL)?;
        Self::new(pd, backing, start, length, Access(access))
    }

    fn get_dma_mr(pd: &Pd, memory: DmaMr, access: u32) -> Result<Self> {
        Self::new(pd, Backing::All(memory), 0, u64::MAX, Access(access))
    }

    fn allocate(pd: &Pd, extents: u32) -> Result<Self> {
        if extents > LIMITS.extents {
            return Err(EINVAL);
        }
        let mut mr = Self::new(
            pd,
            Backing::Fast(Extents::new(extents)?),
            0,
            0,
            Access::NONE,
        )?;
        let (entry, extents) = (mr.owner.entry.clone(), Extents::new(extents)?);
        mr.staged = Some(Arc::pin_init(
            pin_init!(Staged { entry, extents <- new_spinlock_irq!(extents) }),
            GFP_KERNEL,
        )?);
        Ok(mr)
    }

    fn key(&self) -> u32 {
        self.owner.key.0
    }

    fn map(&self, list: &mut Scatterlist) -> Result {
        self.staged
            .as_ref()
            .ok_or(EINVAL)?
            .extents
            .lock()
            .fill(list);
        Ok(())
    }

    fn retire(&self) -> Result {
        match Drainable::try_get(&self.owner.entry) {
            Some(region) if region.windows.cmpxchg(0, -1, Full).is_err() => Err(EBUSY),
            _ => Ok(()),
        }
    }
}

/// Faults in a range of an on-demand region. May sleep.
pub(crate) fn prefetch(pd: &Pd, range: &Sge, advice: Advice, wait: bool) -> Result {
    let target = RemoteAddr {
        key: Key(range.key),
        address: range.address,
    };
    let region = pd
        .device()
        .keys
        .find(target.key, &rcu::read_lock())
        .and_then(Drainable::try_get);
    let region = region
        .filter(|region| region.rights.admits(pd.pd_id, target.key, Access::NONE))
        .ok_or(ENOENT)?;
    let Backing::OnDemand(memory) = &region.backing else {
        return Err(EINVAL);
    };
    let write = advice == Advice::Write;
    if write && !region.rights.access.allows(Access::LOCAL_WRITE) {
        return Err(EPERM);
    }
    let offset = region
        .rights
        .check(pd.pd_id, target, range.length.into(), Access::NONE)
        .ok_or(EFAULT)?;
    // Deregistration must not wait for a fault.
    let memory = memory.clone();
    drop(region);
    let pages = offset..offset.saturating_add(range.length.into());
    // We keep no translations, so pages that are present need nothing.
    if advice != Advice::NoFault && !memory.fault_in(pages, write) && wait {
        return Err(EFAULT);
    }
    Ok(())
}
