// SPDX-License-Identifier: GPL-2.0

//! Adding, clearing and listing the rules of faults on demand.

#![forbid(unsafe_code)]

use std::{
    ffi::c_int,
    fmt,
    io, //
};

use crate::{
    driver::{
        Driver,
        Object,
        EINVAL, //
    },
    fault::{
        Faults,
        MAX_FAULTS, //
    },
    sys,
};

/// The objects of a device that a rule is for.
#[derive(Clone, Copy, PartialEq)]
pub enum Target {
    /// All.
    Device,
    /// Those of this process. Zero stands for the caller.
    Process(u32),
    /// The QP with this number.
    Qp(u32),
}

impl Target {
    /// Reads an `enum rxedv_target_kind` and its number.
    pub fn new(kind: u32, number: u32) -> Option<Self> {
        match (kind, number) {
            (sys::RXEDV_TARGET_DEVICE, 0) => Some(Self::Device),
            (sys::RXEDV_TARGET_PROCESS, _) => Some(Self::Process(number)),
            (sys::RXEDV_TARGET_QP, _) => Some(Self::Qp(number)),
            _ => None,
        }
    }

    fn raw(self) -> sys::rxedv_target {
        let (kind, number) = match self {
            Self::Device => (sys::RXEDV_TARGET_DEVICE, 0),
            Self::Process(number) => (sys::RXEDV_TARGET_PROCESS, number),
            Self::Qp(number) => (sys::RXEDV_TARGET_QP, number),
        };
        sys::rxedv_target { kind, number }
    }

    /// Says what the driver's `errno` means for a rule with this target.
    fn explain(self, errno: c_int) -> Error {
        let message = match errno as u32 {
            sys::EPERM if self == Self::Device => "the whole device needs CAP_NET_ADMIN".to_owned(),
            sys::EPERM => format!("{self} is not the caller's own, and so needs CAP_NET_ADMIN"),
            sys::ESRCH => format!("there is no {self}"),
            sys::ENOENT => format!("the device has no {self}"),
            sys::ENOSPC => "there are too many rules; clear some".to_owned(),
            _ => return errno.into(),
        };
        Error { errno, message }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Device => write!(out, "device"),
            Self::Process(number) => write!(out, "process {number}"),
            Self::Qp(number) => write!(out, "QP {number}"),
        }
    }
}

/// Why rules were not changed.
#[derive(Debug)]
pub struct Error {
    /// For programs.
    pub errno: c_int,
    /// For people.
    pub message: String,
}

impl From<c_int> for Error {
    fn from(errno: c_int) -> Self {
        let message = match errno as u32 {
            sys::EOPNOTSUPP => "the device's driver is not the Rust rxe, or is too old".to_owned(),
            _ => io::Error::from_raw_os_error(errno).to_string(),
        };
        Self { errno, message }
    }
}

impl From<String> for Error {
    fn from(message: String) -> Self {
        let errno = EINVAL;
        Self { errno, message }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl Driver {
    /// Adds a rule for each of `faults`, or none at all.
    pub fn inject(&self, target: Target, faults: &Faults) -> Result<(), Error> {
        let mut request = sys::rxedv_inject_request {
            target: target.raw(),
            seed: faults.seed,
            faults: [Default::default(); MAX_FAULTS],
        };
        for (place, fault) in request.faults.iter_mut().zip(&faults.faults) {
            *place = match (fault.0.kind, target) {
                (
                    sys::RXEDV_FAULT_PORT_DOWN | sys::RXEDV_FAULT_DEVICE_FATAL,
                    Target::Process(_) | Target::Qp(_),
                ) => return Err(format!("{fault} is only for a whole device").into()),
                (sys::RXEDV_FAULT_NO_MEMORY, Target::Qp(_)) => {
                    return Err(format!("{fault} is only for a process or a device").into())
                }
                _ => fault.0,
            };
        }
        self.call(Object::Device, sys::RXEDV_METHOD_DEVICE_INJECT, &request)
            .map_err(|errno| target.explain(errno))
    }

    /// Removes the rules for `target`, and for all that is within it.
    pub fn clear(&self, target: Target) -> Result<(), Error> {
        self.call(
            Object::Device,
            sys::RXEDV_METHOD_DEVICE_CLEAR,
            &target.raw(),
        )
        .map_err(|errno| target.explain(errno))
    }

    /// Returns the first rule that the caller may see after the one with `id`.
    pub fn next_rule(&self, id: u32) -> Result<Option<sys::rxedv_rule>, Error> {
        let rule: sys::rxedv_rule =
            self.call(Object::Device, sys::RXEDV_METHOD_DEVICE_NEXT_RULE, &id)?;
        Ok((rule.id != 0).then_some(rule))
    }
}
