// SPDX-License-Identifier: GPL-2.0

//! librxedv: the direct verbs of the Rust rxe driver, behind the C interface of `rxedv.h`.
//!
//! The `rxedv` command and rxe-run use it as a crate. It calls nothing of libibverbs.

mod driver;
pub mod exports;
mod failure;
mod fault;
mod inject;
pub mod units;

pub use driver::Driver;
pub use failure::Failure;
pub use fault::{
    Fault,
    Faults, //
};
pub use inject::{
    Error,
    Target, //
};

/// What bindgen makes of libibverbs' headers and ours.
#[allow(
    clippy::all,
    clippy::undocumented_unsafe_blocks,
    nonstandard_style,
    unsafe_op_in_unsafe_fn
)]
pub mod sys {
    include!(concat!(env!("OUT_DIR"), "/sys.rs"));
}
