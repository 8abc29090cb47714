// SPDX-License-Identifier: GPL-2.0

//! The per-CPU words of two CPUs, between which every caller moves at once.

use std::sync::atomic::{
    AtomicUsize,
    Ordering::Relaxed, //
};

use kernel::prelude::Result;

use super::word::Word;

pub(super) struct PerCpuWords([Word; 2], AtomicUsize);

impl PerCpuWords {
    pub(super) fn new() -> Result<Self> {
        Ok(Self([Word::new(0), Word::new(0)], AtomicUsize::new(0)))
    }

    pub(super) fn current(&self) -> &Word {
        &self.0[self.1.fetch_add(1, Relaxed) % 2]
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Word> {
        self.0.iter()
    }
}
