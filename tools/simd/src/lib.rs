// SPDX-License-Identifier: GPL-2.0

//! The module's own `Simd` on the host's CPU, against a plain copy and a library's CRC-32.
//!
//! This crate takes the place of the kernel's for those files.

#![cfg(test)]

extern crate self as kernel;
extern crate self as rdma_sys;

mod checks;
mod host;

#[path = "../../../rust"]
mod real {
    #[allow(dead_code, reason = "only its copies are needed")]
    pub mod shared_slice;
    pub mod simd;
}

use host::*;
use real::shared_slice;
use standin::compat;
