// SPDX-License-Identifier: GPL-2.0

//! What keys name: a device's memory regions (MRs) and memory windows (MWs), in one table.
//!
//! Each entry is a [`Drainable`] that is live while its key is valid. A copy holds a reference, so
//! once the entry has been drained no byte of that memory is read or written any more.

use kernel::{
    prelude::*,
    sync::{
        atomic::{
            Atomic,
            Full,
            Relaxed, //
        },
        rcu, Arc,
    },
    task::Kuid,
};
use rdma_kernel::{
    random,
    rdma::{
        dma::{
            DmaMr,
            FastRegRanges, //
        },
        odp::OnDemand,
        umem::Umem,
    },
    refusal::Refusal,
    refuse, require,
    sync::{
        DrainGuard,
        Drainable,
        Table, //
    },
};
use roce::{
    access::{
        Key,
        KeyAttributes, //
    },
    key::{
        KeyState,
        KeyType, //
    },
};

use crate::device::limits::ObjectQuota;

/// The L_Key with which a kernel consumer's SGE holds a DMA address. No MR or MW has its index.
pub(crate) const LOCAL_DMA_LKEY: u32 = 1;

/// The memory behind a key.
pub(crate) enum Backing {
    /// The MR or MW has been destroyed.
    Gone,
    /// Pinned pages of userspace.
    Umem(Umem),
    /// Memory of userspace that is paged in on demand (ODP).
    OnDemand(OnDemand),
    /// All of the kernel's memory, by address.
    Dma(DmaMr),
    /// The pages of a kernel consumer's last fast registration.
    FastReg(FastRegRanges),
    /// An MW, and what it is bound to.
    Window(Option<Binding>),
}

/// The part of an MR that an MW is bound to. It keeps the MR from being deregistered.
pub(crate) struct Binding {
    pub(super) region: KeyEntry,
    pub(super) offset: u64,
}

impl Binding {
    /// Counts a new MW on `mr`, which is in `entry`, unless its deregistration has begun.
    pub(super) fn new(entry: KeyEntry, mr: &Mkey, offset: u64) -> Option<Self> {
        let mut count = mr.windows.load(Relaxed);
        while let Err(now) = mr.windows.cmpxchg(
            count,
            count.checked_add(1).filter(|count| *count > 0)?,
            Full,
        ) {
            count = now;
        }
        Some(Self {
            region: entry,
            offset,
        })
    }
}

impl Drop for Binding {
    fn drop(&mut self) {
        if let Some(region) = Drainable::try_get(&self.region) {
            region.windows.fetch_sub(1, Full);
        }
    }
}

/// An MR or an MW.
pub(super) struct Mkey {
    /// Changed only by [`set_state`].
    pub(super) state: KeyState,
    pub(super) backing: Backing,
    /// Whose PD it is in, unless that is a kernel consumer's.
    pub(super) user: Option<Kuid>,
    /// How many MWs are bound to this MR. Negative once its deregistration has begun.
    pub(super) windows: Atomic<i32>,
}

pub(super) type KeyEntry = Arc<Drainable<Mkey>>;

/// Changes the state of a key, and makes its entry live exactly if the key is then valid.
pub(super) fn set_state(region: &mut DrainGuard<'_, Mkey>, state: KeyState) {
    region.live = state.valid;
    region.state = state;
}

#[pin_data]
pub(crate) struct KeyTable {
    #[pin]
    table: Table<KeyEntry>,
}

impl KeyTable {
    /// May sleep.
    pub(crate) fn new() -> Result<Arc<Self>> {
        Arc::pin_init(pin_init!(Self { table <- Table::new() }), GFP_KERNEL)
    }

    /// Returns the entry with the index of `key`, whatever its low byte. Any context.
    #[inline]
    pub(super) fn find<'a>(&'a self, key: Key, rcu: &'a rcu::Guard) -> Option<&'a KeyEntry> {
        self.table.get(key.index(), rcu)
    }

    /// Reserves a key that a peer cannot guess. Index zero is left for the local DMA key.
    fn reserve(&self) -> Result<Key, Refusal> {
        // The device's limits keep seven indices in eight free, so 64 tries almost never fail.
        for key in (0..64)
            .map(|_| Key(random::next_u32()))
            .filter(|key| key.index() != 0)
        {
            match self.table.reserve(key.index()..=key.index()) {
                Err(error) if error == EBUSY => {}
                reserved => return Ok(reserved.map(|_| key)?),
            }
        }
        Err(refuse!(ENOMEM, "object_limit", "no free key was found"))
    }
}

/// Owns a key. Dropping it waits for the copies that are under way, and releases the memory.
pub(crate) struct KeyOwner {
    /// The key as it was allocated. A bind or a fast registration may change its low byte.
    pub(crate) key: Key,
    pub(super) entry: KeyEntry,
    keys: Arc<KeyTable>,
    _quota: ObjectQuota,
}

impl KeyOwner {
    /// Allocates a key for `backing`, in place of the one in `attributes`. May sleep.
    pub(crate) fn new(
        keys: &Arc<KeyTable>,
        (quota, user): (ObjectQuota, Option<Kuid>),
        key_type: KeyType,
        attributes: KeyAttributes,
        backing: Backing,
    ) -> Result<Self, Refusal> {
        let key = match key_type {
            // The provider does not update `mw->rkey` on a bind of type 2. So programs bind with a
            // low byte of zero and go on using `mw->rkey`, which must then have that byte too.
            KeyType::Type2Mw(_) => keys.reserve()?.with_byte_of(Key(0)),
            _ => keys.reserve()?,
        };
        let state = KeyState::new(key_type, KeyAttributes { key, ..attributes });
        let region = Mkey {
            state,
            backing,
            user,
            windows: Atomic::new(0),
        };
        // These keys are shared by many QPs, and change only when they are destroyed.
        let entry = match key_type {
            KeyType::UserMr | KeyType::DmaMr => Drainable::new_per_cpu(region, state.valid),
            _ => Ok(Drainable::new(region, state.valid)),
        };
        let entry = entry
            .and_then(|entry| Ok(Arc::new(entry, GFP_KERNEL_ACCOUNT)?))
            .inspect_err(|_| keys.table.remove(key.index()))?;
        let owner = Self {
            key,
            entry,
            keys: keys.clone(),
            _quota: quota,
        };
        keys.table.publish(key.index(), owner.entry.clone())?;
        Ok(owner)
    }

    /// Refuses any further bind to this MR, or fails with `EBUSY` if an MW is bound to it.
    pub(crate) fn forbid_windows(&self) -> Result<(), Refusal> {
        let region = Drainable::try_get(&self.entry);
        let bound = region.and_then(|region| region.windows.cmpxchg(0, -1, Full).err());
        require!(
            bound.is_none(),
            EBUSY,
            "bound_windows",
            "memory windows are still bound to the MR {key:#x}",
            key = self.key.0,
        );
        Ok(())
    }
}

impl Drop for KeyOwner {
    fn drop(&mut self) {
        self.keys.table.remove(self.key.index());
        let mut region = self.entry.drain();
        let state = region.state.destroyed();
        set_state(&mut region, state);
        let backing = core::mem::replace(&mut region.backing, Backing::Gone);
        drop(region);
        drop(backing);
    }
}
