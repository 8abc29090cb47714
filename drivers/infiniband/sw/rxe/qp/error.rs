// SPDX-License-Identifier: GPL-2.0

//! Moving a QP to an error state, and recording why. Any context.

use kernel::{
    prelude::*,
    sync::{
        atomic::{
            Atomic,
            Full,
            Relaxed, //
        },
        Arc, //
    },
};
use rdma_kernel::rdma::qp::State;
use roce::{
    fault::Status,
    wire::Half, //
};

use super::Qp;
use crate::trace;

impl Qp {
    /// Moves the QP to `Error` or `Sqe`, and has both tasks run to flush their queues. Returns
    /// false if its state did not allow that, or was as bad already.
    pub(super) fn enter_error(this: &Arc<Self>, new: State) -> bool {
        let changes = |old| match old {
            State::Reset | State::Error => false,
            State::Rts | State::Sqd => true,
            _ => new == State::Error,
        };
        let mut old = this.state();
        while changes(old) {
            if this.state.cmpxchg(old as u32, new as u32, Full).is_ok() {
                trace::state(&this.number, old, new);
                Self::schedule(this, Half::Requester);
                Self::schedule(this, Half::Responder);
                return true;
            }
            old = this.state();
        }
        false
    }
}

macro_rules! causes {
    ($($variant:ident $name:literal,)*) => {
        /// Why a QP is in an error state. `rdma -dd resource show qp` prints its name.
        #[derive(Clone, Copy)]
        pub(super) enum Cause { $($variant,)* }

        const NAMES: &[&CStr] = &[$($name,)*];
    };
}

// With `Peer…` our responder has refused the peer's request. With `Remote…` the peer has refused
// ours.
causes! {
    Requested c"requested",
    CqOverflow c"cq_overflow",
    PeerAccess c"peer_access_error",
    PeerInvalidRequest c"peer_invalid_request",
    LocalLength c"local_length_error",
    LocalOperation c"local_operation_error",
    LocalProtection c"local_protection_error",
    Bind c"bind_error",
    BadResponse c"bad_response",
    RemoteInvalidRequest c"remote_invalid_request",
    RemoteAccess c"remote_access_error",
    RemoteOperation c"remote_operation_error",
    RetryExceeded c"retry_exceeded",
    RnrRetryExceeded c"rnr_retry_exceeded",
    Injected c"injected",
}

impl Cause {
    /// Returns what a completion with `status` shows to have gone wrong.
    #[inline]
    pub(super) fn of(status: Status) -> Option<Self> {
        Some(match status {
            Status::Success | Status::Flushed => return None,
            Status::LocalLength => Self::LocalLength,
            Status::LocalOperation => Self::LocalOperation,
            Status::LocalProtection => Self::LocalProtection,
            Status::MwBind => Self::Bind,
            Status::BadResponse => Self::BadResponse,
            Status::LocalAccess => Self::PeerAccess,
            Status::RemoteInvalidRequest => Self::RemoteInvalidRequest,
            Status::RemoteAccess => Self::RemoteAccess,
            Status::RemoteOperation => Self::RemoteOperation,
            Status::RetryExceeded => Self::RetryExceeded,
            Status::RnrRetryExceeded => Self::RnrRetryExceeded,
        })
    }
}

/// The first [`Cause`] since the QP last worked. Later errors are only its consequences.
pub(super) struct FirstCause(Atomic<u32>);

impl FirstCause {
    const NONE: u32 = u32::MAX;

    pub(super) fn new() -> Self {
        Self(Atomic::new(Self::NONE))
    }

    #[cold]
    pub(super) fn note(&self, cause: Cause) {
        let _ = self.0.cmpxchg(Self::NONE, cause as u32, Relaxed);
    }

    pub(super) fn forget(&self) {
        self.0.store(Self::NONE, Relaxed);
    }

    pub(super) fn name(&self) -> Option<&'static CStr> {
        NAMES.get(self.0.load(Relaxed) as usize).copied()
    }
}
