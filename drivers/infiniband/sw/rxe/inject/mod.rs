// SPDX-License-Identifier: GPL-2.0

//! Faults on demand: the *rules* that say which fault strikes whom, and when.
//!
//! `Documentation/faults.rst` describes the faults. [`crate::qp`] carries them out, except for
//! those of object creation.

mod fault;
mod rule;
mod rules;

pub(crate) use self::{
    fault::{
        Fault,
        Kind,
        When, //
    },
    rule::{
        Candidate,
        Rule,
        Stream,
        Target, //
    },
    rules::Rules,
};
