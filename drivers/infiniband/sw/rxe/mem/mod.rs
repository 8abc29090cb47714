// SPDX-License-Identifier: GPL-2.0

//! Registered memory: what keys name, and how a QP copies to and from it.
//!
//! [`roce::key`] decides what a key allows. This layer has the key table, the locking and the
//! pages.

mod access;
mod cursor;
mod fast_reg;
mod key_change;
mod keys;
mod odp;
mod stream;

pub(crate) use self::{
    access::{
        MemoryAccess, //
        QpMemory,
    },
    fast_reg::StagedPages,
    keys::{
        Backing,
        KeyOwner,
        KeyTable,
        LOCAL_DMA_LKEY, //
    },
    odp::prefetch,
};
