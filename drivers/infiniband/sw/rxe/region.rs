// SPDX-License-Identifier: GPL-2.0

//! What keys stand for: regions and windows, in one table.
//!
//! Each is behind a gate that is open while its key is valid. A copy holds a pass, so once the
//! gate has been closed no byte of that memory is read or written.

use kernel::{
    prelude::*,
    sync::{
        atomic::Atomic,
        rcu,
        Arc, //
    },
};
use rdma_kernel::{
    random,
    rdma::{
        dma::{
            DmaMr,
            Extents, //
        },
        mw,
        odp::OnDemand,
        umem::Umem, //
    },
    sync::{
        Drainable,
        Table, //
    },
};
use roce::access::{
    Key, //
    MrRights,
};

use crate::{
    limits::Ticket,
    mw::Binding, //
};

pub(crate) enum Backing {
    /// It has been destroyed.
    Gone,
    Umem(Umem),
    OnDemand(OnDemand),
    All(DmaMr),
    Fast(Extents),
    Window(mw::MwType, Option<Binding>),
}

pub(crate) struct Region {
    pub(crate) rights: MrRights,
    pub(crate) backing: Backing,
    /// The windows that are bound to it. Negative once it takes no more.
    pub(crate) windows: Atomic<i32>,
}

pub(crate) type Entry = Arc<Drainable<Region>>;

#[pin_data]
pub(crate) struct Keys {
    #[pin]
    table: Table<Entry>,
}

impl Keys {
    pub(crate) fn new() -> impl PinInit<Self> {
        pin_init!(Self { table <- Table::new() })
    }

    /// Returns what has the index of `key`. Any context.
    #[inline]
    pub(crate) fn find<'a>(&'a self, key: Key, rcu: &'a rcu::Guard) -> Option<&'a Entry> {
        self.table.get(key.index(), rcu)
    }

    /// Reserves a key that a peer cannot guess. Index zero is left for the DMA key.
    fn reserve(&self) -> Result<Key> {
        // At most one index in eight is in use.
        for key in (0..64)
            .map(|_| Key(random::next_u32()))
            .filter(|key| key.index() != 0)
        {
            match self.table.reserve(key.index()..=key.index()) {
                Err(error) if error == EBUSY => {}
                reserved => return reserved.map(|_| key),
            }
        }
        Err(ENOMEM)
    }
}

/// Owns a key. Dropping it waits for the copies that are under way, and frees the memory.
pub(crate) struct Owner {
    pub(crate) key: Key,
    pub(crate) entry: Entry,
    ticket: Ticket,
}

impl Owner {
    /// Gives `backing` a key, which is `valid` or not, and puts that in `rights`. May sleep.
    pub(crate) fn new(
        ticket: Ticket,
        rights: MrRights,
        backing: Backing,
        valid: bool,
    ) -> Result<Self> {
        let keys = &ticket.device.keys;
        let key = match backing {
            // The provider does not note the byte that a bind chooses, so programs choose zero and
            // go on using the window's first key. Until it is bound, that key opens nothing.
            Backing::Window(mw::MwType::Two, _) => keys.reserve()?.with_byte_of(Key(0)),
            _ => keys.reserve()?,
        };
        let region = Region {
            rights: MrRights { key, ..rights },
            backing,
            windows: Atomic::new(0),
        };
        let entry = Arc::new(Drainable::new(region, valid), GFP_KERNEL_ACCOUNT)
            .inspect_err(|_| keys.table.remove(key.index()))?;
        let owner = Self { key, entry, ticket };
        owner
            .ticket
            .device
            .keys
            .table
            .publish(key.index(), owner.entry.clone())?;
        Ok(owner)
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        self.ticket.device.keys.table.remove(self.key.index());
        let mut region = self.entry.drain();
        region.live = false;
        let backing = core::mem::replace(&mut region.backing, Backing::Gone);
        drop(region);
        drop(backing);
    }
}
