// SPDX-License-Identifier: GPL-2.0

//! The page faults of on-demand paging (ODP). Process context, unless noted.
//!
//! A fault can last for ever, on FUSE or userfaultfd. So a task never takes one. It only records
//! the page for which it lacks a translation. The ODP worker faults that in and translates it,
//! while it holds no run lock and no reference to a key.

use core::{
    cell::Cell,
    ops::Range, //
};

use kernel::{
    new_spinlock,
    prelude::*,
    sync::{
        rcu,
        SpinLock, //
    },
};
use rdma_kernel::{
    killable::{
        Killable,
        Killer, //
    },
    rdma::{
        odp::OnDemand,
        pd::Advice,
        wr::Sge, //
    },
    refusal::Refusal,
    refuse, require,
    sync::Drainable,
};
use roce::{
    access::{
        Access,
        Key,
        PdId, //
    },
    ops::OpError,
};

use super::{
    Backing,
    KeyTable, //
};
use crate::sched::Context;

/// Up to this many bytes are faulted in at once, if they are sure to be accessed. They fill a
/// batch, so that fresh memory does not cost a run and a batch for each page.
const FAULT_AHEAD: u64 = 64 << 10;

/// Identifies a page of a process: its `mm_struct` and its address.
type PageId = (usize, usize);

/// A fault that a task has asked for.
struct Pending {
    memory: OnDemand,
    range: Range<u64>,
    write: bool,
}

#[derive(Default)]
struct State {
    pending: Option<Pending>,
    /// The fault that is under way, unless it has been cancelled.
    in_progress: Option<(OnDemand, Killer)>,
    /// The page that the last fault could not get, and whether it was to be written. Only the next
    /// run fails because of it, since the process may map that page later.
    failed: Option<(PageId, bool)>,
}

/// What one run does about pages that have no translation. Any context.
pub(super) struct Misses<'a> {
    /// Only if the run is on the ODP worker.
    faults: Option<&'a PageFaults>,
    need_worker: Cell<bool>,
}

impl<'a> Misses<'a> {
    #[inline]
    pub(super) fn new(faults: &'a PageFaults, context: Context) -> Self {
        Self {
            faults: (context == Context::OdpWorker).then_some(faults),
            need_worker: Cell::new(false),
        }
    }

    /// On the ODP worker this is [`PageFaults::request`]. Any other run leaves the access to that.
    #[cold]
    pub(super) fn note(&self, memory: &OnDemand, range: Range<u64>, write: bool) -> OpError {
        self.need_worker.set(self.faults.is_none());
        self.faults.map_or(OpError::Again, |faults| {
            faults.request(memory, range, write)
        })
    }

    #[inline]
    pub(super) fn need_worker(&self) -> bool {
        self.need_worker.get()
    }
}

/// The page faults of one QP, which has at most one pending and one in progress.
#[pin_data]
pub(crate) struct PageFaults {
    #[pin]
    state: SpinLock<State>,
}

impl PageFaults {
    pub(super) fn new() -> impl PinInit<Self> {
        pin_init!(Self { state <- new_spinlock!(State::default()) })
    }

    /// Records that a task lacks the first page of `range`. Returns `Again`, or `BadAccess` if
    /// faulting that page in has just failed.
    fn request(&self, memory: &OnDemand, range: Range<u64>, write: bool) -> OpError {
        let page = memory.page_id(range.start).map(|id| (id, write));
        let pending = Pending {
            memory: memory.clone(),
            range: range.start..range.end.min(range.start.saturating_add(FAULT_AHEAD)),
            write,
        };
        let mut state = self.state.lock();
        if state.failed == page {
            return OpError::BadAccess;
        }
        // An earlier one stays. Dropping it could wait for an invalidation that waits for this run.
        let unused = match state.pending {
            Some(_) => Some(pending),
            None => state.pending.replace(pending),
        };
        drop(state);
        drop(unused);
        OpError::Again
    }

    pub(crate) fn is_pending(&self) -> bool {
        self.state.lock().pending.is_some()
    }

    pub(crate) fn is_in_progress(&self) -> bool {
        self.state.lock().in_progress.is_some()
    }

    /// Takes the pending fault, if there is one, and calls `begun` before it starts to wait. Only
    /// the ODP worker calls this.
    pub(crate) fn resolve(&self, begun: impl FnOnce()) {
        let Some((_killable, killer)) = Killable::new() else {
            return;
        };
        let mut state = self.state.lock();
        let Some(Pending {
            memory,
            range,
            write,
        }) = state.pending.take()
        else {
            return;
        };
        state.in_progress = Some((memory.clone(), killer));
        drop(state);
        begun();
        // Only the first page is known to be needed, so only its failure counts.
        let first = range.start..range.start.saturating_add(1);
        let present = memory.fault_in(range.start..range.end.max(first.end), write)
            || memory.fault_in(first, write);
        let failed = !present || memory.translate(range.start, write).is_err();
        let mut state = self.state.lock();
        let served = state.in_progress.take();
        if failed && served.is_some() {
            state.failed = memory.page_id(range.start).map(|id| (id, write));
        }
        drop(state);
    }

    /// Forgets the outcome of the last fault, once a run has seen it.
    pub(crate) fn forget_failure(&self) {
        self.state.lock().failed = None;
    }

    /// Forgets the pending fault, and interrupts the one in progress without waiting for it.
    pub(crate) fn cancel(&self) {
        let mut state = self.state.lock();
        let old = core::mem::take(&mut *state);
        if let Some((_, killer)) = &old.in_progress {
            killer.kill();
        }
        drop(state);
    }

    /// Interrupts the fault in progress, if its QP has `stopped` or its process has exited.
    ///
    /// A fault holds the process's `mm_struct`. That holds the mapped rings, which hold the device
    /// file open, so without this nothing would ever destroy the QP.
    pub(crate) fn abort_if_unneeded(&self, stopped: bool) {
        if let Some((memory, killer)) = &self.state.lock().in_progress {
            if stopped || memory.owner_has_exited() {
                killer.kill();
            }
        }
    }
}

/// Faults in and translates a range of an on-demand MR, for `ibv_advise_mr`. Only if the caller
/// asked to `wait` is it told of a page that cannot be had. May sleep.
pub(crate) fn prefetch(
    keys: &KeyTable,
    pd_id: PdId,
    range: &Sge,
    advice: Advice,
    wait: bool,
) -> Result<(), Refusal> {
    let key = Key(range.key);
    let region = keys
        .find(key, &rcu::read_lock())
        .and_then(Drainable::try_get);
    let region = region
        .filter(|region| region.state.attributes.admits(pd_id, key, Access::NONE))
        .ok_or_else(|| {
            refuse!(
                ENOENT,
                "no_key",
                "no MR of the PD has the lkey {key:#x}",
                key = key.0
            )
        })?;
    let Backing::OnDemand(memory) = &region.backing else {
        return Err(refuse!(
            EINVAL,
            "on_demand",
            "the MR lacks IBV_ACCESS_ON_DEMAND"
        ));
    };
    let write = advice == Advice::Write;
    require!(
        !write || region.state.attributes.access.allows(Access::LOCAL_WRITE),
        EPERM,
        "key_access",
        "the MR lacks IBV_ACCESS_LOCAL_WRITE",
    );
    let (address, length) = (range.address, range.length);
    let offset = region
        .state
        .attributes
        .check(pd_id, key, address, length.into(), Access::NONE)
        .ok_or_else(|| {
            refuse!(
                EFAULT,
                "key_range",
                "the {length} bytes at {address:#x} are not all in the MR",
                length,
                address,
            )
        })?;
    // Deregistration must not wait for a fault.
    let memory = memory.clone();
    drop(region);
    let pages = offset..offset.saturating_add(length.into());
    let present = advice == Advice::NoFault || memory.fault_in(pages.clone(), write);
    // It is only advice, so a page that gets no translation here is left to its first use.
    let mut start = pages.start;
    while start < pages.end && memory.translate(start, write).is_ok() {
        start = memory.next_batch(start);
    }
    require!(
        present || !wait,
        EFAULT,
        "memory",
        "some of the {length} bytes at {address:#x} are unmapped or lack the permission",
        length,
        address,
    );
    Ok(())
}
