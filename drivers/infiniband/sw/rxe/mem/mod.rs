// SPDX-License-Identifier: GPL-2.0

//! Registered memory: what keys name, and how a QP copies to and from it.
//!
//! [`roce::access`] decides what a key allows. This layer has the key table, the locking and the
//! pages.

mod access;
mod bind;
mod cursor;
mod fast_reg;
mod keys;
mod odp;

pub(crate) use self::{
    access::{
        KeyScope,
        MemoryAccess, //
    },
    bind::bind,
    fast_reg::{
        FastReg,
        StagedPages, //
    },
    keys::{
        Backing,
        KeyOwner,
        KeyTable, //
    },
    odp::prefetch,
};
