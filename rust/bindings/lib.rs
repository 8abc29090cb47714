// SPDX-License-Identifier: GPL-2.0

//! The RDMA and network declarations that the kernel's own `bindings` crate lacks.
//!
//! bindgen generates them at build time, with an assertion of each type's size and each field's
//! offset. Only `rdma_kernel` calls its functions.

#![allow(
    clippy::all,
    clippy::as_underscore,
    clippy::cast_lossless,
    clippy::ptr_as_ptr,
    clippy::ref_as_ptr,
    clippy::undocumented_unsafe_blocks,
    improper_ctypes,
    missing_docs,
    non_camel_case_types,
    non_snake_case,
    non_upper_case_globals,
    unknown_lints,
    unnecessary_transmutes,
    unreachable_pub,
    unsafe_op_in_unsafe_fn
)]

type __kernel_size_t = usize;
type __kernel_ssize_t = isize;

include!(env!("RDMA_SYS_GENERATED"));
