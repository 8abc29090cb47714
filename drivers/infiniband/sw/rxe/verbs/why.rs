// SPDX-License-Identifier: GPL-2.0

//! The ioctl method that reads a device's recent failures. Process context.

use core::fmt::{
    Display,
    Write, //
};

use kernel::{
    prelude::*,
    str::Formatter, //
};
use rdma_kernel::{
    compat::EOPNOTSUPP,
    process::Process,
    rdma::method::{
        Caller,
        Method,
        OnDevice, //
    },
    refusal::Refusal,
    require,
};
use roce::qp::Qpn;
use zerocopy::FromZeros;
use zerocopy_derive::Immutable;

use super::{
    device::RxeDevice,
    Rxe, //
};
use crate::failures::{
    Failure,
    What, //
};

/// `struct rxedv_failure_request`
#[derive(FromBytes)]
#[repr(C)]
pub(super) struct NextFailure {
    pub(super) after: u64,
    pub(super) flags: u32,
    reserved: u32,
}

impl NextFailure {
    /// The flag that asks for the failures of the calling process alone.
    pub(super) const OWN: u32 = 1;
}

/// `struct rxedv_failure`
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct Report {
    pub(super) sequence: u64,
    pub(super) time: u64,
    pub(super) wr_id: u64,
    pub(super) status: u32,
    pub(super) error: u32,
    pub(super) qpn: u32,
    pub(super) pid: u32,
    pub(super) process: [u8; 16],
    pub(super) rule: [u8; 32],
    pub(super) message: [u8; 416],
}

/// Writes as much of `text` as leaves a zero at the end of the zeroed `field`.
fn write_text(field: &mut [u8], text: impl Display) {
    if let Some((_, room)) = field.split_last_mut() {
        let _ = write!(Formatter::new(room), "{text}");
    }
}

impl Report {
    fn fill(&mut self, failure: Failure) {
        (self.sequence, self.time) = (failure.sequence, failure.time);
        self.qpn = failure.qpn.map_or(0, Qpn::get);
        if let Some(owner) = failure.owner {
            (self.pid, self.process) = (owner.pid.number().unwrap_or(0), owner.name);
        }
        if let Some((wr_id, status)) = failure.what.completion() {
            (self.wr_id, self.status) = (wr_id, status as u32);
        }
        if let What::Verb(_, refusal) = &failure.what {
            self.error = refusal.error.to_errno().unsigned_abs();
        }
        write_text(&mut self.rule, failure.what.rule());
        write_text(&mut self.message, failure.what);
    }
}

impl Method<Rxe> for NextFailure {
    type Object = OnDevice;
    type Request = Self;
    type Response = Report;
    const NUMBER: u16 = 4;
    const NAME: &'static str = "rxedv_next_failure";

    /// Returns zeros if there is none.
    fn call(rxe: &RxeDevice, request: Self, caller: &Caller) -> Result<Report, Refusal> {
        require!(
            request.flags & !Self::OWN == 0 && request.reserved == 0,
            EOPNOTSUPP,
            "flags",
            "the request has a flag that this driver lacks",
        );
        let reader = Process::current().ok_or_else(Refusal::bug)?;
        let admin = caller.is_admin();
        // Containers often have the same user, so the process must be one that the reader can see.
        let is_own_users =
            |owner: &Process| owner.user == reader.user && owner.pid.number().is_some();
        let wanted = |owner: Option<&Process>| {
            (admin || owner.is_some_and(is_own_users))
                && (request.flags & Self::OWN == 0
                    || owner.is_some_and(|owner| owner.pid == reader.pid))
        };
        let mut report = Report::new_zeroed();
        if let Some(failure) = rxe.device.failures.next(request.after, wanted) {
            report.fill(failure);
        }
        Ok(report)
    }
}
