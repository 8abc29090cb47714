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
    reason::{
        KeyUse,
        Reason, //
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
    /// Records `reason` for the refusal of a change.
    fn deny(&mut self, reason: Reason) -> OpError {
        self.denial = Some(reason);
        BadAccess
    }

    fn entry(&self, key: Key) -> Result<KeyEntry, Reason> {
        let entry = self.qp_memory.keys.find(key, &rcu::read_lock()).cloned();
        entry.ok_or(Reason::NoKey {
            key: KeyUse::Remote(key),
        })
    }

    /// Invalidates a fast registration or an MW of type 2.
    pub(crate) fn invalidate(&mut self, key: Key, by: Invalidator) -> Result<(), OpError> {
        let qp = self.qp_memory.qp_identity();
        let entry = self.entry(key).map_err(|why| self.deny(why))?;
        if let Some(region) = Drainable::try_get(&entry) {
            region
                .state
                .invalidate(qp, key, by)
                .map_err(|why| self.deny(why))?;
        }
        let mut region = self.drain(&entry)?;
        let state = region
            .state
            .invalidate(qp, key, by)
            .map_err(|why| self.deny(why))?;
        set_state(&mut region, state);
        if let Backing::Window(binding) = &mut region.backing {
            *binding = None;
        }
        Ok(())
    }

    /// Binds an MW to a part of an MR, or unbinds one of type 1.
    pub(crate) fn bind(&mut self, request: &Bind) -> Result<(), OpError> {
        let qp = self.qp_memory.qp_identity();
        let entry = self.entry(request.mw_key).map_err(|why| self.deny(why))?;
        if let Some(window) = Drainable::try_get(&entry) {
            window
                .state
                .check_bindable(qp, request)
                .map_err(|why| self.deny(why))?;
        }
        let mut window = self.drain(&entry)?;
        let mr_entry = self.entry(request.mr_key).ok();
        let mr = mr_entry.as_ref().and_then(Drainable::try_get);
        let (state, offset) = window
            .state
            .bind(qp, request, mr.as_ref().map(|mr| &mr.state))
            .map_err(|why| self.deny(why))?;
        let binding = match (mr_entry, mr, offset) {
            (Some(entry), Some(mr), Some(offset)) => {
                let key = KeyUse::Local(request.mr_key);
                Some(
                    Binding::new(entry, &mr, offset)
                        .ok_or_else(|| self.deny(Reason::NoKey { key }))?,
                )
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
            return Err(self.deny(Reason::NotRegistrable { key: request.key }));
        }
        let qp = self.qp_memory.qp_identity();
        let mut region = self.drain(&staged.entry)?;
        let pages = staged.pages.lock();
        let state = region
            .state
            .fast_register(qp, request, pages.size())
            .map_err(|why| self.deny(why))?;
        let Backing::FastReg(current) = &mut region.backing else {
            return Err(BadAccess);
        };
        current.assign(&pages);
        set_state(&mut region, state);
        Ok(())
    }
}
