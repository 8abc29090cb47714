// SPDX-License-Identifier: GPL-2.0

//! Changing a key from a QP: invalidation, binding a memory window (MW), and fast registration.
//!
//! [`roce::key`] decides whether a change is allowed. A change drains the entry, which makes other
//! accesses through it fail meanwhile. So the rule is checked twice: first so that only a QP with
//! the right to do so can disturb them, and again under the lock.

use kernel::sync::rcu;
use rdma_kernel::sync::Drainable;
use roce::{
    access::Key,
    key::{
        Bind,
        FastReg,
        Invalidator, //
    },
    ops::OpError::{
        self,
        BadAccess, //
    },
};

use super::{
    fast_reg::StagedPages,
    keys::{
        set_state,
        Backing,
        Binding,
        KeyEntry, //
    },
    MemoryAccess,
};

impl MemoryAccess<'_> {
    fn entry(&self, key: Key) -> Result<KeyEntry, OpError> {
        let keys = &self.qp_memory.keys;
        keys.find(key, &rcu::read_lock()).cloned().ok_or(BadAccess)
    }

    /// Invalidates a fast registration or an MW of type 2.
    pub(crate) fn invalidate(&mut self, key: Key, by: Invalidator) -> Result<(), OpError> {
        let (entry, qp) = (self.entry(key)?, self.qp_memory.qp_identity());
        if Drainable::try_get(&entry)
            .is_some_and(|region| region.state.invalidate(qp, key, by).is_none())
        {
            return Err(BadAccess);
        }
        let mut region = self.drain(&entry)?;
        let state = region.state.invalidate(qp, key, by).ok_or(BadAccess)?;
        set_state(&mut region, state);
        if let Backing::Window(binding) = &mut region.backing {
            *binding = None;
        }
        Ok(())
    }

    /// Binds an MW to a part of an MR, or unbinds one of type 1.
    pub(crate) fn bind(&mut self, request: &Bind) -> Result<(), OpError> {
        let (entry, qp) = (self.entry(request.mw_key)?, self.qp_memory.qp_identity());
        if Drainable::try_get(&entry).is_some_and(|window| !window.state.is_bindable(qp, request)) {
            return Err(BadAccess);
        }
        let mut window = self.drain(&entry)?;
        let mr_entry = self.entry(request.mr_key).ok();
        let mr = mr_entry.as_ref().and_then(Drainable::try_get);
        let (state, offset) = window
            .state
            .bind(qp, request, mr.as_ref().map(|mr| &mr.state))
            .ok_or(BadAccess)?;
        let binding = match (mr_entry, mr, offset) {
            (Some(entry), Some(mr), Some(offset)) => {
                Some(Binding::new(entry, &mr, offset).ok_or(BadAccess)?)
            }
            _ => None,
        };
        set_state(&mut window, state);
        window.backing = Backing::Window(binding);
        Ok(())
    }

    /// Gives an MR the pages that have been `staged` for it, and makes it valid.
    pub(crate) fn fast_register(
        &mut self,
        request: &FastReg,
        staged: &StagedPages,
    ) -> Result<(), OpError> {
        // Only an invalid MR can be registered, and `try_get` succeeds only on a valid one.
        if Drainable::try_get(&staged.entry).is_some() {
            return Err(BadAccess);
        }
        let qp = self.qp_memory.qp_identity();
        let mut region = self.drain(&staged.entry)?;
        let pages = staged.pages.lock();
        let state = region
            .state
            .fast_register(qp, request, pages.size())
            .ok_or(BadAccess)?;
        let Backing::FastReg(current) = &mut region.backing else {
            return Err(BadAccess);
        };
        current.assign(&pages);
        set_state(&mut region, state);
        Ok(())
    }
}
