// SPDX-License-Identifier: GPL-2.0

//! A QP's access to memory through keys, for the length of one run.

mod faults;
mod place;

use kernel::sync::{
    atomic::Full,
    rcu, //
};
use rdma_kernel::{
    rdma::{
        mw,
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
    ops::OpError::{
        self,
        Again, //
        Fault,
    },
    wire::Pieces,
    wqe::Atomic,
};

pub(crate) use self::faults::Faults;
use self::place::{
    Cursor,
    Place, //
};
use crate::{
    qp::{
        Context,
        Qp, //
    },
    region::{
        Backing,
        Entry,
        Region, //
    },
};

/// The last key that was used, with passes to what it names and, for a window, to its region.
struct Opened {
    index: u32,
    named: DrainableRef<Region>,
    below: Option<(DrainableRef<Region>, u64)>,
}

pub(crate) struct Memory<'a> {
    qp: &'a Qp,
    opened: Option<Opened>,
    context: Context,
    /// Whether something was refused because this run may not wait for the users of a key.
    pub(crate) needs_patience: bool,
    /// Whether on-demand memory was refused because this run is not a pager's.
    pub(crate) needs_pager: bool,
}

impl<'a> Memory<'a> {
    #[inline]
    pub(crate) fn new(qp: &'a Qp, context: Context) -> Self {
        Self {
            qp,
            opened: None,
            context,
            needs_patience: false,
            needs_pager: false,
        }
    }

    /// Gives up the passes, which others may be waiting for.
    #[inline]
    pub(crate) fn release(&mut self) {
        self.opened = None;
    }

    fn look_up(&self, key: Key) -> Option<Opened> {
        let named = Drainable::try_get(self.qp.device.keys.find(key, &rcu::read_lock())?)?;
        let below = match &named.backing {
            Backing::Window(_, binding) => {
                let binding = binding
                    .as_ref()
                    .filter(|binding| binding.qp.is_none_or(|qp| qp == self.qp.serial))?;
                Some((Drainable::try_get(&binding.region)?, binding.offset))
            }
            _ => None,
        };
        Some(Opened {
            index: key.index(),
            named,
            below,
        })
    }

    /// Checks a use of `length` bytes, and returns their memory and their offset in it.
    #[inline(always)]
    fn open(
        &mut self,
        pd_id: PdId,
        target: RemoteAddr,
        length: u64,
        access: Access,
    ) -> Result<(Place<'_>, u64), OpError> {
        if self
            .opened
            .as_ref()
            .is_none_or(|opened| opened.index != target.key.index())
        {
            self.opened = self.look_up(target.key);
        }
        let opened = self.opened.as_ref().ok_or(Fault)?;
        let offset = opened
            .named
            .rights
            .check(pd_id, target, length, access)
            .ok_or(Fault)?;
        let (backing, offset) = match &opened.below {
            None => (&opened.named.backing, offset),
            // A window's key is only a remote one.
            Some((region, start)) if access.overlaps(Access::REMOTE) => {
                (&region.backing, offset.wrapping_add(*start))
            }
            Some(_) => return Err(Fault),
        };
        let Backing::OnDemand(memory) = backing else {
            return Ok((Place::Region(backing), offset));
        };
        if self.context != Context::Pager {
            self.needs_pager = true;
            return Err(Again);
        }
        // A message may be shorter than its receive.
        let sure = if access == Access::LOCAL_WRITE {
            0
        } else {
            length
        };
        let (faults, end) = (&self.qp.faults, offset.saturating_add(sure));
        Ok((
            Place::OnDemand {
                memory,
                faults,
                end,
            },
            offset,
        ))
    }

    /// Returns the rest of the SGE that has the byte at `offset` in `buffers`, whose keys are of
    /// `pd_id`.
    #[inline]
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
            let (place, start) = match buffers.direct(index) {
                Some(slice) => (Place::Direct(slice), 0),
                None => self.open(
                    pd_id,
                    RemoteAddr {
                        key: Key(sge.key),
                        address: sge.address,
                    },
                    sge.length.into(),
                    access,
                )?,
            };
            return Ok(Cursor {
                place,
                offset: start.wrapping_add(offset.into()),
                left: left as usize,
            });
        }
        Err(Fault)
    }

    /// Returns `length` bytes that the peer uses.
    #[inline]
    pub(crate) fn remote(
        &mut self,
        target: RemoteAddr,
        length: usize,
        access: Access,
    ) -> Result<Cursor<'_>, OpError> {
        let (place, offset) = self.open(self.qp.pd_id, target, length as u64, access)?;
        Ok(Cursor {
            place,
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
                .ok_or(Fault);
        }
        while !out.is_empty() {
            let (mut cursor, part);
            cursor = self.local(buffers, self.qp.pd_id, Access::NONE, offset)?;
            (part, out) = out
                .split_at_mut_checked(cursor.left.min(out.len()))
                .ok_or(Fault)?;
            offset = offset.wrapping_add(part.len().try_into().map_err(|_| Fault)?);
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
                    .ok_or(Fault)?;
                offset = offset.wrapping_add(part.len().try_into().map_err(|_| Fault)?);
                cursor.write(part.into())?;
            }
        }
        Ok(())
    }

    /// Checks that the peer may use `length` bytes at `target` or, without one, its whole region.
    pub(crate) fn check(
        &mut self,
        mut target: RemoteAddr,
        length: Option<u32>,
        access: Access,
    ) -> Result<(), OpError> {
        if length.is_none() {
            target.address = self.look_up(target.key).ok_or(Fault)?.named.rights.start;
        }
        self.open(self.qp.pd_id, target, length.unwrap_or(0).into(), access)
            .map(drop)
    }

    /// Changes a word with the CPU's own atomics, and returns what it held.
    pub(crate) fn atomic(&mut self, target: RemoteAddr, atomic: Atomic) -> Result<u64, OpError> {
        let access = if matches!(atomic, Atomic::Write(_)) {
            Access::REMOTE_WRITE
        } else {
            Access::REMOTE_ATOMIC
        };
        let (place, offset) = self.open(self.qp.pd_id, target, 8, access)?;
        place.with_slice(offset, true, |slice| {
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

    /// Takes `entry` for a change, once nobody is copying through it.
    pub(crate) fn close<'e>(
        &mut self,
        entry: &'e Entry,
    ) -> Result<DrainGuard<'e, Region>, OpError> {
        self.release();
        let closed = if self.qp.is_patient(self.context) {
            Some(entry.drain())
        } else {
            entry.try_drain()
        };
        self.needs_patience |= closed.is_none();
        closed.ok_or(Again)
    }

    /// Invalidates a fast registration or a window of type 2, for the peer or for the QP's owner.
    /// A window must have been bound through this QP.
    pub(crate) fn invalidate(&mut self, key: Key, remote: bool) -> Result<(), OpError> {
        let qp = self.qp;
        let allowed = |region: &Region| {
            let kind = match &region.backing {
                // Kernel consumers change the key's byte before or after they invalidate it.
                Backing::Fast(_) => !remote || region.rights.key == key,
                Backing::Window(mw::MwType::Two, Some(binding)) => {
                    region.rights.key == key && binding.qp == Some(qp.serial)
                }
                _ => false,
            };
            kind && region.rights.pd_id == qp.pd_id
        };
        let entry = qp
            .device
            .keys
            .find(key, &rcu::read_lock())
            .cloned()
            .ok_or(Fault)?;
        // Closing the gate interrupts its users, which only one with the right to do so may cause.
        if Drainable::try_get(&entry).is_some_and(|region| !allowed(&region)) {
            return Err(Fault);
        }
        let mut region = self.close(&entry)?;
        if !allowed(&region) {
            return Err(Fault);
        }
        region.live = false;
        if let Backing::Window(_, binding) = &mut region.backing {
            *binding = None;
        }
        Ok(())
    }
}
