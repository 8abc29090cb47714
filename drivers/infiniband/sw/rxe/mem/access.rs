// SPDX-License-Identifier: GPL-2.0

//! A QP's access to memory through keys, during one run of one of its tasks.

use kernel::{
    prelude::*,
    sync::{
        atomic::Full,
        rcu,
        Arc, //
    },
    task::Kuid,
};
use rdma_kernel::{
    rdma::{
        dma::DmaGuard,
        odp::OdpGuard,
        wr::Buffers, //
    },
    sync::{
        DrainGuard,
        Drainable,
        DrainableRef, //
    },
};
use roce::{
    access::{
        Access,
        Key,
        PdId,
        RemoteAddr, //
    },
    key::QpIdentity,
    ops::OpError::{
        self,
        Again,
        BadAccess, //
    },
    reason::{
        KeyUse,
        Reason, //
    },
    wire::Pieces,
    wqe::Atomic,
};

use super::{
    cursor::{
        Cursor,
        Mapping, //
    },
    keys::{
        KeyEntry,
        Mkey,
        LOCAL_DMA_LKEY, //
    },
    odp::{
        Misses,
        PageFaults, //
    },
    Backing,
    KeyTable, //
};
use crate::sched::Context;

/// What a QP keeps for its access to memory: what decides which keys it can use, and its page
/// faults.
#[pin_data]
pub(crate) struct QpMemory {
    pub(super) keys: Arc<KeyTable>,
    pub(crate) pd_id: PdId,
    /// Identifies the QP to the MWs of type 2 that it binds. Unlike a QPN, it is never reused.
    pub(crate) qp_serial: u64,
    /// Whose QP it is, unless it is a kernel consumer's.
    user: Option<Kuid>,
    #[pin]
    pub(crate) faults: PageFaults,
}

impl QpMemory {
    pub(crate) fn new(
        keys: Arc<KeyTable>,
        pd_id: PdId,
        qp_serial: u64,
        user: Option<Kuid>,
    ) -> impl PinInit<Self> {
        pin_init!(Self { keys, pd_id, qp_serial, user, faults <- PageFaults::new() })
    }

    /// Returns the QP, as the rules for keys see it.
    #[inline]
    pub(super) fn qp_identity(&self) -> QpIdentity {
        QpIdentity {
            pd_id: self.pd_id,
            serial: self.qp_serial,
        }
    }

    /// Returns why an access is refused, if `mkey` is what its key's index names.
    #[cold]
    fn denial(
        &self,
        mkey: Option<&Mkey>,
        pd_id: PdId,
        key: Key,
        (address, length): (u64, u64),
        access: Access,
    ) -> Reason {
        let used = KeyUse::new(key, access);
        let Some(Mkey { state, user, .. }) = mkey else {
            return Reason::NoKey { key: used };
        };
        // Another user's key must look like none, or it could be found by guessing.
        if state.attributes.pd_id != pd_id && state.attributes.key == key && *user == self.user {
            return Reason::OtherPd { key: used };
        }
        let serial = self.qp_serial;
        state.denial(QpIdentity { pd_id, serial }, key, address, length, access)
    }
}

/// The last key that was used. The references keep it valid, so it need not be looked up again.
struct CachedKey {
    index: u32,
    entry_ref: DrainableRef<Mkey>,
    /// If the key names an MW: the MR that it is bound to, and its offset there.
    bound_mr: Option<(DrainableRef<Mkey>, u64)>,
}

/// Each method fails with `BadAccess` if the key does not allow the access (a protection error),
/// and with `Again` if this context cannot do it. [`Self::needs_sleep`] and
/// [`Self::needs_odp_worker`] then tell the task where to run next.
pub(crate) struct MemoryAccess<'a> {
    pub(super) qp_memory: &'a QpMemory,
    cached: Option<CachedKey>,
    /// These hold the last MR and the last work queue whose kernel memory was used.
    mr_guard: DmaGuard,
    queue_guard: DmaGuard,
    /// This holds the translations of the last on-demand MR that was used.
    odp_guard: OdpGuard,
    misses: Misses<'a>,
    context: Context,
    /// A key could not be changed, because it is in use and this context may not wait for that.
    pub(crate) needs_sleep: bool,
    /// Why a key was last refused.
    pub(crate) denial: Option<Reason>,
}

impl<'a> MemoryAccess<'a> {
    #[inline]
    pub(crate) fn new(qp_memory: &'a QpMemory, context: Context) -> Self {
        Self {
            qp_memory,
            cached: None,
            mr_guard: DmaGuard::default(),
            queue_guard: DmaGuard::default(),
            odp_guard: OdpGuard::default(),
            misses: Misses::new(&qp_memory.faults, context),
            context,
            needs_sleep: false,
            denial: None,
        }
    }

    /// Returns whether a page of on-demand memory had no translation, which only the ODP worker may
    /// enter.
    #[inline]
    pub(crate) fn needs_odp_worker(&self) -> bool {
        self.misses.need_worker()
    }

    /// Drops the references to the last key and queue, for which a verb may be waiting.
    #[inline]
    pub(crate) fn release(&mut self) {
        self.odp_guard = OdpGuard::default();
        self.cached = None;
        (self.mr_guard, self.queue_guard) = Default::default();
    }

    fn look_up(&self, key: Key) -> Option<CachedKey> {
        let entry_ref = Drainable::try_get(self.qp_memory.keys.find(key, &rcu::read_lock())?)?;
        let bound_mr = match &entry_ref.backing {
            Backing::Window(Some(binding)) => {
                Some((Drainable::try_get(&binding.region)?, binding.offset))
            }
            _ => None,
        };
        Some(CachedKey {
            index: key.index(),
            entry_ref,
            bound_mr,
        })
    }

    /// Checks an access to `length` bytes, and returns their memory and their offset in it.
    #[inline(always)]
    fn translate(
        &mut self,
        pd_id: PdId,
        key: Key,
        address: u64,
        length: u64,
        access: Access,
    ) -> Result<(Mapping<'_>, u64), OpError> {
        if self
            .cached
            .as_ref()
            .is_none_or(|cached| cached.index != key.index())
        {
            self.cached = self.look_up(key);
        }
        let qp = QpIdentity {
            pd_id,
            ..self.qp_memory.qp_identity()
        };
        let cached = self.cached.as_ref();
        let allowed = cached.and_then(|cached| {
            let state = &cached.entry_ref.state;
            Some((cached, state.check(qp, key, address, length, access)?))
        });
        let Some((cached, offset)) = allowed else {
            let mkey = cached.map(|cached| &*cached.entry_ref);
            self.denial = Some(
                self.qp_memory
                    .denial(mkey, pd_id, key, (address, length), access),
            );
            return Err(BadAccess);
        };
        let (backing, offset) = match &cached.bound_mr {
            None => (&cached.entry_ref.backing, offset),
            Some((region, start)) => (&region.backing, offset.wrapping_add(*start)),
        };
        let kernel = |memory: Option<_>| Ok((Mapping::KernelMr(memory.ok_or(BadAccess)?), offset));
        let memory = match backing {
            Backing::Umem(memory) => return Ok((Mapping::Umem(memory), offset)),
            Backing::FastReg(pages) => return kernel(pages.memory(&mut self.mr_guard)),
            Backing::Dma(memory) => return kernel(memory.memory(&mut self.mr_guard)),
            Backing::OnDemand(memory) => memory,
            Backing::Gone | Backing::Window(..) => return Err(BadAccess),
        };
        // A message may be shorter than its receive buffer, so none of that is faulted in ahead.
        let prefault = if access == Access::LOCAL_WRITE {
            0
        } else {
            length
        };
        let mapping = Mapping::OnDemand {
            memory,
            pages: memory.pages(&mut self.odp_guard),
            misses: &self.misses,
            end: offset.saturating_add(prefault),
        };
        Ok((mapping, offset))
    }

    /// Returns a cursor from `offset` in `buffers` to the end of that SGE. Their keys must be in
    /// the PD `pd_id`, which for an SRQ need not be the QP's.
    #[inline(always)]
    pub(crate) fn local<'b>(
        &'b mut self,
        buffers: &'b Buffers,
        pd_id: PdId,
        access: Access,
        mut offset: u32,
    ) -> Result<Cursor<'b>, OpError> {
        for (index, sge) in buffers.sges().iter().enumerate() {
            let Some(left @ 1..) = sge.length.checked_sub(offset) else {
                offset = offset.wrapping_sub(sge.length);
                continue;
            };
            let (mapping, start) = match sge.key {
                // This fails for userspace, which cannot use the local DMA key.
                LOCAL_DMA_LKEY => {
                    let slice = buffers.local_dma_slice(index, &mut self.queue_guard);
                    let Some(slice) = slice else {
                        let key = KeyUse::Local(Key(LOCAL_DMA_LKEY));
                        self.denial = Some(Reason::NoKey { key });
                        return Err(BadAccess);
                    };
                    (Mapping::LocalDmaLkey(slice), 0)
                }
                _ => self.translate(pd_id, Key(sge.key), sge.address, sge.length.into(), access)?,
            };
            return Ok(Cursor {
                mapping,
                offset: start.wrapping_add(offset.into()),
                left: left as usize,
            });
        }
        Err(BadAccess)
    }

    /// Returns a cursor over `length` bytes that the peer reads or writes.
    #[inline]
    pub(crate) fn remote(
        &mut self,
        target: RemoteAddr,
        length: usize,
        access: Access,
    ) -> Result<Cursor<'_>, OpError> {
        let (mapping, offset) = self.translate(
            self.qp_memory.pd_id,
            target.key,
            target.address,
            length as u64,
            access,
        )?;
        Ok(Cursor {
            mapping,
            offset,
            left: length,
        })
    }

    /// Fills `out` from `offset` in the buffers of a send.
    #[inline]
    pub(crate) fn gather(
        &mut self,
        buffers: &Buffers,
        mut offset: u32,
        mut out: &mut [u8],
    ) -> Result<(), OpError> {
        if let Some(data) = buffers.inline() {
            let data = data
                .get(offset as usize..)
                .and_then(|data| data.get(..out.len()));
            return data
                .and_then(|data| zerocopy::IntoBytes::write_to(data, out).ok())
                .ok_or(BadAccess);
        }
        while !out.is_empty() {
            let (mut cursor, part);
            cursor = self.local(buffers, self.qp_memory.pd_id, Access::NONE, offset)?;
            (part, out) = out
                .split_at_mut_checked(cursor.left.min(out.len()))
                .ok_or(BadAccess)?;
            offset = offset.wrapping_add(part.len().try_into().map_err(|_| BadAccess)?);
            cursor.read(part)?;
        }
        Ok(())
    }

    /// Writes `data` at `offset` in `buffers`, whose keys are of `pd_id`.
    #[inline]
    pub(crate) fn scatter(
        &mut self,
        buffers: &Buffers,
        pd_id: PdId,
        mut offset: u32,
        data: Pieces<'_>,
    ) -> Result<(), OpError> {
        for mut piece in data.iter() {
            while !piece.is_empty() {
                let (mut cursor, part);
                cursor = self.local(buffers, pd_id, Access::LOCAL_WRITE, offset)?;
                (part, piece) = piece
                    .split_at_checked(cursor.left.min(piece.len()))
                    .ok_or(BadAccess)?;
                offset = offset.wrapping_add(part.len().try_into().map_err(|_| BadAccess)?);
                cursor.write(part.into())?;
            }
        }
        Ok(())
    }

    /// Checks that the peer may access `length` bytes at `target`. Without a length, as for a FLUSH
    /// of a whole MR, only the key and the rights are checked.
    pub(crate) fn check(
        &mut self,
        mut target: RemoteAddr,
        length: Option<u32>,
        access: Access,
    ) -> Result<(), OpError> {
        if length.is_none() {
            let found = self.look_up(target.key);
            target.address = found.map_or(0, |found| found.entry_ref.state.attributes.start);
        }
        self.translate(
            self.qp_memory.pd_id,
            target.key,
            target.address,
            length.unwrap_or(0).into(),
            access,
        )
        .map(drop)
    }

    /// Changes a word with the CPU's own atomics, and returns what it held.
    pub(crate) fn atomic(&mut self, target: RemoteAddr, atomic: Atomic) -> Result<u64, OpError> {
        let access = if matches!(atomic, Atomic::Write(_)) {
            Access::REMOTE_WRITE
        } else {
            Access::REMOTE_ATOMIC
        };
        let (mapping, offset) =
            self.translate(self.qp_memory.pd_id, target.key, target.address, 8, access)?;
        mapping.with_slice(offset, true, |slice| {
            let word = slice.atomic_u64()?;
            Some(match atomic {
                Atomic::CompareSwap { compare, swap } => word
                    .cmpxchg(compare, swap, Full)
                    .unwrap_or_else(|found| found),
                Atomic::FetchAdd(add) => word.fetch_add(add, Full),
                Atomic::Write(value) => word.xchg(value, Full),
            })
        })
    }

    /// Locks `entry` for a change, once nobody is copying through it.
    pub(super) fn drain<'e>(
        &mut self,
        entry: &'e KeyEntry,
    ) -> Result<DrainGuard<'e, Mkey>, OpError> {
        self.release();
        let drained = if self.context.may_drain_key(self.qp_memory.user.is_some()) {
            Some(entry.drain())
        } else {
            entry.try_drain()
        };
        self.needs_sleep |= drained.is_none();
        drained.ok_or(Again)
    }
}
