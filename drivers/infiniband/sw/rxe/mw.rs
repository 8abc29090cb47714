// SPDX-License-Identifier: GPL-2.0

//! Memory windows, of types 1 and 2B.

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
    rdma::mw::{
        Kind,
        Operations, //
    },
    sync::Gate,
};
use roce::{
    access::{
        Access,
        Grant,
        Key,
        Target, //
    },
    host::Refusal,
};

use crate::{
    abi::BindArguments,
    limits::{
        Object,
        Ticket, //
    },
    memory::Memory,
    pd::Pd,
    qp::Qp,
    region::{
        Backing,
        Entry,
        Owner,
        Region, //
    },
    Rxe, //
};

/// The part of a region that a window shows. It keeps the region from being deregistered.
pub(crate) struct Binding {
    pub(crate) region: Entry,
    pub(crate) offset: u64,
    /// The serial number of the only QP that may use a window of type 2.
    pub(crate) qp: Option<u64>,
}

impl Drop for Binding {
    fn drop(&mut self) {
        if let Some(region) = Gate::pass(&self.region) {
            region.windows.fetch_sub(1, Full);
        }
    }
}

pub(crate) struct Mw(Owner);

impl Operations<Rxe> for Mw {
    fn create(pd: &Pd, kind: Kind) -> Result<Self> {
        let grant = Grant {
            key: Key(0),
            domain: pd.domain,
            access: Access::NONE,
            start: 0,
            length: 0,
        };
        Owner::new(
            Ticket::take(pd.device(), Object::Mw)?,
            grant,
            Backing::Window(kind, None),
            false,
        )
        .map(Self)
    }

    fn key(&self) -> u32 {
        self.0.key.0
    }
}

/// Returns the type of `window`, if `qp` may bind it now.
fn bindable(window: &Region, qp: &Qp) -> Result<Kind, Refusal> {
    match window.backing {
        Backing::Window(Kind::Two, Some(_)) => Err(Refusal::Fault),
        Backing::Window(kind, _) if window.grant.domain == qp.domain => Ok(kind),
        _ => Err(Refusal::Fault),
    }
}

/// Counts a new window on the region that `request` names, if that allows it.
fn attach(request: &BindArguments, key: Key, kind: Kind, qp: &Qp) -> Option<(Grant, Binding)> {
    let (target, access) = (
        Target {
            key: Key(request.region),
            address: request.address,
        },
        Access(request.access),
    );
    let entry = qp.device.keys.find(target.key, &rcu::read_lock())?.clone();
    let region = Gate::pass(&entry)
        .filter(|region| matches!(region.backing, Backing::Pinned(_) | Backing::OnDemand(_)))?;
    if kind == Kind::One && access.allows(Access::ZERO_BASED) || request.length == 0 {
        return None;
    }
    let (grant, offset) = region
        .grant
        .window(qp.domain, target, request.length, key, access)?;
    let mut count = region.windows.load(Relaxed);
    while let Err(now) = region.windows.cmpxchg(
        count,
        count.checked_add(1).filter(|count| *count > 0)?,
        Full,
    ) {
        count = now;
    }
    Some((
        grant,
        Binding {
            region: entry,
            offset,
            qp: (kind == Kind::Two).then_some(qp.serial),
        },
    ))
}

/// Carries out a bind request of `qp`.
pub(crate) fn bind(
    request: &BindArguments,
    qp: &Qp,
    memory: &mut Memory<'_>,
) -> Result<(), Refusal> {
    let entry = qp
        .device
        .keys
        .find(Key(request.window), &rcu::read_lock())
        .cloned()
        .ok_or(Refusal::Fault)?;
    // Closing the gate interrupts its users, which only one with the right to do so may cause.
    Gate::pass(&entry)
        .map(|window| bindable(&window, qp))
        .transpose()?;
    let mut window = memory.close(&entry)?;
    let kind = bindable(&window, qp)?;
    let key = window.grant.key.with_byte_of(Key(request.key));
    let (grant, binding) = match (kind, request.length) {
        (Kind::One, 0) => (
            Grant {
                key,
                ..window.grant
            },
            None,
        ),
        _ => attach(request, key, kind, qp)
            .map(|(grant, binding)| (grant, Some(binding)))
            .ok_or(Refusal::Fault)?,
    };
    window.open = binding.is_some();
    window.grant = grant;
    window.backing = Backing::Window(kind, binding);
    Ok(())
}
