// SPDX-License-Identifier: GPL-2.0

//! Ending the driver's access to a kernel consumer's memory when the consumer takes it back.
//!
//! A consumer may free its memory once it has deregistered the MR, or reset or destroyed the work
//! queue, through which it gave that memory to the device. So each of those objects has a
//! [`DmaAccess`], which those verbs drain before they return. A slice of the memory borrows a
//! [`DmaGuard`], which holds a reference to it.

use kernel::{
    prelude::*,
    sync::Arc, //
};

use crate::sync::{
    Drainable,
    DrainableRef, //
};

/// The driver's permission to access the memory of one MR or work queue.
#[derive(Clone)]
pub(crate) struct DmaAccess(Arc<Drainable<()>>);

impl DmaAccess {
    /// May sleep.
    pub(crate) fn new() -> Result<Self> {
        Ok(Self(Arc::new(
            Drainable::new((), true),
            GFP_KERNEL_ACCOUNT,
        )?))
    }

    /// Creates one for memory that many QPs use at once. May sleep.
    pub(crate) fn new_per_cpu() -> Result<Self> {
        let access = Drainable::new_per_cpu((), true)?;
        Ok(Self(Arc::new(access, GFP_KERNEL_ACCOUNT)?))
    }

    #[inline]
    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Sleeps until no [`DmaGuard`] holds it, and calls `change` before any can again.
    pub(crate) fn suspend(&self, change: impl FnOnce()) {
        let _drained = self.0.drain();
        change();
    }

    /// Sleeps until no [`DmaGuard`] holds it. None ever will again.
    pub(crate) fn revoke(&self) {
        self.0.drain().live = false;
    }
}

/// Keeps a kernel consumer from taking back the memory of one MR or work queue. Any context.
///
/// It holds the last one that it was used for, so repeated accesses cost no atomic operation.
/// Deregistration, reset and destruction wait for it, so it must be dropped soon.
#[derive(Default)]
pub struct DmaGuard(Option<DrainableRef<()>>);

impl DmaGuard {
    /// Holds `access` until `self` is dropped or used for another. Fails if it does not hold
    /// `access` yet, and that is being drained or has been revoked.
    #[inline]
    pub(crate) fn hold(&mut self, access: &DmaAccess) -> Option<()> {
        if !self
            .0
            .as_ref()
            .is_some_and(|held| DrainableRef::is_of(held, &access.0))
        {
            self.0 = Some(Drainable::try_get(&access.0)?);
        }
        Some(())
    }
}
