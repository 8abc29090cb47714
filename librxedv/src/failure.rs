// SPDX-License-Identifier: GPL-2.0

//! Reading a device's recent failures.

#![forbid(unsafe_code)]

use std::{
    ffi::c_char,
    fmt,
    time::Duration, //
};

use crate::{
    driver::{
        Driver,
        Object, //
    },
    sys, Error,
};

/// One failure. It is shown as a line that names its process and its QP.
pub struct Failure(pub sys::rxedv_failure);

fn text(field: &[c_char]) -> String {
    let bytes = field.iter().map(|letter| letter.to_ne_bytes()[0]);
    String::from_utf8_lossy(&bytes.take_while(|byte| *byte != 0).collect::<Vec<_>>()).into_owned()
}

impl Failure {
    /// How often to look for new ones. A person takes that for at once, and it costs nothing.
    pub const POLL_INTERVAL: Duration = Duration::from_millis(50);

    /// Returns the name of its process, which is empty for the kernel.
    pub fn process(&self) -> String {
        text(&self.0.process)
    }

    /// Returns the name of the rule that was broken.
    pub fn rule(&self) -> String {
        text(&self.0.rule)
    }

    /// Returns what has failed, and why.
    pub fn message(&self) -> String {
        text(&self.0.message)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.process(), self.0.pid) {
            (name, 0) if name.is_empty() => write!(out, "kernel"),
            // A process chooses its name, which must not reach a terminal as commands.
            (name, pid) => write!(out, "{}[{pid}]", name.escape_debug()),
        }?;
        if self.0.qp_num != 0 {
            write!(out, " QP {}", self.0.qp_num)?;
        }
        write!(out, ": {}", self.message())
    }
}

impl Driver {
    /// Returns the first failure that the caller may see `after` the one with that sequence. The
    /// `flags` are of `enum rxedv_failure_flags`.
    pub fn next_failure(&self, after: u64, flags: u32) -> Result<Option<Failure>, Error> {
        let request = sys::rxedv_failure_request {
            after,
            flags,
            reserved: 0,
        };
        let found = Failure(self.call(
            Object::Device,
            sys::RXEDV_METHOD_DEVICE_NEXT_FAILURE,
            &request,
        )?);
        Ok((found.0.sequence != 0).then_some(found))
    }

    /// Returns all that the caller may see `after` that sequence, and moves that on.
    pub fn new_failures(&self, after: &mut u64) -> Result<Vec<Failure>, Error> {
        // A program can fail faster than this reads, so it stops at the number that a device keeps.
        const MOST: usize = 256;
        let mut failures = Vec::new();
        while failures.len() < MOST {
            let Some(failure) = self.next_failure(*after, 0)? else {
                break;
            };
            *after = failure.0.sequence;
            failures.push(failure);
        }
        Ok(failures)
    }
}
