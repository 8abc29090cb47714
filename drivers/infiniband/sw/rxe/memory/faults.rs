// SPDX-License-Identifier: GPL-2.0

//! The page faults of one QP. Process context.
//!
//! A fault can last for ever, on FUSE or userfaultfd. So a run only notes the page that it lacks,
//! and the QP's pager faults that in once it holds no turn and no pass.

use core::ops::Range;

use kernel::{
    new_spinlock,
    prelude::*,
    sync::SpinLock, //
};
use rdma_kernel::{
    killable::{
        Killable,
        Killer, //
    },
    rdma::odp::OnDemand,
};
use roce::ops::OpError;

/// So much of what a run is about to use is faulted in along with the page that it lacks. It fills
/// a batch, so that fresh memory does not cost a run and a packet train for each page.
const AHEAD: u64 = 64 << 10;

struct Wanted {
    memory: OnDemand,
    range: Range<u64>,
    write: bool,
}

#[derive(Default)]
struct State {
    wanted: Option<Wanted>,
    /// The fault that is under way, unless it has been cancelled.
    serving: Option<(OnDemand, Killer)>,
    /// The page and the right that the last fault could not get. Only the next run heeds it, since
    /// the process may map that page later.
    failed: Option<((usize, usize), bool)>,
}

#[pin_data]
pub(crate) struct Faults {
    #[pin]
    state: SpinLock<State>,
}

impl Faults {
    pub(crate) fn new() -> impl PinInit<Self> {
        pin_init!(Self { state <- new_spinlock!(State::default()) })
    }

    /// Notes that a run lacks the first page of `range`, and returns what to tell its machine.
    #[cold]
    pub(super) fn want(&self, memory: &OnDemand, range: Range<u64>, write: bool) -> OpError {
        let page = memory.page_name(range.start).map(|name| (name, write));
        let wanted = Wanted {
            memory: memory.clone(),
            range: range.start..range.end.min(range.start.saturating_add(AHEAD)),
            write,
        };
        let mut state = self.state.lock();
        if state.failed == page {
            return OpError::Fault;
        }
        let earlier = state.wanted.replace(wanted);
        drop(state);
        drop(earlier);
        OpError::Again
    }

    pub(crate) fn is_wanted(&self) -> bool {
        self.state.lock().wanted.is_some()
    }

    pub(crate) fn is_serving(&self) -> bool {
        self.state.lock().serving.is_some()
    }

    /// Takes the fault that is wanted, if any, and calls `begun` before it waits. For the pager.
    pub(crate) fn serve(&self, begun: impl FnOnce()) {
        let Some((_killable, killer)) = Killable::new() else {
            return;
        };
        let mut state = self.state.lock();
        let Some(Wanted {
            memory,
            range,
            write,
        }) = state.wanted.take()
        else {
            return;
        };
        state.serving = Some((memory.clone(), killer));
        drop(state);
        begun();
        // Only the first page is known to be needed, so only its failure counts.
        let first = range.start..range.start.saturating_add(1);
        let failed = !memory.fault_in(range.start..range.end.max(first.end), write)
            && !memory.fault_in(first, write);
        let mut state = self.state.lock();
        let served = state.serving.take();
        if failed && served.is_some() {
            state.failed = memory.page_name(range.start).map(|name| (name, write));
        }
        drop(state);
    }

    /// Forgets the outcome of the last fault, once a run has seen it.
    pub(crate) fn forget_failure(&self) {
        self.state.lock().failed = None;
    }

    /// Forgets the fault that is wanted, and ends the one that is under way without waiting for it.
    pub(crate) fn cancel(&self) {
        let mut state = self.state.lock();
        let old = core::mem::take(&mut *state);
        if let Some((_, killer)) = &old.serving {
            killer.kill();
        }
        drop(state);
    }

    /// Makes the fault that is under way fail, if its QP has `stopped` or its process has ended.
    ///
    /// A fault keeps the memory of its process, and so the mapped rings, the open device and all
    /// objects. Nothing else would come to destroy the QP.
    pub(crate) fn end_if_useless(&self, stopped: bool) {
        if let Some((memory, killer)) = &self.state.lock().serving {
            if stopped || memory.is_abandoned() {
                killer.kill();
            }
        }
    }
}
