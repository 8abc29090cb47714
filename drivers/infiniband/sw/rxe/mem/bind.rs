// SPDX-License-Identifier: GPL-2.0

//! Binding a memory window (MW), of type 1 or 2B, to a part of a memory region (MR).

use kernel::{
    prelude::*,
    sync::{
        atomic::{
            Full,
            Relaxed, //
        },
        rcu, //
    },
};
use rdma_kernel::{
    rdma::mw::MwType,
    sync::Drainable, //
};
use roce::{
    access::{
        Access,
        Key,
        MrRights,
        RemoteAddr, //
    },
    ops::OpError,
};

use super::{
    keys::{
        Binding,
        Region, //
    },
    Backing,
    KeyScope,
    MemoryAccess, //
};
use crate::abi::BindArguments;

/// Returns the type of `window`, if `qp` may bind it now.
fn bindable(window: &Region, qp: &KeyScope) -> Result<MwType, OpError> {
    match window.backing {
        Backing::Window(MwType::Two, Some(_)) => Err(OpError::Fault),
        Backing::Window(kind, _) if window.rights.pd_id == qp.pd_id => Ok(kind),
        _ => Err(OpError::Fault),
    }
}

/// Counts a new window on the region that `request` names, if that allows it.
fn attach(
    request: &BindArguments,
    key: Key,
    kind: MwType,
    qp: &KeyScope,
) -> Option<(MrRights, Binding)> {
    let (target, access) = (
        RemoteAddr {
            key: Key(request.region),
            address: request.address,
        },
        Access(request.access),
    );
    let entry = qp.keys.find(target.key, &rcu::read_lock())?.clone();
    let region = Drainable::try_get(&entry)
        .filter(|region| matches!(region.backing, Backing::Umem(_) | Backing::OnDemand(_)))?;
    if kind == MwType::One && access.allows(Access::ZERO_BASED) || request.length == 0 {
        return None;
    }
    let (rights, offset) = region
        .rights
        .window(qp.pd_id, target, request.length, key, access)?;
    let mut count = region.windows.load(Relaxed);
    while let Err(now) = region.windows.cmpxchg(
        count,
        count.checked_add(1).filter(|count| *count > 0)?,
        Full,
    ) {
        count = now;
    }
    Some((
        rights,
        Binding {
            region: entry,
            offset,
            qp: (kind == MwType::Two).then_some(qp.qp_serial),
        },
    ))
}

/// Carries out a bind request of `qp`.
pub(crate) fn bind(request: &BindArguments, memory: &mut MemoryAccess<'_>) -> Result<(), OpError> {
    let qp = memory.scope;
    let entry = qp
        .keys
        .find(Key(request.window), &rcu::read_lock())
        .cloned()
        .ok_or(OpError::Fault)?;
    // Draining makes other accesses fail meanwhile, so the right to do it is checked first.
    Drainable::try_get(&entry)
        .map(|window| bindable(&window, qp))
        .transpose()?;
    let mut window = memory.drain(&entry)?;
    let kind = bindable(&window, qp)?;
    let key = window.rights.key.with_byte_of(Key(request.key));
    let (rights, binding) = match (kind, request.length) {
        (MwType::One, 0) => (
            MrRights {
                key,
                ..window.rights
            },
            None,
        ),
        _ => attach(request, key, kind, qp)
            .map(|(rights, binding)| (rights, Some(binding)))
            .ok_or(OpError::Fault)?,
    };
    window.live = binding.is_some();
    window.rights = rights;
    window.backing = Backing::Window(kind, binding);
    Ok(())
}
