// SPDX-License-Identifier: GPL-2.0

//! librxedv: the direct verbs of the Rust rxe driver, behind the C interface of `rxedv.h`.

mod driver;
pub mod exports;

/// What bindgen makes of libibverbs' headers and ours.
#[allow(
    clippy::all,
    clippy::undocumented_unsafe_blocks,
    nonstandard_style,
    unsafe_op_in_unsafe_fn
)]
pub mod sys {
    include!(env!("RXEDV_SYS"));
}
