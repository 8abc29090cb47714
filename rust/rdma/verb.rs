// SPDX-License-Identifier: GPL-2.0

//! One call of a verb, through which a driver learns of every refusal, its own or this crate's.

use kernel::prelude::*;
use rdma_sys as sys;

use super::{
    device::{
        self,
        Operations as _, //
    },
    Driver, //
};
use crate::refusal::Refusal;

/// Who has called which verb.
#[derive(Clone, Copy)]
pub struct Verb {
    /// Its name, without `ib_` or `ibv_`.
    pub name: &'static str,
    /// Whether its object belongs to userspace. The current task is then the caller.
    pub user: bool,
    /// The number of its QP, if it has one.
    pub qpn: Option<u32>,
}

/// A call that is under way, on a device of `D`.
pub(super) struct Call<'a, D: Driver> {
    pub(super) device: &'a D::Device,
    verb: Verb,
}

impl<D: Driver> Call<'_, D> {
    /// # Safety
    ///
    /// `device` must be one of `D`'s, and outlive the result.
    #[inline]
    pub(super) unsafe fn on_device(
        name: &'static str,
        device: *mut sys::ib_device,
        user: bool,
    ) -> Self {
        Self {
            // SAFETY: Guaranteed by the caller.
            device: unsafe { device::state::<D>(device) },
            verb: Verb {
                name,
                user,
                qpn: None,
            },
        }
    }

    /// For a call on `pd`, or on an object in it.
    ///
    /// # Safety
    ///
    /// `pd` must be one of `D`'s, and outlive the result.
    #[inline]
    pub(super) unsafe fn in_pd(name: &'static str, pd: *mut sys::ib_pd) -> Self {
        // SAFETY: Guaranteed by the caller. These fields are constant, and a PD holds its device.
        unsafe { Self::on_device(name, (*pd).device, !(*pd).uobject.is_null()) }
    }

    /// # Safety
    ///
    /// `qp` must be one of `D`'s, whose creation has returned, and outlive the result.
    #[inline]
    pub(super) unsafe fn on_qp(name: &'static str, qp: *mut sys::ib_qp) -> Self {
        // SAFETY: Guaranteed by the caller. These fields are constant, and a QP holds its device.
        let mut call = unsafe { Self::on_device(name, (*qp).device, !(*qp).uobject.is_null()) };
        // SAFETY: As above.
        call.verb.qpn = Some(unsafe { (*qp).qp_num });
        call
    }

    /// Tells the driver of `refusal`, and returns its error.
    #[cold]
    pub(super) fn refuse(&self, refusal: Refusal) -> Error {
        self.device.refused(self.verb, refusal);
        refusal.error
    }

    /// Runs the body of a callback that returns zero or an errno.
    #[inline(always)]
    pub(super) fn run(&self, body: impl FnOnce() -> Result<(), Refusal>) -> c_int {
        match body() {
            Ok(()) => 0,
            Err(refusal) => self.refuse(refusal).to_errno(),
        }
    }
}
